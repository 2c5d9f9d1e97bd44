"""`WatchQueues`: rounds of the watchdog over other tools' queues, which are read through botocore."""

import re

import pytest

from gpubatch.aws.inspect import AwsInspector
from gpubatch.services.watchdog.rounds import run_round
from gpubatch.services.watchdog.watched import MAX_LOOKS, QueueWatch
from gpubatch_cli.deploy.checks import Checks
from tests.diagnosis.account import MINUTE, NOW, Account
from tests.diagnosis.broken import BROKEN, parts
from tests.diagnosis.stand_in import aws_for
from tests.diagnosis.test_healthy import HEALTHY
from tests.support.fakes import Fault, World

SNAPSHOT = "batch:GetJobQueueSnapshot"


class Watching:
    def __init__(self, account, *queues, **settings):
        self.account, self.world = account, World(start=NOW, watch_queues=list(queues), **settings)
        self.alerts = self.world.outbox.alerts

    @property
    def subjects(self):
        return [alert.subject.removeprefix("[gpubatch] ") for alert in self.alerts]

    def rounds(self, count=1, *, every=MINUTE, seconds=52):
        world = self.world
        for _ in range(count):
            backend, deadline = world.backend(), world.clock.time + seconds
            reader = AwsInspector(aws_for(self.account))
            watch = QueueWatch(backend, reader, self.account.diagnostician(world.clock.now), deadline)
            run_round(backend, world.diagnoser, deadline, watch.run)
            world.clock.sleep(every)
        return self

    def calls_of_a_round(self):
        self.account.calls.clear()
        self.world.calls.clear()
        self.rounds()
        return [*self.account.calls, *self.world.calls.elements()]


def cut_off(account, queue="gpu"):
    account.route(account.main_table)
    return account.job(f"in-{queue}", queue=queue)


def test_a_stuck_queue_is_alerted_once_then_cleared_and_can_be_alerted_again(account):
    job = cut_off(account)
    watching = Watching(account, "gpu").rounds(12)

    assert watching.subjects == ["stuck: no_route_to_ecs in gpu"]
    for text in ("in-gpu (name-of-in-gpu)", "for 20m", "aws ec2 create-route", "doctor --batch-job in-gpu"):
        assert text in watching.alerts[0].message

    job["status"] = "RUNNING"
    watching.rounds(2)
    assert (watching.subjects[1:], watching.world.notes.kept) == (["cleared: no_route_to_ecs in gpu"], {})

    job["status"] = "RUNNABLE"
    assert watching.rounds().subjects[2:] == ["stuck: no_route_to_ecs in gpu"]
    assert all(re.search(":(Describe|Get|List)", call) for call in account.calls)


def test_while_jobs_still_wait_a_fault_must_stay_away_before_the_all_clear(account):
    cut_off(account)
    watching = Watching(account, "gpu").rounds()
    account.route(account.main_table, GatewayId="igw-1")
    account.join()

    assert len(watching.rounds(12).alerts) == 1
    assert watching.rounds(4).subjects[1:] == ["cleared: no_route_to_ecs in gpu"]


@pytest.mark.parametrize("build", [pytest.param(build, id=build.__name__) for build, _, _ in BROKEN[::4]])
def test_an_alert_gives_the_doctors_answer_with_nothing_of_workloads_or_the_stack(account, build):
    build(account)
    account.jobs or account.job()
    account.moved_at = (NOW - 20 * MINUTE) * 1000
    front = AwsInspector(aws_for(account)).front("gpu")
    expected = front and account.diagnostician().wait(front[0].job_id, waited_seconds=20 * MINUTE)

    looks = 2 if expected and expected.cause == "unknown" else 1

    watching = Watching(account, "gpu").rounds(looks, every=5 * MINUTE)

    assert watching.subjects == (
        [f"stuck: {expected.code} in gpu"] if expected and not expected.healthy else []
    )
    assert not re.search(
        r"workload|gpubatch deploy|`market|`gpu", "".join(one.message for one in watching.alerts)
    )


