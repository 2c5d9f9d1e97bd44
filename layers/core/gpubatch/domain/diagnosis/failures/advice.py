"""What each kind of failure means, and what to do about it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from gpubatch.domain.base.causes import Cause, Finding
from gpubatch.domain.base.model import Value
from gpubatch.domain.base.units import DAY, format_duration
from gpubatch.domain.base.wording import command, gpubatch, lines
from gpubatch.domain.hardware.catalogue import GPU_MODELS
from gpubatch.domain.workload.fields import LONGEST_TIMEOUT

_TIMEOUT_MARGIN = 1.25


class FailureContext(Value):
    """What is known of the job besides its state in Batch. With no `workload`, fixes name job definition fields."""

    stack: str | None = None
    job_id: str | None = None
    workload: str | None = None
    image: str | None = None
    gpu: str | None = None  # the model
    gpus: int | None = None
    memory_mib: int | None = None
    shared_memory_mib: int | None = None
    timeout_seconds: int | None = None
    seconds_left: int | None = None  # by its progress, when it ended
    market: str | None = None
    disk_gib: int = 0  # unknown
    variables: frozenset[str] = frozenset()  # the names of its variables and secrets
    has_secrets: bool = True
    registry_login: bool = False
    sidecar: bool = False  # It is about a sidecar, which has no `setup`, `secrets` or `shared_memory`.

    @property
    def ours(self) -> bool:
        return bool(self.workload or self.job_id)

    @property
    def where(self) -> str:
        """Where its `memory` and `gpu` are set."""
        return "for the sidecar" if self.sidecar else "in the workload"

    def next_step(self, verb: str, *options: str) -> str | None:
        return gpubatch(self.stack, verb, self.job_id, *options) if self.job_id else None


class Fault(NamedTuple):
    """A failure that its cause alone does not describe. `fix` may hold the names in `_TERMS`, in braces."""

    cause: Cause
    summary: str
    fix: str | Callable[[FailureContext], str]
    code: str = ""


_TERMS = {  # for a job of gpubatch's, for its sidecar, and for any other job
    "{env}": ("in `env`", "in `env`", "in its environment"),
    "{secrets}": ("in `secrets`", "in the workload's `secrets`", "in its definition's secrets"),
    "{install}": ("in `setup` or in the image", "in the image", "in the image"),
    "{login}": (
        "the workload's `registry_secret`",
        "the sidecar's `registry_secret`",
        "repositoryCredentials",
    ),
}


def advise(fault: Fault | Cause, evidence: list[str], context: FailureContext) -> Finding:
    if isinstance(fault, Cause):
        summary, setting, fix = _ADVICE[fault](context)
        return Finding(cause=fault, summary=summary, evidence=[*evidence, *setting], fix=fix)
    fix = fault.fix if isinstance(fault.fix, str) else fault.fix(context)
    for name, (ours, sidecar, other) in _TERMS.items():
        fix = fix.replace(name, sidecar if context.sidecar else ours if context.ours else other)
    if fault.cause is Cause.IMAGE_PULL:
        evidence = [*evidence, *_image(context)]
    elif fault.cause in (Cause.GPU_NOT_USABLE, Cause.GPU_OUT_OF_MEMORY):
        evidence = [*evidence, *_gpu(context)]
    return Finding(cause=fault.cause, code=fault.code, summary=fault.summary, evidence=evidence, fix=fix)


def on_another_host(job: FailureContext) -> str:
    return lines(
        "The job is not at fault. If the host is still there, terminate it, so that it takes no more jobs. "
        "If every host fails so, check their AMI. Run the job again" + (":" if job.job_id else "."),
        job.next_step("retry"),
    )


Advice = tuple[str, list[str], str]  # summary, evidence from the job's settings, fix


def _image(job: FailureContext) -> list[str]:
    return [f"The image is {job.image}."] if job.image else []


def _gpu(job: FailureContext) -> list[str]:
    return [f"Its GPU was {job.gpu}."] if job.gpu and job.gpus else []


def _doubled_gib(mib: int | None, otherwise: int) -> int:
    return math.ceil(2 * mib / 1024) if mib else otherwise


def _out_of_memory(job: FailureContext) -> Advice:
    gib = _doubled_gib(job.memory_mib, 32)
    setting = (
        f"set `memory: {gib}GB` {job.where}"
        if job.ours
        else f"raise MEMORY in the job's resourceRequirements, say to {gib * 1024}"
    )
    return (
        "The job ran out of memory."
        if job.gpus == 0
        else "The job ran out of host memory (RAM, not GPU memory).",
        [f"The job had {job.memory_mib} MiB."] if job.memory_mib else [],
        f"Give it more: {setting}. Or use fewer data-loader workers; what they put in /dev/shm counts too.",
    )


def _gpu_out_of_memory(job: FailureContext) -> Advice:
    if job.gpu == max(GPU_MODELS, key=lambda model: model.memory_mib).name:
        larger = "No model has more memory, so the other way is to split the work over more GPUs."
    elif job.ours:
        larger = lines(
            f"Or set `gpu` {job.where} to a model with more memory. To compare them:",
            gpubatch(job.stack, "gpus"),
        )
    else:
        larger = "Or submit to a queue whose instances have GPUs with more memory."
    return (
        "The job ran out of GPU memory.",
        _gpu(job),
        lines("Lower the batch size, or use mixed precision. More host memory will not help.", larger),
    )


def _shared_memory(job: FailureContext) -> Advice:
    gib = max(2, _doubled_gib(job.shared_memory_mib, 8))
    if job.sidecar:
        setting = f"A sidecar's /dev/shm is as large as its memory. Set `memory: {gib}GB` for it"
    elif not job.ours:
        setting = f"Set linuxParameters.sharedMemorySize to {gib * 1024} in the job definition"
    elif job.memory_mib and gib * 1024 > job.memory_mib:  # It may not be more than `memory`.
        setting = f"Set `shared_memory: {gib}GB` and `memory: {math.ceil(job.memory_mib / 1024) + gib}GB`"
    else:
        setting = f"Set `shared_memory: {gib}GB` in the workload"
    return (
        "The job ran out of shared memory (/dev/shm).",
        [f"/dev/shm was {job.shared_memory_mib} MiB."] if job.shared_memory_mib else [],
        f"{setting}, or use fewer data-loader workers. It is charged to the job's memory.",
    )


def _disk_full(job: FailureContext) -> Advice:
    return (
        "The host's disk filled up.",
        [],
        lines(
            "Give the hosts a larger disk. One that has an NVMe gains only from a size above that. For example:",
            gpubatch(job.stack, "deploy", "--parameter", f"DiskGiB={max(500, 2 * job.disk_gib)}"),
        )
        if job.ours
        else "Give the compute environment a launch template with a larger root volume (/dev/xvda; 30 GiB by "
        "default). Images, and all the jobs on a host, share it. On Fargate, raise ephemeralStorage.",
    )


def _wrong_architecture(job: FailureContext) -> Advice:
    return (
        "The image was built for another processor than the host's.",
        _image(job),
        lines(
            "Most hosts are x86-64, and a build on Apple silicon is arm64 by default. Build for the host, and "
            "push again. (A script with no #! line gives the same error.)",
            command("docker", "build", "--platform", "linux/amd64", "-t", _tag(job.image), "."),
        ),
    )


def _tag(image: str | None) -> str:
    return (image or "IMAGE").partition("@")[0]


def _driver_too_old(job: FailureContext) -> Advice:
    newer = (
        lines(
            "Or give the hosts AWS's current AMI (or a newer ImageId, if the stack sets one):",
            gpubatch(job.stack, "deploy"),
        )
        if job.ours
        else "Or move the compute environment to the latest ECS_AL2023_NVIDIA image: AMIs never update themselves."
    )
    return (
        "The host's NVIDIA driver is too old for the CUDA version in the image.",
        _image(job),
        f"Use an image or a framework build for an older CUDA version. {newer}",
    )


def _gpu_not_usable(job: FailureContext) -> Advice:
    return (
        "The framework in the image could not use the GPU.",
        _image(job),
        "Install a CUDA build that supports this GPU: a torch version that ends in +cpu has none, JAX needs "
        "`jax[cuda12]` and TensorFlow `tensorflow[and-cuda]`.",
    )


def _timeout(job: FailureContext) -> Advice:
    limit, left = job.timeout_seconds or DAY, job.seconds_left or 0
    # Enough for the whole run, since a job with no checkpoint starts again.
    needed = (limit + left) * _TIMEOUT_MARGIN
    unit = 3600 if needed > 3 * 3600 else 60
    longer = max(2 * limit, math.ceil(needed / unit) * unit)
    if job.ours:
        longer = min(longer, LONGEST_TIMEOUT)
    evidence = [f"The limit was {format_duration(limit)}."] if job.timeout_seconds else []
    if left:
        evidence.append(f"At its pace, it had about {format_duration(left)} left.")
    return (
        "The job ran past its time limit and was stopped.",
        evidence,
        lines(
            f"Set `timeout: {format_duration(longer)}` in the workload, or give this job alone more time:",
            job.next_step("retry", "--timeout", format_duration(longer)),
        )
        if job.ours
        else f"Submit it with a longer limit, such as --timeout attemptDurationSeconds={longer}.",
    )


def _host_lost(job: FailureContext) -> Advice:
    summary = {
        "on-demand": "The job's On-Demand host was terminated while it ran.",
        None: "The job's host was terminated while it ran, as happens when EC2 takes back a Spot instance.",
    }.get(job.market, "EC2 took back the job's Spot host.")
    again = (
        lines(
            f"Raise `retries`{'' if job.market == 'on-demand' else ', or set `market: on-demand`'}. "
            "Run it again:",
            job.next_step("retry"),
        )
        if job.ours
        else 'Run it again, with the retry rule {"onStatusReason": "Host EC2*", "action": "RETRY"}.'
    )
    if job.market == "on-demand":
        return summary, [], lines("CloudTrail's TerminateInstances event says who ended it.", again)
    return summary, [], lines("The job is not at fault, and a higher bid would not help.", again)


def _dependency_failed(job: FailureContext) -> Advice:
    return (
        "A job that this one depends on failed, so it never ran.",
        [],
        "Fix the job that failed, then submit both again.",
    )


def _runner_not_started(job: FailureContext) -> Advice:
    return (
        "The container ended without starting gpubatch's runner, so the command may never have run.",
        _image(job),
        lines(
            "The image needs python3 (3.7 or later) on its PATH, and any ENTRYPOINT must run its "
            "arguments. Otherwise set `runner: false` in the workload. The log may say which it was:",
            job.next_step("logs"),
        ),
    )


_ADVICE = {
    Cause.OUT_OF_MEMORY: _out_of_memory,
    Cause.GPU_OUT_OF_MEMORY: _gpu_out_of_memory,
    Cause.SHARED_MEMORY: _shared_memory,
    Cause.DISK_FULL: _disk_full,
    Cause.WRONG_ARCHITECTURE: _wrong_architecture,
    Cause.DRIVER_TOO_OLD: _driver_too_old,
    Cause.GPU_NOT_USABLE: _gpu_not_usable,
    Cause.TIMEOUT: _timeout,
    Cause.SPOT_INTERRUPTED: _host_lost,
    Cause.DEPENDENCY_FAILED: _dependency_failed,
    Cause.RUNNER_NOT_STARTED: _runner_not_started,
}
