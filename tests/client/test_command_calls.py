"""Commands against an API that gives the answers which a healthy local stack never does."""

import os
import subprocess
import sys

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
