"""Removes what CloudFormation doesn't know of, or was told to keep. Each step can be repeated."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from gpubatch.aws.clients import Aws, calling
from gpubatch.domain.base.errors import CallFailed

if TYPE_CHECKING:
    from mypy_boto3_batch import BatchClient
    from mypy_boto3_batch.literals import JobStatusType
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_ec2 import EC2Client
    from mypy_boto3_iam import IAMClient
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import ObjectIdentifierTypeDef

# In the order of a job's life, so that one that moves on meanwhile is still seen.
_LIVE: Sequence[JobStatusType] = ("SUBMITTED", "PENDING", "RUNNABLE", "STARTING", "RUNNING")
_GONE = (
    "NoSuchBucket",
    "NoSuchEntity",
    "ResourceNotFoundException",
    "TableNotFoundException",
    "InvalidGroup.NotFound",
)


def live_jobs(aws: Aws, queue: str, statuses: Sequence[JobStatusType] = _LIVE) -> set[str]:
    batch: BatchClient = aws.client("batch", timeouts="long")
    with calling("batch:ListJobs"):
        return {
            job["jobId"]
            for status in statuses
            for page in batch.get_paginator("list_jobs").paginate(jobQueue=queue, jobStatus=status)
            for job in page["jobSummaryList"]
        }


def terminate_job(aws: Aws, batch_job_id: str, reason: str) -> None:
    batch: BatchClient = aws.client("batch", timeouts="long")
    with calling("batch:TerminateJob"):
        batch.terminate_job(jobId=batch_job_id, reason=reason)


def job_definitions(aws: Aws) -> dict[str, str]:
    """The name of each active definition in the account, by its ARN."""
    batch: BatchClient = aws.client("batch", timeouts="long")
    with calling("batch:DescribeJobDefinitions"):
        return {
            one["jobDefinitionArn"]: one["jobDefinitionName"]
            for page in batch.get_paginator("describe_job_definitions").paginate(status="ACTIVE")
            for one in page["jobDefinitions"]
        }


def deregister_definition(aws: Aws, arn: str) -> None:
    batch: BatchClient = aws.client("batch", timeouts="long")
    with calling("batch:DeregisterJobDefinition"):
        batch.deregister_job_definition(jobDefinition=arn)


def detach_policy(aws: Aws, arn: str, *, except_roles: Collection[str]) -> None:
    """IAM won't delete a policy that is attached to anyone."""
    iam: IAMClient = aws.client("iam")
    pages = []
    with calling("iam:ListEntitiesForPolicy", ignoring=_GONE):
        listing = iam.get_paginator("list_entities_for_policy")
        pages = list(listing.paginate(PolicyArn=arn, PolicyUsageFilter="PermissionsPolicy"))
    for page in pages:
        for user in page.get("PolicyUsers", []):
            with calling("iam:DetachUserPolicy", ignoring=_GONE):
                iam.detach_user_policy(UserName=user["UserName"], PolicyArn=arn)
        for group in page.get("PolicyGroups", []):
            with calling("iam:DetachGroupPolicy", ignoring=_GONE):
                iam.detach_group_policy(GroupName=group["GroupName"], PolicyArn=arn)
        for role in {role["RoleName"] for role in page.get("PolicyRoles", [])}.difference(except_roles):
            with calling("iam:DetachRolePolicy", ignoring=_GONE):
                iam.detach_role_policy(RoleName=role, PolicyArn=arn)


def guardduty_endpoints(aws: Aws, vpc: str) -> list[str]:
    """GuardDuty's Runtime Monitoring adds one, with a security group, to each VPC in which it sees a host."""
    ec2: EC2Client = aws.client("ec2")
    with calling("ec2:DescribeVpcEndpoints"):
        pages = ec2.get_paginator("describe_vpc_endpoints").paginate(
            Filters=[{"Name": "vpc-id", "Values": [vpc]}]
        )
        return [
            one["VpcEndpointId"]
            for page in pages
            for one in page["VpcEndpoints"]
            if ".guardduty-data" in one["ServiceName"]
            and {"Key": "GuardDutyManaged", "Value": "true"} in one.get("Tags", [])
            and one["State"].lower() != "deleted"
        ]


def guardduty_groups(aws: Aws, vpc: str) -> list[str]:
    ec2: EC2Client = aws.client("ec2")
    with calling("ec2:DescribeSecurityGroups"):
        found = ec2.describe_security_groups(
            Filters=[
                {"Name": "vpc-id", "Values": [vpc]},
                {"Name": "group-name", "Values": [f"GuardDutyManagedSecurityGroup-{vpc}"]},
            ]
        )
    return [one["GroupId"] for one in found["SecurityGroups"]]


def delete_endpoints(aws: Aws, ids: list[str]) -> None:
    if not ids:
        return
    ec2: EC2Client = aws.client("ec2")
    with calling("ec2:DeleteVpcEndpoints"):
        answer = ec2.delete_vpc_endpoints(VpcEndpointIds=ids)
    for error in (one["Error"] for one in answer.get("Unsuccessful", [])):  # They come with a 200.
        if not error["Code"].endswith("NotFound"):
            raise CallFailed("ec2:DeleteVpcEndpoints", error["Code"], error["Message"], 200)


def delete_security_group(aws: Aws, group: str) -> None:
    ec2: EC2Client = aws.client("ec2")
    with calling("ec2:DeleteSecurityGroup", ignoring=_GONE):
        ec2.delete_security_group(GroupId=group)


def stop_backups(aws: Aws, table: str) -> None:
    """A table that is deleted with point-in-time recovery on leaves a backup, which can't be deleted."""
    dynamodb: DynamoDBClient = aws.client("dynamodb")
    with calling("dynamodb:UpdateContinuousBackups", ignoring=_GONE):
        dynamodb.update_continuous_backups(
            TableName=table, PointInTimeRecoverySpecification={"PointInTimeRecoveryEnabled": False}
        )


def delete_table(aws: Aws, table: str) -> None:
    dynamodb: DynamoDBClient = aws.client("dynamodb")
    with calling("dynamodb:DeleteTable", ignoring=_GONE):
        dynamodb.delete_table(TableName=table)


def delete_bucket(aws: Aws, bucket: str) -> None:
    """With all that it holds, and every version, in case its owner turned versioning on."""
    s3: S3Client = aws.client("s3", timeouts="long")
    while objects := _some_objects(s3, bucket):
        with calling("s3:DeleteObject"):
            answer = s3.delete_objects(Bucket=bucket, Delete={"Objects": objects, "Quiet": True})
        for error in answer.get("Errors", []):  # They come with a 200.
            raise CallFailed("s3:DeleteObject", error["Code"], f"{error['Key']}: {error.get('Message')}", 200)
    with calling("s3:DeleteBucket", ignoring=_GONE):
        s3.delete_bucket(Bucket=bucket)


def _some_objects(s3: S3Client, bucket: str) -> list[ObjectIdentifierTypeDef]:
    objects: list[ObjectIdentifierTypeDef] = []
    with calling("s3:ListBucketVersions", ignoring=_GONE):
        page = s3.list_object_versions(Bucket=bucket)
        objects += [{"Key": one["Key"], "VersionId": one["VersionId"]} for one in page.get("Versions", [])]
        objects += [
            {"Key": one["Key"], "VersionId": one["VersionId"]} for one in page.get("DeleteMarkers", [])
        ]
    return objects
