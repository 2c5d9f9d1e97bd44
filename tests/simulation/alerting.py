"""Judges the alerts about stuck jobs: each comes in time, comes once, and is not taken back while it is true."""

import re

from gpubatch.domain.base.causes import Cause
from gpubatch.domain.placement.shortages import SHORT
from tests.simulation.promises import ALERTED
from tests.simulation.referee import job_id_of
from tests.simulation.weather import LATEST_LANDING_SECONDS, LONGEST_LAG_SECONDS

GRACE_SECONDS = 120
_SUBJECT = re.compile(r"\[gpubatch\] (?:\d+ jobs? (stuck)|cleared): (\w+)(?: on (.+?))?(?: and other pools)?")
_HOLDS = (Cause.BUDGET_EXHAUSTED, Cause.QUOTA_TOO_LOW)


class AlertReferee:
    def __init__(self, history):
        self._history, self._world, self._clock = history, history.world, history.world.clock
        self._open = {}  # (queue, cause) -> when it was last alerted
        self._starved_at = {}
        self._bound_at = {}
        self._last_mishap = None  # of a round: after it, an alert may have gone out and not been noted
        self._world.outbox.on_alert = self._sent

    def starved(self, queue):
        self._starved_at[queue] = self._clock.time
        for job in self._world.batch.jobs.values():
            if job.queue == queue:
                self.batch_moved(job)

    def batch_moved(self, job):
        if since := self._stuck_since(job):
            self._at_deadline(self._check_wait, job, since)

    def written(self, before, after):
        if after.batch_job_id:
            self._bound_at.setdefault(after.batch_job_id, self._clock.time)
        if _hold_of(after) and _hold_of(after) != _hold_of(before):
            self._at_deadline(self._check_hold, after)

    def round_went_wrong(self):
        self._last_mishap = self._clock.time

    def _stuck_since(self, job):
        if job.status == "RUNNABLE" and job.queue in self._world.batch.starved:
            return max(job.history[-1][0], self._starved_at[job.queue])
        return None

    def _at_deadline(self, check, *args):
        wait = max(self._world.stack.stuck_after_seconds, self._history.weather.quiet_from - self._clock.time)
        self._clock.after(wait + GRACE_SECONDS, check, *args)

    def _check_wait(self, job, since):
        if self._stuck_since(job) == since and self._world.record(job_id_of(job)).batch_job_id == job.id:
            queue, cause = self._filed_under(job), self._world.batch.starved[job.queue]
            if self._world.record(job_id_of(job)).places:  # one alert covers the shortages of all its places
                cause = next(
                    (other for where, other in self._open if where == queue and other in SHORT), cause
                )
            self._expect(job.id, queue, cause)

    def _filed_under(self, job):
        record = self._world.record(job_id_of(job))
        return record.queues[0] if record.places else job.queue

    def _check_hold(self, earlier):
        record = self._world.record(earlier)
        if _hold_of(record) and record.history == earlier.history:
            self._expect(record.id, *_hold_of(record))

    def _expect(self, what, queue, cause):
        self._history.reach("alert was due by its deadline")
        if (queue, cause) not in self._open:
            self._history.violate(ALERTED, f"{what} is stuck for {cause}, and no alert says so")

    def _sent(self, alert):
        history, now = self._history, self._clock.time
        history.trace(f"Alert: {alert.subject}")
        found = _SUBJECT.fullmatch(alert.subject)
        if not found:
            return
        stuck, cause, pool = found.groups()
        queue = f"gpubatch_{pool.replace(' ', '_')}" if pool else ""
        earlier, sender = self._open.get((queue, cause)), self._clock.invocation
        if stuck:
            history.reach("stuck alert")
            self._open[queue, cause] = now
            if earlier and not (self._last_mishap and self._last_mishap > earlier - LATEST_LANDING_SECONDS):
                history.violate(ALERTED, f"it was alerted twice: {alert.subject}")
            known = self._world.batch.starved.get(queue)
            failed_look = sender and "could not be read" in alert.message
            if failed_look and self._is_stored(known) and self._all_along(queue, known, sender):
                history.violate(ALERTED, f"a failed look made a second alert of jobs known to meet {known}")
        elif sender and earlier:  # one that lands late, like a delayed email, is about an older alert
            if self._all_along(queue, cause, sender):
                history.violate(ALERTED, f"it is not so: {alert.subject}")
            del self._open[queue, cause]

    def _is_stored(self, cause):
        """If the alert's note and the diagnosis were both lost, the next round can't know, and owes an alert."""
        notes = self._world.notes
        stored = [*notes.kept.values(), *(one.diagnosis for one in notes.diagnoses.values())]
        return any(getattr(one, "cause", None) == cause for one in stored)

    def _all_along(self, queue, cause, sender):
        """Whether a job that the round must have known of has been stuck since before the alert, and still is."""
        alerted_at = self._open.get((queue, cause))
        if alerted_at is None or self._world.batch.starved.get(queue) != cause:
            return False
        lag = LONGEST_LAG_SECONDS if sender.started < self._history.weather.quiet_from else 1
        return any(
            job.queue == queue == self._filed_under(job)
            and (since := self._stuck_since(job))
            and max(since, self._bound_at.get(job.id, float("inf")) + lag) < alerted_at < sender.started
            for job in self._world.batch.jobs.values()
        )


def _hold_of(record):
    cause = record and not record.status.ended and record.diagnosis and record.diagnosis.cause
    if cause not in _HOLDS:
        return None
    return "" if cause is Cause.BUDGET_EXHAUSTED else record.queues[-1], cause
