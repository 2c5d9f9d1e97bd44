"""Records what Batch says about a job, whether an event brought it or the watchdog asked."""

from contextlib import suppress

from gpubatch.domain.base.causes import SIDECAR_FAILED
from gpubatch.domain.base.errors import CallFailed, Unreadable
from gpubatch.domain.base.validation import clipped
from gpubatch.domain.diagnosis.failures.advice import FailureContext
from gpubatch.domain.diagnosis.failures.explain import explain_failure, lacks_python3, success_warnings
from gpubatch.domain.diagnosis.failures.sidecars import explain_sidecar
from gpubatch.domain.job import lifecycle, moves
from gpubatch.domain.job.batch_job import BatchContainer, BatchJob
from gpubatch.domain.job.failed_starts import container_may_start_next_time
from gpubatch.domain.job.gpu_use import gpu_use_warnings
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.progress import without_estimate
from gpubatch.domain.job.record import JobRecord, split_batch_name
from gpubatch.domain.job.report import MAX_REPORT_BYTES, Report, parse_report
from gpubatch.domain.job.retries import with_retry_advice
from gpubatch.domain.job.time_advice import time_spent
from gpubatch.domain.launch import growth
from gpubatch.domain.launch.batch_requests import shared_memory
from gpubatch.domain.workload.spec import WorkloadSpec
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.caches import record_saved
from gpubatch.services.jobs.grow import find_growth, stopped_by
from gpubatch.services.jobs.held import wake_waiting_jobs
from gpubatch.services.jobs.manifests import work_of, write_manifest
from gpubatch.services.jobs.next_steps import advance_chain, followers_of, with_followers
from gpubatch.services.jobs.payloads import offload_to_s3
from gpubatch.services.jobs.reserving import NoRoom, change_within_budget
from gpubatch.services.jobs.short_runs import short_run_warnings
from gpubatch.services.jobs.strays import end_if_stray
from gpubatch.services.jobs.summaries import last_summary


def record_state_change(backend: Backend, job: BatchJob) -> None:
    with suppress(Unreadable):  # the watchdog alerts it, and sending the event again would not help
        record = record_named(backend, job)
        if record is None:
            return
        was_settled = record.settled
        record = observe(backend, record, job)
        if record.status is Status.QUEUED or record.status.ended:
            record = advance_chain(backend, record)
        if record.settled and not was_settled:
            wake_waiting_jobs(backend, record)


def record_named(backend: Backend, job: BatchJob) -> JobRecord | None:
    """None for a job that someone put in our queue by hand."""
    parts = split_batch_name(job.name)
    record = backend.jobs.get(parts[0]) if parts else None
    return record if record and job.queue in record.queues else None


def observe(backend: Backend, record: JobRecord, job: BatchJob) -> JobRecord:
    record = backend.change(record, lambda latest: lifecycle.bind(latest, job.name, job.id, backend.now()))
    end_if_stray(backend, record, job)
    if not lifecycle.is_newer(record, job):
        return record
    if not job.ended:
        # The launcher may have died before it wrote the manifest. The record leaves SUBMITTED only once there is one.
        if record.status is Status.SUBMITTED:
            write_manifest(backend, record, work_of(backend, record))
        return backend.change(record, lambda latest: lifecycle.observe(latest, job, backend.now()))

    # A job that is relaunched has no outcome yet, and one that is cancelled instead needs none.
    outcome = lifecycle.JobOutcome() if moves.will_relaunch(record, job) else _outcome(backend, record, job)

    larger, outcome = find_growth(backend, record, job, outcome)
    followers = followers_of(backend, record, job)

    def ended(latest: JobRecord, *, budget_has_room: bool = True) -> JobRecord:
        if moves.will_relaunch(latest, job):
            return moves.relaunch(backend.stack, latest, job, backend.now(), budget_has_room=budget_has_room)
        if moves.will_try_python(latest, job, outcome):
            return moves.try_python(latest, job, backend.now())
        if moves.will_start_again(latest, job, outcome):
            return moves.start_again(latest, job, outcome, backend.now())
        if larger and budget_has_room and growth.will_grow(latest, job):
            warned = latest.with_warnings(*outcome.warnings)
            return growth.grow(backend.stack, warned, job, larger, backend.now())
        concluded = lifecycle.conclude(latest, job, outcome, backend.now())
        return latest if concluded is latest else with_followers(concluded, followers)

    try:
        return change_within_budget(backend, record, ended)
    except NoRoom as no_room:
        if larger:
            outcome = stopped_by(growth.over_budget(no_room.why), outcome)
        return backend.change(record, lambda latest: ended(latest, budget_has_room=False))


