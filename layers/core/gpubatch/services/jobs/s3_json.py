"""JSON in the bucket: values that are too large for the table, and files that a job can write."""

from typing import TypeVar

from pydantic import ValidationError

from gpubatch.domain.base.errors import Unreadable
from gpubatch.domain.base.hashing import digest
from gpubatch.domain.base.locations import SYSTEM, Location
from gpubatch.domain.base.model import Value
from gpubatch.services.backend import Backend

V = TypeVar("V", bound=Value)

MAX_LIST_BYTES = 96 * 1024 * 1024  # the most files, each with the longest key, escaped as JSON


def store_value(backend: Backend, job_id: str, content: str) -> str:
    """Gives its key. It is named by its content, so a second writer can't change what the first one stored."""
    key = f"{SYSTEM}values/{job_id}/{digest(content)}.json"
    backend.storage.write(backend.stack.own(key), content.encode())
    return key


def load_list(backend: Backend, key: str, model: type[V], what: str) -> V:
    """Reads a stored list of files. Raises `Unreadable`."""
    try:
        return model.model_validate_json(backend.storage.read(backend.stack.own(key), MAX_LIST_BYTES) or b"")
    except ValidationError:
        raise damaged(backend, what) from None


def damaged(backend: Backend, what: str) -> Unreadable:
    """The error for a stored value that can't be read. It leaves a note, so that the watchdog alerts."""
    error = Unreadable(what, "the object in S3 is damaged or gone")
    backend.notes.add_unreadable(error)
    return error


def read_or_empty(backend: Backend, place: Location, model: type[V], limit: int) -> V:
    """An object that is missing, over `limit` bytes or not valid reads as the model's defaults."""
    try:
        return model.model_validate_json(backend.storage.read(place, limit) or "{}")
    except ValidationError:
        return model()
