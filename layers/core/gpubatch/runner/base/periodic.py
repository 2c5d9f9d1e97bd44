"""Work that is repeated beside the command."""

from __future__ import annotations

import math
import threading
import time
from typing import Callable, TypeVar

from .parallel import in_background
from .report import log

T = TypeVar("T")


def poll(look: Callable[[], T | None], seconds: float) -> T:
    """Returns the first thing that `look` finds."""
    while True:
        found = look()
        if found:
            return found
        time.sleep(seconds)


class Periodic:
    def __init__(self, what: str, work: Callable[[], None], seconds: float, *, at_once: bool = False) -> None:
        self._what = what
        self._work = work
        self._seconds = seconds
        self._longest_wait = math.inf
        self._stopped = False
        self._wake = threading.Event()
        if at_once:
            self._wake.set()
        self._thread = in_background(self._repeat)

    def hurry(self, seconds: float) -> None:
        """Runs a round at once, and from then on at least this often."""
        self._longest_wait = seconds
        self._wake.set()

    def stop(self, wait_seconds: float | None = None) -> None:
        """Waits for the round in progress."""
        self._stopped = True
        self._wake.set()
        self._thread.join(wait_seconds)

    def _repeat(self) -> None:
        took, failures = 0.0, 0
        while True:
            # Never busy more than half of the time, and slower still while the work keeps failing.
            self._wake.wait(min(max(self._seconds, took, min(2**failures - 1, 60)), self._longest_wait))
            self._wake.clear()
            if self._stopped:
                return
            started = time.monotonic()
            try:
                self._work()
                failures = 0
            except Exception as error:
                if not failures:
                    log(f"could not {self._what}, and will try again: {error}")
                failures += 1
            took = time.monotonic() - started
