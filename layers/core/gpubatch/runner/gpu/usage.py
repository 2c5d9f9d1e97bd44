"""Reads the GPUs through nvidia-smi, and sums up how much the command used them."""

from __future__ import annotations

import subprocess
import time
from typing import Any, NamedTuple, Sequence

MAX_POINTS = 60


class Gpu(NamedTuple):
    name: str
    driver: str
    memory_total_mib: int | None
    utilization: int | None
    memory_used_mib: int | None


class Span(NamedTuple):
    """One reading, or several in a row."""

    started: float  # In seconds since the command started.
    readings: int
    utilization_sum: float  # Each reading is the mean of the job's GPUs.
    utilization_max: float
    memory_mib: int  # The peak of the fullest GPU.

    @property
    def utilization(self) -> float:
        return self.utilization_sum / self.readings

    @classmethod
    def of(cls, spans: Sequence[Span]) -> Span:
        started, readings, sums, peaks, memory = zip(*spans)
        return cls(started[0], sum(readings), sum(sums), max(peaks), max(memory))


class NoGpu(Exception):
    """nvidia-smi is missing, failed or lists nothing."""


def read_gpus() -> list[Gpu]:
    answer, rows = _query("name", "driver_version", "memory.total", "utilization.gpu", "memory.used")
    gpus = [Gpu(row[0], row[1], *map(_number, row[2:])) for row in rows]
    if answer.returncode or not gpus:
        said = (answer.stdout + answer.stderr).decode(errors="replace").strip()
        raise NoGpu(f"nvidia-smi found no GPU: {said[:300]}")
    return gpus


def codecs_are_busy() -> bool:
    """A GPU that only encodes or decodes video can show 0%. Older drivers don't know these fields."""
    try:
        _, rows = _query("utilization.encoder", "utilization.decoder")
    except NoGpu:
        return True  # It could not be read, so it is not known to be idle.
    return any(_number(field) for row in rows for field in row)


def _query(*fields: str) -> tuple[subprocess.CompletedProcess[bytes], list[list[str]]]:
    """nvidia-smi's answer, and the rows in it that have these fields."""
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoGpu(f"nvidia-smi could not be run: {error}") from error
    rows = [line.rsplit(",", len(fields) - 1) for line in answer.stdout.decode(errors="replace").splitlines()]
    return answer, [[field.strip() for field in row] for row in rows if len(row) == len(fields)]


def _number(field: str) -> int | None:
    return int(field) if field.isdigit() else None  # "[N/A]", "[Not Supported]"


class GpuUsage:
    """It keeps at most MAX_POINTS spans. When they are too many, pairs merge."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._gpus: Sequence[Gpu] = ()
        self._spans: list[Span] = []
        self._readings_each = 1

    def add(self, gpus: Sequence[Gpu]) -> Span | None:
        """Returns the reading, if there is one. One that is not available is not a zero."""
        use = [gpu.utilization for gpu in gpus if gpu.utilization is not None]
        memory = [gpu.memory_used_mib for gpu in gpus if gpu.memory_used_mib is not None]
        if not (use and memory):
            return None
        mean = sum(use) / len(use)
        reading = Span(time.monotonic() - self._started, 1, mean, mean, max(memory))
        spans = [*self._spans, reading]  # A new list, since `summary` is called on another thread.
        if self._spans and self._spans[-1].readings < self._readings_each:
            spans[-2:] = [Span.of(spans[-2:])]
        elif len(spans) > MAX_POINTS:
            spans = [Span.of(spans[at : at + 2]) for at in range(0, len(spans), 2)]
            self._readings_each *= 2
        self._gpus, self._spans = gpus, spans
        return reading

    def summary(self) -> dict[str, Any] | None:
        spans, gpus = self._spans, self._gpus
        if not spans:
            return None
        whole = Span.of(spans)
        return {
            "name": gpus[0].name,
            "count": len(gpus),
            "driver": gpus[0].driver,
            "memory_total_mib": gpus[0].memory_total_mib or 0,
            "samples": whole.readings,
            "seconds": round(time.monotonic() - self._started),
            "utilization_mean": round(whole.utilization, 1),
            "utilization_max": round(whole.utilization_max),
            "memory_peak_mib": whole.memory_mib,
            "series": [[round(span.started), round(span.utilization), span.memory_mib] for span in spans],
        }
