"""A stack and its account, in memory.

world = World(monthly_budget_usd=10)
world.apply(name="train", market="spot")
world.network.fail_next("batch:SubmitJob", Fault.LOST_REPLY)
job = world.submit("train")
world.run(120)
assert world.record(job).status == "SUCCEEDED"
"""

import itertools
import json
from datetime import UTC, datetime

from gpubatch.domain.hardware.catalogue import MODELS
from gpubatch.domain.job.record import TriggerRecord
from gpubatch.domain.stack import Stack
from gpubatch.domain.triggers.uploads import Upload
from gpubatch.domain.workload.workload_rules import parse_workload
from gpubatch.services.backend import Backend
from gpubatch.services.jobs import control
from gpubatch.services.jobs.observe import record_state_change
from gpubatch.services.jobs.submit import Submission, dry_run, submit
from gpubatch.services.jobs.webhook_sender import Sender
from gpubatch.services.placement.placer import Placer
from gpubatch.services.queries.answers import to_api_jobs
from gpubatch.services.triggers.uploads import start_for_upload
from gpubatch.services.watchdog.rounds import run_round
from gpubatch.services.workloads.apply import apply_workload
from tests.support.fakes import others
from tests.support.fakes.batch import FakeBatch, FakeDiagnoser
from tests.support.fakes.clock import Clock
from tests.support.fakes.inboxes import FakeInboxes
from tests.support.fakes.network import Network
from tests.support.fakes.table import FakeJobs, FakeLease, FakeNotes, FakeWorkloads
from tests.support.fakes.webhooks import FakeDeliveries, FakeReceiver

START = datetime(2027, 1, 15, 12, tzinfo=UTC).timestamp()
OWNER = "arn:aws:iam::123456789012:user/ana"
TIMEOUT_SECONDS = 60
ROUND_SECONDS = 52  # what the handler leaves the watchdog of its minute

STACK = Stack(
    name="gpubatch",
    region="us-east-1",
    account="123456789012",
    bucket="gpubatch-bucket",
    alert_topic="arn:aws:sns:us-east-1:123456789012:alerts",
    gpu_models=list(MODELS),
    table="gpubatch-table",
    job_log_group="/gpubatch/jobs",
    subnets=["subnet-a", "subnet-b"],
    max_vcpus=256,
    stuck_after_seconds=600,
    spot_wait_seconds=600,
    retention_days=90,
    job_role="arn:aws:iam::123456789012:role/job",
    execution_role="arn:aws:iam::123456789012:role/execution",
)


