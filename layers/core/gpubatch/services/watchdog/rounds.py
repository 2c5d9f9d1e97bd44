"""One round of the watchdog: whatever an event or a function failed to do, this does within a minute."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from gpubatch.domain.alerts.notes import Note
from gpubatch.domain.base.causes import Cause
from gpubatch.domain.base.chunks import chunks
from gpubatch.domain.base.errors import CallFailed, GpubatchError, Unreadable
from gpubatch.domain.job import lifecycle
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.record import LEASE_SECONDS
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.held import release_held
from gpubatch.services.jobs.observe import record_named
from gpubatch.services.jobs.pace import LAUNCHES_A_SECOND
from gpubatch.services.ports import Diagnoser
from gpubatch.services.watchdog import moving, reminders, repairs, stuck

T = TypeVar("T")
R = TypeVar("R")
Seen = tuple[LiveJobSummary, BatchJob | None]  # with None for a job that Batch does not know


class RoundFailed(GpubatchError):
    """The round did what it could, but met a fault that will not go away by itself."""


def note_blocked(backend: Backend, job: BatchJob) -> None:
    """Keeps Batch's blocked-queue event as evidence only, since it also comes while the first host boots."""
    with suppress(Unreadable):
        if record := record_named(backend, job):
            backend.change(record, lambda latest: lifecycle.block(latest, job))


def run_round(
    backend: Backend,
    diagnoser: Diagnoser,
    deadline: float,
    afterwards: Callable[[Sequence[Note]], None] | None = None,
) -> None:
    """With no live job, it makes two calls, or three with a budget. `afterwards` gets what time is left."""
    live, notes, this_round = backend.jobs.live(), backend.notes.all(), _Round(backend, diagnoser, deadline)
    if (
        reminders.due_notes(backend, notes, live)
        or not this_round.all_running_as_recorded(live)
        or reminders.budget_warning(backend, notes)
    ):
        this_round.run_under_lease(live)
    if afterwards:
        this_round.step(lambda: afterwards(notes))  # without the lease, so that it can't delay the next round
    if faults := this_round.faults:
        raise RoundFailed(f"{len(faults)} steps failed; the first: {faults[0]}") from faults[0]


@dataclass
class _Round:
    backend: Backend
    diagnoser: Diagnoser
    deadline: float
    faults: list[Exception] = field(default_factory=list)
    next_launch_at: float = 0

    def all_running_as_recorded(self, live: list[LiveJobSummary]) -> bool:
        """True for most of a job's life. The round then has nothing to do, and need not take the lease."""
        if any(summary.status is not Status.RUNNING or summary.due_at is not None for summary in live):
            return False
        return not any(repairs.is_behind(*one) for one in self._ask_batch(live))

    def run_under_lease(self, live: list[LiveJobSummary]) -> None:
        """One round at a time, or two could send one alert."""
        token, now = self.backend.runtime.token(), self.backend.now()
        if not self.backend.watchdog_lease.acquire(token, now, now + LEASE_SECONDS):
            return
        try:
            self._run(live)
        finally:
            self.backend.watchdog_lease.release(token)

    def _run(self, live: list[LiveJobSummary]) -> None:
        backend = self.backend
        notes = backend.notes.all()  # again: until the lease was ours, another round may have changed them
        seen = self._ask_batch(live)

        # Alerts come first: a long list of repairs must not delay them.
        in_batch = {job.id: job for _, job in seen if job}
        waits = stuck.find_waits(live, in_batch)
        waits = self.step(partial(stuck.with_earlier_diagnoses, backend, waits)) or waits
        found = self.step(lambda: stuck.diagnose(backend, self.diagnoser, waits, notes)) or []
        self.step(lambda: stuck.alert(backend, found, waits, notes, live))
        self.step(lambda: reminders.warn_of_budget(backend, notes))
        self.step(lambda: reminders.alert_unreadable(backend, notes))
        self._each(partial(reminders.act_on, backend), reminders.due_notes(backend, notes, live))

        behind = [summary for summary, job in seen if repairs.is_behind(summary, job)]
        self._each(lambda one: repairs.repair(backend, one, in_batch.get(one.batch_job_id or "")), behind)
        waiters = moving.find_waiters(backend, live, in_batch, found)
        shortages = self.step(lambda: moving.note_shortages(backend, live, found, waiters))
        # After the repairs, so that it covers those jobs.
        self._each(lambda one: stuck.store_diagnosis(backend, one, shortages), found)
        if shortages:
            self._move(self.step(lambda: moving.plan_moves(backend, live, waiters, shortages)) or [])
        self._reconcile(live)

    def _ask_batch(self, live: list[LiveJobSummary]) -> list[Seen]:
        """Jobs that could not be asked about are left out."""

        def describe(few: Sequence[LiveJobSummary]) -> list[Seen]:
            known = {
                job.id: job for job in self.backend.batch.describe([one.batch_job_id or "" for one in few])
            }
            return [(summary, known.get(summary.batch_job_id or "")) for summary in few]

        bound = [summary for summary in live if summary.batch_job_id and not summary.status.ended]
        return [one for page in self._each(describe, chunks(bound)) for one in page or []]

    def _move(self, cancels: list[moving.Cancel]) -> None:
        """Each cancel is followed by a submission, so they keep to Batch's rate for those."""
        for few in chunks(cancels, LAUNCHES_A_SECOND):
            if self._may_launch(len(few)):
                self._each(partial(moving.ask_to_move, self.backend), few)

    def _reconcile(self, live: list[LiveJobSummary]) -> None:
        reconcile, now = partial(repairs.reconcile, self.backend), self.backend.now()
        due = [summary for summary in live if summary.due_at is not None and summary.due_at <= now]
        self._each(reconcile, [summary for summary in due if summary.status is not Status.QUEUED])
        ready = [summary for summary in due if summary.status is Status.QUEUED and not summary.hold_key]
        for few in chunks(ready, LAUNCHES_A_SECOND):
            if self._may_launch(len(few)):
                self._each(reconcile, few)
        # Thousands may each wait for another job. Reading all their dependencies would use up every round.
        unended = {summary.id for summary in live if not summary.status.ended}
        held = [summary for summary in due if summary.hold_key]
        first = [summary for summary in held if not _waits_only_for(summary, unended)]
        self.step(lambda: release_held(self.backend, held, first, lambda count, _: self._may_launch(count)))

    def _may_launch(self, count: int) -> bool:
        self.backend.runtime.sleep(max(0, min(self.next_launch_at, self.deadline) - self.backend.now()))
        self.next_launch_at = self.backend.now() + count / LAUNCHES_A_SECOND
        return self.backend.now() < self.deadline

    def _each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R | None]:
        return self.backend.runtime.each(
            lambda item: self.step(partial(work, item), job_id=getattr(item, "id", None)), items
        )

    def step(self, work: Callable[[], R], job_id: str | None = None) -> R | None:
        """None if time is up or the step failed: an error with one job must not keep the round from the others."""
        if self.backend.now() >= self.deadline:
            return None
        try:
            return work()
        except Exception as error:
            self.backend.telemetry.error("A step of the watchdog failed", error, job_id=job_id)
            # An unreadable item has an alert of its own, and a transient failure passes by itself.
            if not (isinstance(error, Unreadable) or (isinstance(error, CallFailed) and error.transient)):
                self.faults.append(error)
            return None


def _waits_only_for(summary: LiveJobSummary, job_ids: set[str]) -> bool:
    return summary.cause is Cause.WAITING_FOR_DEPENDENCY and job_ids.issuperset(summary.depends_on)
