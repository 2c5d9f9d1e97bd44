"""What the client raises. All are `GpubatchError`s."""

from pathlib import Path
from typing import Any, NamedTuple

from gpubatch.domain.base import errors as domain
from gpubatch.domain.base.causes import Diagnosis
from gpubatch.domain.base.errors import FieldError
from gpubatch.domain.base.errors import GpubatchError as GpubatchError
from gpubatch.domain.base.errors import Invalid as Invalid

# A throttled Lambda function shows as 429, 500 or 503, and can stay so for some seconds.
BUSY_STATUSES = (429, 500, 502, 503, 504)


class SetupError(GpubatchError):
    """The service can't be reached from here: credentials, Region, stack, permission or network."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.message, self.fix = message, fix

    def __str__(self) -> str:
        return f"{self.message}\n{self.fix}"


class Unreachable(SetupError):
    """No answer came from the service. The same call may work later."""


class MaybeSubmitted(SetupError):
    """No answer said whether the job was made.

    The same call with this `idempotency_key` gives the job if it exists, and makes it if it doesn't.
    """

    def __init__(self, why: str, idempotency_key: str) -> None:
        self.message = f"The job may exist: the request was sent, and no answer said what came of it. {why}"
        self.fix = (
            f"Repeat the call with idempotency_key={idempotency_key!r}, which can't make a second job. "
            "Or look for it among the newest of `Client.jobs()`."
        )
        self.idempotency_key = idempotency_key


class Placed(NamedTuple):
    line: int | None
    field: str
    message: str


class InvalidFile(Invalid):
    """A workload's file is wrong. `located` has each fault as `file:line: what`, which editors can follow."""

    def __init__(self, path: Path, faults: list[Placed]) -> None:
        super().__init__(FieldError(field, message) for _, field, message in faults)
        self.located = [
            f"{path}{f':{line}' if line else ''}: {f'{field} {message}'.strip()}"
            for line, field, message in faults
        ]

    def __str__(self) -> str:
        return "\n".join(self.located)


class ApiError(GpubatchError):
    """The API answered with an error. `problem` is its problem+json."""

    def __init__(self, status: int, problem: dict[str, Any]) -> None:
        self.status, self.problem = status, problem
        self.errors = [FieldError(one["field"], one["message"]) for one in problem.get("errors") or []]
        self.cause: str | None = problem.get("cause")
        said = problem.get("detail") or problem.get("title") or problem.get("message")
        Exception.__init__(self, said or f"The API answered with status {status}.")

    @property
    def transient(self) -> bool:
        return self.status in BUSY_STATUSES


class MaybeSubmittedApiError(MaybeSubmitted, ApiError):
    """The last answer was an error, such as a 504, so whoever catches `ApiError` still catches this."""

    def __init__(self, last: ApiError, idempotency_key: str) -> None:
        ApiError.__init__(self, last.status, last.problem)
        MaybeSubmitted.__init__(self, str(last), idempotency_key)


class InvalidRequest(ApiError, Invalid):
    """`errors` names each wrong field. Catch `Invalid` for these and for faults found on this side."""


class JobRefused(ApiError):
    """The request is valid, but the job could never run. `diagnosis` says why, and what would."""

    @property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis.model_validate(self.problem["diagnosis"])


class NotFound(ApiError, domain.NotFound):
    pass


class Conflict(ApiError, domain.Conflict):
    """The request makes no sense in the present state, such as a retry of a job that still runs."""


def error_for(status: int, problem: dict[str, Any]) -> ApiError:
    if problem.get("diagnosis"):
        return JobRefused(status, problem)
    if status in (400, 413, 422) and problem.get("errors"):
        return InvalidRequest(status, problem)
    return {404: NotFound, 409: Conflict}.get(status, ApiError)(status, problem)


def is_outage(error: GpubatchError) -> bool:
    """Whether the service can't be reached or is busy, so that the same call may work later."""
    return isinstance(error, Unreachable) or (isinstance(error, ApiError) and error.transient)


def without_fix(error: GpubatchError) -> str:
    return error.message if isinstance(error, SetupError) else str(error)
