"""Uploads that wait for a batch, in the table. Every read is consistent."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice

from gpubatch.aws.dynamodb import IF_ABSENT, Item, Table, adding, next_version, tagged
from gpubatch.aws.items import each_readable, read
from gpubatch.aws.job_table import RECEIPT, job_key
from gpubatch.domain.base.chunks import chunks
from gpubatch.domain.base.hashing import digest
from gpubatch.domain.base.locations import Location
from gpubatch.domain.base.units import DAY
from gpubatch.domain.triggers.batches import Inbox, InboxState, Tally, WaitingFile
from gpubatch.services.ports import Runtime

SHARDS = 4  # a partition takes 1,000 write units a second, and each file takes three on its way through
MIN_RECEIPT_DAYS = 30  # an event can spend 14 days in the queue, and be replayed from the dead letters
_WRITES_IN_A_CALL = 25


class InboxTable:
    def __init__(self, table: Table, retention_days: int, runtime: Runtime) -> None:
        self._table, self._retention_days, self._runtime = table, retention_days, runtime

    def add(self, inbox: Inbox, file: WaitingFile) -> None:
        # The receipt has the key that the upload's own job would have, so only one of the two is ever stored.
        expires_at = self._in_days(max(self._retention_days, MIN_RECEIPT_DAYS))
        receipt = tagged(**job_key(file.id), format=1, expires_at=expires_at, **{RECEIPT: 1})
        self._table.transact(
            ("Put", {"Item": receipt, **IF_ABSENT}),
            ("Put", {"Item": _waiting_key(inbox, file) | _content(file)}),
        )

    def has_receipt(self, upload_id: str) -> bool:
        return RECEIPT in (self._table.get(**job_key(upload_id)) or {})

    def waiting(self, inbox: Inbox, limit: int) -> list[WaitingFile]:
        page = min(limit, limit // SHARDS + 50)  # a shard's share and a little more, so most need one page
        shards = [self._files(inbox.workload, _shard(inbox, number), page) for number in range(SHARDS)]
        return list(islice(heapq.merge(*shards, key=lambda file: file.order), limit))

    def remove(self, inbox: Inbox, files: Sequence[WaitingFile]) -> None:
        def trace(file: WaitingFile) -> Item:
            pk = _sent_partition(inbox.workload, file.upload.location)
            return tagged(pk=pk, sk=file.order, expires_at=self._in_days(self._retention_days)) | _content(
                file
            )

        # All traces come first, so that a look-up finds each file in one place or the other.
        self._runtime.each(
            lambda few: self._table.write_many(put=[trace(file) for file in few]),
            chunks(files, _WRITES_IN_A_CALL),
        )
        self._runtime.each(
            lambda few: self._table.write_many(delete=[_waiting_key(inbox, file) for file in few]),
            chunks(files, _WRITES_IN_A_CALL),
        )

    def sent(self, workload: str, place: Location, limit: int) -> list[WaitingFile]:
        files = self._files(workload, _sent_partition(workload, place), limit, ScanIndexForward=False)
        return list(islice(files, limit))

    def count(self, inbox: Inbox, more: Tally) -> Tally:
        item = self._table.update(adding(f"TALLY#{_name(inbox)}", uploads=more.files, octets=more.size))
        return Tally(int(item["uploads"]["N"]), int(item["octets"]["N"]))

    def state(self, inbox: Inbox) -> InboxState:
        item = self._table.get(f"INBOX#{_name(inbox)}", "-")
        what = f"the batches of {inbox.workload}"
        return read(self._table, item, what, InboxState.model_validate_json) if item else InboxState()

    def save(self, inbox: Inbox, state: InboxState) -> bool:
        item = tagged(pk=f"INBOX#{_name(inbox)}", sk="-", version=state.version) | _content(state)
        return self._table.put(item, **next_version(state.version))

    def _in_days(self, days: int) -> int:
        return int(self._runtime.now()) + days * DAY

    def _files(self, workload: str, pk: str, page: int, **query: bool) -> Iterator[WaitingFile]:
        def file(item: Item) -> WaitingFile:
            what = f"the upload {item['sk']['S']} of {workload}"
            return read(self._table, item, what, WaitingFile.model_validate_json)

        for item in self._table.partition(pk, Limit=page, **query):
            yield from each_readable([item], file)


def _name(inbox: Inbox) -> str:
    return f"{inbox.workload}#{inbox.trigger}"


def _shard(inbox: Inbox, number: int) -> str:
    return f"WAITING#{_name(inbox)}#{number}"


def _waiting_key(inbox: Inbox, file: WaitingFile) -> Item:
    return tagged(pk=_shard(inbox, int(file.id[0], 32) % SHARDS), sk=file.order)


def _sent_partition(workload: str, place: Location) -> str:
    return f"SENT#{workload}#{digest(place.uri)}"


def _content(value: WaitingFile | InboxState) -> Item:
    return tagged(format=value.format, body=value.model_dump_json(exclude_none=True))
