"""The runner is compiled anew in every job, so what it imports at its start is time that each job pays for."""

import subprocess
import sys
from pathlib import Path

# Before you raise this, time the start: python -m benchmarks log.
MAX_SOURCE_BYTES = 260_000
ONLY_WHEN_USED = {"batch", "cache", "check", "code_archive", "masking", "monitor", "setup_plan", "sidecars"}
LIST_MODULES = """
import sys, gpubatch.runner.main
print(*(one.__file__ for name, one in sys.modules.items() if name.startswith("gpubatch.runner.")), sep="\\n")
"""


def test_a_plain_job_compiles_only_what_it_needs():
    output = subprocess.check_output([sys.executable, "-c", LIST_MODULES], text=True)
    paths = [Path(line) for line in output.splitlines()]

    assert not ONLY_WHEN_USED & {path.stem for path in paths}
    assert 0 < sum(path.stat().st_size for path in paths) < MAX_SOURCE_BYTES
