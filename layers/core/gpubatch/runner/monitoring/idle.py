"""Tells how long a job's GPUs have surely been idle. No I/O and no clock."""

from __future__ import annotations

from typing import Sequence

from ..base.report import Failure
from ..gpu.usage import Gpu

TRANSFER_BYTES_A_SECOND = 5 * 1024 * 1024


class Idleness:
    def __init__(self, gpus: int) -> None:
        self._expected = gpus
        self.reset()

    def reset(self) -> None:
        self.since: float | None = None
        self.seconds = 0.0  # Not counting transfers.
        self._at = 0.0
        self._moved = 0
        self._memory: list[int | None] = []

    def note(self, gpus: Sequence[Gpu], moved: int, now: float) -> None:
        """One GPU that works, or that can't be read, starts the count again. So does a change in its memory.

        `moved` is the bytes that the job has read and written so far. During a transfer the count stands still.
        """
        if not self.all_idle(gpus):
            self.reset()
            return
        memory = [gpu.memory_used_mib for gpu in gpus]
        if self.since is None or memory != self._memory:
            self.since, self.seconds = now, 0.0
        elif moved - self._moved < TRANSFER_BYTES_A_SECOND * (now - self._at):
            self.seconds += now - self._at
        self._at, self._moved, self._memory = now, moved, memory

    def all_idle(self, gpus: Sequence[Gpu]) -> bool:
        return len(gpus) >= self._expected and all(gpu.utilization == 0 for gpu in gpus)


def idle_failure(seconds: float, gpus: int) -> Failure:
    limit = f"{seconds / 60:g} min" if seconds % 60 == 0 else f"{seconds:g} s"
    return Failure(
        f"The {'GPU was' if gpus == 1 else 'GPUs were all'} idle for {limit}, so `stop_if_idle` ended the job.",
        ["nvidia-smi showed 0% at every reading in that time."],
        "The log shows where it stood: it may hang, or run on the CPU. If the pause is normal, raise `stop_if_idle`.",
        code="gpu_idle",
    )
