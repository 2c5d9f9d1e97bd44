"""Jobs that are stuck, each in an account that is read through botocore."""

import re
import shlex
import threading

import botocore.session
import pytest
from botocore import xform_name

from gpubatch.domain.base.errors import NotFound
from tests.diagnosis.account import G_ON_DEMAND, MINUTE, NOW, ZONES, Account, arn, asking, before, told
from tests.diagnosis.broken import BROKEN, environments, hosts, joined, launches, parts

MODELS = botocore.session.Session()
CASES = [pytest.param(*case, id=case[0].__name__) for case in BROKEN]


def assert_aws_knows(command):
    """The operation exists, and so does each option, by the names that the AWS CLI gives them."""
    _, service, action, *words = shlex.split(command)
    model = MODELS.get_service_model(service)
    [operation] = [name for name in model.operation_names if xform_name(name, "-") == action]
    shape = model.operation_model(operation).input_shape
    members = {xform_name(name, "-") for name in shape.members}
    of_the_cli = {"region", "output", "max-items", "protocol", "port", "cidr", "ingress"}
    options = {word[2:] for word in words if word.startswith("--")}
    assert options <= members | of_the_cli
    assert {xform_name(name, "-") for name in shape.required_members} - {"egress"} <= options


@pytest.mark.parametrize(("build", "cause", "shown"), CASES)
def test_a_broken_account_gives_its_cause_with_real_names_and_a_fix(account, build, cause, shown):
    build(account)

    found = account.diagnose()

    assert found.cause == cause, told(found)
    assert [text for text in shown if text not in told(found)] == [], told(found)
    assert found.evidence and found.fix
    assert "hunter2" not in found.model_dump_json()
    for command in re.findall(r"^  aws .*", found.fix, re.MULTILINE):
        assert_aws_knows(command)
    later = account.diagnostician(lambda: NOW + 2 * MINUTE).job("job")
    assert later.says_the_same_as(found), "only the evidence may change with time"


def test_several_faults_lead_with_the_one_that_blocks_first_and_list_the_rest(account):
    account.attached = []
    account.route(account.main_table)
    account.quotas[G_ON_DEMAND] = 0

    found = account.diagnose()

    assert [one.cause for one in (found, *found.others)] == [
        "quota_too_low",
        "no_route_to_ecs",
        "instance_role",
    ]


def test_the_fault_of_the_environment_that_was_meant_for_the_job_leads(account):
    account.environment("cpu", instanceTypes=["optimal"])
    account.queue("gpu", "cpu", "main")
    account.main["state"] = "DISABLED"

    assert account.diagnose().cause == "environment_disabled"


def test_the_failed_launches_of_an_environment_with_a_similar_name_are_not_ours(account):
    account.fail_launch(parts.SOLD_OUT, environment="not-main")

    assert account.diagnose().cause == "unknown"


@pytest.mark.parametrize(
    ("build", "fix"),
    [
        (environments.a_cap_below_one_host, "  gpubatch deploy --parameter MaxVcpus=36 --stack lab"),
        (launches.a_bid_just_short, "--parameter SpotMaxPricePercent=100"),
        (launches.a_type_not_sold_here, "--parameter Zones=all --stack lab"),
        (environments.a_job_that_asks_for_all_the_memory, "`memory: 14745MB`"),
        (hosts.a_deregistered_image, "--parameter ImageId="),
    ],
)
def test_in_a_stack_the_fix_names_its_parameters_and_workload_fields(account, build, fix):
    build(account)

    assert fix in account.diagnose(stack="lab").fix


def test_the_reason_of_a_blocked_queue_event_is_quoted(account):
    account.job()

    found = account.diagnostician().wait("job", waited_seconds=900, blocked_reason=parts.UNDETERMINED)

    assert f"Batch says: {parts.UNDETERMINED}" in found.evidence


def test_a_route_through_a_gateway_that_the_vpc_lacks_says_to_create_one(account):
    account.make_private()

    assert "No NAT gateway was found. Create one" in account.diagnose().fix


def test_batchs_reason_is_quoted_even_when_the_queue_cannot_be_read(account):
    account.job(statusReason="Something new")
    account.denied = ["batch:DescribeJobQueues"]

    assert "Batch says: Something new" in account.diagnose().evidence


def test_a_disconnected_agent_is_a_fault_of_that_host_alone(account):
    joined.an_agent_that_disconnected_hours_after_it_joined(account)

    found = account.diagnose()

    assert (found.code, found.others) == ("host_fault", [])
    assert starting(40, connected=False).diagnose().code == "host_fault"


