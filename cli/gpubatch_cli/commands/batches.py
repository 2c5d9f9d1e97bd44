"""`waiting`, `inputs` and `find`: where the files of batches are."""

from collections import Counter
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any

from typer import Argument, Option

from gpubatch.client.client import Client
from gpubatch.client.job import Job
from gpubatch.client.progress import format_bytes
from gpubatch.domain.base.wording import counted
from gpubatch.domain.job.inputs import WaitingBatch
from gpubatch_cli.errors import CommandError
from gpubatch_cli.options import JobId, Json, Target, WorkloadName
from gpubatch_cli.output import Piece, hint, say, show_json, show_table
from gpubatch_cli.views import words

JOBS_SEARCHED = 1000


def waiting(target: Target, name: WorkloadName, as_json: Json = False) -> None:
    """List the uploads that are not yet in a batch, and say when it starts.

    Examples:
        gpubatch waiting transcribe
    """
    page = target.client().waiting(name)
    if as_json:
        show_json(page.model_dump(mode="json", exclude={"cursor"}))
        return
    if page.files:
        rows = [[words.ago(one.uploaded_at), format_bytes(one.size), one.uri] for one in page.files]
        show_table(["UPLOADED", "SIZE", "FILE"], rows, right=("UPLOADED", "SIZE"))
    for batch in page.batches:
        say(_when_it_starts(batch))
    if not page.batches:
        say(f"No file waits for a batch of {name}.")


def _when_it_starts(batch: WaitingBatch) -> str:
    count = f"{'Over ' if batch.more else ''}{counted(batch.files, 'file')} ({format_bytes(batch.size)})"
    now = datetime.now(UTC)
    if batch.starts_at_files is None:
        when = "Their trigger has changed or gone, so they leave within a minute."
    elif batch.starts_by <= now:
        when = "Their job starts within a minute."
    else:
        left = words.span(now, batch.starts_by)
        when = (
            f"Their job is due in {left}, and starts within a minute of that. "
            f"It starts sooner once {batch.starts_at_files:,} wait, or they reach its `size`."
        )
    return f"{count} waiting in {batch.input_uri}. {when}"


def inputs(
    target: Target,
    job_id: JobId,
    failed: Annotated[bool, Option("--failed", help="Only the files that failed.")] = False,
    as_json: Json = False,
) -> None:
    """List a batch's files, and what became of each.

    Examples:
        gpubatch inputs 3f9a
        gpubatch inputs 3f9a --failed
    """
    job = target.client().job(job_id)
    files = job.files()
    shown = [one for one in files if not failed or one.status == "failed"]
    if as_json:
        show_json({"inputs": [one.model_dump(mode="json") for one in shown]})
        return
    if shown:
        show_table(["STATUS", "FILE"], [[one.status, one.uri] for one in shown])
    counts = Counter(one.status for one in files)
    tally = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    say(f"{counted(len(files), 'input')}: {tally}." if files else f"{job.id} has no input.")
    if job.ended and not job.retried_by and (counts["failed"] or counts["unfinished"]):
        hint("Run it again", f"gpubatch retry {job.id}{target.flags}")


def find(
    target: Target,
    name: WorkloadName,
    file: Annotated[str, Argument(metavar="FILE", help="An s3:// URI, or a key in the stack's bucket.")],
    as_json: Json = False,
) -> None:
    """Show which job a file went to, newest first.

    Examples:
        gpubatch find transcribe s3://recordings/audio/a.wav
    """
    client = target.client()
    uri = file if file.startswith("s3://") else f"s3://{client.bucket}/{file}"
    found: list[tuple[datetime, Job | None]] = [
        (one.uploaded_at, client.job(one.job_id) if one.job_id else None) for one in client.uploads(name, uri)
    ]
    found = found or [(job.created_at, job) for job in _jobs_with(client, name, uri)]
    if not found:
        raise CommandError(
            f"{uri} is in no batch of {name}, and in none of its last {JOBS_SEARCHED:,} jobs.",
            f"An empty file starts nothing. Otherwise, check that a trigger takes it:\n"
            f"  gpubatch workloads {name}{target.flags}",
        )
    answers: list[dict[str, Any]] = []
    rows: list[list[Piece]] = []
    for when, job in found:
        status = (_status_of(job, uri) if job else None) or "waiting"
        answers.append({"uri": uri, "at": when.isoformat(), "job_id": job and job.id, "status": status})
        about_job: list[Piece] = [job.id, words.coloured(job.status)] if job else [words.NOTHING] * 2
        rows.append([words.ago(when), *about_job, status, (job and job.retried_by) or words.NOTHING])
    if as_json:
        show_json({"uploads": answers})
    else:
        show_table(["WHEN", "JOB", "STATUS", "THIS FILE", "RETRIED AS"], rows, right=("WHEN",))


def _jobs_with(client: Client, name: str, uri: str) -> list[Job]:
    """A file that never waited for a batch left no trace, so the jobs themselves are searched."""
    return [
        job
        for job in islice(client.jobs(workload=name), JOBS_SEARCHED)
        if job.input_uri == uri
        or (
            job.trigger.files
            and job.trigger.type != "upload"
            and uri.startswith(job.input_uri or "")
            and _status_of(job, uri)
        )
    ]


def _status_of(job: Job, uri: str) -> str | None:
    return next((one.status for one in job.files() if one.uri == uri), None)
