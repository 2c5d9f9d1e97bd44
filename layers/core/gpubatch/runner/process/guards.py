"""A guard is a small process that sends a signal once the runner has gone, however it died."""

from __future__ import annotations

import contextlib
import subprocess


def start_guard(kill_arguments: str, *, own_session: bool) -> subprocess.Popen[bytes] | None:
    """It runs `kill` when its standard input closes. None if the image has no shell."""
    with contextlib.suppress(OSError):
        return subprocess.Popen(
            ["/bin/sh", "-c", f'trap "" HUP INT TERM; read _; kill {kill_arguments}'],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=own_session,
        )
    return None
