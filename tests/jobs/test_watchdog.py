"""A round of the watchdog. Its alerts have tests of their own, in tests/simulation."""

import pytest

from gpubatch.domain.job.record import LEASE_SECONDS
from gpubatch.services.watchdog.rounds import RoundFailed, run_round
from tests.support.fakes import Fault

SPOT = "gpubatch_t4_spot"


@pytest.fixture
def unlaunched(world):
    """A job whose SubmitJob was throttled."""
    world.network.broken["batch:SubmitJob"] = Fault.THROTTLED
    job = world.submit()
    world.network.broken.clear()
    assert job.status == "QUEUED"
    return job


def test_a_round_does_what_the_lost_events_would_have(world):
    job = world.submit()
    dependant = world.submit(depends_on=[job.id])
    world.run(50, events=False, watchdog=False)

    world.watch()

    assert (world.record(job).status, world.record(job).settled) == ("SUCCEEDED", True)
    world.watch()
    assert world.record(dependant).status == "SUBMITTED"


def test_a_round_launches_a_job_that_was_throttled(world, unlaunched):
    world.watch()

    assert world.record(unlaunched).status == "SUBMITTED"


def test_a_round_leaves_the_work_to_another_until_that_ones_lease_ends(world, unlaunched):
    world.watchdog_lease.acquire("another round", world.clock.time, world.clock.time + LEASE_SECONDS)

    world.watch()
    assert not world.batch.jobs
    world.clock.sleep(LEASE_SECONDS + 1)
    world.watch()

    assert len(world.batch.jobs) == 1


def test_a_round_that_is_out_of_time_starts_nothing_and_frees_its_lease(world, unlaunched):
    run_round(world.backend(), world.diagnoser, deadline=world.clock.time)
    assert not world.batch.jobs

    world.watch()

    assert len(world.batch.jobs) == 1


def test_a_round_announces_an_end_whose_announcement_failed(world):
    world.network.fail_next("events:PutEvents", Fault.CRASH_BEFORE)
    job = world.submit()
    world.clock.sleep(50)
    world.invoke(world.deliver)
    assert (world.record(job).status, world.outbox.announced) == ("SUCCEEDED", [])

    world.run(LEASE_SECONDS + 120)

    assert [event["id"] for event in world.outbox.announced] == [job.id]


def test_a_lasting_fault_fails_the_round_but_only_after_its_other_work(world, unlaunched):
    world.submit()
    world.network.broken["batch:DescribeJobs"] = Fault.DENIED

    with pytest.raises(RoundFailed, match="DescribeJobs"):
        world.watch()

    assert world.record(unlaunched).status == "SUBMITTED"


def test_a_throttle_neither_fails_the_round_nor_makes_a_job_look_forgotten(world):
    job = world.submit()
    world.clock.sleep(2 * 3600)
    world.network.broken["batch:DescribeJobs"] = Fault.THROTTLED

    world.watch()

    assert world.record(job).status == "SUBMITTED"


@pytest.mark.parametrize(
    ("market", "expected"), [("spot-first", ("SUCCEEDED", "on-demand")), ("spot", ("RUNNABLE", "spot"))]
)
def test_only_spot_first_leaves_spot_and_only_after_the_stacks_wait(world, market, expected):
    world.batch.starve(SPOT)
    job = world.submit(market=market)

    world.run(world.stack.spot_wait_seconds - 1)
    assert world.record(job).batch_job_id == job.batch_job_id
    world.run(180)

    assert (world.record(job).status, world.record(job).placement.market) == expected
