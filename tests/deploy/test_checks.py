"""What `deploy` finds before it changes anything."""

import json
import time

import pytest

from gpubatch.template import parse
from gpubatch_cli.deploy.checks import MAX_VARIABLE_BYTES
from gpubatch_cli.deploy.parameters import declared
from gpubatch_cli.deploy.preview import Preview
from tests.deploy.stand_ins import ROOT
from tests.template.rendering import DATA_BUCKETS, JOB_ROLES, TEMPLATE

RELEASED = ROOT / "tests/formats/templates/6a31f26.yaml"
DEFAULTS = {name: declaration["Default"] for name, declaration in declared().items()}
HOUR = 3600


def stack_with_a_job(account, template, *, hours_left, desired_vcpus=4):
    """It has one job, which has run for five hours in the On-Demand T4 pool."""
    text = template.read_text()
    parameters = {name: str(one["Default"]) for name, one in parse(text)["Parameters"].items()}
    stack = account.has_stack(parameters | {"Zones": "us-east-1a,us-east-1b"})
    stack.template = text
    for pool, wanted in (("T4OnDemand", desired_vcpus), ("T4Spot", 0), ("CpuSpot", 0)):
        stack.holds(f"{pool}Environment", "AWS::Batch::ComputeEnvironment", f"arn:compute-environment/{pool}")
        stack.holds(f"{pool}Queue", "AWS::Batch::JobQueue", f"arn:job-queue/{pool}-queue")
        account.environments[pool] = {"type": "EC2", "maxvCpus": 256, "desiredvCpus": wanted}
    account.jobs["batch-1"] = ["T4OnDemand-queue", "RUNNING"]
    account.details["batch-1"] = {
        "tags": {"gpubatch:job": "3f9a"},
        "startedAt": int((time.time() - 5 * HOUR) * 1000),
        "timeout": {"attemptDurationSeconds": int((5 + hours_left) * HOUR)},
    }
    return stack


@pytest.mark.parametrize("how", ["the API says so", "CloudFormation lacks the type"])
def test_a_region_without_http_apis_is_refused_before_the_build(account, how):
    if how == "the API says so":
        account.has_http_apis = False
    else:
        account.cloudformation.missing_types = ["AWS::ApiGatewayV2::Api"]

    done = account.run("deploy", "--yes")

    assert (done.returncode, account.sam_calls) == (1, [])
    assert "(region_not_supported)" in done.stderr


def test_on_the_free_plan_the_stack_is_deployed_with_the_way_to_upgrade(account):
    account.plan = "FREE"

    done = account.run("deploy", "--yes", "--region", "eu-west-1")

    assert done.returncode == 0, done.stderr
    assert done.stderr.index("Free plan") < done.stderr.index("sam build")
    assert "(free_plan)" in done.stderr and "  aws freetier upgrade-account-plan" in done.stderr


def test_lists_that_pass_lambdas_4_kb_are_refused_before_the_build(account):
    roles = [role.replace("role/", "role/teams/machine-learning/") for role in JOB_ROLES]

    done = account.run(
        "deploy", "-y", "-p", f"DataBuckets={','.join(DATA_BUCKETS)}", "-p", f"JobRoles={','.join(roles)}"
    )

    assert (done.returncode, account.sam_calls) == (1, [])
    assert "(variables_too_large)" in done.stderr and "ApiFunction's would take" in done.stderr


def test_the_longest_stack_name_leaves_room_for_every_data_bucket():
    parameters = DEFAULTS | {
        "DataBuckets": ",".join(DATA_BUCKETS),
        "Zones": ",".join(f"us-east-1{x}" for x in "abcdef"),
    }

    sizes = Preview.of_this_version(parameters, "s" * 60, "ap-southeast-2").variable_bytes()

    assert len(sizes) == 6 and max(sizes.values()) <= MAX_VARIABLE_BYTES


def test_max_vcpus_can_go_down_to_what_a_pool_wants_and_no_further(account):
    stack_with_a_job(account, TEMPLATE, hours_left=20, desired_vcpus=48)

    too_low = account.run("deploy", "--yes", "-p", "MaxVcpus=47")
    assert (too_low.returncode, account.sam_calls) == (1, [])
    assert "(max_vcpus_in_use)" in too_low.stderr and "T4OnDemand-queue wants 48" in too_low.stderr

    assert account.run("deploy", "--yes", "-p", "MaxVcpus=48").returncode == 0


def test_an_upgrade_waits_for_a_job_that_may_outlast_cloudformation_unless_forced(account):
    stack = stack_with_a_job(account, RELEASED, hours_left=20)

    refused = account.run("deploy", "--yes")
    assert (refused.returncode, account.sam_calls) == (1, [])
    assert "(jobs_hold_hosts)" in refused.stderr and "The job 3f9a may run for another 19h" in refused.stderr

    assert account.run("deploy", "--yes", "--force").returncode == 0
    assert (stack.status, account.jobs["batch-1"][1]) == ("UPDATE_COMPLETE", "RUNNING")


def test_an_upgrade_goes_ahead_beside_a_job_that_must_end_soon_and_keeps_the_size_that_jobs_may_need(account):
    stack_with_a_job(account, RELEASED, hours_left=1)

    done = account.run("deploy", "--yes", "--json")

    assert done.returncode == 0, done.stderr
    assert "the deploy may wait for them" in done.stderr
    assert json.loads(done.stdout)["parameters"]["EnableT4Metal"] == "true"


@pytest.mark.parametrize(
    ("change", "replaced"),
    [
        ({"MonthlyBudgetUsd": "5", "MaxVcpus": "8", "FunctionMemoryMb": "512", "EnableL4": "true"}, []),
        ({"KeepWarmMinutes": "60"}, []),
        ({"KeepWarmMinutes": "off"}, ["T4Spot", "T4OnDemand", "CpuOnDemand"]),  # The user data changes.
        ({"SpotMaxPricePercent": "50"}, ["T4Spot"]),
        ({"EnableT4Metal": "true"}, ["T4Spot", "T4OnDemand"]),
        ({"ImageId": "ami-0123abcd"}, ["T4Spot", "T4OnDemand", "CpuOnDemand"]),  # It turns the NVMe off.
        ({"DiskGiB": "500"}, ["T4Spot", "T4OnDemand", "CpuOnDemand"]),
        ({"AmiDate": "2027-01-01"}, ["T4Spot", "T4OnDemand", "CpuOnDemand"]),
        ({"Zones": "us-east-1a,us-east-1b,us-east-1c"}, ["T4Spot", "T4OnDemand", "CpuOnDemand"]),
    ],
)
def test_only_the_pools_whose_settings_change_get_new_hosts(change, replaced):
    warm = DEFAULTS | {"KeepWarmMinutes": "20"}
    before, after = (Preview.of_this_version(one, "lab", "us-east-1") for one in (warm, warm | change))

    pools = ["T4Spot", "T4OnDemand", "CpuOnDemand"]
    assert [
        one for one in pools if before.hosts(f"{one}Environment") != after.hosts(f"{one}Environment")
    ] == replaced
