"""`list` and `status`."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any

from typer import Option

from gpubatch.client.client import Client, Filter
from gpubatch.client.errors import NotFound
from gpubatch.client.job import Job
from gpubatch.domain.base.hints import misspelt
from gpubatch.domain.base.validation import suggest
from gpubatch.domain.base.wording import counted
from gpubatch.domain.job.job import Status
from gpubatch.domain.workload.labels import parse_labels
from gpubatch_cli.errors import UsageError
from gpubatch_cli.options import Group, JobIdOrGroup, Json, PipelineId, Target
from gpubatch_cli.output import hint, say, show, show_json, warn
from gpubatch_cli.selection import check_one_of
from gpubatch_cli.views.jobs import field_of, show_job, show_jobs
from gpubatch_cli.views.words import tally, value_text

USUAL_LIMIT = 20
MOST_SORTED = 10_000
MOST_COLUMNS = 4  # of params, and of results


def list_jobs(
    target: Target,
    workload: Annotated[str | None, Option(metavar="NAME", help="Only this workload's.")] = None,
    status: Annotated[
        str | None, Option("--status", metavar="STATE", help="Such as running or failed.")
    ] = None,
    group: Annotated[str | None, Option("--group", "-g", metavar="NAME", help="Only this group's.")] = None,
    owner: Annotated[str | None, Option(metavar="WHO", help="Only those with this owner.")] = None,
    label: Annotated[
        list[str] | None,
        Option("--label", metavar="K=V", help="Only those with this label. Repeatable."),
    ] = None,
    pipeline: PipelineId = None,
    sort: Annotated[
        str | None,
        Option(metavar="FIELD", help="Lowest first, as in result.loss. For highest first, -result.accuracy."),
    ] = None,
    limit: Annotated[
        int | None,
        Option("--limit", "-n", min=1, metavar="N", help="How many; by default 20, or all of a group."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List jobs, newest first. A group is shown with the params that differ, and its results.

    Examples:
        gpubatch list --status failed
        gpubatch list --group sweep-1 --sort result.loss -n 5
        gpubatch list --label team=vision --status running
        gpubatch list --workload train --json
    """
    field = (sort or "").removeprefix("-")
    head, dot, rest = field.partition(".")
    if sort is not None and head not in Job.model_fields:
        close = misspelt(head, Job.model_fields)
        meant = close + dot + rest if close else f"result.{field} or params.{field}"
        raise UsageError(f"A job has no field {field}; did you mean {meant}?")
    filters: dict[str, Filter] = {
        "workload": workload,
        "status": _status(status),
        "group": group,
        "owner": owner,
        "pipeline": pipeline,
    }
    filters["labels"] = parse_labels(label or (), "labels")
    client, cursor = target.client(), None
    superseded = _superseded(client, group)
    most = limit or (None if group else USUAL_LIMIT)
    if sort or most is None:
        found = list(islice(client.jobs(**filters), None if group else MOST_SORTED))
        if not group and len(found) == MOST_SORTED:
            warn(f"Only the newest {MOST_SORTED:,} jobs were sorted. Narrow them with --group or --workload.")
        found = [job for job in found if job.id not in superseded]
        jobs = (_sorted(found, field, descending=field != sort) if sort else found)[:most]
        more = len(found) > len(jobs)
    else:
        jobs, more = [], True
        while more and len(jobs) < most:
            page, cursor = client.job_page(most - len(jobs), cursor, **filters)
            jobs, more = jobs + [job for job in page if job.id not in superseded], bool(cursor)
    if as_json:
        show_json({"jobs": [job.raw for job in jobs], "cursor": cursor})
    elif jobs:
        show_jobs(jobs, _columns(jobs, field) if group or sort else ())
        if more and not limit:
            say((f"These are the first {len(jobs)}; --limit shows more.", "dim"))
    elif any(filters.values()):
        say("No job matches.")
    else:
        hint("No jobs yet. Start one", f"gpubatch submit WORKLOAD{target.flags}")


def _superseded(client: Client, group: str | None) -> set[str]:
    """In a group, one job stands for itself and its retries. These are the others."""
    with suppress(NotFound):
        return set(client.group(group).superseded if group else ())
    return set()


def _status(given: str | None) -> str | None:
    if given is not None and given.upper() not in Status.__members__:
        raise UsageError(f"There is no status {given}" + suggest(given, (one.lower() for one in Status)))
    return given and given.upper()


def _sorted(jobs: Sequence[Job], field: str, *, descending: bool) -> list[Job]:
    """Numbers, then other values, then jobs that lack the field, whichever the direction."""
    numbers: list[tuple[Any, Job]] = []
    unfinished: list[tuple[Any, Job]] = []  # The last metrics of a run that was cut short don't compare.
    others: list[tuple[Any, Job]] = []
    lacking = []
    for job in jobs:
        value = field_of(job, field)
        if value is None:
            lacking.append(job)
        elif isinstance(value, int | float) and not isinstance(value, bool):  # `false` is no loss of 0
            cut_short = job.result is None and job.status in (Status.FAILED, Status.CANCELLED)
            (unfinished if cut_short and field.startswith("result.") else numbers).append((value, job))
        else:
            others.append((value_text(value), job))
    if jobs and len(lacking) == len(jobs):
        warn(f"None of these jobs has {field}.")
    ordered = (
        sorted(kind, key=lambda pair: pair[0], reverse=descending) for kind in (numbers, unfinished, others)
    )
    return [job for kind in ordered for _, job in kind] + lacking


def _columns(jobs: Sequence[Job], sorted_by: str) -> list[str]:
    """The params that differ between these jobs, and the fields of their results or else their last metrics."""
    asked = dict.fromkeys(f"params.{name}" for job in jobs for name in job.params)
    differing = [
        one for one in [*asked, "input_uri"] if len({value_text(field_of(job, one)) for job in jobs}) > 1
    ]
    results = dict.fromkeys(
        f"result.{name}"
        for job in jobs
        if isinstance(job.result, dict)
        for name, value in job.result.items()
        if isinstance(value, int | float) and f"params.{name}" not in asked
    )
    results |= dict.fromkeys(
        f"result.{name}" for job in jobs if job.result is None for name in job.last_metrics
    )
    shown = [sorted_by] if sorted_by not in ("", "id", "workload", "status") else []
    return list(dict.fromkeys([*differing[:MOST_COLUMNS], *(shown or list(results)[:MOST_COLUMNS])]))


def status(
    target: Target,
    job_id: JobIdOrGroup = None,
    group: Group = None,
    pipeline: PipelineId = None,
    as_json: Json = False,
) -> None:
    """Show a job: where it runs, what it cost, its result and, if it waits or failed, why.

    Examples:
        gpubatch status 3f9a
        gpubatch status 3f9a --json | jq .result
        gpubatch status --group sweep-1
        gpubatch status --pipeline 3f9a
    """
    check_one_of(job_id, group, pipeline)
    if pipeline is not None:
        from gpubatch_cli.pipelines import pipeline_status

        pipeline_status(target, pipeline, as_json=as_json)
        return
    if group is not None:
        summary = target.client().group(group)
        if as_json:
            show_json(summary.model_dump(mode="json"))
        else:
            show((summary.name, "bold"), f" has {counted(summary.total, 'job')}: {tally(summary)}")
        return
    job = target.client().job(str(job_id))
    if as_json:
        show_json(job.raw)
        return
    show_job(job)
    if not job.ended:
        hint("\nFollow it", f"gpubatch watch {job.id}{target.flags}")
