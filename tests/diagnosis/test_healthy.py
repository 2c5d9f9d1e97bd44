"""Healthy accounts raise no alarm, and neither does a call that could not be made."""

import pytest

from tests.diagnosis.account import G_ON_DEMAND, MINUTE, NOW, ZONES, acl_entry, asking, https, policy, told
from tests.diagnosis.broken import parts

HEALTHY = []


def healthy(cause):
    def register(build):
        HEALTHY.append(pytest.param(build, cause, id=build.__name__))
        return build

    return register


@healthy("scaling_up")
def a_job_that_batch_has_not_looked_at_yet(account):
    account.job(waited=20)


@healthy("scaling_up")
def a_host_booting_while_batch_says_that_the_job_is_too_large(account):
    account.launch()
    account.job(waited=3 * MINUTE, statusReason=parts.TOO_LARGE)


@healthy("scaling_up")
def batch_saying_that_the_job_is_too_large_before_the_first_launch(account):
    account.job(waited=MINUTE, statusReason=parts.TOO_LARGE)


@healthy("scaling_up")
def a_bare_metal_host_that_boots_slowly(account):
    account.resources["instanceTypes"] = ["g4dn.metal"]
    account.launch("g4dn.metal", ago=15 * MINUTE)


@healthy("scaling_up")
def a_host_that_ec2_does_not_list_yet(account):
    account.launch(ago=2)
    account.ec2["Reservations"].clear()


@healthy("scaling_up")
def private_subnets_behind_a_nat_gateway(account):
    account.put_behind_nat()
    account.launch()


@healthy("scaling_up")
def private_subnets_with_endpoints_and_tight_security_groups(account):
    account.make_private()
    account.endpoints(admits=https(UserIdGroupPairs=[{"GroupId": "sg-hosts"}]))
    account.let_out_only(https(UserIdGroupPairs=[{"GroupId": "sg-endpoints"}]))
    account.acl(*(acl_entry(100, "allow", egress=way, cidr="10.0.0.0/16") for way in (True, False)))
    account.launch()


@healthy("scaling_up")
def a_transit_gateway(account):
    account.make_private()
    account.route(account.main_table, TransitGatewayId="tgw-1")
    account.launch()


@healthy("scaling_up")
def endpoints_shared_from_a_peered_vpc(account):
    account.make_private()
    account.main_table["Routes"].append(
        {"DestinationCidrBlock": "10.8.0.0/16", "VpcPeeringConnectionId": "pcx-1"}
    )
    account.launch()


@healthy("scaling_up")
def a_proxy_in_place_of_a_route(account):
    account.make_private()
    account.use_template(parts.MIME.format("echo HTTP_PROXY=10.0.0.9:3128 >> /etc/ecs/ecs.config"))
    account.launch()


@healthy("scaling_up")
def a_public_address_from_the_launch_template(account):
    account.subnet_a["MapPublicIpOnLaunch"] = account.subnet_b["MapPublicIpOnLaunch"] = False
    account.use_template(NetworkInterfaces=[{"AssociatePublicIpAddress": True}])
    account.launch()


@healthy("scaling_up")
def strict_but_sufficient_firewalls(account):
    account.let_out_only(https(IpRanges=[{"CidrIp": "0.0.0.0/0"}]))
    account.acl(
        acl_entry(10, "deny", egress=True, cidr="203.0.113.0/24"),
        acl_entry(20, "deny", egress=False, ports=(3389, 3389)),
        acl_entry(100, "allow", egress=True, ports=(443, 443)),
        acl_entry(100, "allow", egress=False, ports=(1024, 65535)),
    )
    account.launch()


@healthy("scaling_up")
def a_hand_written_role_with_a_conditional_deny(account):
    elsewhere = {"StringNotEquals": {"aws:RequestedRegion": "us-east-1"}}
    account.attached = []
    account.inline = {"agent": policy("ECS:*"), "fence": policy("*", effect="Deny", Condition=elsewhere)}
    account.launch()


