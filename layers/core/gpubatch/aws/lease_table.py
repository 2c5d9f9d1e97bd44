"""A lease, as one item in the table."""

from gpubatch.aws.dynamodb import Table, only_if, tagged

WATCHDOG = "WATCHDOG"
SENDER = "SENDER"


class TableLease:
    def __init__(self, table: Table, pk: str) -> None:
        self._table, self._pk = table, pk

    def acquire(self, token: str, now: float, until: float) -> bool:
        # Its own token passes too, since the SDK sends a write again when the reply is lost.
        free = only_if(
            "attribute_not_exists(pk) OR lapses <= :now OR holder = :holder", now=now, holder=token
        )
        return self._table.put(tagged(pk=self._pk, sk="-", format=1, holder=token, lapses=until), **free)

    def release(self, token: str) -> None:
        self._table.delete(self._pk, "-", **only_if("holder = :holder", holder=token))

    def is_held(self, now: float) -> bool:
        item = self._table.get(self._pk, "-")
        return item is not None and float(item["lapses"]["N"]) > now
