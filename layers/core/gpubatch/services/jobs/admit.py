"""The holds between recording a job and launching it: quota, dependencies, `max_concurrent` and the budget."""

from functools import partial

from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.errors import Refused
from gpubatch.domain.job import lifecycle, moves
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.money import month_of
from gpubatch.domain.job.record import JobRecord, Reservation
from gpubatch.domain.launch.plan import cost_of, need_of, places_of
from gpubatch.domain.placement.placement import QuotaTooLow
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.dependencies import check_dependencies
from gpubatch.services.jobs.pace import BURST_SECONDS
from gpubatch.services.jobs.reserving import NoRoom, put_with_reservation


def admit_if_free(backend: Backend, record: JobRecord) -> JobRecord:
    """Admits a job that nothing could hold. It writes nothing."""
    if record.status.ended or record.awaits_quota or record.depends_on or _reservation(backend, record):
        return record
    return lifecycle.admit(past_shortages(backend, record), backend.now())


def past_shortages(backend: Backend, record: JobRecord) -> JobRecord:
    if not moves.alternatives(record):
        return record
    shortages = backend.shortages.recent(backend.notes.shortages, backend.now())
    return moves.skip_shortages(backend.stack, record, shortages, backend.now())


def admit(backend: Backend, record: JobRecord) -> JobRecord:
    """Leaves the job admitted, held with a reason, or failed."""
    if record.awaits_quota:
        record = _place_again(backend, record)
    if record.awaits_quota or record.status.ended:
        return record
    record, why = check_dependencies(backend, record)
    if why and why.cause is Cause.DEPENDENCY_FAILED:
        return _fail(backend, record, why)
    if why is None:
        try:
            return _reserve(backend, record)
        except NoRoom as no_room:
            why = no_room.why
    return _hold(backend, record, why)


def _place_again(backend: Backend, record: JobRecord) -> JobRecord:
    workload = backend.revision_of(record).workload
    try:
        choice = backend.placer.place(need_of(workload, record.accepted.request), fresh_within=BURST_SECONDS)
        cost = cost_of(choice, workload, record.accepted.timeout_seconds)
    except QuotaTooLow as low:
        return _hold(backend, record, low.diagnosis)
    except Refused as refused:
        return _fail(backend, record, refused.diagnosis)

    def placed(latest: JobRecord) -> JobRecord:
        if not latest.awaits_quota or latest.status.ended:
            return latest
        queues = [backend.stack.queue(choice.placement)]
        places = places_of(choice, workload, record.accepted.timeout_seconds)
        return latest.but(
            awaits_quota=False, placement=choice.placement, places=places, queues=queues, cost=cost
        )

    return backend.change(record, placed)


def _reservation(backend: Backend, record: JobRecord) -> Reservation | None:
    slot = record.accepted.max_concurrent is not None
    if backend.stack.monthly_budget_usd and record.cost:
        return Reservation(month=month_of(backend.now()), usd=record.cost.max_usd, slot=slot)
    return Reservation(slot=True) if slot else None


def _reserve(backend: Backend, record: JobRecord, *, skip_shortages: bool = True) -> JobRecord:
    def admitted(latest: JobRecord) -> JobRecord:
        changed = lifecycle.admit(
            past_shortages(backend, latest) if skip_shortages else latest, backend.now()
        )
        return latest if changed is latest else changed.but(reservation=_reservation(backend, changed))

    try:
        return backend.change(record, admitted, partial(put_with_reservation, backend))
    except NoRoom as no_room:
        # The place past a shortage may cost more. That must not hold a job whose first place fits the budget.
        if skip_shortages and record.cost and no_room.refused_usd > record.cost.max_usd:
            return _reserve(backend, record, skip_shortages=False)
        raise


def _hold(backend: Backend, record: JobRecord, why: Diagnosis) -> JobRecord:
    return backend.change(record, lambda latest: lifecycle.hold(latest, why, backend.now()))


def _fail(backend: Backend, record: JobRecord, why: Diagnosis) -> JobRecord:
    def failed(latest: JobRecord) -> JobRecord:
        if latest.admitted or latest.depends_on != record.depends_on:
            return latest
        return lifecycle.finish(latest, Status.FAILED, backend.now(), why.summary, why)

    return backend.change(record, failed)
