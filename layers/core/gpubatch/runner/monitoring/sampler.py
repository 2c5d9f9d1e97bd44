"""Samples the GPUs, the CPU and the memory while the command runs, and acts on GPUs that are idle."""

from __future__ import annotations

import time
from typing import Callable, Mapping

from ..base.periodic import Periodic
from ..base.report import log
from ..context import Context
from ..gpu.usage import GpuUsage, NoGpu, codecs_are_busy, read_gpus
from .idle import Idleness
from .resources import Cgroup, Resources, bytes_moved

# nvidia-smi takes longer the more GPUs there are. One that takes over this share of the time runs half as often.
SMI_SHARE = 0.005
MISSES_FOR_A_WARNING = 3


class Sampler:
    def __init__(
        self, context: Context, record: Callable[[Mapping[str, float]], None], stop_job: Callable[[], object]
    ) -> None:
        manifest, processes, tuning = context.manifest, context.processes, context.tuning
        self._limit = manifest.stop_if_idle
        self._processes = processes
        self._tuning = tuning
        self._record = record
        self._stop_job = stop_job
        self._resources = Resources(processes.members, Cgroup())
        self._idle = Idleness(manifest.gpus)
        self._warn = context.report.warn
        self._skips_next = False
        self._misses = 0  # Readings in a row that failed.
        self._due = time.monotonic() + tuning.collect / 2
        self.usage = GpuUsage()
        self.idle_since: float | None = None  # In Unix time, once it is worth a warning.
        self._gpus = None
        if manifest.gpus:
            self._gpus = Periodic("read the GPU", self._sample_gpus, tuning.sample, at_once=True)

    def sample_if_due(self) -> None:
        """The CPU and the memory. The GPUs have a thread of their own, since nvidia-smi can hang."""
        now = time.monotonic()
        if now >= self._due:
            self._due = now + self._tuning.sample - self._tuning.collect / 2
            self._record(self._resources.sample())

    def stop(self, wait_seconds: float) -> None:
        """It waits this long for a reading that is under way."""
        self._due, self._limit = float("inf"), None
        if self._gpus:
            self._gpus.stop(wait_seconds)
        self.idle_since = None

    def _sample_gpus(self) -> None:
        if self._skips_next:
            self._skips_next = False
            return
        started = time.monotonic()
        try:
            gpus = read_gpus()
        except NoGpu:
            gpus = []
        sample = self.usage.add(gpus)
        now, idle = time.monotonic(), self._idle
        self._skips_next = now - started > self._tuning.sample * SMI_SHARE
        self._misses = 0 if sample else self._misses + 1
        if self._misses == MISSES_FOR_A_WARNING and (self._limit is not None or self.usage.summary()):
            self._warn("nvidia-smi did not give the GPU's use. While that lasts, an idle GPU is not noticed.")
        if sample:
            self._record({"gpu_percent": sample.utilization, "gpu_memory_mib": sample.memory_mib})
        idle.note(gpus, bytes_moved(self._processes.members()) if idle.all_idle(gpus) else 0, now)
        warns = self.idle_since is None and idle.seconds >= self._tuning.idle_warning
        stops = self._limit is not None and idle.seconds >= self._limit
        if (warns or stops) and codecs_are_busy():
            idle.reset()
        if idle.since is None or not idle.seconds:
            self.idle_since = None
        elif stops:
            self._limit = None
            self._stop_job()
        elif warns:
            self.idle_since = round(time.time() - (now - idle.since))
            log(f"warning: the GPU has been idle for {idle.seconds / 60:.0f} minutes")
