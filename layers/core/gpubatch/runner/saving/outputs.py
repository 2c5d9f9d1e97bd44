"""Decides which files of the output folders go to S3, and when."""

from __future__ import annotations

import contextlib
import filecmp
import os
import threading
import time
from typing import Collection, Mapping, NamedTuple

from ..base.folders import (
    File,
    FileChanged,
    Listing,
    Source,
    Stamp,
    is_inside,
    scan,
    stamp_at,
    wait_out_clock_tick,
)
from ..base.parallel import for_each
from ..base.report import Report, some_of
from ..base.tuning import Tuning
from ..s3.client import S3Error
from . import names
from .checkpoint_index import Entry
from .databases import JOURNALS, is_database, is_journal
from .destination import MAX_GROWING_BYTES, Destination, is_marker
from .open_files import OpenFile, Unfinished, is_log
from .snapshot import NoRoom, Snapshot
from .workdir import Stage, Workdir
from .writers import Writers

MAX_RESEND_SECONDS = 30.0


class Sent(NamedTuple):
    stamp: Stamp
    closed: bool  # The stamp of a file that was open proves nothing.
    at: float
    resend_after: float  # It doubles each time, so that a busy log doesn't cost a PUT at every scan.


class Delivery(NamedTuple):
    errors: dict[str, Exception]
    held_back: set[str]