@pytest.mark.parametrize(
    ("hosts", "waited"),
    [
        pytest.param([{"connected": False}], 30, id="the job has only just come"),
        pytest.param([{}, {"connected": False}], 3600, id="a full host reconnects"),
        pytest.param([{}, {"connected": False, "busy": False, "state": "terminated"}], 3600, id="scaled in"),
    ],
)
def test_an_agent_that_is_not_what_the_job_waits_for_is_no_fault(account, hosts, waited):
    for host in hosts:
        account.join(**host)
    account.job(waited=waited)

    assert account.diagnose().healthy


@pytest.mark.parametrize("stack", [None, "lab"])
@pytest.mark.parametrize("fault", ["sold out", "not sold here", "not sold at all", "too large"])
def test_a_job_with_no_gpu_is_told_nothing_of_gpus(account, stack, fault):
    account.resources.update(instanceTypes=["m6i"], subnets=["subnet-a"])
    account.job(container=asking(gpus=0, vcpus=64 if fault == "too large" else 2))
    account.fail_launch(parts.SOLD_OUT if fault == "sold out" else parts.NOT_SOLD)
    account.stop_selling("m6i", *{"not sold here": ZONES[:1], "not sold at all": ZONES}.get(fault, ()))

    found = account.diagnose(stack=stack)

    assert not found.healthy and "gpu" not in found.fix.lower().replace("gpubatch", "")


def test_other_peoples_text_cannot_drive_a_terminal(account):
    account.main.update(status="INVALID", statusReason="bad\x1b[2J\nrole" + "x" * 9000)

    [evidence] = account.diagnose().evidence

    assert evidence.isprintable() and len(evidence) < 700


@pytest.mark.parametrize("status", ["RUNNING", "SUCCEEDED", "FAILED"])
def test_a_job_that_no_longer_waits_has_no_diagnosis_of_its_wait(account, status):
    account.job(status=status)

    assert account.diagnostician().wait("job", waited_seconds=900) is None


def test_a_job_that_batch_does_not_know_is_said_to_be_missing(account):
    with pytest.raises(NotFound, match="no job nope in us-east-1"):
        account.diagnostician().job("nope")


def test_one_round_shares_its_reads_and_the_next_sees_the_repaired_account(account):
    account.route(account.main_table)
    account.job(waited=5)
    account.job("other", waited=4, container=asking(vcpus=8))
    clock = [NOW]
    diagnostician = account.diagnostician(lambda: clock[0])

    causes = [diagnostician.wait(job, waited_seconds=5).cause for job in ("job", "other")]

    assert causes == ["no_route_to_ecs"] * 2
    assert account.calls.count("ec2:DescribeRouteTables") == 1

    account.route(account.main_table, GatewayId="igw-1")
    clock[0] += MINUTE
    assert diagnostician.wait("job", waited_seconds=65).cause == "scaling_up"


def test_rounds_whose_reads_fail_leave_no_more_threads_than_one_round(account):
    """A failed read makes a reference cycle, and a function seldom collects those. Lambda allows 1,024 threads."""
    account.denied = ["ec2:*"]
    account.job()

    def threads():
        return {one for one in threading.enumerate() if one.name.startswith("inspect")}

    earlier, rounds = threads(), [account.diagnostician() for _ in range(10)]
    for one in rounds:
        one.job("job")

    assert len(threads() - earlier) <= 8


def starting(minutes, *, connected=True, **task):
    account = Account()
    host = account.join(connected=connected)
    task |= {"taskArn": arn("ecs", "task/main_Batch_1/1"), "lastStatus": "PENDING"}
    task["containerInstanceArn"] = arn("ecs", f"container-instance/main_Batch_1/{host}")
    account.tasks.append(task | {"createdAt": before(minutes * MINUTE)})
    container = asking() | {"taskArn": task["taskArn"], "image": "big:1"}
    account.job(status="STARTING", waited=300 * MINUTE, container=container)
    return account


@pytest.mark.parametrize(
    ("account", "cause", "shown"),
    [
        (starting(4, pullStartedAt=before(4 * MINUTE)), "scaling_up", "STARTING for 4m"),
        (starting(40, pullStartedAt=before(39 * MINUTE)), "image_pull", "big:1 began 39m ago"),
        (starting(40, connected=False), "no_route_to_ecs", "agent on i-"),
        (starting(2, containers=[{"reason": "CannotPullContainerError: denied"}]), "image_pull", "refused"),
        (starting(40, containers=[{"reason": "Something new"}]), "unknown", "ECS says: Something new"),
        (starting(40), "unknown", "task is PENDING"),
    ],
)
def test_a_job_in_starting_is_diagnosed_from_its_task(account, cause, shown):
    found = account.diagnose()

    assert found.cause == cause
    assert shown in told(found)
