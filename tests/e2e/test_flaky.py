"""The whole stack on a bad day. FLAKY_UPLOADS sets the count; `make simulate` sends 200, and FLAKY_CHAINS=50."""

import os
from collections import Counter
from functools import partial

from tests.support.jobs import ENDED, IMAGE
from tests.support.receiver import receiving
from tests.support.stack import PATIENCE_SECONDS, wait_for

UPLOADS = int(os.environ.get("FLAKY_UPLOADS", "12"))
CHAINS = int(os.environ.get("FLAKY_CHAINS", "2"))


def all_jobs(service):
    """None if the API itself met a fault."""
    jobs, path = [], "/jobs?limit=100"
    while (reply := service.http("GET", path)).status == 200:
        jobs += reply.json["jobs"]
        if not reply.json["cursor"]:
            return jobs
        path = f"/jobs?limit=100&cursor={reply.json['cursor']}"
    assert reply.status in (429, 503), reply.body
    return None


def test_each_upload_gives_one_job_whose_command_runs_once(local_service, tmp_path):
    runs = tmp_path / "runs"
    runs.touch()
    workload = {
        "image": IMAGE,
        "command": ["sh", "-c", 'echo "$GPUBATCH_JOB_ID $GPUBATCH_INPUT_URI" >> "$0"', str(runs)],
        "gpu": 0,
        "vcpus": 1,
        "triggers": [{"upload": {"prefix": "inputs/flaky/"}}],
    }
    with local_service(scenario="flaky") as service:
        wait_for(lambda: service.http("PUT", "/workloads/flaky", json=workload).status == 200)
        keys = [f"inputs/flaky/{number}.txt" for number in range(UPLOADS)]
        for key in keys:
            service.aws("s3").put_object(Bucket=service.bucket, Key=key, Body=b"data")

        def ended():
            jobs = all_jobs(service) or []
            return len(jobs) >= UPLOADS and all(job["status"] in ENDED for job in jobs) and jobs

        # Long enough for a lease to lapse, on the rare run in which a reply and all its events are lost.
        jobs = wait_for(ended, timeout=2 * PATIENCE_SECONDS + 5 * UPLOADS, what="every job to end")

    assert Counter(job["status"] for job in jobs) == {"SUCCEEDED": UPLOADS}
    assert sorted(job["input_uri"] for job in jobs) == sorted(f"s3://{service.bucket}/{key}" for key in keys)
    assert sorted(runs.read_text().splitlines()) == sorted(f"{job['id']} {job['input_uri']}" for job in jobs)


def test_each_upload_goes_through_a_chain_of_three_with_a_webhook_for_each_end(local_service):
    triggers = {
        "first": {"upload": {"prefix": "inputs/chain/"}},
        "second": {"after": {"workload": "first"}},
        "third": {"after": {"workload": "second"}},
    }
    with local_service(scenario="flaky") as service, receiving(service) as receiver:
        for name, trigger in triggers.items():
            workload = {
                "image": IMAGE,
                "command": ["cp", "-r", "${{ input }}", "${{ output_dir }}"],
                "gpu": 0,
                "vcpus": 1,
                "triggers": [trigger],
                "webhook": receiver.webhook,
            }
            put = partial(service.http, "PUT", f"/workloads/{name}", json=workload)
            wait_for(lambda put=put: put().status == 200)
        for number in range(CHAINS):
            service.aws("s3").put_object(Bucket=service.bucket, Key=f"inputs/chain/{number}", Body=b"data")

        def heard():
            return {message["data"]["id"] for message in list(receiver.received)}

        def ended():
            jobs = len(heard()) >= 3 * CHAINS and all_jobs(service)
            return jobs and len(jobs) >= 3 * CHAINS and all(job["status"] in ENDED for job in jobs) and jobs

        jobs = wait_for(ended, timeout=4 * PATIENCE_SECONDS + 15 * CHAINS, what="a webhook for every end")

    assert Counter(job["status"] for job in jobs) == {"SUCCEEDED": 3 * CHAINS}
    assert len({job["pipeline"] for job in jobs}) == CHAINS
    assert len({(job["pipeline"], job["workload"]) for job in jobs}) == 3 * CHAINS
    assert heard() == {job["id"] for job in jobs}
