"""Holds on to files as they were at one moment, while the job goes on and they are uploaded.

An open descriptor costs nothing, and survives a rename or a deletion. Only a copy survives a write in place.
"""

from __future__ import annotations

import contextlib
import errno
import os
import resource
import shutil
import tempfile
from typing import Iterator, Mapping

from ..base.folders import File, FileChanged, Stamp, opened, stamp_at
from ..base.units import MIB
from ..s3.transfer import Content

COPY_BYTES = 256 * MIB
BLOCK_BYTES = 4096  # Copies start on a block, so that XFS can share blocks and write nothing.
MAX_SHARE_OF_FREE_DISK = 0.5  # The job needs room for its next save.


class NoRoom(Exception):
    """The disk has too little space for a copy."""


class Snapshot:
    """A file that was not held is read from its path, and must still be as it was listed."""

    def __init__(self, scratch: str, small_files_bytes: int = 0) -> None:
        self._small_files_bytes = small_files_bytes
        self._scratch = scratch
        self._descriptors = contextlib.ExitStack()
        self._pinned: dict[str, Content] = {}  # By path.
        self._copied: dict[str, Content] = {}
        self._spool: int | None = None  # One unnamed file holds all the copies.
        self._spool_bytes = 0
        self._listed: dict[str, tuple[File, bool]] = {}

    def close(self) -> None:
        self._descriptors.close()

    def hold(self, files: Mapping[File, bool]) -> None:
        """Each file comes with whether it may go on growing. Small ones are copied, and the rest are pinned."""
        self._listed.update({file.path: (file, growing) for file, growing in files.items()})
        small = min(self._small_files_bytes, self._room())
        spare_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2
        for file in sorted(files, key=lambda file: file.stamp.size):
            small -= file.stamp.size + BLOCK_BYTES
            with contextlib.suppress(PermissionError):  # Whoever reads the file reports this.
                if small >= 0:
                    self._copy(file, files[file])
                elif len(self._pinned) < spare_descriptors:
                    self._pinned[file.path] = self._descriptors.enter_context(_read(file, files[file]))

    def copy(self, paths: set[str] | None = None) -> None:
        """Copies these files, or else all that are held and not merely growing."""
        wanted = (
            {path for path, (_, growing) in self._listed.items() if not growing} if paths is None else paths
        )
        files = [self._listed[path] for path in wanted - self._copied.keys()]
        if sum(file.stamp.size for file, _ in files) > self._room():
            raise NoRoom
        for file, growing in files:
            self._copy(file, growing)

    @contextlib.contextmanager
    def read(self, file: File, *, growing: bool = False) -> Iterator[Content]:
        held = self._copied.get(file.path) or self._pinned.get(file.path)
        if held:
            yield held
        else:
            with _read(file, growing) as content:
                yield content

    def _room(self) -> float:
        return shutil.disk_usage(self._scratch).free * MAX_SHARE_OF_FREE_DISK

    def _copy(self, file: File, growing: bool) -> None:
        if self._spool is None:
            self._spool = self._descriptors.enter_context(tempfile.TemporaryFile(dir=self._scratch)).fileno()  # noqa: SIM115
        start = self._spool_bytes
        self._spool_bytes += -(-file.stamp.size // BLOCK_BYTES) * BLOCK_BYTES
        with self.read(file, growing=growing) as content:
            try:
                _copy_bytes(content, self._spool, start)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise NoRoom from error
                raise
            content.check()
        self._copied[file.path] = Content(self._spool, content.size, start)


@contextlib.contextmanager
def _read(file: File, growing: bool) -> Iterator[Content]:
    with opened(file.path) as (descriptor, stamp):

        def check() -> None:
            now = Stamp.of(os.fstat(descriptor))
            if growing:
                changed = now.size < file.stamp.size
            elif now[:3] == file.stamp[:3]:
                # A rename or a deletion moves ctime too, and then the path no longer leads to this file.
                changed = now.ctime_ns != file.stamp.ctime_ns and stamp_at(file.path) == now
            else:
                changed = True
            if changed:
                raise FileChanged

        if stamp.inode != file.stamp.inode:
            raise FileChanged
        check()
        yield Content(descriptor, file.stamp.size, 0, check)


def _copy_bytes(content: Content, target: int, start: int) -> None:
    done = 0
    # Python 3.7 lacks this call, and some file systems refuse it. It would make a small file wait for the disk.
    with contextlib.suppress(AttributeError, OSError):
        while content.size > MIB and done < content.size:
            count = os.copy_file_range(
                content.descriptor, target, min(COPY_BYTES, content.size - done), done, start + done
            )
            if not count:
                break
            done += count
            content.check()
    for chunk in content.chunks(range(done, content.size)):
        if os.pwrite(target, chunk, start + done) < len(chunk):
            raise NoRoom
        done += len(chunk)
