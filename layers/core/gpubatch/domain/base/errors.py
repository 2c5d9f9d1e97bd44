"""What can go wrong, in terms that every layer shares."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gpubatch.domain.base.causes import Diagnosis


class GpubatchError(Exception):
    """An error whose message is meant for the user."""


class FieldError(NamedTuple):
    field: str  # dotted, such as `params.epochs` or `triggers.0.upload.prefix`
    message: str


class Invalid(GpubatchError):
    """The input is wrong, in each of these fields."""

    def __init__(self, errors: Iterable[FieldError]) -> None:
        self.errors = list(errors)
        super().__init__("; ".join(f"{field}: {text}" if field else text for field, text in self.errors))

    @classmethod
    def at(cls, field: str, message: str) -> "Invalid":
        return cls([FieldError(field, message)])


class Refused(GpubatchError):
    """The request is valid, but the job could never run."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis
        super().__init__(diagnosis.summary)


class NotFound(GpubatchError):
    pass


class Conflict(GpubatchError):
    """The request makes no sense in the present state, such as a retry of a job that still runs."""


class Unreadable(Conflict):
    """A stored item or value can't be read. Whatever does not need it goes on, and the watchdog alerts once."""

    def __init__(self, what: str, reason: str) -> None:
        self.what, self.reason = what, reason
        super().__init__(f"What is stored for {what} can't be read: {reason}.")


class CallFailed(GpubatchError):
    """A call to AWS failed. `status` is None when no answer came."""

    def __init__(self, action: str, code: str, message: str, status: int | None = None) -> None:
        self.action, self.code, self.message, self.status = action, code, message, status
        super().__init__(f"{action} failed: {code}: {message}")

    @property
    def throttled(self) -> bool:
        marks = ("Throttl", "TooManyRequests", "RequestLimitExceeded", "ThroughputExceeded", "SlowDown")
        return self.status == 429 or any(mark in self.code for mark in marks)

    @property
    def denied(self) -> bool:
        return self.status == 403 or "AccessDenied" in self.code or "Unauthorized" in self.code

    @property
    def outcome_unknown(self) -> bool:
        """AWS may have carried the call out."""
        return not self.throttled and (self.status is None or self.status >= 500)

    @property
    def transient(self) -> bool:
        """The same call may work later, with nothing changed."""
        return self.throttled or self.outcome_unknown


@contextmanager
def checking(what: str, warn: Callable[[str], None]) -> Iterator[None]:
    """For a check that may be left out: a call to AWS that fails in it becomes a warning."""
    try:
        yield
    except CallFailed as error:
        warn(f"Not checked: {what} ({error.action}: {error.code}).")
