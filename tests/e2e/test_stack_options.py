"""What the template's parameters turn on: a budget, existing buckets, users' roles, Slack and watched queues."""

import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.jobs import (
    UNTIL_CANCELLED,
    alert_with,
    apply,
    cancel,
    cause,
    get,
    jobs_of,
    outputs,
    post,
    put_workload,
    python,
    submit,
    succeeded,
    unique,
    upload,
    wrong_fields,
)
from tests.support.stack import wait_for

ACCOUNT = "123456789012"
OWN_ROLE = f"arn:aws:iam::{ACCOUNT}:role/own-job-role"


@pytest.fixture(scope="module")
def slack():
    """The URL of a webhook, and the messages that it got."""
    received = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/services/secret-path", received
        server.shutdown()


@pytest.fixture(scope="module")
def service(local_service, slack):
    parameters = {
        "MonthlyBudgetUsd": "10",
        "DataBuckets": "recordings,not-made-yet",
        "JobRoles": OWN_ROLE,
        "SlackWebhookSecret": "gpubatch/slack",
        "EnableH100": "false",
        "WatchQueues": "*",
    }
    with local_service(parameters=parameters) as running:
        running.aws("secretsmanager").create_secret(Name="gpubatch/slack", SecretString=slack[0])
        running.aws("s3").create_bucket(Bucket="recordings")
        yield running


def role_with(service, name, policy, trusting):
    trust = {
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Allow", "Principal": trusting, "Action": "sts:AssumeRole"}],
    }
    arn = service.aws("iam").create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(trust))["Role"][
        "Arn"
    ]
    service.aws("iam").attach_role_policy(RoleName=name, PolicyArn=service.outputs()[policy])
    return arn


def budget(service):
    return service.http("GET", "/costs").json["budget"]


def test_submits_at_once_never_reserve_more_than_the_budget_and_the_books_balance(service):
    wait_for(lambda: budget(service)["reserved_usd"] == 0)
    # Each reserves 0.526 x 8 = $4.208, so two fit.
    workload = apply(service, gpu="T4", market="on-demand", timeout="8h", retries=0, command=UNTIL_CANCELLED)

    with ThreadPoolExecutor(5) as threads:
        jobs = list(threads.map(lambda _: submit(service, workload), range(5)))

    launched = [job for job in jobs if job["batch_job_id"]]
    held = [job for job in jobs if cause(job) == "budget_exhausted"]
    assert (len(launched), len(held)) == (2, 3)
    assert budget(service)["reserved_usd"] == pytest.approx(8.416)
    assert "$10.00" in alert_with(service, "80% of the monthly budget").message
    assert "MonthlyBudgetUsd=" in alert_with(service, "stuck: budget_exhausted").message

    cancel(service, launched[0])
    wait_for(lambda: sum(bool(get(service, job)["batch_job_id"]) for job in held) == 1)

    spent = sum(cancel(service, job)["cost"]["spent_usd"] for job in [*held, *launched])
    wait_for(lambda: budget(service)["reserved_usd"] == 0)
    costs = service.http("GET", "/costs").json
    assert {one["name"]: one["spent_usd"] for one in costs["by_workload"]}.get(workload, 0) == pytest.approx(
        spent
    )
    assert costs["budget"]["spent_usd"] == pytest.approx(costs["spent_usd"])


def test_what_could_never_run_is_refused_with_its_cause(service):
    capped = apply(service, gpu="T4", timeout="2h", max_cost_usd=1)

    too_dear = post(service, capped).json

    assert too_dear["cause"] == "over_cost_limit"
    assert "timeout: 28m" in too_dear["diagnosis"]["fix"]
    assert (
        service.http("POST", "/jobs?dry_run=true", json={"workload": capped, "timeout": "28m"}).status == 200
    )
    assert post(service, capped, gpu="H100").json["cause"] == "gpu_not_enabled"
    assert post(service, capped, gpu="T4:9").json["cause"] == "job_does_not_fit"


