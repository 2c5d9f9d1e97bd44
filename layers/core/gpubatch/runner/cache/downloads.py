"""What the job has added to the folders of the cache's parts: "models", "packages" and "paths"."""

from __future__ import annotations

import re
import stat

from ..base.folders import dividing_time
from ..base.units import MIB
from ..environment import Workspace
from .files import Changes, Disk
from .folders import CacheFolders
from .secrets import Secrets

PACKAGES_GROWTH = 1.1  # pip and uv touch their caches in every job.
_UNFINISHED = re.compile(r"/\.locks(/|$)|\.(lock|incomplete|partial|part|tmp)$")


class Downloads:
    def __init__(self, folders: CacheFolders, disk: Disk, secrets: Secrets, workspace: Workspace) -> None:
        self._tops = {"models": folders.models, "packages": folders.packages, "paths": folders.paths}
        self._skipped = [workspace.root, workspace.checkpoint, *folders.models, *folders.packages]
        self._disk = disk
        self._secrets = secrets
        self._since: dict[str, float] = {}
        self._as_restored: dict[str, Changes] = {}

    def note_before_restoring(self, part: str) -> None:
        """What its folders hold until now came with the image or the code, and is never cached."""
        self._since[part] = dividing_time()

    def note_restored(self, part: str) -> None:
        self._as_restored[part] = self.scan(part)[0]

    def scan(self, part: str) -> tuple[Changes, list[str]]:
        """Also returns the private files that it left out."""
        entries = self._disk.new_in(self._tops[part], self._since[part], self._skipped)
        private = [] if part == "packages" else list(filter(self._secrets.is_private, entries))
        unfinished = filter(_UNFINISHED.search, entries) if part == "models" else ()
        for path in {*private, *unfinished}:
            del entries[path]
        return Changes(entries), private

    def is_new(self, part: str, changes: Changes) -> bool:
        """Whether they differ enough from what was restored to be worth saving."""
        restored = self._as_restored.get(part, Changes({}))
        if part == "packages":
            return changes.size > max(MIB, restored.size * PACKAGES_GROWTH)
        return _files(changes, part == "paths") != _files(restored, part == "paths")


def _files(changes: Changes, with_times: bool) -> dict[str, tuple[int, int]]:
    return {
        path: (status.st_size, status.st_mtime_ns if with_times and stat.S_ISREG(status.st_mode) else 0)
        for path, status in changes.entries.items()
        if not stat.S_ISDIR(status.st_mode)
    }
