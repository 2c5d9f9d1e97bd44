"""How the rules for waits and for failures build their evidence."""

from typing import TypeVar

from gpubatch.domain.base.causes import Finding
from gpubatch.domain.base.wording import quoted

F = TypeVar("F", bound=Finding)


def with_evidence(finding: F, *more: str) -> F:
    """Adds these lines to the end of its evidence, leaving out any that it has already."""
    return finding.but(evidence=list(dict.fromkeys([*finding.evidence, *more])))


def batch_says(reason: str | None) -> list[str]:
    return [f"Batch says: {quoted(reason)}"] if reason else []
