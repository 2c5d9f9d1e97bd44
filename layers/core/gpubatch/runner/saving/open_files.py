"""What `Writers` has found: the files that are open, or that may be half-written."""

from __future__ import annotations

import math
from typing import Mapping, NamedTuple

from ..base.folders import CLOCK_TICK_SECONDS, File, Stamp
from . import names


class OpenFile(NamedTuple):
    """A file that is open for writing, or that may have been when its writer was cut off."""

    path: str
    stamp: Stamp
    first_seen: float
    last_seen: float
    resized_at: float
    begun_by: float  # It was opened no later than this.
    writers: frozenset[int] = frozenset()
    appending: bool = False
    mapped: bool = False
    overwritten: bool = False  # Its last change did not make it longer.

    @classmethod
    def unseen(cls, path: str, stamp: Stamp, changed_at: float) -> OpenFile:
        return cls(path, stamp, changed_at, changed_at, changed_at, changed_at - CLOCK_TICK_SECONDS)


class Unfinished(NamedTuple):
    open: Mapping[int, OpenFile] = {}  # By inode.
    cut_off: Mapping[int, OpenFile] = {}
    changed_after: float = math.inf  # What changed later may have been opened since the last look.
    emptied_after: float = math.inf  # An empty file that changed later may be in the middle of being opened.

    def among(self, files: Mapping[str, File]) -> dict[str, OpenFile]:
        found = {}
        for name, (path, stamp, changed_at) in files.items():
            cut_off = self.cut_off.get(stamp.inode)
            if stamp.inode in self.open:
                found[name] = self.open[stamp.inode]
            elif cut_off and cut_off.path == path:  # A script that renamed the file had finished it.
                found[name] = cut_off
            elif changed_at >= self.changed_after or (not stamp.size and changed_at >= self.emptied_after):
                found[name] = OpenFile.unseen(path, stamp, changed_at)
        return found


def is_log(name: str, file: OpenFile) -> bool:
    return file.appending or names.is_log(name)


def continued(before: OpenFile, now: OpenFile) -> OpenFile:
    """A file that has shrunk, or has only new writers, was opened again between two looks."""
    if now.stamp.size < before.stamp.size or not now.writers & before.writers:
        return now
    mapped = before.mapped or now.mapped  # A dying process loses its mappings before its descriptors.
    now = now._replace(first_seen=before.first_seen, begun_by=before.begun_by, mapped=mapped)
    if now.stamp.size > before.stamp.size:
        return now
    overwritten = before.overwritten or now.stamp.mtime_ns != before.stamp.mtime_ns
    return now._replace(resized_at=before.resized_at, overwritten=overwritten)
