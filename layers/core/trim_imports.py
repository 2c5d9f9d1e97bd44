"""Spares a cold start the parts of the layer's libraries that it would import and never use.

The libraries offer the same names afterwards. Each edit fails the build if a new version has outgrown it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# They import every resolver and event class, and asyncio, when one of them is wanted.
EAGER_PACKAGES = ("event_handler", "event_handler/openapi", "utilities/data_classes")
LAZY_PACKAGE = """from importlib import import_module

_HOMES = {homes!r}
__all__ = list(_HOMES)


def __getattr__(name):
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name], __name__), name)
"""
# In each file, the imports to put off, by how the module's name starts.
SELDOM_USED = {
    "aws_lambda_powertools/logging/logger.py": ("aws_lambda_powertools.utilities",),  # for JMESPath
    "botocore/configloader.py": ("configparser",),
    "botocore/credentials.py": ("dateutil.parser",),
    "botocore/docs/__init__.py": ("botocore.docs",),  # these two write help() for clients
    "botocore/docs/docstring.py": ("botocore.docs",),
    "botocore/tokens.py": ("dateutil.parser",),
    "botocore/utils.py": ("dateutil.parser", "tempfile"),
    "dateutil/_tzdata_impl.py": ("importlib.resources",),
}
# The layer has none, and pydantic would read every package's metadata to find that out.
NO_PLUGINS = "def get_plugins(): return ()"


@contextmanager
def editing(path: Path) -> Iterator[ast.Module]:
    module = ast.parse(path.read_bytes())
    before = ast.dump(module)
    yield module
    if ast.dump(module) == before:
        raise SystemExit(f"{path} has nothing left to trim. Take it out of trim_imports.py.")
    path.unlink()  # Not written in place: uv links files to its cache.
    path.write_text(ast.unparse(module), "utf-8")


def make_lazy(package: ast.Module) -> None:
    """Each name is imported when it is first asked for. A package that does more than import is left."""
    homes = {}
    for node in package.body[1:]:
        if isinstance(node, ast.ImportFrom) and not any(alias.asname for alias in node.names):
            homes.update({alias.name: "." * node.level + (node.module or "") for alias in node.names})
        elif not ast.unparse(node).startswith("__all__ = "):
            return
    package.body = ast.parse(LAZY_PACKAGE.format(homes=homes)).body


def import_where_used(module: ast.Module, prefixes: tuple[str, ...]) -> None:
    """Moves each such import from the top of the file into the functions that need it."""
    for line in list(module.body):
        if isinstance(line, (ast.Import, ast.ImportFrom)) and ast.unparse(line).split()[1].startswith(
            prefixes
        ):
            module.body.remove(line)
            names = {alias.asname or alias.name.partition(".")[0] for alias in line.names}
            import_before_use(module.body, line, names)


def import_before_use(body: list[ast.stmt], line: ast.stmt, names: set[str]) -> None:
    for position, statement in enumerate(list(body)):
        if any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(statement)):
            if not isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                body.insert(position, line)
                return
            import_before_use(statement.body, line, names)


def empty_typed_dicts(module: ast.Module) -> None:
    """Their keys are for type checkers, and Python compiles the annotation of each."""
    for node in module.body:
        if isinstance(node, ast.ClassDef) and [*map(ast.unparse, node.bases)] == ["TypedDict"]:
            node.body = [ast.Pass()]


def trim_imports(layer: Path) -> None:
    for package in EAGER_PACKAGES:
        with editing(layer / "aws_lambda_powertools" / package / "__init__.py") as module:
            make_lazy(module)
    for file, prefixes in SELDOM_USED.items():
        with editing(layer / file) as module:
            import_where_used(module, prefixes)
    with editing(layer / "pydantic" / "plugin" / "_loader.py") as module:
        module.body = ast.parse(NO_PLUGINS).body
    with editing(layer / "pydantic_core" / "core_schema.py") as module:
        empty_typed_dicts(module)
