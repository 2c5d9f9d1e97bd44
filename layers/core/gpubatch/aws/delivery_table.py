"""The queue of webhook deliveries, in the table: one partition, by workload and then by time. Reads are consistent."""

from gpubatch.aws.dynamodb import Table, expression_values, tagged
from gpubatch.domain.job.delivery import DueDelivery

_QUEUE = "DELIVERIES"


class DeliveryTable:
    def __init__(self, table: Table) -> None:
        self._table = table

    def add(self, entry: DueDelivery) -> None:
        self._table.put(tagged(pk=_QUEUE, sk=_key(entry), format=1))

    def remove(self, entry: DueDelivery) -> None:
        self._table.delete(_QUEUE, _key(entry))

    def earliest(self, limit: int) -> list[DueDelivery]:
        found: list[DueDelivery] = []
        after = "#"
        while True:
            items, more = self._table.page(
                KeyConditionExpression="pk = :pk AND sk > :after",
                ExpressionAttributeValues=expression_values(pk=_QUEUE, after=after),
                ConsistentRead=True,
                Limit=limit,
            )
            page = [_entry(item["sk"]["S"]) for item in items]
            if not (more and page):
                return found + page
            # The page may have cut its last workload short, so the next starts with that one again.
            first, last = page[0].workload, page[-1].workload
            found += page if first == last else [entry for entry in page if entry.workload != last]
            after = f"{last}#~" if first == last else f"{last}#"


def _key(entry: DueDelivery) -> str:
    return f"{entry.workload}#{entry.at:011d}#{entry.job_id}"


def _entry(key: str) -> DueDelivery:
    workload, at, job_id = key.split("#")
    return DueDelivery(workload, int(at), job_id)
