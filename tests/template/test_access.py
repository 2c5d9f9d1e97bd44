"""Who may do what, judged by the local stack's reading of IAM's rules."""

import json

import pytest

from gpubatch.assets import project_root
from gpubatch_local.iam.policy import Need, Verdict, judge
from tests.template.rendering import (
    DATA_BUCKETS,
    FILE_SYSTEMS,
    JOB_ROLES,
    READ_ONLY_BUCKETS,
    actions_of,
    render,
)

API = "arn:aws:execute-api:us-east-1:123456789012:Api/$default"
BATCH = "arn:aws:batch:us-east-1:123456789012"
SECRETS = "arn:aws:secretsmanager:us-east-1:123456789012:secret"
BUCKET = "Bucket.Arn"
FUNCTION_ROLES = ["ApiRole", "OnUploadRole", "OnScheduleRole", "OnStateChangeRole", "WatchdogRole"]


def may(stack, who, action, resource, context=None):
    documents = [json.dumps(document) for document in stack.policies_of(who)]
    return judge(documents, Need(action, resource, context or {})) is Verdict.ALLOW


def routes(stack):
    paths = stack["Api"]["Body"]["paths"]
    return {(method.upper(), path): route for path in paths for method, route in paths[path].items()}


def test_every_route_needs_a_signature(plain):
    assert ("POST", "/jobs") in routes(plain)
    assert all(route["security"] == [{"AWS_IAM": []}] for route in routes(plain).values())


def test_only_publishers_change_workloads(plain):
    def barred(who):
        return {
            (method, path)
            for method, path in routes(plain)
            if not may(plain, who, "execute-api:Invoke", f"{API}/{method}{path}")
        }

    assert barred("SubmitterPolicy") == {
        ("PUT", "/workloads/{name}"),
        ("PUT", "/workloads/{name}/rollback"),
        ("DELETE", "/workloads/{name}"),
        ("DELETE", "/workloads/{name}/cache"),
    }
    assert barred("PublisherPolicy") == set()


def test_publishers_write_the_stacks_secrets_and_only_batch_reads_them(full):
    everyone = [*full.of_type("IAM::Role"), "PublisherPolicy", "SubmitterPolicy"]

    def allowed(action, path):
        parameter = f"arn:aws:ssm:us-east-1:123456789012:parameter{path}"
        return [who for who in everyone if may(full, who, f"ssm:{action}", parameter)]

    for action in ("PutParameter", "DeleteParameter"):
        assert allowed(action, "/gpubatch/HF_TOKEN") == ["PublisherPolicy"]
        assert allowed(action, "/gpubatch-two/HF_TOKEN") == []
    assert allowed("GetParameters", "/gpubatch/HF_TOKEN") == ["ExecutionRole"]
    for action in ("GetParameter", "GetParameterHistory", "GetParametersByPath"):
        assert allowed(action, "/gpubatch/HF_TOKEN") == []


def test_shipped_code_and_checkpoints_never_expire_so_a_rollback_or_a_resume_finds_them(full):
    rules = full["Bucket"]["LifecycleConfiguration"]["Rules"]
    expiring = tuple(rule.get("Prefix", "") for rule in rules if "ExpirationInDays" in rule)

    assert "staged/data".startswith(expiring)
    assert not any(
        key.startswith(expiring) for key in ("system/code/abc.tar.gz", "checkpoints/job/index.json")
    )


@pytest.mark.parametrize(
    ("key", "writers"),
    [
        ("system/runner/abc", FUNCTION_ROLES),
        ("system/manifests/job/batch.json", FUNCTION_ROLES),
        ("system/values/job", FUNCTION_ROLES),
        ("system/code/abc.tar.gz", ["PublisherPolicy"]),
        ("staged/abc/data.csv", ["PublisherPolicy", "SubmitterPolicy", "JobRole"]),
        ("outputs/job/model.pt", ["JobRole"]),
    ],
)
def test_each_part_of_the_bucket_has_its_own_writers(full, key, writers):
    everyone = [*full.of_type("IAM::Role"), "PublisherPolicy", "SubmitterPolicy"]

    assert {who for who in everyone if may(full, who, "s3:PutObject", f"{BUCKET}/{key}")} == set(writers)


def test_jobs_reach_the_listed_buckets_and_no_others(plain, full):
    for bucket in (DATA_BUCKETS[0], DATA_BUCKETS[7], DATA_BUCKETS[-1]):
        assert may(full, "JobRole", "s3:PutObject", f"arn:aws:s3:::{bucket}/a/b")
        assert may(full, "OnUploadRole", "s3:ListBucket", f"arn:aws:s3:::{bucket}")
        assert not may(full, "JobRole", "s3:GetObject", f"arn:aws:s3:::{bucket[:-1]}/a")
        assert not may(plain, "JobRole", "s3:GetObject", f"arn:aws:s3:::{bucket}/a")


