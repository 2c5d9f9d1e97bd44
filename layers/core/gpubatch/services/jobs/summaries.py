"""Finds the runner's summary of a job: its progress and its last metrics."""

from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.metrics import MAX_SUMMARY_BYTES, Summary, parse_summary, summary_of
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.job.report import Report
from gpubatch.services.backend import Backend


def read_summary(backend: Backend, record: JobRecord) -> Summary:
    return parse_summary(backend.storage.read(backend.stack.summary(record.id), MAX_SUMMARY_BYTES))


def last_summary(backend: Backend, record: JobRecord, job: BatchJob, report: Report | None) -> Summary:
    """The report has it, unless the last attempt was killed or never reached its command.

    `report` is None for a workload with `runner: false`.
    """
    if report is None:
        return Summary()
    if report.summary is not None or job.status == "SUCCEEDED":
        return summary_of(report.summary)
    started = record.started_at or any(attempt.started_at for attempt in job.attempts)
    return read_summary(backend, record) if started else Summary()
