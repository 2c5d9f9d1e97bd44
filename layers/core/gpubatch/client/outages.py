"""Waits for the network to come back, for the calls that follow a job. It says so through `logging`."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from gpubatch.client.errors import GpubatchError, Unreachable, is_outage, without_fix
from gpubatch.domain.base.units import format_duration

T = TypeVar("T")

MAX_OUTAGE_SECONDS = 600
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10

logger = logging.getLogger("gpubatch.client")


class Outages:
    """Threads share one, so that an outage is reported once, however many calls it holds up."""

    def __init__(self, limit: float = MAX_OUTAGE_SECONDS) -> None:
        self.limit = limit
        self._lock = threading.Lock()
        self._waiting = 0

    def ride_out(self, call: Callable[[], T], deadline: float = math.inf) -> T:
        """Repeats `call` while the service can't be reached. `deadline` is in `time.monotonic()`'s terms."""
        with self.watching() as outage:
            while True:
                try:
                    result = call()
                except GpubatchError as error:
                    if not is_outage(error) or time.monotonic() >= deadline:
                        raise
                    time.sleep(max(0, min(outage.pause_after(error), deadline - time.monotonic())))
                else:
                    outage.end()
                    return result

    def stop_waiting(self) -> None:
        """Makes each waiting thread give up at its next try. Ctrl-C reaches only the main one."""
        self.limit = 0

    @contextmanager
    def watching(self) -> Iterator["Outage"]:
        outage = Outage(self)
        try:
            yield outage
        finally:
            outage.end(recovered=False)

    def count_waiting(self, change: int) -> int:
        with self._lock:
            self._waiting += change
            return self._waiting


class Outage:
    """One call's run of failures."""

    def __init__(self, outages: Outages) -> None:
        self._outages = outages
        self._since: float | None = None
        self._pause = _FIRST_PAUSE

    def pause_after(self, error: GpubatchError) -> float:
        """How long to wait before the next try. Past the limit, raises instead."""
        limit, now = self._outages.limit, time.monotonic()
        why = without_fix(error)
        if limit <= 0:
            raise error
        if self._since is None:
            self._since, self._pause = now, _FIRST_PAUSE
            if self._outages.count_waiting(+1) == 1:
                logger.warning(
                    "Lost contact with the service; trying again for up to %s. Jobs are not affected. %s",
                    _duration(limit),
                    why,
                )
        left = self._since + limit - now
        if left <= 0:
            raise Unreachable(
                f"Gave up after {_duration(limit)} without contact with the service. {why}",
                "Jobs are not affected. Check your network, and try again.",
            ) from error
        pause, self._pause = self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        return min(pause * random.uniform(0.5, 1), left)

    def end(self, *, recovered: bool = True) -> None:
        if self._since is None:
            return
        lasted, self._since = time.monotonic() - self._since, None
        if self._outages.count_waiting(-1) == 0 and recovered:
            # At the same level as the loss, so that whoever saw that sees this.
            logger.warning("Back in contact with the service, after %s.", _duration(lasted))


def _duration(seconds: float) -> str:
    return format_duration(math.ceil(seconds))
