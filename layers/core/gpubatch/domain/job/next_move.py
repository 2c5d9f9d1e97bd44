"""When a job that waits in Batch moves, and where to. The watchdog acts on the answer, and the API shows it."""

from collections.abc import Container
from typing import NamedTuple

from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.wording import lines
from gpubatch.domain.hardware.resources import Market
from gpubatch.domain.job.job import to_datetime
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.moves import NO_HOST, SPOT_WAIT, Order, named
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.placement.shortages import SHORT, Shortage, Shortages, market_of, share_a_quota
from gpubatch.domain.stack import Stack

PATIENCE_SECONDS = 600  # with no evidence, a pool gets as long as a host can take to start
# Before a job goes back to a place that was short, it stays for a tenth of its wait so far, within these.
LEAST_STAY_SECONDS, LONGEST_STAY_SECONDS = 100, 600
# Another model would not help with these: nothing is wrong, or all pools have the same fault.
_NOT_THE_MODEL = frozenset(
    {Cause.QUEUE_BUSY, Cause.MAX_VCPUS_TOO_LOW, Cause.NO_ROUTE_TO_ECS, Cause.INSTANCE_ROLE, Cause.SUBNET_FULL}
)


class Move(NamedTuple):
    to: str  # a place's key
    why: str
    at: float  # no earlier than now

    @property
    def order(self) -> Order:
        return Order(self.to, self.why)


def next_move(
    job: LiveJobSummary,
    cause: Cause | None,
    shortages: Shortages,
    *,
    spot_wait_seconds: int,
    now: float,
    closed: Container[str] = (),
) -> Move | None:
    """`cause` is why the job's pool has given it no host, if that is known. It goes to no place in `closed`."""
    here, keys = job.place or "", list(job.places)
    if here not in keys:
        return None
    is_short, market = cause in SHORT, market_of(here)
    began = job.waits_since or job.since
    leaves_spot_at = began + spot_wait_seconds
    stay = min(max(LEAST_STAY_SECONDS, (job.since - began) / 10), LONGEST_STAY_SECONDS)
    if not is_short:  # No shortage is recorded for such places, so the job tries them in turn.
        keys = keys[keys.index(here) :] + keys[: keys.index(here)]

    ranked, known = [], shortages.at_place(here, now)
    for position, key in enumerate(keys):
        if (
            key == here
            or key in closed
            or (cause is Cause.QUOTA_IN_USE and _blocked_by_own_pool(known, here, key))
        ):
            continue
        if market == Market.SPOT and market_of(key) != market:
            at, why = leaves_spot_at, SPOT_WAIT
        elif is_short:
            at, why = now, str(cause)
        elif market_of(key) == market and cause not in _NOT_THE_MODEL:
            at, why = job.since + PATIENCE_SECONDS, NO_HOST
        else:
            continue
        if short := shortages.at_place(key, now):
            at = max(at, short.avoided_until, job.since + stay)
        move = Move(key, why, max(at, now))
        same_quota = cause is Cause.QUOTA_IN_USE and share_a_quota(here, key)
        # On-Demand is the likelier to have hosts, so it comes first once the job has given Spot its time.
        on_spot = market_of(key) == Market.SPOT
        ranked.append(((move.at, short.at if short else 0, same_quota, on_spot, position), move))
    return min(ranked)[1] if ranked else None


def _blocked_by_own_pool(shortage: Shortage | None, here: str, key: str) -> bool:
    """Whether the job's own pool uses up the quota that the other place needs, so that a move would gain nothing."""
    return shortage is not None and shortage.place == here and shortage.rules_out(key)


def with_next_move(
    why: Diagnosis, record: JobRecord, shortages: Shortages, stack: Stack, now: float
) -> Diagnosis:
    """A wait's diagnosis, with when and where this job will move."""
    job = LiveJobSummary.of(record)
    move = next_move(job, why.cause, shortages, spot_wait_seconds=stack.spot_wait_seconds, now=now)
    if move is None:
        return why
    place = next(place for place in record.places if place.key == move.to)
    when = f"at about {to_datetime(move.at):%H:%M} UTC" if move.at > now else "next"
    budget = ", if the budget has room" if stack.monthly_budget_usd and job.places[move.to] else ""
    return why.but(fix=lines(f"Unless a host comes, it moves to {named(place)} {when}{budget}.", why.fix))
