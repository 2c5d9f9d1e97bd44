"""The job's output location in S3: what it holds, and how a file gets there without harming what is there."""

from __future__ import annotations

import mimetypes
import os
from typing import Collection, NamedTuple, Sequence

from ..base.parallel import for_each
from ..base.report import Report, log, some_of
from ..base.units import MIB
from ..s3.client import S3, Body, Head, Location, S3Error
from ..s3.transfer import Content, copy, has_digest, upload
from . import names

MAX_KEY_BYTES = 1024
MAX_GROWING_BYTES = 64 * MIB
UNFINISHED = "x-amz-meta-gpubatch-unfinished"  # Marks an object that was uploaded before its file was closed.
CONTENT_TYPES = {  # Older Pythons and bare images don't know these.
    ".jsonl": "application/x-ndjson",
    ".log": "text/plain",
    ".md": "text/markdown",
    ".srt": "application/x-subrip",
    ".vtt": "text/vtt",
    ".webp": "image/webp",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
    ".gz": "application/gzip",
    ".tgz": "application/gzip",
}


def content_type(name: str) -> str:
    extension = os.path.splitext(name)[1].lower()
    known = CONTENT_TYPES.get(extension) or mimetypes.guess_type("file" + extension)[0]
    if known and known.startswith("text/"):
        return f"{known}; charset=utf-8"
    return known or "application/octet-stream"


def is_marker(name: str, size: int) -> bool:
    """Files like `_READY` and `_SUCCESS` say that the others are there, so they go last."""
    return not (size or names.is_log(name)) or os.path.basename(name).startswith("_")


class Stored(NamedTuple):
    size: int
    whole: bool
    digest: str | None = None
    inherited: bool = False  # It is from an earlier attempt.


