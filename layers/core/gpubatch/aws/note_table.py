"""The table's small items: the watchdog's notes and explanations, counters, and the account's cached facts."""

import time
from collections.abc import Iterable
from functools import cache

from pydantic import TypeAdapter

from gpubatch.aws.dynamodb import IF_ABSENT, Item, Table, adding, only_if, tagged
from gpubatch.aws.items import (
    NOTES,
    SHORTAGES,
    each_readable,
    item_of,
    note_item,
    note_unreadable,
    read,
    shortages_in,
)
from gpubatch.domain.alerts.notes import KINDS, Note
from gpubatch.domain.base.chunks import chunks
from gpubatch.domain.base.errors import Unreadable
from gpubatch.domain.base.units import DAY
from gpubatch.domain.job.waits import WaitDiagnosis
from gpubatch.domain.placement.shortages import Shortages

_KEPT_SECONDS = DAY  # a counter, and an explanation that the watchdog no longer renews


@cache
def _note_reader() -> TypeAdapter[Note]:
    return TypeAdapter(Note)


class NoteTable:
    def __init__(self, table: Table) -> None:
        self._table = table

    def all(self) -> list[Note]:
        # A key starts with the note's kind. Kinds that a later release added are left for that release.
        known = (item for item in self._table.partition(NOTES) if item["sk"]["S"].partition("#")[0] in KINDS)
        return each_readable(known, self._note)

    def _note(self, item: Item) -> Note:
        key = item["sk"]["S"]
        if key.startswith("unreadable#"):  # a note about a damaged one must not lead to a third, and so on
            key = "about unreadable data"
        return read(self._table, item, f"the note {key}", _note_reader().validate_json)

    def add_unreadable(self, error: Unreadable) -> None:
        note_unreadable(self._table, error)

    def put(self, note: Note) -> None:
        self._table.put(note_item(note))

    def put_if_absent(self, note: Note) -> None:
        self._table.put(note_item(note), **IF_ABSENT)

    def delete(self, note: Note) -> None:
        self._table.delete(NOTES, note.key, **only_if("noted = :noted", noted=note.at))

    def explain(self, explanation: WaitDiagnosis) -> None:
        expires_at = int(explanation.at) + _KEPT_SECONDS
        self._table.put(item_of(explanation, pk="WAITS", sk=explanation.key, expires_at=expires_at))

    def explanations(self, keys: Iterable[str]) -> dict[str, WaitDiagnosis]:
        wanted = [tagged(pk="WAITS", sk=key) for key in sorted(set(keys))]
        items = [item for few in chunks(wanted) for item in self._table.get_many(few)]
        return {wait.key: wait for wait in each_readable(items, self._wait)}

    def _wait(self, item: Item) -> WaitDiagnosis:
        return read(self._table, item, f"the wait {item['sk']['S']}", WaitDiagnosis.model_validate_json)

    def shortages(self) -> Shortages:
        return shortages_in(self._table, self._table.get(SHORTAGES, "-"))

    def set_shortages(self, shortages: Shortages) -> None:
        self._table.put(item_of(shortages, pk=SHORTAGES, sk="-"))

    def count(self, key: str) -> int:
        step = adding(f"COUNT#{key}", expires_at=int(time.time()) + _KEPT_SECONDS, tally=1)
        return int(self._table.update(step)["tally"]["N"])

    def last_scheduled(self, schedule: str) -> str | None:
        return self._text(f"SCHEDULE#{schedule}")

    def set_last_scheduled(self, schedule: str, job_id: str) -> None:
        self._table.put(tagged(pk=f"SCHEDULE#{schedule}", sk="-", format=1, body=job_id))

    def load_facts(self) -> str | None:
        return self._text("FACTS")

    def save_facts(self, text: str) -> None:
        self._table.put(tagged(pk="FACTS", sk="-", format=1, body=text))

    def _text(self, pk: str) -> str | None:
        item = self._table.get(pk, "-")
        return item.get("body", {}).get("S") if item else None
