"""Diagnoses and alerts the stuck jobs of the queues in `WatchQueues`. It only reads them, and only after the round."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gpubatch.domain.alerts import messages, watched
from gpubatch.domain.alerts.notes import Note, WatchedFault, WatchedQueue
from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.diagnosis.waiting.facts import JobFacts, Queue, QueuedJob
from gpubatch.services.backend import Backend
from gpubatch.services.ports import Diagnoser
from gpubatch.services.watchdog.stuck import ALL_CLEAR_GRACE_SECONDS, is_inconclusive

# A full environment may keep its queue still for days, and a diagnosis takes some 20 calls.
LOOK_EVERY_SECONDS = 300
MAX_LOOKS = 6  # in one round
LOOK_SECONDS = 15  # no diagnosis starts with less of the round left


class QueueReader(Protocol):
    def queues(self, names: tuple[str, ...]) -> list[Queue]: ...
    def front(self, queue: str) -> list[QueuedJob]: ...
    def jobs(self, ids: tuple[str, ...]) -> list[JobFacts]: ...


class _Front(NamedTuple):
    """A queue's first 100 RUNNABLE jobs. No call costs more however many there are behind them."""

    queue: str
    jobs: list[QueuedJob]
    stalled: QueuedJob | None = None  # the first that has not moved up for too long
    failure: CallFailed | None = None