@healthy("scaling_up")
def a_custom_image_and_dns_servers_of_its_own(account):
    account.use_image("platform-team-gpu-2026-11")
    account.dns = False
    account.launch()


@healthy("scaling_up")
def the_gpu_image_whose_name_starts_as_a_plain_ones_does(account):
    account.use_image("amzn2-ami-ecs-kernel-5.10-gpu-hvm-2.0.20250321-x86_64-ebs")
    account.launch()


@healthy("scaling_up")
def a_plain_image_whose_user_data_installs_the_driver(account):
    account.use_image("al2023-ami-ecs-hvm-2023.0.20261101")
    account.use_template(parts.MIME.format("dnf install -y nvidia-driver"))
    account.launch()


@healthy("scaling_up")
def a_plain_image_that_a_template_for_the_gpu_types_replaces(account):
    account.use_image("al2023-ami-ecs-hvm-2023.0.20261101")
    account.use_template()
    account.resources["launchTemplate"]["overrides"] = [
        {"launchTemplateId": "lt-2", "targetInstanceTypes": ["g4dn"]}
    ]
    account.launch()


@healthy("scaling_up")
def hosts_that_ran_earlier_jobs_and_were_scaled_in(account):
    for minutes in (50, 25):
        account.launch(ago=minutes * MINUTE, state="terminated")
    account.launch(ago=MINUTE)
    account.job(waited=60 * MINUTE)
    account.moved_at = (NOW - 2 * MINUTE) * 1000


@healthy("scaling_up")
def a_shortage_that_has_ended(account):
    account.fail_launch(parts.SOLD_OUT, ago=5 * MINUTE)
    account.launch(ago=MINUTE)


@healthy("scaling_up")
def yesterdays_failed_launch(account):
    account.fail_launch(parts.SOLD_OUT, ago=24 * 60 * MINUTE)
    account.job(waited=MINUTE)


@healthy("scaling_up")
def one_try_in_a_zone_that_does_not_sell_the_type(account):
    account.stop_selling("g4dn", ZONES[0])
    account.fail_launch(parts.NOT_SOLD)
    account.job(waited=MINUTE)


@healthy("scaling_up")
def one_full_subnet_of_two(account):
    account.subnet_a["AvailableIpAddressCount"] = 0
    account.fail_launch(parts.NO_ADDRESS)
    account.job(waited=MINUTE)


@healthy("scaling_up")
def a_quota_that_the_jobs_own_host_has_just_filled(account):
    account.quotas[G_ON_DEMAND] = 4
    account.launch()


@healthy("scaling_up")
def a_cap_below_one_host_that_the_strategy_may_pass(account):
    account.resources.update(maxvCpus=18, instanceTypes=["c4.8xlarge"])
    account.job(container=asking(gpus=0), waited=MINUTE)


@healthy("scaling_up")
def a_cpu_environment_ahead_of_the_gpu_one(account):
    account.environment("cpu", instanceTypes=["optimal"])
    account.queue("gpu", "cpu", "main")
    account.launch()


@healthy("scaling_up")
def a_disabled_queue_that_still_runs_its_jobs(account):
    account.gpu_queue["state"] = "DISABLED"
    account.launch()


@healthy("scaling_up")
def a_job_that_has_just_reached_the_front_after_hours(account):
    account.join(busy=False)
    account.job(waited=300 * MINUTE)
    account.moved_at = (NOW - 5) * 1000


@healthy("queue_busy")
def hosts_that_fill_the_cap_and_the_quota(account):
    account.resources["maxvCpus"] = account.quotas[G_ON_DEMAND] = 12
    for _ in range(3):
        account.join()
    account.fail_launch(parts.OVER_QUOTA.format(12))


@healthy("queue_busy")
def hosts_that_join_although_every_setting_looks_wrong(account):
    account.route(account.main_table)
    account.attached = []
    account.use_image("ubuntu/images/hvm-ssd/ubuntu-jammy")
    account.resources["subnets"] = ["subnet-a"]
    account.join()


