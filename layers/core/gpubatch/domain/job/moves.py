"""Relaunches a job, at the same place or at another of its list. When it should move is in `next_move.py`."""

import re
from typing import NamedTuple

from gpubatch.domain.base.causes import Cause
from gpubatch.domain.base.wording import ago, counted
from gpubatch.domain.hardware.resources import Market
from gpubatch.domain.job.attempts import (
    SPOT_INTERRUPTIONS,
    attempts_left,
    interruptions,
    why_retried,
    with_attempts,
)
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.job import Status, hours_between
from gpubatch.domain.job.lifecycle import JobOutcome, is_newer
from gpubatch.domain.job.record import JobRecord, Launch
from gpubatch.domain.placement.placement import Placement
from gpubatch.domain.placement.prices import format_hourly, most_usd
from gpubatch.domain.placement.shortages import Shortage, Shortages
from gpubatch.domain.stack import Stack

# Batch hands these back as the job's status reason. Live jobs carry them through an upgrade, so never reword them.
MOVE_REASON = "gpubatch: moving"  # followed by where to, and why
FALLBACK_REASON = "gpubatch: Spot did not come in time, so the job moves to On-Demand"

# Why a job moves, besides a `Cause` that shows a shortage.
SPOT_WAIT, NO_HOST, INTERRUPTED = "spot_wait", "no_host", "interrupted"

_EXPLANATIONS: dict[str, str] = {
    SPOT_WAIT: "Spot did not come in time.",
    Cause.NO_SPOT_CAPACITY: "EC2 has no capacity for {place}.",
    Cause.NO_CAPACITY: "EC2 has no capacity for {place}.",
    Cause.QUOTA_IN_USE: "The quota for {place} is in use.",
    Cause.QUOTA_TOO_LOW: "The quota for {place} is too low.",
    Cause.SPOT_PRICE_TOO_LOW: "{place} costs more than the stack bids.",
    Cause.TYPE_NOT_IN_ZONE: "{place} is not sold in the stack's zones.",
}


class Order(NamedTuple):
    """Where a job is to go, and why. It travels as the reason of a CancelJob, so asking for a move writes nothing."""

    to: str | None  # a place's key; None for the job's first On-Demand place
    why: str

    @property
    def cancel_reason(self) -> str:
        if self.to is None:
            return FALLBACK_REASON
        return f"{MOVE_REASON} to={self.to} why={self.why}"

    @classmethod
    def given_to(cls, job: BatchJob) -> "Order | None":
        if job.status_reason == FALLBACK_REASON:
            return cls(None, SPOT_WAIT)
        found = re.match(rf"{MOVE_REASON} to=(\S+) why=(\S+)", job.status_reason or "")
        return cls(found[1], found[2]) if found else None


def max_usd_at(record: JobRecord, place: Placement) -> float:
    """The most that the job could cost in all, if it went on at this place."""
    terms, reserved = record.accepted, record.cost.max_usd if record.cost else 0
    allowed, left = 1 + terms.retries, attempts_left(record)
    from_the_start = most_usd(place.hourly_usd, terms.timeout_seconds, allowed)
    if len(record.attempts) + left <= allowed and from_the_start <= reserved:
        return reserved
    spent = sum(
        one.hourly_usd * hours_between(one.started_at, one.stopped_at)
        for one in record.attempts
        if one.stopped_at
    )
    return max(reserved, round(spent + most_usd(place.hourly_usd, terms.timeout_seconds, left), 6))


def within_cost_limit(record: JobRecord, place: Placement) -> bool:
    limit = record.accepted.max_cost_usd
    return limit is None or max_usd_at(record, place) <= limit


def placed_at(stack: Stack, record: JobRecord, place: Placement) -> JobRecord:
    """Write it with `change_within_budget`, since it may raise what the job has to reserve."""
    assert record.cost
    queue = stack.queue(place)
    return record.but(
        placement=place,
        cost=record.cost.but(hourly_usd=place.hourly_usd, max_usd=max_usd_at(record, place)),
        queues=record.queues if record.queues[-1] == queue else [*dict.fromkeys(record.queues), queue],
    )


def relaunch_at(
    stack: Stack, record: JobRecord, job: BatchJob, places: list[Placement], note: str, now: float
) -> JobRecord:
    """Follows the Batch job that has ended with a new one, at the first of a new list of places."""
    record = placed_at(stack, with_attempts(record, job), places[0])
    queue = record.queues[-1]
    # An alert about its wait is filed under the first queue.
    queues = [*dict.fromkeys([queue, *record.queues]), queue]
    return requeue(record.but(places=places if len(places) > 1 else [], queues=queues), note, now)


def alternatives(record: JobRecord) -> list[Placement]:
    """The other places that it may take at once: those of the same market."""
    here = record.placed
    return [place for place in record.places if place.market is here.market and place.key != here.key]


def skip_shortages(stack: Stack, record: JobRecord, shortages: Shortages, now: float) -> JobRecord:
    """Starts a job that is not yet admitted at its first place that is not known to be short."""

    def shortage(place: Placement) -> Shortage | None:
        found = shortages.at_place(place.key, now)
        return found if found and now < found.avoided_until else None

    short = None if record.admitted or record.status.ended else shortage(record.placed)
    place = next((one for one in alternatives(record) if not shortage(one)), None) if short else None
    if short is None or place is None:
        return record
    why = _explanation(short.cause, record.placed)
    note = f"{why} That was seen {ago(now - short.at)}, so it starts at {named(place)}."
    return placed_at(stack, record, place).with_status(Status.QUEUED, now, note)


