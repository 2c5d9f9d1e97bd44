"""Each way to break the local account gives its cause: on the job, in the alert and in doctor."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.jobs import apply, get, post, submit
from tests.support.stack import wait_for

POLICY = (Path(__file__).parents[2] / "docs/doctor-policy.json").read_text()


def diagnosed(service, submitted, cause):
    def job_with_cause():
        job = get(service, submitted)
        return (job["diagnosis"] or {}).get("cause") == cause and job

    return wait_for(job_with_cause, what=cause)


def alerts_about(service, cause):
    return [alert for alert in service.alerts() if cause in alert.subject]


def with_only_the_doctors_policy(service):
    iam = service.aws("iam")
    trust = {
        "Effect": "Allow",
        "Principal": {"AWS": "arn:aws:iam::123456789012:root"},
        "Action": "sts:AssumeRole",
    }
    trusted = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    role = iam.create_role(RoleName="doctor", AssumeRolePolicyDocument=trusted)["Role"]
    iam.put_role_policy(RoleName="doctor", PolicyName="doctor", PolicyDocument=POLICY)
    return service.as_role(role["Arn"])


def t4_pools(checkup):
    pools = [pool for pool in json.loads(checkup.stdout)["pools"] if pool["gpu"] == "T4"]
    return {pool["market"]: pool["can_start"] or pool["findings"][0]["cause"] for pool in pools}


@pytest.mark.parametrize(
    ("cause", "market"),
    [pytest.param("no_spot_capacity", "spot", marks=pytest.mark.long), ("no_capacity", "on-demand")],
)
def test_a_shortage_gives_its_cause_on_the_job_in_the_alert_and_in_doctor(local_service, cause, market):
    with local_service(scenario=cause) as service:
        apply(service, "train", gpu="T4", market=market)

        job = diagnosed(service, submit(service, "train", key="once"), cause)
        repeat = post(service, "train", key="once").json
        assert repeat["diagnosis"]["cause"] == cause
        [alert] = wait_for(lambda: alerts_about(service, cause))
        doctor = with_only_the_doctors_policy(service).cli(
            "doctor", "--batch-job", job["batch_job_id"], "--json"
        )

    assert "A launch failed" in alert.message and job["diagnosis"]["summary"] in alert.message
    found = json.loads(doctor.stdout)
    assert (found["cause"], found["not_checked"]) == (cause, [])


@pytest.mark.parametrize("cause", [pytest.param("quota_too_low", marks=pytest.mark.long), "type_not_in_zone"])
def test_what_could_never_start_is_refused_alerted_for_an_upload_and_seen_by_doctor(local_service, cause):
    with local_service(scenario=cause) as service:
        apply(service, "train", gpu="T4", triggers=[{"upload": {"prefix": "inputs/"}}])

        refusal = post(service, "train")
        service.aws("s3").put_object(Bucket=service.bucket, Key="inputs/a.csv", Body=b"1")
        wait_for(lambda: alerts_about(service, cause))
        [job] = service.http("GET", "/jobs").json["jobs"]
        checkup = service.cli("doctor", "--json")

    assert (refusal.status, refusal.json["cause"], job["diagnosis"]["cause"]) == (422, cause, cause)
    assert t4_pools(checkup) == {"spot": cause, "on-demand": cause}
    assert checkup.returncode == 1


def test_many_jobs_with_no_route_make_one_alert_and_one_more_when_it_clears(local_service):
    count = int(os.environ.get("STUCK_JOBS", "8"))  # `make simulate` asks for 100.
    with local_service(scenario="no_route_to_ecs") as service, ThreadPoolExecutor(4) as pool:
        apply(service, "train", gpu="T4", market="on-demand")
        jobs = list(pool.map(lambda _: submit(service, "train"), range(count)))

        def all_are_diagnosed():
            page = service.http("GET", "/jobs?limit=100").json["jobs"]
            return [(job["diagnosis"] or {}).get("cause") for job in page] == ["no_route_to_ecs"] * count

        diagnosed(service, jobs[-1], "no_route_to_ecs")  # cheaper to ask again and again than the whole page
        wait_for(all_are_diagnosed)
        doctor = service.cli("doctor", jobs[-1]["id"])
        [stuck] = service.alerts()
        list(pool.map(lambda job: service.http("POST", f"/jobs/{job['id']}/cancel"), jobs))
        wait_for(lambda: alerts_about(service, "cleared"))
        subjects = [alert.subject for alert in service.alerts()]

    assert "no_route_to_ecs" in stuck.subject
    assert "has no route to 0.0.0.0/0" in stuck.message and "--gateway-id igw-" in stuck.message
    assert "(no_route_to_ecs)" in doctor.stdout and "  aws ec2 create-route" in doctor.stdout
    assert subjects == [stuck.subject, "[gpubatch] cleared: no_route_to_ecs on t4 on-demand"]


def test_a_failed_job_is_explained_from_its_log_without_quoting_it(service):
    script = "import sys; sys.exit('key=hunter2 CUDA out of memory. Tried to allocate 2.00 GiB')"
    name = apply(service, gpu="T4", command=["python3", "-c", script])

    job = diagnosed(service, submit(service, name), "gpu_out_of_memory")
    doctor = service.cli("doctor", "--batch-job", job["batch_job_id"])

    assert "(gpu_out_of_memory)" in doctor.stdout and "2.00 GiB" in doctor.stdout
    assert "hunter2" not in json.dumps(job["diagnosis"]) + doctor.stdout


def test_doctor_finds_that_jobs_can_start_in_a_healthy_stack(service):
    checkup = service.cli("doctor")

    assert checkup.returncode == 0, checkup.stdout + checkup.stderr
    assert ["T4", "yes", "yes"] in [line.split() for line in checkup.stdout.splitlines()]
    assert "Not checked" not in checkup.stdout


def test_doctor_says_in_a_sentence_that_batch_has_no_such_job(service):
    answer = service.cli("doctor", "--batch-job", "00000000-0000-0000-0000-000000000000", "--json")

    assert (answer.returncode, answer.stdout) == (1, "")
    assert "Batch has no job" in answer.stderr


def test_the_free_plan_is_named_on_the_job_and_in_doctor_and_its_fix_works(local_service):
    with local_service(scenario="free_plan") as service:
        apply(service, "count", market="on-demand")

        job = diagnosed(service, submit(service, "count"), "quota_too_low")
        doctor = with_only_the_doctors_policy(service).cli("doctor")
        wait_for(lambda: alerts_about(service, "free_plan"))
        service.aws("freetier").upgrade_account_plan(accountPlanType="PAID")
        wait_for(lambda: service.http("GET", f"/jobs/{job['id']}").json["status"] == "SUCCEEDED")

    assert job["diagnosis"]["code"] == "free_plan"
    assert doctor.returncode == 1 and "freetier:GetAccountPlanState says" in doctor.stdout
