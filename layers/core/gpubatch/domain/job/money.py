"""The month's budget, and what was spent. All of it is estimated from list and Spot prices."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Annotated, Literal

from pydantic import Field

from gpubatch.domain.base.model import Stored, Value
from gpubatch.domain.base.validation import matching
from gpubatch.domain.job.job import to_datetime
from gpubatch.domain.job.people import NOT_RECORDED, payer_of
from gpubatch.domain.job.record import JobRecord

WARN_AT = 0.8  # of the budget

_MONTH = r"^[0-9]{4}-(0[1-9]|1[0-2])$"
Month = Annotated[
    str,
    matching(_MONTH, "must be a year and a month, such as 2026-11"),
    Field(json_schema_extra={"pattern": _MONTH}),
]


def month_of(seconds: float) -> str:
    return f"{to_datetime(seconds):%Y-%m}"


class Budget(Value):
    limit_usd: float
    spent_usd: float  # by jobs that have ended
    reserved_usd: float  # the max_usd of those that have not

    @property
    def committed_usd(self) -> float:
        return self.spent_usd + self.reserved_usd


class Spend(Stored):
    """One job's line in the ledger. It outlives the job's record."""

    format: int = 1
    job_id: str
    day: str
    workload: str
    owner: str
    person: str = NOT_RECORDED
    spent_usd: float
    saved_usd: float

    @classmethod
    def of(cls, record: JobRecord, now: float) -> "Spend | None":
        cost = record.cost_at(now)
        if cost is None or not record.attempts:
            return None
        return cls(
            job_id=record.id,
            day=f"{record.finished_at or to_datetime(now):%Y-%m-%d}",
            workload=record.workload,
            owner=record.owner,
            person=payer_of(record),
            spent_usd=cost.spent_usd,
            saved_usd=cost.saved_usd,
        )

    @property
    def month(self) -> str:
        return self.day[:7]


class Total(Value):
    name: str
    jobs: int
    spent_usd: float
    saved_usd: float


class Costs(Value):
    month: str
    estimate: Literal[True] = True
    jobs: int
    spent_usd: float
    saved_usd: float
    by_workload: list[Total]
    by_owner: list[Total]
    by_person: list[Total] = []
    by_day: list[Total]
    budget: Budget | None


def sum_up(month: str, lines: list[Spend], budget: Budget | None) -> Costs:
    def by(name_of: Callable[[Spend], str]) -> list[Total]:
        parts = defaultdict(list)
        for line in lines:
            parts[name_of(line)].append(line)
        return [_total(name, part) for name, part in sorted(parts.items())]

    def most_expensive_first(totals: Iterable[Total]) -> list[Total]:
        return sorted(totals, key=lambda total: -total.spent_usd)

    return Costs(
        month=month,
        **_total(month, lines).model_dump(exclude={"name"}),
        by_workload=most_expensive_first(by(lambda line: line.workload)),
        by_owner=most_expensive_first(by(lambda line: line.owner)),
        by_person=most_expensive_first(by(lambda line: line.person)),
        by_day=by(lambda line: line.day),
        budget=budget,
    )


def _total(name: str, lines: list[Spend]) -> Total:
    return Total(
        name=name,
        jobs=len(lines),
        spent_usd=round(sum(line.spent_usd for line in lines), 6),
        saved_usd=round(sum(line.saved_usd for line in lines), 6),
    )
