"""Cancelling and retrying."""

import pytest

from gpubatch.domain.base.errors import Conflict, Invalid
from gpubatch.services.jobs import control
from tests.support.fakes import Attempt, Fault
from tests.support.fakes.world import OWNER


@pytest.fixture
def failed(world):
    world.batch.script = [Attempt(exit_code=1)]
    job = world.submit(group="sweep")
    world.run(50)
    assert (world.record(job).status, world.record(job).exit_code) == ("FAILED", 1)
    return job


@pytest.mark.parametrize(("after", "status"), [(3, "RUNNABLE"), (8, "STARTING"), (20, "RUNNING")])
def test_a_cancel_stops_the_batch_job_at_any_stage(world, after, status):
    job = world.submit()
    world.run(after)

    assert world.cancel(job).status == status
    world.run(2)

    assert world.record(job).status == "CANCELLED"
    assert [one.ended for one in world.batch.jobs.values()] == [True]


def test_a_cancel_that_batch_never_got_is_finished_by_the_watchdog(world):
    world.batch.script = [Attempt(work=3000)]
    job = world.submit()
    world.run(20)
    world.network.fail_next("batch:TerminateJob", Fault.THROTTLED)

    world.cancel(job)
    world.run(30)
    assert world.record(job).status == "RUNNING"
    world.run(30)

    assert world.record(job).status == "CANCELLED"


def test_cancelling_a_held_job_fails_its_dependants_at_once(world):
    held = world.submit(depends_on=[world.submit().id])
    dependant = world.submit(depends_on=[held.id])

    assert world.cancel(held).status == "CANCELLED"
    assert world.record(dependant).diagnosis.cause == "dependency_failed"


def test_cancelling_a_job_that_has_ended_changes_nothing(world, failed):
    before = world.record(failed)

    assert world.cancel(failed) == world.record(failed) == before


def test_a_retry_keeps_the_request_and_revision_and_resumes_from_the_checkpoint(world, failed):
    world.apply(gpu="L4", image="python:3.14")

    retry = world.retry(failed, memory="20GiB")

    assert (retry.revision, retry.group, retry.placement.memory_mib) == (1, "sweep", 20 * 1024)
    assert (retry.retry_of, world.record(failed).retried_by) == (failed.id, retry.id)
    assert (retry.status, retry.terms.resume_from) == ("SUBMITTED", [failed.id])


def test_a_retry_works_after_the_old_job_definition_was_deregistered(world, failed):
    world.apply(gpu="T4", image="python:3.14")
    world.run(1200)
    assert not world.batch.definitions[failed.terms.definition]

    assert world.retry(failed).status == "SUBMITTED"


def test_a_repeated_retry_makes_one_job(world, failed):
    assert world.retry(failed, key="k").id == world.retry(failed, key="k").id
    assert len(world.batch.jobs) == 2


def test_a_retry_may_change_only_resources_and_only_of_a_job_that_has_ended(world, failed):
    with pytest.raises(Invalid, match="group"):
        world.retry(failed, group="other")
    with pytest.raises(Conflict, match="still SUBMITTED"):
        world.retry(world.submit())


def test_the_retry_of_a_dependant_waits_for_its_parents_retry_and_reads_that_output(world, failed):
    child = world.submit(depends_on=[failed.id], input=f"{failed.output_uri}model.pt")
    parent = world.retry(failed)

    retry = world.retry(child)

    assert (retry.depends_on, retry.input_uri) == ([parent.id], f"{parent.output_uri}model.pt")


def test_a_dry_run_prices_the_retry_of_the_jobs_own_revision_and_changes_nothing(world):
    world.apply(gpu="T4", market="on-demand")
    old = world.cancel(world.submit(timeout="90m"))
    world.run(120)
    world.apply(gpu="L4", image="python:3.14")
    before, definitions = world.record(old), dict(world.batch.definitions)

    plan = control.plan_retry(world.backend(), before, {"memory": "20GiB"}, OWNER)

    assert (world.record(old), world.batch.definitions) == (before, definitions)
    real = world.shown(world.retry(old, memory="20GiB"))
    assert (plan.revision, plan.placement, plan.cost) == (old.revision, real.placement, real.cost)
    assert (real.requested.memory, real.requested.gpu, real.timeout_seconds) == ("20GiB", None, 5400)
