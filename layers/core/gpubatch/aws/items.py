"""Between the table's items and their models. An item that can't be read harms only itself."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol, TypeVar

from pydantic import ValidationError

from gpubatch.aws.dynamodb import IF_ABSENT, Item, Table, tagged
from gpubatch.domain.alerts.notes import Note, UnreadableItem
from gpubatch.domain.base.errors import CallFailed, Unreadable
from gpubatch.domain.base.model import Stored
from gpubatch.domain.base.validation import dotted
from gpubatch.domain.placement.shortages import Shortages

T = TypeVar("T")

NOTES = "NOTES"
SHORTAGES = "SHORTAGES"
FORMAT = 1  # the highest that this release can read
MAX_BODY_BYTES = 390 * 1024  # an item may take 400 KB, with its keys and its summary


class _Versioned(Protocol):
    @property
    def format(self) -> int: ...

    def model_dump_json(self) -> str: ...


def item_of(value: _Versioned, **attributes: str | float) -> Item:
    return tagged(**attributes, format=value.format, body=value.model_dump_json())


def note_item(note: Note) -> Item:
    return item_of(note, pk=NOTES, sk=note.key, noted=note.at)


def note_unreadable(table: Table, error: Unreadable) -> None:
    """Leaves a note for the watchdog, unless there is one. If that fails, the next read tries again."""
    note = UnreadableItem(what=error.what, reason=error.reason, at=time.time())
    with suppress(CallFailed):
        table.put(note_item(note), **IF_ABSENT)


def read(table: Table, item: Item, what: str, parse: Callable[[str], T]) -> T:
    """Raises `Unreadable`. `what` names the item for people, as in `job 1a2b`."""
    if (version := item.get("format", {}).get("N", "1")) != str(FORMAT):
        reason = f"it has format {version}, which only a later release knows"
    else:
        try:
            return parse(item.get("body", {}).get("S", ""))
        except ValidationError as error:
            reason = _first_fault(error)
    raise _noted(table, what, reason)


def each_readable(items: Iterable[Item], read_one: Callable[[Item], T]) -> list[T]:
    found = []
    for item in items:
        with suppress(Unreadable):
            found.append(read_one(item))
    return found


def shortages_in(table: Table, item: Item | None) -> Shortages:
    """An item that can't be read stands for none, until the watchdog writes it anew."""
    if item:
        with suppress(Unreadable):
            return read(table, item, "the list of shortages", Shortages.model_validate_json)
    return Shortages()


def body_of(table: Table, value: Stored, what: str) -> str:
    """Its JSON. Raises `Unreadable` in place of storing what could not be read back."""
    body = value.model_dump_json()
    if len(body.encode()) > MAX_BODY_BYTES:
        raise _noted(table, what, "its next change would make it too large for the table")
    try:
        value.model_validate_json(body)
    except ValidationError as error:
        raise _noted(table, what, f"after its next change, {_first_fault(error)}") from None
    return body


def _noted(table: Table, what: str, reason: str) -> Unreadable:
    error = Unreadable(what, reason)
    note_unreadable(table, error)
    return error


def _first_fault(error: ValidationError) -> str:
    """It names the field, and never the value, which may be private."""
    fault = error.errors(include_input=False)[0]
    return f"{dotted(*fault['loc'][:8]) or 'its body'} is not valid ({fault['type']})"
