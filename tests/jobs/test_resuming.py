"""Going on from a checkpoint with fixed code: `latest` and `resume_from`."""

import pytest

from gpubatch.domain.base.errors import Conflict, Invalid
from gpubatch.domain.workload.spec import RUN_DESCRIPTION
from tests.support.fakes import Attempt


def failed(world, workload="train", *, checkpoint=True, attempt=None, **request):
    world.batch.script = [attempt or Attempt(exit_code=1)]
    job = world.submit(workload, **request)
    world.run(50)
    assert world.record(job).status == "FAILED"
    if checkpoint:
        world.storage.place(world.stack.checkpoints(job.id).child("index.json"), b"{}")
    return job


def test_latest_runs_the_current_revision_with_the_old_request_and_checkpoint(world):
    old = failed(world, group="sweep", memory="10GiB")
    world.apply(gpu="T4", command="python fixed.py")

    new = world.retry(old, latest=True)

    assert (new.revision, new.group, new.placement.memory_mib, new.warnings) == (2, "sweep", 10240, [])
    assert (new.retry_of, world.shown(new).source.command) == (old.id, ["python", "fixed.py"])
    assert world.manifest(new)["resume_from"] == [world.stack.checkpoints(old.id).uri]


def test_a_plain_retry_says_when_it_runs_an_older_revision(world):
    old = failed(world)
    assert world.retry(old).warnings == []
    world.apply(gpu="T4", command="python fixed.py")

    [warning] = world.retry(old).warnings

    assert "revision 1" in warning and warning.endswith(f"gpubatch retry {old.id} --latest")


def test_latest_keeps_given_params_follows_new_defaults_and_drops_what_is_gone(world):
    before = {name: {"default": 1} for name in ("given", "left", "gone", "now_required")}
    world.apply(params=before)
    first = failed(world, params={"given": 1, "gone": 5})
    world.batch.script = [Attempt(exit_code=1)]
    second = world.retry(first)
    world.run(50)
    changed = {name: {"default": 2} for name in ("given", "left", "added")}
    world.apply(params=changed | {"now_required": {"type": "integer"}})

    new = world.retry(second, latest=True)

    assert new.params == {"given": 1, "left": 2, "added": 2, "now_required": 1}
    assert [warning.rpartition(": ")[2] for warning in new.warnings] == ["gone.", "left."]
    assert new.terms.resume_from == [second.id, first.id]


def test_a_param_that_the_new_revision_requires_can_be_given(world):
    old = failed(world)
    world.apply(params={"seed": {"type": "integer"}})

    with pytest.raises(Invalid, match=r"params\.seed: is required"):
        world.retry(old, latest=True)
    with pytest.raises(Invalid, match="params: can be given only with `latest"):
        world.retry(old, params={"seed": 7})
    assert world.retry(old, latest=True, params={"seed": 7}).params == {"seed": 7}


def test_latest_can_insist_on_a_revision_and_a_repeat_gets_the_first_answer(world):
    old = failed(world)
    first = world.retry(old, key="k", latest=True, revision=1)
    world.apply(image="python:3.14")

    assert world.retry(old, key="k", latest=True, revision=1).id == first.id
    with pytest.raises(Conflict, match="now at revision 2"):
        world.retry(old, latest=True, revision=1)


def test_a_new_job_of_any_workload_resumes_from_a_checkpoint_and_so_does_its_retry(world):
    old = failed(world)
    world.apply("tune")

    new = failed(world, "tune", resume_from=old.id, checkpoint=False)

    assert (world.shown(new).resume_from, new.retry_of, world.record(old).retried_by) == (old.id, None, None)
    assert world.manifest(new)["resume_from"] == [world.stack.checkpoints(old.id).uri]
    assert world.submit("tune", resume_from=new.id).terms.resume_from == [new.id, old.id]
    del world.jobs.records[old.id]  # its record expires, and its checkpoint stays
    assert world.retry(new).terms.resume_from == [new.id, old.id]


def test_resume_from_is_refused_where_the_job_would_start_from_nothing(world):
    world.apply("bare", runner=False)
    cases = [
        ("train", failed(world, checkpoint=False).id, "has no checkpoint"),
        ("bare", failed(world).id, "needs the runner"),
        ("train", world.submit().id, "is still SUBMITTED"),
        ("train", "0" * 16, "is not the id of a job"),
    ]
    for workload, job_id, why in cases:
        with pytest.raises(Invalid, match=f"resume_from: .*{why}"):
            world.submit(workload, resume_from=job_id)


def test_the_diagnosis_and_the_alert_say_which_retry_to_use(world):
    world.apply(notify="failed", retries=0, market="spot")
    world.apply("run-project", description=RUN_DESCRIPTION)
    bug, lost = failed(world), failed(world, attempt=Attempt("lost_host"))
    about_bug, about_host = (alert.message for alert in world.outbox.alerts)

    assert world.record(bug).diagnosis.fix.endswith(f"  gpubatch retry {bug.id} --latest")
    assert about_bug.count("gpubatch retry") == about_bug.count(f"retry {bug.id} --latest") == 1
    assert f"gpubatch retry {lost.id}\n" in about_host and "--latest" not in about_host
    assert "in its folder" in world.record(failed(world, "run-project")).diagnosis.fix
