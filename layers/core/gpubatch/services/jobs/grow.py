"""Finds a larger host for a job that ran out of memory."""

from functools import partial

from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.diagnosis.failures.log_ending import read_ending
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.lifecycle import JobOutcome
from gpubatch.domain.job.out_of_memory import failed_allocation_mib
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.launch.growth import CannotGrow, Growth, ceiling_of, check_allocation, next_size
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.pace import BURST_SECONDS


def find_growth(
    backend: Backend, record: JobRecord, job: BatchJob, outcome: JobOutcome
) -> tuple[Growth | None, JobOutcome]:
    """The larger size, if the job is to grow. If a limit stops it, the outcome's diagnosis names that limit."""
    if not outcome.ran_out_of or record.cancel_requested:
        return None, outcome
    kind, workload = outcome.ran_out_of, backend.revision_of(record).workload
    if not ceiling_of(workload, kind):
        return None, outcome
    place = partial(backend.placer.place, fresh_within=BURST_SECONDS)
    try:
        check_allocation(workload, kind, failed_allocation_mib(kind, _last_exception(backend, job)))
        return next_size(record, job, workload, kind, place), outcome
    except CannotGrow as limit:
        return None, stopped_by(limit, outcome)


def _last_exception(backend: Backend, job: BatchJob) -> str | None:
    """It only helps to rule out a hopeless attempt, so a log that can't be read is no error."""
    stream = job.last.main.log_stream
    try:
        return read_ending(backend.logs.tail(stream)).exception if stream else None
    except CallFailed:
        return None


def stopped_by(limit: CannotGrow, outcome: JobOutcome) -> JobOutcome:
    return outcome.but(diagnosis=outcome.diagnosis and limit.added_to(outcome.diagnosis))
