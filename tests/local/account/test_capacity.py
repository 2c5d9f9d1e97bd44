import base64
import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.local.account.harness import FOR_EVER, needs
from tests.support.stack import wait_for

UNDETERMINED = "UNDETERMINED - Batch job is blocked, root cause is undetermined."
G_ON_DEMAND = {"ServiceCode": "ec2", "QuotaCode": "L-DB2E81BA"}


def asking(**resources):
    return {"resourceRequirements": needs(**resources)}


def test_a_host_shows_in_every_api_while_it_works_and_is_gone_afterwards(make_account):
    aws = make_account(idle_host=0)
    job = aws.submit(FOR_EVER)
    aws.ready(job)
    [host] = aws.instances()
    [group] = aws.call("autoscaling", "DescribeAutoScalingGroups")["AutoScalingGroups"]
    [member] = aws.container_instances("gpu")
    [image] = aws.call("ec2", "DescribeImages", ImageIds=[host["ImageId"]])["Images"]

    assert host["InstanceType"] == "g4dn.xlarge"
    assert "ecs-gpu" in image["Name"]
    assert group["AutoScalingGroupName"].startswith("AWSBatch-gpu-asg-")
    assert host["InstanceId"] == group["Instances"][0]["InstanceId"] == member["ec2InstanceId"]
    assert member["containerInstanceArn"] == aws.job(job)["container"]["containerInstanceArn"]
    registered = {each["name"]: each for each in member["registeredResources"]}
    remaining = {each["name"]: each for each in member["remainingResources"]}
    assert (len(registered["GPU"]["stringSetValue"]), remaining["GPU"]["stringSetValue"]) == (1, [])
    assert 15_300 <= registered["MEMORY"]["integerValue"] <= 15_800
    assert aws.environment("gpu")["computeResources"]["desiredvCpus"] == 4

    aws.batch("TerminateJob", jobId=job, reason="enough")
    wait_for(lambda: not aws.instances())
    assert aws.container_instances("gpu") == []
    assert aws.environment("gpu")["computeResources"]["desiredvCpus"] == 0


def test_the_usage_metric_counts_whole_instances_and_has_no_data_for_an_unused_class(aws):
    aws.ended(aws.submit())
    now = datetime.now(UTC)
    window = {"StartTime": now - timedelta(minutes=10), "EndTime": now}

    def usage(code):
        metric = aws.call("service-quotas", "GetServiceQuota", ServiceCode="ec2", QuotaCode=code)["Quota"]
        dimensions = [{"Name": k, "Value": v} for k, v in metric["UsageMetric"]["MetricDimensions"].items()]
        named = {"Namespace": "AWS/Usage", "MetricName": "ResourceCount", "Dimensions": dimensions}
        query = {"Id": "used", "MetricStat": {"Metric": named, "Period": 60, "Stat": "Maximum"}}
        [data] = aws.call("cloudwatch", "GetMetricData", MetricDataQueries=[query], **window)[
            "MetricDataResults"
        ]
        points = aws.call(
            "cloudwatch", "GetMetricStatistics", Period=60, Statistics=["Maximum"], **named, **window
        )
        assert [each["Maximum"] for each in points["Datapoints"]] == data["Values"]
        return set(data["Values"])

    assert usage("L-DB2E81BA") == {4}
    assert usage("L-3819A6DF") == set()


def test_asking_for_all_of_a_hosts_memory_takes_the_next_size(aws):
    aws.ended(aws.submit(container=asking(memory=16384, gpus=1)))

    assert [host["InstanceType"] for host in aws.instances()] == ["g4dn.2xlarge"]


