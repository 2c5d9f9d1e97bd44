"""Commands against an API that gives the answers which a healthy local stack never does."""

import json
import os
import subprocess
import sys
from urllib.parse import parse_qsl

import pytest

from tests.client.test_calls import JOB, in_turn


def gpubatch(*args, cwd=None, **env):
    command = [sys.executable, "-m", "gpubatch_cli", *args]
    return subprocess.run(command, cwd=cwd, env=os.environ | env, input="", capture_output=True, text=True)


def test_doctor_looks_for_a_job_in_the_region_of_its_api(server):
    waiting = JOB | {"status": "RUNNABLE", "batch_job_id": "b"}
    server.answer = in_turn((200, waiting), (200, {"name": "gpubatch"}), (200, {"jobs": []}))
    # Before the @, the name gives the Region and still leads to loopback.
    url = server.url.replace("//", "//abc.execute-api.eu-west-2.example@")

    gpubatch("doctor", "aaaa", GPUBATCH_API_URL=url, AWS_ENDPOINT_URL=server.url)

    assert "/eu-west-2/batch/" in server.requests[-1].headers["Authorization"]


def test_jobs_that_were_retried_do_not_count_against_a_groups_limit(server):
    jobs = [JOB | {"id": "retry"}, JOB | {"id": "failed", "retried_by": "retry"}, JOB | {"id": "other"}, JOB]

    def page(request):
        if request.path.endswith("/groups/g"):
            return 200, {"name": "g", "total": 3, "counts": {}, "spent_usd": 0, "superseded": ["failed"]}
        query = dict(parse_qsl(request.path.partition("?")[2]))
        start = int(query.get("cursor", 0))
        end = start + int(query["limit"])
        return 200, {"jobs": jobs[start:end], "cursor": str(end)}

    server.answer = page

    listed = json.loads(gpubatch("list", "-g", "g", "-n", "2", "--json", GPUBATCH_API_URL=server.url).stdout)

    assert ([job["id"] for job in listed["jobs"]], listed["cursor"]) == (["retry", "other"], "3")


@pytest.mark.parametrize(
    ("subject", "found", "again"), [("aaaa", JOB, JOB["id"]), ("--group=g", {"jobs": [JOB]}, "--group g")]
)
def test_the_command_for_the_rest_of_a_download_keeps_its_jobs_and_folder(
    server, tmp_path, subject, found, again
):
    server.answer = in_turn((200, found), (200, {"outputs": []}))

    said = gpubatch("download", subject, "my run", cwd=tmp_path, GPUBATCH_API_URL=server.url).stderr

    assert said.endswith(f"gpubatch download --follow {again} --to 'my run'\n")
