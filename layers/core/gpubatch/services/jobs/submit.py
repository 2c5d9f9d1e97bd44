"""One trigger makes one job. An upload, a POST and a schedule all come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpubatch.domain.base.causes import Diagnosis
from gpubatch.domain.base.errors import Conflict, FieldError, Invalid, NotFound, Refused
from gpubatch.domain.base.hashing import digest
from gpubatch.domain.base.model import unknown_fields
from gpubatch.domain.base.validation import json_bytes
from gpubatch.domain.base.wording import listed
from gpubatch.domain.job import holds, lifecycle, moves
from gpubatch.domain.job.inputs import InputFile
from gpubatch.domain.job.job import PlannedJob, Status, to_datetime
from gpubatch.domain.job.money import month_of
from gpubatch.domain.job.presenting import to_api_job
from gpubatch.domain.job.record import JobRecord, SourceRecord, Terms, TriggerRecord
from gpubatch.domain.launch.cache import may_save
from gpubatch.domain.launch.plan import (
    cost_of,
    limit_warnings,
    name_in,
    need_of,
    parse_request,
    places_of,
    plan_work,
    with_rejected_request,
)
from gpubatch.domain.launch.room import check_room
from gpubatch.domain.placement.placement import Choice, QuotaTooLow, fallback_among
from gpubatch.domain.workload.spec import RequestSpec, Revision
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.admit import past_shortages
from gpubatch.services.jobs.advance import start
from gpubatch.services.jobs.file_lists import with_files
from gpubatch.services.jobs.inputs import check_inputs
from gpubatch.services.jobs.pace import BURST_SECONDS
from gpubatch.services.jobs.payloads import with_source
from gpubatch.services.jobs.resuming import checkpoints_to_resume

MAX_INLINE_COMMAND_BYTES = 1024  # a record is written whole at each change of status
NOT_ACCEPTABLE = (Invalid, Refused, NotFound, Conflict)


@dataclass(frozen=True)
class Submission:
    """A request for a job, not yet validated, and where it came from."""

    key: list[str]  # the same for each delivery of one trigger, and for nothing else
    body: Any
    trigger: TriggerRecord
    owner: str | None = None  # by default, whoever applied the workload
    revision: Revision | None = None  # by default, the current one
    submitted_by: str | None = None  # the person, if there is one
    retry_of: JobRecord | None = None
    follows: JobRecord | None = None  # the job whose success it comes from
    cancelled: bool = False  # its pipeline was cancelled first, so it is only recorded
    compared: Any = None  # what the caller sent, where that is not the whole body
    warnings: Sequence[str] = ()
    files: Sequence[InputFile] = ()  # of a batch or a retry, in place of the body's
    files_bytes: int = 0  # what those hold, where that is known
    refusal: str | None = None  # why it can't run, where its trigger knows that already

    @property
    def job_id(self) -> str:
        return digest(self.key)

    @property
    def request_hash(self) -> str:
        """Only a caller can send two different requests under one key."""
        return digest(self.body if self.compared is None else self.compared) if self.has_caller else ""

    @property
    def has_caller(self) -> bool:
        return self.trigger.type == "api"


def submit(backend: Backend, submission: Submission) -> JobRecord:
    """Records the job, and launches it at once if nothing holds it."""
    try:
        record, _ = _accept(backend, submission)
    except NOT_ACCEPTABLE as error:
        if not submission.has_caller:
            record = _rejected(backend, submission, error)
        elif earlier := backend.jobs.get(submission.job_id):
            # The workload or the input may have changed since, but a repeated request must get the first answer.
            return _same_request(submission, earlier)
        else:
            raise
    if submission.cancelled:
        record = lifecycle.cancel(record, backend.now())
    return _same_request(submission, start(backend, record))


def dry_run(backend: Backend, submission: Submission) -> PlannedJob:
    record, choice = _accept(backend, submission, dry=True)
    record = past_shortages(backend, record)
    if record.cost and backend.stack.monthly_budget_usd:
        committed = sum(backend.ledger.budget(month_of(backend.now())))
        record = record.with_warnings(*holds.budget_warnings(backend.stack, record.cost.max_usd, committed))
    fields = dict(to_api_job(with_source(backend, record), backend.now()))
    places = record.places or [record.placed]
    most = max(moves.max_usd_at(record, place) for place in places)
    return PlannedJob(
        **fields,
        fallback=fallback_among(places),
        places=places,
        max_usd_after_moves=most if record.cost and most > record.cost.max_usd else None,
        passed_over=choice.passed_over,
    )


def _accept(backend: Backend, submission: Submission, *, dry: bool = False) -> tuple[JobRecord, Choice]:
    if submission.refusal:
        raise Conflict(submission.refusal)
    revision = submission.revision or backend.revision_to_run(name_in(submission.body))
    workload = revision.workload
    request, params = parse_request(
        submission.body, backend.stack, workload, [file.path for file in submission.files]
    )
    files = submission.files or [InputFile(path=path) for path in dict.fromkeys(request.files or [])]
    request = request.but(files=None)
    if request.revision not in (None, revision.number):
        raise Conflict(f"{workload.name} is now at revision {revision.number}, not {request.revision}.")
    _check_dependencies(backend, request)
    retried = submission.retry_of
    resume_from = (
        retried.resumable if retried and retried.terms else checkpoints_to_resume(backend, request, workload)
    )
    checked = check_inputs(backend, workload, request, submission.trigger, files, dry=dry)
    request, warnings = checked.request, checked.warnings
    if unknown := list(unknown_fields(workload)):
        warnings.append(f"Ignored, since only a later release knows them: the workload's {listed(unknown)}.")
    work = plan_work(backend.stack, workload, request, params, submission.job_id, checked.named)

    held_by: Diagnosis | None = None
    try:
        choice = backend.placer.place(
            need_of(workload, request), fresh_within=0 if submission.has_caller else BURST_SECONDS
        )
    except QuotaTooLow as low:
        if submission.has_caller:
            raise
        choice, held_by = low.choice, low.diagnosis  # it has no caller to refuse, so it waits
    sizes = checked.sizes | ({"input": submission.files_bytes} if submission.files_bytes else {})
    warnings += check_room(backend.stack, sizes, choice.placement, choice.places)
    timeout, source = request.timeout or workload.timeout, SourceRecord.of(revision, request)
    record = _new_record(backend, submission, workload.name, revision).but(
        source=source if json_bytes(source.command) <= MAX_INLINE_COMMAND_BYTES else None,
        group=request.group,
        labels=request.labels or {},
        params=params,
        input_uri=request.input,
        inputs=checked.named,
        output_uri=work.output.uri,
        depends_on=list(dict.fromkeys(request.depends_on)),
        placement=choice.placement,
        places=places_of(choice, workload, timeout),
        queues=[backend.stack.queue(choice.placement)],
        cost=cost_of(choice, workload, timeout),
        awaits_quota=held_by is not None,
        terms=Terms(
            request=request.but(labels=None),
            definition=revision.definition,
            timeout_seconds=timeout,
            retries=workload.retries,
            max_concurrent=workload.max_concurrent,
            max_cost_usd=workload.max_cost_usd,
            resume_from=resume_from,
            cache_token=backend.runtime.token() if may_save(workload, request) else None,
            defaulted=[name for name in params if name not in submission.body.get("params", {})],
        ),
    )
    record = with_files(backend, record, files, dry=dry)
    record = record.with_status(Status.QUEUED, backend.now())
    record = record.with_warnings(
        *submission.warnings,
        *warnings,
        *choice.warnings,
        *limit_warnings(choice, workload),
        *(f"Not checked: {one}" for one in choice.not_checked),
    )
    return (lifecycle.hold(record, held_by, backend.now()) if held_by else record), choice


def _check_dependencies(backend: Backend, request: RequestSpec) -> None:
    found = backend.runtime.each(backend.jobs.get, request.depends_on)
    if missing := [position for position, parent in enumerate(found) if parent is None]:
        raise Invalid(FieldError(f"depends_on.{position}", "is not the id of a job") for position in missing)


def _new_record(
    backend: Backend, submission: Submission, workload: str, revision: Revision | None
) -> JobRecord:
    earlier = submission.retry_of or submission.follows
    return JobRecord(
        id=submission.job_id,
        workload=workload,
        revision=revision.number if revision else None,
        owner=submission.owner or (revision.applied_by if revision else "unknown"),
        submitted_by=submission.submitted_by,
        trigger=submission.trigger,
        retry_of=submission.retry_of.id if submission.retry_of else None,
        pipeline=earlier.pipeline_id if earlier else None,
        follows=submission.follows.id if submission.follows else earlier.follows if earlier else None,
        status=Status.QUEUED,
        created_at=to_datetime(backend.now()),
        request_hash=submission.request_hash,
        notify=revision.workload.notify if revision else None,
        webhook_on=revision.workload.webhook.outcomes if revision and revision.workload.webhook else None,
    )


def _rejected(backend: Backend, submission: Submission, error: Exception) -> JobRecord:
    """Keeps what was asked for, so that a retry can try it again once the fault is fixed."""
    try:
        name = name_in(submission.body)
    except Invalid:
        name = "unknown"
    record = _new_record(backend, submission, name, submission.revision or backend.workloads.latest(name)[1])
    record = with_rejected_request(record, submission.body)
    record = with_files(backend, record, submission.files)
    why = error.diagnosis if isinstance(error, Refused) else None
    return lifecycle.finish(record, Status.REJECTED, backend.now(), str(error), why)


def _same_request(submission: Submission, earlier: JobRecord) -> JobRecord:
    if earlier.request_hash != submission.request_hash:
        raise Invalid.at(
            "Idempotency-Key", f"was used for job {earlier.id}, with another body; send a new key"
        )
    return earlier
