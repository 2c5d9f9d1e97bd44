"""The runner behind the entrypoints that real images have, and under an init that behaves as Docker's does."""

import os
import signal
import subprocess
import sys

import pytest

from gpubatch.runner.bundle import bootstrap_command
from gpubatch.runner.process import proc
from gpubatch_local.account.execution import init
from tests.runner.container import OUTPUTS, eventually, saved_checkpoint, script
from tests.runner.pythons import this_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="containers are Linux")


def bash(text, *options):
    return ["/bin/bash", *options, "-c", text, "entrypoint"]


RESPLIT = "import shlex, subprocess, sys; subprocess.check_call(shlex.split(' '.join(sys.argv[1:])))"
ENTRYPOINTS = {
    "none": [],
    "exec": bash('echo banner; exec "$@"'),
    "eval": bash('eval "$@"; exit'),
    "eval with job control": bash('eval "$@"; exit', "-m"),
    "unquoted, in sh": ["/bin/sh", "-c", "$@; exit", "entrypoint"],
    "a trap that only cleans up": bash("trap 'echo cleaned' EXIT TERM; \"$@\"; exit"),
    "two shells and a pipe": bash('set -o pipefail; /bin/bash -c "$*; exit" | /bin/cat'),
    "forwarding": bash("\"$@\" & trap 'kill $!; wait $!' TERM; wait $!"),
    "python": ["python3", "-S", "-c", RESPLIT],
}
SAVES_WHEN_STOPPED = """
    def stop(*_):
        time.sleep(0.3)
        put(checkpoint / "state", "saved"); put(out / "model", "trained")
        sys.exit(143)
    signal.signal(signal.SIGTERM, stop)
    print("runner is", os.getppid(), "ready")
    time.sleep(120)
"""


@pytest.fixture
def start(container):
    """Starts a job under the init. A byte to the init's input sends SIGTERM, and closing it ends all."""

    def start(entrypoint, source):
        container.use_python(this_python())
        container.write_manifest(script(source))
        with container.log_file.open("wb") as log:
            container.process = subprocess.Popen(
                [sys.executable, "-I", "-S", init.__file__, "--init", *entrypoint, *bootstrap_command()],
                env=container.env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )
        return container.process

    yield start
    container.process.stdin.close()
    container.process.wait()


@pytest.mark.parametrize("entrypoint", ENTRYPOINTS.values(), ids=ENTRYPOINTS)
def test_a_cancelled_job_saves_behind_each_entrypoint(container, s3, start, entrypoint):
    docker = start(entrypoint, SAVES_WHEN_STOPPED)
    container.wait_until_printed("ready")

    docker.stdin.write(b".")

    assert container.wait().report["exit_code"] == 143
    assert saved_checkpoint(s3) == {"state": "saved"}
    assert s3.under(OUTPUTS) == {"model": b"trained"}


def test_the_entrypoint_goes_on_after_the_job_and_gets_its_exit_code(container, start):
    start(bash('eval "$@"; code=$?; echo "after $code"; exit $code'), "print(*os.environ); sys.exit(7)")

    outcome = container.wait()

    assert outcome.exit_code == 7
    assert outcome.log.endswith("after 7\n")
    assert "GPUBATCH_JOB_ID" in outcome.log and "GPUBATCH_BOOTSTRAP" not in outcome.log


def test_the_container_ends_if_the_runner_is_killed(container, start):
    start(ENTRYPOINTS["eval"], SAVES_WHEN_STOPPED)
    container.wait_until_printed("ready")
    runner = int(container.log.split()[-2])
    eventually(lambda: proc.process(proc.process(runner).parent).state == "T")

    os.kill(runner, signal.SIGKILL)

    assert container.wait().exit_code == 128 + signal.SIGKILL


def test_an_entrypoint_that_reads_the_output_is_left_running(container, start):
    start(bash('output=$("$@"); echo "${#output} characters"'), "print('x' * 3_000_000); result(1)")

    assert container.wait().log == "3000000 characters\n"


def test_nothing_outside_the_jobs_container_is_stopped(container, start):
    container.env["AWS_BATCH_JOB_ID"] = "another"
    state = "print(open(f'/proc/{os.environ[\"OUTER\"]}/stat').read().rpartition(') ')[2][0])"

    start(bash('OUTER=$$ AWS_BATCH_JOB_ID=batch-1 "$@"; exit'), state)

    assert container.wait().log.startswith("S\n")


@pytest.mark.parametrize(
    ("image", "workload", "expected"),
    [
        ({}, {}, "1"),
        ({"PIP_BREAK_SYSTEM_PACKAGES": "0"}, {}, "0"),
        ({}, {"PIP_BREAK_SYSTEM_PACKAGES": "no"}, "no"),
    ],
)
def test_pip_may_install_into_the_images_python_unless_the_user_says_not(
    container, image, workload, expected
):
    container.env.update(image)

    outcome = container.run_quick(
        "pass", setup=script("print(os.environ['PIP_BREAK_SYSTEM_PACKAGES'])"), env=workload
    )

    assert outcome.log.splitlines()[1] == expected