def test_an_existing_bucket_is_watched_without_disturbing_its_other_notifications(service):
    s3 = service.aws("s3")
    with service.queue_for("s3") as (_, arn):
        theirs = [{"Id": "theirs", "QueueArn": arn, "Events": ["s3:ObjectRemoved:*"]}]
        s3.put_bucket_notification_configuration(
            Bucket="recordings", NotificationConfiguration={"QueueConfigurations": theirs}
        )
        workload = apply(
            service,
            command=python("(out / 'text.txt').write_text(open(sys.argv[1]).read().upper())", "${{ input }}"),
            triggers=[{"upload": {"bucket": "recordings", "prefix": "audio/", "suffix": [".wav", ".mp3"]}}],
            output="s3://recordings/text/${{ input.stem }}/",
        )
        notifications = s3.get_bucket_notification_configuration(Bucket="recordings")

    assert (notifications["QueueConfigurations"], notifications["EventBridgeConfiguration"]) == (theirs, {})
    upload(service, "audio/call 1.wav", b"hello", bucket="recordings")
    job = succeeded(service, jobs_of(service, workload, 1)[0])
    assert job["output_uri"] == "s3://recordings/text/call 1/"
    assert outputs(service, job) == {"text.txt": b"HELLO"}


def test_a_job_reads_the_version_that_was_uploaded(service):
    service.aws("s3").put_bucket_versioning(
        Bucket="recordings", VersioningConfiguration={"Status": "Enabled"}
    )
    read = python("result(content=open(env['GPUBATCH_INPUT']).read())")
    workload = apply(
        service, command=read, triggers=[{"upload": {"bucket": "recordings", "prefix": "versions/"}}]
    )

    for content in (b"first", b"second"):
        upload(service, "versions/a.txt", content, bucket="recordings")

    assert {succeeded(service, job)["result"]["content"] for job in jobs_of(service, workload, 2)} == {
        "first",
        "second",
    }


def test_apply_says_when_an_allowed_bucket_does_not_exist(service):
    reply = put_workload(service, unique("early"), triggers=[{"upload": {"bucket": "not-made-yet"}}])
    assert "does not exist" in wrong_fields(reply)["triggers.0.upload.bucket"]


def test_a_job_can_run_as_a_listed_role_of_the_users_own(service):
    role_with(service, "own-job-role", "JobPolicy", {"Service": "ecs-tasks.amazonaws.com"})
    who = python("import boto3; result(arn=boto3.client('sts').get_caller_identity()['Arn'])")

    job = succeeded(service, submit(service, apply(service, role=OWN_ROLE, command=who)))

    assert "/own-job-role/" in job["result"]["arn"]


def test_a_submitter_starts_jobs_as_one_owner_but_cannot_change_what_runs(service):
    role = role_with(service, "submitters", "SubmitterPolicy", {"AWS": ACCOUNT})
    monday, tuesday = service.as_role(role, "monday"), service.as_role(role, "tuesday")
    workload = apply(service)

    job = submit(monday, workload, key="weekly")

    assert job["owner"] == role
    assert submit(tuesday, workload, key="weekly")["id"] == job["id"]
    assert submit(service, workload, key="weekly")["id"] != job["id"], "a key is the caller's own"
    assert (
        put_workload(monday, workload).status == monday.http("DELETE", f"/workloads/{workload}").status == 403
    )
    for key in ("system/code/x.tar.gz", "system/runner/x", f"system/manifests/{job['id']}/x.json"):
        with pytest.raises(monday.aws("s3").exceptions.ClientError, match="AccessDenied"):
            upload(monday, key)
    assert "input" in wrong_fields(post(monday, workload, input=f"s3://{service.bucket}/system/manifests/"))
    publisher = service.as_role(role_with(service, "publishers", "PublisherPolicy", {"AWS": ACCOUNT}))
    assert put_workload(publisher, workload).status == 200


def test_a_param_cannot_steer_the_output_into_the_services_own_folders(service):
    workload = apply(service, output="${{ params.to }}/", params={"to": {"type": "string"}})

    for target in ("system/runner", "checkpoints/other", "x" * 1100):
        assert "output" in wrong_fields(post(service, workload, params={"to": target}))
    elsewhere = {"workload": workload, "params": {"to": "s3://recordings/audio"}}
    assert (
        service.http("POST", "/jobs?dry_run=true", json=elsewhere)
        .json["output_uri"]
        .startswith(f"s3://{service.bucket}/")
    )


