"""A job's attempts: those that Batch has made, and how many it may still make."""

from gpubatch.domain.base.validation import clipped
from gpubatch.domain.hardware.resources import Market
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.job import to_datetime
from gpubatch.domain.job.record import AttemptRecord, JobRecord

SPOT_INTERRUPTIONS = 2  # after this many, spot-first moves to On-Demand


def with_attempts(record: JobRecord, job: BatchJob) -> JobRecord:
    """Replaces the record's attempts of this Batch job with those that Batch lists now."""
    attempts = [attempt for attempt in record.attempts if attempt.batch_job_id != job.id]
    seen = list(job.attempts)
    if job.status == "RUNNING":
        seen.append(job.current.but(stopped_at=None, status_reason=None))
    placement = record.placed
    for one in seen:
        reason = "; ".join(filter(None, [one.status_reason, one.main.reason]))
        earlier = record.attempts[len(attempts)] if len(attempts) < len(record.attempts) else None
        attempts.append(
            AttemptRecord(
                **(earlier.model_extra or {} if earlier else {}),  # what a later release added
                number=len(attempts) + 1,
                batch_job_id=job.id,
                instance_type=placement.instance_type,
                market=placement.market,
                hourly_usd=placement.hourly_usd,
                on_demand_usd=placement.on_demand_usd,
                started_at=to_datetime(one.started_at) if one.started_at else None,
                stopped_at=to_datetime(one.stopped_at) if one.stopped_at else None,
                exit_code=one.main.exit_code if one.stopped_at else None,
                reason=clipped(reason) or None,
                interrupted=one.lost_host,
                log_streams={each.name: each.log_stream for each in one.containers if each.log_stream},
            )
        )
    started = next((attempt.started_at for attempt in attempts if attempt.started_at), None)
    return record.but(attempts=attempts, started_at=started)


def why_retried(attempts: list[AttemptRecord], job: BatchJob) -> str:
    ended = [attempt for attempt in attempts if attempt.batch_job_id == job.id][len(job.attempts) - 1]
    what = "lost its host" if ended.interrupted else "could not start"
    return f"Attempt {ended.number} {what} ({ended.reason}). Trying again."


def interruptions(record: JobRecord) -> int:
    return sum(attempt.interrupted and attempt.market is Market.SPOT for attempt in record.attempts)


def attempts_left(record: JobRecord) -> int:
    """For a job that is about to be launched."""
    return max(1, 1 + record.accepted.retries - len(record.attempts))


def attempts_to_allow(record: JobRecord) -> int:
    """For the next Batch job. Batch retries on the same queue only, so it must give up when it is time to move."""
    left = attempts_left(record)
    if record.can_leave_spot:
        left = min(left, SPOT_INTERRUPTIONS - interruptions(record))
    return max(1, left)
