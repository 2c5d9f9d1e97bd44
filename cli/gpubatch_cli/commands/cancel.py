"""`cancel`."""

from typing import Annotated

from typer import Argument, Option

from gpubatch.client.client import Client
from gpubatch.client.job import Job
from gpubatch.domain.base.wording import counted
from gpubatch.domain.job.job import Status
from gpubatch_cli.errors import UsageError
from gpubatch_cli.options import Group, Json, PipelineId, Target
from gpubatch_cli.output import hint, say, show_json
from gpubatch_cli.pipelines import cancel_pipeline
from gpubatch_cli.selection import for_each, group_jobs, in_dependency_order


def cancel(
    target: Target,
    job_ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Jobs' ids, or the start of each.")
    ] = None,
    group: Group = None,
    workload: Annotated[str | None, Option(metavar="NAME", help="Every live job of this workload.")] = None,
    pipeline: PipelineId = None,
    as_json: Json = False,
) -> None:
    """Stop jobs, or every live job of a group, workload or pipeline. What they have written so far is kept.

    Examples:
        gpubatch cancel 3f9a 77c0
        gpubatch cancel --group sweep-1
        gpubatch cancel --workload transcribe
        gpubatch cancel --pipeline 3f9a
    """
    given = [bool(job_ids), group is not None, workload is not None, pipeline is not None]
    if given.count(True) != 1 or workload == "":
        raise UsageError(
            "Name either a job's id (or several), a --group, a --workload or a --pipeline.",
            "To see the jobs:\n  gpubatch list",
        )
    if pipeline is not None:
        cancel_pipeline(target, pipeline, as_json=as_json)
        return
    client = target.client()
    if job_ids and len(job_ids) == 1:
        _cancel_one(client.job(job_ids[0]), target, as_json=as_json)
        return
    if job_ids:
        # Every id is looked up first, so that a mistyped one cancels nothing.
        named = list({job.id: job for job in for_each("Finding", job_ids, client.job)}.values())
        ended = [job for job in named if job.ended]
        jobs = _cancel_all([job for job in named if not job.ended])
        for job in ended:
            say(f"{job.id} had already ended: it is {job.status}.")
        if jobs:
            say(f"Cancelling {counted(len(jobs), 'job')}.")
        jobs = named
    else:
        name = group or workload
        members = _of_workload(client, workload) if workload else group_jobs(client, str(group))
        jobs = _cancel_all([job for job in members if not job.ended])
        say(f"Cancelling {counted(len(jobs), 'job')} of {name}." if jobs else f"No job of {name} is live.")
        if workload and any(one["name"] == workload and one["triggers"] for one in client.workloads()):
            say("Its triggers still start jobs, of files that wait for a batch too.")
    if as_json:
        show_json({"jobs": [job.raw for job in jobs]})


def _cancel_one(job: Job, target: Target, *, as_json: bool) -> None:
    already = job.ended
    if not already:
        job.cancel()
    if as_json:
        show_json(job.raw)
    if not job.ended:
        hint(f"Stopping {job.id}. See it end", f"gpubatch watch {job.id}{target.flags}")
    elif job.status is Status.CANCELLED and not already:
        say(f"Cancelled {job.id}.")
    else:
        say(f"{job.id} had already ended: it is {job.status}.")


def _of_workload(client: Client, name: str) -> list[Job]:
    """By status, since its ended jobs may be very many. Twice, since a job can move to a status that was read."""
    statuses = [status for status in Status if not status.ended] * 2
    live = {job.id: job for status in statuses for job in client.jobs(workload=name, status=status)}
    if not live:
        client.workload(name)  # so that a misspelt name is an error
    return list(live.values())


def _cancel_all(live: list[Job]) -> list[Job]:
    """Dependants go first, or they would fail; then held and waiting jobs, or they would take the freed places."""
    jobs = []
    for wave in reversed(in_dependency_order(live)):
        ordered = sorted(wave, key=lambda job: (bool(job.started_at), job.status is not Status.QUEUED))
        jobs += for_each("Cancelling", ordered, Job.cancel)
    return jobs
