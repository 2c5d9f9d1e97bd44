"""A cold start loads none of the use cases that only other functions, or rarer jobs, need."""

import subprocess
import sys

import pytest

from gpubatch.assets import project_root

SENDER = ("aws.receivers", "services.jobs.webhook_sender")
OTHERS = (
    "aws.inspect",
    "aws.file_systems",
    "services.queries",
    "services.watchdog",
    "services.workloads",
    "client",
)


@pytest.mark.parametrize(
    ("function", "unwanted"),
    [
        ("on_state_change", (*SENDER, *OTHERS, "services.jobs.submit", "services.triggers")),
        ("on_upload", (*SENDER, *OTHERS, "services.jobs.observe", "domain.diagnosis")),
    ],
)
def test_a_handler_on_the_path_of_every_job_loads_only_what_that_needs(function, unwanted):
    code = f"import sys, {function}_handler; print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", code], cwd=project_root() / "functions" / function, text=True
    ).split()

    assert "gpubatch.services.jobs.advance" in loaded
    assert [name for name in loaded if name.startswith(tuple(f"gpubatch.{one}" for one in unwanted))] == []
