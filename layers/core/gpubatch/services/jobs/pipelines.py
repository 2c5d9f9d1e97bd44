"""Finds and cancels the jobs of a pipeline. Their records name each other, so no index is involved and nothing lags."""

from gpubatch.domain.job.record import JobRecord
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.control import cancel
from gpubatch.services.jobs.next_steps import start_next_steps


def pipeline_records(backend: Backend, member: JobRecord) -> list[JobRecord]:
    """From any of its jobs, as just read. Those that have expired are left out."""
    records, wave, asked = [member], [member], {member.id}
    while wave:
        linked = (
            one for job in wave for one in [job.pipeline, job.follows, *job.relatives, *job.followed_by]
        )
        ids = [one for one in dict.fromkeys(linked) if one and one not in asked]
        asked.update(ids)
        wave = [job for job in backend.load_many(ids) if job.pipeline_id == member.pipeline_id]
        records += wave
    return records


def cancel_pipeline(backend: Backend, member: JobRecord) -> JobRecord:
    """Goes on until no job is left that could run or start another. Gives `member` as it is then."""

    def stop(record: JobRecord) -> None:
        start_next_steps(backend, cancel(backend, record), cancelled=True)

    while active := [job for job in pipeline_records(backend, member) if _is_active(job)]:
        backend.runtime.each(stop, active)
        member = backend.load(member.id)
    return member


def _is_active(record: JobRecord) -> bool:
    return bool(record.to_start) or not (record.status.ended or record.cancel_requested)
