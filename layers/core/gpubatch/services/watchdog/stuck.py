"""Finds the jobs that wait, asks why once for each queue and shape, and alerts once for each cause and queue."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gpubatch.domain.alerts import messages
from gpubatch.domain.alerts.notes import Note, OpenAlert
from gpubatch.domain.base.causes import HEALTHY, Cause, Diagnosis, ReadFailure
from gpubatch.domain.job import holds, lifecycle
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.waits import WaitDiagnosis, diagnosis_of, wait_key
from gpubatch.domain.placement.shortages import Shortages
from gpubatch.services.backend import Backend
from gpubatch.services.ports import Diagnoser
from gpubatch.services.queries.reasons import for_alert
from gpubatch.services.watchdog.alerts_of_moves import by_first_queue, filed_under, still_looking

DIAGNOSE_AFTER_SECONDS = 60  # long before the alert, so that `status` and `watch` can say why
HEALTHY_WAIT_SECONDS = 4 * 3600
SUBMIT_GRACE_SECONDS = 30
ALL_CLEAR_GRACE_SECONDS = 600  # while jobs still wait, a cause that drops out of sight may well come back
MAX_DIAGNOSES = 12  # in one round


class Wait(NamedTuple):
    """Jobs that wait for the same thing, the oldest first."""

    queue: str  # empty for the budget, which all queues share
    jobs: list[LiveJobSummary]
    known: Diagnosis | None = None  # from an earlier round, for jobs in Batch

    @property
    def key(self) -> str | None:
        return wait_key(self.jobs[0])

    @property
    def cause(self) -> Cause | None:
        return self.known.cause if self.known else self.jobs[0].cause

    @property
    def has_fault(self) -> bool:
        return self.cause not in (None, *HEALTHY)


class Diagnosed(NamedTuple):
    wait: Wait
    why: Diagnosis
    is_new: bool = True  # False if this round's reads failed, and `why` is what an earlier round found


def find_waits(live: Sequence[LiveJobSummary], in_batch: dict[str, BatchJob]) -> list[Wait]:
    alike: dict[tuple[str, str | None, str | None], list[LiveJobSummary]] = defaultdict(list)
    for summary in live:
        if (
            summary.status.ended
            or summary.status is Status.RUNNING
            or (summary.hold_key and summary.cause in HEALTHY)
        ):
            continue
        queue = "" if summary.cause is Cause.BUDGET_EXHAUSTED else summary.queue or ""
        job = in_batch.get(summary.batch_job_id or "")
        if job is None:
            alike[queue, summary.status, summary.cause if summary.hold_key else summary.shape].append(summary)
        elif not job.ended and job.status != "RUNNING" and len(job.attempts) == summary.seen[0]:
            # Take the status from Batch, since the event that said RUNNABLE may have been lost.
            seen = summary.but(status=Status(job.status), seen=max(summary.seen, lifecycle.progress(job)))
            alike[queue, job.status, summary.shape].append(seen)
    waits = [Wait(queue, sorted(jobs, key=_since)) for (queue, _, _), jobs in alike.items()]
    return sorted(waits, key=lambda wait: _since(wait.jobs[0]))


def with_earlier_diagnoses(backend: Backend, waits: Sequence[Wait]) -> list[Wait]:
    earlier = backend.notes.explanations(wait.key for wait in waits if wait.key)

    def known(wait: Wait) -> Diagnosis | None:
        return next((why for job in wait.jobs if (why := diagnosis_of(job, earlier))), None)

    return [wait._replace(known=known(wait)) for wait in waits]


def store_diagnosis(backend: Backend, found: Diagnosed, shortages: Shortages | None) -> None:
    """For the API to show with each of the jobs. A held job has its reason in its record."""
    if found.wait.key:
        backend.notes.explain(
            WaitDiagnosis(
                key=found.wait.key, diagnosis=found.why, at=backend.now(), to_fit=True, shortages=shortages
            )
        )


def diagnose(
    backend: Backend, diagnoser: Diagnoser, waits: Sequence[Wait], notes: Sequence[Note]
) -> list[Diagnosed]:
    now, stack = backend.now(), backend.stack
    alerted = {(note.queue, note.cause) for note in notes if isinstance(note, OpenAlert) and not note.over}

    def is_due(job: LiveJobSummary) -> bool:
        if job.batch_job_id is None:
            return bool(job.hold_key) or now - job.since >= stack.stuck_after_seconds + SUBMIT_GRACE_SECONDS
        return bool(job.blocked_reason) or now - _since(job) >= min(
            stack.stuck_after_seconds, DIAGNOSE_AFTER_SECONDS
        )

    def urgency(wait: Wait) -> tuple[bool, bool, int]:
        """When there are too many for one round: an alert that is owed, then a first answer, then in turn."""
        oldest = wait.jobs[0]
        overdue = bool(oldest.hold_key) or now - _since(oldest) >= stack.stuck_after_seconds
        queue = oldest.first_queue or wait.queue
        cause = wait.cause and filed_under(queue, wait.cause, wait.jobs, alerted)
        owed = overdue and wait.has_fault and (queue, cause) not in alerted
        return not owed, wait.cause is not None, _rotation(wait, now)

    due = sorted((wait for wait in waits if any(map(is_due, wait.jobs))), key=urgency)[:MAX_DIAGNOSES]
    answers = backend.runtime.each(lambda wait: _diagnose_wait(backend, diagnoser, wait), due)
    return [found for found in answers if found]


def _diagnose_wait(backend: Backend, diagnoser: Diagnoser, wait: Wait) -> Diagnosed | None:
    oldest = wait.jobs[0]
    with backend.best_effort("diagnose a wait", job_id=oldest.id):
        if oldest.batch_job_id is None:
            record = backend.load(oldest.id)
            if record.status is not Status.QUEUED:
                return None
            why = holds.not_yet_submitted(record) if record.admitted else record.diagnosis
            return Diagnosed(wait, why) if why else None
        why = diagnoser.wait(
            oldest.batch_job_id,
            waited_seconds=backend.now() - oldest.since,
            blocked_reason=next((job.blocked_reason for job in wait.jobs if job.blocked_reason), None),
            stack=backend.stack.name,
        )
        if why and is_inconclusive(why):
            # The round may have failed to read the earlier diagnosis. If that fails again, the wait is left out.
            [last] = [wait] if wait.known else with_earlier_diagnoses(backend, [wait])
            if last.has_fault:  # It still stands. An older release kept it in the job's record.
                why = last.known or backend.load(oldest.id).diagnosis
                return Diagnosed(wait, why, is_new=False) if why else None
        return Diagnosed(wait, why) if why else None
    return None


def alert(
    backend: Backend,
    found: Sequence[Diagnosed],
    waits: Sequence[Wait],
    notes: Sequence[Note],
    live: Sequence[LiveJobSummary],
) -> None:
    """Sends the alerts and the all-clears that are due."""
    explained = {id(one.wait) for one in found}
    unexplained = [part for wait in waits if id(wait) not in explained for part in _parts(wait)]
    found = [one._replace(wait=part) for one in found for part in _parts(one.wait)]
    waiting = {wait.queue for wait in [*unexplained, *(one.wait for one in found)]}
    open_alerts = {(note.queue, note.cause): note for note in notes if isinstance(note, OpenAlert)}
    # Where an alert is out, a diagnosis that failed is neither a second fault nor the end of the first.
    alerted = {open_alert.queue for open_alert in open_alerts.values() if not open_alert.over}
    unseen = {one.wait.queue for one in found if is_inconclusive(one.why)} & alerted
    by_cause: dict[tuple[str, Cause], list[Diagnosed]] = defaultdict(list)
    for one in found:
        if not (one.wait.queue in unseen and is_inconclusive(one.why)):
            cause = filed_under(one.wait.queue, one.why.cause, one.wait.jobs, [*open_alerts, *by_cause])
            by_cause[one.wait.queue, cause].append(one)

    for (queue, cause), same in by_cause.items():
        _alert_once(backend, queue, cause, same, open_alerts.pop((queue, cause), None))
    for (queue, cause), open_alert in open_alerts.items():
        unknown = queue in unseen or any(wait.queue == queue and wait.cause is cause for wait in unexplained)
        if not unknown and (open_alert.over or not still_looking(open_alert, live)):
            _clear(backend, open_alert, ALL_CLEAR_GRACE_SECONDS if queue in waiting else 0)


def _alert_once(
    backend: Backend, queue: str, cause: Cause, found: list[Diagnosed], open_alert: OpenAlert | None
) -> None:
    now, why = backend.now(), found[0].why
    jobs = sorted((job for one in found for job in one.wait.jobs), key=_since)
    if open_alert and not open_alert.over:
        if open_alert.gone_since:
            backend.notes.put(open_alert.checked(now, fault_present=True))
    elif _is_overdue(backend, jobs, why):
        # Sent before it is noted: a crash in between repeats the alert, and never loses it.
        backend.outbox.alert(
            messages.jobs_stuck(backend.stack, queue, jobs, for_alert(backend, jobs[0].id, why), now)
        )
        backend.notes.put(OpenAlert(queue=queue, cause=cause, at=now))


def _clear(backend: Backend, open_alert: OpenAlert, grace: float) -> None:
    """Sends the all-clear, once the fault has been absent for `grace`."""
    now = backend.now()
    if open_alert.may_clear(now, grace):
        # Noted before it is sent: after an all-clear, the next job that is stuck must be alerted.
        backend.notes.put(open_alert.but(over=True))
        backend.outbox.alert(messages.cleared(backend.stack, open_alert, now))
        backend.notes.delete(open_alert)
    elif open_alert.gone_since is None:
        backend.notes.put(open_alert.checked(now, fault_present=False))


def _parts(wait: Wait) -> list[Wait]:
    """Its jobs, by the queue that their alert is filed under."""
    return [Wait(queue, jobs, wait.known) for queue, jobs in by_first_queue(wait.queue, wait.jobs).items()]


def _is_overdue(backend: Backend, jobs: list[LiveJobSummary], why: Diagnosis) -> bool:
    waited, limit = backend.now() - _since(jobs[0]), backend.stack.stuck_after_seconds
    if why.healthy:
        # A job that has just moved is always scaling up, however long it waited elsewhere.
        since = min(job.since if job.first_queue else _since(job) for job in jobs)
        return backend.now() - since >= max(limit, HEALTHY_WAIT_SECONDS)
    # A hold is certain. So is a fault that Batch flags and the evidence names, unless a move will avoid it.
    certain = why.cause is not Cause.UNKNOWN and any(job.blocked_reason and not job.can_move for job in jobs)
    return waited >= limit or certain or any(job.hold_key for job in jobs)


def is_inconclusive(why: Diagnosis) -> bool:
    """No cause was found, but a read failed in a way that may not happen next time."""
    transient = {ReadFailure.THROTTLED, ReadFailure.NO_ANSWER}
    return why.cause is Cause.UNKNOWN and not transient.isdisjoint(why.read_failures)


def _rotation(wait: Wait, now: float) -> int:
    """An order that changes every minute."""
    return int(wait.jobs[0].id, 36) * (int(now // 60) + 1) % 10007


def _since(job: LiveJobSummary) -> float:
    return job.waiting_since or job.since
