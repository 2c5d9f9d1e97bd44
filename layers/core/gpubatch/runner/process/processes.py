"""Starts the job's commands, and finds, pauses, signals and ends all the processes that come from them."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from typing import Any, Iterator, Mapping, Sequence

from ..logs.relay import mark_end_of_output
from . import proc
from .guards import start_guard
from .proc import Process, with_descendants
from .start_failure import start_failure

PR_SET_CHILD_SUBREAPER = 36
GUEST = "GPUBATCH_EXEC"  # This variable is 1 in all that comes from `gpubatch exec`.
# A process that waits on a device obeys no signal, so these waits are bounded.
PAUSE_SECONDS = 1.0
KILL_SECONDS = 3.0


class Stopped(Exception):
    """The job was told to stop before this command could start."""


class Processes:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._guards: dict[int, subprocess.Popen[bytes] | None] = {}  # By process group.
        self._started: set[int] = set()
        self._members: dict[int, int] = {}  # When each started.
        self._strangers: set[int] = set()  # Those known not to be the job's, which are not read again.
        self._guest_sessions: set[int] = set()
        self._guests: set[tuple[int, int]] = set()  # Each pid, and when it started.
        self._adopting = False
        self._pauses = 0
        self._paused: list[int] = []
        self._all_stopped = False
        self.exit_codes: dict[int, int] = {}  # As subprocess gives them, for the processes seen to end.
        self.stopping = False
        self.had_guests = False

    def adopt_orphans(self) -> None:
        """A daemon then stays the runner's descendant, which is how it is known to belong to the job."""
        if sys.platform == "linux":
            with contextlib.suppress(ImportError):  # Python can be built without ctypes.
                import ctypes

                arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
                self._adopting = ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *arguments) == 0

    def start(
        self, command: Sequence[str], environment: Mapping[str, str], folder: str | None, **options: Any
    ) -> subprocess.Popen[bytes]:
        with self._lock:
            if self.stopping:
                raise Stopped
            try:
                options.setdefault("stdin", subprocess.DEVNULL)
                process = subprocess.Popen(
                    command, env=environment, cwd=folder, start_new_session=True, **options
                )
            except (OSError, ValueError) as error:
                raise start_failure(command[0], error, environment) from error
            self._started.add(process.pid)
            self._guards[process.pid] = start_guard(f"-s KILL -- -{process.pid}", own_session=True)
            return process

    def start_guest(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        folder: str | None,
        options: Mapping[str, Any],
    ) -> subprocess.Popen[bytes]:
        """A guest is what `gpubatch exec` starts. It is paused and ended with the job, but is not a worker."""
        with self._lock:
            process = self.start(command, environment, folder, **options)
            self._guest_sessions.add(process.pid)
            self.had_guests = True
            return process

    def wait(self, process: subprocess.Popen[bytes], *, in_log: bool = True) -> int:
        """The exit code as a shell gives it. What it left running (a server from `setup`) goes on."""
        code = process.wait()
        with self._lock:
            self._started.discard(process.pid)
            self.exit_codes[process.pid] = code
            if not _signal_group(process.pid, 0):
                self._forget(process.pid)
        if in_log:
            mark_end_of_output()
        return 128 - code if code < 0 else code

    def refuse_new(self) -> None:
        with self._lock:
            self.stopping = True

    def members(self) -> dict[int, Process]:
        """The job's processes that have not ended, in whichever session they are, parents first."""
        with self._lock:
            pids = proc.pids()
            self._strangers &= pids
            table = {one.pid: one for one in map(proc.process, sorted(pids - self._strangers)) if one}
            found = with_descendants([pid for pid, one in table.items() if self._is_member(one)], table)
            self._members = {pid: table[pid].started for pid in found}
            others = {pid: one for pid, one in table.items() if pid not in self._members}
            known = [pid for pid, one in others.items() if not one.parent or one.parent in self._strangers]
            self._strangers.update(with_descendants(known, others))
            for pid in found:
                if table[pid].ended:
                    self._note_end(table[pid])
            return {pid: table[pid] for pid in found if not table[pid].ended}

    def workers(self) -> dict[int, Process]:
        """The members that are not guests. No save waits for a file that someone has open in an editor."""
        with self._lock:
            members = self.members()
            if not self.had_guests:
                return members
            self._guest_sessions &= {one.session for one in members.values()}  # Their numbers are used again.
            # The variable finds a daemon that left its session. It can't be read once that is exiting.
            guests = [
                pid
                for pid, one in members.items()
                if (pid, one.started) in self._guests
                or one.session in self._guest_sessions
                or proc.started_with(pid, f"{GUEST}=1")
            ]
            self._guests = {(pid, members[pid].started) for pid in with_descendants(guests, members)}
            return {pid: one for pid, one in members.items() if (pid, one.started) not in self._guests}

    def reap(self) -> None:
        """Adopted processes would otherwise stay zombies, which scripts take to be alive."""
        if self._adopting:
            with contextlib.suppress(ChildProcessError):
                if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    self.members()

    @contextlib.contextmanager
    def paused(self) -> Iterator[bool]:
        """Holds every process of the job still. Several threads may ask at once.

        It gives False if a process has yet to stop, because it is in a long system call.
        """
        with self._lock:
            self._pauses += 1
            if self._pauses == 1:
                self._all_stopped = self._pause()
        try:
            yield self._all_stopped
        finally:
            with self._lock:
                self._pauses -= 1
                # Children go on first, so that a parent never finds its child stopped.
                while self._paused and not self._pauses:
                    _signal(self._paused.pop(), signal.SIGCONT)

    def send(self, number: int) -> None:
        """To the process group of each command."""
        with self._lock:
            for group in self._guards:
                _signal_group(group, number)

    def send_where_unhandled(self, number: int) -> None:
        """To the processes that `send` misses, such as torchrun's workers, if they have no handler for it."""
        with self._lock:
            for one in self.members().values():
                if one.group not in self._guards and not proc.catches(one.pid, number):
                    _signal(one.pid, number)

    def send_to_orphans(self, number: int) -> None:
        """To the groups that `send` misses, if they have no launcher left to pass the signal on."""
        with self._lock:
            members = self.members()
            for group in {
                one.group for one in members.values() if one.parent not in members
            } - self._guards.keys():
                _signal_group(group, number)

    def send_to_handlers(self, command: int, number: int) -> None:
        """A shell or a launcher around the script would die of a signal that only the script expects."""
        with self._lock:
            members = self.members()
            family = with_descendants([pid for pid in members if members[pid].session == command], members)
            handlers = [pid for pid in family if proc.catches(pid, number)]
            for pid in handlers:
                _signal(pid, number)
            if not handlers:
                _signal_group(command, number)

    def kill(self) -> None:
        """Returns once they are gone, so that none can write any more."""
        deadline = time.monotonic() + KILL_SECONDS
        with self._lock:
            members = self.members()
            for group in list(self._guards):
                _signal_group(group, signal.SIGKILL)
                self._forget(group)
            while members:
                for pid in members:
                    _signal(pid, signal.SIGKILL)
                if time.monotonic() > deadline:
                    return
                time.sleep(0.002)
                members = self.members()

    def _is_member(self, one: Process) -> bool:
        if self._members.get(one.pid) == one.started or one.session in self._guards:
            return True
        # The runner's own helpers, such as nvidia-smi, stay in its session.
        adopted = self._adopting and one.parent == os.getpid() and one.session != os.getsid(0)
        return adopted and not any(guard and guard.pid == one.pid for guard in self._guards.values())

    def _note_end(self, one: Process) -> None:
        status = one.wait_status
        self.exit_codes[one.pid] = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        if one.parent == os.getpid() and one.pid not in self._started:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(one.pid, os.WNOHANG)

    def _pause(self) -> bool:
        deadline = time.monotonic() + PAUSE_SECONDS
        seen: set[int] = set()
        settled = False
        while True:
            # A process may fork just before it stops, so the list is read again once all have stopped.
            new = [one for one in self.members().values() if one.pid not in seen]
            if settled and not new:
                return True
            seen.update(one.pid for one in new)
            # One that the job itself has stopped must stay so afterwards.
            self._paused += [one.pid for one in new if one.state != "T" and _signal(one.pid, signal.SIGSTOP)]
            settled = not any(map(proc.is_running, self._paused))
            if time.monotonic() > deadline:
                return settled
            if not settled:
                time.sleep(0.001)

    def _forget(self, group: int) -> None:
        guard = self._guards.pop(group, None)
        if guard:
            guard.kill()
            guard.communicate()


def _signal(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _signal_group(group: int, number: int) -> bool:
    return _signal(-group, number)