class World:
    """`settings` are fields of `Stack`. `latency` is seconds for each call, or a function of its action."""

    def __init__(self, *, latency=0, start=START, **settings):
        self.stack = STACK.but(**settings)
        self.clock = Clock(start)
        self.network = network = Network(self.clock, latency)
        self.calls = network.calls
        self.telemetry = others.FakeTelemetry()
        self.jobs, self.notes, self.workload_changes = FakeJobs(network), FakeNotes(network), {}
        self.inboxes = FakeInboxes(network, self.jobs)
        buckets = [self.stack.bucket, *self.stack.data_buckets, *self.stack.read_only_buckets]
        self.storage = others.FakeStorage(network, dict.fromkeys(buckets, self.stack.region))
        self.logs = others.FakeLogs(network)
        self.batch = FakeBatch(network, self.storage, self.logs)
        self.diagnoser = FakeDiagnoser(network, self.batch)
        self.schedules = others.FakeSchedules(network)
        self.registry = others.FakeRegistry(network)
        self.secrets = others.FakeSecrets(network)
        self.outbox = others.FakeOutbox(network)
        self.deliveries = FakeDeliveries(network)
        self.watchdog_lease, self.sender_lease = FakeLease(network), FakeLease(network)
        self.receiver = FakeReceiver(self.clock, self.stack, self.secrets)
        self.senders = []  # each invocation of the function that sends webhooks
        self.outbox.on_wake = self._start_sender
        self.account = others.CountedAccount(network)
        self.events = []  # Batch's, not yet delivered: a test may drop, repeat or reorder them
        self.batch.on_event = self.events.append
        self._warm = None
        self._sequence = itertools.count(1)
        self._next_round = start + 60

    def backend(self, *, cold=False):
        """A function's process: the same warm one, unless `cold` or the stack has changed."""
        if cold or self._warm is None or self._warm.stack is not self.stack:
            self._warm = self._wire()
        return self._warm

    def redeploy(self, **settings):
        self.stack = self.stack.but(**settings)

    def record(self, job):
        """As it is stored now, by its id or an earlier copy. It costs no call."""
        return self.jobs.records[getattr(job, "id", job)]

    def shown(self, job):
        """As `GET /jobs/{id}` gives it."""
        return to_api_jobs(self.backend(), [self.record(job)])[0]

    def manifest(self, job):
        """What the runner of its Batch job is given. It costs no call."""
        return json.loads(
            self.storage.objects[self.stack.manifests(job.id).child(f"{job.batch_job_id}.json")]
        )

    def apply(self, name="train", **fields):
        raw = {"name": name, "image": "python:3.13", "command": ["python", "train.py"], **fields}
        return apply_workload(self.backend(), parse_workload(raw), OWNER)[0]

    def submit(self, workload="train", *, key=None, owner=OWNER, **fields):
        """As `POST /jobs` does."""
        key = ["api", owner, key or self.clock.token()]
        return submit(
            self.backend(),
            Submission(key, {"workload": workload, **fields}, TriggerRecord(type="api"), owner),
        )

    def dry_run(self, workload="train", **fields):
        body = {"workload": workload, **fields}
        return dry_run(self.backend(), Submission(["dry"], body, TriggerRecord(type="api"), OWNER))

    def cancel(self, job):
        return control.cancel(self.backend(), self.record(job))

    def retry(self, job, *, key=None, **changes):
        return control.retry(self.backend(), self.record(job), changes, OWNER, key or self.clock.token())

    def put_object(self, key, content=b"data"):
        """Gives S3's event, and does not deliver it."""
        self.storage.place(self.stack.own(key), content)
        return Upload(self.stack.own(key), len(content), None, f"{next(self._sequence):016X}")

    def on_upload(self, upload):
        backend = self.backend()
        return start_for_upload(backend, upload, backend.workloads.all(with_uploads=True))

    def deliver(self):
        """Hands Batch's waiting events to the state-change use case, in order."""
        while self.events:
            record_state_change(self.backend(), self.events.pop(0))

    def watch(self):
        """One round of the watchdog."""
        run_round(self.backend(), self.diagnoser, self.clock.time + ROUND_SECONDS)

    def run(self, seconds, *, events=True, watchdog=True):
        """Lets time pass, with events delivered each second (or else lost) and a round each minute."""
        until = self.clock.time + seconds
        while self.clock.time < until:
            self.clock.sleep(min(1, until - self.clock.time))
            if events:
                self.deliver()
            self.events.clear()
            if self.clock.time >= self._next_round:
                self._next_round = self.clock.time + 60
                if watchdog:
                    self.watch()

    def invoke(self, work, timeout=TIMEOUT_SECONDS):
        """Runs `work()` as a function, which can crash and time out. Gives `.result` and `.error`."""
        invocation = self.clock.start("invocation", work, timeout)
        self.clock.run_until(lambda: invocation.done)
        return invocation

    def _start_sender(self):
        sender = Sender(self.backend(), self.receiver, self.clock.start_thread)
        timeout_at = self.clock.time + TIMEOUT_SECONDS
        self.senders.append(self.clock.start("webhook", lambda: sender.run(timeout_at), TIMEOUT_SECONDS))

    def _wire(self):
        stack = self.stack
        return Backend(
            stack=stack,
            runtime=self.clock,
            telemetry=self.telemetry,
            jobs=self.jobs,
            ledger=self.jobs,
            workloads=FakeWorkloads(self.network, self.notes, self.workload_changes),
            notes=self.notes,
            inboxes=self.inboxes,
            deliveries=self.deliveries,
            watchdog_lease=self.watchdog_lease,
            sender_lease=self.sender_lease,
            batch=self.batch,
            storage=self.storage,
            logs=self.logs,
            schedules=self.schedules,
            registry=self.registry,
            secrets=self.secrets,
            outbox=self.outbox,
            placer=Placer.for_stack(stack, self.account, self.clock.now, self.notes),
        )
