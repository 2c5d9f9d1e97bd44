"""Makes the request for a step of a pipeline, from its `after` trigger and the job before it."""

from collections.abc import Collection
from typing import Any

from gpubatch.domain.base.errors import CallFailed, Invalid
from gpubatch.domain.base.locations import Location
from gpubatch.domain.job.people import submitter_of
from gpubatch.domain.job.record import JobRecord, TriggerRecord
from gpubatch.domain.triggers.after import params_after
from gpubatch.domain.workload.placeholder_rules import uses_input
from gpubatch.domain.workload.spec import WorkloadSpec
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.payloads import with_payloads
from gpubatch.services.jobs.submit import Submission, submit

# Released clients refuse a new `type`. A schedule is the nearest: it has no caller and no uploaded object.
TRIGGER = TriggerRecord(type="schedule", source="after")


def submit_step(backend: Backend, before: JobRecord, name: str, key: list[str], *, cancelled: bool) -> None:
    """`before` is the job that succeeded, with its payloads."""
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
    submission = Submission(
        key=key,
        body=_request(before, name, params, source),
        trigger=TRIGGER,
        revision=revision,
        follows=before,
        submitted_by=submitter_of(before),
        warnings=[] if source else [f"Job {before.id} wrote no outputs, so this one has no input."],
        refusal=refusal,
        cancelled=cancelled,
    )
    submit(backend, submission)


def corrected_request(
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


def _request(before: JobRecord, name: str, params: dict[str, Any], source: str | None) -> dict[str, Any]:
    request = {"workload": name, "params": params, "labels": before.labels}
    return request | {"input": source} if source else request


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
