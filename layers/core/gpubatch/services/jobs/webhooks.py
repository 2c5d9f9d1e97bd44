"""Queues a job's end for its webhook, and sees that a sender runs. Only `webhook_sender.py` talks to receivers."""

from gpubatch.domain.alerts import messages
from gpubatch.domain.alerts.notes import WebhookFailed, WebhooksPending
from gpubatch.domain.base.units import DAY
from gpubatch.domain.job.delivery import DueDelivery
from gpubatch.domain.job.record import JobRecord
from gpubatch.services.backend import Backend

NOTE_OUTLIVES_SECONDS = 600  # far longer than a function can take between the note and its entry
ALERT_EVERY_SECONDS = DAY
LATE_SECONDS = 3600


def queue_delivery(backend: Backend, record: JobRecord) -> None:
    if not record.owes_webhook:
        return
    # The note comes first, so that the watchdog knows of every entry.
    backend.notes.put(WebhooksPending(at=backend.now()))
    backend.deliveries.add(DueDelivery(record.workload, int(backend.now()), record.id))
    with backend.best_effort("wake the sender of webhooks", job_id=record.id):
        wake_sender(backend)


def wake_sender(backend: Backend) -> None:
    """A sender reads the queue once more after it gives up its lease, so one that holds it now misses nothing."""
    if not backend.sender_lease.is_held(backend.now()):
        backend.outbox.wake_webhooks()


def check_queue(backend: Backend, note: WebhooksPending) -> None:
    """The watchdog's part. It reads one entry for each workload, however many wait."""
    entries, now = backend.deliveries.earliest(1), backend.now()
    # A sender that can't run gives nothing up, so it would never make an alert of its own.
    for late in (entry for entry in entries if entry.at <= now - LATE_SECONDS):
        backend.notes.put_if_absent(
            WebhookFailed(workload=late.workload, job_id=late.job_id, error="", late=True, at=now)
        )
    if any(entry.at <= now for entry in entries):
        wake_sender(backend)
    elif not entries and now >= note.at + NOTE_OUTLIVES_SECONDS:
        backend.notes.delete(note)


def alert_failure(backend: Backend, note: WebhookFailed) -> None:
    """The note stays for a day after its alert, and keeps the workload's other failures from making more."""
    if note.alerted:
        backend.notes.delete(note)
    else:
        message = messages.webhooks_late if note.late else messages.webhook_failed
        backend.outbox.alert(message(backend.stack, note))
        backend.notes.put(note.but(alerted=True))