def test_a_job_that_fits_no_host_blocks_the_jobs_behind_it_until_it_is_cancelled(aws):
    head, behind = (
        aws.submit(queue="cpu", container=asking(gpus=1)),
        aws.submit(queue="cpu", container=asking()),
    )

    assert aws.blocked(head).startswith("MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT - ")
    wait_for(lambda: aws.statuses(behind))
    front = aws.batch("GetJobQueueSnapshot", jobQueue="cpu")["frontOfQueue"]["jobs"]
    assert [each["jobArn"].rpartition("/")[2] for each in front] == [head, behind]

    aws.batch("CancelJob", jobId=head, reason="too large")
    assert aws.ended(behind)["status"] == "SUCCEEDED"
    assert aws.details(behind, "Batch Job Queue Blocked") == []


def test_a_queues_time_limit_cancels_its_blocked_head(make_account):
    aws = make_account(limit_second=0.0001)
    code = "MISCONFIGURATION:COMPUTE_ENVIRONMENT_MAX_RESOURCE"
    limit = {"reason": code, "state": "RUNNABLE", "action": "CANCEL", "maxTimeSeconds": 600}
    aws.pool("small", {"jobStateTimeLimitActions": [limit]}, allocationStrategy="BEST_FIT", maxvCpus=2)

    done = aws.ended(aws.submit(queue="small"))
    assert done["statusReason"] == f"Canceled by JobStateTimeLimit action due to reason: {code}"


def test_a_full_environment_makes_the_next_job_wait_for_the_same_host(aws):
    aws.pool("small", maxvCpus=2)  # passed by one instance, as on AWS
    first, second = aws.submit(FOR_EVER, "small"), aws.submit(queue="small")
    aws.ready(first)
    assert aws.job(second)["status"] == "RUNNABLE"

    aws.batch("TerminateJob", jobId=first, reason="enough")
    assert aws.ended(second)["status"] == "SUCCEEDED"
    assert len(aws.instances()) == 1


@pytest.mark.parametrize(
    ("scenario", "queue", "message", "reason"),
    [
        (
            "quota_too_low",
            "gpu",
            "VcpuLimitExceeded - You have requested more vCPU capacity than",
            UNDETERMINED,
        ),
        ("quota_too_low", "spot", "Spot Instances. MaxSpotInstanceCountExceeded", UNDETERMINED),
        ("no_spot_capacity", "spot", "UnfulfillableCapacity", UNDETERMINED),
        ("no_capacity", "gpu", "sufficient g4dn.xlarge capacity", "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY"),
        (
            "type_not_in_zone",
            "gpu",
            "not supported in your requested Availability Zone (us-east-1a)",
            UNDETERMINED,
        ),
    ],
)
def test_a_launch_that_ec2_refuses_shows_only_as_a_scaling_activity(
    make_account, scenario, queue, message, reason
):
    aws = make_account(scenario)
    job = aws.submit(queue=queue)

    assert aws.blocked(job).startswith(reason)
    assert message in aws.failed_launches()[0]
    assert (aws.job(job)["status"], aws.environment(queue)["status"], aws.instances()) == (
        "RUNNABLE",
        "VALID",
        [],
    )


def test_a_bid_below_the_spot_price_stalls(aws):
    aws.pool("thrifty", type="SPOT", bidPercentage=39)
    aws.blocked(aws.submit(queue="thrifty"))

    assert "SpotMaxPriceTooLow" in aws.failed_launches()[0]


def test_a_second_environment_is_overflow_and_not_failover(make_account):
    aws = make_account("no_spot_capacity")
    order = [{"order": 1, "computeEnvironment": "spot"}, {"order": 2, "computeEnvironment": "gpu"}]
    aws.batch("CreateJobQueue", jobQueueName="both", priority=1, computeEnvironmentOrder=order)
    job = aws.submit(queue="both")

    assert aws.blocked(job) == UNDETERMINED
    aws.batch("UpdateComputeEnvironment", computeEnvironment="spot", state="DISABLED")
    assert aws.ended(job)["status"] == "SUCCEEDED"


