"""Follows GPUBATCH_METRICS_FILE, where the job appends lines of JSON. It can write anything there."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import re
import time
from typing import Any, Callable, Iterator

from ..base.folders import FileChanged, Stamp, opened
from .series import Metrics

READ_BYTES = 2 * 1024 * 1024  # In one round, so that a flood leaves the interpreter to the log and the saves.
MAX_BEHIND_BYTES = 64 * 1024 * 1024
LAST_BYTES = 64 * 1024
MAX_LINE_BYTES = 16 * 1024
MAX_BRACKETS = 100  # Deep nesting can overflow a thread's stack.
_DECODER = json.JSONDecoder(parse_int=float)
_BARE_WORD = re.compile(r"(:\s*)(-?)(nan|inf)\b")  # As printf and f-strings write them.


class MetricsFile:
    def __init__(self, path: str, metrics: Metrics, warn: Callable[[str], None], since: float) -> None:
        self._path = path
        self._metrics = metrics
        self._warn = warn
        self._since = since
        self._offset = 0
        self._mark = b""  # What stood just before the offset. If it changes, the file was written anew.
        self._rest = b""
        self._skips_line = False

    def read(self, max_behind: int = MAX_BEHIND_BYTES) -> bool:
        """Takes in some new lines. Returns whether there are more."""
        with contextlib.suppress(OSError, FileChanged), opened(self._path) as (descriptor, stamp):
            return self._read(descriptor, stamp, max_behind)
        return False

    def finish(self, deadline: float) -> None:
        """The last lines are always read, since they rank the job."""
        while time.monotonic() < deadline and self.read():
            pass
        self.read(max_behind=LAST_BYTES)
        self._take(b"\n", time.time())

    def _read(self, descriptor: int, stamp: Stamp, max_behind: int) -> bool:
        if os.pread(descriptor, len(self._mark), self._offset - len(self._mark)) != self._mark:
            self._take(b"\n", time.time())
            self._offset, self._mark = 0, b""
        if stamp.size - self._offset > max_behind:
            self._warn(
                "Some lines of GPUBATCH_METRICS_FILE were skipped, because they came too fast. Write fewer."
            )
            self._offset, self._mark = stamp.size - LAST_BYTES, b""
            self._rest, self._skips_line = b"", True
        now = time.time()
        data = os.pread(descriptor, READ_BYTES, self._offset)
        if not data:
            self._since = now
            return False
        share = len(data) / max(stamp.size - self._offset, len(data))
        written_at = min(max(stamp.mtime_ns / 1e9, self._since), now)
        self._offset += len(data)
        self._mark = (self._mark + data[-256:])[-256:]
        self._take(data, self._since + (written_at - self._since) * share)
        return share < 1

    def _take(self, data: bytes, until: float) -> None:
        *lines, self._rest = (self._rest + data).split(b"\n")
        self._rest = self._rest[: MAX_LINE_BYTES + 1]
        if lines and self._skips_line:
            lines, self._skips_line = lines[1:], False
        values = collections.defaultdict(list)
        for line in filter(bytes.strip, lines):
            fields = _parse(line)
            if not isinstance(fields, dict):
                self._warn(
                    "A line of GPUBATCH_METRICS_FILE was left out. Each must be one JSON object of at most "
                    '16 KiB, such as {"loss": 0.3}, and end with a newline.'
                )
                continue
            for name, value in _flattened(fields):
                if isinstance(value, float):
                    values[name].append(value)
                elif isinstance(value, str):
                    with contextlib.suppress(ValueError):
                        number = float(value)
                        values[name].append(number)
        self._metrics.add(values, self._since, until)
        self._since = until


def _flattened(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`{"val": {"loss": 1}}` gives `val.loss`, as it does in a result."""
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _parse(line: bytes) -> Any:
    if len(line) > MAX_BRACKETS and (
        len(line) > MAX_LINE_BYTES or line.count(b"[") + line.count(b"{") > MAX_BRACKETS
    ):
        return None
    text = line.decode("utf-8", "replace").lstrip("\ufeff")
    try:
        return _DECODER.decode(text)
    except ValueError:
        with contextlib.suppress(ValueError):
            return _DECODER.decode(_BARE_WORD.sub(r'\1"\2\3"', text))
    return None
