"""Which files a cache holds: what changed on the disk, and which of that a package manager owns."""

from __future__ import annotations

import contextlib
import csv
import os
import re
import stat
from typing import Collection, Dict, Iterable, Iterator, NamedTuple

from ..base.report import log

Entries = Dict[str, os.stat_result]  # Files, links and folders, by absolute path.

_SITE = re.compile(r".*?/(site|dist)-packages(?=/)")
_KEPT_IN_WORKSPACE = ("code", "home")  # The rest of it differs from job to job.


class Changes(NamedTuple):
    entries: Entries
    removed: Collection[str] = ()

    @property
    def size(self) -> int:
        return sum(status.st_size for status in self.entries.values() if stat.S_ISREG(status.st_mode))


class Disk(NamedTuple):
    """Walks the container's file system, without following links."""

    root: str
    workspace: str
    never: Collection[str]

    def walk(self, top: str, skipped: Collection[str] = ()) -> Iterator[os.DirEntry[str]]:
        pending = [top]
        while pending:
            folder = pending.pop()
            # A folder that this user can't read is one that `setup` could not write in.
            with contextlib.suppress(PermissionError, FileNotFoundError, NotADirectoryError):
                for entry in list(os.scandir(folder)):
                    is_own = folder == self.workspace and entry.name not in _KEPT_IN_WORKSPACE
                    if not (is_own or entry.path in self.never or entry.path in skipped):
                        yield entry
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)

    def names(self, skipped: Collection[str]) -> set[str]:
        return {entry.path for entry in self.walk(self.root, skipped)}

    def changes(self, before: set[str], since: float, skipped: Collection[str]) -> Changes:
        """A file's ctime can't be set back, and a file in a renamed folder has a new path."""
        entries, removed = {}, set(before)
        for entry in self.walk(self.root, skipped):
            removed.discard(entry.path)
            with contextlib.suppress(FileNotFoundError, PermissionError):
                status = entry.stat(follow_symlinks=False)
                if _is_plain(status) and (status.st_ctime > since or entry.path not in before):
                    entries[entry.path] = status
        return Changes(entries, removed)

    def new_in(self, tops: Iterable[str], since: float, skipped: Collection[str] = ()) -> Entries:
        """What the image or the shipped code brought is left out."""
        entries = {}
        for top in tops:
            for path in [top, *(entry.path for entry in self.walk(top, skipped))]:
                with contextlib.suppress(OSError):
                    status = os.lstat(path)
                    if _is_plain(status) and status.st_ctime > since:
                        entries[path] = status
        return entries


def _is_plain(status: os.stat_result) -> bool:
    return stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def without_downloads(changes: Changes, downloads: Collection[str]) -> Changes:
    """conda keeps a copy of each package beside its environments. Raises ValueError if the rest needs those."""
    copies = [
        path + "/"
        for path in changes.entries
        if path.endswith("/.conda/pkgs")
        or (path.endswith("/pkgs") and os.path.isdir(path[:-4] + "conda-meta"))
    ]
    left_out = (*copies, *(folder + "/" for folder in downloads))
    entries = {path: status for path, status in changes.entries.items() if not path.startswith(left_out)}
    for path, status in entries.items():
        if stat.S_ISLNK(status.st_mode) and os.path.realpath(path).startswith(left_out):
            raise ValueError(f"{path} is a link into a package manager's own cache")
    return Changes(entries, changes.removed)


def site_of(path: str) -> str | None:
    found = _SITE.match(path)
    return found[0] if found else None


def python_packages(changes: Changes, before: Collection[str]) -> Changes:
    """The part that `setup` can run on top of: whole packages, which pip then finds to be installed already.

    Nothing else is safe: `git clone` and `uv venv` refuse a folder that exists, and `>>` would add its line twice.
    """
    owned: set[str] = set()
    sizes: dict[str, set[str]] = {}  # Two packages may each bring a file of one name.
    for record in changes.entries:
        info, name = os.path.split(record)
        site = os.path.dirname(info)
        is_record = name == "RECORD" and info.endswith(".dist-info") and site == site_of(record)
        if not (is_record and _is_in_the_image(site, before) and _is_from_an_index(info)):
            continue
        with open(record, newline="", errors="surrogateescape") as file:
            rows = [row for row in csv.reader(file) if len(row) == 3]
        for relative, _, size in rows:
            path = os.path.normpath(os.path.join(site, relative))
            if path in changes.entries:
                owned.add(path)
            # pip rewrites scripts, which lie outside the site, and compiles again the bytecode that a wheel brings.
            if size and not relative.startswith("..") and not relative.endswith(".pyc"):
                sizes.setdefault(path, set()).add(size)
    for path, listed in sizes.items():
        if path not in changes.entries or str(changes.entries[path].st_size) not in listed:
            log(f"what setup installed is not cached, since it changed {path} and would do so twice")
            return Changes({})
    sites = {site_of(path) for path in owned} - {None}
    removed = [path for path in changes.removed if site_of(path) in sites]
    return Changes({path: changes.entries[path] for path in owned}, removed)


def _is_in_the_image(site: str, before: Collection[str]) -> bool:
    """Or else it is one that pip makes without being asked, as for a user who is not root."""
    return site in before or "/.local/lib/" in site or site.endswith("/dist-packages")


def _is_from_an_index(info: str) -> bool:
    """A package from a folder or a URL may be different next time, under the same version."""
    with contextlib.suppress(OSError), open(os.path.join(info, "INSTALLER")) as file:
        return file.read().strip() in ("pip", "uv") and not os.path.exists(f"{info}/direct_url.json")
    return False


def suits_one_host(entries: Entries) -> bool:
    """Whether something was compiled here, or was chosen for this host's processor or driver."""
    for path in entries:
        if "/conda-meta/" in path or path.endswith("/etc/ld.so.cache"):
            return True
        if path.endswith(".dist-info/WHEEL"):
            with open(path, errors="replace") as file:
                if re.search(r"^Tag: .*-linux_", file.read(), re.MULTILINE):
                    return True
    return False
