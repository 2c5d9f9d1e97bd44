"""Why a job was refused, is waiting or has failed."""

from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from gpubatch.domain.base.model import Stored, is_known, open_ended


class Cause(StrEnum):
    """A closed set: released clients refuse any other. A finer or newer cause goes in `Finding.code`."""

    # Refusals. The first three can also be found in a job that Batch already has.
    JOB_DOES_NOT_FIT = "job_does_not_fit"
    TYPE_NOT_IN_ZONE = "type_not_in_zone"
    QUOTA_TOO_LOW = "quota_too_low"
    GPU_NOT_ENABLED = "gpu_not_enabled"
    OVER_COST_LIMIT = "over_cost_limit"
    # Holds, before Batch.
    WAITING_FOR_DEPENDENCY = "waiting_for_dependency"
    CONCURRENCY_LIMIT = "concurrency_limit"
    BUDGET_EXHAUSTED = "budget_exhausted"
    # Waits in Batch.
    QUOTA_IN_USE = "quota_in_use"
    NO_SPOT_CAPACITY = "no_spot_capacity"
    NO_CAPACITY = "no_capacity"
    SPOT_PRICE_TOO_LOW = "spot_price_too_low"
    SUBNET_FULL = "subnet_full"
    MAX_VCPUS_TOO_LOW = "max_vcpus_too_low"
    NO_ROUTE_TO_ECS = "no_route_to_ecs"
    INSTANCE_ROLE = "instance_role"
    WRONG_AMI = "wrong_ami"
    ENVIRONMENT_INVALID = "environment_invalid"
    ENVIRONMENT_DISABLED = "environment_disabled"
    MULTINODE_ON_SPOT = "multinode_on_spot"
    BLOCKED_BY_JOB = "blocked_by_job"
    UNKNOWN = "unknown"
    QUEUE_BUSY = "queue_busy"
    SCALING_UP = "scaling_up"
    # Failures.
    OUT_OF_MEMORY = "out_of_memory"
    GPU_OUT_OF_MEMORY = "gpu_out_of_memory"
    SHARED_MEMORY = "shared_memory"
    DISK_FULL = "disk_full"
    IMAGE_PULL = "image_pull"
    WRONG_ARCHITECTURE = "wrong_architecture"
    RUNNER_NOT_STARTED = "runner_not_started"
    DRIVER_TOO_OLD = "driver_too_old"
    GPU_NOT_USABLE = "gpu_not_usable"
    SPOT_INTERRUPTED = "spot_interrupted"
    TIMEOUT = "timeout"
    DEPENDENCY_FAILED = "dependency_failed"
    EXIT_CODE = "exit_code"


FILE_NOT_SHIPPED = "file_not_shipped"  # a finer code of EXIT_CODE
SETUP_FAILED = "setup_failed"
SIDECAR_FAILED = "sidecar_failed"
# After a failure with one of these codes, the same job may well succeed.
HOST_FAULT = "host_fault"
GPU_FAULT = "gpu_fault"
RATE_LIMITED = "rate_limited"

HEALTHY = frozenset(
    {Cause.QUEUE_BUSY, Cause.SCALING_UP, Cause.WAITING_FOR_DEPENDENCY, Cause.CONCURRENCY_LIMIT}
)


OpenCause = Annotated[Cause, open_ended(Cause)]


class ReadFailure(StrEnum):
    """Why a check could not read the account."""

    THROTTLED = "throttled"
    NO_ANSWER = "no_answer"
    DENIED = "denied"
    OTHER = "other"


class Finding(Stored):
    """One fault: what it is, how we know, and what to do. Lines of `fix` that are commands start with two spaces."""

    cause: OpenCause
    code: str = Field("", description="The `cause`, or a finer one. Later releases add values.")
    summary: str
    evidence: list[str] = []
    fix: str = ""

    @model_validator(mode="before")
    @classmethod
    def _code_defaults_to_cause(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and not fields.get("code"):
            return {**fields, "code": str(fields.get("cause"))}
        return fields

    def with_known_causes(self) -> Self:
        """For the API: `unknown` stands in for a cause that a later release stored. `code` still names it."""
        return self if is_known(self.cause) else self.but(cause=Cause.UNKNOWN)


class Diagnosis(Finding):
    """The fault that blocks first, any others, and the checks that could not be made."""

    others: list[Finding] = []
    not_checked: list[str] = []
    read_failures: list[Annotated[ReadFailure, open_ended(ReadFailure)]] = Field(
        [], description="Why reads of the account failed, where that is behind `not_checked`."
    )
    # How many such jobs the hosts that have just come can take. It is soon out of date, so it is never stored.
    room_coming: SkipJsonSchema[int] = Field(0, exclude=True)

    def with_known_causes(self) -> Self:
        return super().with_known_causes().but(others=[other.with_known_causes() for other in self.others])

    @property
    def healthy(self) -> bool:
        return self.cause in HEALTHY

    def says_the_same_as(self, other: "Diagnosis | None") -> bool:
        """Ignores the evidence, whose times and counts change with every check."""
        return other is not None and (other.code, other.summary, other.fix) == (
            self.code,
            self.summary,
            self.fix,
        )
