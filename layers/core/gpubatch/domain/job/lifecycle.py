"""The changes to a job's record, from its admission to its end. Relaunches are in `moves.py`.

Each takes the record as last read and returns the next, or the same one if the change no longer applies.
The caller writes it on condition that the record is still as read, so each must be safe to apply again.
"""

from typing import Any

from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.model import Value
from gpubatch.domain.base.validation import clipped
from gpubatch.domain.job.attempts import why_retried, with_attempts
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.job import Status, to_datetime
from gpubatch.domain.job.metrics import Progress, Reading
from gpubatch.domain.job.out_of_memory import MemoryKind
from gpubatch.domain.job.record import JobRecord, Lease, split_batch_name
from gpubatch.domain.job.report import GpuUse
from gpubatch.domain.job.time_spent import TimeSpent

# Batch hands these texts back as the job's status reason, which is its only mark of who cancelled it. Live jobs carry
# them through an upgrade, so they are identifiers, and must never be reworded.
CANCEL_REASON = "gpubatch: cancelled by request"
STRAY_REASON = "gpubatch: a duplicate, or a job that was cancelled as it was submitted"

MAX_REFUSALS = 3
REFUSAL_PAUSE_SECONDS = 20  # a new role or job definition can take some seconds to be known everywhere
STRAY_SECONDS = 15 * 60

_RANK = {"SUBMITTED": 0, "PENDING": 1, "RUNNABLE": 2, "STARTING": 3, "RUNNING": 4}


class JobOutcome(Value):
    """What was found out about a Batch job that has ended."""

    diagnosis: Diagnosis | None = None
    result: Any = None
    result_key: str | None = None
    result_bytes: int = 0  # in S3
    warnings: list[str] = []
    gpu_use: GpuUse | None = None
    time_spent: TimeSpent | None = None
    progress: Progress | None = None
    last_metrics: dict[str, Reading] = {}
    ran_out_of: MemoryKind | None = None  # only where that is sure
    lacks_python3: bool = False  # so neither the runner nor the command was started
    failed_start: str | None = None  # why a sidecar kept the command from starting, if that may pass


def hold(record: JobRecord, why: Diagnosis, now: float) -> JobRecord:
    if record.admitted or record.status.ended or why.says_the_same_as(record.diagnosis):
        return record
    return record.with_status(Status.QUEUED, now, why.summary).but(diagnosis=why, reason=why.summary)


def follow(record: JobRecord, parent: JobRecord, stand_in: JobRecord, now: float) -> JobRecord:
    """Makes a held job wait for another try of its dependency, and read that one's outputs."""
    if record.admitted or record.status.ended or parent.id not in record.depends_on:
        return record

    def moved(uri: str) -> str:
        old, new = parent.output_uri, stand_in.output_uri
        return new + uri.removeprefix(old) if old and new and uri.startswith(old) else uri

    source = record.input_uri and moved(record.input_uri)
    inputs = {name: moved(uri) for name, uri in record.inputs.items()}
    depends_on = dict.fromkeys(stand_in.id if one == parent.id else one for one in record.depends_on)
    note = f"Job {parent.id} is {parent.status}, so this one depends on {stand_in.id}, another try of it."
    return record.with_status(Status.QUEUED, now, note).but(
        depends_on=list(depends_on), input_uri=source, inputs=inputs
    )


def add_retry(record: JobRecord, retry_id: str) -> JobRecord:
    known = list(dict.fromkeys(filter(None, [*record.retries, record.retried_by])))
    return record if retry_id in known else record.but(retries=[*known, retry_id], retried_by=retry_id)


def admit(record: JobRecord, now: float) -> JobRecord:
    if record.admitted or record.status.ended:
        return record
    if record.diagnosis:
        record = record.with_status(Status.QUEUED, now, "No longer held.")
    return record.but(admitted=True, diagnosis=None, reason=None, waiting_since=now)


def claim(record: JobRecord, token: str, now: float) -> JobRecord:
    """Takes the right to call SubmitJob."""
    launch = record.launch
    if record.status is not Status.QUEUED or not record.admitted or launch.not_before > now:
        return record
    lease = Lease.take(launch.lease, token, now)
    if lease is None or lease is launch.lease:
        return record
    if launch.tries:
        record = record.but(strays_until=now + STRAY_SECONDS)
    return record.but(launch=launch.but(lease=lease, tries=launch.tries + 1))


def holds_claim(record: JobRecord, token: str) -> bool:
    return (
        record.status is Status.QUEUED
        and record.launch.lease is not None
        and record.launch.lease.token == token
    )


def give_up_claim(record: JobRecord, token: str, reason: str, now: float, *, refused: bool) -> JobRecord:
    """For a claim that made no Batch job. A throttle only delays the job, but repeated refusals fail it."""
    if not holds_claim(record, token):
        return record
    launch = record.launch.but(lease=None, tries=record.launch.tries - 1)
    if not refused:
        return record.but(launch=launch, reason=clipped(reason))
    launch = launch.but(refusals=launch.refusals + 1, not_before=now + REFUSAL_PAUSE_SECONDS)
    record = record.but(launch=launch, reason=clipped(reason))
    if launch.refusals < MAX_REFUSALS:
        return record
    why = Diagnosis(
        cause=Cause.UNKNOWN,
        summary="AWS refused to take the job, so it never started.",
        evidence=[clipped(reason)],
        fix="Fix what the message names. Deploy and apply again if the stack was changed by hand, then retry.",
    )
    return finish(record, Status.FAILED, now, reason, why)


