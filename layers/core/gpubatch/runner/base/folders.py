"""Looks at folders that the command may be writing to at the same moment."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import time
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence

from .units import MIB

CLOCK_TICK_SECONDS = 0.02  # File times advance in ticks, which are shorter than this.


class FileChanged(Exception):
    def __str__(self) -> str:
        return "A file was rewritten, cut short or moved while it was read."


class Stamp(NamedTuple):
    """Differs when a file's content does, unless it is written through a mapping."""

    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int  # `cp -p` and the like put mtime back
    mode: int

    @classmethod
    def of(cls, status: os.stat_result) -> Stamp:
        mode = status.st_mode & 0o777
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, mode)


class Source(NamedTuple):
    """A folder, and which of its relative paths count. Folders are offered with a slash at the end."""

    root: str
    wants: Callable[[str], bool] = bool
    is_new: Callable[[str, float], bool] | None = None  # Given a name, and when it last changed.


class File(NamedTuple):
    path: str  # With links resolved.
    stamp: Stamp
    changed_at: float  # When it was last written or renamed, alone or with its folder.


class Listing(NamedTuple):
    files: dict[str, File]
    folders: dict[str, float]  # When each last gained or lost an entry.
    links: dict[str, str]  # Links to folders in the same root, each with the relative path that it leads to.
    skipped: list[str]  # Each with its reason.
    old: set[str]  # Files and links that were there before the job's work began, and have not changed.

    @property
    def changed_at(self) -> float:
        return max([*self.folders.values(), *(file.changed_at for file in self.files.values())], default=0)


def is_plain_relative(name: str) -> bool:
    return "\0" not in name and not {"", ".", ".."} & set(name.split("/"))


def is_inside(path: str, root: str) -> bool:
    return (os.path.realpath(path) + os.sep).startswith(root + os.sep)


def scan(sources: Sequence[Source]) -> Listing:
    """Every file, by relative path. A link to a file in the same root counts as a copy of it."""
    listing = Listing({}, {}, {}, [], set())
    for source in sources:
        pending, real = [("", 0.0)], source._replace(root=os.path.realpath(source.root))
        while pending:
            pending += _scan_folder(real, *pending.pop(), listing)
    return listing


def _scan_folder(source: Source, folder: str, renamed_at: float, listing: Listing) -> list[tuple[str, float]]:
    """Returns its subfolders."""
    try:
        status = os.stat(os.path.join(source.root, folder))
        with os.scandir(os.path.join(source.root, folder)) as found:
            entries = list(found)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        listing.skipped.append(f"{folder or '.'} ({error.strerror})")
        return []
    listing.folders[folder] = max(status.st_ctime, listing.folders.get(folder, 0))
    if status.st_ctime_ns > status.st_mtime_ns:  # A rename moves a folder's ctime alone.
        renamed_at = max(renamed_at, status.st_ctime)
    subfolders = []
    for entry in entries:
        name = folder + entry.name
        is_folder = entry.is_dir(follow_symlinks=False)
        if not source.wants(name + "/" * is_folder):
            continue
        try:
            if source.is_new and not is_folder:
                changed_at = max(entry.stat(follow_symlinks=False).st_ctime, renamed_at)
                if not source.is_new(name, changed_at):
                    listing.old.add(name)
                    continue
            path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
            reason = _reason_to_skip(entry, source.root)
            if reason:
                listing.skipped.append(f"{name} ({reason})")
            elif not entry.is_dir():
                status = entry.stat()
                listing.files[name] = File(path, Stamp.of(status), max(status.st_ctime, renamed_at))
            elif entry.is_symlink():
                listing.links[name] = os.path.relpath(path, source.root)
            else:
                subfolders.append((name + "/", renamed_at))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            listing.skipped.append(f"{name} ({error.strerror})")
    return subfolders


def _reason_to_skip(entry: os.DirEntry[str], root: str) -> str | None:
    if not entry.name.isascii() and any("\ud800" <= char <= "\udfff" for char in entry.name):
        return "its name is not UTF-8"
    if entry.is_symlink():
        if not is_inside(entry.path, root):
            return "a link that leaves the folder"
        if not os.path.exists(entry.path):
            return "a broken link"
    return None if entry.is_file() or entry.is_dir() else "not a regular file"


def dividing_time() -> float:
    """A time that divides earlier changes to files, which are no newer, from later ones, which are newer."""
    now = time.time()
    wait_out_clock_tick([now])
    return now


def wait_out_clock_tick(times: Iterable[float]) -> None:
    """After this, any write to a file that changed at one of these times changes its stamp."""
    age = time.time() - max(times, default=0)
    if -CLOCK_TICK_SECONDS < age < CLOCK_TICK_SECONDS:
        time.sleep(CLOCK_TICK_SECONDS - max(age, 0))


@contextlib.contextmanager
def opened(path: str) -> Iterator[tuple[int, Stamp]]:
    """A descriptor goes on reading the same file when it is renamed, replaced or deleted."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A pipe in its place must not hang us.
    except (FileNotFoundError, NotADirectoryError):
        raise FileChanged from None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise FileChanged
        yield descriptor, Stamp.of(status)
    finally:
        os.close(descriptor)


def sha256_of(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(MIB), b""):
            digest.update(chunk)
    return digest.hexdigest()


def stamp_at(path: str) -> Stamp | None:
    try:
        return Stamp.of(os.stat(path))
    except OSError:
        return None
