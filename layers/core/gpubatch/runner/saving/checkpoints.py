"""Stores and restores checkpoints.

Each version of a file is a new blob, and `index.json` names the blobs that make a checkpoint. It is written
after them, so a host that vanishes at any moment leaves the last whole checkpoint in place.
"""

from __future__ import annotations

import contextlib
import os
from typing import Callable, Collection, Mapping, NamedTuple, Sequence

from ..base.folders import File, Listing, Source, Stamp, is_inside, scan, wait_out_clock_tick
from ..base.parallel import for_each
from ..base.report import Report, log
from ..s3.client import S3, Body, Location, S3Error
from ..s3.transfer import download, has_digest, upload
from . import names
from .checkpoint_index import Entry, Index, Progress
from .snapshot import Snapshot

INDEX = "index.json"
BLOBS = "blobs/"


class Blob(NamedTuple):
    stamp: Stamp  # Of the file, when the blob was made from it.
    entry: Entry


def has_state(index: Index) -> bool:
    """A script opens its logs long before it first saves anything that it could resume from."""
    return not all(map(names.is_log, index.files))


class Checkpoints:
    def __init__(self, s3: S3, folder: Source, home: Location, report: Report) -> None:
        self._s3 = s3
        self._home = home
        self._report = report
        self._blobs: dict[str, Blob] = {}  # The newest blob for each path.
        self._published: Index | None = Index()  # What `home` holds, or None if that is not known.
        self._published_files: dict[str, File] = {}
        self._spared: set[str] = set()
        self._at_start: set[str] = set()  # What the script's own folder held before the command.
        self.folder = folder
        self.latest = Index()  # The checkpoint that a new attempt would restore.

    def scan(self) -> Listing:
        return scan([self.folder])

    def removed(self, present: Collection[str]) -> tuple[str, ...]:
        return tuple(sorted(name for name in self._at_start if name not in present))

    def restore(
        self, earlier: Sequence[Location], output_path: Callable[[str, Entry], str]
    ) -> Location | None:
        """From this job's own checkpoint, or else from the first of `earlier` that has one. Returns which."""
        scripts_own = self.folder.is_new is not None
        if scripts_own:
            self._at_start = self.scan().old
        for source in (self._home, *earlier):
            paths: dict[str, Entry] = {}
            try:
                index = self._read_index(source)
                # With only logs to go on from, the script starts afresh, and may insist that its folder is new.
                if index and scripts_own and not has_state(index):
                    index = index._replace(files={}, links={}, removed=()) if index.progress else None
                if index is None:
                    continue
                paths = {os.path.join(self.folder.root, name): entry for name, entry in index.files.items()}
                paths = {
                    **{output_path(name, entry): entry for name, entry in index.outputs.items()},
                    **paths,
                }
                self._download(source, paths)
            except (ValueError, S3Error) as error:
                if isinstance(error, S3Error) and error.status != 404:
                    raise  # Starting from zero would go on to overwrite a good checkpoint.
                self._report.warn(f"The checkpoint at {source} is damaged, and was not restored: {error}")
                self._remove(paths)
                continue
            replaced = self._at_start & {*index.removed, *index.links}
            self._remove([os.path.join(self.folder.root, name) for name in replaced])
            self._make_links(index.links)
            self.latest = index
            if source == self._home:
                listing = self.scan()
                wait_out_clock_tick([listing.changed_at])
                self._published, self._published_files = index, listing.files
                self._blobs = {
                    os.path.realpath(path): Blob(Stamp.of(os.stat(path)), entry)
                    for path, entry in paths.items()
                }
            log(f"restored the checkpoint at {source}")
            return source
        return None

    def peek(self, earlier: Sequence[Location]) -> Progress | None:
        """The progress that `restore` is likely to find."""
        for source in (self._home, *earlier):
            with contextlib.suppress(ValueError):
                index = self._read_index(source)
                if index:
                    return index.progress
        return None

    def is_published(self, listing: Listing) -> bool:
        """As far as stamps can tell."""
        index = self._published
        if index is None or any(entry.open for entry in index.files.values()):
            return False
        if self.removed({*listing.old, *listing.files, *listing.links}) != index.removed:
            return False
        return listing.files == self._published_files and listing.links == index.links

    def has_blob(self, file: File) -> bool:
        blob = self._blobs.get(file.path)
        return bool(blob and blob.stamp == file.stamp and not blob.entry.open)

    def store(
        self,
        files: Mapping[str, File],
        still_open: Collection[str],
        snapshot: Snapshot,
        *,
        trust_stamps: bool,
    ) -> dict[str, Entry]:
        """Uploads the files that have no blob yet. Nothing refers to them until `publish`."""
        by_inode = {blob.stamp.inode: blob for blob in self._blobs.values()}  # A renamed file keeps its blob.
        entries = {}

        def store_one(name: str) -> None:
            file, is_open = files[name], name in still_open
            blob = by_inode.get(file.stamp.inode) or self._blobs.get(file.path)
            if trust_stamps and not is_open and self.has_blob(file):
                entry = self._blobs[file.path].entry
            else:
                entry = self._upload(file, blob.entry if blob else None, snapshot)
            entries[name] = entry._replace(mtime_ns=file.stamp.mtime_ns, mode=file.stamp.mode, open=is_open)
            self._blobs[file.path] = Blob(file.stamp, entries[name])

        for_each(store_one, sorted(files))
        return entries

    def differs(self, index: Index) -> bool:
        before = self._published
        if before is None or index.progress != before.progress:
            return True
        return (index.files, index.links, index.removed) != (before.files, before.links, before.removed)

    def publish(self, index: Index, files: dict[str, File]) -> None:
        location = self._home.child(INDEX)
        self._published = None  # A request that fails may still have taken effect.
        try:
            self._s3.put(location, Body.of(index.encode()), "application/json")
        finally:
            if location in self._s3.unanswered:  # It may land after a later index, and must then be whole.
                self._s3.unanswered.discard(location)
                self._spared |= index.keys
        self.latest = self._published = index
        self._published_files = files
        wanted = index.keys
        self._blobs = {path: blob for path, blob in self._blobs.items() if blob.entry.key in wanted}
        self._delete_all_but(wanted | self._spared)

    def _upload(self, file: File, earlier: Entry | None, snapshot: Snapshot) -> Entry:
        with snapshot.read(file) as content:
            if (
                earlier
                and earlier.digest
                and earlier.size == content.size
                and has_digest(content, earlier.digest)
            ):
                return earlier
            key = BLOBS + os.urandom(16).hex()
            digest = upload(
                self._s3, content, self._home.child(key), {"content-type": "application/octet-stream"}
            )
            return Entry(key, content.size, digest=digest)

    def _delete_all_but(self, keys: Collection[str]) -> None:
        """By listing, so that what a lost host left half-saved goes too."""
        wanted = {self._home.child(key).key for key in keys}
        try:
            stale = [key for key in self._s3.keys(self._home.child(BLOBS)) if key not in wanted]
            for_each(lambda key: self._s3.delete(Location(self._home.bucket, key)), stale)
        except S3Error as error:
            self._report.warn(f"Old versions of the checkpoint could not be deleted ({error.code}).")

    def _read_index(self, source: Location) -> Index | None:
        try:
            return Index.parse(self._s3.get(source.child(INDEX)))
        except S3Error as error:
            if error.missing:
                return None
            raise

    def _download(self, source: Location, paths: Mapping[str, Entry]) -> None:
        def fetch(path: str) -> None:
            entry = paths[path]
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if os.path.lexists(path):  # It came with the code or from `setup`, and may be a link.
                os.remove(path)
            download(self._s3, source.child(entry.key), path)
            if os.path.getsize(path) != entry.size:
                raise ValueError(f"{os.path.basename(path)} is not of the size that was saved.")
            if entry.mode is not None:
                os.chmod(path, entry.mode & 0o777)
            if entry.mtime_ns is not None:  # Scripts find their latest checkpoint by it.
                os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns))

        for_each(fetch, paths)

    def _make_links(self, links: Mapping[str, str]) -> None:
        """They are made last, so that no file is written through one."""
        for name, target in links.items():
            path, folder = (os.path.normpath(os.path.join(self.folder.root, one)) for one in (name, target))
            if is_inside(path, os.path.realpath(self.folder.root)) and not os.path.lexists(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.makedirs(folder, exist_ok=True)
                os.symlink(os.path.relpath(folder, os.path.realpath(os.path.dirname(path))), path)

    def _remove(self, paths: Collection[str]) -> None:
        """Removes these files, and the folders that this leaves empty."""
        for path in paths:
            with contextlib.suppress(OSError):
                os.remove(path)
            folder = os.path.dirname(path)
            with contextlib.suppress(OSError):  # It stops at the first folder that is not empty.
                while folder.startswith(self.folder.root + os.sep):
                    os.rmdir(folder)
                    folder = os.path.dirname(folder)
