"""A job as it is stored. `presenting.py` turns it into what the API shows."""

from datetime import datetime
from typing import Any

from pydantic import Field, model_validator

from gpubatch.domain.base.causes import Diagnosis
from gpubatch.domain.base.model import Stored
from gpubatch.domain.base.validation import clipped
from gpubatch.domain.hardware.resources import Market, OpenMarket
from gpubatch.domain.job.delivery import DeliveryRecord
from gpubatch.domain.job.job import OpenStatus, Status, hours_between, to_datetime
from gpubatch.domain.job.metrics import Progress, Reading
from gpubatch.domain.job.report import GpuUse
from gpubatch.domain.job.time_spent import TimeSpent
from gpubatch.domain.placement.placement import Placement
from gpubatch.domain.workload.spec import RequestSpec, Revision

RECORD_FORMAT = 1
MAX_HISTORY = 60
MAX_WARNINGS = 20
MAX_RESUMABLE = 20
MAX_RETRIES = 100  # of one job
LEASE_SECONDS = 75  # longer than any function's timeout, so the holder of a lapsed lease is dead


class Lease(Stored):
    token: str  # lets the holder recognise its own write, when the reply to that write was lost
    until: float

    @classmethod
    def take(cls, held: "Lease | None", token: str, now: float) -> "Lease | None":
        """None while another holds it."""
        if held and held.token == token:
            return held
        return None if held and held.until > now else cls(token=token, until=now + LEASE_SECONDS)


class Launch(Stored):
    """The state of one submission to Batch. A move to another place starts a new one."""

    n: int = 0
    lease: Lease | None = None
    tries: int = 0  # SubmitJob calls that may have made a job
    refusals: int = 0
    not_before: float = 0
    seen: tuple[int, int] = (0, 0)  # the furthest point observed: attempts ended, then the rank of the status
    moves: int = 0  # the moves that led to this launch, since the job last had a host
    waits_since: float | None = None  # when its wait in Batch began, if that was before those moves


class Terms(Stored):
    """What was fixed when the job was accepted."""

    request: RequestSpec  # without its params, which may be large
    definition: str
    timeout_seconds: int
    retries: int  # `grow` adds one for each attempt that it makes
    max_concurrent: int | None = None
    max_cost_usd: float | None = None
    resume_from: list[str] = []  # earlier jobs whose checkpoint it may start from, latest first
    cache_token: str | None = None  # signs what it saves to its workload's cache; None if it may not save
    defaulted: list[str] = []  # the params that the request left to the workload's defaults


class Reservation(Stored):
    month: str | None = None  # of the budget, if there is one
    usd: float = 0
    slot: bool = False


class TriggerRecord(Stored):
    type: str
    source: str | None = None  # where it says more than `type`
    schedule: str | None = None
    scheduled_time: str | None = None
    version_id: str | None = None
    files: int | None = None


class AttemptRecord(Stored):
    number: int
    batch_job_id: str
    instance_type: str
    market: OpenMarket
    hourly_usd: float
    on_demand_usd: float
    started_at: datetime | None = None
    stopped_at: datetime | None = None
    exit_code: int | None = None
    reason: str | None = None
    interrupted: bool = False
    log_streams: dict[str, str] = {}


class HistoryRecord(Stored):
    at: datetime
    status: OpenStatus
    note: str | None = None


class CostRecord(Stored):
    hourly_usd: float
    max_usd: float
    spent_usd: float = 0  # these two are worked out from the attempts, by `cost_at`
    saved_usd: float = 0


class SourceRecord(Stored):
    command: list[str]
    image: str
    image_digest: str | None = None
    code_sha256: str | None = None
    git_commit: str | None = None
    git_dirty: bool | None = None
    ad_hoc: bool = False

    @classmethod
    def of(cls, revision: Revision, request: RequestSpec) -> "SourceRecord":
        workload = revision.workload
        return cls(
            command=request.command or workload.command,
            image=workload.image,
            image_digest=revision.image_digests.get(workload.image),
            code_sha256=workload.code_sha256,
            git_commit=revision.git_commit,
            git_dirty=revision.git_dirty,
            ad_hoc=workload.is_ad_hoc,
        )


