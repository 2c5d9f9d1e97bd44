"""Starts the job's command, and stops it for a cancel, for Spot's notice or because its GPUs are idle."""

from __future__ import annotations

import signal
import threading
import time
from typing import Callable, Mapping

from ..base.parallel import in_background
from ..base.report import log
from ..context import Context
from ..saving.saver import Saver
from ..saving.writers import Writers

# Of the time that is left, a signal waits at most this share for a checkpoint that is being written.
FINISH_A_SAVE = 1 / 6


class Command:
    def __init__(
        self, context: Context, writers: Writers, saver: Saver, on_hurry: Callable[[], None]
    ) -> None:
        """`on_hurry` is called once the job is short of time."""
        self._context = context
        self._processes = context.processes
        self._writers = writers
        self._saver = saver
        self._on_hurry = on_hurry
        self._lock = threading.Lock()  # It orders the command's start and end against signals.
        self.pid: int | None = None
        self.stop_signal = 0
        self.sent_spot_signal = False
        self._was_idle = False

    @property
    def has_ended(self) -> bool:
        return self._writers.command_ended.is_set()

    @property
    def stopped_for_idleness(self) -> bool:
        return self._was_idle and bool(self.stop_signal)

    def start(self, arguments: list[str], environment: Mapping[str, str]) -> None:
        with self._lock:
            started_at = time.time()
            self._process = self._processes.start(arguments, environment, self._context.code_folder)
            self.pid = self._process.pid
            self._writers.follow(self.pid, started_at)
            self._saver.start(self._context.manifest.checkpoint_seconds)

    def wait(self) -> int:
        code = self._processes.wait(self._process)
        with self._lock:
            self._writers.note_exit(code)
        if self.stop_signal:
            # A shell dies of the signal at once, while its script is still saving. The kill ends this wait.
            self._processes.send_to_orphans(self.stop_signal)
            while self._processes.workers():
                time.sleep(self._context.tuning.look / 2)
        return code

    def stop(self, number: int) -> None:
        """ECS is counting down, so the command's time runs from now, however long the signal has to wait."""
        in_background(self._kill_when_out_of_time)
        self._send_stop(number, self._context.manifest.stop_seconds * FINISH_A_SAVE)

    def stop_for_idleness(self) -> None:
        """Nothing is counting down, so a save takes as long as it needs, and the command's time runs from then."""
        if self._processes.stopping or self._saver.host_is_going or self.has_ended:
            return
        self._was_idle = True
        log("stopping, because the GPU has been idle for as long as `stop_if_idle` allows")
        self._send_stop(signal.SIGTERM, self._context.tuning.too_long)
        self._kill_when_out_of_time()

    def answer_spot_notice(self, seconds_left: float) -> None:
        self._saver.host_is_going = True
        self._hurry()
        name, pid = self._context.manifest.spot_signal, self._started_pid()
        if not (name and pid):
            return
        self._saver.wait_for_save_in_progress(seconds_left * FINISH_A_SAVE)
        with self._lock, self._processes.paused():
            if not self.has_ended:
                number = signal.Signals[name]
                log(f"sending {name} to the command")
                self.sent_spot_signal = True
                self._writers.note_signal(number)
                self._processes.send_to_handlers(pid, number)

    def _send_stop(self, number: int, patience_seconds: float) -> None:
        self._hurry()
        if self._started_pid():
            self._saver.wait_for_save_in_progress(patience_seconds)
        with self._lock, self._processes.paused():
            if not self.has_ended:
                self.stop_signal = number
                self._writers.note_signal(number)
                self._processes.send(number)
                # A launcher passes the signal on to its workers, and one with a handler must not get it twice.
                self._processes.send_where_unhandled(number)

    def _kill_when_out_of_time(self) -> None:
        time.sleep(self._context.manifest.stop_seconds * self._context.tuning.grace_share)
        self._writers.kill_all()

    def _hurry(self) -> None:
        self._saver.hurry()
        self._on_hurry()

    def _started_pid(self) -> int | None:
        """Waits for a start that is under way, since the command runs before its pid is known here."""
        with self._lock:
            return self.pid