@pytest.mark.parametrize(("build", "cause"), HEALTHY)
def test_a_healthy_account_raises_no_alarm(account, build, cause):
    build(account)
    account.jobs or account.job()

    assert Watching(account, "*").rounds().alerts == []


def test_a_full_environment_is_no_fault_however_long_and_is_not_diagnosed_every_round(account):
    account.resources["maxvCpus"] = 4
    account.join()
    account.job()
    watching = Watching(account, "gpu").rounds(3, every=86400).rounds()

    assert watching.alerts == []
    assert watching.calls_of_a_round() == [SNAPSHOT, "dynamodb:Query", "dynamodb:Query"]


def test_an_idle_round_costs_one_call_for_each_queue_and_none_if_there_are_none(account):
    for name in ("other", "gpubatch_t4_spot", "gpubatch_cpu_on-demand"):
        account.queue(name, "main")
    account.job(waited=86400)  # PENDING until just now, or behind a queue that moves
    account.moved_at = NOW * 1000
    usual = Watching(account).calls_of_a_round()

    assert usual == ["dynamodb:Query"] * 2
    assert Watching(account, "gpu", "other").calls_of_a_round() == [SNAPSHOT] * 2 + usual
    # The stand-in's pages hold two queues, and Batch's hold 100.
    assert (
        Watching(account, "*").calls_of_a_round() == ["batch:DescribeJobQueues"] * 2 + [SNAPSHOT] * 2 + usual
    )


def test_thousands_of_jobs_make_one_short_alert_and_no_more_calls_than_one(account):
    cut_off(account)
    few = Watching(account, "gpu").calls_of_a_round()
    for number in range(3000):
        account.job(f"job-{number}", waited=15 * MINUTE)
    watching = Watching(account, "gpu")

    assert len(watching.calls_of_a_round()) == len(few)
    assert "at least 100 jobs" in watching.alerts[0].message and len(watching.alerts[0].message) < 2500


def test_a_star_leaves_out_gpubatchs_own_jobs_but_not_a_queue_with_a_similar_name(account):
    for name in ("gpubatch_t4_spot", "gpubatch_nextflow", "lab_t4_spot"):
        account.queue(name, "main")
        job = cut_off(account, name)
    job["tags"] = {"gpubatch:stack": "lab"}

    assert Watching(account, "*").rounds().subjects == ["stuck: no_route_to_ecs in gpubatch_nextflow"]


def test_array_children_and_multi_node_jobs_are_diagnosed(account):
    account.environment("spot", type="SPOT", allocationStrategy="SPOT_CAPACITY_OPTIMIZED")
    account.queue("nodes", "spot")
    account.job("mpi", queue="nodes", nodeProperties=parts.nodes(2))
    account.job("array", status="PENDING", arrayProperties={"size": 2, "statusSummary": {"RUNNABLE": 2}})
    account.job("array:0", arrayProperties={"index": 0})
    account.fail_launch(parts.SOLD_OUT)

    assert sorted(Watching(account, "*").rounds().subjects) == [
        "stuck: multinode_on_spot in nodes",
        "stuck: no_capacity in gpu",
    ]


@pytest.mark.parametrize("kind", ["FARGATE", "EKS", "fair share"])
def test_a_queue_whose_hosts_say_little_is_stuck_only_if_it_runs_nothing(account, kind):
    if kind == "FARGATE":
        account.main["computeResources"] = {"type": kind, "maxvCpus": 4, "subnets": ["subnet-a"]}
    elif kind == "EKS":
        account.main["eksConfiguration"] = {"eksClusterArn": "cluster", "kubernetesNamespace": "batch"}
    else:  # Batch keeps this host's room for the shares that have no jobs yet
        account.gpu_queue["schedulingPolicyArn"] = "policy"
        account.join(busy=False)
    account.job(container={"vcpus": 1, "memory": 2048})
    running = account.job("running", status="RUNNING")
    watching = Watching(account, "gpu").rounds(every=5 * MINUTE)
    assert watching.alerts == []

    running["status"] = "SUCCEEDED"

    assert watching.rounds().subjects == ["stuck: unknown in gpu"]