class Outputs:
    def __init__(
        self, folder: str, workdir: Workdir, destination: Destination, report: Report, tuning: Tuning
    ) -> None:
        self._report = report
        self._tuning = tuning
        self._sent: dict[str, Sent] = {}
        self._last_scan: dict[str, File] = {}
        self._closed_sizes: dict[str, int] = {}
        self._restored_unfinished: dict[str, Stamp | None] = {}
        self._folder = folder
        self.workdir = workdir
        self.destination = destination
        self.lock = threading.Lock()  # Held from a scan to its upload, so that older never replaces newer.

    def path_for(self, name: str, entry: Entry) -> str:
        """Where an output that comes back with a checkpoint belongs."""
        return os.path.join(self.workdir.root if entry.in_workdir else self._folder, name)

    def covers(self, path: str) -> bool:
        """Whether the file at this path is an output."""
        if is_inside(path, self._folder):
            return True
        root = self.workdir.root
        steps = names.prefixes(os.path.relpath(path, root))
        return is_inside(path, root) and all(
            map(self.workdir.is_kept, [*(step + "/" for step in steps[:-1]), steps[-1]])
        )

    def is_in_workdir(self, file: File) -> bool:
        return not file.path.startswith(self._folder + os.sep)

    def is_in_checkpoint(self, name: str, file: File) -> bool:
        return self.workdir.in_checkpoint(name) and self.is_in_workdir(file)

    def kept_of(self, checkpoint: Collection[str]) -> set[str]:
        """The names, as outputs, of those files of the checkpoint that are kept."""
        prefix = self.workdir.checkpoint_prefix
        return (
            set() if prefix is None else set(filter(self.workdir.is_kept, (prefix + n for n in checkpoint)))
        )

    def note_restored(self, name: str, entry: Entry) -> None:
        self.destination.restored.add(name)
        self.destination.appended.add(name)
        if entry.in_workdir:
            self.workdir.restored.add(name)
        if entry.open:
            self._restored_unfinished[name] = stamp_at(self.path_for(name, entry))

    def scan(self, stage: Stage = Stage.CHECKPOINT) -> Listing:
        listing, kept = scan([Source(self._folder)]), self.workdir.scan(stage)
        for name, file in kept.files.items():
            other = listing.files.setdefault(name, file)
            if other is not file and stage is Stage.END and not _are_copies(file, other):
                listing.skipped.append(f"./{name} ($GPUBATCH_OUTPUT_DIR has a file of the same name)")
            # Nothing watches these between checkpoints, so any that a script may add to is taken to grow.
            if self.workdir.keeps_all and names.holds_lines(name) and file.stamp.size <= MAX_GROWING_BYTES:
                self.destination.appended.add(name)
        listing.links.update(kept.links)
        listing.skipped.extend(kept.skipped)
        for name in [name for name in listing.files if not self.destination.fits(name)]:
            del listing.files[name]
            listing.skipped.append(f"{name} (too long for an S3 key)")
        return listing

    def unfinished(self, files: Mapping[str, File], seen: Unfinished) -> dict[str, OpenFile]:
        """A file that was restored half-written stays so until the script writes to it."""
        restored = {
            name: OpenFile.unseen(files[name].path, stamp, 0)
            for name, stamp in self._restored_unfinished.items()
            if name in files and stamp and files[name].stamp == stamp
        }
        return {**restored, **seen.among(files)}

    def folder_of(self, name: str) -> str:
        """An output that was sent, and is not in the output folder, was kept from the working directory."""
        kept = name in self._sent and not os.path.lexists(os.path.join(self._folder, name))
        return self.workdir.root if kept else self._folder

    def changed(self, files: Mapping[str, File]) -> set[str]:
        sent = self._sent
        return {n for n in files if n not in sent or not sent[n].closed or sent[n].stamp != files[n].stamp}

    def at_stake(self, files: Mapping[str, File]) -> list[File]:
        """The changed files whose upload would replace something, or may start another job."""
        destination = self.destination
        return [
            files[name] for name in self.changed(files) if destination.shared or name in destination.stored
        ]

    def sync(self, writers: Writers, snapshot: Snapshot, *, hurried: bool = False) -> None:
        """While the command runs. Jobs can't delete outputs, so what looks temporary waits for the end."""
        with self.lock:
            self.destination.prepare()
            before, files = self._last_scan, self.scan(Stage.RUNNING).files
            self._last_scan = files
            changed = self.changed(files)
            if not changed:
                return
            wait_out_clock_tick(files[name].changed_at for name in changed)
            unfinished = self.unfinished(files, writers.look_before_saving(self.at_stake(files)))
            self._note_growth({name: files[name] for name in changed - unfinished.keys()})
            due = {
                name
                for name in changed
                if self._is_due(name, files[name], before.get(name), unfinished.get(name), hurried)
            }
            # One that is rewritten every second would never be as it was listed when its upload began.
            busy = {name for name in due - unfinished.keys() if files[name] != before.get(name, files[name])}
            with contextlib.suppress(FileChanged, NoRoom):
                snapshot.hold({files[name]: False for name in busy})
            if not (due and writers.command_lives_on()):
                return
            others_wait = due != changed or self.workdir.holds_back(Stage.RUNNING)
            errors = self.deliver(due, files, unfinished, snapshot, others_wait=others_wait).errors
        for error in errors.values():
            if not isinstance(error, FileChanged):
                raise error

    def deliver(
        self,
        wanted: Collection[str],
        files: Mapping[str, File],
        unfinished: Mapping[str, OpenFile],
        snapshot: Snapshot,
        *,
        others_wait: bool = False,
    ) -> Delivery:
        """Sends these files, markers last. One that fails doesn't hold back the others."""
        self._empty_stale_journals(wanted, files)
        delivery = Delivery({}, set())
        shared = self.destination.shared

        def send(name: str) -> None:
            try:
                if not self._send(name, files[name], unfinished.get(name), snapshot):
                    delivery.held_back.add(name)
            except (S3Error, OSError, FileChanged) as error:
                delivery.errors[name] = error
                if isinstance(error, S3Error) and error.transient:
                    raise  # S3 is out of reach, and each other file would take as long to find that out.

        markers = {name for name in wanted if is_marker(name, files[name].stamp.size)}
        with contextlib.suppress(S3Error):
            for_each(send, sorted(set(wanted) - markers))
            if shared and (others_wait or delivery.errors or delivery.held_back):
                delivery.held_back.update(markers & self.changed(files))
            else:
                for_each(send, sorted(markers))
        return delivery

    def warn_at_end(self, listing: Listing, unfinished: Collection[str], delivery: Delivery) -> None:
        cut_short = {name for name in unfinished if not names.is_log(name)} & self.changed(listing.files)
        messages = {
            "Outputs that were not uploaded: {}.": [
                *listing.skipped,
                *(f"{name} (a link, and not to a file)" for name in listing.links),
            ],
            "Outputs that failed to upload: {}.": delivery.errors,
            "Outputs that may be half-written were not uploaded, and any earlier version stays: {}.": (
                delivery.held_back & set(unfinished)
            ),
            "Markers that were not uploaded, because other outputs were not: {}.": (
                delivery.held_back - set(unfinished)
            ),
            "Outputs that may be half-written were uploaded as they stood: {}.": (
                cut_short - delivery.held_back - delivery.errors.keys()
            ),
            "Outputs that the job deleted or renamed after their upload are still in S3: {}.": (
                self._sent.keys() - listing.files.keys() - self.workdir.over_limit.keys()
            ),
        }
        for message, concerned in messages.items():
            if concerned:
                self._report.warn(message.format(some_of(concerned)))
        if any(
            self.is_in_checkpoint(name, listing.files[name]) for name in delivery.held_back & set(unfinished)
        ):
            self._report.warn("The checkpoint has the last whole save: `gpubatch download --checkpoints`.")
        self.destination.warn_of_earlier_attempts()

    def _empty_stale_journals(self, wanted: Collection[str], files: Mapping[str, File]) -> None:
        """An attempt that was cut off has uploaded its journals. SQLite ignores empty ones."""
        for name in wanted:
            for journal in (name + suffix for suffix in JOURNALS):
                stored = self.destination.stored.get(journal)
                if stored and stored.size and journal not in files and is_database(files[name].path):
                    self.destination.empty(journal)

    def _note_growth(self, closed: Mapping[str, File]) -> None:
        """A script may add to a file by reading it and writing it anew, as it must with JSON."""
        for name, file in closed.items():
            size = file.stamp.size
            if 0 < self._closed_sizes.get(name, 0) < size or (size and is_database(file.path)):
                self.destination.appended.add(name)
            self._closed_sizes[name] = size

    def _is_due(
        self, name: str, file: File, before: File | None, open_as: OpenFile | None, hurried: bool
    ) -> bool:
        sent, small = self._sent.get(name), file.stamp.size <= MAX_GROWING_BYTES
        if (
            name.endswith(names.TEMPORARY)
            or is_journal(name)
            or (open_as and not self._may_go_unfinished(name, file))
        ):
            return False
        if open_as and sent and sent.stamp == file.stamp and not (open_as.mapped and small):
            return False
        if hurried and not open_as:
            return True
        if not hurried and (before is None or (sent and time.monotonic() < sent.at + sent.resend_after)):
            return False
        return file == before or (small and not (self.destination.shared and "tfevents" not in name))

    def _may_go_unfinished(self, name: str, file: File) -> bool:
        """TensorBoard follows its event files as they grow. Nothing else may start a job half-written."""
        if self.is_in_checkpoint(name, file) and not names.is_log(name):
            return False  # The checkpoint has the last whole version.
        return "tfevents" in name if self.destination.shared else not name.endswith(names.TEMPORARY)

    def _send(self, name: str, file: File, open_as: OpenFile | None, snapshot: Snapshot) -> bool:
        if open_as and not self._may_go_unfinished(name, file):
            with snapshot.read(file, growing=True) as content:
                return self.destination.holds(name, content)
        whole = not open_as or names.is_log(name)
        appending = bool(open_as and is_log(name, open_as))
        before = self._sent.pop(name, None)
        with snapshot.read(file, growing=bool(open_as)) as content:
            sent = self.destination.send(name, content, whole=whole, appending=appending)
        wait = min(before.resend_after * 2 if before else self._tuning.scan, MAX_RESEND_SECONDS)
        self._sent[name] = Sent(file.stamp, not open_as, time.monotonic(), wait)
        return sent


def _are_copies(one: File, other: File) -> bool:
    try:
        return filecmp.cmp(one.path, other.path, shallow=False)
    except OSError:
        return False