class Destination:
    def __init__(self, s3: S3, location: Location, report: Report, *, shared: bool) -> None:
        """A `shared` location is one that the workload names. An upload there may start another job."""
        self._s3 = s3
        self._report = report
        self._prepared = False
        self._resumed = False
        self._earlier: Sequence[Location] = ()
        self._expected = 0
        self._on_disk: Collection[str] = ()
        self._lost = 0
        self._not_copied: set[str] = set()
        self._replaced: set[str] = set()
        self.location = location.child("")
        self.shared = shared
        self.copy_errors: list[S3Error] = []
        self.stored: dict[str, Stored] = {}
        self.restored: set[str] = set()  # Files that came back to disk with the checkpoint.
        self.appended: set[str] = set()  # Files that the job adds to, rather than writes anew.

    def resume(self, earlier: Sequence[Location], expected: int, on_disk: Collection[str]) -> None:
        """`earlier` is where the job that saved the checkpoint put its outputs, of which it had `expected`.

        Those `on_disk` came back with the checkpoint. The script may yet delete them, so they are not copied.
        """
        self._resumed, self._earlier, self._expected, self._on_disk = True, earlier, expected, on_disk

    def fits(self, name: str) -> bool:
        return len(self.location.child(name).key.encode()) <= MAX_KEY_BYTES

    def count(self, but: Collection[str]) -> int:
        """How many whole outputs a job that resumes from here on must find."""
        sure = [
            name for name, one in self.stored.copy().items() if one.whole and (one.digest or one.inherited)
        ]
        return sum(name not in but for name in sure) + self._lost

    def holds(self, name: str, content: Content) -> bool:
        return name in self.stored and _same(content, self.stored[name])

    def prepare(self) -> None:
        """Learns what earlier attempts left, and copies an earlier job's outputs. It must precede any upload."""
        if self._prepared:
            return
        if not mimetypes.inited:
            mimetypes.init()  # Several threads must not do this at once.
        if self._earlier or not self.shared:  # A shared location may hold millions of other files.
            self.stored = {name: _inherited(head) for name, head in self._heads(self.location).items()}
            for source in self._earlier:
                self._copy_from(source)
            self._lost = max(self._expected - len(self.stored), 0)
            if self._lost:
                self._report.warn(
                    f"The checkpoint was saved with {self._expected:,} outputs, "
                    f"but only {len(self.stored):,} were found, so this job's outputs are incomplete."
                )
        self._prepared = True

    def send(self, name: str, content: Content, *, whole: bool, appending: bool = False) -> bool:
        """Returns False if the file is unfinished and would replace a whole one, so that it was not sent."""
        target = self.location.child(name)
        before = self._before(name)
        extends = bool(before and before.whole and _extends(content, before))
        if extends:
            self.appended.add(name)
        if before and before.whole and not whole:
            if not (appending and (extends or (before.inherited and name in self.restored))):
                return _same(content, before)
            whole = True  # It holds all of the whole version, so it deserves the same protection.
        if before and not (whole or appending) and content.size < before.size:
            return False  # What was uploaded while it was open may have been complete.
        if before and before.whole == whole and _same(content, before):
            return True
        if before and not extends and self._loses_lines(name, before):
            self._note_replaced(name)
        # A request that fails may still have taken effect.
        self.stored[name] = Stored(content.size, whole or bool(before and before.whole))
        headers = {"content-type": content_type(name), **({} if whole else {UNFINISHED: "true"})}
        self.stored[name] = Stored(content.size, whole, upload(self._s3, content, target, headers))
        return True

    def empty(self, name: str) -> None:
        """The nearest that a job can come to deleting an output."""
        self._s3.put(self.location.child(name), Body.of(b""), content_type(name))
        self.stored[name] = Stored(0, whole=True, inherited=True)

    def note_in_checkpoint(self, name: str, content: Content) -> None:
        """The attempt that restores this output will take it to hold all that came before."""
        before = self._before(name)
        if (
            before
            and self._loses_lines(name, before)
            and not (_extends(content, before) or _same(content, before))
        ):
            self._note_replaced(name)

    def warn_of_earlier_attempts(self) -> None:
        left = [name for name, stored in self.stored.items() if stored.inherited and not stored.whole]
        left += self._not_copied - self.stored.keys()
        if left:
            self._report.warn(f"Outputs that an earlier attempt left unfinished: {some_of(left)}.")
        if self._replaced:
            self._warn_of_replaced()

    def _before(self, name: str) -> Stored | None:
        """A shared location is not listed, so it is asked about each file that may have earlier lines."""
        if name not in self.stored and self.shared and self._resumed and names.holds_lines(name):
            head = self._s3.head(self.location.child(name))
            return head and _inherited(head)
        return self.stored.get(name)

    def _note_replaced(self, name: str) -> None:
        self._replaced.add(name)
        if len(self._replaced) == 1:  # This host may be lost too, and the next could not know.
            self._warn_of_replaced()

    def _warn_of_replaced(self) -> None:
        self._report.warn(
            f"Outputs from before the job resumed were replaced: {some_of(self._replaced)}. "
            "If the script appends to them, they lack their earlier lines."
        )

    def _loses_lines(self, name: str, before: Stored) -> bool:
        """A resumed script that appends to a file which is not on disk starts it again from nothing."""
        came_back = name in self.restored or name in self._on_disk
        return (
            self._resumed and before.inherited and before.whole and names.holds_lines(name) and not came_back
        )

    def _heads(self, folder: Location) -> dict[str, Head]:
        heads = {}

        def read(key: str) -> None:
            head = self._s3.head(Location(folder.bucket, key))
            if head:
                heads[key[len(folder.key) :]] = head

        try:
            keys = [key for key in self._s3.keys(folder) if not key.endswith("/")]
        except S3Error as error:
            if error.status != 403 or self._earlier:
                raise
            keys = []  # A role of the user's own may lack the right to list.
        for_each(read, keys)
        return heads

    def _copy_from(self, source: Location) -> None:
        heads = {name: head for name, head in self._heads(source).items() if name not in self._on_disk}
        self._not_copied = {name for name, head in heads.items() if UNFINISHED in head.headers}
        wanted = heads.keys() - self.stored.keys() - self._not_copied
        markers = {name for name in wanted if is_marker(name, heads[name].size)}

        def copy_one(name: str) -> None:
            try:
                copy(self._s3, source.child(name), heads[name], self.location.child(name))
                self.stored[name] = _inherited(heads[name])
            except S3Error as error:
                if error.worth_another_transfer:
                    raise
                self.copy_errors.append(error)  # It fails the job at the end, once the new work is safe.

        for_each(copy_one, sorted(wanted - markers))
        for_each(copy_one, [] if self.copy_errors else sorted(markers))
        if wanted:
            log(f"copied {len(wanted):,} of the outputs at {source}")


def _inherited(head: Head) -> Stored:
    # For an object of one part, S3's checksum is our digest.
    digest = head.headers.get("x-amz-checksum-crc32")
    return Stored(head.size, UNFINISHED not in head.headers, digest, inherited=True)


def _same(content: Content, stored: Stored) -> bool:
    return content.size == stored.size and stored.digest is not None and has_digest(content, stored.digest)


def _extends(content: Content, stored: Stored) -> bool:
    return 0 < stored.size < content.size <= MAX_GROWING_BYTES and _same(
        content._replace(size=stored.size), stored
    )
