"""The command's working directory: which of its files the job wrote, and which of those are worth keeping."""

from __future__ import annotations

import enum
import math
import os
import re
import time

from ..base.folders import Listing, Source, dividing_time, scan
from ..base.report import Report, some_of
from ..base.units import MIB, size_text
from ..manifest import Manifest
from .patterns import Patterns

MAX_FILES = 10_000  # For `keep: true`.
NOTABLE_BYTES = MIB
SEARCH_SECONDS = 3.0  # The search for discarded files must not hold a paid host for long.
_CACHE = re.compile(
    r"__pycache__|node_modules|site-packages|torchinductor_.*|.*\.egg-info|(models|datasets)--.*|.*_compiled?_cache"
    r"|\.(cache|git|ipynb_checkpoints|local|locks|nv|triton|\w+_cache)"
)
_CACHE_SIGNS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_PRIVATE = re.compile(r"\.(aws|env|envrc|netrc|ssh)|\.env\..*")
_SYSTEM = re.compile(r"(boot|dev|etc|lib\w*|opt|proc|run|s?bin|sys|tmp|usr|var)/")


class Stage(enum.IntEnum):
    """When kept files are uploaded. A job can't delete an output, so files that may yet be deleted wait."""

    RUNNING = 0  # Those that `keep` names.
    CHECKPOINT = 1  # Also those of `keep: true`.
    END = 2  # Also those in `checkpoint_dir`, which the checkpoint protects until then.


class Workdir:
    def __init__(self, root: str, scratch: str, manifest: Manifest) -> None:
        self._foreign = {path + "/" for path in (scratch, *map(os.path.realpath, manifest.mounts))}
        self.keeps_all = manifest.keep is True
        self._limit = manifest.keep_bytes
        self._patterns = Patterns(() if isinstance(manifest.keep, bool) else manifest.keep)
        self._job_started_at = self._command_started_at = math.inf
        self.root = root
        self.keeps = bool(manifest.keep)
        self.restored: set[str] = set()
        self.over_limit: dict[str, int] = {}
        self.checkpoint_prefix: str | None = None  # What the names in `checkpoint_dir` start with.
        if manifest.checkpoint_dir:
            folder = os.path.normpath(manifest.checkpoint_dir)
            self.checkpoint_prefix = "" if folder == "." else folder + "/"

    def note_code_unpacked(self) -> None:
        if self.keeps:
            self._job_started_at = dividing_time()

    def note_setup_done(self) -> None:
        self._command_started_at = dividing_time()

    def checkpoint_source(self) -> Source | None:
        """What was shipped, or written by `setup`, is not part of a checkpoint: each attempt gets it anew."""
        prefix = self.checkpoint_prefix
        if prefix is None:
            return None
        root = os.path.normpath(os.path.join(self.root, prefix))
        return Source(root, bool if prefix else self._is_work, lambda _, at: at > self._command_started_at)

    def holds_back(self, stage: Stage) -> bool:
        """Whether some kept files may be waiting for a later stage."""
        prefix = self.checkpoint_prefix
        if not self.keeps or stage is Stage.END:
            return False
        if self.keeps_all and stage is Stage.RUNNING:
            return True
        return prefix is not None and (not prefix or self._wants(prefix))

    def in_checkpoint(self, name: str) -> bool:
        return self.checkpoint_prefix is not None and name.startswith(self.checkpoint_prefix)

    def scan(self, stage: Stage) -> Listing:
        if not self.keeps or (self.keeps_all and stage is Stage.RUNNING):
            return scan([])

        def wants(name: str) -> bool:
            return (stage is Stage.END or not self.in_checkpoint(name)) and self._wants(name)

        since = self._command_started_at if self.keeps_all else self._job_started_at
        listing = scan([Source(self.root, wants, lambda name, at: at > since or name in self.restored)])
        if self.keeps_all:
            self._cut_to_limit(listing)
        return listing

    def is_kept(self, name: str) -> bool:
        return self.keeps and self._wants(name)

    def warn_of_losses(self, report: Report) -> None:
        discarded = self._discarded()
        if self.over_limit:
            report.warn(
                f"Not kept, as only the newest {size_text(self._limit)} and {MAX_FILES:,} files are: "
                f"{_largest(self.over_limit)}. What `keep` (or --keep) names has no limit."
            )
        elif discarded:
            report.warn(
                f"The command wrote files in its working directory that were discarded: {_largest(discarded)}. "
                "To make them outputs, name them in `keep` (or --keep)."
            )

    def _discarded(self) -> dict[str, int]:
        if self.keeps_all or self.root == "/":
            return {}
        deadline = time.monotonic() + SEARCH_SECONDS

        def wants(name: str) -> bool:
            if time.monotonic() > deadline or self.in_checkpoint(name) or not self._is_work(name):
                return False
            return name.endswith("/") or not self._patterns.mention(name)

        files = scan([Source(self.root, wants, lambda _, at: at > self._command_started_at)]).files
        return {name: file.stamp.size for name, file in files.items() if file.stamp.size > NOTABLE_BYTES}

    def _wants(self, name: str) -> bool:
        if self.keeps_all:
            return self._is_work(name)
        if not name.endswith("/"):
            return self._patterns.cover(name)
        if self._is_foreign(name):
            return False
        return self._patterns.cover(name) or self._patterns.lead_into(name, by_name=not self._is_work(name))

    def _is_work(self, name: str) -> bool:
        """False for caches, environments and credentials."""
        last = os.path.basename(name.rstrip("/"))
        if _PRIVATE.fullmatch(last):
            return False
        if not name.endswith("/"):
            return True
        if _CACHE.fullmatch(last) or self._is_foreign(name) or (self.root == "/" and _SYSTEM.fullmatch(name)):
            return False
        return not any(os.path.exists(os.path.join(self.root, name, sign)) for sign in _CACHE_SIGNS)

    def _is_foreign(self, folder: str) -> bool:
        """With no shipped code, the runner's own folder or a mount may be inside the image's WORKDIR."""
        return os.path.join(self.root, folder) in self._foreign

    def _cut_to_limit(self, listing: Listing) -> None:
        """The newest files stay, since a script fetches its data first and saves its model last."""
        room, count, left = self._limit, 0, {}
        for name, file in sorted(listing.files.items(), key=lambda item: (-item[1].stamp.mtime_ns, item[0])):
            if file.stamp.size <= room and count < MAX_FILES:
                room, count = room - file.stamp.size, count + 1
            else:
                left[name] = listing.files.pop(name).stamp.size
        self.over_limit = left


def _largest(sizes: dict[str, int]) -> str:
    names = sorted(sizes, key=lambda name: (-sizes[name], name))
    shown = ", ".join(f"{some_of([name])} ({size_text(sizes[name])})" for name in names[:4])
    return shown if len(names) <= 4 else f"{shown} and {len(names) - 4:,} more"
