"""Hosts start, and never take the job."""

from tests.diagnosis.account import (
    MINUTE,
    acl_entry,
    https,
    policy,
    trusting,
)
from tests.diagnosis.broken.parts import MIME, UNDETERMINED, gives


@gives(
    "no_route_to_ecs", "subnet-a", "--subnet-id subnet-a --map-public-ip-on-launch", "not connected to ECS"
)
def no_public_address(account):
    account.subnet_a["MapPublicIpOnLaunch"] = False
    account.launch(ago=2)
    account.job(waited=3)


@gives("no_route_to_ecs", "launch template hosts")
def a_launch_template_that_turns_public_addresses_off(account):
    account.use_template(NetworkInterfaces=[{"AssociatePublicIpAddress": False}])


@gives("no_route_to_ecs", "main route table, rtb-main", "0.0.0.0/0 --gateway-id igw-1")
def no_default_route_in_the_main_table(account):
    account.route(account.main_table)


@gives("no_route_to_ecs", "rtb-own", "cuts off subnet-b")
def one_subnet_with_no_route_while_hosts_join_from_the_other(account):
    account.route_table("rtb-own", {"SubnetId": "subnet-b"})
    account.join(subnet="subnet-a")
    account.launch(subnet="subnet-b")


@gives("no_route_to_ecs", "nat-gone is a blackhole", "replace-route")
def a_route_to_a_deleted_gateway(account):
    account.route(account.main_table, NatGatewayId="nat-gone", State="blackhole")


@gives("no_route_to_ecs", "nat-1, which is failed")
def a_failed_nat_gateway(account):
    account.put_behind_nat(state="failed")


@gives("no_route_to_ecs", "nat-1 is in subnet-nat", "--route-table-id rtb-public")
def a_nat_gateway_in_a_private_subnet(account):
    account.route(account.put_behind_nat())


@gives("no_route_to_ecs", "Create a NAT gateway in a public subnet")
def a_nat_gateway_that_routes_to_itself(account):
    account.ec2["RouteTables"].remove(account.put_behind_nat())


@gives("no_route_to_ecs", "acl-1")
def an_acl_that_closes_the_nat_gateways_subnet(account):
    account.put_behind_nat()
    account.acl(subnets=["subnet-nat"])


@gives("no_route_to_ecs", "ecs-agent has no endpoint", "com.amazonaws.us-east-1.ecs-agent")
def an_endpoint_missing(account):
    account.make_private()
    account.endpoints("ecs", "ecs-telemetry")


@gives("no_route_to_ecs", "private DNS off", "--vpc-endpoint-id vpce-ecs --private-dns-enabled")
def endpoints_with_no_private_dns(account):
    account.make_private()
    account.endpoints(private_dns=False)


@gives("no_route_to_ecs", "sg-endpoints", "authorize-security-group-ingress", "--cidr 10.0.1.0/24")
def endpoints_that_shut_the_hosts_out_though_there_is_a_nat_gateway(account):
    account.put_behind_nat()
    account.endpoints(admits=https(IpRanges=[{"CidrIp": "10.9.0.0/16"}]))


@gives("no_route_to_ecs", "sg-hosts", "authorize-security-group-egress")
def a_security_group_that_lets_https_only_into_the_vpc(account):
    account.let_out_only(https(IpRanges=[{"CidrIp": "10.0.0.0/16"}]))


@gives("no_route_to_ecs", "sg-hosts")
def a_launch_templates_security_group_with_no_way_out(account):
    account.use_template(NetworkInterfaces=[{"Groups": account.resources.pop("securityGroupIds")}])
    account.let_out_only()


@gives("no_route_to_ecs", "rule 90 denies outbound TCP 443", "--egress --rule-number 89")
def an_acl_that_denies_https(account):
    allow = [acl_entry(100, "allow", egress=way) for way in (True, False)]
    account.acl(*allow, acl_entry(90, "deny", egress=True, ports=(443, 443)))


@gives("no_route_to_ecs", "the default rule denies the replies", "--ingress")
def an_acl_that_forgets_the_replies(account):
    account.acl(*(acl_entry(100, "allow", egress=way, ports=(443, 443)) for way in (True, False)))


@gives("no_route_to_ecs", "vpc-1 has DNS support off")
def a_vpc_with_no_dns(account):
    account.dns = False
    account.launch(ago=15 * MINUTE)


@gives("no_route_to_ecs", "rtb-main", "terminated since")
def hosts_that_were_terminated_without_ever_joining(account):
    account.route(account.main_table)
    account.launch(ago=40 * MINUTE, state="terminated")
    account.job(waited=45 * MINUTE)


