"""Large params and results live in S3, so that they are not written again with every change of a job's status."""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from gpubatch.domain.base.errors import NotFound, Unreadable
from gpubatch.domain.base.validation import MAX_VALUE_BYTES, compact_json
from gpubatch.domain.job.record import JobRecord, SourceRecord
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.s3_json import damaged, store_value

MAX_INLINE_BYTES = 8 * 1024
# Earlier releases stored values of any size, which a request's 256 KB could blow up to some 13 MB.
MAX_READ_BYTES = 16 * MAX_VALUE_BYTES


def offload_to_s3(backend: Backend, job_id: str, value: Any) -> tuple[str | None, int]:
    """The value's key and size in S3. There is no key if it is small enough to stay in the record."""
    content = compact_json(value)
    size = len(content.encode())
    return (store_value(backend, job_id, content), size) if size > MAX_INLINE_BYTES else (None, 0)


def params_of(backend: Backend, record: JobRecord) -> dict[str, Any]:
    """Raises `Unreadable` if they are damaged or gone, since the job must not run with others."""
    if record.params_key is None:
        return record.params
    content = backend.storage.read(backend.stack.own(record.params_key), MAX_READ_BYTES)
    params: dict[str, Any] = _parse(backend, record, "params", content or b"")
    return params


def with_payloads(backend: Backend, record: JobRecord) -> JobRecord:
    """A copy to show, with its params and result. One that can't be shown is left out, with a warning."""
    record = with_source(backend, record)
    for field, key in (("params", record.params_key), ("result", record.result_key)):
        content = backend.storage.read(backend.stack.own(key), MAX_VALUE_BYTES + 1) if key else None
        if content is None:
            continue
        if len(content) > MAX_VALUE_BYTES:
            record = left_out(backend, record, field, key)
            continue
        try:
            record = record.but(**{field: _parse(backend, record, field, content)})
        except Unreadable as error:
            record = record.with_warnings(str(error))
    return record


def with_source(backend: Backend, record: JobRecord) -> JobRecord:
    """Reads its source from its revision, unless the record has it. A job whose revision is lost is still shown."""
    if record.source is None and record.terms:
        with suppress(NotFound, Unreadable):
            return record.but(source=SourceRecord.of(backend.revision_of(record), record.terms.request))
    return record


def left_out(backend: Backend, record: JobRecord, field: str, key: str | None) -> JobRecord:
    if key is None:
        return record
    return record.with_warnings(f"`{field}` is too large to show here. It is at {backend.stack.own(key).uri}")


def _parse(backend: Backend, record: JobRecord, field: str, content: bytes) -> Any:
    with suppress(ValueError):
        value = from_json(content)
        if field != "params" or isinstance(value, dict):
            return value
    raise damaged(backend, f"the {field} of job {record.id}")
