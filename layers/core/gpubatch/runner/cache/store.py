"""A cache in S3: blocks that are named by their SHA-256, and a listing, stored the same way, that says what is in them.

So whatever is read can be checked from one hash, jobs that save at once can't harm each other, and a model that is
already there is not sent again. A large file takes several blocks, and small files share one.
"""

from __future__ import annotations

import contextlib
import email.utils
import hashlib
import json
import os
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Iterator, NamedTuple, Sequence, TypeVar

from ..base.folders import FileChanged, Stamp, opened
from ..base.units import MIB
from ..s3.client import S3, Body, Head, Location, read_xml
from ..s3.transfer import Content
from .files import Changes

T = TypeVar("T")
R = TypeVar("R")

BLOCK_BYTES = 8 * MIB
THREADS = 8  # Each holds a block in memory. They are not the shared ones, which a checkpoint may need.
RENEW_SECONDS = 7 * 86400  # The bucket's lifecycle rule counts from when an object was last written.


class Damaged(Exception):
    pass


class Abandoned(Exception):
    """The job has no more time for its cache."""


class HoldsSecret(Exception):
    """Its argument is the file's path."""


class Piece(NamedTuple):
    path: str
    offset: int
    size: int

    @property
    def is_of_large_file(self) -> bool:
        return self.offset > 0 or self.size == BLOCK_BYTES


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """After an error nothing more is started, and it is raised once the work in progress is done."""
    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(work, items))


class Store:
    def __init__(self, s3: S3, folder: Location, root: str) -> None:
        self._s3, self._folder, self._root = s3, folder, root
        self._sums: dict[tuple[Piece, Stamp], str] = {}  # Of the pieces of large files.
        self._present: set[str] = set()
        self._trusts_names = True
        self.abandoned = threading.Event()

    def read(self, sha256: str) -> bytes:
        data = self._s3.get(self._folder.child(sha256))
        if hashlib.sha256(data).hexdigest() != sha256:
            self._trusts_names = False  # Others may be damaged too, so all are written again.
            raise Damaged(f"{self._folder.child(sha256)} does not match its hash")
        return data

    def read_listing(self, sha256: str) -> dict[str, Any]:
        listing = dict(json.loads(self.read(sha256)))
        if listing["format"] != 1:
            raise Damaged("it has the format of a later release")
        return listing

    def note_restored(self, piece: Piece, sha256: str) -> None:
        self._sums[piece, Stamp.of(os.lstat(piece.path))] = sha256

    def keep_alive(self, sha256: str, blocks: Sequence[str]) -> None:
        """No block was a week old when its listing was written, so the listing's age tells when they are due."""
        head = self._s3.head(self._folder.child(sha256))
        if head and _is_old(head):
            in_parallel(self._renew, blocks)
            self._renew(sha256)

    def send_large_files(self, changes: Changes, secrets: list[bytes]) -> None:
        """Ahead of `save`, which then finds them sent."""

        def send(block: list[Piece]) -> None:
            with contextlib.suppress(FileChanged, HoldsSecret):
                self._send(block, changes, secrets)

        in_parallel(send, [block for block in _blocks(changes) if block[0].is_of_large_file])

    def save(self, changes: Changes, secrets: list[bytes]) -> str:
        """Returns the listing's hash. Raises FileChanged if a file is no longer as `changes` has it."""
        blocks = list(_blocks(changes))
        sums = in_parallel(lambda block: self._send(block, changes, secrets), blocks)
        cut = len(self._root)
        entries = {
            path[cut:]: [one.st_mode, one.st_uid, one.st_gid, one.st_mtime_ns, _target(path, one)]
            for path, one in changes.entries.items()
        }
        listing = {
            "format": 1,
            "root": self._root,
            "entries": entries,
            "removed": sorted(path[cut:] for path in changes.removed),
            "blocks": [
                [sums[at], [[path[cut:], offset, size] for path, offset, size in block]]
                for at, block in enumerate(blocks)
            ],
        }
        return self._put(json.dumps(listing, separators=(",", ":")).encode())

    def _send(self, block: list[Piece], changes: Changes, secrets: list[bytes]) -> str:
        if self.abandoned.is_set():
            raise Abandoned
        key = (block[0], Stamp.of(changes.entries[block[0].path]))
        known = self._sums.get(key)
        if known and self._is_present(known):
            return known
        sha256 = self._put(b"".join(_read(piece, changes.entries[piece.path], secrets) for piece in block))
        if block[0].is_of_large_file:
            self._sums[key] = sha256
        return sha256

    def _put(self, data: bytes) -> str:
        body = Body.of(data)
        if not self._is_present(body.sha256):
            self._s3.put(self._folder.child(body.sha256), body, "application/octet-stream")
            self._present.add(body.sha256)
        return body.sha256

    def _is_present(self, sha256: str) -> bool:
        if sha256 not in self._present and self._trusts_names:
            head = self._s3.head(self._folder.child(sha256))
            if head:
                if _is_old(head):
                    self._renew(sha256)
                self._present.add(sha256)
        return sha256 in self._present

    def _renew(self, sha256: str) -> None:
        """S3 copies an object onto itself only if that replaces its metadata. The role may not copy tags."""
        if self.abandoned.is_set():
            raise Abandoned
        place = self._folder.child(sha256)
        headers = {
            "x-amz-copy-source": place.as_copy_source,
            "x-amz-metadata-directive": "REPLACE",
            "x-amz-tagging-directive": "REPLACE",
        }
        self._s3.request("PUT", place, read_xml, headers=headers)


def _is_old(head: Head) -> bool:
    written = email.utils.parsedate_to_datetime(head.headers["last-modified"])
    return time.time() - written.timestamp() > RENEW_SECONDS


def _target(path: str, status: os.stat_result) -> str | None:
    return os.readlink(path) if stat.S_ISLNK(status.st_mode) else None


def _blocks(changes: Changes) -> Iterator[list[Piece]]:
    shared: list[Piece] = []
    room = BLOCK_BYTES
    for path, status in sorted(changes.entries.items()):
        size = status.st_size
        if not stat.S_ISREG(status.st_mode):
            continue
        if size >= BLOCK_BYTES:
            for start in range(0, size, BLOCK_BYTES):
                yield [Piece(path, start, min(BLOCK_BYTES, size - start))]
            continue
        if size > room:
            yield shared
            shared, room = [], BLOCK_BYTES
        shared.append(Piece(path, 0, size))
        room -= size
    if shared:
        yield shared


def _read(piece: Piece, expected: os.stat_result, secrets: list[bytes]) -> bytes:
    """It reads a little on both sides, since a secret may lie across the edge."""
    margin = max(map(len, secrets), default=0)
    span = range(max(0, piece.offset - margin), min(expected.st_size, piece.offset + piece.size + margin))
    with opened(piece.path) as (descriptor, _):
        data = b"".join(Content(descriptor, expected.st_size).chunks(span, 2 * BLOCK_BYTES))
        now = os.fstat(descriptor)
    # Not ctime, which uv moves when it links to a file in its cache.
    if (now.st_size, now.st_mtime_ns) != (expected.st_size, expected.st_mtime_ns):
        raise FileChanged
    if any(secret in data for secret in secrets):
        raise HoldsSecret(piece.path)
    start = piece.offset - span.start
    return data[start : start + piece.size]