class JobRecord(Stored):
    id: str
    workload: str
    revision: int | None = None
    source: SourceRecord | None = None  # None if large, and from earlier releases: its revision then has it
    owner: str
    submitted_by: str | None = None  # None from a trigger, and from earlier releases
    group: str | None = None
    labels: dict[str, str] = {}
    trigger: TriggerRecord
    params: dict[str, Any] = {}
    input_uri: str | None = None
    inputs: dict[str, str] = {}
    output_uri: str | None = None
    depends_on: list[str] = []
    retry_of: str | None = None
    retried_by: str | None = None
    pipeline: str | None = None  # None for the first job of one
    follows: str | None = None
    followed_by: list[str] = []
    status: Status  # closed: with any other, this release could not tell what the job needs
    reason: str | None = None
    cancel_requested: bool = False
    exit_code: int | None = None
    result: Any = None
    batch_job_id: str | None = None
    attempts: list[AttemptRecord] = []
    history: list[HistoryRecord] = []
    warnings: list[str] = []
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    placement: Placement | None = None
    cost: CostRecord | None = None
    diagnosis: Diagnosis | None = None
    gpu_use: GpuUse | None = None
    time_spent: TimeSpent | None = None
    progress: Progress | None = None  # these two are stored only at its end
    last_metrics: dict[str, Reading] = {}
    webhook: DeliveryRecord | None = None  # None until the first attempt

    # The API shows none of the rest.
    format: int = RECORD_FORMAT
    version: int = 0  # every write adds one, on condition that nobody else did
    request_hash: str
    retries: list[str] = []  # every job that is a retry of this one. Earlier releases kept only `retried_by`
    terms: Terms | None = None  # None if REJECTED
    # What a REJECTED job asked for, beside `params`. None if it could not be kept.
    rejected_request: dict[str, Any] | None = {}
    notify: list[str] | None = None
    webhook_on: list[str] | None = None  # the outcomes that go to its workload's webhook
    params_key: str | None = None  # where `params` is, if too large to carry through every write
    result_key: str | None = None
    files_key: str | None = None  # where its list of files is, if it fetches only some of its input folder
    offloaded_bytes: int | None = None  # the size of those two in S3, so that a listing reads only what fits
    places: list[Placement] = []  # where it may run, best first; empty if only at `placement`
    awaits_quota: bool = False
    admitted: bool = False  # past every hold
    reservation: Reservation | None = None
    launch: Launch = Launch()
    python: str = "python3"  # the program that starts the runner
    queues: list[str] = []  # each that it was placed in, in order, and last of all the present one
    strays_until: float | None = None  # a duplicate may be in Batch: look for it until then
    waiting_since: float | None = None
    blocked_reason: str | None = None  # from Batch's blocked-queue event
    settling: Lease | None = None
    settled: bool = False  # its end is booked, alerted and announced
    to_start: list[str] = []  # the workloads that follow its success, until each has its job
    # Attributes that a later release put on the table's item, such as an index's key. They are written back.
    item_attributes: dict[str, Any] = Field({}, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _fallback_is_a_place(cls, fields: Any) -> Any:
        """Earlier releases stored one `fallback`, and no list."""
        if not isinstance(fields, dict) or "fallback" not in fields:
            return fields
        fields = dict(fields)
        if fallback := fields.pop("fallback"):
            fields["places"] = [fields.get("placement"), fallback]
        return fields

    @property
    def can_leave_spot(self) -> bool:
        on_demand = any(place.market is Market.ON_DEMAND for place in self.places)
        return on_demand and self.placed.market is Market.SPOT

    @property
    def batch_name(self) -> str:
        return f"{self.id}-{self.launch.n}"

    @property
    def needs_watching(self) -> bool:
        return not self.settled or self.strays_until is not None or bool(self.to_start)

    @property
    def pipeline_id(self) -> str:
        return self.pipeline or self.id

    @property
    def owes_webhook(self) -> bool:
        return self.status.lower() in (self.webhook_on or [])

    @property
    def accepted(self) -> Terms:
        assert self.terms, "a rejected job has no terms"
        return self.terms

    @property
    def placed(self) -> Placement:
        assert self.placement, "a rejected job has no placement"
        return self.placement

    @property
    def revision_number(self) -> int:
        assert self.revision, "a job of no known workload has no revision"
        return self.revision

    @property
    def relatives(self) -> list[str]:
        """The job that it retries, and its own retries."""
        return list(dict.fromkeys(filter(None, [self.retry_of, *self.retries, self.retried_by])))

    @property
    def resumable(self) -> list[str]:
        """The jobs whose checkpoint a retry of this one may start from, latest first."""
        earlier = self.terms.resume_from if self.terms else []
        return [self.id, *earlier][:MAX_RESUMABLE] if self.attempts else earlier

    def given(self, params: dict[str, Any]) -> dict[str, Any]:
        """Those of its params that the request gave. Earlier releases did not note which, so all of theirs count."""
        defaulted = self.terms.defaulted if self.terms else []
        return {name: value for name, value in params.items() if name not in defaulted}

    def cost_at(self, now: float) -> CostRecord | None:
        if self.cost is None:
            return None
        end = self.finished_at or to_datetime(now)
        runs = [(one, hours_between(one.started_at, one.stopped_at or end)) for one in self.attempts]
        spent = sum(hours * attempt.hourly_usd for attempt, hours in runs)
        on_demand = sum(hours * attempt.on_demand_usd for attempt, hours in runs)
        return self.cost.but(spent_usd=round(spent, 6), saved_usd=round(max(0, on_demand - spent), 6))

    def with_status(self, status: Status, at: float, note: str | None = None) -> "JobRecord":
        """Moves to `status`, and says so in the history."""
        when = max([to_datetime(at), *(entry.at for entry in self.history[-1:])])
        history = [*self.history, HistoryRecord(at=when, status=status, note=note and clipped(note))]
        if len(history) > MAX_HISTORY:
            del history[10]  # the start and the latest events matter most
        return self.but(status=status, history=history)

    def with_warnings(self, *warnings: str) -> "JobRecord":
        merged = dict.fromkeys([*self.warnings, *(clipped(text) for text in warnings)])
        return self.but(warnings=list(merged)[:MAX_WARNINGS])


def split_batch_name(name: str) -> tuple[str, int] | None:
    """The job id and launch number; None for a Batch job that is not ours."""
    job_id, _, n = name.partition("-")
    return (job_id, int(n)) if len(job_id) == 16 and n.isascii() and n.isdigit() else None


def sort_key(created_at: datetime, job_id: str) -> str:
    return f"{created_at:%Y-%m-%dT%H:%M:%S.%f}Z#{job_id}"
