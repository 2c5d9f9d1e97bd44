"""Small values, in words."""

import json
import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from gpubatch.domain.base.units import format_duration
from gpubatch.domain.base.wording import dollars as dollars
from gpubatch.domain.job.job import GroupSummary, Status
from gpubatch.domain.placement.placement import Placement
from gpubatch.domain.workload.commands import SCRIPT_SHELL

NOTHING = "-"

_COLOURS = {
    Status.RUNNING: "cyan",
    Status.SUCCEEDED: "green",
    Status.FAILED: "red",
    Status.REJECTED: "red",
    Status.CANCELLED: "dim",
}


def coloured(status: Status, width: int = 0) -> tuple[str, str]:
    return status.value.ljust(width), _COLOURS.get(status, "yellow")


def price(usd: float | None) -> str:
    return NOTHING if usd is None else f"${usd:,.3f}"


def span(start: datetime, end: datetime | None = None) -> str:
    """Up to now, if it has no end."""
    return lasted(((end or datetime.now(UTC)) - start).total_seconds())


def lasted(seconds: float) -> str:
    """Past an hour, seconds are noise."""
    whole = max(0, int(round(seconds, 3)))
    return format_duration(whole if whole < 3600 else whole // 60 * 60)


def ago(when: datetime) -> str:
    seconds = max(0, int((datetime.now(UTC) - when).total_seconds()))
    unit, size = next(
        one for one in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)) if max(seconds, 1) >= one[1]
    )
    return f"{seconds // size}{unit} ago"


def gpus_of(placement: Placement) -> str:
    if not placement.gpu:
        return "CPU"
    return placement.gpu if placement.count == 1 else f"{placement.count} x {placement.gpu}"


def host(placement: Placement) -> str:
    where = f"{placement.instance_type}, {placement.market.label}"
    return f"{gpus_of(placement)} on {where}, {price(placement.hourly_usd)} an hour"


def tally(group: GroupSummary) -> str:
    statuses = dict.fromkeys([*Status, *group.counts])  # a newer stack may add its own
    counts = [f"{group.counts[status]:,} {status.lower()}" for status in statuses if group.counts.get(status)]
    return f"{', '.join(counts)}; {dollars(group.spent_usd)}"


def commit(sha: str, *, dirty: bool | None) -> str:
    return f"commit {sha[:12]}" + (" with uncommitted changes" if dirty else "")


def command(arguments: Sequence[str]) -> str:
    """As a workload file has it: a script is shown without the shell that runs it."""
    return arguments[-1] if tuple(arguments[:-1]) == SCRIPT_SHELL else shlex.join(arguments)


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def assignments(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value_text(value)}" for name, value in values.items())


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def short_hash(text: str) -> str:
    """`sha256:` and twelve digits. Other text stays whole."""
    return text[:19] if text.startswith("sha256:") else text
