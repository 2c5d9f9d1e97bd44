"""Takes a stack apart, with what was made while it ran."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

from gpubatch.aws import teardown
from gpubatch.aws.clients import Aws
from gpubatch.aws.cloudformation import Resource, Stack, Stacks
from gpubatch.domain.base.errors import CallFailed, checking
from gpubatch_cli.errors import CommandError
from gpubatch_cli.output import warn

_POLL_SECONDS = 5
_ENDPOINT_POLLS = 120  # An endpoint takes a few minutes to go.
_POLICIES_FOR_USERS = ("SubmitterPolicy", "PublisherPolicy", "JobPolicy")


@dataclass(frozen=True)
class Removal:
    """All that a destroy will touch, read before anything is."""

    stack: Stack
    bucket: str | None
    table: str | None
    live_jobs: list[str]
    definitions: list[str]
    policies: list[str]
    own_roles: list[str]
    vpc: str | None  # only if it is the stack's own
    guardduty: list[str]  # what GuardDuty has added to that VPC


def survey(aws: Aws, stack: Stack) -> Removal:
    # A stack that failed half-way has no outputs, and only some of its resources.
    resources = {name: one for name, one in Stacks(aws).resources(stack).items() if _exists(one)}
    ids = {name: one.id for name, one in resources.items()}
    queues = [one.id for one in resources.values() if one.type == "AWS::Batch::JobQueue"]
    own_name = re.compile(rf"{re.escape(stack.name)}_.+_[0-9a-z]{{16}}")
    return Removal(
        stack,
        bucket=ids.get("Bucket"),
        table=ids.get("Table"),
        live_jobs=sorted(job for queue in queues for job in teardown.live_jobs(aws, queue)),
        definitions=[arn for arn, name in teardown.job_definitions(aws).items() if own_name.fullmatch(name)],
        policies=[ids[name] for name in _POLICIES_FOR_USERS if name in ids],
        own_roles=[one.id for one in resources.values() if one.type == "AWS::IAM::Role"],
        vpc=ids.get("Vpc"),
        guardduty=_added_by_guardduty(aws, ids.get("Vpc")),
    )


def _added_by_guardduty(aws: Aws, vpc: str | None) -> list[str]:
    with checking("whether GuardDuty has added to the stack's VPC", warn):
        return [*teardown.guardduty_endpoints(aws, vpc), *teardown.guardduty_groups(aws, vpc)] if vpc else []
    return []


def _exists(resource: Resource) -> bool:
    return bool(resource.id) and resource.status not in ("CREATE_FAILED", "DELETE_COMPLETE")


def remove_stack(aws: Aws, removal: Removal) -> None:
    _clear_the_way(aws, removal)
    if removal.vpc and removal.guardduty:
        _clear_vpc(aws, removal.vpc)
    try:
        delete_stack(aws, removal.stack)
    except CommandError:
        # GuardDuty can put its endpoint back for as long as the VPC has a host. By now it has none.
        if not (removal.vpc and _added_by_guardduty(aws, removal.vpc)):
            raise
        _clear_vpc(aws, removal.vpc)
        delete_stack(aws, removal.stack)


def _clear_vpc(aws: Aws, vpc: str) -> None:
    """CloudFormation can't delete a VPC, or a subnet, that holds something which it didn't make."""
    try:
        teardown.delete_endpoints(aws, teardown.guardduty_endpoints(aws, vpc))
        for _ in islice(_polls(), _ENDPOINT_POLLS):  # Its security group is in use until it has gone.
            if not teardown.guardduty_endpoints(aws, vpc):
                break
        for group in teardown.guardduty_groups(aws, vpc):
            teardown.delete_security_group(aws, group)
    except CallFailed as error:
        warn(f"What GuardDuty added to {vpc} could not be deleted, and may be in the way. {error}")


def _clear_the_way(aws: Aws, removal: Removal) -> None:
    """Deregisters definitions first, so that nothing more can launch. Deleting a queue ends any job left in it."""
    for arn in removal.definitions:
        teardown.deregister_definition(aws, arn)
    for job in removal.live_jobs:
        teardown.terminate_job(aws, job, "The stack was removed by gpubatch destroy.")
    for policy in removal.policies:
        teardown.detach_policy(aws, policy, except_roles=removal.own_roles)


def delete_stack(aws: Aws, stack: Stack) -> None:
    stacks = Stacks(aws)
    stacks.start_deleting(stack)
    if stacks.find(stack.id):
        time.sleep(1)  # It may still show its old status, which can be the failure of an earlier delete.
    if now := settled(stacks, stack):
        failed = [(name, one) for name, one in stacks.resources(stack).items() if "FAILED" in one.status]
        reasons = "".join(f"\n  {name}: {one.reason}" for name, one in failed)
        raise CommandError(
            f"The stack {stack.name} is {now.status}.{reasons}",
            "No data was deleted. Fix that, and run the same command again.",
        )


def settled(stacks: Stacks, stack: Stack) -> Stack | None:
    """The stack, once CloudFormation has finished with it."""
    polls = (stacks.find(stack.id) for _ in _polls())
    return next(now for now in polls if now is None or not now.status.endswith("_IN_PROGRESS"))


def _polls() -> Iterator[None]:
    """Yields at once, and then after ever longer pauses."""
    for pause in count(1):
        yield
        time.sleep(min(pause, _POLL_SECONDS))


def delete_data(aws: Aws, removal: Removal) -> list[str]:
    """Returns any copy that remains."""
    copies = []
    if removal.table:
        try:
            teardown.stop_backups(aws, removal.table)
        except CallFailed as error:
            copies.append(
                f"A backup of the table, which DynamoDB keeps for 35 days ({error.action}: {error.code})"
            )
        teardown.delete_table(aws, removal.table)
    if removal.bucket:
        teardown.delete_bucket(aws, removal.bucket)
    return copies


def kept_data(removal: Removal, options: str) -> dict[str, str]:
    """Each thing that holds data, and the command that deletes it. `options` are for the AWS CLI."""
    kept = {}
    if bucket := removal.bucket:
        kept[f"The bucket {bucket}, with inputs and outputs"] = f"aws s3 rb --force s3://{bucket}{options}"
    if table := removal.table:
        kept[f"The table {table}, with the jobs' records"] = (
            f"aws dynamodb update-continuous-backups --table-name {table}{options}"
            " --point-in-time-recovery-specification PointInTimeRecoveryEnabled=false"
            f" && aws dynamodb delete-table --table-name {table}{options}"
        )
    return kept


def not_ours(stack: Stack) -> list[str]:
    """What the stack used or changed, but others may use too."""
    things = [
        f"Any secrets that you stored under /{stack.name}/ or {stack.name}/",
        "The stack aws-sam-cli-managed-default, whose bucket holds the code that sam uploaded",
        "The service-linked roles of Batch, ECS, Auto Scaling and Spot, and any raised quotas, all free",
    ]
    if buckets := stack.parameters.get("DataBuckets"):
        things.append(f"EventBridge notifications on {buckets}, where a workload turned them on")
    return things
