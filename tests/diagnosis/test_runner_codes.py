"""The code of the runner's failure reaches the diagnosis, though the job's own code may have written it."""

import json

import pytest

from gpubatch.domain.job.report import parse_report
from gpubatch.runner.base.report import Failure, Report
from tests.diagnosis.test_failures import explained


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("inputs_failed", "inputs_failed"),
        (None, "disk_full"),
        ("spot_interrupted", "disk_full"),
        ("<!channel>\n", "disk_full"),
        ("x" * 500, "x" * 64),
    ],
)
def test_a_plain_word_that_is_no_cause_becomes_the_code(written, shown):
    report = Report(attempt=1)
    report.fail(Failure("Full.", [], "Free some.", "disk_full", code=written))
    assert json.loads(report.encode())["failure"]["code"] == (written or "disk_full")
    diagnosis = explained(report=parse_report(report.encode()))
    assert (diagnosis.cause, diagnosis.code) == ("disk_full", shown)
