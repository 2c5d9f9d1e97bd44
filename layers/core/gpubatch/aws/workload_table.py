"""Workloads in the table: the current revision of each in one partition, and every revision for good."""

from gpubatch.aws.dynamodb import Item, Table, expression_values, next_version, tagged
from gpubatch.aws.items import SHORTAGES, body_of, each_readable, note_item, read, shortages_in
from gpubatch.domain.alerts.notes import RetiredDefinition
from gpubatch.domain.base.errors import NotFound, Unreadable
from gpubatch.domain.placement.shortages import Shortages
from gpubatch.domain.triggers.after import Chains
from gpubatch.domain.workload.spec import Revision

_CURRENT = "WORKLOADS"
_CHAINS = "CHAINS"
_MAX_REMEMBERED = 200


class WorkloadTable:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._remembered: dict[tuple[str, int], Revision] = {}  # a revision never changes

    def current(self, name: str) -> Revision | None:
        item = self._table.get(_CURRENT, name)
        return self._read(name, item) if item and "body" in item else None

    def current_and_shortages(self, name: str) -> tuple[Revision | None, Shortages]:
        keys = [tagged(pk=_CURRENT, sk=name), tagged(pk=SHORTAGES, sk="-")]
        items = {item["pk"]["S"]: item for item in self._table.get_many(keys)}
        item = items.get(_CURRENT, {})
        revision = self._read(name, item) if "body" in item else None
        return revision, shortages_in(self._table, items.get(SHORTAGES))

    def latest(self, name: str) -> tuple[int, Revision | None]:
        item = self._table.get(_CURRENT, name)
        if item is None:
            return 0, None
        # A deleted workload keeps its count, so that a later one of the same name never reuses a number.
        changes = int(item["version"]["N"])
        try:
            return changes, self._read(name, item) if "body" in item else None
        except Unreadable:
            return changes, None  # so that applying it again replaces it

    def all(self, *, with_uploads: bool = False) -> list[Revision]:
        items = self._table.partition(
            _CURRENT, FilterExpression=f"attribute_exists({'uploads' if with_uploads else 'body'})"
        )
        return each_readable(items, lambda item: self._read(item["sk"]["S"], item))

    def revision(self, name: str, number: int) -> Revision:
        if known := self._remembered.get((name, number)):
            return known
        item = self._table.get(f"REVISION#{name}", f"{number:010}")
        if item is None:
            raise NotFound(f"There is no revision {number} of {name}.")
        return self._read(name, item)

    def history(self, name: str, before: int | None, limit: int) -> tuple[list[Revision], int | None]:
        items, last = self._table.page(
            KeyConditionExpression="pk = :pk AND sk < :before",
            ExpressionAttributeValues=expression_values(
                pk=f"REVISION#{name}", before=f"{before:010}" if before else "9" * 10
            ),
            ScanIndexForward=False,
            ConsistentRead=True,
            Limit=limit,
        )
        revisions = each_readable(items, lambda item: self._read(name, item))
        return revisions, int(last["sk"]["S"]) if last else None

    def chains(self) -> Chains:
        item = self._table.get(_CHAINS, "-")
        if item is None:
            return Chains()
        try:
            return read(self._table, item, "the list of `after` triggers", Chains.model_validate_json)
        except Unreadable:  # It is only derived from the workloads, and every success needs it.
            chains = Chains(version=int(item["version"]["N"]))
            for one in self.all():
                chains = chains.with_triggers(
                    one.workload.name, one.workload.afters, one.applied_at.timestamp()
                )
            return chains

    def replace(
        self,
        name: str,
        number: int,
        revision: Revision | None,
        retired: RetiredDefinition | None,
        chains: Chains | None = None,
    ) -> bool:
        content = tagged(format=1, version=number)
        others = [note_item(retired)] if retired else []
        if revision:
            content |= tagged(
                body=body_of(self._table, revision, f"revision {number} of the workload {name}"),
                uploads=len(revision.workload.uploads) or None,
            )
            others.append(content | tagged(pk=f"REVISION#{name}", sk=f"{number:010}"))
        current = {"Item": content | tagged(pk=_CURRENT, sk=name), **next_version(number)}
        puts = [current, *({"Item": item} for item in others)]
        if chains:
            body = body_of(self._table, chains, "the list of `after` triggers")
            item = tagged(pk=_CHAINS, sk="-", format=chains.format, version=chains.version, body=body)
            puts.append({"Item": item, **next_version(chains.version)})
        return not self._table.transact(*(("Put", put) for put in puts))

    def _read(self, name: str, item: Item) -> Revision:
        key = (name, int(item["version"]["N"]))
        revision = self._remembered.get(key) or read(
            self._table, item, f"revision {key[1]} of the workload {name}", Revision.model_validate_json
        )
        if len(self._remembered) >= _MAX_REMEMBERED:
            self._remembered.clear()
        self._remembered[key] = revision
        return revision
