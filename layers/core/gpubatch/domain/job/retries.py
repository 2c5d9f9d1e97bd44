"""A retry runs a job's own revision, or with `latest` the current one. This says which to use, and what differs."""

from typing import Any

from gpubatch.domain.base.causes import (
    FILE_NOT_SHIPPED,
    GPU_FAULT,
    HOST_FAULT,
    RATE_LIMITED,
    Cause,
    Diagnosis,
)
from gpubatch.domain.base.wording import gpubatch, lines, listed
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.stack import Stack
from gpubatch.domain.workload.spec import Revision, WorkloadSpec

# The job's code and workload are not at fault in these, so the same revision may well succeed.
_NOT_THE_JOBS_FAULT = (Cause.SPOT_INTERRUPTED, Cause.DEPENDENCY_FAILED, Cause.UNKNOWN)
_NOT_THE_JOBS_FAULT_CODES = (HOST_FAULT, GPU_FAULT, RATE_LIMITED)


def params_for_latest(
    old: JobRecord, old_params: Any, changes: dict[str, Any], current: Revision
) -> tuple[Any, list[str]]:
    """What to ask of the current revision, and warnings. A param that was left to its default gets the new one."""
    if not isinstance(old_params, dict):  # a rejected request may hold anything
        return changes or old_params, []
    declared, given = current.workload.params, old.given(old_params)
    kept = {name: value for name, value in given.items() if name in declared}
    # A param that has lost its default keeps the value that it had.
    kept |= {
        name: old_params[name] for name in old_params if name in declared and declared[name].default is None
    }
    params, warnings = kept | changes, []
    if dropped := [name for name in given if name not in declared]:
        warnings.append(f"Left out, since revision {current.number} has no such params: {listed(dropped)}.")
    if moved := [
        name
        for name, value in old_params.items()
        if name in declared and name not in params and declared[name].default != value
    ]:
        warnings.append(f"These params take the new defaults of revision {current.number}: {listed(moved)}.")
    return params, warnings


def older_revision_warnings(stack: Stack, old: JobRecord, revision: Revision, current: Revision) -> list[str]:
    """For a plain retry, if `latest` would run something else."""
    # Each `gpubatch run` of another command makes a revision, which is no newer version of this job.
    same_code = revision.workload.code == current.workload.code
    if revision.runs_the_same_as(current) or (revision.workload.is_ad_hoc and same_code):
        return []
    return [
        f"This retry runs revision {revision.number}, as job {old.id} did, and not what has been applied since. "
        f"For revision {current.number}, cancel it and run: {stack.command(f'retry {old.id} --latest')}"
    ]


def needs_a_fix(diagnosis: Diagnosis | None) -> bool:
    """Whether running the same revision again would probably fail the same way."""
    return (
        diagnosis is not None
        and diagnosis.cause not in _NOT_THE_JOBS_FAULT
        and diagnosis.code not in _NOT_THE_JOBS_FAULT_CODES
    )


def needs_other_options(diagnosis: Diagnosis | None) -> bool:
    """For a job of `gpubatch run`. Every retry keeps the options that it was given, so none would help."""
    return diagnosis is not None and diagnosis.code == FILE_NOT_SHIPPED


def with_retry_advice(stack: Stack, record: JobRecord, workload: WorkloadSpec, why: Diagnosis) -> Diagnosis:
    """Adds how to go on once the fault is fixed."""
    if not needs_a_fix(why):
        return why
    # `--resume-from` is refused for a job that saved no checkpoint, and most runs save none.
    again = f"repeat `gpubatch run`. If it saved a checkpoint, add --resume-from {record.id}."
    if workload.is_ad_hoc and needs_other_options(why):
        return why.but(fix=lines(why.fix, f"A retry would lack the file too, so {again}"))
    step = (
        "After you fix the code, run this in its folder"
        if workload.is_ad_hoc
        else "After you apply a fix, run this"
    )
    advice = f"{step}. It goes on from the last checkpoint, if any. A plain retry runs the old code."
    # A retry keeps the options that `run` was given, and they may be what is wrong.
    options = f"To change its options, or install other packages, {again}"
    retry = gpubatch(stack.name, "retry", record.id, "--latest")
    return why.but(fix=lines(why.fix, advice, retry, options if workload.is_ad_hoc else None))
