"""What the build does to the layer leaves it working, on Lambda's own Python too."""

import ast
import compileall
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from botocore.utils import parse_timestamp

import build_layer
from benchmarks.cases import CASES, PresentWorld
from benchmarks.endpoint import Endpoint
from benchmarks.functions import Functions
from gpubatch.aws.clients import read_time
from trim_imports import editing, import_where_used


@pytest.mark.skipif("LOCAL_STACK_LAYER" not in os.environ, reason="it downloads packages, so only CI runs it")
def test_every_function_does_its_work_on_lambdas_python_from_the_packed_layer(tmp_path):
    python = build_layer.find_lambda_python()
    if python is None or sys.platform != "linux":
        pytest.skip("it needs Linux and Lambda's Python")
    oldest = Path(build_layer.output_of("pyenv", "root")).glob("versions/3.9.*/bin/python")
    builder = [next(oldest, sys.executable), build_layer.__file__, tmp_path, "--machine", platform.machine()]
    subprocess.run(builder, check=True)
    layer = tmp_path / "python"
    (layer / "gpubatch/wiring.py").unlink()  # so only the pack has it

    with Endpoint(tmp_path) as endpoint:
        functions = Functions(endpoint, tmp_path, python, layer)
        for case in CASES:
            endpoint.world = PresentWorld(case.hours_idle)
            with functions.process(case) as invoke:
                assert case.proof in invoke()["calls"]


def test_a_packed_module_knows_its_file_its_data_and_its_source(tmp_path):
    package = tmp_path / "sample"
    package.mkdir()
    (package / "__init__.py").write_text("from sample.part import fail")
    (package / "part.py").write_text("def fail():\n    return 1 / 0")
    (package / "data.txt").write_text("kept")
    compileall.compile_dir(tmp_path, quiet=1)
    build_layer.pack_bytecode(tmp_path, sys.implementation.cache_tag)
    script = f"""
from importlib.resources import files
from gpubatch.packed import use_pack
use_pack({str(tmp_path)!r})
import sample
print(sample.part.__file__, files(sample).joinpath("data.txt").read_text())
sample.fail()"""

    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert run.stdout.split() == [str(package / "part.py"), "kept"]
    assert "return 1 / 0" in run.stderr


def test_an_import_moves_into_each_function_that_needs_it_and_stays_for_code_that_runs_at_once():
    source = (
        "import a.b\nfrom a import c\nimport d\nclass K:\n def f(self):\n  x = 1\n  return a.b.y\nz = c(d)"
    )
    module = ast.parse(source)

    import_where_used(module, ("a",))

    moved = (
        "import d\nclass K:\n def f(self):\n  x = 1\n  import a.b\n  return a.b.y\nfrom a import c\nz = c(d)"
    )
    assert ast.unparse(module) == ast.unparse(ast.parse(moved))


def test_an_edit_that_a_library_has_outgrown_fails_the_build(tmp_path):
    (tmp_path / "library.py").write_text("import json")

    with pytest.raises(SystemExit, match="nothing left to trim"), editing(tmp_path / "library.py") as module:
        import_where_used(module, ("tempfile",))


@pytest.mark.parametrize(
    "sent",
    [
        "2026-01-02T03:04:05.678Z",
        "2026-01-02T03:04:05Z",
        "2026-01-02T03:04:05+09:00",
        1767323045.5,
        "1767323045",
        "Fri, 02 Jan 2026 03:04:05 GMT",
        "2 Jan 2026 03:04:05Z",
    ],
)
def test_a_time_is_read_as_botocore_reads_it(sent):
    assert read_time(sent) == parse_timestamp(sent)
