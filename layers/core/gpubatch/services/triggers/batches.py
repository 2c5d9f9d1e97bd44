"""Keeps uploads until their batch is due, and then makes one job of them.

An upload enters its trigger's inbox together with a receipt, so it enters once. It leaves in three steps:

1. The batch is sealed: its list goes to S3, and one conditional write puts that list in the inbox's state.
2. Its job is submitted, under a key that comes from the list.
3. Its files are removed, and then the list is dropped from the state.

Whoever finds a list in the state does steps 2 and 3 again, and nothing more is sealed until then. No index is read.
"""

from collections.abc import Sequence
from functools import partial

from gpubatch.domain.alerts.notes import FilesWaiting
from gpubatch.domain.base.hashing import digest
from gpubatch.domain.job.record import Lease
from gpubatch.domain.triggers.batches import (
    Inbox,
    InboxState,
    Sealed,
    Tally,
    WaitingFile,
    due_batches,
    files_to_read,
)
from gpubatch.domain.workload.spec import BatchSpec
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.pace import keep_upload_pace
from gpubatch.services.jobs.s3_json import load_list, store_value
from gpubatch.services.jobs.submit import submit
from gpubatch.services.triggers.submissions import batch_key, for_batch

SENDING_SECONDS = 20  # of an invocation, which has other work too
# Well past the time in which an invocation that wrote the note can still add a file.
QUIET_SECONDS = 10 * 60


def receive(
    backend: Backend, inbox: Inbox, limits: BatchSpec, files: Sequence[WaitingFile]
) -> dict[str, Exception]:
    """Stores the files, and sends the batch if they fill it. Gives why any was not stored, by its id."""
    # The note comes first, so that no file ever waits where the watchdog does not look.
    backend.notes.put(FilesWaiting(workload=inbox.workload, trigger=inbox.trigger, at=backend.now()))
    errors = backend.try_each(partial(backend.inboxes.add, inbox), files)
    # From here on the files can't be lost: what fails now, the watchdog does.
    with backend.best_effort("send a full batch", workload=inbox.workload):
        deadline, tally = backend.now() + SENDING_SECONDS, backend.inboxes.count(inbox, Tally.of(files))
        # Others leave a full batch to whoever holds the lease, so that one counts again after giving it up.
        while tally.fills(limits) and backend.now() < deadline and _send_due(backend, inbox, deadline):
            tally = backend.inboxes.count(inbox, Tally())
    return {file.id: error for file, error in zip(files, errors, strict=True) if error}


def check_inbox(backend: Backend, note: FilesWaiting) -> None:
    """For the watchdog. Sends the files that are due, have lost their trigger, or were left by a crash."""
    inbox = Inbox(note.workload, note.trigger)
    oldest = backend.inboxes.waiting(inbox, 1)
    if backend.inboxes.state(inbox).sealed_key or (oldest and _looks_due(backend, inbox, oldest[0])):
        _send_due(backend, inbox, backend.now() + SENDING_SECONDS)
    elif not oldest and backend.now() >= note.at + QUIET_SECONDS:
        backend.notes.delete(note)


def _looks_due(backend: Backend, inbox: Inbox, oldest: WaitingFile) -> bool:
    """A cheap check, so that a round does not read thousands of files that have hours left to wait."""
    current = backend.workloads.current(inbox.workload)
    limits = inbox.limits_in(current.workload if current else None)
    if limits is None or backend.now() >= oldest.at + limits.wait:
        return True
    return backend.inboxes.count(inbox, Tally()).fills(limits)


class _Overtaken(Exception):
    """Another invocation has changed the inbox's state, and carries on in this one's place."""


def _send_due(backend: Backend, inbox: Inbox, deadline: float) -> bool:
    """Whether it sent any. The lease is not needed for safety: it keeps others from repeating the work."""
    state = backend.inboxes.state(inbox)
    lease = Lease.take(state.lease, backend.runtime.token(), backend.now())
    if lease is None:
        return False
    sent = False
    try:
        state = _save(backend, inbox, state.but(lease=lease))
        try:
            while backend.now() < deadline:
                if state.sealed_key:
                    what = f"a batch of {inbox.workload}"
                    sealed = load_list(backend, state.sealed_key, Sealed, what)
                elif batches := _find_due(backend, inbox):
                    sealed = Sealed(batches=batches)
                    key = store_value(backend, digest(batch_key(batches[0])), sealed.model_dump_json())
                    state = _save(backend, inbox, state.but(sealed_key=key))
                else:
                    break
                _send(backend, inbox, sealed)
                state, sent = _save(backend, inbox, state.but(sealed_key=None)), True
        finally:
            backend.inboxes.save(inbox, state.but(lease=None, version=state.version + 1))
    except _Overtaken:
        return False
    return sent


def _save(backend: Backend, inbox: Inbox, state: InboxState) -> InboxState:
    state = state.but(version=state.version + 1)
    # The write may have been ours after all, with its reply lost.
    if backend.inboxes.save(inbox, state) or backend.inboxes.state(inbox) == state:
        return state
    raise _Overtaken


def _find_due(backend: Backend, inbox: Inbox) -> list[list[WaitingFile]]:
    current = backend.workloads.current(inbox.workload)
    workload = current.workload if current else None
    counted = backend.inboxes.count(inbox, Tally())
    waiting = backend.inboxes.waiting(inbox, files_to_read(inbox.limits_in(workload)))
    batches = due_batches(backend.stack, workload, inbox, waiting, backend.now())
    if not batches:
        # This is all that waits. Correct the tally by a difference, to keep what others add meanwhile.
        left = Tally.of(waiting)
        backend.inboxes.count(inbox, Tally(left.files - counted.files, left.size - counted.size))
    return batches


def _send(backend: Backend, inbox: Inbox, sealed: Sealed) -> None:
    started, current = backend.now(), backend.workloads.current(inbox.workload)
    jobs = backend.runtime.each(
        lambda batch: submit(backend, for_batch(backend, inbox.workload, batch, current)), sealed.batches
    )
    sent = [
        file.but(job_id=job.id) for job, batch in zip(jobs, sealed.batches, strict=True) for file in batch
    ]
    backend.inboxes.remove(inbox, sent)
    keep_upload_pace(backend, started, sum(job.admitted for job in jobs))
