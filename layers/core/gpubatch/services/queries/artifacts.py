"""What a job leaves behind: its outputs and its checkpoint."""

from gpubatch.domain.base.cursors import decode_cursor, encode_cursor
from gpubatch.domain.base.locations import Location
from gpubatch.domain.base.model import Value
from gpubatch.domain.job.job import Output, OutputPage
from gpubatch.domain.job.record import JobRecord
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.s3_json import read_or_empty

OUTPUTS_IN_A_PAGE = 500  # each link carries a session token of a kilobyte or more
MAX_INDEX_BYTES = 32 * 1024 * 1024


def outputs(backend: Backend, record: JobRecord, cursor: str | None) -> OutputPage:
    if record.output_uri is None:
        return OutputPage(outputs=[])
    folder = Location.parse(record.output_uri)
    after = decode_cursor(cursor, folder, str) if cursor else None
    found, more = backend.storage.listing(folder, after, OUTPUTS_IN_A_PAGE)
    return OutputPage(
        outputs=[
            Output(
                path=one.key.removeprefix(folder.key),
                size=one.size,
                url=backend.storage.link(Location(folder.bucket, one.key)),
                etag=one.etag,
            )
            for one in found
            if not one.key.endswith("/")
        ],
        cursor=encode_cursor(found[-1].key, folder) if more and found else None,
    )


class _SavedFile(Value):
    key: str
    size: int


class _CheckpointIndex(Value):
    files: dict[str, _SavedFile] = {}


def checkpoint(backend: Backend, record: JobRecord, cursor: str | None) -> OutputPage:
    """The files of its latest whole checkpoint."""
    folder = backend.stack.checkpoints(record.id)
    after = decode_cursor(cursor, folder, str) if cursor else ""
    files = read_or_empty(backend, folder.child("index.json"), _CheckpointIndex, MAX_INDEX_BYTES).files
    # An HTTP client resolves `..` in a link, which would lead out of the folder.
    paths = sorted(path for path, saved in files.items() if path > after and ".." not in saved.key)
    page = paths[:OUTPUTS_IN_A_PAGE]
    return OutputPage(
        outputs=[
            Output(
                path=path,
                size=files[path].size,
                url=backend.storage.link(folder.child(files[path].key)),
                etag=files[path].key.rpartition("/")[2],
            )
            for path in page
        ],
        cursor=encode_cursor(page[-1], folder) if len(paths) > len(page) else None,
    )
