"""Saves a job's work, always in this order: take a snapshot, upload the closed outputs, publish the checkpoint.

Whatever a checkpoint counts as done is therefore in S3 before the checkpoint is.
"""

from __future__ import annotations

import contextlib
import time

from ..base.folders import FileChanged, Listing
from ..base.periodic import Periodic
from ..base.report import failure_from, some_of
from ..context import Context
from ..s3.client import S3Error
from . import names
from .capture import Capture, Copying, Moment
from .checkpoint_index import Index
from .databases import is_database
from .open_files import OpenFile, Unfinished, is_log
from .outputs import Delivery
from .readiness import Candidate, Patience
from .snapshot import NoRoom, Snapshot
from .work import Work
from .workdir import Stage

FINAL_PASSES = 3
RENAME_ADVICE = "Write each save under a name that ends in .tmp, then rename it."


class Saver:
    def __init__(self, context: Context, work: Work) -> None:
        self._outputs = work.outputs
        self._checkpoints = work.checkpoints
        self._writers = work.writers
        self._journal = work.journal
        self._report = context.report
        self._tuning = context.tuning
        self._scratch = context.workspace.root
        self._on_disk = Snapshot(self._scratch)  # It holds nothing, so it reads each file from its path.
        self._capture = Capture(context, work)
        self._rounds: list[Periodic] = []
        self._hurried = False
        self.host_is_going = False

    def start(self, checkpoint_seconds: float) -> None:
        self._rounds = [
            Periodic("upload the outputs", self.sync_outputs, self._tuning.scan, at_once=True),
            Periodic("save the checkpoint", self.save_checkpoint, checkpoint_seconds),
        ]
        if self._hurried:
            self.hurry()

    def hurry(self) -> None:
        """The job is about to end, so from now on everything is saved as soon as it is written."""
        self._hurried = True
        for periodic in self._rounds:
            periodic.hurry(self._tuning.scan / 2)

    def sync_outputs(self) -> None:
        with contextlib.closing(Snapshot(self._scratch, self._tuning.small_files_bytes)) as snapshot:
            self._outputs.sync(self._writers, snapshot, hurried=self._hurried)

    def save_checkpoint(self) -> None:
        """While the command runs. Returns once the folder's state is published, or the command has ended."""
        patience, started = Patience(self._tuning), time.monotonic()
        while not self._writers.command_ended.is_set():
            began = time.thread_time()
            listing = self._checkpoints.scan()
            self._journal.read()
            if self._checkpoints.is_published(listing) and self._journal.progress() == self._journal.saved:
                return
            candidate = self._capture.assess(listing, self._writers.look())
            if patience.accepts(candidate) and self._try_to_save(patience):
                self._warn_of_gaps(listing)
                if time.time() - listing.changed_at > self._tuning.kept_open:
                    self._warn_of_unfinished(candidate.begun)
                return
            if candidate.half_written and time.monotonic() - started > self._tuning.too_long:
                self._report.warn(
                    "For minutes no checkpoint could be saved, because one of its files was always being written. "
                    + RENAME_ADVICE
                )
            self._writers.command_ended.wait(self._poll_seconds(patience, time.thread_time() - began))

    def wait_for_save_in_progress(self, seconds: float) -> None:
        """A signal would cut it short. This gives up on a save that makes no progress."""
        patience, deadline = Patience(self._tuning), time.monotonic() + seconds
        while time.monotonic() < deadline and not self._writers.command_ended.is_set():
            listing = self._checkpoints.scan()
            candidate = self._capture.assess(listing, self._writers.look())
            left_out = [
                file.changed_at for name, file in listing.files.items() if name not in candidate.files
            ]
            last_write = max([candidate.changed_at, *left_out])
            stalled = time.time() - last_write > self._tuning.still
            if stalled or not listing.files or (patience.accepts(candidate) and not candidate.drafts):
                return
            self._writers.command_ended.wait(self._poll_seconds(patience, 0))

    def finish(self, *, command_ran: bool) -> None:
        """Ends every process of the job, then saves what they left."""
        seen = self._writers.finish()
        for periodic in self._rounds:
            periodic.stop()
        self._journal.read()
        listing, progress = self._checkpoints.scan(), self._journal.progress(at_end=True)
        candidate = self._capture.assess(listing, seen, complete=not self._writers.unclean)
        fit = command_ran and self._is_fit_at_end(candidate)
        # An interrupted job runs again, and may then delete what its checkpoint folder holds now.
        last_stage = Stage.CHECKPOINT if self.host_is_going and self._writers.unclean else Stage.END
        # Reading everything again takes time, so a job that is short of it first saves what has surely changed.
        for trust_stamps in (True, False) if self._hurried else (False,):
            stage = Stage.CHECKPOINT if trust_stamps else last_stage
            outputs = self._outputs.scan(stage)
            moment = self._capture.moment(
                candidate, outputs.files, self._unfinished_at_end(outputs, seen), progress
            )
            delivery = self._deliver_at_end(moment, trust_stamps, self._outputs.workdir.holds_back(stage))
            try:
                if fit:
                    self._publish(moment, delivery, self._on_disk, trust_stamps=trust_stamps)
            except Exception as error:
                self._report.warn(f"The last checkpoint could not be saved: {error}")
        self._warn_of_gaps(listing)
        if self._outputs.workdir.holds_back(last_stage):
            self._report.warn(
                "The job was interrupted, so what `checkpoint_dir` holds is only in its checkpoint."
            )
        self._outputs.warn_at_end(outputs, moment.unfinished_outputs, delivery)
        for failure in [*delivery.errors.values(), *self._outputs.destination.copy_errors][:1]:
            self._report.fail(failure_from(failure, "The job's outputs could not all be uploaded."))

    def _unfinished_at_end(self, outputs: Listing, seen: Unfinished) -> dict[str, OpenFile]:
        unfinished = {
            name: file
            for name, file in self._outputs.unfinished(outputs.files, seen).items()
            if not self._journal.was_closed(outputs.files[name], file)
        }
        if self._writers.unclean:
            return unfinished
        # The log of a server that `setup` started is as whole as it will get.
        return {name: file for name, file in unfinished.items() if not names.is_log(name)}

    def _poll_seconds(self, patience: Patience, busy_seconds: float) -> float:
        return max(min(patience.gap / 4, self._tuning.look), self._tuning.look / 10, busy_seconds * 4)

    def _try_to_save(self, patience: Patience) -> bool:
        with contextlib.ExitStack() as stack:
            try:
                with self._outputs.lock:
                    self._outputs.destination.prepare()
                    taken = self._capture.take(patience)
                    if taken is None:
                        return False
                    moment, snapshot = taken
                    stack.callback(snapshot.close)
                    if not self._writers.command_lives_on():
                        return False
                    closed = moment.outputs_due(self._outputs)
                    files, unfinished = moment.outputs, moment.unfinished_outputs
                    others_wait = bool(self._outputs.changed(files) - closed)
                    others_wait |= self._outputs.workdir.holds_back(Stage.CHECKPOINT)
                    delivery = self._outputs.deliver(
                        closed, files, unfinished, snapshot, others_wait=others_wait
                    )
                self._publish(moment, delivery, snapshot, trust_stamps=True)
            except FileChanged:
                self._capture.copying = Copying(min(self._capture.copying + 1, Copying.WHILE_PAUSED))
                return False
            except NoRoom:
                self._capture.copying = Copying.NEVER
                self._report.warn(
                    "A checkpoint was not saved: its files change in place, and the disk has no room for a copy. "
                    f"Raise the stack's DiskGiB parameter. Or: {RENAME_ADVICE}"
                )
        return True

    def _publish(self, moment: Moment, delivery: Delivery, snapshot: Snapshot, *, trust_stamps: bool) -> None:
        # An output that S3 refuses for good is kept in the checkpoint, so that a retry can deliver it.
        refused = {
            name
            for name, error in delivery.errors.items()
            if isinstance(error, S3Error) and not error.transient
        }
        for name, error in delivery.errors.items():
            if name not in refused and not isinstance(error, PermissionError):
                raise error
        candidate, destination = moment.checkpoint, self._outputs.destination
        files = self._checkpoints.store(
            candidate.files, candidate.kept_open, snapshot, trust_stamps=trust_stamps
        )
        removed = self._checkpoints.removed({*candidate.old, *files, *candidate.links})
        index = Index(files, candidate.links, removed=removed, output_uri=str(destination.location))
        index = index._replace(progress=moment.progress.made)
        if not self._checkpoints.differs(index):
            return
        kept = {
            name: moment.outputs[name]
            for name in moment.outputs_to_keep(self._outputs, refused | delivery.held_back)
            if not self._outputs.is_in_checkpoint(name, moment.outputs[name])
        }
        outputs = self._checkpoints.store(
            kept, moment.unfinished_outputs, snapshot, trust_stamps=trust_stamps
        )
        for name in filter(names.holds_lines, kept.keys() - destination.restored):
            with snapshot.read(kept[name]) as content:
                destination.note_in_checkpoint(name, content)
        # The script may close these before a later checkpoint, and still add to them after a resume.
        destination.appended.update(
            name for name, file in moment.unfinished_outputs.items() if file.appending
        )
        outputs = {
            name: entry._replace(in_workdir=self._outputs.is_in_workdir(kept[name]))
            for name, entry in outputs.items()
        }
        count = destination.count(but={*kept, *self._outputs.kept_of(files)})
        before = self._checkpoints.latest.files
        self._checkpoints.publish(index._replace(outputs=outputs, output_count=count), candidate.files)
        self._journal.note_saved(moment.progress)
        unclear = [
            n
            for n, file in candidate.kept_open.items()
            if not (is_log(n, file) or is_database(file.path) or (n in before and before[n].open))
        ]
        if unclear:
            self._report.warn(
                f"The job keeps these open, so the checkpoint has them as they stood: {some_of(unclear)}."
            )

    def _deliver_at_end(self, moment: Moment, trust_stamps: bool, others_wait: bool) -> Delivery:
        wanted = self._outputs.changed(moment.outputs) if trust_stamps else set(moment.outputs)
        for _ in range(FINAL_PASSES):
            try:
                self._outputs.destination.prepare()
                delivery = self._outputs.deliver(
                    wanted, moment.outputs, moment.unfinished_outputs, self._on_disk, others_wait=others_wait
                )
            except S3Error as error:
                delivery = Delivery({"those of earlier attempts": error}, set())
            errors = delivery.errors.values()
            if not any(isinstance(error, S3Error) and error.worth_another_transfer for error in errors):
                break
        return delivery

    def _is_fit_at_end(self, candidate: Candidate) -> bool:
        stays = (
            "The checkpoint before stays." if self._checkpoints.latest.files else "There is no earlier one."
        )
        if candidate.half_written:
            self._report.warn(
                f"The last checkpoint was not saved, because these may be half-written: "
                f"{some_of(candidate.half_written)}. {stays} {RENAME_ADVICE}"
            )
            return False
        recent = time.time() - candidate.changed_at < self._tuning.kept_open
        if candidate.lacking and recent and (self._writers.unclean or candidate.drafts or candidate.begun):
            self._report.warn(
                "The last checkpoint was not saved, because it was cut off "
                f"before it had {some_of(candidate.lacking)}. {stays}"
            )
            return False
        self._warn_of_unfinished(candidate.drafts | candidate.begun)
        return True

    def _warn_of_unfinished(self, saves: set[str]) -> None:
        if saves:
            self._report.warn(f"Left out of the checkpoint as unfinished: {some_of(saves)}.")

    def _warn_of_gaps(self, listing: Listing) -> None:
        if listing.skipped:
            self._report.warn(f"Left out of the checkpoint: {some_of(listing.skipped)}.")
        if listing.files and self._writers.hidden:
            self._report.warn(
                f"The runner can't see which files {some_of(self._writers.hidden)} has open, as it runs as "
                f"another user, so a checkpoint may hold a half-written file. {RENAME_ADVICE}"
            )
