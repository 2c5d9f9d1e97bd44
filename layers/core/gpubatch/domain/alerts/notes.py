"""What the watchdog remembers between rounds, besides jobs. One query reads them all."""

from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import Field

from gpubatch.domain.base.causes import OpenCause
from gpubatch.domain.base.model import Stored


class _Note(Stored):
    format: int = 1
    at: float
    kind: str
    KEY_FIELDS: ClassVar[tuple[str, ...]] = ()  # what tells two notes of one kind apart

    @property
    def key(self) -> str:
        return "#".join([self.kind, *(str(getattr(self, name)) for name in self.KEY_FIELDS)])


class SentAlert(Stored):
    """An alert that went out at `at`, and is owed an all-clear."""

    at: float
    gone_since: float | None = None  # when its fault was first found to be absent
    over: bool = False  # the all-clear may have been sent, so a job that is stuck now needs a new alert

    def checked(self, now: float, *, fault_present: bool) -> Self:
        return self.but(gone_since=None if fault_present else self.gone_since or now)

    def may_clear(self, now: float, grace: float) -> bool:
        """For an alert whose fault is absent now."""
        return self.over or now - (self.gone_since or now) >= grace


class OpenAlert(_Note, SentAlert):
    """Jobs are stuck for one cause in one queue."""

    kind: Literal["episode"] = "episode"
    queue: str
    cause: OpenCause
    KEY_FIELDS = ("queue", "cause")


class GroupEnding(_Note):
    """A job of this group has ended; its summary is due once all have."""

    kind: Literal["group"] = "group"
    group: str
    KEY_FIELDS = ("group",)


class AlertDigest(_Note):
    """More of a workload's jobs ended than get an alert each; one alert at `at` covers the rest."""

    kind: Literal["digest"] = "digest"
    workload: str
    status: str
    count: int
    KEY_FIELDS = ("workload", "status", "at")


class RetiredDefinition(_Note):
    """A job definition to deregister, once no live job uses it."""

    kind: Literal["retired"] = "retired"
    definition: str
    KEY_FIELDS = ("definition",)


class BudgetWarned(_Note):
    kind: Literal["budget"] = "budget"
    month: str
    limit_usd: float
    measure: str  # spent or committed
    KEY_FIELDS = ("month", "limit_usd", "measure")


class UnreadableItem(_Note):
    """Something stored could not be read. The note stays after the alert, so that there is only one."""

    kind: Literal["unreadable"] = "unreadable"
    what: str
    reason: str
    alerted: bool = False
    KEY_FIELDS = ("what",)


class FilesWaiting(_Note):
    """Uploads may be waiting for a batch of this trigger. `at` is when the last came."""

    kind: Literal["waiting"] = "waiting"
    workload: str
    trigger: str
    KEY_FIELDS = ("workload", "trigger")


class WebhooksPending(_Note):
    """The queue of webhook deliveries may have entries. `at` is when the last came."""

    kind: Literal["deliveries"] = "deliveries"


class WebhookFailed(_Note):
    """A delivery was given up. The note stays after the alert, so that the workload's others make none."""

    kind: Literal["undelivered"] = "undelivered"
    workload: str
    job_id: str
    error: str
    late: bool = False  # it was not given up, but its attempt is long overdue
    alerted: bool = False
    KEY_FIELDS = ("workload",)

    @property
    def key(self) -> str:
        return super().key + ("#late" if self.late else "")


class WatchedFault(SentAlert):
    code: str


class WatchedQueue(_Note):
    """A queue in `WatchQueues` stands still, can't be read, or is owed an all-clear."""

    kind: Literal["watched"] = "watched"
    queue: str
    looked_at: float = 0
    job_id: str | None = None  # the job that was last diagnosed
    faults: list[WatchedFault] = []
    KEY_FIELDS = ("queue",)


_AnyNote = (
    WatchedQueue
    | FilesWaiting
    | WebhooksPending
    | WebhookFailed
    | OpenAlert
    | GroupEnding
    | AlertDigest
    | RetiredDefinition
    | BudgetWarned
    | UnreadableItem
)
Note = Annotated[_AnyNote, Field(discriminator="kind")]
KINDS = frozenset(model.model_fields["kind"].default for model in get_args(_AnyNote))