@dataclass(frozen=True)
class QueueWatch:
    backend: Backend
    reader: QueueReader
    diagnoser: Diagnoser
    deadline: float

    def run(self, notes: Sequence[Note]) -> None:
        """While the queues are empty or moving, it makes one call for each."""
        backend, known = self.backend, _by_queue(notes)
        if not self._has_time():
            return
        names = self._names()
        fronts = [front for front in backend.runtime.each(self._front, names) if front]
        # A queue that `*` no longer finds has no jobs.
        fronts += [_Front(name, []) for name in known if name not in names]
        if not any(self._is_due(front, known.get(front.queue)) for front in fronts):
            return
        known = _by_queue(backend.notes.all())  # again: the round before this may have ended meanwhile
        due = [front for front in fronts if self._is_due(front, known.get(front.queue))]
        looks = [front for front in due if front.stalled]
        looks.sort(key=lambda front: known[front.queue].looked_at if front.queue in known else 0)
        backend.runtime.each(
            lambda front: self._check(front, known.get(front.queue)),
            [*looks[:MAX_LOOKS], *(front for front in due if not front.stalled)],
        )

    def _has_time(self) -> bool:
        return self.backend.now() + LOOK_SECONDS <= self.deadline

    def _names(self) -> list[str]:
        stack = self.backend.stack
        names = stack.watch_queues
        if watched.ALL_QUEUES in names:
            names = [queue.name for queue in self.reader.queues(()) if queue.environments]
        return [name for name in dict.fromkeys(names) if not watched.is_own(stack, name)]

    def _front(self, queue: str) -> _Front | None:
        """None if time is up, or if the read failed in a way that may pass."""
        stack = self.backend.stack
        if not self._has_time():
            return None
        try:
            jobs = self.reader.front(queue)
        except CallFailed as failure:
            # One that `*` found may have been deleted since.
            lasting = failure.denied or (not failure.transient and queue in stack.watch_queues)
            return _Front(queue, [], failure=failure) if lasting else None
        # The time at its position, unlike a job's age, leaves out its time in PENDING, and behind a queue that moves.
        limit = self.backend.now() - stack.stuck_after_seconds
        return _Front(queue, jobs, next((job for job in jobs if job.since and job.since <= limit), None))

    def _is_due(self, front: _Front, note: WatchedQueue | None) -> bool:
        if note is None:
            return bool(front.stalled or front.failure)
        if front.failure:
            return all(fault.code != watched.NOT_WATCHED or fault.over for fault in note.faults)
        every = min(LOOK_EVERY_SECONDS, self.backend.stack.stuck_after_seconds)
        return not front.stalled or self.backend.now() - note.looked_at >= every

    def _check(self, front: _Front, stored: WatchedQueue | None) -> None:
        backend, now = self.backend, self.backend.now()
        if not self._has_time():
            return
        note = stored or WatchedQueue(queue=front.queue, at=now)
        with backend.best_effort("watch a queue", queue=front.queue):
            why = self._diagnose(front)
            if why and is_inconclusive(why):
                return  # A diagnosis that failed is neither a second fault nor the end of the first.
            code = why.code if why else None
            note = note.but(faults=[one.checked(now, fault_present=one.code == code) for one in note.faults])
            if front.stalled:
                # With no fault to show, only a second look can tell a queue that stands from one that moves.
                if why and why.cause is Cause.UNKNOWN and note.job_id != front.stalled.job_id:
                    why = None
                note = note.but(looked_at=now, job_id=front.stalled.job_id)
            if why and not any(fault.code == why.code and not fault.over for fault in note.faults):
                if not self._claim_alert(front.queue, why.code):
                    return
                note = self._alert(front, note, why)
            if not front.failure:
                note = self._clear(front, note)
            if not (note.faults or front.stalled):
                backend.notes.delete(note)
            elif note != stored:
                backend.notes.put(note)

    def _diagnose(self, front: _Front) -> Diagnosis | None:
        """None if nothing is wrong. Other tools' jobs may well wait for days behind a full environment."""
        if front.failure:
            return watched.not_watched(self.backend.stack, front.queue, front.failure)
        if front.stalled is None:
            return None
        found = self.reader.jobs((front.stalled.job_id,))
        if not found or found[0].context.stack:  # another gpubatch stack sends its own alerts
            return None
        why = self.diagnoser.wait(front.stalled.job_id, waited_seconds=self._waited(front))
        return None if why is None or why.healthy else why

    def _waited(self, front: _Front) -> float:
        now = self.backend.now()
        return now - ((front.stalled and front.stalled.since) or now)

    def _claim_alert(self, queue: str, news: str) -> bool:
        """True for only one of two rounds that run at once. The lease would do, but would delay the stack's jobs."""
        return self.backend.notes.count(f"watched#{queue}#{news}#{self.backend.now() // 60:.0f}") == 1

    def _alert(self, front: _Front, note: WatchedQueue, why: Diagnosis) -> WatchedQueue:
        backend = self.backend
        if front.stalled:
            ids = list(dict.fromkeys(job.job_id for job in (front.stalled, *front.jobs)))
            names = {
                job.state.id: job.state.name for job in self.reader.jobs(tuple(ids[: messages.JOBS_SHOWN]))
            }
            alert = messages.watched_jobs_stuck(
                backend.stack, front.queue, ids, names, why, self._waited(front)
            )
        else:
            alert = messages.queue_not_watched(backend.stack, front.queue, why)
        # Sent before it is noted: a crash in between repeats the alert, and never loses it.
        backend.outbox.alert(alert)
        others = [fault for fault in note.faults if fault.code != why.code]
        return note.but(faults=[*others, WatchedFault(code=why.code, at=backend.now())])

    def _clear(self, front: _Front, note: WatchedQueue) -> WatchedQueue:
        backend, now = self.backend, self.backend.now()
        grace = ALL_CLEAR_GRACE_SECONDS if front.jobs else 0
        over = [
            fault
            for fault in note.faults
            if fault.may_clear(now, 0 if fault.code == watched.NOT_WATCHED else grace)
        ]
        rest = [fault for fault in note.faults if fault not in over]
        if not over or not self._claim_alert(front.queue, "cleared"):
            return note
        if {front.queue, watched.ALL_QUEUES} & set(backend.stack.watch_queues):
            # Noted before it is sent: after an all-clear, the next job that is stuck must be alerted.
            backend.notes.put(note.but(faults=[*rest, *(fault.but(over=True) for fault in over)]))
            for fault in over:
                backend.outbox.alert(messages.watched_cleared(backend.stack, front.queue, fault, now))
        return note.but(faults=rest)


def _by_queue(notes: Sequence[Note]) -> dict[str, WatchedQueue]:
    return {note.queue: note for note in notes if isinstance(note, WatchedQueue)}
