"""The summary of a live job that the table's index holds, so that the watchdog reads few whole records."""

from pydantic import ConfigDict, Field

from gpubatch.domain.base.causes import Cause, OpenCause
from gpubatch.domain.base.hashing import digest
from gpubatch.domain.base.model import Stored
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.moves import max_usd_at, within_cost_limit
from gpubatch.domain.job.record import JobRecord, Reservation


class LiveJobSummary(Stored):
    """It is worked out from the record at each write, and stored beside it."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    id: str
    workload: str
    status: Status
    since: float  # of the latest entry in its history
    group: str | None = None
    batch_job_id: str | None = None
    seen: tuple[int, int] = (0, 0)
    queue: str | None = None
    shape: str | None = None
    definition: str | None = None
    waiting_since: float | None = None
    cause: OpenCause | None = None  # of a hold
    blocked_reason: str | None = None
    place: str | None = None  # its key
    # While it waits and may move: the key of each of its places, and its `max_usd` there, if that is higher.
    places: dict[str, float] = {}
    reservation: Reservation | None = None  # only where one of those is higher
    waits_since: float | None = None  # of a wait in Batch that began before this place
    first_queue: str | None = None  # of a job that has moved
    can_fall_back: bool = False  # earlier releases wrote this in place of the five fields above
    depends_on: list[str] = []
    # The same for held jobs that wait for the same thing. It is stored as `line`.
    hold_key: str | None = Field(None, alias="line")
    due_at: float | None = None  # when the watchdog must next act on it, even if Batch reports nothing

    @classmethod
    def of(cls, record: JobRecord) -> "LiveJobSummary":
        placement, diagnosis = record.placement, record.diagnosis
        places = _places(record)
        return cls(
            id=record.id,
            workload=record.workload,
            status=record.status,
            since=record.history[-1].at.timestamp(),
            group=record.group,
            batch_job_id=record.batch_job_id,
            seen=record.launch.seen,
            queue=record.queues[-1] if record.queues else None,
            shape=placement and f"{placement.count}/{placement.vcpus}/{placement.memory_mib}",
            definition=record.terms and digest(record.terms.definition),
            waiting_since=record.waiting_since,
            cause=diagnosis.cause if diagnosis else None,
            blocked_reason=record.blocked_reason,
            place=placement and placement.key,
            places=places,
            reservation=record.reservation if any(places.values()) else None,
            waits_since=None if record.launch.seen[0] else record.launch.waits_since,
            first_queue=record.queues[0] if places and len(record.queues) > 1 else None,
            depends_on=[] if record.admitted else record.depends_on,
            line=_hold_key(record),
            due_at=_due_at(record),
        )

    @property
    def can_move(self) -> bool:
        return bool(self.places) or self.can_fall_back

    @property
    def awaits_a_host(self) -> bool:
        return _awaits_a_host(self.status) and not self.hold_key

    def more_to_reserve(self, key: str, month: str) -> float:
        """What a move to that place would take from this month's budget."""
        held = self.reservation.usd if self.reservation and self.reservation.month == month else 0
        return max(0, self.places[key] - held)


def _awaits_a_host(status: Status) -> bool:
    return status in (Status.QUEUED, Status.SUBMITTED, Status.PENDING, Status.RUNNABLE)


def _places(record: JobRecord) -> dict[str, float]:
    if not (record.admitted and record.cost and _awaits_a_host(record.status)) or record.cancel_requested:
        return {}
    allowed = {one.key: max_usd_at(record, one) for one in record.places if within_cost_limit(record, one)}
    return {key: usd if usd > record.cost.max_usd else 0 for key, usd in allowed.items()}


def _hold_key(record: JobRecord) -> str | None:
    if record.admitted or record.status.ended or record.diagnosis is None:
        return None
    cause = record.diagnosis.cause
    shared = {
        Cause.WAITING_FOR_DEPENDENCY: record.depends_on,
        Cause.CONCURRENCY_LIMIT: [record.workload, record.accepted.max_concurrent],
        Cause.BUDGET_EXHAUSTED: record.cost and record.cost.max_usd,
        Cause.QUOTA_TOO_LOW: [record.workload, record.revision, record.diagnosis.fix],
    }
    return digest([cause, shared.get(cause)])


def _due_at(record: JobRecord) -> float | None:
    if record.status.ended and not record.settled:
        return record.settling.until if record.settling else 0
    if record.status is Status.QUEUED:
        return max(record.launch.not_before, record.launch.lease.until if record.launch.lease else 0)
    if record.to_start:
        return 0
    if record.strays_until is not None or (record.cancel_requested and not record.status.ended):
        return 0
    return None
