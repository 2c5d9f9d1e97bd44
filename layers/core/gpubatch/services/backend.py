"""Everything that a use case is handed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from gpubatch.domain.base.chunks import chunks
from gpubatch.domain.base.errors import CallFailed, NotFound, Unreadable
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.stack import Stack
from gpubatch.domain.workload.fields import is_name
from gpubatch.domain.workload.spec import Revision
from gpubatch.services import ports, table_ports
from gpubatch.services.placement.placer import Placer
from gpubatch.services.placement.shortage_cache import ShortageCache

T = TypeVar("T")

MAX_WRITE_ROUNDS = 25


@dataclass(frozen=True)
class Backend:
    stack: Stack
    runtime: ports.Runtime
    telemetry: ports.Telemetry
    jobs: table_ports.Jobs
    ledger: table_ports.Ledger
    workloads: table_ports.Workloads
    notes: table_ports.Notes
    inboxes: table_ports.Inboxes
    deliveries: table_ports.Deliveries
    watchdog_lease: table_ports.Lease
    sender_lease: table_ports.Lease  # of the function that sends webhooks
    batch: ports.Batch
    storage: ports.Storage
    logs: ports.Logs
    schedules: ports.Schedules
    registry: ports.Registry
    secrets: ports.Secrets
    outbox: ports.Outbox
    placer: Placer
    # The rest is what this process remembers from one invocation to the next.
    runners_in_bucket: set[str] = field(default_factory=set)
    short_jobs: dict[str, dict[str, float]] = field(default_factory=dict)  # ends, by workload and job
    shortages: ShortageCache = field(default_factory=ShortageCache)

    def now(self) -> float:
        return self.runtime.now()

    def change(
        self,
        record: JobRecord,
        transition: Callable[[JobRecord], JobRecord],
        write: Callable[[JobRecord, JobRecord], bool] | None = None,
    ) -> JobRecord:
        """The only way that a stored job changes. If another write came first, it reads the job and tries again."""
        for _ in range(MAX_WRITE_ROUNDS):
            changed = transition(record)
            if changed is record:
                return record
            changed = changed.but(version=record.version + 1)
            if write(record, changed) if write else self.jobs.put(changed):
                self.telemetry.changed(record, changed)
                return changed
            record = self.load(record.id)
        raise CallFailed(
            "dynamodb:PutItem", "Throttled", f"job {record.id} is being changed by many at once", 429
        )

    def load(self, job_id: str) -> JobRecord:
        record = self.jobs.get(job_id)
        if record is None:
            raise NotFound(f"There is no job {job_id}.")
        return record

    def load_many(self, job_ids: Sequence[str]) -> list[JobRecord]:
        """Any number of jobs, less those that are gone or can't be read."""
        return [record for part in self.runtime.each(self.jobs.get_many, chunks(job_ids)) for record in part]

    def current_revision(self, name: str) -> Revision:
        return self._found(name, self.workloads.current(name) if is_name(name) else None)

    def revision_to_run(self, name: str) -> Revision:
        """The current one, for a valid name. The same call renews what is known of the shortages."""
        revision, shortages = self.workloads.current_and_shortages(name)
        self.shortages.keep(shortages, self.now())
        return self._found(name, revision)

    def _found(self, name: str, revision: Revision | None) -> Revision:
        if revision is None:
            listing = self.stack.command("workloads")
            raise NotFound(f"There is no workload named {name[:100]}. To see those that there are: {listing}")
        return revision

    def revision_of(self, record: JobRecord) -> Revision:
        """The one that the job was accepted with."""
        return self.workloads.revision(record.workload, record.revision_number)

    def try_each(self, work: Callable[[T], object], items: Iterable[T]) -> list[Exception | None]:
        """Works on the items in parallel, and gives the error of each, so that one can't stop the others."""

        def attempt(item: T) -> Exception | None:
            try:
                work(item)
            except Exception as error:
                return error
            return None

        return self.runtime.each(attempt, items)

    @contextmanager
    def best_effort(self, what: str, **fields: object) -> Iterator[None]:
        """For work that the watchdog does again if it fails now."""
        try:
            yield
        except (CallFailed, Unreadable) as error:
            self.telemetry.error(f"Could not {what}", error, **fields)
