"""Gathers a job's metrics and progress while its command runs, and keeps them fresh in S3.

There are two objects. The series are large, and are read only for a plot. The summary is read with the job.
"""

from __future__ import annotations

import json
import math
import threading
import time
from typing import Any, Callable, Mapping

from ..base.parallel import in_background
from ..base.report import log
from ..context import Context
from ..logs.relay import Tap
from ..s3.client import Body, Location, S3Error
from ..saving.journal import Journal
from .bars import Bars
from .metrics_file import MetricsFile
from .pace import Pace
from .sampler import Sampler
from .series import Metrics

CATCH_UP_SECONDS = 10.0  # At the end, for lines that have not been read yet. The host is paid for meanwhile.
LAST_WRITE_SECONDS = 8.0


class Monitor:
    def __init__(self, context: Context, tap: Tap, journal: Journal, stop_job: Callable[[], object]) -> None:
        report, batch_job_id = context.report, context.environ.get("AWS_BATCH_JOB_ID", "")
        self._s3 = context.s3
        self._settings = context.manifest.metrics or {}
        self._identity = {"format": 1, "batch_job_id": batch_job_id, "attempt": report.attempt}
        self._tap = tap
        self._report = report
        self._tuning = context.tuning
        self._metrics = Metrics(report.warn)
        self._file = MetricsFile(context.workspace.metrics, self._metrics, report.warn, tap.started_at)
        # A reader of its own. The saver's must be read only at the moments that it chooses.
        self._journal, self._done_earlier = Journal(journal.folder), len(journal.earlier.done)
        self._bars = Bars()
        self._pace: Pace | None = None
        self._progress: dict[str, float | None] | None = None
        self._restored = not (self._settings.get("continues") or report.attempt > 1)
        self._written_version = 0
        self._has_summary = False
        self._command_ended_at = math.inf
        self._deadline = 0.0
        self._ending = threading.Event()
        self._sampler = Sampler(context, self._record, stop_job)
        self._thread = in_background(self._run)

    def note_command_ended(self) -> None:
        self._command_ended_at = time.monotonic()
        self._stop_sampling(0)  # nvidia-smi can hang, and the last save is next.

    def finish(self, *, hurried: bool) -> None:
        """After the last save, which matters more."""
        allowed = CATCH_UP_SECONDS / (10 if hurried else 1)
        self._deadline = time.monotonic() + allowed
        self._ending.set()
        self._stop_sampling(0 if hurried else self._tuning.last_reading)
        self._thread.join(allowed + LAST_WRITE_SECONDS)

    def _stop_sampling(self, wait_seconds: float) -> None:
        self._sampler.stop(wait_seconds)
        self._report.gpu = self._sampler.usage.summary()

    def _record(self, values: Mapping[str, float]) -> None:
        if self._restored:
            self._metrics.add_resources(values, time.time())

    def _run(self) -> None:
        while not self._restored and not self._restore():
            if self._ending.wait(self._tuning.publish):
                return
        patterns = None
        if self._tap.lines:
            from .log_metrics import LogMetrics  # Imported late, since few jobs need it.

            patterns = LogMetrics(
                self._settings["patterns"],
                self._tap.lines,
                self._metrics,
                self._report.warn,
                self._tuning.collect,
            )
        started = due = time.monotonic()
        while not self._ending.wait(self._tuning.collect):
            self._sampler.sample_if_due()
            self._file.read()
            self._note_progress()
            now = time.monotonic()
            if now >= due:  # Often at first, while someone is likely to be watching.
                due = now + min(now - started, self._tuning.publish)
                self._publish()
        self._tap.catch_up()
        self._file.finish(self._deadline)
        if patterns:
            patterns.finish(self._deadline)
            found = {*self._metrics.last_values(), *self._metrics.progress}
            missed = [name for name in self._settings["patterns"] if name not in found]
            if missed and not self._report.exit_code:
                log(f"no line of the log gave a number for these `metrics` patterns: {', '.join(missed)}")
        self._note_progress()
        self._note_progress()  # The second round takes a bar's last drawing.
        self._publish(last=True)

    def _restore(self) -> bool:
        """Nothing is written until this is done, or the earlier attempts' points would be lost."""
        try:
            if self._settings:
                self._metrics.restore(self._s3.get(Location.parse(self._settings["uri"])))
        except S3Error as error:
            if error.transient:
                return False
            if not error.missing:
                self._report.warn(f"The metrics of earlier attempts could not be read ({error.code}).")
        self._restored = True
        return True

    def _note_progress(self) -> None:
        now = min(time.monotonic(), self._command_ended_at)
        source, done, total = self._position(now)
        if not (0 <= done < math.inf and 0 < total < math.inf):
            self._progress = None
            return
        if not self._pace or self._pace.source != source or done < self._pace.last.done:
            self._pace = Pace(source, done, now)
        self._pace.note(done, now)
        left = self._pace.seconds_left(total, now)
        self._progress = {
            "done": _plain(done),
            "total": _plain(total),
            "eta_seconds": round(left) if left is not None and left < math.inf else None,
            "measured_seconds": round(self._pace.measured_seconds),
        }

    def _position(self, now: float) -> tuple[str, float, float]:
        """What the job says comes first, then `for_each_input`, then a bar."""
        given, journal = dict(self._metrics.progress), self._journal
        if "total" in given:
            return "given", given.get("done", 0), given["total"]
        journal.read()
        if journal.left is not None:
            ended = len(journal.done) + len(journal.failed)
            return "inputs", self._done_earlier + ended, min(self._done_earlier + journal.left, 2**53)
        self._bars.feed(self._tap.bars.take().data, now)
        bar = self._bars.current(now)
        return (f"bar {bar.name}", bar.done, bar.total) if bar else ("", 0, 0)

    def _publish(self, *, last: bool = False) -> None:
        """The report carries the last summary."""
        measured: dict[str, Any] = {"progress": self._progress, "last_metrics": self._metrics.last_values()}
        self._report.summary = measured if any(measured.values()) else None
        if not self._settings:
            return
        summary = {
            **measured,
            "idle_since": self._sampler.idle_since,
            "warnings": list(self._report.warnings),
        }
        self._has_summary = self._has_summary or any(summary.values())
        version = self._metrics.version
        try:
            if version != self._written_version:
                self._put("uri", self._metrics.encode())
                self._written_version = version
            if self._has_summary and not last:
                self._put(
                    "summary_uri", json.dumps({**self._identity, "at": time.time(), **summary}).encode()
                )
        except S3Error as error:
            if last or not error.transient:
                self._report.warn(f"The job's latest metrics could not be saved ({error.code}).")

    def _put(self, key: str, content: bytes) -> None:
        self._s3.put(Location.parse(self._settings[key]), Body.of(content), "application/json")


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number
