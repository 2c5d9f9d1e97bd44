"""Creates what holds data and messages, and the roles that guard it."""

import json
from datetime import timedelta

from gpubatch.template import Created
from gpubatch_local.deploy.resource import Creator, Resource
from gpubatch_local.names import arn

WATCHDOG_SCHEDULE = "rate(1 minute)"


def bucket(resource: Resource) -> Created:
    name, properties = resource.name("BucketName").lower(), resource.properties
    resource.ignore(
        "BucketEncryption", "PublicAccessBlockConfiguration", "LifecycleConfiguration", "OwnershipControls"
    )
    resource.call("s3", "CreateBucket", Bucket=name)
    if versioning := properties.pop("VersioningConfiguration", None):
        resource.call("s3", "PutBucketVersioning", Bucket=name, VersioningConfiguration=versioning)
    if (
        properties.pop("NotificationConfiguration", {})
        .get("EventBridgeConfiguration", {})
        .get("EventBridgeEnabled")
    ):
        events: dict[str, object] = {"EventBridgeConfiguration": {}}
        resource.call(
            "s3", "PutBucketNotificationConfiguration", Bucket=name, NotificationConfiguration=events
        )
    return Created(name, {"Arn": f"arn:aws:s3:::{name}"})


def bucket_policy(resource: Resource) -> Created:
    name, policy = resource.properties.pop("Bucket"), resource.properties.pop("PolicyDocument")
    resource.call("s3", "PutBucketPolicy", Bucket=name, Policy=policy)
    return Created(name)


def table(resource: Resource) -> Created:
    name = resource.name("TableName")
    resource.ignore("PointInTimeRecoverySpecification", "SSESpecification")
    expiry = resource.properties.pop("TimeToLiveSpecification", None)
    answer = resource.call("dynamodb", "CreateTable", TableName=name, **resource.take_remaining())
    if expiry:
        resource.call("dynamodb", "UpdateTimeToLive", TableName=name, TimeToLiveSpecification=expiry)
    return Created(name, {"Arn": answer["TableDescription"]["TableArn"]})


def log_group(resource: Resource) -> Created:
    name = resource.name("LogGroupName")
    resource.call("logs", "CreateLogGroup", logGroupName=name)
    resource.call("logs", "PutRetentionPolicy", logGroupName=name, **resource.take_remaining())
    return Created(name, {"Arn": arn("logs", f"log-group:{name}:*")})


def queue(resource: Resource) -> Created:
    name = resource.name("QueueName")
    answer = resource.call("sqs", "CreateQueue", QueueName=name, Attributes=resource.take_remaining())
    url = answer["QueueUrl"]
    return Created(url, {"Arn": arn("sqs", name), "QueueName": name, "QueueUrl": url})


def queue_policy(resource: Resource) -> Created:
    attributes = {"Policy": resource.properties.pop("PolicyDocument")}
    for url in resource.properties.pop("Queues"):
        resource.call("sqs", "SetQueueAttributes", QueueUrl=url, Attributes=attributes)
    return Created(resource.logical_id)


def topic(resource: Resource) -> Created:
    name = resource.name("TopicName")
    answer = resource.call("sns", "CreateTopic", Name=name, Attributes=resource.take_remaining())
    topic_arn = answer["TopicArn"]
    return Created(topic_arn, {"TopicArn": topic_arn, "TopicName": name})


def subscription(resource: Resource) -> Created:
    return Created(resource.call("sns", "Subscribe", **resource.take_remaining())["SubscriptionArn"])


def rule(resource: Resource) -> Created:
    name, targets = resource.name("Name"), resource.properties.pop("Targets")
    if resource.properties.get("ScheduleExpression") == WATCHDOG_SCHEDULE:
        resource.cloud.bus.periods[name] = timedelta(seconds=resource.config.watchdog_seconds)
    rule_arn = resource.call("events", "PutRule", Name=name, **resource.take_remaining())["RuleArn"]
    resource.call("events", "PutTargets", Rule=name, Targets=targets)
    return Created(name, {"Arn": rule_arn})


def schedule_group(resource: Resource) -> Created:
    name = resource.name("Name")
    return Created(
        name, {"Arn": resource.call("scheduler", "CreateScheduleGroup", Name=name)["ScheduleGroupArn"]}
    )


def managed_policy(resource: Resource) -> Created:
    name = resource.name("ManagedPolicyName")
    compact = json.dumps(resource.properties.pop("PolicyDocument"), separators=(",", ":"))
    if len(compact) > 6144:
        raise ValueError("Cannot exceed quota for PolicySize: 6144")
    policy = resource.call(
        "iam", "CreatePolicy", PolicyName=name, PolicyDocument=compact, **resource.take_remaining()
    )
    return Created(policy["Policy"]["Arn"], {"PolicyArn": policy["Policy"]["Arn"]})


def role(resource: Resource) -> Created:
    name, properties = resource.name("RoleName"), resource.properties
    managed, inline = properties.pop("ManagedPolicyArns", []), properties.pop("Policies", [])
    if sum(len(json.dumps(each["PolicyDocument"], separators=(",", ":"))) for each in inline) > 10_240:
        raise ValueError("Maximum policy size of 10240 bytes exceeded")
    role_arn = resource.call("iam", "CreateRole", RoleName=name, **resource.take_remaining())["Role"]["Arn"]
    for policy_arn in managed:
        resource.call("iam", "AttachRolePolicy", RoleName=name, PolicyArn=policy_arn)
    for policy in inline:
        resource.call("iam", "PutRolePolicy", RoleName=name, **policy)
    resource.cloud.guard.logical_ids[role_arn] = resource.logical_id
    return Created(name, {"Arn": role_arn})


def instance_profile(resource: Resource) -> Created:
    name = resource.name("InstanceProfileName")
    profile = resource.call("iam", "CreateInstanceProfile", InstanceProfileName=name)["InstanceProfile"]
    for role_name in resource.properties.pop("Roles"):
        resource.call("iam", "AddRoleToInstanceProfile", InstanceProfileName=name, RoleName=role_name)
    return Created(name, {"Arn": profile["Arn"]})


CREATORS: dict[str, Creator] = {
    "AWS::DynamoDB::Table": table,
    "AWS::Events::Rule": rule,
    "AWS::IAM::InstanceProfile": instance_profile,
    "AWS::IAM::ManagedPolicy": managed_policy,
    "AWS::IAM::Role": role,
    "AWS::Logs::LogGroup": log_group,
    "AWS::S3::Bucket": bucket,
    "AWS::S3::BucketPolicy": bucket_policy,
    "AWS::Scheduler::ScheduleGroup": schedule_group,
    "AWS::SNS::Subscription": subscription,
    "AWS::SNS::Topic": topic,
    "AWS::SQS::Queue": queue,
    "AWS::SQS::QueuePolicy": queue_policy,
}
