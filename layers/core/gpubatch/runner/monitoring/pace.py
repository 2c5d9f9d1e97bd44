"""Works out a job's time left from how its progress grows. No I/O and no clock."""

from __future__ import annotations

from typing import NamedTuple


class Mark(NamedTuple):
    at: float
    done: float


class Pace:
    """It goes by at least the later half of what it has seen, so a slow start, or a resume's leap, soon drops out."""

    def __init__(self, source: str, done: float, now: float) -> None:
        self.source = source
        self._first = self._from = self._next_from = self.last = Mark(now, done)
        self._step_seconds = 0.0

    def note(self, done: float, now: float) -> None:
        if done <= self.last.done:
            return
        self._step_seconds, self.last = now - self.last.at, Mark(now, done)
        if now - self._first.at >= 2 * (self._next_from.at - self._first.at):
            self._from, self._next_from = self._next_from, self.last

    @property
    def measured_seconds(self) -> float:
        return self.last.at - self._first.at

    def seconds_left(self, total: float, now: float) -> float | None:
        """Within a step it counts down. A step that is overdue slows the pace."""
        if self.last.done <= self._from.done:
            return None
        into_step = min(now - self.last.at, self._step_seconds)
        seconds_each = (now - into_step - self._from.at) / (self.last.done - self._from.done)
        return max((total - self.last.done) * seconds_each - into_step, 0)
