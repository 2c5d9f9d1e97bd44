"""Feeds the command's output to `pattern_worker`. The log never waits for it: what it can't keep up with is dropped."""

from __future__ import annotations

import json
import subprocess
import sys
import threading
import time
from typing import Any, Callable, Mapping

from ..base.parallel import in_background
from ..base.sources import source_of
from ..logs.relay import Backlog
from .series import Metrics

PIECE_BYTES = 256 * 1024
SKIPPED = "The `metrics` patterns could not keep up with the log, and skipped some lines. Use GPUBATCH_METRICS_FILE."
FAULTS = {
    "unreadable": "The pattern of metrics.{} is not valid in this image's Python. Use older syntax.",
    "no_number": "The pattern of metrics.{} matched something that is not a number. Narrow its group.",
    "slow": "The pattern of metrics.{} is too slow, and skipped some lines. Remove any repeat inside a repeat.",
    "given_up": "The pattern of metrics.{} stayed too slow, so it is no longer tried.",
}


class LogMetrics:
    def __init__(
        self,
        patterns: Mapping[str, str],
        backlog: Backlog,
        metrics: Metrics,
        warn: Callable[[str], None],
        poll_seconds: float,
    ) -> None:
        self._backlog = backlog
        self._metrics = metrics
        self._warn = warn
        self._rest = b""  # A line that has not ended.
        self._deadline: float | None = None
        self._ending = threading.Event()
        self._worker: Any = None
        self._thread = in_background(lambda: self._run(patterns, poll_seconds))

    def finish(self, deadline: float) -> None:
        """After the deadline it tries only the end of the log, whose values rank the job."""
        self._deadline = deadline
        self._ending.set()
        self._thread.join(max(deadline - time.monotonic(), 0) + 3)
        if self._thread.is_alive() and self._worker:
            self._warn(SKIPPED)
            self._worker.kill()

    def _run(self, patterns: Mapping[str, str], poll_seconds: float) -> None:
        command = [sys.executable, "-I", "-S", "-c", source_of("monitoring.pattern_worker")]
        try:
            with subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as self._worker:
                self._worker.stdin.write(json.dumps(patterns).encode() + b"\n")
                ending = False
                while not ending:
                    ending = self._ending.wait(poll_seconds)
                    self._catch_up(ending)
        except (OSError, ValueError):
            if not self._ending.is_set():
                self._warn(
                    "The process that tries the `metrics` patterns has ended, so they give no more points."
                )

    def _catch_up(self, ending: bool) -> None:
        data, since, until, dropped = self._backlog.take()
        if dropped:
            self._warn(SKIPPED)
            self._rest, data = b"", data[_next_line(data, 0) :]
        # A bar's drawing ends only with the next one, which may be minutes away.
        whole = ending or (not data and self._rest.startswith(b"\r"))
        data = self._rest + data
        end = len(data) if whole else max(data.rfind(b"\n") + 1, data.rfind(b"\r"))
        self._rest = data[end : end + PIECE_BYTES]
        start, pace = 0, (until - since) / max(end, 1)
        while start < end:
            if self._deadline and time.monotonic() > self._deadline and end - start > 2 * PIECE_BYTES:
                self._warn(SKIPPED)
                start = _next_line(data, end - PIECE_BYTES)
            stop = min(_next_line(data, start + PIECE_BYTES), end)
            self._match(data[start:stop], since + pace * start, since + pace * stop)
            start = stop

    def _match(self, piece: bytes, since: float, until: float) -> None:
        self._worker.stdin.write(b"%d\n%s" % (len(piece), piece))
        self._worker.stdin.flush()
        answer = json.loads(self._worker.stdout.readline())
        self._metrics.add(answer["values"], since, until)
        for name, fault in answer["faults"]:
            self._warn(FAULTS[fault].format(name))


def _next_line(data: bytes, start: int) -> int:
    ends = [data.find(mark, start, start + PIECE_BYTES) for mark in (b"\n", b"\r")]
    return min((at + 1 for at in ends if at >= 0), default=start + PIECE_BYTES)
