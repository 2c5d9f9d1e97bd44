"""Which files a job has, which still wait for a batch, and where an uploaded file went."""

from gpubatch.domain.alerts.notes import FilesWaiting
from gpubatch.domain.base.cursors import decode_cursor, encode_cursor
from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.base.locations import Location
from gpubatch.domain.base.model import Value
from gpubatch.domain.job.inputs import (
    BatchedUpload,
    InputPage,
    JobInput,
    UploadList,
    WaitingBatch,
    WaitingPage,
)
from gpubatch.domain.job.job import Status, to_datetime
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.triggers.batches import Inbox, WaitingFile, folder_of
from gpubatch.domain.triggers.uploads import trigger_for
from gpubatch.domain.workload.batching import MAX_FILES
from gpubatch.domain.workload.spec import WorkloadSpec
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.file_lists import files_of
from gpubatch.services.jobs.s3_json import read_or_empty

FILES_IN_A_PAGE = 1000
UPLOADS_SHOWN = 100  # of one key
MAX_STATUS_BYTES = 32 * 1024 * 1024
_REPORTED = ("done", "failed", "missing")


class _Statuses(Value):
    files: dict[str, object] = {}


def inputs(backend: Backend, record: JobRecord, cursor: str | None) -> InputPage:
    """A job with no list of files has its one input, be it a file or a folder."""
    by_default = (
        "done" if record.status is Status.SUCCEEDED else "unfinished" if record.status.ended else "pending"
    )
    start = decode_cursor(cursor, record.id, int) if cursor else 0
    if record.input_uri is None:
        return InputPage(inputs=[])
    files = files_of(backend, record)
    if not files:
        only = JobInput(uri=record.input_uri, version_id=record.trigger.version_id, status=by_default)
        return InputPage(inputs=[only])
    reported, end = _reported(backend, record), start + FILES_IN_A_PAGE
    return InputPage(
        inputs=[
            JobInput(
                uri=record.input_uri + file.path,
                version_id=file.version_id,
                status=reported.get(file.path, by_default),
            )
            for file in files[start:end]
        ],
        cursor=encode_cursor(end, record.id) if end < len(files) else None,
    )


def waiting(backend: Backend, name: str, cursor: str | None) -> WaitingPage:
    after = decode_cursor(cursor, name, str) if cursor else ""
    inboxes = _inboxes(backend, name)
    # A workload that was deleted just now can still have files that wait.
    current = backend.workloads.current(name) if inboxes else backend.current_revision(name)
    batches, files = [], []
    for inbox in inboxes:
        if found := backend.inboxes.waiting(inbox, MAX_FILES + 1):
            batches.append(_summary(backend, inbox, current.workload if current else None, found))
            files += [file for file in found[:MAX_FILES] if file.order > after]
    page = sorted(files, key=lambda file: file.order)[:FILES_IN_A_PAGE]
    return WaitingPage(
        batches=batches,
        files=[_to_api_upload(file) for file in page],
        cursor=encode_cursor(page[-1].order, name) if len(files) > len(page) else None,
    )


def uploads(backend: Backend, name: str, uri: str) -> UploadList:
    """What waits is read first, since a file's trace is written before it stops waiting."""
    try:
        place = backend.stack.locate(uri)
    except ValueError as error:
        raise Invalid.at("uri", str(error)) from None
    found = {
        file.order: file
        for inbox in _inboxes(backend, name)
        for file in backend.inboxes.waiting(inbox, MAX_FILES)
        if file.upload.location == place
    }
    found |= {file.order: file for file in backend.inboxes.sent(name, place, UPLOADS_SHOWN)}
    if not found:
        backend.current_revision(name)  # so that a misspelt name is a 404
    return UploadList(
        uploads=[_to_api_upload(found[order]) for order in sorted(found, reverse=True)[:UPLOADS_SHOWN]]
    )


def _reported(backend: Backend, record: JobRecord) -> dict[str, str]:
    files = read_or_empty(backend, backend.stack.inputs_status(record.id), _Statuses, MAX_STATUS_BYTES).files
    return {path: str(status) for path, status in files.items() if status in _REPORTED}


def _inboxes(backend: Backend, name: str) -> list[Inbox]:
    notes = (note for note in backend.notes.all() if isinstance(note, FilesWaiting))
    return [Inbox(name, note.trigger) for note in notes if note.workload == name]


def _summary(
    backend: Backend, inbox: Inbox, workload: WorkloadSpec | None, found: list[WaitingFile]
) -> WaitingBatch:
    first, counted, limits = found[0], found[:MAX_FILES], inbox.limits_in(workload)
    uploaded_for = backend.workloads.revision(inbox.workload, first.revision).workload
    trigger = trigger_for(backend.stack, uploaded_for, first.upload)
    folder = folder_of(backend.stack, trigger) if trigger else Location(first.bucket, "")
    return WaitingBatch(
        input_uri=folder.uri,
        files=len(counted),
        size=sum(file.size for file in counted),
        more=len(found) > len(counted),
        starts_by=to_datetime(first.at + limits.wait if limits else backend.now()),
        starts_at_files=limits.files if limits else None,
    )


def _to_api_upload(file: WaitingFile) -> BatchedUpload:
    return BatchedUpload(
        uri=file.upload.location.uri,
        version_id=file.version_id,
        size=file.size,
        uploaded_at=to_datetime(file.at),
        job_id=file.job_id,
    )
