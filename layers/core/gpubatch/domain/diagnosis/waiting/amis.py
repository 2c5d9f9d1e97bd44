"""Whether the AMIs of a stack's hosts are current. Batch changes them only when it replaces the hosts."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from gpubatch.domain.base.units import DAY
from gpubatch.domain.base.wording import counted
from gpubatch.domain.diagnosis.waiting.facts import Environment, Image

_OLD_DAYS = 90


def why_outdated(
    environments: Sequence[Environment], ami_date: str, now: float, *, old_days: int = _OLD_DAYS
) -> str | None:
    """For the AMIs that Batch chooses. `ami_date` is the stack's parameter: when it last asked for new ones."""
    unpinned = [one for one in environments if not any(one.image_types.values())]
    if behind := [one for one in unpinned if "UPDATE_AVAILABLE" in one.image_statuses]:
        return f"AWS has a newer AMI for {counted(len(behind), 'pool')}."
    if any(not one.image_statuses for one in unpinned):
        with suppress(ValueError):  # Plain sam leaves the date empty.
            days = (now - datetime.fromisoformat(ami_date).replace(tzinfo=UTC).timestamp()) // DAY
            if days > old_days:
                return f"The pools last took AWS's current AMI {counted(days, 'day')} ago."
    return None


def why_pin_is_old(pinned: Image, now: float) -> str | None:
    days = (now - (pinned.created_at or now)) // DAY
    return f"ImageId pins {pinned.id}, which is {counted(days, 'day')} old." if days > _OLD_DAYS else None