def test_a_read_only_bucket_is_read_and_nobody_writes_to_it_or_watches_it(full):
    stack, bucket = render({"ReadOnlyBuckets": "one,two"}), "arn:aws:s3:::two"

    for who in ("JobRole", "ApiRole", "OnUploadRole", "OnScheduleRole"):
        assert may(stack, who, "s3:GetObject", f"{bucket}/a") and may(stack, who, "s3:ListBucket", bucket)
    for who in full.of_type("IAM::Role"):
        assert not may(full, who, "s3:PutObject", f"arn:aws:s3:::{READ_ONLY_BUCKETS[3]}/a")
        assert not may(full, who, "s3:PutBucketNotification", f"arn:aws:s3:::{READ_ONLY_BUCKETS[3]}")
    assert "DataUploadRule" not in stack.resources
    assert "kms:Decrypt" in actions_of(stack, "JobRole")


def test_jobs_mount_only_the_listed_file_systems(plain, full):
    assert may(full, "JobRole", "s3files:ClientMount", FILE_SYSTEMS[-1])
    assert not may(full, "JobRole", "s3files:ClientMount", FILE_SYSTEMS[-1] + "0")
    assert not may(plain, "JobRole", "elasticfilesystem:ClientMount", FILE_SYSTEMS[0])


@pytest.mark.parametrize("prefix", ["outputs/", "checkpoints/", "reports/"])
def test_a_job_may_write_among_other_jobs_files_as_the_main_limits_say(plain, prefix):
    limits = (project_root() / "README.md").read_text().partition("## Main limits")[2].partition("\n## ")[0]

    assert may(plain, "JobRole", "s3:PutObject", f"{BUCKET}/{prefix}another-job/file")
    assert f"`{prefix}`" in limits


def test_only_the_api_passes_roles_and_only_listed_ones(full):
    powers = {"iam:PassRole", "batch:RegisterJobDefinition", "scheduler:CreateSchedule"}

    assert [role for role in full.of_type("IAM::Role") if powers & actions_of(full, role)] == ["ApiRole"]
    assert may(full, "ApiRole", "iam:PassRole", JOB_ROLES[3])
    assert not may(full, "ApiRole", "iam:PassRole", "ApiRole.Arn")


@pytest.mark.parametrize("role", FUNCTION_ROLES)
def test_a_function_submits_only_to_its_stacks_queues_and_ends_only_jobs_with_its_stacks_tag(plain, role):
    tag = "aws:ResourceTag/gpubatch:stack"

    for action in ("batch:SubmitJob", "batch:TagResource"):
        for resource in ("job-queue/gpubatch_t4_spot", "job-definition/gpubatch_train_abc:1", "job/1"):
            assert may(plain, role, action, f"{BATCH}:{resource}")
    assert not may(plain, role, "batch:SubmitJob", f"{BATCH}:job-queue/gpubatch-two_t4_spot")
    assert may(plain, role, "batch:TerminateJob", f"{BATCH}:job/1", {tag: "gpubatch"})
    assert not may(plain, role, "batch:TerminateJob", f"{BATCH}:job/1", {tag: "gpubatch-two"})


@pytest.mark.parametrize("given", ["slack", f"{SECRETS}:slack-AbCd12"], ids=["name", "ARN"])
def test_the_slack_secret_is_the_only_one_that_functions_read(given):
    stack, action = render({"SlackWebhookSecret": given}), "secretsmanager:GetSecretValue"

    assert may(stack, "WatchdogRole", action, f"{SECRETS}:slack-AbCd12")
    assert not may(stack, "WatchdogRole", action, f"{SECRETS}:slack-other-AbCd12")
    assert not may(stack, "ApiRole", action, f"{SECRETS}:gpubatch/token-AbCd12")
    assert may(stack, "ExecutionRole", action, f"{SECRETS}:gpubatch/token-AbCd12")
    assert not may(stack, "ExecutionRole", action, f"{SECRETS}:slack-AbCd12")


def test_systems_manager_reaches_the_hosts_only_with_allow_connect(plain, full):
    for who, action in (
        ("HostRole", "ssmmessages:OpenControlChannel"),
        ("JobRole", "ssmmessages:OpenControlChannel"),
        ("PublisherPolicy", "ssm:StartSession"),
        ("PublisherPolicy", "ecs:ExecuteCommand"),
    ):
        assert action in actions_of(full, who)
        assert action not in actions_of(plain, who)
    assert not {"ssm:StartSession", "ecs:ExecuteCommand"} & actions_of(full, "SubmitterPolicy")


def test_no_action_is_granted_by_a_wildcard(full):
    everyone = [*full.of_type("IAM::Role"), *full.of_type("IAM::ManagedPolicy")]

    assert [action for who in everyone for action in actions_of(full, who) if "*" in action] == []


def test_every_function_knows_that_a_job_may_be_entered_since_any_may_write_its_manifest():
    functions = render({"AllowConnect": "true"}).of_type("Lambda::Function").values()

    assert {one["Environment"]["Variables"].get("GPUBATCH_ALLOW_CONNECT") for one in functions} == {"true"}
