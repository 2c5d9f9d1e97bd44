"""Everything that a use case is handed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from gpubatch.domain.base.errors import CallFailed, NotFound, Unreadable
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.stack import Stack
from gpubatch.domain.workload.fields import is_name
from gpubatch.domain.workload.spec import Revision
from gpubatch.services import ports
from gpubatch.services.placement.placer import Placer
from gpubatch.services.placement.shortage_cache import ShortageCache

MAX_WRITE_ROUNDS = 25


@dataclass(frozen=True)
class Backend:
    stack: Stack
    runtime: ports.Runtime
    telemetry: ports.Telemetry
    jobs: ports.Jobs
    ledger: ports.Ledger
    workloads: ports.Workloads
    notes: ports.Notes
    inboxes: ports.Inboxes
    deliveries: ports.Deliveries
    batch: ports.Batch
    storage: ports.Storage
    logs: ports.Logs
    schedules: ports.Schedules
    registry: ports.Registry
    secrets: ports.Secrets
    outbox: ports.Outbox
    placer: Placer
    runners_in_bucket: set[str]
    # When this process saw each workload's latest short jobs end, by job id.
    short_jobs: dict[str, dict[str, float]] = field(default_factory=dict)
    shortages: ShortageCache = field(default_factory=ShortageCache, kw_only=True)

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

    @contextmanager
    def best_effort(self, what: str, **fields: object) -> Iterator[None]:
        """For work that the watchdog does again if it fails now."""
        try:
            yield
        except (CallFailed, Unreadable) as error:
            self.telemetry.error(f"Could not {what}", error, **fields)