def _outcome(backend: Backend, record: JobRecord, job: BatchJob) -> lifecycle.JobOutcome:
    workload = backend.revision_of(record).workload
    content = (
        backend.storage.read(backend.stack.report(record.id, job.id), MAX_REPORT_BYTES)
        if workload.runner
        else None
    )
    report = None if content is None else parse_report(content)
    if report and report.cache:
        record_saved(backend, record, report.cache)
    placement = record.placed
    succeeded = job.status == "SUCCEEDED"
    tail = (
        _log_tail(backend, record, job.last.main)
        if placement.count or not succeeded or report is None
        else None
    )
    # A report with a lower number is an earlier attempt's.
    last_report = report if report and report.attempt >= len(job.attempts) else Report()
    summary = last_summary(backend, record, job, last_report if workload.runner else None)
    context = FailureContext(
        stack=backend.stack.name,
        job_id=record.id,
        workload=record.workload,
        image=workload.image,
        gpu=placement.gpu,
        gpus=placement.count - sum(sidecar.gpu.count for sidecar in workload.sidecars),
        memory_mib=placement.memory_mib,
        shared_memory_mib=shared_memory(workload),
        timeout_seconds=record.accepted.timeout_seconds,
        seconds_left=summary.progress.eta_seconds if summary.progress else None,
        market=placement.market,
        disk_gib=backend.stack.disk_gib,
        variables=frozenset([*workload.env, *workload.secrets]),
        has_secrets=bool(workload.secrets),
        registry_login=bool(workload.registry_secret),
    )
    diagnosis = explain_failure(
        job, log_tail=tail, report=report, expects_report=workload.runner, context=context
    )
    if diagnosis and diagnosis.code == SIDECAR_FAILED and report:
        sidecar = next((one for one in workload.sidecars if one.name == report.failed_sidecar), None)
        container = next((one for one in job.last.containers if one.name == report.failed_sidecar), None)
        if sidecar and container:
            its_tail = _log_tail(backend, record, container)
            diagnosis = explain_sidecar(diagnosis, job, container, sidecar, its_tail, context)
    ran_out_of = growth.sure_lack(diagnosis, job, tail)
    if diagnosis:
        diagnosis = growth.with_grow_advice(diagnosis, workload, placement, ran_out_of)
        diagnosis = with_retry_advice(backend.stack, record, workload, diagnosis)
    report = last_report
    warnings = [*report.warnings, *(success_warnings(tail) if succeeded and tail and placement.count else [])]
    if succeeded and report.gpu:
        warnings += gpu_use_warnings(placement, report.gpu, _least_capability(record, workload))
    if succeeded and workload.runner:
        warnings += short_run_warnings(backend, record, job)
    key, size = offload_to_s3(backend, record.id, report.result)
    return lifecycle.JobOutcome(
        diagnosis=diagnosis,
        result=None if key else report.result,
        result_key=key,
        result_bytes=size,
        warnings=warnings,
        gpu_use=report.gpu,
        time_spent=time_spent(record, job, report, workload),
        progress=without_estimate(summary.progress),
        last_metrics=summary.last_metrics,
        ran_out_of=ran_out_of,
        lacks_python3=workload.runner and content is None and lacks_python3(job, tail),
        failed_start=_failed_start(job, report),
    )


def _failed_start(job: BatchJob, report: Report) -> str | None:
    for one in job.last.containers if report.ran_nothing else []:
        if one.name == report.failed_sidecar and container_may_start_next_time(one.reason or ""):
            return clipped(f"sidecar {one.name}: {one.reason}")
    return None


def _log_tail(backend: Backend, record: JobRecord, container: BatchContainer) -> list[str] | None:
    stream = container.log_stream
    try:
        return backend.logs.tail(stream) if stream else None
    except CallFailed as error:
        # Whether the job grows may depend on the log, so its end is recorded at the next try.
        if error.transient and container.exit_code and backend.revision_of(record).workload.grow:
            raise
        backend.telemetry.error("Could not read the end of the log", error, job_id=record.id)
        return None


def _least_capability(record: JobRecord, workload: WorkloadSpec) -> float | None:
    return workload.host_gpus(record.accepted.request.gpu).compute_capability