def bind(record: JobRecord, batch_name: str, batch_job_id: str, now: float) -> JobRecord:
    """Ties the record to this Batch job. The launcher, a look-up and an event may each try; the first wins."""
    if record.status is not Status.QUEUED or batch_name != record.batch_name:
        return record
    return record.with_status(Status.SUBMITTED, now).but(
        batch_job_id=batch_job_id, reason=None, diagnosis=None, launch=record.launch.but(lease=None)
    )


def is_stray(record: JobRecord, batch_name: str, batch_job_id: str) -> bool:
    _, n = split_batch_name(batch_name) or ("", record.launch.n + 1)
    if n != record.launch.n:
        return n < record.launch.n
    return record.status is not Status.QUEUED and batch_job_id != record.batch_job_id


def progress(job: BatchJob) -> tuple[int, int]:
    """Batch's events have no sequence number. A retry goes back to RUNNABLE, but with one more attempt ended."""
    return len(job.attempts), _RANK.get(job.status, -1)


def is_newer(record: JobRecord, job: BatchJob) -> bool:
    if record.status.ended or job.id != record.batch_job_id:
        return False
    return job.ended or (job.status in _RANK and progress(job) > record.launch.seen)


def observe(record: JobRecord, job: BatchJob, now: float) -> JobRecord:
    """Applies what Batch says of a job that has not ended."""
    if not is_newer(record, job):
        return record
    status = Status(job.status)
    retried = len(job.attempts) > record.launch.seen[0]
    record = with_attempts(record, job)
    if retried:
        since = job.attempts[-1].stopped_at or now  # the event of that attempt's end may have been lost
        record = record.with_status(Status.RUNNABLE, since, why_retried(record.attempts, job))
        record = record.but(waiting_since=since)
    if status is Status.RUNNING:
        record = record.with_status(status, job.current.started_at or now)
    elif not (retried and status is Status.RUNNABLE):
        record = record.with_status(status, now)
    return record.but(
        launch=record.launch.but(seen=progress(job)),
        diagnosis=None,
        blocked_reason=None,
        waiting_since=None if status is Status.RUNNING else record.waiting_since or now,
    )


def block(record: JobRecord, job: BatchJob) -> JobRecord:
    """Keeps the reason in Batch's blocked-queue event."""
    reason = clipped(job.status_reason or "") or None
    waits = record.batch_job_id == job.id and record.status in (Status.SUBMITTED, Status.RUNNABLE)
    return record.but(blocked_reason=reason) if waits and record.blocked_reason != reason else record


def conclude(record: JobRecord, job: BatchJob, outcome: JobOutcome, now: float) -> JobRecord:
    """Applies the end of the Batch job."""
    if not is_newer(record, job):
        return record
    last = job.last
    record = with_attempts(record, job).with_warnings(*outcome.warnings)
    if last.started_at and record.launch.seen < (len(job.attempts) - 1, _RANK["RUNNING"]):
        record = record.with_status(Status.RUNNING, last.started_at)  # that event is late, or lost
    record = record.but(
        exit_code=last.main.exit_code,
        result=outcome.result,
        result_key=outcome.result_key,
        offloaded_bytes=(record.offloaded_bytes or 0) + outcome.result_bytes,
        gpu_use=outcome.gpu_use,
        time_spent=outcome.time_spent,
        progress=outcome.progress,
        last_metrics=outcome.last_metrics,
    )
    at = job.current.stopped_at or now
    if job.status == "SUCCEEDED" and outcome.diagnosis is None:
        return finish(record, Status.SUCCEEDED, at)  # even if a cancel was on its way
    if record.cancel_requested:
        return finish(record, Status.CANCELLED, at, "Cancelled by request.")
    reason = outcome.diagnosis.summary if outcome.diagnosis else job.status_reason
    return finish(record, Status.FAILED, at, reason, outcome.diagnosis)


def forget(record: JobRecord, batch_job_id: str, why: Diagnosis, now: float) -> JobRecord:
    """Batch no longer knows the job. Its last attempt is charged for no longer than it was allowed to run."""
    if record.status.ended or record.batch_job_id != batch_job_id:
        return record
    timeout = record.accepted.timeout_seconds
    attempts = [
        one.but(stopped_at=to_datetime(min(now, one.started_at.timestamp() + timeout)))
        if one.started_at and not one.stopped_at
        else one
        for one in record.attempts
    ]
    return finish(record.but(attempts=attempts), Status.FAILED, now, why.summary, why)


def cancel(record: JobRecord, now: float) -> JobRecord:
    if record.status.ended or record.cancel_requested:
        return record
    record = record.but(cancel_requested=True)
    if record.status is Status.QUEUED:
        return finish(record, Status.CANCELLED, now, "Cancelled by request.")
    return record.with_status(record.status, now, "Asked to cancel.")


def finish(
    record: JobRecord, status: Status, at: float, reason: str | None = None, why: Diagnosis | None = None
) -> JobRecord:
    if record.status.ended:
        return record
    if record.status is Status.QUEUED and record.launch.tries:
        record = record.but(strays_until=at + STRAY_SECONDS)  # a SubmitJob may be on its way
    return record.with_status(status, at, reason).but(
        reason=reason and clipped(reason),
        diagnosis=why,
        finished_at=max(to_datetime(at), record.created_at),
        waiting_since=None,
        blocked_reason=None,
    )
