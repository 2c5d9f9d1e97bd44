"""Reads what `gpubatch_job.for_each_input` notes of each input file, and decides which a checkpoint counts as done.

The journal is in no folder that is saved. What it says goes into the checkpoint's index, which is published after
the outputs, so a file is never done in S3 before its outputs are there.
"""

from __future__ import annotations

import collections
import contextlib
import json
import os
import threading
from typing import Any, Callable, Collection, Mapping

from ..base.folders import CLOCK_TICK_SECONDS, File
from . import names
from .checkpoint_index import Progress
from .databases import is_database
from .open_files import OpenFile
from .result import RESULT

MAX_COMMON_FILES = 8


class Journal:
    def __init__(self, folder: str, is_output: Callable[[str], bool] = bool) -> None:
        self.folder = folder
        self._path = os.path.join(folder, "journal")
        self._is_output = is_output
        self._lock = threading.Lock()
        self._offset = 0
        self._started_at = 0.0
        self._written_at = 0.0
        self._safe: list[str] = []  # Those that were done before any output was held open.
        self.earlier = Progress()  # What this attempt started from.
        self.saved = Progress()  # What the last checkpoint has.
        self.on_saved: Callable[[], None] = lambda: None
        self.left: int | None = None  # How many files the loop had to do, once it has started.
        self.begun: dict[str, None] = {}  # Those that have not ended, in order.
        self.done: list[str] = []
        self.failed: dict[str, str] = {}  # Each with its error, in order.
        self.held_open: list[str] = []
        self.command_succeeded = False

    def start_from(self, earlier: Progress) -> None:
        self.earlier = self.saved = earlier
        os.mkdir(self.folder)
        with open(os.path.join(self.folder, "earlier.json"), "w") as file:
            json.dump({"done": earlier.done, "last": earlier.last}, file)

    def read(self) -> int:
        """Takes in the new lines. Returns a number that grows with them."""
        with self._lock, contextlib.suppress(FileNotFoundError), open(self._path, "rb") as file:
            file.seek(self._offset)
            for line in file.read().split(b"\n")[:-1]:
                self._offset += len(line) + 1
                with contextlib.suppress(ValueError, KeyError, TypeError):  # The job can write anything here.
                    self._take(json.loads(line))
            self._written_at = os.fstat(file.fileno()).st_mtime
        return self._offset

    def progress(self, *, at_end: bool = False) -> Progress:
        """As of the last `read`. The first file to fail goes last, since it may be why the others did."""
        with self._lock:
            tried = [] if self.held_open else [*self.failed, *(self.begun if at_end else ())]
            ended = {*self._safe, *tried}
            last = (*(name for name in self.earlier.last if name not in ended), *tried[1:], *tried[:1])
            return self.earlier._replace(done=(*self.earlier.done, *self._safe), last=last)

    def backed_by(
        self, progress: Progress, outputs: Mapping[str, File], rewritten: Collection[str]
    ) -> Progress:
        """Counts no more files as done if their results may be only in the script's memory.

        That is so while an output that they share is `rewritten`, and for a script that writes after its loop.
        """
        if progress.done == self.saved.done:
            return progress
        since = self._started_at - CLOCK_TICK_SECONDS
        times = [
            file.changed_at
            for name, file in outputs.items()
            if file.changed_at >= since and name != RESULT and not names.is_log(name)
        ]
        # A function that writes nothing here may send its results elsewhere, but only the end shows that.
        as_it_goes = (bool(self.begun) or min(times) <= self._written_at) if times else self.command_succeeded
        return progress if as_it_goes and not rewritten else progress._replace(done=self.saved.done)

    def was_closed(self, file: File, suspected: OpenFile) -> bool:
        """Whether the loop went on after this output's last change, so that a death did not cut it short."""
        seen_later = suspected.last_seen > self._written_at + CLOCK_TICK_SECONDS
        during = self._started_at - CLOCK_TICK_SECONDS <= file.changed_at <= self._written_at
        return bool(self.done) and during and not (self.held_open or seen_later)

    def note_saved(self, progress: Progress) -> None:
        if progress != self.saved:
            self.saved = progress
            self.on_saved()

    def _take(self, line: Mapping[str, Any]) -> None:
        event = line["event"]
        if event == "start" and self.left is None:
            self.left, self._started_at = int(line["left"]), float(line["at"])
        elif event == "open":
            path = str(line["path"])
            if self._is_output(path) and not names.is_log(path):
                self.held_open.append(os.path.basename(path))
        elif event == "begun":
            self.begun[str(line["name"])] = None
        elif event == "failed":
            del self.begun[line["name"]]
            self.failed[line["name"]] = str(line["error"])
        elif event == "done":
            del self.begun[line["name"]]
            self.done.append(line["name"])
            if not self.held_open:
                self._safe.append(line["name"])


def common_outputs(outputs: Collection[str]) -> set[str]:
    """Those that every input may add a line to. A kind of which there are many has one file for each input."""
    kinds = collections.defaultdict(list)
    for name in filter(names.holds_lines, outputs):
        kinds[os.path.splitext(name)[1]].append(name)
    return {name for kind in kinds.values() if len(kind) <= MAX_COMMON_FILES for name in kind}


def is_rewritten(name: str, file: OpenFile) -> bool:
    """Whether this unfinished output may lack what it held before."""
    return not (file.appending or names.holds_lines(name) or is_database(file.path))
