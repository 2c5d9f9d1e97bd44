"""The tests' stack on a virtual clock, but with the real table adapters, so that their requests are counted."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

from botocore import xform_name

from benchmarks.table import MemoryTable, TransactionCanceled
from gpubatch.aws.dynamodb import Table
from gpubatch.aws.inbox_table import InboxTable
from gpubatch.aws.job_table import JobTable, LedgerTable
from gpubatch.aws.lease_table import WATCHDOG, TableLease
from gpubatch.aws.note_table import NoteTable
from gpubatch.aws.workload_table import WorkloadTable
from tests.support.fakes import World

WORKLOAD = {
    "name": "sample",
    "image": "pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime",
    "command": ["python", "train.py", "--epochs", "${{ params.epochs }}"],
    "gpu": "T4",
    "timeout": "2h",
    "params": {"epochs": {"type": "integer", "default": 3, "minimum": 1, "maximum": 50}},
    "triggers": [{"upload": {"prefix": "inputs/"}}, {"schedule": {"cron": "0 3 * * MON"}}],
}
_OPERATIONS = (
    "GetItem",
    "BatchGetItem",
    "Query",
    "PutItem",
    "DeleteItem",
    "UpdateItem",
    "BatchWriteItem",
    "TransactWriteItems",
)


def usual_latency(action):
    return 0.1 if action == "batch:SubmitJob" else 0.03 if action.startswith("s3:") else 0.01


class _Connection:
    """Both `Aws` and its DynamoDB client."""

    exceptions = SimpleNamespace(TransactionCanceledException=TransactionCanceled)

    def __init__(self, table, send):
        for operation in _OPERATIONS:
            method = getattr(table, xform_name(operation))
            setattr(self, method.__name__, partial(self._call, send, f"dynamodb:{operation}", method))

    def client(self, service):
        return self

    def _call(self, send, action, method, **request):
        return send(action, method.__name__, lambda: method(**request))


class MeteredWorld(World):
    """It has `WORKLOAD` applied, and nothing counted yet."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.table = MemoryTable()
        # The placer uses its cache under a real lock, where no other greenlet may run.
        facts = NoteTable(Table(_Connection(self.table, self._at_once), self.stack.table))
        self.notes.load_facts, self.notes.save_facts = facts.load_facts, facts.save_facts
        self.revision = self.apply(**WORKLOAD)
        self.reset_counts()

    def reset_counts(self):
        self.calls.clear()
        self.table.meter.clear()

    def record(self, job):
        table = Table(_Connection(self.table, lambda action, method, effect: effect()), self.stack.table)
        return JobTable(table, self.stack.retention_days).get(getattr(job, "id", job))

    def _at_once(self, action, method, effect):
        self.calls[action] += 1
        return effect()

    def _wire(self):
        table = Table(_Connection(self.table, self.network.send), self.stack.table)
        return replace(
            super()._wire(),
            jobs=JobTable(table, self.stack.retention_days),
            ledger=LedgerTable(table),
            workloads=WorkloadTable(table),
            notes=NoteTable(table),
            inboxes=InboxTable(table, self.stack.retention_days, self.clock),
            watchdog_lease=TableLease(table, WATCHDOG),
        )
