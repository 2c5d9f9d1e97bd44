"""What `status` and `watch` advise for a pipeline with a failed step."""

from types import SimpleNamespace

import pytest
import typer

from gpubatch.domain.job.pipeline import Pipeline
from gpubatch_cli.pipelines import pipeline_status, watch_pipeline
from tests.cli.jobs import job

BUG = {"cause": "exit_code", "summary": "It exited with code 4.", "fix": "Retry it."}


def step(name, status, minute, **fields):
    return job(name, status, pipeline="first", created_at=f"2027-01-15T12:0{minute}:00Z", **fields)


def target_with(*later):
    pipeline = Pipeline.of([step("first", "SUCCEEDED", 0), *later])
    api = SimpleNamespace(outages=SimpleNamespace(ride_out=lambda read: read()))
    return SimpleNamespace(flags="", client=lambda: SimpleNamespace(pipeline=lambda _: pipeline, api=api))


@pytest.mark.parametrize(("status", "flag"), [("FAILED", " --latest"), ("REJECTED", ""), ("CANCELLED", "")])
def test_a_step_that_needs_a_fix_is_retried_with_the_fix(capsys, status, flag):
    pipeline_status(
        target_with(step("second", status, 1, follows="first", diagnosis=BUG)), "first", as_json=False
    )

    assert capsys.readouterr().err.endswith(f"gpubatch retry second{flag}\n")


def test_watch_tells_of_a_failure_only_until_it_is_retried(capsys):
    failed = step("second", "FAILED", 1, follows="first", diagnosis=BUG)
    with pytest.raises(typer.Exit):
        watch_pipeline(target_with(failed), "first", logs=False, as_json=False)
    assert "Retry it." in capsys.readouterr().err

    again = step("again", "SUCCEEDED", 2, follows="first", retry_of="second")
    watch_pipeline(target_with(failed, again), "first", logs=False, as_json=False)
    assert "Retry it." not in capsys.readouterr().err
