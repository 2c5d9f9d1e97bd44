"""What `submit`, `run` and `retry` share: uploading inputs, and saying what was started."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from gpubatch.client.client import Client
from gpubatch.client.errors import MaybeSubmitted
from gpubatch.client.job import Job
from gpubatch_cli.arguments import pairs
from gpubatch_cli.errors import CommandError
from gpubatch_cli.options import Target
from gpubatch_cli.output import hint, out, say, show, show_json, warn
from gpubatch_cli.views import words
from gpubatch_cli.views.bars import transfer_bar
from gpubatch_cli.watching import watch_job


def stage(client: Client, source: str | None, *, dry_run: bool = False) -> str | None:
    if source is None:
        return None
    with transfer_bar("Uploading the input") as progress:
        return client.stage(source, dry_run=dry_run, progress=progress)


def stage_inputs(client: Client, given: list[str] | None, *, dry_run: bool = False) -> dict[str, str] | None:
    uris: dict[str, str] = {}
    for name, source in pairs("--inputs", given).items():
        with transfer_bar(f"Uploading {name}") as progress:
            uris |= client.stage_inputs({name: source}, dry_run=dry_run, progress=progress)
    return uris or None


@contextmanager
def explaining_lost_replies(listing: str, flags: str, *, repeat: str | None = None) -> Iterator[None]:
    """Says what to do when no answer tells whether the job was made.

    `listing` is the arguments of `gpubatch list` that would show the job.
    `repeat` says how to go on, for a command that is not repeated by its idempotency key.
    """
    try:
        yield
    except MaybeSubmitted as error:
        with_key = (
            "Or repeat the command with this option, which can't make a second job:\n"
            f"  --idempotency-key {shlex.quote(error.idempotency_key)}"
        )
        raise CommandError(
            error.message, f"To look for it:\n  gpubatch list {listing}{flags}\n{repeat or with_key}"
        ) from error


def pipe_ids(jobs: list[Job]) -> None:
    """For `ID=$(gpubatch submit ...)`. On a terminal they have been said already, or would flood it."""
    for job in () if out.is_terminal else jobs:
        show(job.id)


def say_submitted(job: Job) -> None:
    if job.replayed:
        earlier = f", submitted {words.ago(job.created_at)}. It is {job.status}."
        say("Nothing new was submitted: this key belongs to ", (job.id, "bold"), earlier)
    else:
        say("Submitted ", (job.id, "bold"), f": {words.host(job.placement)}." if job.placement else ".")


def announce(job: Job, target: Target, *, watch: bool, logs: bool, as_json: bool) -> None:
    say_submitted(job)
    if not as_json:
        pipe_ids([job])
    if watch or logs:
        watch_job(job, target, logs=logs, as_json=as_json)
        return
    if as_json:
        show_json(job.raw)
    if job.diagnosis:
        say(f"{job.diagnosis.summary} ({job.diagnosis.code})")
    for warning in job.warnings:
        warn(warning)
    if job.ended and not job.follows:
        hint("See how it ended", f"gpubatch status {job.id}{target.flags}")
        return
    subject = f"--pipeline {job.pipeline}" if job.follows else job.id
    hint("Follow it", f"gpubatch watch {subject}{target.flags}")
