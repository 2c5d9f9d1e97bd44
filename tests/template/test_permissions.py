"""Each role has what its code can call, and nothing more. Every exception has its reason."""

import ast
import re
from fnmatch import fnmatch

import pytest

from gpubatch.assets import PACKAGE, project_root
from tests.template.reachable import actions_reached_from
from tests.template.rendering import actions_of, render

ROLES = {
    "api": "ApiRole",
    "on_upload": "OnUploadRole",
    "on_schedule": "OnScheduleRole",
    "on_state_change": "OnStateChangeRole",
    "watchdog": "WatchdogRole",
    "webhook": "WebhookRole",
}
SUBMITTERS = "ApiRole OnUploadRole OnScheduleRole OnStateChangeRole WatchdogRole"

# (roles, actions): why they are granted, though no call has their name.
NOT_CALLED = {
    ("*", "logs:CreateLogStream logs:PutLogEvents"): "Lambda writes a function's log with its role.",
    (SUBMITTERS, "batch:TagResource"): "SubmitJob needs it to tag the job.",
    ("ApiRole", "iam:PassRole"): "RegisterJobDefinition and CreateSchedule need it.",
    ("ApiRole", "kms:Decrypt"): "Whoever follows a link reads as this role.",
    (SUBMITTERS, "s3:GetObjectVersion"): "HeadObject needs it when it is given a version.",
    ("OnUploadRole", "sqs:DeleteMessage sqs:GetQueueAttributes sqs:ReceiveMessage"): "Lambda polls with it.",
    ("OnScheduleRole OnStateChangeRole", "sqs:SendMessage"): "Lambda sends a failed event on with it.",
    ("WebhookRole", "s3:ListBucket"): "Without it a missing result is a 403, not a 404.",
}
# (roles, actions): why they are not granted, though the source leads to them.
NOT_GRANTED = {
    ("*", "dynamodb:TransactWriteItems"): "IAM has no such action. It checks each of the items.",
    (
        "WebhookRole",
        "ec2:DescribeInstanceTypeOfferings ec2:DescribeSpotPriceHistory ec2:DescribeSubnets pricing:GetProducts "
        "servicequotas:GetAWSDefaultServiceQuota servicequotas:GetServiceQuota",
    ): "Only a job that is held for its quota is placed again, and this function leaves those to the watchdog.",
}

# The runner speaks HTTP. A function that holds all of these strings makes a request that needs the action.
RUNNER_SIGNS = {
    "s3:AbortMultipartUpload": {"DELETE", "uploadId"},
    "s3:DeleteObject": {"DELETE"},
    "s3:GetObject": {"GET"},
    "s3:GetObjectVersion": {"versionId"},
    "s3:ListBucket": {"GET", "list-type"},
    "s3:PutObject": {"PUT"},
}
USED_BY_S3 = {"kms:Decrypt", "kms:GenerateDataKey"}  # as the job, for a data bucket that has a KMS key
USED_BY_ECS_EXEC = {  # as the job, by the agent that ECS starts in its container
    f"ssmmessages:{verb}{what}Channel" for verb in ("Create", "Open") for what in ("Control", "Data")
}
USED_BY_ECS = {  # as the job, to mount a file system
    f"{service}:Client{what}"
    for service in ("elasticfilesystem", "s3files")
    for what in ("Mount", "RootAccess", "Write")
}


def excused(exceptions, role):
    return {
        action
        for roles, actions in exceptions
        if any(fnmatch(role, pattern) for pattern in roles.split())
        for action in actions.split()
    }


@pytest.mark.parametrize(("function", "role"), ROLES.items())
def test_a_function_has_no_permission_that_nothing_uses(full, function, role):
    called = actions_reached_from(project_root() / "functions" / function)

    assert actions_of(full, role) - called == excused(NOT_CALLED, role)


@pytest.mark.parametrize(("function", "role"), ROLES.items())
def test_a_function_may_make_every_call_that_it_can_come_to_however_seldom(full, function, role):
    called = actions_reached_from(project_root() / "functions" / function)

    assert called - actions_of(full, role) == excused(NOT_GRANTED, role)


def test_watching_queues_grants_only_reads_and_no_role_may_end_a_job_that_is_not_the_stacks():
    plain, watching = render({}), render({"WatchQueues": "*"})

    def statements(stack):
        documents = (document for role in ROLES.values() for document in stack.policies_of(role))
        return [one for document in documents for one in document["Statement"]]

    added = [one for one in statements(watching) if one not in statements(plain)]
    ending = [one for one in statements(watching) if re.search("CancelJob|TerminateJob", str(one["Action"]))]
    assert added and all(
        re.search(":(Describe|Get|List)", action) for one in added for action in one["Action"]
    )
    assert ending and all(
        "aws:ResourceTag/gpubatch:stack" in one["Condition"]["StringEquals"] for one in ending
    )


def test_the_job_role_has_what_the_runner_asks_of_s3_and_no_more(full):
    needed = set()
    for file in (PACKAGE / "runner").rglob("*.py"):
        for function in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(function, ast.FunctionDef):
                strings = {node.value for node in ast.walk(function) if isinstance(node, ast.Constant)}
                needed |= {action for action, signs in RUNNER_SIGNS.items() if signs <= strings}

    assert actions_of(full, "JobRole") == needed | USED_BY_S3 | USED_BY_ECS | USED_BY_ECS_EXEC
