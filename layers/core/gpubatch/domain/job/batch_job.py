"""What Batch says about a job, read alike from `DescribeJobs` and from an event's detail."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from gpubatch.domain.base.model import Value
from gpubatch.domain.job.failed_starts import PULL, container_may_start_next_time, task_may_start_next_time
from gpubatch.domain.workload.spec import MAIN_CONTAINER

SOLE_CONTAINER = "default"  # what Batch calls the container of a job that has no sidecars
NOT_STARTED = "Task failed to start"
# How a container's reason begins.
FAILED_PULLS = (PULL, "DockerTimeoutError")


class BatchContainer(Value):
    name: str = MAIN_CONTAINER
    exit_code: int | None = None
    reason: str | None = None
    log_stream: str | None = None


class BatchAttempt(Value):
    """One try on one host. Times are seconds since the epoch. The main container comes first."""

    started_at: float | None = None
    stopped_at: float | None = None
    status_reason: str | None = None
    containers: list[BatchContainer] = []

    @property
    def main(self) -> BatchContainer:
        return self.containers[0] if self.containers else BatchContainer()

    @property
    def lost_host(self) -> bool:
        return (self.status_reason or "").startswith("Host EC2")

    @property
    def may_start_next_time(self) -> bool:
        """The command never started, for a reason that may pass.

        A container's reason is not enough, since after a failed pull ECS runs a cached image if the host has one.
        """
        not_started = (self.status_reason or "").startswith(NOT_STARTED)
        if not not_started:
            never_ran = self.started_at is None and self.main.exit_code is None
            return never_ran and task_may_start_next_time(self.status_reason or "")
        # The main container waits for its sidecars, so with no reason or exit code of its own it never started.
        failed = [self.main] if self.main.reason or self.main.exit_code is not None else self.containers
        return any(container_may_start_next_time(one.reason or "") for one in failed)


class EcsTask(Value):
    arn: str
    container: str  # the one that runs the command
    allows_exec: bool


class BatchJob(Value):
    id: str
    name: str
    queue: str  # the name, not the ARN
    status: str
    status_reason: str | None = None
    created_at: float | None = None
    attempts: list[BatchAttempt] = []  # those that have ended
    # The job's own fields: the attempt under way, or the last.
    current: BatchAttempt = Field(default_factory=BatchAttempt)
    task: EcsTask | None = None  # only while it is RUNNING

    @property
    def last(self) -> BatchAttempt:
        """The latest attempt that has ended; if none has, the job's own fields."""
        return self.attempts[-1] if self.attempts else self.current

    @property
    def ended(self) -> bool:
        return self.status in ("SUCCEEDED", "FAILED")


def parse_batch_job(detail: Mapping[str, Any]) -> BatchJob:
    return BatchJob(
        id=detail["jobId"],
        name=detail["jobName"],
        queue=detail["jobQueue"].rpartition("/")[2],
        status=detail["status"],
        status_reason=detail.get("statusReason"),
        created_at=_seconds(detail.get("createdAt")),
        attempts=[_attempt(one, one.get("taskProperties")) for one in detail.get("attempts") or []],
        current=_attempt(detail, (detail.get("ecsProperties") or {}).get("taskProperties")),
        task=_task(detail) if detail["status"] == "RUNNING" else None,
    )


def _task(detail: Mapping[str, Any]) -> EcsTask | None:
    tasks = (detail.get("ecsProperties") or {}).get("taskProperties")
    task = tasks[0] if tasks else detail.get("container") or {}
    if not task.get("taskArn"):
        return None
    name = MAIN_CONTAINER if tasks else SOLE_CONTAINER
    return EcsTask(arn=task["taskArn"], container=name, allows_exec=bool(task.get("enableExecuteCommand")))


def _attempt(fields: Mapping[str, Any], tasks: list[Any] | None) -> BatchAttempt:
    # A multi-container job leaves `container` empty and lists its containers by task.
    listed = [one for task in tasks or [] for one in task.get("containers") or []]
    containers = [
        BatchContainer(
            name=one.get("name") or MAIN_CONTAINER,
            exit_code=one.get("exitCode"),
            reason=one.get("reason"),
            log_stream=one.get("logStreamName"),
        )
        for one in listed or [fields.get("container") or {}]
    ]
    return BatchAttempt(
        started_at=_seconds(fields.get("startedAt")),
        stopped_at=_seconds(fields.get("stoppedAt")),
        status_reason=fields.get("statusReason"),
        containers=sorted(containers, key=lambda one: one.name != MAIN_CONTAINER),
    )


def _seconds(milliseconds: int | None) -> float | None:
    return milliseconds / 1000 if milliseconds else None
