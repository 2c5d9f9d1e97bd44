"""How long each phase of an attempt took."""

from __future__ import annotations

import time


class Stopwatch:
    """One phase runs at a time, so they add up. What goes on in the background counts only while it is waited for."""

    def __init__(self) -> None:
        self._marks: list[tuple[str, float]] = []

    def enter(self, phase: str) -> None:
        self._marks.append((phase, time.monotonic()))

    def seconds(self) -> dict[str, float]:
        marks = list(self._marks)
        ends = [*(at for _, at in marks[1:]), time.monotonic()]
        totals: dict[str, float] = {}
        for index, (phase, start) in enumerate(marks):
            totals[phase] = round(totals.get(phase, 0) + ends[index] - start, 3)
        return totals