def test_a_misspelt_queue_is_alerted_once_and_the_others_are_still_watched(account):
    cut_off(account)
    watching = Watching(account, "gpuu", "gpu").rounds(3)

    assert sorted(watching.subjects) == ["not watching gpuu", "stuck: no_route_to_ecs in gpu"]
    assert any("--parameter WatchQueues=gpu\n" in alert.message for alert in watching.alerts)
    assert watching.calls_of_a_round() == [SNAPSHOT] * 2 + ["dynamodb:Query"] * 2

    account.queue("gpuu", "main")
    assert watching.rounds().subjects[2:] == ["cleared: queue_not_watched in gpuu"]


@pytest.mark.parametrize(("later", "cleared"), [(["*"], 1), ([], 0)])
def test_a_queue_that_is_deleted_or_no_longer_watched_leaves_nothing_behind(account, later, cleared):
    cut_off(account)
    watching = Watching(account, "*").rounds()
    account.queues.clear()
    watching.world.redeploy(watch_queues=later)

    watching.rounds()

    assert (len(watching.alerts), watching.world.notes.kept) == (1 + cleared, {})


@pytest.mark.parametrize("call", [SNAPSHOT, "batch:DescribeJobs", "batch:DescribeComputeEnvironments"])
def test_a_throttle_is_neither_an_alert_nor_an_all_clear(account, call):
    cut_off(account)
    watching = Watching(account, "gpu").rounds()
    account.throttled = [call]

    assert len(watching.rounds(5, every=5 * MINUTE).alerts) == 1


def test_an_alert_that_could_not_be_sent_is_sent_by_the_next_round_and_a_twin_round_sends_none(account):
    cut_off(account)
    watching = Watching(account, "gpu")
    watching.world.network.fail_next("sns:Publish", Fault.THROTTLED)
    assert watching.rounds().alerts == []

    watching.rounds(every=0)
    watching.world.notes.kept.clear()  # as a round that began at the same moment sees them

    assert len(watching.rounds().alerts) == 1


def test_many_stuck_queues_take_turns(account):
    for number in range(MAX_LOOKS + 2):
        account.queue(f"q{number}", "main")
        cut_off(account, f"q{number}")
    watching = Watching(account, "*")

    assert [len(watching.rounds().alerts) for _ in range(3)] == [MAX_LOOKS, MAX_LOOKS + 2, MAX_LOOKS + 2]


def test_the_stacks_own_jobs_come_first_and_the_watch_gets_only_the_time_that_is_left():
    account = Account()
    cut_off(account)
    watching = Watching(account, "gpu")
    world = watching.world
    world.apply()
    world.network.broken["batch:SubmitJob"] = Fault.THROTTLED
    job = world.submit()
    world.network.broken.clear()

    watching.rounds(seconds=10, every=0)
    assert (world.record(job).status, account.calls) == ("SUBMITTED", [])

    lease_was_free = []
    world.outbox.on_alert = lambda _: lease_was_free.append(world.watchdog_lease.acquire("next", NOW, NOW))
    watching.rounds()
    assert lease_was_free == [True]


def test_deploy_warns_of_a_queue_that_does_not_exist(account):
    account.queue("nextflow", "main")
    checks = Checks(aws_for(account), "", NOW)

    for setting in ("", "*", "gpu,nextflw"):
        checks.watched_queues(setting)

    assert checks.warnings == [
        "WatchQueues names nextflw, but us-east-1 has no such queue. Did you mean nextflow?"
    ]
