"""Works out where a finished job's time went, and what would help when most of it was not the command."""

from collections.abc import Iterator

from gpubatch.domain.base.units import format_duration
from gpubatch.domain.hardware.resources import Market
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.job.report import Report
from gpubatch.domain.job.time_spent import RunnerSeconds, TimeSpent
from gpubatch.domain.workload.registries import is_in_ecr
from gpubatch.domain.workload.spec import WorkloadSpec

NOTABLE_SECONDS = 10
NOTABLE_SHARE = 0.15  # of the time that was not the command
BOOT_SECONDS = 600  # A longer wait was for capacity, and not for a new host to start.


def time_spent(record: JobRecord, job: BatchJob, report: Report, workload: WorkloadSpec) -> TimeSpent | None:
    """None if the last attempt never started, or if its runner did not say how it spent the time."""
    started, stopped = job.last.started_at, job.last.stopped_at
    if not (started and stopped) or (workload.runner and report.seconds is None):
        return None
    earlier = [
        *(
            (one.started_at.timestamp(), one.stopped_at.timestamp())
            for one in record.attempts
            if one.batch_job_id != job.id and one.started_at and one.stopped_at
        ),
        *((one.started_at, one.stopped_at) for one in job.attempts[:-1] if one.started_at and one.stopped_at),
    ]
    created = record.created_at.timestamp()
    free_at = max(
        [created, *(end for _, end in earlier), *(one.stopped_at or 0 for one in job.attempts[:-1])]
    )
    # Batch keeps no time for STARTING, so it is known only if that event came before the next.
    pulling = started - next(
        (at for at in _times(record, Status.STARTING) if free_at <= at < started), started
    )
    lost = sum(end - start for start, end in earlier)
    ran = stopped - started
    seconds = (report.seconds or RunnerSeconds(command=max(0, ran))).model_dump()
    seconds["fetching"] += max(0, ran - sum(seconds.values()))  # The runner can't time its own start.
    seconds |= {"waiting": started - created - lost - pulling, "earlier_attempts": lost, "pulling": pulling}
    spent = TimeSpent(**{phase: round(max(0, value), 2) for phase, value in seconds.items()})
    # A command that failed early says nothing about how long the work takes.
    if job.status != "SUCCEEDED":
        return spent
    advice = list(_advice(spent, record, workload, filled_cache=report.cache is not None))
    if advice and record.trigger.type == "upload" and not record.trigger.files:
        advice.append("With `batch` in the upload trigger, many files share one job's start.")
    return spent.but(advice=advice)


def _times(record: JobRecord, status: Status) -> list[float]:
    return [entry.at.timestamp() for entry in record.history if entry.status is status]


def _advice(
    spent: TimeSpent, record: JobRecord, workload: WorkloadSpec, *, filled_cache: bool
) -> Iterator[str]:
    """A job that filled the cache has already made the next one's setup and saving shorter."""
    created = record.created_at.timestamp()
    # A hold, as for a dependency or `max_concurrent`, is what the user asked for.
    for_host = spent.waiting - (min(_times(record, Status.SUBMITTED), default=created) - created)
    phases = [
        (for_host, "Waiting for a host", _for_waiting(for_host, record, workload)),
        (spent.pulling, "Pulling the image", _for_pulling(workload)),
        (spent.fetching, "Fetching", _for_fetching(record, workload)),
        (spent.setup, "Setup", None if filled_cache else _for_setup(workload)),
        (spent.gpu_check, "The GPU check", "Once it gives no warning, `check_gpu: false` skips it."),
        (
            spent.saving,
            "Saving",
            None if filled_cache else "Write fewer files, or write them earlier, to be sent as it runs.",
        ),
    ]
    overhead = sum(seconds for seconds, _, _ in phases)
    if overhead <= spent.command + spent.earlier_attempts:
        return
    for seconds, what, fix in sorted(phases, key=lambda phase: -phase[0]):
        if fix and seconds >= max(NOTABLE_SECONDS, overhead * NOTABLE_SHARE):
            yield f"{what} took {format_duration(seconds)}. {fix}"


def _for_waiting(seconds: float, record: JobRecord, workload: WorkloadSpec) -> str | None:
    request = record.accepted.request
    if seconds < BOOT_SECONDS:
        return "A job that follows another within the stack's KeepWarmMinutes needs no new host."
    if (request.market or workload.market) is Market.SPOT:
        return "`market: spot-first` moves to On-Demand when Spot has none."
    if len((request.gpu or workload.gpu).models) == 1:
        return "Name more models in `gpu`, so that it can take whichever is free."
    return None


def _for_pulling(workload: WorkloadSpec) -> str:
    if is_in_ecr(workload.image):
        return "A smaller image would start sooner."
    return "A smaller image, or a copy in ECR in the stack's Region, would start sooner."


def _for_fetching(record: JobRecord, workload: WorkloadSpec) -> str | None:
    if not (record.input_uri or workload.inputs or record.accepted.request.inputs):
        return None
    mount = (
        "" if workload.mounts or record.trigger.type == "upload" else ", or read them in place with `mounts`"
    )
    return f"Give it only the files that it reads, packed in a few large ones{mount}."


def _for_setup(workload: WorkloadSpec) -> str | None:
    if not workload.cache:
        return "`cache: true` keeps what it installs for later jobs."
    return "An image of your own would do that work once."
