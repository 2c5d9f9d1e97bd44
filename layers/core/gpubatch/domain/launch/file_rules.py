"""What a request with a list of files must meet."""

from collections.abc import Iterator, Sequence

from gpubatch.domain.base.errors import FieldError
from gpubatch.domain.base.locations import MAX_KEY_BYTES, Location
from gpubatch.domain.base.validation import dotted
from gpubatch.domain.stack import Stack
from gpubatch.domain.workload.batching import why_not_many_files
from gpubatch.domain.workload.spec import RequestSpec, WorkloadSpec


def file_errors(
    stack: Stack, workload: WorkloadSpec, request: RequestSpec, paths: Sequence[str]
) -> Iterator[FieldError]:
    """Only these files are read, so the folder may be one that could not be read whole, such as a bucket's top."""
    if fault := why_not_many_files(workload, request.command):
        yield FieldError("files", fault)
    if request.input is None:
        yield FieldError("files", "needs `input`, the folder that they are in")
        return
    folder = Location.parse(request.input).as_folder()
    for position, path in enumerate(paths):
        place = folder.child(path)
        if fault := stack.why_not_readable(place):
            yield FieldError("input", fault)
            return
        if len(place.key.encode()) > MAX_KEY_BYTES:
            yield FieldError(dotted("files", position), f"makes a key of over S3's {MAX_KEY_BYTES:,} bytes")
            return
