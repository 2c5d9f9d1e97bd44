"""What `status`, `watch`, `cancel` and `cost` do with `--pipeline`."""

import time
from functools import partial

import typer

from gpubatch.client.job import Job, pauses
from gpubatch.domain.base.wording import counted
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.pipeline import Pipeline
from gpubatch.domain.job.retries import needs_a_fix
from gpubatch_cli.errors import JOB_FAILED
from gpubatch_cli.options import Target
from gpubatch_cli.output import Piece, hint, say, show, show_json, show_table
from gpubatch_cli.views import words
from gpubatch_cli.views.jobs import cost_of, ran_for, why_of
from gpubatch_cli.watching import detachable, follow_job


def pipeline_status(target: Target, job_id: str, *, as_json: bool) -> None:
    pipeline = target.client().pipeline(job_id)
    _show(pipeline, as_json=as_json)
    if not as_json:
        _hint_at_what_is_next(pipeline, target)


def pipeline_cost(target: Target, job_id: str, *, as_json: bool) -> None:
    pipeline = target.client().pipeline(job_id)
    spent: dict[str, list[float]] = {}
    for job in pipeline.jobs:
        spent.setdefault(job.workload, []).append(job.cost.spent_usd if job.cost else 0)
    if as_json:
        by_workload = {name: round(sum(costs), 6) for name, costs in spent.items()}
        show_json({"pipeline": pipeline.id, "spent_usd": pipeline.spent_usd, "by_workload": by_workload})
        return
    so_far = "" if pipeline.ended else " so far"
    show(
        "Pipeline ",
        (pipeline.id, "bold"),
        f" cost {words.dollars(pipeline.spent_usd)}{so_far} (an estimate).\n",
    )
    rows = [[name, str(len(costs)), words.dollars(sum(costs))] for name, costs in spent.items()]
    show_table(["WORKLOAD", "JOBS", "COST"], rows, right=("JOBS", "COST"), indent=2)


def cancel_pipeline(target: Target, job_id: str, *, as_json: bool) -> None:
    client = target.client()
    before = client.pipeline(job_id)
    pipeline = before if before.ended else client.cancel_pipeline(job_id)
    if as_json:
        _show(pipeline, as_json=True)
    if before.ended:
        say(f"Pipeline {pipeline.id} had already ended: it is {pipeline.status}.")
    elif pipeline.ended:
        say(f"Pipeline {pipeline.id} is {pipeline.status}.")
    else:
        watch = f"gpubatch watch --pipeline {pipeline.id}{target.flags}"
        hint("Stopping the pipeline; no further step will run. See it end", watch)


def watch_pipeline(target: Target, job_id: str, *, logs: bool, as_json: bool) -> None:
    """Follows one step after another, as `watch` follows a job. Of steps that run at once, each waits its turn."""
    client, followed, pause = target.client(), set[str](), pauses()
    pipeline = client.pipeline(job_id)
    with detachable(f"--pipeline {pipeline.id}", target.flags):
        while (job := _next_to_follow(pipeline, followed)) or not pipeline.ended:
            if job is None:
                time.sleep(next(pause))
            else:
                followed.add(job.id)
                say((job.workload, "bold"), f"  {job.id}")
                follow_job(job, target.flags, logs=logs, as_json=as_json, subject=f"--pipeline {pipeline.id}")
                say()
            pipeline = client.api.outages.ride_out(partial(client.pipeline, job_id))
    _show(pipeline, as_json=as_json)
    _hint_at_what_is_next(pipeline, target)
    if pipeline.status is not Status.SUCCEEDED:
        raise typer.Exit(JOB_FAILED)


def _next_to_follow(pipeline: Pipeline[Job], followed: set[str]) -> Job | None:
    """Skips an ended job that has been retried, since its advice would be to retry it again."""
    steps = {job.id for job in pipeline.steps}
    wanted = (job for job in pipeline.jobs if job.id in steps or not job.ended)
    return next((job for job in wanted if job.id not in followed), None)


def _show(pipeline: Pipeline[Job], *, as_json: bool) -> None:
    if as_json:
        jobs = [job.raw for job in pipeline.jobs]
        show_json(
            {"id": pipeline.id, "status": pipeline.status, "spent_usd": pipeline.spent_usd, "jobs": jobs}
        )
        return
    summary = f"  {counted(len(pipeline.steps), 'step')}, cost {words.dollars(pipeline.spent_usd)}\n"
    show("Pipeline ", (pipeline.id, "bold"), "  ", words.coloured(pipeline.status), summary)
    depths: dict[str | None, int] = {}
    rows: list[list[Piece]] = []
    for job in pipeline.jobs:
        depths[job.id] = depths.get(job.follows, -1) + 1
        rows.append(
            [
                "  " * depths[job.id] + job.workload,
                job.id,
                words.coloured(job.status),
                words.span(job.created_at, job.started_at or job.finished_at),
                ran_for(job),
                cost_of(job),
                why_of(job),
            ]
        )
    headings = [
        "STEP",
        "ID",
        "STATUS",
        "WAITED",
        "RAN",
        "COST",
        "WHY" if any(row[-1] for row in rows) else "",
    ]
    show_table(headings, rows, right=("WAITED", "RAN", "COST"), indent=2)


def _hint_at_what_is_next(pipeline: Pipeline[Job], target: Target) -> None:
    stopped = [job for job in pipeline.steps if job.ended and job.status is not Status.SUCCEEDED]
    for job in stopped:
        if job.status is Status.FAILED and needs_a_fix(job.diagnosis):  # A plain retry runs the old code.
            hint(
                f"\nFix {job.workload}, apply it, and go on",
                f"gpubatch retry {job.id} --latest{target.flags}",
            )
        else:
            hint(f"\nTo go on from {job.workload}", f"gpubatch retry {job.id}{target.flags}")
    if not pipeline.ended:
        hint("\nFollow it", f"gpubatch watch --pipeline {pipeline.id}{target.flags}")
    elif not stopped:
        hint("\nThe last step's outputs", f"gpubatch download {pipeline.steps[-1].id}{target.flags}")