@healthy("queue_busy")
def a_long_line_of_quick_jobs(account):
    account.join()
    account.join(busy=False)
    for number in range(120):
        account.job(f"earlier-{number}", waited=90 * MINUTE)


@healthy("queue_busy")
def a_small_job_behind_a_large_one_that_waits_its_turn(account):
    account.resources["maxvCpus"] = 48
    account.join("g4dn.12xlarge")
    account.job("head", waited=30 * MINUTE, container=asking(gpus=4))


@healthy("queue_busy")
def a_busy_fargate_queue(account):
    account.main["computeResources"] = {"type": "FARGATE", "maxvCpus": 1, "subnets": ["subnet-a"]}
    account.job("running", status="RUNNING")
    account.job(container=asking(0.25, 512, 0))


@healthy("waiting_for_dependency")
def a_dependency_that_is_running(account):
    account.job("done", status="SUCCEEDED")
    account.job("first", status="RUNNING")
    account.job(status="PENDING", dependsOn=[{"jobId": "done"}, {"jobId": "first"}])


@pytest.mark.parametrize(("build", "cause"), HEALTHY)
def test_a_healthy_account_raises_no_alarm(account, build, cause):
    build(account)

    found = account.diagnose()

    assert (found.cause, found.others) == (cause, []), told(found)
    assert found.healthy


def test_the_path_beyond_a_transit_gateway_is_not_checked_even_when_hosts_never_join(account):
    account.route(account.main_table, TransitGatewayId="tgw-1")
    host = account.launch(ago=15 * MINUTE)

    found = account.diagnose()

    assert found.cause == "unknown"
    assert found.not_checked == ["rtb-main sends traffic to tgw-1. The path beyond it was not checked."]
    assert "the network" not in told(found)
    assert found.fix.endswith(f"--instance-id {host}")


@pytest.mark.parametrize(
    "build",
    [
        private_subnets_behind_a_nat_gateway,
        private_subnets_with_endpoints_and_tight_security_groups,
        a_public_address_from_the_launch_template,
        a_hand_written_role_with_a_conditional_deny,
        a_plain_image_whose_user_data_installs_the_driver,
        a_quota_that_the_jobs_own_host_has_just_filled,
        hosts_that_fill_the_cap_and_the_quota,
    ],
)
@pytest.mark.parametrize(("refusal", "word"), [("denied", "was denied"), ("throttled", "was throttled")])
def test_any_one_call_that_fails_is_not_checked_and_never_a_finding(account, build, refusal, word):
    build(account)
    account.activities[:] = [one for one in account.activities if one["StatusCode"] != "Failed"]
    account.diagnose()

    for action in sorted(set(account.calls)):
        setattr(account, refusal, [action])
        found = account.diagnose()

        assert found.healthy or found.cause == "unknown", f"{action}: {told(found)}"
        assert found.others == [], action
        assert any(line.endswith(f"{action} {word}.") for line in found.not_checked), action
        assert found.read_failures == [refusal], action


def test_with_nothing_but_batch_allowed_nothing_else_is_said_to_be_ruled_out(account):
    account.denied = ["ec2:*", "ecs:*", "iam:*", "autoscaling:*", "servicequotas:*"]

    found = account.diagnose()

    assert found.cause == "unknown"
    assert "Ruled out: the environment's state, maxvCpus and the AMI." in found.evidence


def test_a_fault_is_still_found_when_other_calls_are_denied(account):
    account.denied = ["iam:*", "ecs:*", "ec2:*"]
    account.fail_launch(parts.SOLD_OUT)

    assert account.diagnose().cause == "no_capacity"


def test_a_booting_host_counts_as_room_for_a_job_even_while_other_launches_fail(account):
    account.fail_launch(parts.SOLD_OUT)
    assert account.diagnose().room_coming == 0
    account.launch()

    found = account.diagnose()

    assert found.room_coming == 1
    assert "room_coming" not in found.model_dump()
