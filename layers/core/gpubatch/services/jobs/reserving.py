"""Writes a job together with its reservation: a slot of `max_concurrent`, and a share of the budget."""

from collections.abc import Callable
from functools import partial

from gpubatch.domain.base.causes import Diagnosis
from gpubatch.domain.job import holds
from gpubatch.domain.job.money import month_of
from gpubatch.domain.job.record import JobRecord, Reservation
from gpubatch.services.backend import Backend


class NoRoom(Exception):
    """There is no free slot, or too little budget. Nothing was written."""

    def __init__(self, why: Diagnosis, refused_usd: float = 0) -> None:
        self.why, self.refused_usd = why, refused_usd


def put_with_reservation(backend: Backend, before: JobRecord, after: JobRecord) -> bool:
    """A `write` for `Backend.change`. Raises `NoRoom`."""
    wanted, limit = after.reservation, backend.stack.monthly_budget_usd
    if wanted is None or wanted == before.reservation:
        return backend.jobs.put(after)
    outcome = backend.jobs.put_reserving(after, limit, before.reservation)
    if outcome == "no_slot":
        raise NoRoom(holds.concurrency_limit(after))
    if outcome == "no_budget":
        committed = sum(backend.ledger.budget(wanted.month or ""))
        raise NoRoom(holds.budget_exhausted(backend.stack, wanted.usd, committed), wanted.usd)
    return outcome == "saved"


def change_within_budget(
    backend: Backend, record: JobRecord, transition: Callable[[JobRecord], JobRecord]
) -> JobRecord:
    """As `Backend.change`, for an admitted job. A higher `max_usd` is reserved in the same transaction.

    Raises `NoRoom` if this month's budget has no room for it.
    """
    limit = backend.stack.monthly_budget_usd

    def reserving(latest: JobRecord) -> JobRecord:
        changed = transition(latest)
        if not (limit and latest.cost and changed.cost and changed.cost.max_usd > latest.cost.max_usd):
            return changed
        held = latest.reservation or Reservation()
        return changed.but(reservation=held.but(month=month_of(backend.now()), usd=changed.cost.max_usd))

    return backend.change(record, reserving, partial(put_with_reservation, backend))