def will_relaunch(record: JobRecord, job: BatchJob) -> bool:
    """Whether a new Batch job follows this one. Never relaunch after the command itself has exited."""
    command_never_exited = all(one.lost_host or one.may_start_next_time for one in job.attempts)
    if job.status != "FAILED" or not command_never_exited or not _may_retry(record, job):
        return False
    gave_up = bool(job.attempts) and job.status_reason == job.attempts[-1].status_reason
    return gave_up or (job.status_reason or "").startswith((MOVE_REASON, FALLBACK_REASON))


def will_try_python(record: JobRecord, job: BatchJob, outcome: JobOutcome) -> bool:
    """Only a shell could look for both names in one launch, and an image need not have one."""
    lacks_it = outcome.lacks_python3 and record.python == "python3"
    return lacks_it and is_newer(record, job) and _may_retry(record, job)


def try_python(record: JobRecord, job: BatchJob, now: float) -> JobRecord:
    note = "The image has no python3, so the job starts again with python."
    record = with_attempts(record, job).with_warnings(f"{note} Add python3 to the image to save that time.")
    return requeue(record.but(python="python"), note, now)


def will_start_again(record: JobRecord, job: BatchJob, outcome: JobOutcome) -> bool:
    """ECS starts the main container without a sidecar that it could not pull, so Batch sees no failed start."""
    return outcome.failed_start is not None and is_newer(record, job) and _may_retry(record, job)


def start_again(record: JobRecord, job: BatchJob, outcome: JobOutcome, now: float) -> JobRecord:
    record = with_attempts(record, job)
    note = f"Attempt {len(record.attempts)} could not start ({outcome.failed_start}). Trying again."
    return requeue(record, note, now)


def requeue(record: JobRecord, note: str, now: float) -> JobRecord:
    return record.with_status(Status.QUEUED, now, note).but(
        batch_job_id=None,
        launch=Launch(n=record.launch.n + 1),
        diagnosis=None,
        blocked_reason=None,
        waiting_since=record.waiting_since or now,
    )


def _may_retry(record: JobRecord, job: BatchJob) -> bool:
    return not record.cancel_requested and len(with_attempts(record, job).attempts) <= record.accepted.retries


def relaunch(
    stack: Stack, record: JobRecord, job: BatchJob, now: float, *, budget_has_room: bool = True
) -> JobRecord:
    """Follows a Batch job that was cancelled for a move, or that gave up after lost hosts or failed pulls."""
    if not is_newer(record, job) or not will_relaunch(record, job):
        return record
    record = with_attempts(record, job)
    lost_hosts = interruptions(record)
    order = Order.given_to(job)
    if order is None and record.can_leave_spot and lost_hosts >= SPOT_INTERRUPTIONS:
        order = Order(None, INTERRUPTED)
    if order is None:
        return requeue(record, why_retried(record.attempts, job), now)

    on_demand = [place for place in record.places if place.market is Market.ON_DEMAND]
    wanted = [place for place in record.places if place.key == order.to] if order.to else on_demand
    place = next((one for one in wanted if within_cost_limit(record, one)), None)
    if place is None or not budget_has_room:
        limit = "The budget" if place else "`max_cost_usd`"
        where = f" {limit} has no room for {wanted[0].label}, so it stays." if wanted else ""
    else:
        where = f" Moving to {named(place)}."
    if order.why == INTERRUPTED:
        note = f"Spot took the host back {counted(lost_hosts, 'time')}.{where}"
        if place and budget_has_room:  # It never goes back, so the Spot places are dropped.
            record = placed_at(stack, record, place).but(places=on_demand if len(on_demand) > 1 else [])
        return requeue(record, note, now)
    moved = placed_at(stack, record, place) if place and budget_has_room else record
    return _wait_on(moved, job, _explanation(order.why, record.placed) + where, now)


def _explanation(why: str, place: Placement) -> str:
    return _EXPLANATIONS.get(why, "No host came for {place}.").format(place=place.label)


def named(place: Placement) -> str:
    return f"{place.label} ({place.instance_type}, {format_hourly(place.hourly_usd)})"


def _wait_on(record: JobRecord, job: BatchJob, note: str, now: float) -> JobRecord:
    """Requeues a job that got no host. Its wait goes on, so the clock for leaving Spot does not start again."""
    if job.attempts:
        moves, since = 1, job.attempts[-1].stopped_at
    else:
        moves, since = record.launch.moves + 1, record.launch.waits_since or job.created_at
    if moves > len(record.places) + 1:
        # It has tried every place, and may keep moving for days. One history entry covers all further moves.
        last_move = max(n for n, entry in enumerate(record.history) if entry.status is Status.QUEUED)
        record = record.but(history=record.history[:last_move])
        note = f"Still no host, after {moves - 1:,} moves. {note}"
    record = requeue(record, note, now)
    return record.but(launch=record.launch.but(moves=moves, waits_since=since or now))
