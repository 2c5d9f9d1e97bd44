"""Puts a listing's files on the disk, in a way that can be undone."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tempfile
from typing import Any, Callable

from ..base.folders import is_plain_relative
from .store import Damaged, Piece, Store, in_parallel


class Restore:
    def __init__(self, store: Store, listing: dict[str, Any], root: str, scratch: str) -> None:
        self._store, self._listing, self._root, self._scratch = store, listing, root, scratch
        self._made: list[str] = []
        self._written: set[str] = set()
        self._aside: str | None = None
        self._put_back: list[Callable[[], object]] = []
        self._checked = {root.rstrip("/") or "/"}

    @property
    def wrote(self) -> bool:
        return bool(self._made)

    def undo(self) -> None:
        for path in reversed(self._made):
            if _is_folder(path):
                shutil.rmtree(path)
            elif os.path.lexists(path):
                os.remove(path)
        for put_back in reversed(self._put_back):
            put_back()
        self._made, self._put_back = [], []

    def commit(self) -> None:
        if self._aside:
            shutil.rmtree(self._aside, ignore_errors=True)

    def run(self, *, replace: bool) -> None:
        """Without `replace`, a file that is already there stays. After an error, call `undo`."""
        for name in sorted(self._listing["removed"], reverse=True):
            self._set_aside(self._path(name))
        entries = {self._path(name): entry for name, entry in sorted(self._listing["entries"].items())}
        for path, (mode, _, _, _, target) in entries.items():
            self._make_folder(os.path.dirname(path))
            if os.path.lexists(path):
                if not replace or (stat.S_ISDIR(mode) and _is_folder(path)):
                    continue
                self._set_aside(path)
            self._made.append(path)
            if stat.S_ISDIR(mode):
                os.mkdir(path)
            elif target is not None:
                os.symlink(os.fsdecode(self._moved(os.fsencode(target))), path)
            else:
                self._written.add(path)
        in_parallel(self._write, self._listing["blocks"])
        me = (os.geteuid(), os.getegid())
        for path in reversed(self._made):
            mode, user, group, mtime_ns, target = entries.get(path, (0, 0, 0, 0, ""))
            if target is None:
                if me[0] == 0 and (user, group) != me:
                    os.chown(path, user, group)
                os.chmod(path, stat.S_IMODE(mode))
                os.utime(path, ns=(mtime_ns, mtime_ns))  # Python checks its bytecode against this.
        for sha256, pieces in self._listing["blocks"]:
            first = Piece(self._root + pieces[0][0], *pieces[0][1:])
            if first.is_of_large_file and first.path in self._written:
                self._store.note_restored(first, sha256)

    def _write(self, block: list[Any]) -> None:
        sha256, pieces = block
        if not any(self._root + name in self._written for name, _, _ in pieces):
            return
        data, start = self._store.read(sha256), 0
        view = memoryview(data if Piece(*pieces[0]).is_of_large_file else self._moved(data))
        for name, offset, size in pieces:
            if self._root + name in self._written:
                descriptor = os.open(self._root + name, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                try:
                    done = 0
                    while done < size:
                        done += os.pwrite(descriptor, view[start + done : start + size], offset + done)
                finally:
                    os.close(descriptor)
            start += size

    def _moved(self, data: bytes) -> bytes:
        """Scripts hold absolute paths. Outside a container each job has another root, of the same length."""
        old, new = os.fsencode(self._listing["root"]), os.fsencode(self._root)
        return data if old == new else data.replace(old, new)

    def _path(self, name: str) -> str:
        if not is_plain_relative(name):
            raise Damaged(f"it has the path {name}")
        return self._root + name

    def _make_folder(self, path: str) -> None:
        """Never through a link, which may lead out of the container."""
        if path not in self._checked:
            self._make_folder(os.path.dirname(path))
            if not _is_folder(path):
                os.mkdir(path)
                self._made.append(path)
            self._checked.add(path)

    def _set_aside(self, path: str) -> None:
        if not os.path.lexists(path) or os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
            return
        self._aside = self._aside or tempfile.mkdtemp(prefix="replaced-", dir=self._scratch)
        aside = os.path.join(self._aside, str(len(self._put_back)))
        shutil.move(path, aside)
        self._put_back.append(lambda: _move_back(aside, path))


def _move_back(aside: str, path: str) -> None:
    if _is_folder(path):  # `setup` has made it again.
        shutil.rmtree(path)
    shutil.move(aside, path)


def _is_folder(path: str) -> bool:
    with contextlib.suppress(OSError):
        return stat.S_ISDIR(os.lstat(path).st_mode)
    return False
