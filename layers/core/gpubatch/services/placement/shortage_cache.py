"""What one function last read of the shortages, so that a burst of jobs does not read them for each."""

from collections.abc import Callable
from contextlib import suppress

from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.placement.shortages import Shortages

KEPT_SECONDS = 30


class ShortageCache:
    def __init__(self) -> None:
        self._shortages: Shortages | None = None
        self._read_at = 0.0

    def keep(self, shortages: Shortages, now: float) -> None:
        self._shortages, self._read_at = shortages, now

    def recent(self, read: Callable[[], Shortages], now: float) -> Shortages:
        """It never raises. At worst a job is launched into a shortage, and is moved later."""
        if now - self._read_at >= KEPT_SECONDS:
            self._read_at = now  # first, so that other threads go on with what there is
            with suppress(CallFailed):
                self._shortages = read()
        return self._shortages or Shortages()
