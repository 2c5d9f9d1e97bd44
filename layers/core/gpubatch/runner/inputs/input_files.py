"""What became of each file of the job's input: which are left to do, which failed, and the list that the API shows."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Callable

from ..base.report import Failure, log, some_of
from ..context import Context
from ..s3.client import Body, Location, S3Error
from ..saving.checkpoint_index import Progress
from ..saving.journal import Journal
from .fetch import fetch_input

if TYPE_CHECKING:
    from .batch import Batch

NAMED_FAILURES = 5


class InputFiles:
    def __init__(self, context: Context, journal: Journal) -> None:
        self._s3 = context.s3
        self._manifest = context.manifest
        self._report = context.report
        self._folder = context.workspace.input
        self._journal = journal
        self._batch: Batch | None = None
        self._failed: dict[str, str] = {}
        self._status: dict[str, str] = {}
        journal.on_saved = self.write_status

    def fetch(self, peek: Callable[[], Progress | None]) -> str:
        """Returns the input's path. A folder is always fetched whole, since one of its files may need another."""
        source, folder = self._manifest.input, self._folder
        if not source:
            return ""
        if not source.get("files_uri"):
            return fetch_input(self._s3, source["uri"], source.get("version_id"), folder, self._report)
        from .batch import Batch  # Imported late, so that other jobs start sooner.

        self._batch = Batch(self._s3, source["uri"], source["files_uri"], folder, self._report)
        self._batch.fetch(but=self._own(peek()).done)
        return folder

    def start_from(self, restored: Progress | None) -> None:
        """The checkpoint that `fetch` went by may have proved damaged, and then more is left."""
        earlier = self._own(restored)
        self._journal.start_from(earlier)
        if self._batch:
            self._batch.fetch(but=earlier.done)
        if earlier.done:
            log(f"input files that are done already, and are skipped: {len(earlier.done):,}")
        self.write_status()

    def all_gone(self) -> bool:
        """If so, this says that there is nothing to do."""
        batch = self._batch
        if not batch or len(batch.missing) < len(batch.paths):
            return False
        self._report.warn(
            f"The command was not run, because none of the batch's files exists any more: {some_of(batch.missing)}."
        )
        self.write_status()
        return True

    def check(self, code: int) -> None:
        """Call when the command has ended by itself, with its exit code. Raises if a file was not done."""
        journal = self._journal
        journal.read()
        journal.command_succeeded = not code
        refused = self._batch.refused if self._batch else {}
        self._failed = {
            **dict.fromkeys(journal.begun, "the process ended while it worked on this file."),
            **journal.failed,
            **{name: f"it could not be downloaded ({error.code})." for name, error in refused.items()},
        }
        unreached = max((journal.left or 0) - len(journal.done) - len(journal.failed) - len(journal.begun), 0)
        if not self._failed or (code and journal.left is None):  # The command's own failure says more.
            return
        total = len(self._batch.paths) if self._batch else len(journal.earlier.done) + (journal.left or 0)
        evidence = [f"{name}: {error}" for name, error in list(self._failed.items())[:NAMED_FAILURES]]
        if len(self._failed) > NAMED_FAILURES:
            evidence.append(f"The log names the other {len(self._failed) - NAMED_FAILURES:,}.")
        if unreached:
            evidence.append(f"Files that were not reached: {unreached:,}.")
        raise Failure(
            f"{len(self._failed):,} of {total:,} input files failed: {some_of(self._failed)}.",
            evidence,
            f"The log says more. `gpubatch retry {self._manifest.job_id}` does what is left, and these files last.",
            exit_code=code or 1,
            code="inputs_failed",
        )

    def finish(self) -> None:
        """After the last save."""
        journal, report = self._journal, self._report
        if journal.held_open:
            report.warn(
                f"The script kept {some_of(journal.held_open)} open from one input file to the next, so a resume "
                "or a retry does the files again. To skip those that are done, open and close it in the function."
            )
        self.write_status(succeeded=journal.command_succeeded and not report.exit_code)

    def write_status(self, *, succeeded: bool = False) -> None:
        """Of a script that loops over its folder itself, only its success says that the files are done."""
        uri, batch, journal = self._manifest.inputs_status_uri, self._batch, self._journal
        if not (uri and batch):
            return
        status = {
            **dict.fromkeys(batch.fetched if succeeded else (), "done"),
            **dict.fromkeys(journal.saved.done, "done"),
            **dict.fromkeys([*journal.failed, *batch.refused, *self._failed], "failed"),
            **dict.fromkeys(batch.missing, "missing"),
        }
        if status == self._status:
            return
        files = {batch.paths[name]: one for name, one in status.items() if name in batch.paths}
        body = Body.of(json.dumps({"format": 1, "files": files}, ensure_ascii=False).encode())
        try:
            self._s3.put(Location.parse(uri), body, "application/json")
            self._status = status
        except S3Error as error:
            self._report.warn(f"The status of each input file could not be saved ({error.code}).")

    def _own(self, progress: Progress | None) -> Progress:
        """With `resume_from`, a checkpoint may be of a job with other files of the same names."""
        source = self._manifest.input or {}
        version = self._batch.digest if self._batch else source.get("version_id")
        identity = f"{source.get('uri')} {version}"
        return progress if progress and progress.input == identity else Progress(identity)
