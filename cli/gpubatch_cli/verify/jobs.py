"""What a job gets and what it leaves: logs, outputs, a checkpoint, a cancel, an alert, a secret, a sidecar."""

import hashlib
import json
import random
from contextlib import suppress
from typing import Any

from gpubatch.aws.scratch import AlertQueue
from gpubatch.aws.secrets import put_secret
from gpubatch.aws.transfer import Links
from gpubatch.client.job import Job
from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.base.wording import gpubatch, lines, span
from gpubatch.domain.job.job import Status
from gpubatch.domain.workload.secrets import secret_path
from gpubatch_cli.verify import probe
from gpubatch_cli.verify.hosts import Host, host_of
from gpubatch_cli.verify.outcomes import NotChecked, expect, failure
from gpubatch_cli.verify.trial import IMAGE, Trial, shared
from gpubatch_cli.verify.triggers import first_job

LOG_SECONDS = 120
ALERT_SECONDS = 240  # If the first try fails, the watchdog sends it once a lease has lapsed.

_SIDECAR = """\
import os, socket, sys
server = socket.create_server(("127.0.0.1", int(os.environ["SIDECAR_PORT"])))
while True:
    with server.accept()[0] as caller:
        caller.sendall(sys.argv[1].encode())
"""


def logs(trial: Trial) -> None:
    job = first_job(trial)
    _logged(trial, job, job.params["token"])


def outputs(trial: Trial) -> None:
    job = first_job(trial)
    links = {one.path: one.url for one in job.outputs()}
    expect(probe.ODD_NAME in links, True, f"The job's outputs lack {probe.ODD_NAME!r}.")
    try:
        with Links().open(links[probe.ODD_NAME]) as body:
            content = b"".join(body.chunks)
    except CallFailed as error:  # A refusal here is about the link, not about the caller's rights.
        raise failure("An output's link does not work.", f"Status {error.status}: {error.message}") from error
    expect(content, job.params["token"].encode(), "An output's link gives other content than was written.")


@shared
def listening(trial: Trial) -> AlertQueue:
    queue = AlertQueue(trial.aws, trial.stack.alert_topic, trial.name)
    queue.create()
    trial.made.add("queue")
    queue.subscribe()
    return queue


@shared
def failed_job(trial: Trial) -> Job:
    first_job(trial)
    with suppress(CallFailed):  # The alert's own check reports it.
        listening(trial)
    job = trial.follow(trial.submit("fails", trial.apply("fails", probe.fail_once, notify=["failed"])))
    if (job.status, job.exit_code) != (Status.FAILED, probe.EXIT_CODE):
        raise trial.unexpected_end(job)
    return job


def exit_code(trial: Trial) -> None:
    exits = [one.exit_code for one in failed_job(trial).attempts if one.exit_code == probe.EXIT_CODE]
    expect(exits, [probe.EXIT_CODE], "Batch ran a failed command again.")


def alert(trial: Trial) -> None:
    queue, job = listening(trial), failed_job(trial)
    if not trial.poll(lambda: any(job.id in message for message in queue.receive()), ALERT_SECONDS):
        raise failure(
            "A failed job sent no alert.",
            f"A queue that is subscribed to the topic heard nothing of {job.id} in {span(ALERT_SECONDS)}.",
            fix=lines(
                "Look for errors in the functions' log, and run:", gpubatch(trial.stack.name, "doctor")
            ),
            code="alert_silent",
        )


@shared
def retried_job(trial: Trial) -> Job:
    job = trial.keep("retry", failed_job(trial).retry())
    if trial.follow(job).exit_code == probe.EXIT_CODE:
        raise failure("A retry started with no checkpoint.", *failed_job(trial).warnings, *job.warnings)
    trial.succeeded(job)
    return job


def checkpoint(trial: Trial) -> None:
    saved, restored = failed_job(trial).result["sha256"], retried_job(trial).result["sha256"]
    expect(restored, saved, "A checkpoint came back changed.")


