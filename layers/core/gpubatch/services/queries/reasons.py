"""Why each job waits, as of now. A record changes only with its cause, so the figures are read as it is shown."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.errors import Invalid, NotFound, Refused
from gpubatch.domain.job import advice, holds
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.money import month_of
from gpubatch.domain.job.next_move import with_next_move
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.job.waits import WaitDiagnosis, diagnosis_of, wait_key
from gpubatch.domain.launch.plan import need_of
from gpubatch.domain.placement.options import Need
from gpubatch.domain.placement.placement import QuotaTooLow
from gpubatch.domain.placement.shortages import Shortages
from gpubatch.services.backend import Backend

_JUST_HELD_SECONDS = 2  # the answer to a submission need not read again what it has just read
_QUOTA_FRESH_SECONDS = 90  # the watchdog reads a quota that holds a job every minute, and shares the reading

Reasons = Iterator[tuple[str, Diagnosis]]


def reasons_for(backend: Backend, records: Sequence[JobRecord]) -> dict[str, Diagnosis]:
    """By job id. A job that is left out has its reason, if any, in its record."""
    live = [(record, LiveJobSummary.of(record)) for record in records if not record.status.ended]
    stored = backend.notes.explanations(key for _, summary in live if (key := wait_key(summary)))
    reasons = {
        record.id: _of_waiting(backend, record, stored[wait_key(summary) or ""])
        for record, summary in live
        if diagnosis_of(summary, stored)
    }
    before = backend.now() - _JUST_HELD_SECONDS
    return reasons | _of_held(
        backend, [one for one, summary in live if summary.hold_key and summary.since < before]
    )


def for_alert(backend: Backend, job_id: str, why: Diagnosis) -> Diagnosis:
    """An alert covers many jobs, so its advice is for the oldest of them."""
    with backend.best_effort("fit an alert to its job", job_id=job_id):
        record = backend.jobs.get(job_id)
        if record and record.admitted:
            advised, now = _with_advice(backend, record, why), backend.now()
            shortages = (
                backend.shortages.recent(backend.notes.shortages, now) if record.places else Shortages()
            )
            return with_next_move(advised, record, shortages, backend.stack, now)
        if record and record.diagnosis and record.diagnosis.cause is why.cause:
            return _of_held(backend, [record]).get(job_id, why)
    return why


def _of_waiting(backend: Backend, record: JobRecord, wait: WaitDiagnosis) -> Diagnosis:
    why = _with_advice(backend, record, wait.diagnosis) if wait.to_fit else wait.diagnosis
    return with_next_move(why, record, wait.shortages or Shortages(), backend.stack, backend.now())


def _with_advice(backend: Backend, record: JobRecord, why: Diagnosis) -> Diagnosis:
    need = _need(backend, record) if why.cause in advice.SHORTAGES else None
    return advice.fitted(why, record, need, backend.stack) if need else why


def _need(backend: Backend, record: JobRecord) -> Need | None:
    with backend.best_effort("read what a job allows", job_id=record.id), suppress(Invalid, NotFound):
        return need_of(backend.revision_of(record).workload, record.accepted.request)
    return None


def _of_held(backend: Backend, records: Sequence[JobRecord]) -> dict[str, Diagnosis]:
    """Each kind of hold costs one read, or one for each workload, however many jobs it holds."""
    reasons: dict[str, Diagnosis] = {}
    for cause, read in _READERS.items():
        if held := [one for one in records if one.diagnosis and one.diagnosis.cause is cause]:
            with backend.best_effort("read what holds a job", job_id=held[0].id):
                reasons.update(read(backend, held))
    return reasons


def _budget(backend: Backend, held: list[JobRecord]) -> Reasons:
    committed = sum(backend.ledger.budget(month_of(backend.now())))
    limit = backend.stack.monthly_budget_usd
    for record in held:
        needed = record.cost.max_usd if record.cost else 0
        if limit and committed + needed > limit:
            yield record.id, holds.budget_exhausted(backend.stack, needed, committed)
        else:
            yield record.id, holds.about_to_end(Cause.BUDGET_EXHAUSTED, "The budget now has room for it.")


def _slots(backend: Backend, held: list[JobRecord]) -> Reasons:
    workloads = sorted({record.workload for record in held})
    taken = dict(zip(workloads, backend.runtime.each(backend.ledger.slots_taken, workloads), strict=True))
    for record in held:
        yield record.id, holds.concurrency_limit(record, taken[record.workload])


def _dependencies(backend: Backend, held: list[JobRecord]) -> Reasons:
    ids = sorted({one for record in held for one in record.depends_on})
    statuses = {parent.id: parent.status for parent in backend.load_many(ids)}
    for record in held:
        yield record.id, holds.waiting_for_dependencies(backend.stack, record, statuses)


def _quotas(backend: Backend, held: list[JobRecord]) -> Reasons:
    found: dict[str, Diagnosis | None] = {}
    for record in held:
        if need := _need(backend, record):
            key = need.model_dump_json()
            if key not in found:
                found[key] = _quota(backend, need)
            if why := found[key]:
                yield record.id, why


def _quota(backend: Backend, need: Need) -> Diagnosis | None:
    try:
        choice = backend.placer.place(need, fresh_within=_QUOTA_FRESH_SECONDS)
    except QuotaTooLow as low:
        return low.diagnosis
    except Refused:
        return None  # the next round fails the job, and says why
    return (
        None
        if choice.not_checked
        else holds.about_to_end(Cause.QUOTA_TOO_LOW, "The quota is now high enough.")
    )


_READERS = {
    Cause.BUDGET_EXHAUSTED: _budget,
    Cause.CONCURRENCY_LIMIT: _slots,
    Cause.WAITING_FOR_DEPENDENCY: _dependencies,
    Cause.QUOTA_TOO_LOW: _quotas,
}
