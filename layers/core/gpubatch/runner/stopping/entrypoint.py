"""Gets ECS's SIGTERM past an entrypoint that runs the runner as its child, as AWS's own images do.

Docker's init sends the signal to its child alone, and the container ends the moment that child does. A shell dies of
it at once, so nothing would be saved, even if the whole process group were signalled. But a stopped process does not
die: its SIGTERM stays pending, and /proc shows it. So the entrypoint, which has only to wait for the runner, is kept
stopped until the runner has gone.
"""

from __future__ import annotations

import contextlib
import os
import signal
from typing import Callable

from ..base.parallel import in_background
from ..base.periodic import poll
from ..process import proc
from ..process.guards import start_guard
from ..process.proc import Process

INITS = ("docker-init", "tini", "tini-static", "dumb-init", "catatonit")
SHELLS = (*proc.SHELLS, "busybox")
POLL_SECONDS = 0.1


def catch_stop_at_entrypoint(batch_job_id: str, on_stop: Callable[[], None]) -> None:
    entrypoint = _find(batch_job_id)
    if entrypoint is None or _forwards(entrypoint) or proc.reads_output_of(entrypoint.pid, os.getpid()):
        return
    guard = start_guard(f"-s CONT {entrypoint.pid}", own_session=False)
    if not (guard and guard.stdin):
        return
    with contextlib.suppress(OSError):  # The entrypoint may be another user's.
        os.dup(guard.stdin.fileno())  # This copy stays open for as long as the runner lives.
        os.kill(entrypoint.pid, signal.SIGSTOP)
        in_background(lambda: _watch(entrypoint.pid, on_stop))


def _find(batch_job_id: str) -> Process | None:
    """The ancestor that an init sends the signal to. Only one that has this job's variables is in its container."""
    one = proc.process(os.getppid())
    while one and one.pid != 1 and one.name not in INITS:
        if not proc.started_with(one.pid, f"AWS_BATCH_JOB_ID={batch_job_id}"):
            return None
        parent = proc.process(one.parent)
        if parent and parent.name in INITS:
            return one
        one = parent
    return None


def _forwards(entrypoint: Process) -> bool:
    """A shell's handler shows nothing: it may be for `trap ... EXIT`, and it waits for the command to end."""
    return proc.program(entrypoint.pid) not in SHELLS and proc.catches(entrypoint.pid, signal.SIGTERM)


def _watch(pid: int, on_stop: Callable[[], None]) -> None:
    poll(lambda: proc.is_pending(pid, signal.SIGTERM), POLL_SECONDS)
    on_stop()
