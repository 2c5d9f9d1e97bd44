"""`watch` and `logs`."""

from typing import Annotated

from typer import Option

from gpubatch_cli.options import Group, JobId, JobIdOrGroup, Json, Logs, PipelineId, Target
from gpubatch_cli.output import hint, say, show_json
from gpubatch_cli.pipelines import watch_pipeline
from gpubatch_cli.selection import check_one_of
from gpubatch_cli.views.logs import LogPrinter
from gpubatch_cli.watching import detachable, watch_group, watch_job


def watch(
    target: Target,
    job_id: JobIdOrGroup = None,
    group: Group = None,
    pipeline: PipelineId = None,
    logs: Logs = False,
    as_json: Json = False,
) -> None:
    """Follow a job, group or pipeline until it ends: its phase, its cost so far and, while it waits, why.

    Exits with 3 unless it succeeded. Ctrl-C detaches, and the job goes on.

    Examples:
        gpubatch watch 3f9a
        gpubatch watch 3f9a --logs
        gpubatch watch --group sweep-1
        gpubatch watch --pipeline 3f9a
    """
    check_one_of(job_id, group, pipeline)
    client = target.client()
    if pipeline is not None:
        watch_pipeline(target, pipeline, logs=logs, as_json=as_json)
    elif group is not None:
        watch_group(client, group, target, logs=logs, as_json=as_json)
    else:
        watch_job(client.job(str(job_id)), target, logs=logs, as_json=as_json)


def logs(
    target: Target,
    job_id: JobId,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the job ends.")] = False,
    timestamps: Annotated[bool, Option("--timestamps", "-t", help="Start each line with its time.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print each event as one line of JSON.")] = False,
) -> None:
    """Print what a job wrote, in all its attempts and containers.

    Examples:
        gpubatch logs 3f9a -f
        gpubatch logs 3f9a | grep loss
    """
    job = target.client().job(job_id)
    if follow and not job.started_at and not job.ended:
        say(f"Waiting for the job to start; it is {job.status}.")
    printer, lines = LogPrinter(timestamps=timestamps), 0
    with detachable(job.id, target.flags):
        for event in job.logs(follow=follow):
            lines += 1
            if as_json:
                show_json(event.model_dump(), indent=None)
            else:
                printer.print([event])
    if follow or not lines:
        say(f"The job is {job.status}" + ("." if lines else ", and its log is empty."))
    if not lines and not job.ended:
        hint("Wait for lines", f"gpubatch logs -f {job.id}{target.flags}")
