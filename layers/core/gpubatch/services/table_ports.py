"""What the use cases need from the table. `aws/` implements it.

Any call may raise `CallFailed`. A read of one stored item may raise `Unreadable`; a read of many leaves such items
out. Both leave a note for the watchdog to alert.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, Protocol

from gpubatch.domain.alerts.notes import Note, RetiredDefinition
from gpubatch.domain.base.errors import Unreadable
from gpubatch.domain.base.locations import Location
from gpubatch.domain.job.delivery import DueDelivery
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.money import Spend
from gpubatch.domain.job.record import JobRecord, Reservation
from gpubatch.domain.job.waits import WaitDiagnosis
from gpubatch.domain.placement.shortages import Shortages
from gpubatch.domain.triggers.after import Chains
from gpubatch.domain.triggers.batches import Inbox, InboxState, Tally, WaitingFile
from gpubatch.domain.workload.spec import Revision

Reserved = Literal["saved", "stale", "no_slot", "no_budget"]


class Jobs(Protocol):
    """Reads by id are consistent. Listings come from indexes, which lag, so read the record again before acting."""

    def get(self, job_id: str) -> JobRecord | None: ...

    def get_many(self, job_ids: Sequence[str]) -> list[JobRecord]:
        """Up to 100, in the order asked, less those that are gone."""

    def ids_starting(self, prefix: str) -> list[str]:
        """A few at most. The prefix has four characters or more."""

    def put(self, record: JobRecord) -> bool:
        """False unless the stored version is the one before. False may also follow a write whose reply was lost."""

    def put_reserving(
        self, record: JobRecord, budget_usd: float, held: Reservation | None = None
    ) -> Reserved:
        """As `put`, and in the same transaction takes the record's reservation, if there is room for it.

        It takes the place of `held`, which the job has already.
        """

    def put_releasing(self, record: JobRecord, reservation: Reservation, spent_usd: float) -> bool:
        """As `put`, and in the same transaction gives the reservation back and records what was spent."""

    def live(self, limit: int | None = None) -> list[LiveJobSummary]:
        """Oldest first."""

    def listed(self, filters: dict[str, str], before: str | None, limit: int) -> tuple[list[str], str | None]:
        """Sort keys of jobs that may match, newest first, and where to go on from if there may be more."""

    def looked_up(self, term: str, before: str | None, limit: int) -> tuple[list[str], str | None]:
        """As `listed`, for the jobs that have this among their `terms_of`. It does not lag."""


class Ledger(Protocol):
    def budget(self, month: str) -> tuple[float, float]:
        """Dollars spent, and dollars reserved."""

    def slots_taken(self, workload: str) -> int: ...

    def add(self, line: Spend) -> None: ...

    def entries(self, month: str) -> list[Spend]: ...


class Workloads(Protocol):
    def current(self, name: str) -> Revision | None: ...

    def current_and_shortages(self, name: str) -> tuple[Revision | None, Shortages]:
        """Both in one call, so that a request pays nothing to learn of the shortages."""

    def latest(self, name: str) -> tuple[int, Revision | None]:
        """How often it was applied or deleted, and its revision unless it is deleted or unreadable."""

    def all(self, *, with_uploads: bool = False) -> list[Revision]: ...

    def revision(self, name: str, number: int) -> Revision: ...

    def history(self, name: str, before: int | None, limit: int) -> tuple[list[Revision], int | None]:
        """Newest first, and where to go on from if there may be more. A deletion leaves a gap in the numbers."""

    def chains(self) -> Chains: ...

    def replace(
        self,
        name: str,
        number: int,
        revision: Revision | None,
        retired: RetiredDefinition | None,
        chains: Chains | None = None,
    ) -> bool:
        """Makes change `number`, a deletion if there is no revision. False unless the last was the one before.

        `chains` are stored in the same transaction, on the same condition for their version.
        """


class Notes(Protocol):
    def all(self) -> list[Note]: ...

    def put(self, note: Note) -> None: ...

    def put_if_absent(self, note: Note) -> None: ...

    def delete(self, note: Note) -> None:
        """Unless it was written again meanwhile."""

    def add_unreadable(self, error: Unreadable) -> None:
        """Notes the error, unless it has a note already. It never raises."""

    def explain(self, explanation: WaitDiagnosis) -> None:
        """In place of the last one with its key."""

    def explanations(self, keys: Iterable[str]) -> dict[str, WaitDiagnosis]:
        """By key, for those that have one."""

    def shortages(self) -> Shortages: ...

    def set_shortages(self, shortages: Shortages) -> None: ...

    def count(self, key: str) -> int:
        """Adds one to a short-lived counter."""

    def last_scheduled(self, schedule: str) -> str | None: ...

    def set_last_scheduled(self, schedule: str, job_id: str) -> None: ...


class Inboxes(Protocol):
    """Uploads that wait for a batch. Every read is consistent."""

    def add(self, inbox: Inbox, file: WaitingFile) -> None:
        """Stores it with a receipt, unless a receipt or a job has its id. A receipt keeps a job from taking that id."""

    def has_receipt(self, upload_id: str) -> bool: ...

    def waiting(self, inbox: Inbox, limit: int) -> list[WaitingFile]:
        """Oldest first."""

    def remove(self, inbox: Inbox, files: Sequence[WaitingFile]) -> None:
        """Keeps a trace of each, with its job, for `sent`. If it fails part-way, it can be done again."""

    def sent(self, workload: str, place: Location, limit: int) -> list[WaitingFile]:
        """The uploads of this object that have gone to a job, newest first."""

    def count(self, inbox: Inbox, more: Tally) -> Tally:
        """Adds to its tally, with no condition, and gives the sum."""

    def state(self, inbox: Inbox) -> InboxState: ...

    def save(self, inbox: Inbox, state: InboxState) -> bool:
        """False unless the stored version is the one before. False may also follow a write whose reply was lost."""


class Deliveries(Protocol):
    """The queue of webhook deliveries. Every read is consistent."""

    def add(self, entry: DueDelivery) -> None: ...

    def remove(self, entry: DueDelivery) -> None: ...

    def earliest(self, limit: int) -> list[DueDelivery]:
        """The first `limit` of each workload. Its cost does not grow with those behind them."""


class Lease(Protocol):
    """A time-limited right to do some work, which one invocation holds at a time."""

    def acquire(self, token: str, now: float, until: float) -> bool:
        """False while another token holds it."""

    def release(self, token: str) -> None:
        """Does nothing unless this token holds it."""

    def is_held(self, now: float) -> bool: ...
