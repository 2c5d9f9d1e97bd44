"""Connects the use cases to the AWS adapters, once in each function's process. Nothing here calls AWS."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from gpubatch.aws.account import AwsAccount
from gpubatch.aws.batch import AwsBatch
from gpubatch.aws.clients import Aws
from gpubatch.aws.delivery_table import DeliveryTable
from gpubatch.aws.dynamodb import Table
from gpubatch.aws.ecr import AwsRegistry
from gpubatch.aws.inbox_table import InboxTable
from gpubatch.aws.job_table import JobTable, LedgerTable
from gpubatch.aws.lease_table import SENDER, WATCHDOG, TableLease
from gpubatch.aws.logs import AwsLogs
from gpubatch.aws.note_table import NoteTable
from gpubatch.aws.outbox import AwsOutbox
from gpubatch.aws.s3 import AwsStorage
from gpubatch.aws.scheduler import AwsSchedules
from gpubatch.aws.secrets import AwsSecrets
from gpubatch.aws.workload_table import WorkloadTable
from gpubatch.domain.stack import Stack
from gpubatch.services.backend import Backend
from gpubatch.services.placement.placer import Placer
from gpubatch.telemetry import PowertoolsTelemetry

T = TypeVar("T")
R = TypeVar("R")

THREADS = 12


class SystemRuntime:
    now = staticmethod(time.time)
    sleep = staticmethod(time.sleep)

    def token(self) -> str:
        return os.urandom(12).hex()

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        listed = list(items)
        if len(listed) <= 1:
            return [work(item) for item in listed]
        with ThreadPoolExecutor(THREADS) as threads:
            return list(threads.map(work, listed))


def stack_from(environ: Mapping[str, str]) -> Stack:
    """Reads each field of the stack from the variable GPUBATCH_<FIELD>."""
    fields: dict[str, object] = {"name": environ["GPUBATCH_STACK"], "region": environ["AWS_REGION"]}
    for name, field in Stack.model_fields.items():
        if name not in fields and (text := environ.get(f"GPUBATCH_{name.upper()}")):
            is_list = field.annotation == list[str]
            fields[name] = [part.strip() for part in text.split(",") if part.strip()] if is_list else text
    return Stack.model_validate(fields)


def wire(stack: Stack, aws: Aws) -> Backend:
    runtime, telemetry, table = SystemRuntime(), PowertoolsTelemetry(), Table(aws, stack.table)
    notes = NoteTable(table)
    return Backend(
        stack=stack,
        runtime=runtime,
        telemetry=telemetry,
        jobs=JobTable(table, stack.retention_days),
        ledger=LedgerTable(table),
        workloads=WorkloadTable(table),
        notes=notes,
        inboxes=InboxTable(table, stack.retention_days, runtime),
        deliveries=DeliveryTable(table),
        watchdog_lease=TableLease(table, WATCHDOG),
        sender_lease=TableLease(table, SENDER),
        batch=AwsBatch(aws),
        storage=AwsStorage(aws),
        logs=AwsLogs(aws, stack.job_log_group),
        schedules=AwsSchedules(aws, stack),
        registry=AwsRegistry(aws),
        secrets=AwsSecrets(aws),
        outbox=AwsOutbox(aws, stack, telemetry),
        placer=Placer.for_stack(stack, AwsAccount(aws), runtime.now, notes),
    )


@cache
def shared_aws() -> Aws:
    return Aws(os.environ["AWS_REGION"])


@cache
def _on_aws() -> Backend:
    return wire(stack_from(os.environ), shared_aws())


_given: list[Backend] = []


def wired() -> Backend:
    return _given[-1] if _given else _on_aws()


@contextmanager
def using(backend: Backend) -> Iterator[None]:
    """Runs the handlers on other adapters, such as a stack in memory."""
    _given.append(backend)
    try:
        yield
    finally:
        _given.pop()
