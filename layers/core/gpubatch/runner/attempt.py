"""One attempt at a job: fetch, set up, check the GPU, run, save."""

from __future__ import annotations

import functools
import os
import shutil
import signal
import threading
import time
from typing import TYPE_CHECKING, Callable, Mapping, NamedTuple

from .base.folders import Source
from .base.parallel import in_background, started
from .base.report import Failure, Report, disk_full, failure_from, log
from .base.tuning import Tuning
from .base.units import MIB
from .environment import Workspace, command_environment
from .inputs.input_files import InputFiles
from .inputs.named import fetch_named_inputs, input_variables
from .logs.relay import RecentOutput, Tap
from .manifest import Manifest, fill
from .process.processes import Processes, Stopped
from .s3.client import S3, Location
from .saving.checkpoints import Checkpoints, has_state
from .saving.destination import Destination
from .saving.journal import Journal
from .saving.outputs import Outputs
from .saving.result import RESULT, read_result
from .saving.resume import resume
from .saving.resume_args import NothingToResume, fit
from .saving.saver import Saver
from .saving.workdir import Workdir
from .saving.writers import Writers

if TYPE_CHECKING:
    from .cache.cache import Cache
    from .monitoring.monitor import Monitor
    from .process.shells import Shells

RETRY = "Retry the job."


class Step(NamedTuple):
    work: Callable[[], None]
    failed: str

    def run(self) -> None:
        try:
            self.work()
        except Exception as error:
            raise failure_from(error, self.failed, RETRY) from error


