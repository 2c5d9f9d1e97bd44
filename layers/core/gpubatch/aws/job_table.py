"""Jobs, and the ledger and counters that change with them, in the table."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from pydantic import ValidationError

from gpubatch.aws.dynamodb import Item, Table, adding, expression_values, next_version, tagged
from gpubatch.aws.items import body_of, each_readable, item_of, read
from gpubatch.domain.base.units import DAY
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.lookups import terms_of
from gpubatch.domain.job.money import Spend
from gpubatch.domain.job.record import JobRecord, Reservation, sort_key
from gpubatch.services.table_ports import Reserved

# It marks an item that holds a job's key but is no job: the receipt of an upload that went to a batch.
RECEIPT = "receipt"
# The most selective first. Each has the other filters that its index can apply.
_INDEXES = {"group": (), "status": ("workload", "owner"), "workload": ("owner",), "owner": ()}
_ATTRIBUTES = {
    "pk",
    "sk",
    "format",
    "version",
    "body",
    "created",
    "listed",
    "live",
    "watch",
    "expires_at",
    *_INDEXES,
}


def _micros(usd: float) -> int:
    """Money is counted in whole millionths of a dollar, so that it adds up exactly."""
    return round(usd * 1_000_000)


def job_key(job_id: str) -> dict[str, str]:
    # Ids that start alike share a partition, so that a prefix can be looked up with no scan.
    return {"pk": f"JOB#{job_id[:3]}", "sk": job_id}


class JobTable:
    def __init__(self, table: Table, retention_days: int) -> None:
        self._table, self._retention_seconds = table, retention_days * DAY

    def get(self, job_id: str) -> JobRecord | None:
        item = self._table.get(**job_key(job_id))
        return self._record(item) if item and RECEIPT not in item else None

    def get_many(self, job_ids: Sequence[str]) -> list[JobRecord]:
        items = self._table.get_many([tagged(**job_key(job_id)) for job_id in dict.fromkeys(job_ids)])
        jobs = (item for item in items if RECEIPT not in item)
        records = {record.id: record for record in each_readable(jobs, self._record)}
        return [records[job_id] for job_id in job_ids if job_id in records]

    def ids_starting(self, prefix: str) -> list[str]:
        items = self._table.query(
            KeyConditionExpression="pk = :pk AND begins_with(sk, :sk)",
            ExpressionAttributeValues=expression_values(**job_key(prefix)),
            FilterExpression=f"attribute_not_exists({RECEIPT})",
            ProjectionExpression="sk",
            ConsistentRead=True,
            Limit=100,
        )
        return [item["sk"]["S"] for item in islice(items, 3)]

    def put(self, record: JobRecord) -> bool:
        item, condition = self._item(record), next_version(record.version)
        if entries := _lookup_entries(record, item):
            steps = [("Put", {"Item": entry}) for entry in entries]
            return not self._table.transact(("Put", {"Item": item, **condition}), *steps)
        return self._table.put(item, **condition)

    def put_reserving(
        self, record: JobRecord, budget_usd: float, held: Reservation | None = None
    ) -> Reserved:
        wanted, held = record.reservation or Reservation(), held or Reservation()
        steps: dict[Reserved, tuple[str, dict[str, Any]]] = {"stale": self._put_step(record)}
        if wanted.slot and not held.slot:
            room = (record.accepted.max_concurrent or 1) - 1
            steps["no_slot"] = _take(f"SLOTS#{record.workload}", "taken", 1, room)
        if wanted.month:
            more = _micros(wanted.usd) - (_micros(held.usd) if held.month == wanted.month else 0)
            room = _micros(budget_usd) - more
            if room < 0:
                return "no_budget"
            steps["no_budget"] = _take(f"BUDGET#{wanted.month}", "promised", more, room)
        returned = []
        if held.month and held.month != wanted.month:
            returned.append(("Update", adding(f"BUDGET#{held.month}", promised=-_micros(held.usd))))
        failed = self._table.transact(*steps.values(), *returned)
        return list(steps)[failed[0]] if failed else "saved"

    def put_releasing(self, record: JobRecord, reservation: Reservation, spent_usd: float) -> bool:
        steps = [self._put_step(record)]
        if reservation.slot:
            steps.append(("Update", adding(f"SLOTS#{record.workload}", taken=-1)))
        if reservation.month:
            spent = _micros(spent_usd)
            returned = _micros(reservation.usd) - spent
            steps.append(("Update", adding(f"BUDGET#{reservation.month}", promised=-returned, spent=spent)))
        return not self._table.transact(*steps)

    def live(self, limit: int | None = None) -> list[LiveJobSummary]:
        items = self._table.query(
            IndexName="live",
            KeyConditionExpression="#live = :live",
            ExpressionAttributeNames={"#live": "live"},
            ExpressionAttributeValues=expression_values(live="live"),
            **({"Limit": limit} if limit else {}),
        )
        return list(filter(None, each_readable(islice(items, limit), self._summary)))

    def listed(self, filters: dict[str, str], before: str | None, limit: int) -> tuple[list[str], str | None]:
        indexed = next((name for name in _INDEXES if name in filters), None)
        terms = (
            {name: filters[name] for name in [indexed, *_INDEXES[indexed]] if name in filters}
            if indexed
            else {}
        )
        terms = terms or {"listed": "job"}
        on_key, *others = (f"#{name} = :{name}" for name in terms)
        items, last = self._table.page(
            IndexName=f"by-{indexed or 'time'}",
            KeyConditionExpression=on_key + (" AND created < :before" if before else ""),
            ExpressionAttributeNames={f"#{name}": name for name in terms},
            ExpressionAttributeValues=expression_values(**terms, **({"before": before} if before else {})),
            ScanIndexForward=False,
            # One more than asked for shows whether there is a next page. A filter applies only after the limit.
            Limit=10 * limit if others else limit + 1,
            **({"FilterExpression": " AND ".join(others)} if others else {}),
        )
        return _key_page(items, last, "created", limit)

    def looked_up(self, term: str, before: str | None, limit: int) -> tuple[list[str], str | None]:
        items, last = self._table.page(
            KeyConditionExpression="pk = :pk" + (" AND sk < :before" if before else ""),
            ExpressionAttributeValues=expression_values(
                pk=f"LOOKUP#{term}", **({"before": before} if before else {})
            ),
            ScanIndexForward=False,
            ConsistentRead=True,
            Limit=limit + 1,
        )
        return _key_page(items, last, "sk", limit)

    def _record(self, item: Item) -> JobRecord:
        record = read(self._table, item, f"job {item['sk']['S']}", JobRecord.model_validate_json)
        others = {name: value for name, value in item.items() if name not in _ATTRIBUTES}
        return record.but(item_attributes=others) if others else record

    def _summary(self, item: Item) -> LiveJobSummary | None:
        try:
            return LiveJobSummary.model_validate_json(item.get("watch", {}).get("S", ""))
        except ValidationError:
            record = self.get(item["sk"]["S"])  # the summary is only derived from it
            return LiveJobSummary.of(record) if record else None

    def _put_step(self, record: JobRecord) -> tuple[str, dict[str, Any]]:
        return "Put", {"Item": self._item(record), **next_version(record.version)}

    def _item(self, record: JobRecord) -> Item:
        item = record.item_attributes | tagged(
            **job_key(record.id),
            format=record.format,
            version=record.version,
            body=body_of(self._table, record, f"job {record.id}"),
            created=sort_key(record.created_at, record.id),
            listed="job",
            workload=record.workload,
            status=record.status.value,
            group=record.group,
            owner=record.owner,
        )
        if record.needs_watching:
            return item | tagged(
                live="live",
                watch=LiveJobSummary.of(record).model_dump_json(exclude_defaults=True),
            )
        ended = (record.finished_at or record.created_at).timestamp()
        return item | tagged(expires_at=int(ended + self._retention_seconds))


class LedgerTable:
    def __init__(self, table: Table) -> None:
        self._table = table

    def budget(self, month: str) -> tuple[float, float]:
        item = self._table.get(f"BUDGET#{month}", "-") or {}
        promised, spent = (int(item.get(name, {"N": 0})["N"]) for name in ("promised", "spent"))
        return spent / 1_000_000, (promised - spent) / 1_000_000

    def slots_taken(self, workload: str) -> int:
        item = self._table.get(f"SLOTS#{workload}", "-") or {}
        return int(item.get("taken", {"N": 0})["N"])

    def add(self, line: Spend) -> None:
        self._table.put(item_of(line, pk=f"SPEND#{line.month}", sk=line.job_id))

    def entries(self, month: str) -> list[Spend]:
        return each_readable(self._table.partition(f"SPEND#{month}"), self._entry)

    def _entry(self, item: Item) -> Spend:
        return read(self._table, item, f"the cost of job {item['sk']['S']}", Spend.model_validate_json)


def _lookup_entries(record: JobRecord, item: Item) -> list[Item]:
    """What lists a job under its terms. They are written with its first version, and again once it has an expiry."""
    expiry = {"expires_at": item["expires_at"]} if "expires_at" in item else {}
    if record.version > 1 and not expiry:
        return []
    return [
        tagged(pk=f"LOOKUP#{term}", sk=item["created"]["S"], format=1) | expiry for term in terms_of(record)
    ]


def _key_page(items: list[Item], last: Item | None, name: str, limit: int) -> tuple[list[str], str | None]:
    keys = [item[name]["S"] for item in items]
    if len(keys) > limit:
        return keys[:limit], keys[limit - 1]
    return keys, last[name]["S"] if last else None


def _take(pk: str, counter: str, amount: int, room: int) -> tuple[str, dict[str, Any]]:
    """Adds to a counter, on condition that it is no higher than `room` before."""
    step = adding(pk, expires_at=None, **{counter: amount})
    step["ConditionExpression"] = f"attribute_not_exists({counter}) OR {counter} <= :room"
    step["ExpressionAttributeValues"] |= expression_values(room=room)
    return "Update", step
