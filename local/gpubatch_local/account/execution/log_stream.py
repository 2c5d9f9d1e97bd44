"""Docker's awslogs driver: a container's lines, sent to one CloudWatch Logs stream."""

import contextlib
import logging
import threading
import time
from collections import deque
from typing import IO, Any

from botocore.exceptions import BotoCoreError, ClientError

from gpubatch_local.account.basics import Json, millis

logger = logging.getLogger(__name__)

_MAX_LINE_BYTES = 64 * 1024  # a third of an event at most, should every byte need replacing
_MAX_BATCH_BYTES = 700_000  # one more line still leaves it under PutLogEvents' 1 MiB
_MAX_BATCH_EVENTS = 10_000
_EVENT_OVERHEAD = 26


class LogStream:
    def __init__(self, logs: Any, group: str, name: str, *, create_group: bool) -> None:
        self._logs = logs
        self._address = {"logGroupName": group, "logStreamName": name}
        self._events: deque[Json] = deque()
        # A container that writes too fast is blocked, as in Docker.
        self._room = threading.Semaphore(5 * _MAX_BATCH_EVENTS)
        if create_group:
            with contextlib.suppress(logs.exceptions.ResourceAlreadyExistsException):
                logs.create_log_group(logGroupName=group)
        logs.create_log_stream(**self._address)

    def write(self, line: str) -> None:
        if line:  # CloudWatch takes no empty event
            self._room.acquire()
            self._events.append({"timestamp": millis(time.time()), "message": line})

    def copy_from(self, output: IO[bytes]) -> None:
        with output:
            while line := output.readline(_MAX_LINE_BYTES):
                self.write(line.decode(errors="replace").removesuffix("\n"))

    def flush(self) -> None:
        """Sends what has been written so far."""
        left = len(self._events)
        while left:
            batch: list[Json] = []
            size = 0
            while len(batch) < min(left, _MAX_BATCH_EVENTS) and size < _MAX_BATCH_BYTES:
                batch.append(self._events.popleft())
                size += len(batch[-1]["message"].encode()) + _EVENT_OVERHEAD
            left -= len(batch)
            self._room.release(len(batch))
            try:
                self._logs.put_log_events(**self._address, logEvents=batch)
            except (BotoCoreError, ClientError) as error:  # the driver drops them, and the container runs on
                logger.warning("%d lines of a job's log were lost: %s", len(batch), error)
