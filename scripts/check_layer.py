"""Checks what `sam build` made: that Lambda could load every function from it, on arm64.

Usage: check_layer.py BUILD_FOLDER
"""

import ast
import importlib.util
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import botocore.session

BOTOCORE = botocore.session.Session()
SERVICES = set(BOTOCORE.get_available_services())
UNZIPPED_LIMIT = 250 * 2**20
ELF_AARCH64 = (183).to_bytes(2, "little")

# Runs with nothing but the standard library and the folders that it is given. It builds a request for each
# operation in use, since botocore reads parts of a trimmed model only then.
LOAD = """
import contextlib, importlib, json, sys
folders, modules, services = json.load(sys.stdin)
sys.path[:0] = folders
for module, names in modules.items():
    loaded = __import__(module, fromlist=names)
    for name in names:
        getattr(importlib.import_module(module), name)
import botocore.config, botocore.session, zoneinfo
zoneinfo.reset_tzpath([])
zoneinfo.ZoneInfo("Asia/Tokyo")
session = botocore.session.Session()
session.set_credentials("unused", "unused")
class Built(Exception):
    pass
def never_send(**_):
    raise Built
session.register("before-send", never_send)
unchecked = botocore.config.Config(parameter_validation=False)
samples = {"string": "text", "integer": 1, "timestamp": 1, "list": [], "map": {}, "structure": {}}
for service, operations in services.items():
    client = session.create_client(service, region_name="us-east-1", config=unchecked)
    for operation in operations:
        shape = client.meta.service_model.operation_model(operation).input_shape
        kinds = {name: shape.members[name].type_name for name in shape.required_members}
        with contextlib.suppress(Built):
            getattr(client, botocore.xform_name(operation))(**{name: samples[kind] for name, kind in kinds.items()})
from gpubatch.runner.bundle import runner_bundle
assert runner_bundle().content
"""


def nodes_that_run(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for_types_only = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in [] if for_types_only else ast.iter_child_nodes(node):
        yield from nodes_that_run(child)


class Needs:
    """All that some handlers import, inside functions too, and the AWS operations that they call."""

    def __init__(self, folders: list[Path]) -> None:
        self.modules: dict[str, list[str]] = {}
        self.services: dict[str, list[str]] = {}
        self._folders = folders

    def add(self, module: str, names: list[str]) -> None:
        known = module in self.modules
        self.modules.setdefault(module, []).extend(names)
        if not known and (source := self._own_source(module)):
            self._read(source)
        for name in names:
            if self._own_source(f"{module}.{name}"):
                self.add(f"{module}.{name}", [])

    def _own_source(self, module: str) -> Path | None:
        *functions, layer = self._folders
        stems = [
            folder.joinpath(*module.split("."))
            for folder in ([layer] if module.startswith("gpubatch.") else functions)
        ]
        files = (file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py"))
        return next((file for file in files if file.is_file()), None)

    def _read(self, source: Path) -> None:
        makes_calls = source.is_relative_to(self._folders[-1] / "gpubatch" / "aws")
        for node in nodes_that_run(ast.parse(source.read_bytes())):
            match node:
                case ast.Import(names=aliases):
                    for alias in aliases:
                        self.add(alias.name, [])
                case ast.ImportFrom(module=str(module), names=aliases, level=0):
                    self.add(module, [alias.name for alias in aliases])
                # `aws.client("s3")`, or a helper that is given an action such as "s3:GetObject".
                case ast.Call(args=[ast.Constant(value=str(name)), *_]) if makes_calls:
                    self._note_call(*name.partition(":")[::2])

    def _note_call(self, service: str, action: str) -> None:
        if service in SERVICES:
            is_operation = action in BOTOCORE.get_service_model(service).operation_names
            self.services.setdefault(service, []).extend([action] if is_operation else [])


def wrong_binaries(layer: Path) -> list[str]:
    binaries = list(layer.rglob("*.so"))
    if not binaries:
        return ["The layer has no native code, so pydantic's is missing."]
    return [
        f"{binary.relative_to(layer)} is not for Python 3.13 on arm64."
        for binary in binaries
        if binary.read_bytes()[18:20] != ELF_AARCH64 or not binary.name.endswith("-313-aarch64-linux-gnu.so")
    ]


def failed_load(function: Path, layer: Path) -> list[str]:
    """This machine can't load arm64 code, so its own build of pydantic_core's binary, pinned alike, stands in."""
    needs = Needs([function, layer])
    [handler] = function.glob("*_handler.py")
    needs.add(handler.stem, ["handler"])
    native = importlib.util.find_spec("pydantic_core")
    assert native and native.origin
    with tempfile.TemporaryDirectory() as stand_in:
        package = Path(stand_in, "pydantic_core")
        package.mkdir()
        for file in [*layer.glob("pydantic_core/*.py"), *Path(native.origin).parent.glob("*.so")]:
            (package / file.name).symlink_to(file)
        work = [[str(function), stand_in, str(layer)], needs.modules, needs.services]
        command = [sys.executable, "-I", "-S", "-B", "-c", LOAD]
        load = subprocess.run(command, input=json.dumps(work), capture_output=True, text=True)
    return [f"{function.name} does not load:\n{load.stderr}"] if load.returncode else []


def main(build: Path) -> None:
    layer = build / "CoreLayer" / "python"
    functions = sorted(build.glob("*Function"))
    problems = wrong_binaries(layer) if functions else [f"{build} has no functions. Run `sam build`."]
    for function in functions:
        problems += failed_load(function, layer)
    size = sum(path.stat().st_size for path in layer.rglob("*") if path.is_file())
    if size > UNZIPPED_LIMIT:
        problems.append("The layer is larger than Lambda allows.")
    if problems:
        sys.exit("\n".join(problems))
    compiled = "with" if any(layer.rglob("*.cpython-313.pyc")) else "WITHOUT"
    print(
        f"{len(functions)} functions load from the arm64 layer: {size / 2**20:.0f} MiB, {compiled} bytecode."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
