"""Where the runner starts. The job runs on a thread, while this one handles signals and deadlines."""

from __future__ import annotations

import functools
import os
import signal
import threading
import time
import traceback
from typing import TYPE_CHECKING, Mapping, NoReturn

from .attempt import Attempt
from .base.parallel import in_background
from .base.periodic import poll
from .base.report import Failure, Report, failure_from, log
from .base.tuning import Tuning
from .context import Context
from .environment import make_workspace
from .logs.relay import RecentOutput, relayed_output
from .manifest import Manifest, wait_for_manifest
from .process.processes import Processes, Stopped
from .s3.client import S3, Body, Location, S3Error
from .stopping.entrypoint import catch_stop_at_entrypoint
from .stopping.spot import SpotNotices, metadata_endpoint

if TYPE_CHECKING:
    from .stopping.sidecars import FailedSidecar

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
OTHER_SIGNALS = (signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
STOP_SAVING = 0.9  # This is a share of the time between ECS's SIGTERM and its SIGKILL.
REPORT_SECONDS = 3.0  # No more than this is set aside for the report.
SHUTDOWN_SECONDS = 5.0  # A SIGTERM this close to the time in a Spot notice comes from the host's shutdown.
TICK_SECONDS = 0.05
THREAD_STACK_BYTES = 2 * 1024 * 1024  # musl's default is too small to parse JSON, and glibc's is wasteful.


class Runner:
    def __init__(self, environ: Mapping[str, str], s3: S3, tuning: Tuning) -> None:
        self._environ = environ
        self._s3 = s3
        self._tuning = tuning
        self._processes = Processes()
        self._report = Report(attempt=int(environ.get("AWS_BATCH_JOB_ATTEMPT") or 1))
        self._manifest: Manifest | None = None
        self._attempt: Attempt | None = None
        self._signals: list[int] = []
        self._stop_signal = 0
        self._stopped_at = 0.0
        self._host_goes_at: float | None = None
        self._host_is_shutting_down = False
        self._failed_sidecar: FailedSidecar | None = None

    def run(self) -> int:
        for number in (*STOP_SIGNALS, *OTHER_SIGNALS):
            signal.signal(number, lambda received, _: self._signals.append(received))
        catch_stop_at_entrypoint(
            self._environ.get("AWS_BATCH_JOB_ID", ""), lambda: self._signals.append(signal.SIGTERM)
        )
        with relayed_output(self._tuning.progress) as recent:
            return self._run(recent)

    def _run(self, recent: RecentOutput) -> int:
        self._processes.adopt_orphans()
        finished = self._supervise(recent)
        self._processes.kill()
        interrupted = self._host_is_shutting_down or bool(
            self._attempt and self._attempt.command.sent_spot_signal
        )
        if interrupted:  # The exit may be the script's answer to the signal, so it can't count as a success.
            self._report.exit_code = self._report.exit_code or 128 + signal.SIGTERM
        self._account_for_sidecars()
        if self._stop_signal:
            self._account_for_stop(finished)
        if self._report.exit_code and self._manifest and self._manifest.secrets:
            from .logs.masking import masked_lines

            secrets = (self._environ.get(name, "") for name in self._manifest.secrets)
            self._report.masked_log = masked_lines(recent.read(), secrets)
        self._write_report()
        # A save that is still running would take the empty folder for the new checkpoint.
        if self._attempt and (finished or not self._attempt.has_work_to_save):
            self._attempt.clean_up()
        if interrupted:
            self._wait_for_host_to_go()
        return self._report.exit_code

    def _work(self, recent: RecentOutput) -> None:
        try:
            uri = f"{self._environ['GPUBATCH_MANIFESTS_URI']}{self._environ['AWS_BATCH_JOB_ID']}.json"
            self._manifest = wait_for_manifest(self._s3, Location.parse(uri))
            if self._manifest.watch_sidecars and self._lacks_a_sidecar():
                self._report.ran_nothing = True  # So the job can safely be started again.
                return
            context = Context(
                self._s3,
                self._manifest,
                self._environ,
                self._processes,
                make_workspace(),
                self._report,
                self._tuning,
            )
            self._attempt = Attempt(context, recent)
            in_background(functools.partial(self._watch_for_spot_notice, self._attempt))
            if self._manifest.watch_sidecars:
                in_background(functools.partial(self._watch_sidecars, self._attempt))
            self._attempt.run()
        except Stopped:
            self._report.exit_code = 128 + self._stop_signal
        except Exception as error:
            if not isinstance(error, (Failure, S3Error, OSError)):
                traceback.print_exc()  # This is a bug in the runner itself.
            self._report.fail(failure_from(error, "The runner could not go on."))

    def _supervise(self, recent: RecentOutput) -> bool:
        """Returns whether the job ran to its end, rather than out of time after a stop signal."""
        worker = in_background(functools.partial(self._work, recent))
        while True:
            worker.join(TICK_SECONDS)
            if not worker.is_alive():
                return True
            self._processes.reap()
            self._handle_signals()
            if not self._stop_signal:
                continue
            if not (self._manifest and self._attempt and self._attempt.has_work_to_save):
                return False
            waited, allowed = time.monotonic() - self._stopped_at, self._manifest.stop_seconds
            if waited > max(allowed * STOP_SAVING, allowed - REPORT_SECONDS):
                return False

    def _handle_signals(self) -> None:
        while self._signals:
            number = self._signals.pop(0)
            if number not in STOP_SIGNALS:
                self._processes.send(number)
            elif not self._stop_signal:
                self._stop(number)

    def _stop(self, number: int) -> None:
        self._stop_signal, self._stopped_at = number, time.monotonic()
        if self._host_goes_at is not None:
            self._host_is_shutting_down = time.time() > self._host_goes_at - SHUTDOWN_SECONDS
        log(f"stopping on {signal.Signals(number).name}")
        self._processes.refuse_new()
        if self._attempt:
            in_background(functools.partial(self._attempt.command.stop, number))

    def _watch_for_spot_notice(self, attempt: Attempt) -> None:
        endpoint = metadata_endpoint(self._environ)
        if endpoint:
            self._host_goes_at = poll(SpotNotices(endpoint).look, self._tuning.spot_poll)
            left = max(self._host_goes_at - time.time(), 0)
            log(f"EC2 takes this Spot host back in {left:.0f} seconds, so the job's work is being saved now")
            attempt.command.answer_spot_notice(left)

    def _lacks_a_sidecar(self) -> bool:
        from .stopping.sidecars import failed_sidecar

        self._failed_sidecar = failed_sidecar(self._environ)
        return self._failed_sidecar is not None

    def _watch_sidecars(self, attempt: Attempt) -> None:
        from .stopping.sidecars import failed_sidecar  # Imported late, so that other jobs start sooner.

        failed = poll(lambda: failed_sidecar(self._environ), self._tuning.sidecar_poll)
        # Sidecars also stop when the whole job does. And a command that has ended is left to be saved.
        if not (self._stop_signal or self._host_goes_at or attempt.command.has_ended):
            self._failed_sidecar = failed
            self._signals.append(signal.SIGTERM)

    def _account_for_sidecars(self) -> None:
        """A command may fail for lack of its sidecar before the next look at it."""
        failed = self._failed_sidecar
        by_itself = self._report.exit_code and not (self._stop_signal or self._host_goes_at)
        if not failed and by_itself and self._manifest and self._manifest.watch_sidecars:
            from .stopping.sidecars import failed_sidecar

            failed = None if self._report.failure else failed_sidecar(self._environ)
        if failed:
            self._report.exit_code = 0  # The command's own exit code is only a consequence.
            self._report.fail(failed.failure)
            self._report.failed_sidecar = failed.name

    def _wait_for_host_to_go(self) -> None:
        """Batch retries a job whose host was taken, but not one whose container had exited before."""
        log("waiting for the host to go, so that the job counts as interrupted and runs again")
        while time.time() < (self._host_goes_at or 0) + self._tuning.host_overdue:
            self._handle_signals()
            if self._stop_signal and not self._host_is_shutting_down:
                return  # The job was cancelled.
            time.sleep(TICK_SECONDS)
        self._report.warn("The job stopped for a Spot notice, but EC2 did not take the host. Retry the job.")
        self._write_report()

    def _account_for_stop(self, finished: bool) -> None:
        if not finished:
            self._report.exit_code = self._report.exit_code or 128 + self._stop_signal
            if self._attempt and self._attempt.has_work_to_save:
                self._report.warn("The job was stopped before its outputs and checkpoint were all saved.")
        elif self._report.exit_code == 0:
            self._report.warn("The job was told to stop and exited with 0, so its work may be unfinished.")

    def _write_report(self) -> None:
        if self._manifest is None:
            return  # A duplicate Batch job must not write a report.
        try:
            body = Body.of(self._report.encode())
            self._s3.put(Location.parse(self._manifest.report_uri), body, "application/json")
        except S3Error as error:
            log(f"could not write the job's report: {error}")


def main() -> NoReturn:
    threading.stack_size(THREAD_STACK_BYTES)
    environ = dict(os.environ)
    os._exit(Runner(environ, S3(environ), Tuning()).run())  # Unlike sys.exit, this waits for no transfer.