@gives("no_route_to_ecs", "rtb-main")
def an_environment_invalidated_because_no_host_joined(account):
    account.route(account.main_table)
    reason = (
        "CLIENT_ERROR - Your compute environment has been INVALIDATED and scaled down because none of the "
    )
    account.main.update(
        status="INVALID", statusReason=reason + "instances joined the underlying ECS Cluster."
    )


@gives("instance_role", "no instance profile", "--instance-profile-name host-role")
def a_role_named_in_place_of_a_profile(account):
    account.resources["instanceRole"] = "arn:aws:iam::123456789012:role/host-role"


@gives("instance_role", "hosts is empty")
def an_empty_instance_profile(account):
    account.role = None


@gives("instance_role", "ec2.amazonaws.com", "update-assume-role-policy --role-name host-role")
def a_role_that_does_not_trust_ec2(account):
    account.role["AssumeRolePolicyDocument"] = trusting("ecs-tasks.amazonaws.com")


@gives("instance_role", "ecs:RegisterContainerInstance", "AmazonEC2ContainerServiceforEC2Role")
def a_role_with_no_ecs_permissions(account):
    account.attached, account.inline = [], {"data": policy("s3:*")}


@gives("instance_role", "inline policy lockdown denies")
def a_role_with_a_deny(account):
    account.inline = {"a": policy("s3:*"), "b": policy("sqs:*"), "lockdown": policy("ecs:*", effect="Deny")}


@gives("instance_role", "boundary")
def a_permissions_boundary_that_leaves_out_ecs(account):
    account.managed["arn:aws:iam::123456789012:policy/fence"] = policy("s3:*")
    account.role["PermissionsBoundary"] = {"PermissionsBoundaryArn": "arn:aws:iam::123456789012:policy/fence"}


@gives("instance_role", "HttpEndpoint")
def no_metadata_service(account):
    account.use_template(MetadataOptions={"HttpEndpoint": "disabled"})


@gives("wrong_ami", "registered 0 GPUs", "al2023-ami-ecs-hvm", "ECS_AL2023_NVIDIA")
def a_plain_ecs_image_that_has_joined(account):
    account.use_image("al2023-ami-ecs-hvm-2023.0.20261101-kernel-6.1-x86_64")
    account.join(busy=False, gpus=0)


@gives("wrong_ami", "no NVIDIA driver")
def a_plain_ecs_image_before_any_host(account):
    account.use_image("amzn2-ami-ecs-hvm-2.0.20250101-x86_64-ebs")


@gives("wrong_ami", "no NVIDIA driver")
def a_plain_ecs_image_with_a_newer_kernel(account):
    account.use_image("amzn2-ami-ecs-kernel-5.10-hvm-2.0.20240528-x86_64-ebs")


@gives("wrong_ami", "no ECS agent", "Take ImageId out of the launch template")
def a_stock_ubuntu_image_in_the_launch_template(account):
    account.use_image("ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-amd64-server")
    del account.resources["ec2Configuration"]
    account.use_template(ImageId="ami-1")


@gives("wrong_ami", "It is arm64, and g4dn.xlarge is x86_64")
def an_arm_image_on_x86_hosts(account):
    account.use_image("ours", architecture="arm64")


@gives("wrong_ami", "ami-gone", "is gone")
def a_deregistered_image(account):
    account.resources["imageId"] = "ami-gone"


@gives("wrong_ami", "no driver for p3.8xlarge")
def gpus_too_old_for_the_image(account):
    account.resources.update(instanceTypes=["p3"], ec2Configuration=[{"imageType": "ECS_AL2023_NVIDIA"}])


@gives("wrong_ami", "ami-gone", "BEST_FIT environment can't be updated")
def an_image_id_which_outranks_the_override(account):
    account.use_image("al2023-ami-ecs-gpu-hvm-2023.0.20261101")
    account.resources.update(imageId="ami-gone", allocationStrategy="BEST_FIT")


@gives("environment_invalid", "another ECS cluster")
def user_data_that_joins_another_cluster(account):
    account.use_template(MIME.format("echo ECS_CLUSTER=web >> /etc/ecs/ecs.config"))
    account.launch(ago=15 * MINUTE)


@gives("environment_invalid", "--no-block")
def user_data_that_waits_for_the_agent(account):
    account.use_template(MIME.format("systemctl restart ecs"))
    account.launch(ago=15 * MINUTE)


@gives("unknown", "don't join ECS", "Ruled out", "the network", "the hosts' role")
def hosts_that_are_replaced_again_and_again_for_no_reason_in_sight(account):
    for minutes in (50, 25):
        account.launch(ago=minutes * MINUTE, state="terminated")
    account.launch(ago=MINUTE)
    account.job(waited=60 * MINUTE)


@gives("unknown", UNDETERMINED, "Ruled out", "quotas", "failed launches")
def silent_spot_with_no_evidence(account):
    account.use_spot()
    account.job(statusReason=UNDETERMINED, waited=5 * MINUTE)
