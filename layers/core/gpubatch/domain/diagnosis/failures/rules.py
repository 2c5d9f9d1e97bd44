"""The rows of the tables that recognise a failure. Each phrase needs a real example in tests/judges."""

from typing import NamedTuple

from gpubatch.domain.base.causes import Cause
from gpubatch.domain.diagnosis.failures.advice import FailureContext, Fault


class LogRule(NamedTuple):
    """What matches is always quoted, so a phrase holds only fixed words, numbers and libraries' names.

    Phrases are regular expressions that ignore case, and every repetition in them has an upper limit.
    """

    fault: Fault | Cause
    phrases: tuple[str, ...]
    # A warning, or a line from before the failure, counts only if the failure matches this.
    leads_to: str | None = None
    only_then: bool = False  # The phrase means nothing unless the failure matches `leads_to`.
    gpu: bool | None = None  # True for a rule that is only about jobs with a GPU, and False for the others

    @property
    def cause(self) -> Cause:
        return self.fault if isinstance(self.fault, Cause) else self.fault.cause

    def applies_to(self, job: FailureContext) -> bool:
        return self.gpu is None or self.gpu == (job.gpus != 0)


class ReasonRule(NamedTuple):
    """For the reason that Batch or ECS gives."""

    fault: Fault | Cause
    phrases: tuple[str, ...]
    during: str | None = None  # The reason must match this too: it names the step that failed.


def missing_dependency(summary: str, fix: str) -> Fault:
    return Fault(Cause.EXIT_CODE, summary, fix, "missing_dependency")


def version_conflict(summary: str, fix: str) -> Fault:
    return Fault(Cause.EXIT_CODE, summary, fix, "version_conflict")