class Attempt:
    def __init__(
        self,
        s3: S3,
        manifest: Manifest,
        environ: Mapping[str, str],
        processes: Processes,
        report: Report,
        tuning: Tuning,
        recent: RecentOutput,
    ) -> None:
        self._recent = recent
        self._s3 = s3
        self._manifest = manifest
        self._environ = environ
        self._processes = processes
        self._report = report
        self._tuning = tuning
        try:
            self._workspace = Workspace()
        except OSError as error:
            fix = "Make /tmp writable in the image, or set TMPDIR there to a folder that is."
            raise failure_from(error, "The job has no folder to work in.", fix) from error
        self._folder = self._workspace.code if manifest.code else None  # None is the image's WORKDIR.
        self._input = ""
        self._named_inputs: dict[str, str] = {}  # Their paths, by placeholder.
        output = Location.parse(manifest.output_uri)
        shared = output.key != f"outputs/{manifest.job_id}/"
        destination = Destination(s3, output, report, shared=shared)
        self._workdir = Workdir(self._folder or os.getcwd(), self._workspace.root, manifest)
        checkpoint = self._workdir.checkpoint_source() or Source(self._workspace.checkpoint)
        self._workspace.checkpoint = checkpoint.root
        self._outputs = Outputs(self._workspace.output, self._workdir, destination, report, tuning)
        self._checkpoints = Checkpoints(s3, checkpoint, Location.parse(manifest.checkpoint_uri), report)
        roots = [self._workspace.output, checkpoint.root, *([self._workdir.root] if manifest.keep else [])]
        self._writers = Writers(processes, roots, tuning)
        journal = Journal(self._workspace.journal, self._outputs.covers)
        self._journal = journal
        self._files = InputFiles(s3, manifest, journal, report)
        self._saver = Saver(
            self._outputs,
            self._checkpoints,
            processes,
            self._writers,
            journal,
            self._workspace.root,
            report,
            tuning,
        )
        self._cache: Cache | None = None
        self._shells: Shells | None = None
        if manifest.shell_program:
            from .process.shells import Shells  # Imported late, so that other jobs start sooner.

            self._shells = Shells(manifest.shell_program, processes, self._folder)
        self._monitor: Monitor | None = None
        self._was_idle = False
        self._command: int | None = None
        self._signal_lock = threading.Lock()  # The command's start and end are ordered against signals.
        self._stop_signal = 0
        self.sent_spot_signal = False
        self.has_work_to_save = False

    def run(self) -> None:
        self._report.stopwatch.enter("fetching")
        wait_for_inputs = started(Step(self._fetch_input, "The job's input could not be downloaded.").run)
        Step(self._fetch_code_and_checkpoint, "The shipped code could not be unpacked.").run()
        environment = command_environment(self._environ, self._manifest, self._workspace, self._report)
        self._offer_to_shells(environment)
        try:
            self._prepare(environment, wait_for_inputs)
            self._check_gpu(environment)  # The inputs may still be on their way.
            self._report.stopwatch.enter("fetching")
            paths = self._take_inputs(environment, wait_for_inputs)
            command = fill(self._manifest.command, paths)
        except Failure as failure:
            self._report.fail(failure)
        else:
            self._workdir.note_setup_done()
            if self._cache:
                self._cache.start_saving()
            # `setup` may write in this folder, so the restore follows it. One that fails ends the attempt unsaved.
            if self._manifest.checkpoint_dir:
                self._report.stopwatch.enter("fetching")
                self._resume()
            more = self._resume_args(paths)
            resumed = {} if more is None else {"GPUBATCH_RESUMED": "1"}
            try:
                start = functools.partial(self._files.start_from, self._checkpoints.latest.progress)
                Step(start, "The job's input could not be downloaded.").run()
                if not self._files.all_gone():
                    self._run_command(command + (more or []), {**environment, **resumed})
            except Failure as failure:
                self._report.fail(failure)
        self._report.stopwatch.enter("saving")
        if self._shells:
            self._shells.close()
        self._saver.finish(command_ran=self._command is not None)
        self._files.finish()
        self._report.result = read_result(self._result_folder(), self._report)
        if self._monitor:
            self._monitor.finish(hurried=bool(self._stop_signal or self._saver.host_is_going))
        self._workdir.warn_of_losses(self._report)
        self._note_left_out()
        if self._cache and self._processes.had_guests:
            log(
                "the cache is not saved, so that what was installed through gpubatch exec reaches no other job"
            )
            self._cache.abandon()
        elif self._cache:
            self._cache.finish(succeeded=not self._report.exit_code)

    def stop(self, number: int, patience_seconds: float) -> None:
        """Passes on a signal to stop, once the checkpoint that is being written is finished."""
        self._hurry()
        if self._started_command():
            self._saver.wait_for_save_in_progress(patience_seconds)
        with self._signal_lock, self._processes.paused():
            if not self._writers.command_ended.is_set():
                self._stop_signal = number
                self._writers.note_signal(number)
                self._processes.send(number)
                # A launcher passes the signal on to its workers, and one with a handler must not get it twice.
                self._processes.send_where_unhandled(number)

    @property
    def command_has_ended(self) -> bool:
        return self._writers.command_ended.is_set()

    def kill(self) -> None:
        self._writers.kill_all()

    def answer_spot_notice(self, patience_seconds: float) -> None:
        self._saver.host_is_going = True
        self._hurry()
        name, command = self._manifest.spot_signal, self._started_command()
        if not (name and command):
            return
        self._saver.wait_for_save_in_progress(patience_seconds)
        with self._signal_lock, self._processes.paused():
            if not self._writers.command_ended.is_set():
                number = signal.Signals[name]
                log(f"sending {name} to the command")
                self.sent_spot_signal = True
                self._writers.note_signal(number)
                self._processes.send_to_handlers(command, number)

    def clean_up(self) -> None:
        if self._shells:
            self._shells.close()
        shutil.rmtree(self._workspace.root, ignore_errors=True)

    def _offer_to_shells(self, environment: Mapping[str, str]) -> None:
        if self._shells:
            self._shells.environment = environment

    def _hurry(self) -> None:
        self._saver.hurry()
        if self._cache:
            self._cache.abandon()

    def _started_command(self) -> int | None:
        """Waits for a start that is under way, since the command runs before its pid is known here."""
        with self._signal_lock:
            return self._command

    def _prepare(self, environment: dict[str, str], wait_for_inputs: Callable[[], None]) -> None:
        """Restores the cache and runs `setup`, which waits for the inputs unless it surely needs none."""
        setup = self._manifest.setup
        if not (setup or self._manifest.cache):
            return
        from .cache.setup_plan import SetupPlan, plan_setup  # Imported late, so that other jobs start sooner.

        if self._manifest.cache:
            from .cache.cache import Cache

            self._cache = Cache(self._s3, self._manifest, self._environ, self._workspace, self._report)
            self._cache.confine(environment)
        plan = plan_setup(setup, environment, self._folder or os.getcwd()) if setup else SetupPlan()

        def run_setup() -> None:
            if setup:
                paths = {} if plan.installs_only else self._take_inputs(environment, wait_for_inputs)
                self._set_up(fill(setup, paths), environment)

        if self._cache:
            self._cache.set_up(plan, environment, run_setup)
        else:
            run_setup()

    def _take_inputs(self, environment: dict[str, str], wait: Callable[[], None]) -> dict[str, str]:
        """Adds their variables, and returns the paths for placeholders."""
        wait()
        inputs = {**self._named_inputs, **({"input": self._input} if self._manifest.input else {})}
        environment.update(input_variables(inputs))
        workspace = self._workspace
        return {"input": "", **inputs, "output_dir": workspace.output, "checkpoint_dir": workspace.checkpoint}

    def _fetch_code_and_checkpoint(self) -> None:
        """In this order, because a checkpoint may bring files back to the working directory."""
        self._fetch_code()
        self._workdir.note_code_unpacked()
        if not self._manifest.checkpoint_dir:
            self._resume()

    def _resume(self) -> None:
        work = functools.partial(resume, self._manifest, self._checkpoints, self._outputs, self._report)
        Step(work, "The checkpoint could not be restored.").run()

    def _resume_args(self, paths: Mapping[str, str]) -> list[str] | None:
        """None if the command starts from the beginning."""
        index, prefix = self._checkpoints.latest, self._workdir.checkpoint_prefix
        if not has_state(index):
            return None
        spellings = [paths["checkpoint_dir"] + "/", *(() if prefix is None else ("./" + prefix, prefix))]
        try:
            arguments = fit(fill(self._manifest.resume_args or [], paths), index.files, spellings)
        except NothingToResume as missing:
            self._report.warn(f"The checkpoint has no {missing}, so the command ran without `resume_args`.")
            return None
        if arguments:
            log(f"resuming, with {' '.join(arguments)}")
        return arguments

    def _result_folder(self) -> str:
        """A result.json that is kept from the working directory is the same output."""
        in_own_folder = os.path.lexists(os.path.join(self._workspace.output, RESULT))
        kept = not in_own_folder and self._outputs.was_sent(RESULT)
        return self._workdir.root if kept else self._workspace.output

    def _note_left_out(self) -> None:
        uri = (self._manifest.code or {}).get("left_out_uri")
        if uri and self._report.exit_code and not self._stop_signal:
            from .inputs.code_archive import fetch_left_out

            self._report.left_out = fetch_left_out(self._s3, uri)

    def _fetch_input(self) -> None:
        earlier = [Location.parse(uri) for uri in self._manifest.resume_from]
        self._input = self._files.fetch(self._workspace.input, lambda: self._checkpoints.peek(earlier))
        self._named_inputs = fetch_named_inputs(
            self._s3, self._manifest.inputs, self._workspace.root, self._report
        )

    def _fetch_code(self) -> None:
        code = self._manifest.code
        if code:
            from .inputs.code_archive import fetch_code  # Imported late, because tarfile is slow to import.

            fetch_code(self._s3, code["uri"], code["sha256"], self._workspace.code, self._report)

    def _set_up(self, setup: list[str], environment: Mapping[str, str]) -> None:
        self._report.stopwatch.enter("setup")
        log("running setup")
        code = self._processes.wait(self._processes.start(setup, environment, self._folder))
        if self._processes.stopping:
            raise Stopped
        if code:
            self._fail_if_disk_is_full(code)
            raise Failure(
                "The workload's setup failed, so its command was not run.",
                [f"{setup[0]} exited with code {code}."],
                "Its messages are at the end of the log. Fix `setup` and apply the workload again.",
                exit_code=code,
                code="setup_failed",
            )

    def _check_gpu(self, environment: Mapping[str, str]) -> None:
        if not (self._manifest.gpus and self._manifest.check_gpu):
            return
        reason = self._environ.get("GPUBATCH_SKIP_GPU_CHECK")
        if reason:
            log(f"skipped the GPU check: {reason}")
            return
        from .gpu.check import check_gpu  # Imported late, so that CPU jobs start sooner.

        self._report.stopwatch.enter("gpu_check")
        pieces, cache = self._manifest.command[0], self._cache
        program = "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else ""
        known = bool(cache and cache.passed_gpu_check)
        if check_gpu(program, environment, self._folder, self._report, passed_before=known) and cache:
            cache.note_passed_gpu_check()

    def _run_command(self, command: list[str], environment: Mapping[str, str]) -> None:
        self._report.stopwatch.enter("command")
        self._offer_to_shells(environment)
        self.has_work_to_save = True
        tap = self._recent.tap(lines=bool((self._manifest.metrics or {}).get("patterns")))
        with self._signal_lock:
            started_at = time.time()
            process = self._processes.start(command, environment, self._folder)
            self._command = process.pid
            self._writers.follow(process.pid, started_at)
            self._saver.start(self._manifest.checkpoint_seconds)
        monitor = self._monitor = self._start_monitor(tap)
        code = self._processes.wait(process)
        with self._signal_lock:
            self._writers.note_exit(code)
        if self._stop_signal:
            self._let_the_rest_stop()
        monitor.note_command_ended()
        if self._was_idle and self._stop_signal:
            from .monitoring.idle import idle_failure

            raise idle_failure(self._manifest.stop_if_idle or 0, self._manifest.gpus)
        if code:
            self._fail_if_disk_is_full(code)
        if not (self._stop_signal or self.sent_spot_signal):
            self._files.check(code)
        self._report.exit_code = code

    def _start_monitor(self, tap: Tap) -> Monitor:
        from .monitoring.monitor import Monitor  # Imported once the command runs, so that it starts sooner.

        return Monitor(
            self._s3,
            self._manifest,
            batch_job_id=self._environ.get("AWS_BATCH_JOB_ID", ""),
            processes=self._processes,
            tap=tap,
            metrics_file=self._workspace.metrics,
            journal=self._journal,
            report=self._report,
            tuning=self._tuning,
            stop_job=lambda: in_background(self._stop_for_idleness),
        )

    def _stop_for_idleness(self) -> None:
        """As a cancel does. But ECS is not counting down, so the save takes as long as it needs."""
        if self._processes.stopping or self._saver.host_is_going or self.command_has_ended:
            return
        self._was_idle = True
        log("stopping, because the GPU has been idle for as long as `stop_if_idle` allows")
        self.stop(signal.SIGTERM, self._tuning.too_long)
        time.sleep(self._manifest.stop_seconds * self._tuning.grace_share)
        if self._processes.members():
            self.kill()

    def _let_the_rest_stop(self) -> None:
        """A shell dies of the signal at once, while its script is still saving. `kill` ends this wait."""
        self._processes.send_to_orphans(self._stop_signal)
        while self._processes.workers():
            time.sleep(self._tuning.look / 2)

    def _fail_if_disk_is_full(self, code: int) -> None:
        free = shutil.disk_usage(self._workspace.root).free
        if free < MIB:
            raise disk_full(f"The command exited with code {code}, and {free:,} bytes were free.", code)
