"""What any alert must be, and what a note costs the watchdog. When alerts go out is tested in tests/simulation."""

from gpubatch.domain.alerts import messages
from gpubatch.domain.alerts.notes import AlertDigest
from tests.support.fakes import World
from tests.support.fakes.batch import Attempt


def test_a_subject_is_one_that_sns_takes_whatever_a_name_holds():
    digest = AlertDigest(at=0, workload="a\tb\r\n\x1b" + "c" * 200, status="REJECTED", count=2)

    subject = messages.more_jobs_ended(World().stack, digest).subject

    assert subject.isprintable() and len(subject) < 100


def test_a_group_that_still_runs_costs_a_round_no_lease():
    world = World()
    world.apply()
    world.batch.script = [Attempt(work=1), Attempt(work=150)]
    for _ in range(2):
        world.submit(group="sweep")
    world.run(130)
    world.calls.clear()

    world.watch()
    assert world.calls == {"dynamodb:Query": 2, "batch:DescribeJobs": 1}


def test_a_tiny_cost_is_not_shown_as_nothing():
    world = World()
    world.apply()
    world.batch.script = [Attempt(work=1)]
    world.submit(group="sweep")

    world.run(130)

    assert "Its estimated cost is <$0.01." in world.outbox.alerts[0].message
