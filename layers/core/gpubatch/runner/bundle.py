"""The launcher's side of the runner: the file to put in S3, and the command that fetches it."""

from __future__ import annotations

import ast
import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

_FOLDER = Path(__file__).parent
_NOT_IMPORTED = {"bootstrap.py", "bundle.py", "loader.py"}
_VARIABLE = "GPUBATCH_BOOTSTRAP"
# Some entrypoints parse their arguments again, with `eval "$@"` or shlex, and others don't. This runs either way.
# As it stands it is an f-string, f"ormat({...})". With the double quotes taken off it is a call, format({...}).
# Both evaluate what is in the braces. It must hold no space, nor any of $ ` \ " * ? [ and !.
_RUN_BOOTSTRAP = "f\"ormat({exec(__import__('os').environ.pop('" + _VARIABLE + "'))})\""


class Bundle(NamedTuple):
    content: bytes
    sha256: str


def bootstrap_command(python: str = "python3") -> list[str]:
    """The container's command. -I keeps the image's PYTHONPATH out; UTF-8 mode makes any key a file name."""
    return [python, "-I", "-X", "utf8", "-c", _RUN_BOOTSTRAP]


def bootstrap_variables() -> dict[str, str]:
    """What the command needs in its environment. No entrypoint parses that."""
    return {_VARIABLE: _bootstrap_source()}


@functools.lru_cache(maxsize=None)
def _bootstrap_source() -> str:
    """The code of bootstrap.py, without the comments and docstrings that would count toward ECS's limit."""
    tree = ast.parse((_FOLDER / "bootstrap.py").read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.FunctionDef)) and ast.get_docstring(node):
            del node.body[0]
    return ast.unparse(tree)


@functools.lru_cache(maxsize=None)
def runner_bundle() -> Bundle:
    """One Python program: the loader, called with the source of every module that runs in the container."""
    paths = {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*.py")}
    modules = {name: paths[name].read_text("utf-8") for name in sorted(paths.keys() - _NOT_IMPORTED)}
    content = f"{paths['loader.py'].read_text('utf-8')}\n\nstart({modules!a})\n".encode()
    return Bundle(content, hashlib.sha256(content).hexdigest())
