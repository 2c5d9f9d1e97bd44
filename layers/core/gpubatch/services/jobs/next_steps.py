"""Starts the jobs that follow a success.

The write that records the success also names them, and keeps the job live until they exist. So whatever dies in
between, the watchdog starts the same ones.
"""

from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.base.hashing import digest
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.record import JobRecord
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.advance import advance
from gpubatch.services.jobs.payloads import with_payloads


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
    # Imported here, so that the end of a job that nothing follows does not load all that a submission needs.
    from gpubatch.services.jobs.step_requests import submit_step

    before, cancelled = with_payloads(backend, record), cancelled or record.cancel_requested

    def start(name: str) -> None:
        submit_step(backend, before, name, key=_key(before, name), cancelled=cancelled)

    errors = dict(zip(record.to_start, backend.try_each(start, record.to_start), strict=True))

    def started(latest: JobRecord) -> JobRecord:
        left = [name for name in latest.to_start if errors[name]]
        return latest if left == latest.to_start else latest.but(to_start=left)

    record = backend.change(record, started)
    if error := next(filter(None, errors.values()), None):
        raise error
    return record


def _key(before: JobRecord, name: str) -> list[str]:
    return ["after", name, before.id]