def test_alerts_go_to_slack_as_plain_text(service, slack):
    workload = apply(service, command=python("sys.exit(1)"), triggers=[{"upload": {"prefix": "slack/"}}])

    upload(service, "slack/<!channel>.csv")

    [message] = wait_for(lambda: [one for one in slack[1] if workload in one["text"]])
    assert {block["text"]["type"] for block in message["blocks"]} == {"plain_text"}
    assert "slack/<!channel>.csv" in message["blocks"][1]["text"]["text"]


def test_an_ecr_image_must_exist_and_be_amd64_and_its_digest_is_pinned(service):
    ecr, registry = service.aws("ecr"), f"{ACCOUNT}.dkr.ecr.us-east-1.amazonaws.com/models"
    ecr.create_repository(repositoryName="models")

    def push(tag, architecture):
        kind = "application/vnd.oci.image.index.v1+json"
        entry = {
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "digest": "sha256:" + unique("").encode().hex().ljust(64, "0"),
            "size": 1,
            "platform": {"os": "linux", "architecture": architecture},
        }
        manifest = json.dumps({"schemaVersion": 2, "mediaType": kind, "manifests": [entry]})
        # As in ECR, the digest is the manifest's hash. Left to itself, moto draws one of a hundred at random.
        digest = "sha256:" + hashlib.sha256(manifest.encode()).hexdigest()
        pushed = ecr.put_image(
            repositoryName="models",
            imageTag=tag,
            imageManifest=manifest,
            imageManifestMediaType=kind,
            imageDigest=digest,
        )
        return pushed["image"]["imageId"]["imageDigest"]

    digest = push("v1", "amd64")
    push("laptop", "arm64")

    assert "not in ECR" in wrong_fields(put_workload(service, "ecr", image=f"{registry}:v2"))["image"]
    assert "linux/arm64" in wrong_fields(put_workload(service, "ecr", image=f"{registry}:laptop"))["image"]
    assert put_workload(service, "ecr", image=f"{registry}:v1").json["image_digest"] == digest
    job = succeeded(service, submit(service, "ecr"))
    [in_batch] = service.aws("batch").describe_jobs(jobs=[job["batch_job_id"]])["jobs"]
    assert in_batch["container"]["image"] == f"{registry}@{digest}"
    moved = push("v1", "amd64")
    assert put_workload(service, "ecr", image=f"{registry}:v1").json["image_digest"] == moved != digest


def test_another_tools_stuck_queue_is_diagnosed_alerted_and_cleared(service):
    batch, iam = service.aws("batch"), service.aws("iam")
    role_with(service, "no-agent", "SubmitterPolicy", {"Service": "ec2.amazonaws.com"})
    profile = iam.create_instance_profile(InstanceProfileName="no-agent")["InstanceProfile"]["Arn"]
    iam.add_role_to_instance_profile(InstanceProfileName="no-agent", RoleName="no-agent")
    ours = batch.describe_compute_environments()["computeEnvironments"][0]["computeResources"]
    hosts = {"type": "EC2", "minvCpus": 0, "maxvCpus": 16, "instanceTypes": ["g4dn"], "instanceRole": profile}
    network = {key: ours[key] for key in ("subnets", "securityGroupIds", "launchTemplate") if key in ours}
    batch.create_compute_environment(
        computeEnvironmentName="nextflow", type="MANAGED", computeResources=hosts | network
    )
    order = [{"order": 1, "computeEnvironment": "nextflow"}]
    batch.create_job_queue(jobQueueName="nextflow", priority=1, computeEnvironmentOrder=order)
    size = [{"type": "VCPU", "value": "1"}, {"type": "MEMORY", "value": "1024"}]
    container = {"image": "python:3.12", "command": ["true"], "resourceRequirements": size}
    batch.register_job_definition(jobDefinitionName="align", type="container", containerProperties=container)

    job_id = batch.submit_job(jobName="align", jobQueue="nextflow", jobDefinition="align")["jobId"]

    stuck = alert_with(service, "stuck: instance_role in nextflow").message
    assert f"{job_id} (align)" in stuck and "attach-role-policy --role-name no-agent" in stuck
    assert "Not checked" not in stuck
    batch.cancel_job(jobId=job_id, reason="Seen")
    alert_with(service, "cleared: instance_role in nextflow")
