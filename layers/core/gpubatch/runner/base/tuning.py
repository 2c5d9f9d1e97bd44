"""The runner's thresholds. Times are in seconds."""

from __future__ import annotations

from typing import NamedTuple


class Tuning(NamedTuple):
    scan: float = 2.0  # Between scans of the outputs.
    look: float = 0.1  # Between looks at which files the job has open.
    still: float = 2.0  # A checkpoint folder that is unchanged for this long is not in the middle of a save.
    patience: float = 10.0  # A checkpoint that seems to lack files is accepted after this long.
    log: float = 3.0  # A new text file that stays open for this long is taken for a log.
    kept_open: float = 60.0  # Any file that stays open for this long is taken to be open for good.
    too_long: float = 300.0  # No single save takes this long.
    shell_exit: float = 1.0  # A shell reports the death of its child within this time.
    launcher_exit: float = 10.0  # A launcher such as torchrun reports the death of a worker within this time.
    grace_share: float = 2 / 3  # Of a stopped job's time, this much is the command's. Then it is killed.
    small_files_bytes: int = 16 * 1024 * 1024  # A snapshot always copies this much, which takes milliseconds.
    progress: float = 2.0  # Between the first lines of a progress bar.
    sample: float = 5.0  # Between readings of the GPUs, the CPU and the memory.
    last_reading: float = 5.0  # After the last save, a reading of the GPUs that is under way gets this long.
    collect: float = 1.0  # Between looks at the job's own metrics and progress.
    publish: float = 15.0  # Between writes of them to S3.
    idle_warning: float = 900.0  # GPUs that have been idle for this long are warned of.
    sidecar_poll: float = 2.0
    spot_poll: float = 2.0
    host_overdue: float = 300.0  # A host that outlives its Spot notice by this long is not going.
