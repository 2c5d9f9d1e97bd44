"""The manual's nightly pipeline, run as it is written."""

import re

import pytest

from tests.e2e.manual import blocks, run_page

pytestmark = pytest.mark.local_only(reason="the manual's workloads have fixed names, and ask for a GPU")


def test_the_nightly_pipeline_runs_from_its_first_step_to_its_last(service, tmp_path):
    for text in blocks("pipelines.md", "yaml"):
        (tmp_path / re.match(r"# (\S+)", text)[1]).write_text(text)

    try:
        ran = run_page(service, "pipelines.md", tmp_path)
    finally:
        deleted = service.cli("delete", "prepare")

    assert "train-nightly runs after prepare" in deleted.stderr
    assert "The model of 2026-12-24 is 42, with a loss of 0.25" in ran.stdout
    [pipeline] = re.findall(r"Pipeline (\w+)  SUCCEEDED  3 steps", ran.stdout)
    jobs = service.http("GET", f"/jobs?pipeline={pipeline}").json["jobs"]
    assert [job["trigger"]["source"] for job in jobs] == ["after", "after", "api"]
    assert len({job["submitted_by"] for job in jobs}) == 1
    assert service.http("POST", f"/jobs/{pipeline}/cancel?pipeline=true").json["status"] == "SUCCEEDED"
