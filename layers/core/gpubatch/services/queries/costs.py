"""The month's budget and spending."""

from gpubatch.domain.job.job import Status
from gpubatch.domain.job.money import Budget, Costs, Spend, month_of, sum_up
from gpubatch.services.backend import Backend


def budget_of(backend: Backend, month: str) -> Budget | None:
    if not backend.stack.monthly_budget_usd:
        return None
    spent, reserved = backend.ledger.budget(month)
    return Budget(limit_usd=backend.stack.monthly_budget_usd, spent_usd=spent, reserved_usd=reserved)


def costs(backend: Backend, month: str | None) -> Costs:
    """A job counts on the day that it ended; one that is live counts today, for what it has spent so far."""
    now = backend.now()
    month = month or month_of(now)
    lines: dict[str, Spend] = {}
    if month == month_of(now):
        started = [job.id for job in backend.jobs.live() if job.status is not Status.QUEUED]
        spends = (Spend.of(record, now) for record in backend.load_many(started))
        lines = {line.job_id: line for line in spends if line and line.month == month}
    lines |= {line.job_id: line for line in backend.ledger.entries(month)}
    return sum_up(month, list(lines.values()), budget_of(backend, month))
