"""A job's list of files, which is kept in S3."""

from collections.abc import Sequence

from gpubatch.domain.job.inputs import FileList, InputFile
from gpubatch.domain.job.record import JobRecord
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.s3_json import load_list, store_value


def with_files(
    backend: Backend, record: JobRecord, files: Sequence[InputFile], *, dry: bool = False
) -> JobRecord:
    """Stores the list of a job that is about to be recorded."""
    if not files:
        return record
    key = None if dry else store_value(backend, record.id, FileList(files=list(files)).model_dump_json())
    return record.but(files_key=key, trigger=record.trigger.but(files=len(files)))


def files_of(backend: Backend, record: JobRecord) -> list[InputFile]:
    """Raises `Unreadable` if the list is damaged or gone, since a retry must not take the whole folder instead."""
    if record.files_key is None:
        return []
    return load_list(backend, record.files_key, FileList, f"the files of job {record.id}").files
