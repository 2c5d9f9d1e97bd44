"""The runner's side of `gpubatch exec`.

ECS Exec starts a process as root, outside the job. That process only asks the runner, over a socket that none but
the job's user and root can reach, to start the command. So the command has the job's user, folder and variables,
no secret is written down, and all that it starts is paused and ended with the job.
"""

from __future__ import annotations

import array
import contextlib
import fcntl
import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import termios
import threading
from typing import Any, Mapping

from ..base.parallel import in_background
from ..base.report import Failure, log
from ..base.sources import source_of
from .processes import GUEST, Processes, Stopped
from .shell_client import JOB_ENDED, KILLED, SOCKET

NOT_RUN = 126


class Shells:
    def __init__(self, program: str, processes: Processes, folder: str | None) -> None:
        """`program` is the path at which `gpubatch exec` expects the client, in a folder of its own."""
        self._home = os.path.dirname(program)
        self._processes = processes
        self._folder = folder
        self.environment: Mapping[str, str] | None = None  # The command's, once it is known.
        self._closed = False
        self._lock = threading.Lock()
        try:
            in_background(functools.partial(self._accept, self._install(program)))
        except OSError as error:
            log(f"gpubatch exec will not work in this job, as it needs to write in /tmp: {error}")

    def close(self) -> None:
        """Refuses new shells, so that none starts during the last save."""
        with self._lock:
            self._closed = True
        shutil.rmtree(self._home, ignore_errors=True)

    def _install(self, program: str) -> socket.socket:
        # On the local stack, an earlier attempt may have left it.
        shutil.rmtree(self._home, ignore_errors=True)
        os.mkdir(self._home, 0o700)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(os.path.join(self._home, SOCKET))
        listener.listen()
        with open(program, "w", encoding="utf-8") as file:
            file.write(f"#!{sys.executable} -I\n{source_of('process.shell_client')}")
        os.chmod(program, 0o700)
        return listener

    def _accept(self, listener: socket.socket) -> None:
        while True:
            in_background(functools.partial(self._serve, listener.accept()[0]))

    def _serve(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError, ValueError):  # The client may go at any moment.
            client.sendall(json.dumps(self._run(client)).encode() + b"\n")

    def _run(self, client: socket.socket) -> dict[str, object]:
        streams = array.array("i")
        try:
            for _, _, data in client.recvmsg(1, socket.CMSG_SPACE(3 * streams.itemsize))[1]:
                streams.frombytes(data)
            with client.makefile("rb") as lines:
                request = json.loads(lines.readline())
            if self.environment is None:
                return {"code": NOT_RUN, "message": "The job is still fetching its code. Try again shortly."}
            process = self._start(request, list(streams), self.environment)
        except Stopped:
            return {"code": NOT_RUN, "message": "The job is ending, so nothing was started."}
        except Failure as failure:
            return {"code": failure.exit_code, "message": failure.summary}
        finally:
            for stream in streams:
                os.close(stream)
        in_background(functools.partial(_hang_up_with, client, process))
        code = self._processes.wait(process, in_log=False)
        return {"code": code, "message": JOB_ENDED if self._closed and code == KILLED else None}

    def _start(
        self, request: dict[str, Any], streams: list[int], inherited: Mapping[str, str]
    ) -> subprocess.Popen[bytes]:
        # A history file could be saved with the outputs, with any secret that was typed.
        environment = {**inherited, GUEST: "1", "HISTFILE": ""}
        options: dict[str, Any] = dict(zip(("stdin", "stdout", "stderr"), streams))
        if "terminal" in request:
            environment["TERM"] = request["terminal"]
            options["preexec_fn"] = functools.partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0)
        command = request["command"] or [shutil.which("bash", path=environment.get("PATH")) or "/bin/sh"]
        with self._lock:
            if self._closed:
                raise Stopped
            process = self._processes.start_guest(command, environment, self._folder, options)
        log("gpubatch exec entered the job")
        return process


def _hang_up_with(client: socket.socket, process: subprocess.Popen[bytes]) -> None:
    """The client sends nothing more, so this read ends when the client does."""
    with contextlib.suppress(OSError):
        client.recv(1)
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGHUP)
