"""Takes a snapshot of the checkpoint and output folders, as they were at one moment."""

from __future__ import annotations

import contextlib
import enum
import time
from typing import Collection, NamedTuple

from ..base.folders import File, FileChanged, Listing, wait_out_clock_tick
from ..context import Context
from . import names
from .checkpoint_index import Progress
from .databases import is_database
from .destination import MAX_GROWING_BYTES, is_marker
from .journal import common_outputs, is_rewritten
from .open_files import OpenFile, Unfinished, is_log
from .outputs import Outputs
from .readiness import Candidate, Patience, assess
from .snapshot import Snapshot
from .work import Work


class Copying(enum.IntEnum):
    """When large files are copied. A script that overwrites them during their upload moves this up by one."""

    NEVER = 0
    WHILE_RUNNING = 1
    WHILE_PAUSED = 2


class Moment(NamedTuple):
    checkpoint: Candidate
    outputs: dict[str, File]
    unfinished_outputs: dict[str, OpenFile]
    progress: Progress

    def outputs_due(self, outputs: Outputs) -> set[str]:
        """Those that must be in S3 before the checkpoint is."""
        closed = outputs.changed(self.outputs) - self.unfinished_outputs.keys()
        return {name for name in closed if not name.endswith(names.TEMPORARY)}

    def outputs_to_keep(self, outputs: Outputs, undelivered: Collection[str]) -> set[str]:
        """Those that go into the checkpoint, because a resumed script adds to them or S3 lacks them."""
        written_at = max((file.changed_at for file in self.checkpoint.files.values()), default=0)
        if any(file.mapped for file in self.checkpoint.kept_open.values()):
            written_at = time.time()  # A write through a mapping may have moved no time stamp.
        # A file that was begun after the checkpoint will be begun again.
        wanted = {
            name
            for name, file in self.unfinished_outputs.items()
            if is_log(name, file) or file.mapped or is_database(file.path) or file.begun_by < written_at
        }
        # One that was never seen open may be much older than its last change, and hold earlier lines.
        unseen = (name for name, file in self.unfinished_outputs.items() if not file.writers)
        wanted.update(filter(names.holds_lines, unseen))
        wanted |= outputs.destination.appended & self.outputs.keys()
        small = {name for name in wanted if self.outputs[name].stamp.size <= MAX_GROWING_BYTES}
        closed = set(undelivered) - self.unfinished_outputs.keys()
        return {name for name in small | closed if not name.endswith(names.TEMPORARY)}


class Capture:
    def __init__(self, context: Context, work: Work) -> None:
        self._outputs = work.outputs
        self._checkpoints = work.checkpoints
        self._writers = work.writers
        self._journal = work.journal
        self._processes = context.processes
        self._scratch = context.workspace.root
        self._tuning = context.tuning
        self._begun_at: dict[str, float] = {}
        self.copying = Copying.NEVER

    def assess(self, listing: Listing, seen: Unfinished, *, complete: bool = False) -> Candidate:
        unfinished, previous = seen.among(listing.files), self._checkpoints.latest.files
        candidate = assess(listing, unfinished, previous, self._tuning, complete=complete)
        self._begun_at = {save: self._begun_at.get(save, time.time()) for save in candidate.begun}
        # A numbered folder that the script goes on changing for minutes is where it works, and not one save.
        left_out = [file.changed_at for name, file in listing.files.items() if name not in candidate.files]
        if any(max(left_out) - at > self._tuning.too_long for at in self._begun_at.values()):
            return assess(listing, unfinished, previous, self._tuning, complete=True)
        return candidate

    def moment(
        self,
        candidate: Candidate,
        outputs: dict[str, File],
        unfinished: dict[str, OpenFile],
        progress: Progress,
    ) -> Moment:
        """`progress` must be from before the outputs were listed, so that they hold all that it counts as done."""
        appended = self._outputs.destination.appended
        rewritten = [
            name for name, file in unfinished.items() if name in appended and is_rewritten(name, file)
        ]
        progress = self._journal.backed_by(progress, outputs, rewritten)
        if progress.done:
            appended.update(common_outputs(outputs))
        return Moment(candidate, outputs, unfinished, progress)

    def take(self, patience: Patience) -> tuple[Moment, Snapshot] | None:
        """Most folders are still for long enough. Only a job that keeps changing its files is paused."""
        for paused in (True,) if self.copying is Copying.WHILE_PAUSED else (False, True):
            with contextlib.ExitStack() as on_failure:
                snapshot = Snapshot(self._scratch, self._tuning.small_files_bytes)
                on_failure.callback(snapshot.close)
                try:
                    with self._processes.paused() if paused else contextlib.nullcontext():
                        moment = self._hold(snapshot, patience, paused)
                except FileChanged:
                    continue
                if moment is None:
                    return None
                if self.copying is Copying.WHILE_RUNNING:
                    snapshot.copy()
                on_failure.pop_all()
                return moment, snapshot
        return None

    def _hold(self, snapshot: Snapshot, patience: Patience, paused: bool) -> Moment | None:
        """Two scans that agree show that the folders really had this state between them."""
        noted, progress = self._journal.read(), self._journal.progress()
        listing, outputs = self._checkpoints.scan(), self._outputs.scan()
        wait_out_clock_tick([listing.changed_at, outputs.changed_at])
        new = [file for file in listing.files.values() if not self._checkpoints.has_blob(file)]
        seen = self._writers.look_before_saving([*new, *self._outputs.at_stake(outputs.files)])
        candidate = self.assess(listing, seen)
        moment = self.moment(
            candidate, outputs.files, self._outputs.unfinished(outputs.files, seen), progress
        )
        # The stamp of an open file may not move when it is written, so only a pause makes it hold still.
        volatile = {
            candidate.files[name].path for name, file in candidate.kept_open.items() if not is_log(name, file)
        }
        databases = {file.path for file in moment.unfinished_outputs.values() if is_database(file.path)}
        # If the loop went on, the outputs may have the lines of an input that is not counted.
        went_on = self._journal.read() != noted
        if not paused and (volatile or databases or went_on or self._has_changed(listing, outputs, moment)):
            raise FileChanged
        if not patience.accepts(candidate):
            return None
        due = moment.outputs_due(self._outputs)
        markers = {name for name in due if is_marker(name, outputs.files[name].stamp.size)}
        growing = {
            outputs.files[name]: name in moment.unfinished_outputs
            for name in due | moment.outputs_to_keep(self._outputs, markers)
        }
        for name, file in candidate.files.items():
            if name in candidate.kept_open or not self._checkpoints.has_blob(file):
                growing[file] = name in candidate.kept_open and file.path not in volatile
        volatile |= databases & {file.path for file in growing}
        snapshot.hold(growing)
        snapshot.copy(None if self.copying is Copying.WHILE_PAUSED else volatile)
        if paused and self._has_changed(listing, outputs, moment):  # Another user's process can't be paused.
            raise FileChanged
        return moment

    def _has_changed(self, checkpoint: Listing, outputs: Listing, moment: Moment) -> bool:
        def closed(listing: Listing) -> dict[str, File]:
            return {
                name: file for name, file in listing.files.items() if name not in moment.unfinished_outputs
            }

        return self._checkpoints.scan() != checkpoint or closed(self._outputs.scan()) != closed(outputs)