def test_raising_the_quota_starts_the_job_that_it_held(make_account):
    aws = make_account("quota_too_low")
    job = aws.submit()
    aws.blocked(job)
    assert aws.call("service-quotas", "GetServiceQuota", **G_ON_DEMAND)["Quota"]["Value"] == 0

    aws.call("service-quotas", "RequestServiceQuotaIncrease", **G_ON_DEMAND, DesiredValue=4)

    assert aws.ended(job)["status"] == "SUCCEEDED"
    history = aws.call("service-quotas", "ListRequestedServiceQuotaChangeHistoryByQuota", **G_ON_DEMAND)
    assert [(each["DesiredValue"], each["Status"]) for each in history["RequestedQuotas"]] == [
        (4, "APPROVED")
    ]


def test_with_no_route_hosts_start_and_join_only_once_it_is_back(make_account):
    aws = make_account("no_route_to_ecs", own_network=True, network_reread=0.2)
    job = aws.submit()
    aws.blocked(job)
    assert (len(aws.instances()), aws.container_instances("gpu"), aws.failed_launches()) == (1, [], [])

    aws.client("ec2").create_route(
        RouteTableId=aws.network.route_table, DestinationCidrBlock="0.0.0.0/0", GatewayId=aws.network.gateway
    )
    assert aws.ended(job)["status"] == "SUCCEEDED"


@pytest.mark.parametrize("missing", ["public address", "egress rule", "agent policy", "leave to call ECS"])
def test_a_host_that_lacks_any_link_to_ecs_never_joins(make_account, missing):
    aws = make_account(own_network=True)
    ec2, network = aws.client("ec2"), aws.network
    if missing == "public address":
        ec2.modify_subnet_attribute(SubnetId=network.subnet, MapPublicIpOnLaunch={"Value": False})
    elif missing == "egress rule":
        everything = [{"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}]
        ec2.revoke_security_group_egress(GroupId=network.security_group, IpPermissions=everything)
    elif missing == "leave to call ECS":
        denial = {
            "Version": "2012-10-17",
            "Statement": [{"Effect": "Deny", "Action": "ecs:*", "Resource": "*"}],
        }
        aws.client("iam").put_role_policy(
            RoleName=network.role, PolicyName="no", PolicyDocument=json.dumps(denial)
        )
    else:
        aws.client("iam").delete_role_policy(RoleName=network.role, PolicyName="agent")

    assert aws.blocked(aws.submit()) == UNDETERMINED
    assert (len(aws.instances()), aws.container_instances("gpu")) == (1, [])


def test_a_gpu_host_on_the_plain_image_joins_with_no_gpu(aws):
    aws.pool("plain", ec2Configuration=[{"imageType": "ECS_AL2023"}])
    aws.blocked(aws.submit(queue="plain"))

    [member] = aws.container_instances("plain")
    assert "GPU" not in {each["name"] for each in member["registeredResources"]}


def test_user_data_that_is_not_multipart_makes_the_environment_invalid(aws):
    data = {"UserData": base64.b64encode(b"#!/bin/sh").decode()}
    aws.client("ec2").create_launch_template(LaunchTemplateName="plain-script", LaunchTemplateData=data)
    aws.pool("scripted", launchTemplate={"launchTemplateName": "plain-script", "version": "1"})

    assert aws.blocked(aws.submit(queue="scripted")).startswith("ACTION_REQUIRED")
    assert "MIME multipart" in aws.environment("scripted")["statusReason"]


def test_breaking_a_working_account_strands_the_next_job_despite_its_warm_hosts(aws):
    running = aws.submit(FOR_EVER)
    aws.ready(running)
    aws.ended(aws.submit())

    aws.account.break_as("no_capacity")

    assert aws.job(running)["status"] == "RUNNING"
    stranded = aws.submit()
    aws.batch("TerminateJob", jobId=running, reason="enough")
    assert aws.blocked(stranded).startswith("CAPACITY")
    wait_for(lambda: not aws.instances())
    assert aws.job(stranded)["status"] == "RUNNABLE"
