"""A waiting job's diagnosis, as it is shown and alerted: advice that fits it, and evidence that is current."""

import pytest

from gpubatch.domain.base.causes import Cause
from gpubatch.domain.workload.workload_rules import parse_workload
from gpubatch.services.queries.answers import to_api_jobs
from gpubatch.services.workloads.apply import apply_workload
from tests.placement.accounts import quotas
from tests.support.fakes import Fault, World
from tests.support.fakes.world import OWNER


def without_hosts(**settings):
    world = World(**settings)
    for pool in ("cpu", *map(str.lower, world.stack.gpu_models)):
        world.batch.starve(f"gpubatch_{pool}_spot", Cause.NO_SPOT_CAPACITY)
        world.batch.starve(f"gpubatch_{pool}_on-demand")
    return world


def evidence(world, job):
    return " ".join(world.shown(job).diagnosis.evidence)


@pytest.mark.parametrize(
    ("fields", "spot_first", "models"),
    [
        ({"gpu": "T4", "market": "spot"}, True, "L4 and A10G."),
        ({"gpu": "T4", "market": "spot-first"}, False, "L4 and A10G."),
        ({"gpu": "L4", "market": "on-demand"}, False, "A10G."),
        ({"gpu": {"models": ["T4", "L4", "A10G"]}, "market": "spot"}, True, None),
        ({"gpu": "16GB", "market": "spot-first"}, False, None),
        ({"gpu": 0, "market": "spot"}, True, None),
        ({"gpu": 0, "market": "spot-first"}, False, None),
    ],
)
def test_advice_names_only_what_the_job_does_not_do_already(fields, spot_first, models):
    world = without_hosts(gpu_models=["T4", "L4", "A10G"], stuck_after_seconds=60)
    world.apply(**fields)
    job = world.submit()
    world.run(125)
    for _ in range(60):  # a job that has just moved has no diagnosis yet
        if not world.shown(job).diagnosis:
            world.run(10)

    for text in (world.shown(job).diagnosis.fix, world.outbox.alerts[0].message):
        assert ("`market: spot-first`" in text) is spot_first
        assert f"`gpu`, such as {models}" in text if models else "`gpu`" not in text


def test_jobs_that_share_one_stored_diagnosis_each_get_their_own_advice():
    world = without_hosts()
    world.apply(gpu="T4", market="spot")
    jobs = [world.submit(), world.submit(market="spot-first")]
    world.run(125)

    assert ["`market: spot-first`" in world.shown(job).diagnosis.fix for job in jobs] == [True, False]


def test_a_job_held_for_the_budget_shows_what_is_committed_now():
    world = without_hosts()
    world.apply(gpu="T4", market="on-demand", timeout="1h", retries=0)
    one = world.submit().cost.max_usd
    world.redeploy(monthly_budget_usd=10 * one)
    first, held = world.submit(timeout="5h"), world.submit(timeout="9h")
    assert f"${5 * one:.2f} is spent or reserved" in evidence(world, held)
    version = world.record(held).version

    world.submit(timeout="2h")
    world.run(600)

    assert f"${7 * one:.2f} is spent or reserved" in evidence(world, held)
    assert f"${7 * one:.2f} is spent or reserved" in next(
        alert.message for alert in world.outbox.alerts if "budget_exhausted" in alert.subject
    )
    assert world.record(held).version == version and world.record(first).admitted
    world.redeploy(monthly_budget_usd=100 * one)
    assert evidence(world, held) == "The budget now has room for it."


def test_a_job_held_for_another_shows_that_ones_status_now():
    world = without_hosts()
    world.apply(market="spot")
    parent = world.submit()
    child = world.submit(depends_on=[parent.id])
    assert evidence(world, child) == f"Job {parent.id} has not ended. Status now: 1 SUBMITTED."

    world.run(30)

    assert evidence(world, child) == f"Job {parent.id} has not ended. Status now: 1 RUNNABLE."


def test_a_job_held_for_a_slot_shows_how_many_are_taken_now():
    world = without_hosts()
    world.apply(market="spot", max_concurrent=1)
    _, held = world.submit(), world.submit()
    world.apply(market="spot", max_concurrent=3)
    world.submit()
    world.run(5)

    assert "max_concurrent: 1, and 2 of its jobs are in Batch" in evidence(world, held)


def test_a_job_held_for_its_quota_shows_the_quota_as_it_is_now():
    world = World()
    world.account.facts = world.account.facts.but(quotas=quotas(0))
    world.apply(gpu="T4", triggers=[{"upload": {"prefix": "in/"}}])
    world.on_upload(world.put_object("in/a"))
    [held] = world.jobs.records
    assert ": 0 vCPUs" in evidence(world, held)

    world.account.facts = world.account.facts.but(quotas=quotas(2))
    world.run(125)

    assert ": 2 vCPUs" in evidence(world, held)


def test_a_page_of_held_jobs_costs_one_read_for_each_kind_of_hold_and_survives_its_failure():
    world = without_hosts(monthly_budget_usd=0.01)
    world.apply(market="spot")
    jobs = [world.submit() for _ in range(20)]
    jobs += [world.submit(depends_on=[job.id]) for job in jobs]
    world.clock.sleep(10)
    world.calls.clear()

    to_api_jobs(world.backend(), jobs)

    assert +world.calls == {"dynamodb:GetItem": 1, "dynamodb:BatchGetItem": 1}
    world.network.broken["dynamodb:GetItem"] = Fault.THROTTLED
    assert world.shown(jobs[0]).diagnosis == jobs[0].diagnosis


def test_a_dry_run_warns_of_a_job_that_the_budget_would_hold():
    world = without_hosts()
    world.apply(gpu="T4", market="on-demand", timeout="1h", retries=0)
    world.redeploy(monthly_budget_usd=10 * world.submit().cost.max_usd)
    world.submit(timeout="5h")

    def warnings(timeout):
        return world.dry_run(timeout=timeout).warnings

    assert warnings("4h") == []
    assert [one.partition(":")[0] for one in warnings("6h")] == ["Such a job would be held for now"]
    assert [one.partition(":")[0] for one in warnings("11h")] == ["Such a job would never start"]
    assert "waiting will not help" in world.submit(timeout="11h").diagnosis.fix


def test_applying_a_workload_warns_if_the_budget_can_admit_none_of_its_jobs():
    world = World(monthly_budget_usd=1)
    workload = parse_workload({"name": "long", "image": "python:3.13", "command": ["true"], "timeout": "48h"})

    assert "would never start" in str(apply_workload(world.backend(), workload, OWNER))
