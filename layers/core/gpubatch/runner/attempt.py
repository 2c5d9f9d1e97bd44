"""One attempt at a job: fetch, set up, check the GPU, run, save."""

from __future__ import annotations

import contextlib
import shutil
from typing import TYPE_CHECKING, Iterator, Mapping

from .base.parallel import in_background, started
from .base.report import Failure, failure_from, log
from .context import Context
from .environment import command_environment
from .inputs.input_files import InputFiles
from .inputs.named import fetch_named_inputs, input_variables
from .logs.relay import RecentOutput
from .manifest import fill
from .saving.result import RESULT, read_result
from .saving.resume import resume, resume_arguments
from .saving.saver import Saver
from .saving.work import Work
from .stopping.command import Command

# The runner is compiled anew in each job, so these and others are imported only when they are needed.
if TYPE_CHECKING:
    from .cache.cache import Cache
    from .monitoring.monitor import Monitor
    from .process.shells import Shells

NO_INPUT = "The job's input could not be downloaded."


@contextlib.contextmanager
def _failing_as(summary: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise failure_from(error, summary) from error


class Attempt:
    def __init__(self, context: Context, recent: RecentOutput) -> None:
        self._context = context
        self._manifest, self._workspace, self._report = context.manifest, context.workspace, context.report
        self._recent = recent
        self._work = Work(context)
        self._workspace.checkpoint = self._work.checkpoints.folder.root
        self._files = InputFiles(context, self._work.journal)
        self._saver = Saver(context, self._work)
        self._cache: Cache | None = None
        self._shells: Shells | None = None
        self._monitor: Monitor | None = None
        self.command = Command(context, self._work.writers, self._saver, self._abandon_cache)
        self.has_work_to_save = False
        if self._manifest.cache:
            from .cache.cache import Cache

            self._cache = Cache(context)
        if self._manifest.shell_program:
            from .process.shells import Shells

            self._shells = Shells(self._manifest.shell_program, context.processes, context.code_folder)

    def run(self) -> None:
        self._report.stopwatch.enter("fetching")
        self._wait_for_input = started(self._fetch_input)
        self._wait_for_named_inputs = started(lambda: fetch_named_inputs(self._context))
        self._fetch_code()
        if not self._manifest.checkpoint_dir:
            self._resume()  # After the code, because a checkpoint may bring files back to the working directory.
        environment = command_environment(
            self._context.environ, self._manifest, self._workspace, self._report
        )
        self._offer_to_shells(environment)
        try:
            self._set_up(environment)
            self._check_gpu(environment)  # The inputs may still be on their way.
            self._report.stopwatch.enter("fetching")
            paths = self._take_inputs(environment)
        except Failure as failure:
            self._report.fail(failure)
        else:
            self._go_on_after_setup(environment, paths)
        self._finish()

    def clean_up(self) -> None:
        if self._shells:
            self._shells.close()
        shutil.rmtree(self._workspace.root, ignore_errors=True)

    def _fetch_input(self) -> str:
        return self._files.fetch(lambda: self._work.checkpoints.peek(self._manifest.earlier_checkpoints))

    def _take_inputs(self, environment: dict[str, str]) -> dict[str, str]:
        """Waits for them, adds their variables, and returns the paths for placeholders."""
        with _failing_as(NO_INPUT):
            main, named = self._wait_for_input(), self._wait_for_named_inputs()
        inputs = {**named, "input": main} if self._manifest.input else named
        environment.update(input_variables(inputs))
        workspace = self._workspace
        return {"input": "", **inputs, "output_dir": workspace.output, "checkpoint_dir": workspace.checkpoint}

    def _fetch_code(self) -> None:
        code = self._manifest.code
        if code:
            from .inputs.code_archive import fetch_code

            with _failing_as("The shipped code could not be unpacked."):
                fetch_code(self._context.s3, code["uri"], code["sha256"], self._workspace.code, self._report)
        self._work.workdir.note_code_unpacked()

    def _resume(self) -> None:
        with _failing_as("The checkpoint could not be restored."):
            resume(self._context, self._work)

    def _set_up(self, environment: dict[str, str]) -> None:
        if self._manifest.setup or self._cache:
            from .cache.setup_step import set_up

            set_up(self._context, self._cache, environment, lambda: self._take_inputs(environment))

    def _check_gpu(self, environment: Mapping[str, str]) -> None:
        if not (self._manifest.gpus and self._manifest.check_gpu):
            return
        reason = self._context.environ.get("GPUBATCH_SKIP_GPU_CHECK")
        if reason:
            log(f"skipped the GPU check: {reason}")
            return
        from .gpu.check import check_gpu

        self._report.stopwatch.enter("gpu_check")
        pieces, cache = self._manifest.command[0], self._cache
        program = "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else ""
        known = bool(cache and cache.passed_gpu_check)
        passed = check_gpu(program, environment, self._context.code_folder, self._report, passed_before=known)
        if passed and cache:
            cache.note_passed_gpu_check()

    def _go_on_after_setup(self, environment: Mapping[str, str], paths: Mapping[str, str]) -> None:
        self._work.workdir.note_setup_done()
        if self._cache:
            self._cache.start_saving()
        # `setup` may write in this folder, so the restore follows it. One that fails ends the attempt unsaved.
        if self._manifest.checkpoint_dir:
            self._resume()
        more = resume_arguments(self._context, self._work, paths)
        resumed = {} if more is None else {"GPUBATCH_RESUMED": "1"}
        try:
            with _failing_as(NO_INPUT):
                self._files.start_from(self._work.checkpoints.latest.progress)
            if not self._files.all_gone():
                self._run_command(
                    fill(self._manifest.command, paths) + (more or []), {**environment, **resumed}
                )
        except Failure as failure:
            self._report.fail(failure)

    def _run_command(self, arguments: list[str], environment: Mapping[str, str]) -> None:
        command = self.command
        self._report.stopwatch.enter("command")
        self._offer_to_shells(environment)
        self.has_work_to_save = True
        tap = self._recent.tap(lines=bool((self._manifest.metrics or {}).get("patterns")))
        command.start(arguments, environment)
        from .monitoring.idle import idle_failure  # Only now, so that the command starts sooner.
        from .monitoring.monitor import Monitor

        self._monitor = Monitor(
            self._context, tap, self._work.journal, stop_job=lambda: in_background(command.stop_for_idleness)
        )
        code = command.wait()
        self._monitor.note_command_ended()
        if command.stopped_for_idleness:
            raise idle_failure(self._manifest.stop_if_idle or 0, self._manifest.gpus)
        if code:
            self._workspace.fail_if_disk_is_full(code)
        if not (command.stop_signal or command.sent_spot_signal):
            self._files.check(code)
        self._report.exit_code = code

    def _finish(self) -> None:
        report, stopped = self._report, bool(self.command.stop_signal)
        report.stopwatch.enter("saving")
        if self._shells:
            self._shells.close()
        self._saver.finish(command_ran=self.command.pid is not None)
        self._files.finish()
        report.result = read_result(self._work.outputs.folder_of(RESULT), report)
        if self._monitor:
            self._monitor.finish(hurried=stopped or self._saver.host_is_going)
        self._work.workdir.warn_of_losses(report)
        left_out_uri = (self._manifest.code or {}).get("left_out_uri")
        if left_out_uri and report.exit_code and not stopped:
            from .inputs.code_archive import fetch_left_out

            report.left_out = fetch_left_out(self._context.s3, left_out_uri)
        if self._cache:
            self._cache.finish()

    def _offer_to_shells(self, environment: Mapping[str, str]) -> None:
        if self._shells:
            self._shells.environment = environment

    def _abandon_cache(self) -> None:
        if self._cache:
            self._cache.abandon()
