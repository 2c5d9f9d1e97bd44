import json
import os

import pytest

from gpubatch.runner.saving.result import read_result


@pytest.mark.parametrize(
    ("content", "result", "warning"),
    [
        (b'{"loss": 0.5, "n": 12345678901234567890}', {"loss": 0.5, "n": 12345678901234567890}, None),
        ('{"a": "é"}'.encode("utf-8-sig"), {"a": "é"}, None),
        (b'"\\ud800"', "?", None),
        (b'"' + b"x" * (256 * 1024 - 2) + b'"', "x" * (256 * 1024 - 2), None),
        (b'{"loss": NaN, "all": [-Infinity, 1e999, 1]}', {"loss": None, "all": [None, None, 1]}, "NaN"),
        (b"9" * 5000, None, "infinite"),
        (b'"' + b"x" * 256 * 1024 + b'"', None, "the limit is 262,144"),
        (b"{'loss': 1}", None, "line 1 column 2"),
        (b"", None, "could not be used"),
        (b'"\xff"', None, "could not be used"),
        (b"[" * 33 + b"]" * 33, None, "nested"),
        (None, None, None),
    ],
    ids=range(12),
)
def test_any_result_json_gives_a_report_that_is_json(folder, report, content, result, warning):
    if content is not None:
        (folder / "result.json").write_bytes(content)

    report.result = read_result(str(folder), report)

    written = json.loads(report.encode())
    assert (written["result"], written["exit_code"]) == (result, 0)
    assert [warning in text for text in written["warnings"]] == ([True] if warning else [])


def test_a_result_json_that_is_a_pipe_does_not_hang_the_job(folder, report):
    os.mkfifo(folder / "result.json")

    assert read_result(str(folder), report) is None
