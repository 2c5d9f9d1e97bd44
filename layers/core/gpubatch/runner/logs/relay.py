"""Passes all output, the job's and the runner's own, through a `Screen` on its way to the container's log.

Standard output and standard error share one pipe, which keeps their lines in order.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import sys
import threading
import time
from typing import Callable, Iterator, NamedTuple

from ..base.parallel import in_background
from .screen import END_OF_OUTPUT, Screen

F_SETPIPE_SZ = 1031
PIPE_BYTES = 1024 * 1024
DRAIN_SECONDS = 30.0  # A log that takes nothing more must not keep the host.
LONGEST_PAUSE = 15  # This is a multiple of the first pause between two lines of a bar.
RECENT_BYTES = 64 * 1024
CATCH_UP_SECONDS = 2.0
BARS_BACKLOG_BYTES = 256 * 1024
LINES_BACKLOG_BYTES = 32 * 1024 * 1024


class Stretch(NamedTuple):
    data: bytes
    since: float
    until: float
    dropped: bool  # Some that came before it is lost.


class Backlog:
    """Output that waits for a slower reader. When it is full the oldest goes, so the log never waits."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._data = bytearray()
        self._since = self._until = time.time()
        self._dropped = False

    def add(self, data: bytes) -> None:
        with self._lock:
            self._until = time.time()
            self._since = self._since if self._data else self._until
            self._dropped = self._dropped or len(self._data) + len(data) > self._limit
            self._data += data[-self._limit :]
            del self._data[: -self._limit]

    def take(self) -> Stretch:
        with self._lock:
            data, since, until, dropped = self._data, self._since, self._until, self._dropped
            self._data, self._since, self._dropped = bytearray(), until, False
        return Stretch(bytes(data), since, until, dropped)


class Tap(NamedTuple):
    """The output as it was written, with every drawing of a bar."""

    started_at: float
    bars: Backlog
    lines: Backlog | None
    catch_up: Callable[[], None]


class RecentOutput:
    """Takes output from the pipe through the screen, and remembers the end of it."""

    def __init__(self, source: int) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._kept = bytearray()
        self._backlogs: list[Backlog] = []

    def tap(self, *, lines: bool) -> Tap:
        """From now on. What `setup` wrote is no part of it."""
        self._catch_up()
        tap = Tap(
            time.time(),
            Backlog(BARS_BACKLOG_BYTES),
            Backlog(LINES_BACKLOG_BYTES) if lines else None,
            self._catch_up,
        )
        self._backlogs = [tap.bars, *filter(None, [tap.lines])]
        return tap

    def take(self, screen: Screen) -> bytes:
        with self._lock:
            data = os.read(self._source, PIPE_BYTES)  # One read empties the pipe.
            for backlog in self._backlogs:
                backlog.add(data)
            lines = screen.feed(data)
            self._kept += lines[-RECENT_BYTES:]
            del self._kept[:-RECENT_BYTES]
        return lines

    def read(self) -> bytes:
        """The last whole lines, once those that are still in the pipe have been taken."""
        self._catch_up()
        with self._lock:
            kept = bytes(self._kept)
        return kept if len(kept) < RECENT_BYTES else kept.partition(b"\n")[2]

    def _catch_up(self) -> None:
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while select.select([self._source], [], [], 0)[0] and time.monotonic() < deadline:
            time.sleep(0.001)
        with self._lock:  # The last read may still be under way.
            pass


@contextlib.contextmanager
def relayed_output(first_pause: float) -> Iterator[RecentOutput]:
    """On leaving, all that was written before is in the log, even if some process still holds the pipe."""
    output, errors = os.dup(1), os.dup(2)
    source, sink = os.pipe()
    ending, end = os.pipe()
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # The usual 64 KiB is only slower.
            fcntl.fcntl(sink, F_SETPIPE_SZ, PIPE_BYTES)
    recent = RecentOutput(source)
    relay = in_background(lambda: _relay(source, recent, ending, output, first_pause))
    os.dup2(sink, 1)
    os.dup2(sink, 2)
    try:
        yield recent
    finally:
        os.dup2(output, 1)
        os.dup2(errors, 2)
        os.close(end)
        relay.join(DRAIN_SECONDS)


def mark_end_of_output() -> None:
    """A command's last line may have no newline, and a bar may have been left where it stood."""
    with contextlib.suppress(OSError):
        os.write(1, END_OF_OUTPUT)


def pause_after(elapsed: float, first_pause: float) -> float:
    """A bar gets a line often while someone is likely to be watching, and seldom once it has run for long."""
    return min(max(elapsed / 10, first_pause), first_pause * LONGEST_PAUSE)


def _relay(source: int, recent: RecentOutput, ending: int, output: int, first_pause: float) -> None:
    screen = Screen()
    first_shown = 0.0
    show_at = time.monotonic() + first_pause
    while True:
        ready, _, _ = select.select([source, ending], [], [], max(show_at - time.monotonic(), 0))
        if source in ready:
            _send(output, recent.take(screen))
        if ending in ready:
            _send(output, screen.finish())
            return
        now = time.monotonic()
        if now >= show_at:
            bars = screen.show()
            _send(output, bars)
            first_shown = (first_shown or now) if bars else 0.0
            show_at = now + pause_after(now - (first_shown or now), first_pause)


def _send(output: int, data: bytes) -> None:
    rest = memoryview(data)
    with contextlib.suppress(OSError):  # A closed log must not end the job, nor block it.
        while rest:
            rest = rest[os.write(output, rest) :]
