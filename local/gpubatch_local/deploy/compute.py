"""Creates the network and the pools, so that a diagnosis can read them as it would on AWS."""

from typing import Any

from gpubatch.template import Created
from gpubatch_local.deploy.resource import Creator, Resource


def _create(resource: Resource, kind: str, tagged_as: str) -> str:
    """Most of EC2's calls are alike: CreateX answers with X, which holds XId."""
    tags = resource.properties.pop("Tags", None)
    extra: dict[str, Any] = {"TagSpecifications": [{"ResourceType": tagged_as, "Tags": tags}]} if tags else {}
    return str(resource.call("ec2", f"Create{kind}", **resource.take_remaining(), **extra)[kind][f"{kind}Id"])


def _switches(resource: Resource, *names: str) -> list[dict[str, Any]]:
    return [{name: {"Value": resource.properties.pop(name)}} for name in names if name in resource.properties]


def vpc(resource: Resource) -> Created:
    switches = _switches(resource, "EnableDnsSupport", "EnableDnsHostnames")
    vpc_id = _create(resource, "Vpc", "vpc")
    for switch in switches:
        resource.call("ec2", "ModifyVpcAttribute", VpcId=vpc_id, **switch)
    return Created(vpc_id, {"VpcId": vpc_id})


def subnet(resource: Resource) -> Created:
    switches = _switches(resource, "MapPublicIpOnLaunch")
    zone = resource.properties["AvailabilityZone"]
    subnet_id = _create(resource, "Subnet", "subnet")
    for switch in switches:
        resource.call("ec2", "ModifySubnetAttribute", SubnetId=subnet_id, **switch)
    return Created(subnet_id, {"SubnetId": subnet_id, "AvailabilityZone": zone})


def _link(operation: str) -> Creator:
    def create(resource: Resource) -> Created:
        answer = resource.call("ec2", operation, **resource.take_remaining())
        return Created(answer.get("AssociationId", resource.logical_id))

    return create


def security_group(resource: Resource) -> Created:
    name, description = resource.name("GroupName"), resource.properties.pop("GroupDescription")
    ingress = resource.properties.pop("SecurityGroupIngress", [])
    answer = resource.call(
        "ec2", "CreateSecurityGroup", GroupName=name, Description=description, **resource.take_remaining()
    )
    for rule in ingress:
        pair = {"GroupId": rule.pop("SourceSecurityGroupId"), "Description": rule.pop("Description", "")}
        source = {"UserIdGroupPairs": [pair]}
        resource.call(
            "ec2", "AuthorizeSecurityGroupIngress", GroupId=answer["GroupId"], IpPermissions=[rule | source]
        )
    return Created(answer["GroupId"], {"GroupId": answer["GroupId"]})


def launch_template(resource: Resource) -> Created:
    resource.properties["LaunchTemplateName"] = resource.name("LaunchTemplateName")
    return Created(_create(resource, "LaunchTemplate", "launch-template"), {"LatestVersionNumber": "1"})


def compute_environment(resource: Resource) -> Created:
    name = resource.name("ComputeEnvironmentName")
    resource.ignore("ReplaceComputeEnvironment", "UpdatePolicy")
    # CloudFormation sends this only with an update.
    resource.properties["ComputeResources"].pop("UpdateToLatestImageVersion", None)
    properties = {"State": "ENABLED"} | resource.take_remaining()
    answer = resource.call("batch", "CreateComputeEnvironment", ComputeEnvironmentName=name, **properties)
    return Created(
        answer["computeEnvironmentArn"], {"ComputeEnvironmentArn": answer["computeEnvironmentArn"]}
    )


def job_queue(resource: Resource) -> Created:
    name = resource.name("JobQueueName")
    answer = resource.call(
        "batch", "CreateJobQueue", JobQueueName=name, **{"State": "ENABLED"} | resource.take_remaining()
    )
    return Created(answer["jobQueueArn"], {"JobQueueArn": answer["jobQueueArn"]})


CREATORS: dict[str, Creator] = {
    "AWS::Batch::ComputeEnvironment": compute_environment,
    "AWS::Batch::JobQueue": job_queue,
    "AWS::EC2::InternetGateway": lambda resource: Created(
        _create(resource, "InternetGateway", "internet-gateway")
    ),
    "AWS::EC2::LaunchTemplate": launch_template,
    "AWS::EC2::Route": _link("CreateRoute"),
    "AWS::EC2::RouteTable": lambda resource: Created(_create(resource, "RouteTable", "route-table")),
    "AWS::EC2::SecurityGroup": security_group,
    "AWS::EC2::Subnet": subnet,
    "AWS::EC2::SubnetRouteTableAssociation": _link("AssociateRouteTable"),
    "AWS::EC2::VPC": vpc,
    "AWS::EC2::VPCEndpoint": lambda resource: Created(_create(resource, "VpcEndpoint", "vpc-endpoint")),
    "AWS::EC2::VPCGatewayAttachment": _link("AttachInternetGateway"),
}
