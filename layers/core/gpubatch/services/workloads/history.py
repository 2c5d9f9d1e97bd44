"""A workload's earlier revisions. They outlive its deletion, and so does the code that they shipped."""

from typing import Any

from gpubatch.domain.base.cursors import decode_cursor, encode_cursor
from gpubatch.domain.base.errors import NotFound
from gpubatch.domain.workload.fields import is_name
from gpubatch.domain.workload.spec import Revision
from gpubatch.services.backend import Backend
from gpubatch.services.workloads.apply import apply_workload


def list_revisions(backend: Backend, name: str, limit: int, cursor: str | None) -> dict[str, Any]:
    """Newest first. DynamoDB reads at most 1 MB at once, so a page always fits in Lambda's answer."""
    before = decode_cursor(cursor, name, int) if cursor else None
    revisions, last = backend.workloads.history(name, before, limit) if is_name(name) else ([], None)
    if not (revisions or last or cursor):
        raise _no_history(name)
    return {
        "revisions": [revision.with_origin() for revision in revisions],
        "cursor": encode_cursor(last, name) if last and last > 1 else None,
    }


def find_revision(backend: Backend, name: str, number: int) -> Revision:
    if not is_name(name):
        raise _no_history(name)
    return backend.workloads.revision(name, number)


def roll_back(backend: Backend, name: str, number: int, owner: str) -> tuple[Revision, bool]:
    """Applies an earlier revision again, as a new one, with the images that it was pinned to."""
    earlier = find_revision(backend, name, number)
    return apply_workload(backend, earlier.workload, owner, restoring=earlier)


def _no_history(name: str) -> NotFound:
    return NotFound(f"There has never been a workload named {name[:100]}.")
