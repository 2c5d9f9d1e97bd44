"""Cancels and retries jobs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from gpubatch.domain.alerts.notes import RetiredDefinition
from gpubatch.domain.base.errors import Conflict, FieldError, Invalid, Refused
from gpubatch.domain.base.validation import parse
from gpubatch.domain.base.wording import listed
from gpubatch.domain.job import lifecycle
from gpubatch.domain.job.job import PlannedJob, Status
from gpubatch.domain.job.record import MAX_RETRIES, JobRecord, TriggerRecord
from gpubatch.domain.job.retries import older_revision_warnings, params_for_latest
from gpubatch.domain.launch.batch_requests import job_definition
from gpubatch.domain.launch.growth import request_as_grown
from gpubatch.domain.workload.request import ResourceChanges, ResourceFields
from gpubatch.domain.workload.spec import Revision
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.advance import advance
from gpubatch.services.jobs.file_lists import files_of
from gpubatch.services.jobs.held import wake_waiting_jobs
from gpubatch.services.jobs.payloads import params_of
from gpubatch.services.jobs.step_requests import corrected_request
from gpubatch.services.jobs.submit import Submission, dry_run, submit

T = TypeVar("T")


def cancel(backend: Backend, record: JobRecord) -> JobRecord:
    """A job that has ended stays as it is."""
    if record.status.ended:
        return record
    record = backend.change(record, lambda latest: lifecycle.cancel(latest, backend.now()))
    with backend.best_effort("finish the cancel", job_id=record.id):
        record = advance(backend, record)
    if record.settled:
        wake_waiting_jobs(backend, record)
    return record


def retry(
    backend: Backend, old: JobRecord, changes: Any, owner: str, key: str, submitted_by: str | None = None
) -> JobRecord:
    """A new job, of the same request, that starts from the old one's checkpoint.

    It runs the same revision, or with `latest` the current one.
    """
    submission = replace(_retry_of(backend, old, changes, owner, key, dry=False), submitted_by=submitted_by)
    new = _as_grown(partial(submit, backend), submission, old, changes)
    backend.change(old, lambda latest: lifecycle.add_retry(latest, new.id))
    return new


def plan_retry(backend: Backend, old: JobRecord, changes: Any, owner: str) -> PlannedJob:
    """The dry run of `retry`."""
    submission = _retry_of(backend, old, changes, owner, backend.runtime.token(), dry=True)
    return _as_grown(partial(dry_run, backend), submission, old, changes)


def _retry_of(
    backend: Backend, old: JobRecord, changes: Any, owner: str, key: str, *, dry: bool
) -> Submission:
    asked = parse(ResourceChanges, changes)
    if not asked.latest and (misplaced := [name for name in ("params", "revision") if getattr(asked, name)]):
        raise Invalid(FieldError(name, "can be given only with `latest: true`") for name in misplaced)
    if not old.status.ended:
        raise Conflict(f"Job {old.id} is still {old.status}. Wait for it to end, or cancel it, then retry.")
    if len(old.retries) >= MAX_RETRIES:
        raise Conflict(
            f"Job {old.id} has been retried {MAX_RETRIES} times. Retry {old.retried_by}, the latest, instead."
        )
    current = backend.current_revision(old.workload)
    again = corrected_request(backend, old, current.workload, asked.params) or _request_again(backend, old)
    body = again | {name: value for name, value in changes.items() if name in ResourceFields.model_fields}
    if asked.latest:
        params, warnings = params_for_latest(old, body["params"], asked.params, current)
        revision, body = current, body | {"params": params, "revision": asked.revision}
    elif old.status is Status.REJECTED:
        # It was never accepted with any revision, and the fault may be fixed in the current one.
        revision, warnings = current, []
    else:
        revision = backend.revision_of(old) if dry else _original_revision(backend, old, current)
        warnings = older_revision_warnings(backend.stack, old, revision, current)
        # The same revision has the same defaults. Leaving them out lets a later `latest` take new ones.
        body["params"] = old.given(body["params"])
    return Submission(
        key=["retry", owner, old.id, key],
        body=body,
        compared=changes,
        trigger=TriggerRecord(type="api", version_id=old.trigger.version_id),
        owner=owner,
        revision=revision,
        retry_of=old,
        files=files_of(backend, old),
        warnings=warnings,
    )


def _as_grown(send: Callable[[Submission], T], submission: Submission, old: JobRecord, changes: Any) -> T:
    """A job that grew would run out of memory again at its first size."""
    revision = None if changes.get("latest") else submission.revision
    grown = request_as_grown(old, revision.workload) if revision else None
    size = grown.model_dump(mode="json", include={"gpu", "memory"} - set(changes)) if grown else {}
    if not size:
        return send(submission)

    def noted(size: dict[str, Any], note: str) -> T:
        warnings = [*submission.warnings, note]
        return send(replace(submission, body=submission.body | size, warnings=warnings))

    try:
        return noted(
            size, f"Job {old.id} grew, so this retry starts with the {listed(size)} that it reached."
        )
    except Refused as refused:
        return noted({}, f"This retry can't start at the size that job {old.id} grew to. {refused}")


def _request_again(backend: Backend, old: JobRecord) -> dict[str, Any]:
    if old.rejected_request is None:
        raise Conflict(f"The request of job {old.id} was too large or malformed to keep. Submit it again.")
    known: dict[str, Any] = {"params": params_of(backend, old), "input": old.input_uri}
    same_workload = {"workload": old.workload, "revision": None}
    if old.terms is None:
        return known | old.rejected_request | same_workload
    request = old.terms.request.model_dump(mode="json", exclude_none=True)
    if given := old.terms.request.inputs:  # The record's may have followed a dependency's retry.
        known["inputs"] = {name: old.inputs.get(name, uri) for name, uri in given.items()}
    return request | known | same_workload | {"depends_on": old.depends_on, "labels": old.labels}


def _original_revision(backend: Backend, old: JobRecord, current: Revision) -> Revision:
    """The old job's revision, with a job definition that will last as long as the retry does."""
    revision = backend.revision_of(old)
    if revision.definition == current.definition:
        return revision
    definition = backend.batch.register(
        job_definition(backend.stack, revision.workload, revision.image_digests)
    )
    backend.notes.put(RetiredDefinition(definition=definition, at=backend.now()))
    return revision.but(definition=definition)
