"""Starts the jobs that follow a success.

The write that records the success also names them, and keeps the job live until they exist. So whatever dies in
between, the watchdog starts the same ones.
"""

from collections.abc import Collection
from typing import Any

from gpubatch.domain.base.errors import CallFailed, Invalid
from gpubatch.domain.base.hashing import digest
from gpubatch.domain.base.locations import Location
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.people import submitter_of
from gpubatch.domain.job.record import JobRecord, TriggerRecord
from gpubatch.domain.triggers.after import params_after
from gpubatch.domain.workload.placeholder_rules import uses_input
from gpubatch.domain.workload.spec import WorkloadSpec
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.advance import advance
from gpubatch.services.jobs.payloads import with_payloads
from gpubatch.services.jobs.submit import Submission, submit

# Released clients refuse a new `type`. A schedule is the nearest: it has no caller and no uploaded object.
TRIGGER = TriggerRecord(type="schedule", source="after")


def followers_of(backend: Backend, record: JobRecord, job: BatchJob) -> list[str]:
    if job.status != "SUCCEEDED":
        return []
    return backend.workloads.chains().following(record.workload, job.current.stopped_at or backend.now())


def with_followers(record: JobRecord, followers: list[str]) -> JobRecord:
    if not followers or record.status is not Status.SUCCEEDED:
        return record
    return record.but(followed_by=[digest(_key(record, name)) for name in followers], to_start=followers)


def advance_chain(backend: Backend, record: JobRecord) -> JobRecord:
    """The job is settled first, as that frees its share of the budget. If that fails, its chain still goes on."""
    try:
        record = advance(backend, record)
    except CallFailed:
        start_next_steps(backend, record)
        raise
    return start_next_steps(backend, record)


def start_next_steps(backend: Backend, record: JobRecord, *, cancelled: bool = False) -> JobRecord:
    """After a cancel that came too late for this job, they are recorded as CANCELLED, and can be retried."""
    if not record.to_start:
        return record
    before = with_payloads(backend, record)

    def start(name: str) -> Exception | None:
        try:
            submit(backend, _submission(backend, before, name, cancelled or record.cancel_requested))
        except Exception as error:  # One follower's error must not hold up the others.
            return error
        return None

    errors = dict(zip(record.to_start, backend.runtime.each(start, record.to_start), strict=True))

    def started(latest: JobRecord) -> JobRecord:
        left = [name for name in latest.to_start if errors[name]]
        return latest if left == latest.to_start else latest.but(to_start=left)

    record = backend.change(record, started)
    if error := next(filter(None, errors.values()), None):
        raise error
    return record


def request_anew(
    backend: Backend, rejected: JobRecord, workload: WorkloadSpec, given: Collection[str]
) -> dict[str, Any] | None:
    """For the retry of a step that was rejected: its trigger may have been corrected. The caller has `given` params."""
    before = backend.jobs.get(rejected.follows) if rejected.follows and not rejected.terms else None
    after = before and workload.after(before.workload)
    if not (before and after):
        return None
    params, errors = params_after(after, with_payloads(backend, before))
    if left := [error for name, error in errors.items() if name not in given]:
        raise Invalid(left)
    return _request(before, workload.name, params, _input(backend, before, workload))


def _key(before: JobRecord, name: str) -> list[str]:
    return ["after", name, before.id]


def _submission(backend: Backend, before: JobRecord, name: str, cancelled: bool) -> Submission:
    revision = backend.workloads.current(name)
    after = revision and revision.workload.after(before.workload)
    params: dict[str, Any] = {}
    source, refusal = before.output_uri, None
    if revision and after:
        params, errors = params_after(after, before)
        refusal = str(Invalid(errors.values())) if errors else None
        source = _input(backend, before, revision.workload)
    else:
        refusal = (
            f"{name} or its trigger was removed just as job {before.id} succeeded. "
            "To run this step, apply it again and retry."
        )
    return Submission(
        key=_key(before, name),
        body=_request(before, name, params, source),
        trigger=TRIGGER,
        revision=revision,
        follows=before,
        submitted_by=submitter_of(before),
        warnings=[] if source else [f"Job {before.id} wrote no outputs, so this one has no input."],
        refusal=refusal,
        cancelled=cancelled,
    )


def _request(before: JobRecord, name: str, params: dict[str, Any], source: str | None) -> dict[str, Any]:
    return {"workload": name, "params": params, "labels": before.labels} | (
        {"input": source} if source else {}
    )


def _input(backend: Backend, before: JobRecord, workload: WorkloadSpec) -> str | None:
    """A step that does not ask for its input may follow one that wrote nothing. `submit` refuses any other."""
    if uses_input(workload) or not before.output_uri:
        return before.output_uri
    try:
        files, _ = backend.storage.listing(Location.parse(before.output_uri), None, 1)
    except CallFailed as error:
        if error.transient:
            raise
        return before.output_uri  # The job's own role may be able to read it.
    return before.output_uri if files else None
