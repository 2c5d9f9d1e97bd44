"""`retry`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from gpubatch.domain.base.wording import counted
from gpubatch.domain.job.job import Status
from gpubatch_cli.arguments import pairs
from gpubatch_cli.errors import UsageError
from gpubatch_cli.options import (
    Group,
    IdempotencyKey,
    JobIdOrGroup,
    Json,
    Logs,
    Resources,
    Target,
    Watch,
)
from gpubatch_cli.output import hint, say, show_json, warn
from gpubatch_cli.retrying import Retrier
from gpubatch_cli.selection import check_one_of, for_each, group_jobs, in_dependency_order
from gpubatch_cli.starting import announce, explaining_lost_replies, pipe_ids
from gpubatch_cli.watching import watch_group


def retry(
    target: Target,
    job_id: JobIdOrGroup = None,
    group: Group = None,
    latest: Annotated[
        bool, Option("--latest", help="Run the current revision; for a job of `run`, this folder's code.")
    ] = False,
    param: Annotated[
        list[str] | None,
        Option("--param", "-p", metavar="K=V", help="With --latest, a parameter to add or change."),
    ] = None,
    *,
    resources: Resources,
    idempotency_key: IdempotencyKey = None,
    watch: Watch = False,
    logs: Logs = False,
    as_json: Json = False,
) -> None:
    """Run a job again as a new one, from its last checkpoint.

    It runs the same code and params. After a fix, --latest runs the new code.
    With --group, retries the jobs that failed or were cancelled.

    Examples:
        gpubatch retry 3f9a --watch
        gpubatch retry 3f9a --latest --logs
        gpubatch retry 3f9a --gpu 24GB --memory 32GB
        gpubatch retry --group sweep-1
    """
    check_one_of(job_id, group)
    if group is not None and idempotency_key is not None:
        raise UsageError(
            "--idempotency-key is for one job.", "With --group, a repeat skips the live retries."
        )
    if param and not latest:
        raise UsageError("A plain retry keeps the job's params.", "To change them, add --latest.")
    client = target.client()
    changes = asdict(resources) | {"idempotency_key": idempotency_key}
    retrier = Retrier(client, changes, pairs("-p", param), latest=latest, flags=target.flags)
    if group is None:
        old = client.job(str(job_id))
        with explaining_lost_replies(f"--workload {old.workload}", target.flags):
            new = retrier.retry(old)
        if old.retried_by not in (None, new.id) and not new.replayed:
            warn(f"{old.id} was retried before, as {old.retried_by}. This starts one more job.")
        announce(new, target, watch=watch, logs=logs, as_json=as_json)
        return
    members = group_jobs(client, group)
    repeat = "Or repeat the command. It skips each job whose retry is live or has succeeded."
    jobs = []
    for wave in in_dependency_order(
        [job for job in members if job.status in (Status.FAILED, Status.CANCELLED)]
    ):
        with explaining_lost_replies(f"--group {group}", target.flags, repeat=repeat):
            jobs += for_each("Retrying", wave, retrier.retry)
    say(f"Retrying {counted(len(jobs), 'job')} of {group}." if jobs else f"No job of {group} needs a retry.")
    if not latest and (older := [job for job in jobs if retrier.is_outdated(job)]):
        warn(f"{len(older):,} of them run an older revision than the current one. --latest runs that.")
    if not as_json:
        pipe_ids(jobs)
    if watch or logs:
        watch_group(client, group, target, logs=logs, as_json=as_json, at_least=len(members))
    elif as_json:
        show_json({"jobs": [job.raw for job in jobs]})
    elif jobs:
        hint("Follow them", f"gpubatch watch --group {group}{target.flags}")