def copied_outputs(trial: Trial) -> None:
    _needs_this_release(trial)
    paths = [one.path for one in retried_job(trial).outputs()]
    if probe.EARLIER_OUTPUT not in paths:
        raise failure("A retry lacks an output from before its checkpoint.", *retried_job(trial).warnings)


@shared
def waiting_job(trial: Trial) -> Job:
    """It runs until it is cancelled."""
    first_job(trial)
    job = trial.submit("cancel", trial.apply("cancel", probe.stop_slowly))
    once_ready(trial, job)
    return job


@shared
def cpu_host(trial: Trial) -> Host:
    return host_of(trial, waiting_job(trial))


@shared
def kept_after_cancel(trial: Trial) -> list[str]:
    job = waiting_job(trial)
    with suppress(Exception):  # The host is read while the job keeps it up. Its own checks report a failure.
        cpu_host(trial)
    job.cancel()
    if not trial.poll(lambda: job.refresh().ended, 300):
        raise failure("A cancel did not stop its job.", f"Job {job.id} is still {job.status}.", *job.warnings)
    if job.status is not Status.CANCELLED:
        raise trial.unexpected_end(job)
    return [one.path for one in job.outputs()]


def cancel(trial: Trial) -> None:
    if probe.ON_SIGTERM not in kept_after_cancel(trial):
        raise failure("A cancelled command got no SIGTERM, or what it then wrote was lost.")


def stop_timeout(trial: Trial) -> None:
    _needs_this_release(trial)
    if probe.LONG_AFTER_SIGTERM not in kept_after_cancel(trial):
        raise failure(
            "A cancelled job was killed before its time, so a large checkpoint could be lost.",
            f"What it writes {probe.SLOW_STOP_SECONDS} seconds after SIGTERM is not among its outputs.",
            fix="The hosts' user data sets ECS_CONTAINER_STOP_TIMEOUT. A host from before the stack's last "
            "update may lack it: run verify again once those have gone.",
        )


def secret(trial: Trial) -> None:
    first_job(trial)
    path = secret_path(trial.stack.name, trial.name)
    put_secret(trial.aws, path, trial.secret)
    trial.made.add("secret")
    job = trial.submit("secret", trial.apply("secret", probe.hash_secret, secrets={"SECRET": path}))
    wanted = hashlib.sha256(trial.secret.encode()).hexdigest()
    expect(trial.succeeded(job)["sha256"], wanted, "The job got another value than its secret's.")


def sidecar(trial: Trial) -> None:
    first_job(trial)
    server = {"name": "server", "image": IMAGE, "command": ["python3", "-c", _SIDECAR, trial.name]}
    port = {"SIDECAR_PORT": str(random.randrange(20000, 30000))}  # Other jobs share the host's network.
    workload = trial.apply("sidecar", probe.call_sidecar, sidecars=[server], env=port)
    heard = trial.succeeded(trial.submit("sidecar", workload))["heard"]
    expect(heard, trial.name, "The main container can't reach its sidecar on localhost.")


def once_ready(trial: Trial, job: Job) -> dict[str, Any]:
    """What a job that waits to be cancelled has found."""
    if trial.follow(job, lambda job: job.status is Status.RUNNING).ended:
        raise trial.unexpected_end(job)
    facts: dict[str, Any] = json.loads(_logged(trial, job, probe.READY).removeprefix(probe.READY))
    return facts


def _logged(trial: Trial, job: Job, start: str) -> str:
    def look() -> str | None:
        line = next((event.message for event in job.logs() if event.message.startswith(start)), None)
        if line is None and job.refresh().ended and job.status is not Status.SUCCEEDED:
            raise trial.unexpected_end(job)
        return line

    line = trial.poll(look, LOG_SECONDS)
    if line is None:
        raise failure(
            "What a job prints does not reach its log.",
            f"The log of {job.id} had no line {start!r} after {span(LOG_SECONDS)}.",
            code="log_silent",
        )
    return line


def _needs_this_release(trial: Trial) -> None:
    if "source" not in first_job(trial).raw["trigger"]:  # The field came with the release that does this.
        raise NotChecked("The stack is of an older release. `gpubatch deploy` updates it.")
