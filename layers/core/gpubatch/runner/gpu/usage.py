"""Reads the GPUs through nvidia-smi, and sums up how much the command used them."""

from __future__ import annotations

import subprocess
import time
from typing import Any, NamedTuple, Sequence

MAX_POINTS = 60
QUERY = [
    "nvidia-smi",
    "--query-gpu=name,driver_version,memory.total,utilization.gpu,memory.used",
    "--format=csv,noheader,nounits",
]


class Gpu(NamedTuple):
    name: str
    driver: str
    memory_total_mib: int | None
    utilization: int | None
    memory_used_mib: int | None


class Sample(NamedTuple):
    seconds: float
    utilization: float  # the mean of the job's GPUs
    memory_mib: int  # of the fullest one


class NoGpu(Exception):
    """nvidia-smi is missing, failed or lists nothing."""


def read_gpus() -> list[Gpu]:
    try:
        answer = subprocess.run(QUERY, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoGpu(f"nvidia-smi could not be run: {error}") from error
    lines = answer.stdout.decode(errors="replace").splitlines()
    rows = [[field.strip() for field in line.rsplit(",", 4)] for line in lines]
    gpus = [Gpu(row[0], row[1], *map(_number, row[2:])) for row in rows if len(row) == 5]
    if answer.returncode or not gpus:
        said = (answer.stdout + answer.stderr).decode(errors="replace").strip()
        raise NoGpu(f"nvidia-smi found no GPU: {said[:300]}")
    return gpus


def codecs_are_busy() -> bool:
    """A GPU that only encodes or decodes video can show 0%. Older drivers don't know these fields."""
    query = [QUERY[0], "--query-gpu=utilization.encoder,utilization.decoder", QUERY[2]]
    try:
        answer = subprocess.run(query, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return True  # It could not be read, so it is not known to be idle.
    rows = [line.split(",") for line in answer.stdout.decode(errors="replace").splitlines()]
    return any(_number(field.strip()) for row in rows if len(row) == 2 for field in row)


def _number(field: str) -> int | None:
    return int(field) if field.isdigit() else None  # "[N/A]", "[Not Supported]"


class GpuUsage:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._gpus: list[Gpu] = []
        self._samples: list[Sample] = []

    def sample(self) -> tuple[list[Gpu], Sample | None]:
        seconds = time.monotonic() - self._started
        try:
            self._gpus = read_gpus()
        except NoGpu:
            return [], None
        use = [gpu.utilization for gpu in self._gpus if gpu.utilization is not None]
        memory = [gpu.memory_used_mib for gpu in self._gpus if gpu.memory_used_mib is not None]
        if not (use and memory):  # a reading that is not available is not a zero
            return self._gpus, None
        self._samples.append(Sample(seconds, sum(use) / len(use), max(memory)))
        return self._gpus, self._samples[-1]

    def summary(self) -> dict[str, Any] | None:
        return summarize(self._gpus, list(self._samples), time.monotonic() - self._started)


def summarize(gpus: Sequence[Gpu], samples: Sequence[Sample], seconds: float) -> dict[str, Any] | None:
    if not samples:
        return None
    size = -(-len(samples) // MAX_POINTS)
    groups = [samples[start : start + size] for start in range(0, len(samples), size)]
    return {
        "name": gpus[0].name,
        "count": len(gpus),
        "driver": gpus[0].driver,
        "memory_total_mib": gpus[0].memory_total_mib or 0,
        "samples": len(samples),
        "seconds": round(seconds),
        "utilization_mean": round(_mean_use(samples), 1),
        "utilization_max": round(max(sample.utilization for sample in samples)),
        "memory_peak_mib": _peak_memory(samples),
        "series": [
            [round(group[0].seconds), round(_mean_use(group)), _peak_memory(group)] for group in groups
        ],
    }


def _mean_use(samples: Sequence[Sample]) -> float:
    return sum(sample.utilization for sample in samples) / len(samples)


def _peak_memory(samples: Sequence[Sample]) -> int:
    return max(sample.memory_mib for sample in samples)
