"""Acts on the watchdog's notes: batches, webhooks, summaries, the budget, unreadable items and old definitions."""

from collections.abc import Sequence

from gpubatch.domain.alerts import messages
from gpubatch.domain.alerts.notes import (
    AlertDigest,
    BudgetWarned,
    FilesWaiting,
    GroupEnding,
    Note,
    RetiredDefinition,
    UnreadableItem,
    WatchedQueue,
    WebhookFailed,
    WebhooksPending,
)
from gpubatch.domain.base.hashing import digest
from gpubatch.domain.base.units import DAY
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.money import WARN_AT, Budget, month_of
from gpubatch.services.backend import Backend
from gpubatch.services.jobs import webhooks
from gpubatch.services.queries.costs import budget_of
from gpubatch.services.queries.jobs import group_records, summarise_group
from gpubatch.services.triggers import batches

GROUP_QUIET_SECONDS = 5  # for the index to show a job that joined the group just now
# Well past the time in which a request that read the old revision can record its job, and the index show it.
INDEXED_WITHIN_SECONDS = 15 * 60


def warn_of_budget(backend: Backend, notes: Sequence[Note]) -> None:
    if warning := budget_warning(backend, notes):
        note, budget = warning
        backend.outbox.alert(
            messages.budget_nearly_gone(backend.stack, note.month, budget, spent=note.measure == "spent")
        )
        backend.notes.put(note)


def alert_unreadable(backend: Backend, notes: Sequence[Note]) -> None:
    """One alert for all that were found since the last."""
    if new := [note for note in notes if isinstance(note, UnreadableItem) and not note.alerted]:
        backend.outbox.alert(messages.unreadable(backend.stack, new))
        backend.runtime.each(lambda note: backend.notes.put(note.but(alerted=True)), new)


def due_notes(backend: Backend, notes: Sequence[Note], live: Sequence[LiveJobSummary]) -> list[Note]:
    """Those whose time has come, and that no live job holds back."""
    groups = {job.group for job in live if not job.status.ended}
    definitions = {job.definition for job in live if not job.status.ended}
    return [
        note
        for note in notes
        if _is_due(backend, note)
        and not (isinstance(note, GroupEnding) and note.group in groups)
        and not (isinstance(note, RetiredDefinition) and digest(note.definition) in definitions)
    ]


def act_on(backend: Backend, note: Note) -> None:
    match note:
        case FilesWaiting():
            batches.check_inbox(backend, note)
        case WebhooksPending():
            webhooks.check_queue(backend, note)
        case WebhookFailed():
            webhooks.alert_failure(backend, note)
        case GroupEnding():
            _sum_up_group(backend, note)
        case AlertDigest():
            backend.outbox.alert(messages.more_jobs_ended(backend.stack, note))
            backend.notes.delete(note)
        case RetiredDefinition():
            backend.batch.deregister(note.definition)
            backend.notes.delete(note)
        case BudgetWarned() | UnreadableItem(alerted=True):
            backend.notes.delete(note)


def _is_due(backend: Backend, note: Note) -> bool:
    now = backend.now()
    match note:
        case WatchedQueue():
            return False  # `watched.py` handles this note, after the round
        case BudgetWarned():
            return note.month != month_of(now)
        case WebhookFailed(alerted=True):
            return now >= note.at + webhooks.ALERT_EVERY_SECONDS
        case UnreadableItem(alerted=True):
            return now >= note.at + backend.stack.retention_days * DAY
        case GroupEnding() | AlertDigest():
            return now >= note.at + GROUP_QUIET_SECONDS
        case RetiredDefinition():
            return now >= note.at + INDEXED_WITHIN_SECONDS
    return True


def _sum_up_group(backend: Backend, note: GroupEnding) -> None:
    records = group_records(backend, note.group)
    if not records and backend.now() < note.at + INDEXED_WITHIN_SECONDS:
        return  # the index has yet to show the job that wrote this note
    # A job that is not settled yet will write this note again, and would bring a second summary.
    if all(record.settled for record in records):
        if records:
            summary = summarise_group(note.group, records, backend.now())
            backend.outbox.alert(messages.group_ended(backend.stack, summary, records))
        backend.notes.delete(note)


def budget_warning(backend: Backend, notes: Sequence[Note]) -> tuple[BudgetWarned, Budget] | None:
    """Once a month when reservations reach 80%, since holds follow them, and once when spending does."""
    month = month_of(backend.now())
    budget = budget_of(backend, month)
    if budget is None or budget.committed_usd < WARN_AT * budget.limit_usd:
        return None
    spent = budget.spent_usd >= WARN_AT * budget.limit_usd
    note = BudgetWarned(
        month=month, limit_usd=budget.limit_usd, measure="spent" if spent else "committed", at=backend.now()
    )
    return None if any(earlier.key == note.key for earlier in notes) else (note, budget)
