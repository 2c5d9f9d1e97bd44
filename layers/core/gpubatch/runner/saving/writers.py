"""Keeps track of which files the job is writing, and which it was writing when a process was cut off.

The kernel closes a dead process's files, and a half-written file then looks whole. So the runner looks at the
job's open files several times a second, and once more, with the job paused, before each signal that it sends.
"""

from __future__ import annotations

import math
import os
import signal
import threading
import time
from typing import Iterable, Mapping, NamedTuple, Sequence

from ..base.folders import CLOCK_TICK_SECONDS, File, Stamp, stamp_at
from ..base.parallel import in_background
from ..base.tuning import Tuning
from ..process import proc
from ..process.proc import Handle, Process
from ..process.processes import Processes
from .open_files import OpenFile, Unfinished, continued

DEATH_CODES = range(129, 160)  # How a shell reports a death by signal.
MAX_SHARE_OF_A_CORE = 0.05
MAX_RELISTINGS = 5


class Suspect(NamedTuple):
    """A file that was open at a signal, or whose writers ended before it was seen closed."""

    file: OpenFile
    cut_off: bool
    under_shell: bool = False
    worker: bool = False  # Its writer had a session of its own, as a launcher's workers do.
    closed_as: Stamp | None = None


class Writers:
    def __init__(self, processes: Processes, roots: Sequence[str], tuning: Tuning) -> None:
        self._processes = processes
        self._roots = roots
        self._tuning = tuning
        self._lock = threading.RLock()
        self._command = 0
        self._command_name = ""
        self._members: dict[int, Process] = {}
        self._alive_at: dict[int, float] = {}  # The last look that each process outlived.
        self._exits: list[tuple[float, float]] = []  # When each was noticed, and its process's `_alive_at`.
        self._open: dict[int, OpenFile] = {}
        self._suspects: dict[int, Suspect] = {}
        self._signals: set[int] = set()
        self._cut_off_from = math.inf  # From this time on, a writer's end may have cut its files short.
        self._changed_after = math.inf
        self._emptied_after = math.inf
        self._finished = threading.Event()
        self.command_ended = threading.Event()
        self.hidden: set[str] = set()  # The names of processes whose files can't be seen.
        self.unclean = False

    def follow(self, command: int, started_at: float) -> None:
        self._command = command
        self._alive_at[command] = started_at
        in_background(self._keep_looking)

    def look(self, *, all_mappings: bool = True) -> Unfinished:
        """Mappings are slow to read, so frequent looks read only those of processes known to have some."""
        with self._lock:
            started = time.time()
            handles, members = self._read(all_mappings)
            now_open = self._merge(handles, members, started)
            self._update_suspects(now_open, members, started)
            self._note_exits(members, started)
            self._open, self._members = now_open, members
            if self._command in members:
                self._command_name = members[self._command].name
            cut_off = {inode: one.file for inode, one in self._suspects.items() if self._is_cut_off(one)}
            return Unfinished(now_open, cut_off, self._changed_after, self._emptied_after)

    def look_before_saving(self, files: Iterable[File]) -> Unfinished:
        """`open` empties a file before any descriptor shows, and for a large file that takes seconds.

        So an empty one among `files` counts as closed only if it is seen so while the job stands still.
        """
        seen = self.look()
        if all(file.stamp.size or file.stamp.inode in seen.open for file in files):
            return seen
        with self._processes.paused() as all_stopped:
            return self.look() if all_stopped else self.look()._replace(emptied_after=0)

    def command_lives_on(self) -> bool:
        """Call after a look, before trusting it: a file that it found closed may have been closed by a death."""
        deadline = time.monotonic() + self._tuning.launcher_exit
        exiting = {pid for pid, one in self._members.items() if one.exiting}
        # A process takes seconds to let go of a GPU, and only then does its parent hear of its death.
        while exiting & self._members.keys() and time.monotonic() < deadline:
            if self.command_ended.wait(self._tuning.look):
                return False
        if self.command_ended.wait(self._tuning.shell_exit):
            return False
        command = proc.process(self._command)
        return not (command.exiting or command.ended) if command else not proc.pids()

    def note_signal(self, number: int) -> None:
        """Call with the job paused, just before the signal is sent."""
        with self._processes.paused() as all_stopped, self._lock:
            if not all_stopped:
                self._emptied_after = min(self._emptied_after, time.time() - CLOCK_TICK_SECONDS)
            for inode, file in self.look().open.items():
                self._suspects[inode] = Suspect(file, cut_off=True)
            if self.command_ended.is_set():
                return
            self.unclean = True
            self._signals.add(number)
            self._cut_off_from = min(self._cut_off_from, time.time())
            if self.hidden:
                self._changed_after = min(self._changed_after, time.time() - self._tuning.still)

    def note_exit(self, code: int) -> None:
        """Call when the command has ended, with its exit code as a shell gives it."""
        with self._lock:
            self.look()
            self.command_ended.set()
            now = time.time()
            died = code in DEATH_CODES and code - 128 not in self._signals and not self._chose_its_code()
            if died:
                self.unclean = True
                alive_at = min((alive_at for _, alive_at in self._exits), default=now)
                if self._processes.exit_codes[self._command] > 0:  # It reports a death that came earlier.
                    alive_at = min(alive_at, now - self._tuning.shell_exit)
                self._changed_after = min(self._changed_after, alive_at - CLOCK_TICK_SECONDS)
            for inode, one in list(self._suspects.items()):
                # A shell passes on its child's death by signal. torchrun exits with 1 however a worker ended.
                by_launcher = code and not one.under_shell and not self._ended_by_choice(one.file)
                if by_launcher or (died and one.file.last_seen >= self._changed_after):
                    self._suspects[inode] = one._replace(cut_off=True)
            if self.unclean:
                self._cut_off_from = min(self._cut_off_from, now)

    def kill_all(self) -> None:
        with self._processes.paused():
            self.note_signal(signal.SIGKILL)
            self._processes.kill()

    def finish(self) -> Unfinished:
        """Ends every process that is left, and returns what may be half-written."""
        if not self.unclean:
            self._let_writers_finish()
        self._finished.set()
        self.kill_all()
        seen = self.look()
        in_a_call = not all(one.exiting for one in self._members.values())
        return seen._replace(emptied_after=0) if in_a_call else seen

    def _let_writers_finish(self) -> None:
        """In `exec > >(tee log)`, tee has yet to write the last lines when its shell ends."""
        left, deadline = self.look().open, time.monotonic() + self._tuning.still
        while left and self.look().open and time.monotonic() < deadline:
            time.sleep(self._tuning.look / 5)
        with self._lock:
            for inode, was_open in left.items():  # A worker may die of its launcher's end.
                if any(self._processes.exit_codes.get(pid) for pid in was_open.writers):
                    self._suspects[inode] = Suspect(was_open, cut_off=True)

    def _keep_looking(self) -> None:
        took = 0.0
        # After a signal the script's last save and its exit come close together, so the looks do too.
        while not self._finished.wait(max(self._tuning.look, took) / (5 if self._signals else 1)):
            started = time.thread_time()
            self.look(all_mappings=False)
            took = (time.thread_time() - started) / MAX_SHARE_OF_A_CORE

    def _read(self, all_mappings: bool) -> tuple[list[tuple[int, Handle]], dict[int, Process]]:
        """The processes are listed again afterwards, since one may fork or die while its files are read."""
        mappers = {pid for file in self._open.values() if file.mapped for pid in file.writers}
        handles: list[tuple[int, Handle]] = []
        seen: set[int] = set()
        refused = set()
        # The script may have made its folder a link by now.
        prefixes = tuple(os.path.join(os.path.realpath(root), "") for root in self._roots)
        members = self._processes.workers()
        for _ in range(MAX_RELISTINGS):
            for pid in members.keys() - seen:
                seen.add(pid)
                try:
                    handles += [(pid, one) for one in proc.open_for_writing(pid, prefixes)]
                except OSError:
                    refused.add(pid)
                if all_mappings or pid in mappers:
                    handles += [(pid, one) for one in proc.mapped_for_writing(pid, prefixes)]
            members = self._processes.workers()
            if members.keys() <= seen:
                break
        self.hidden = {one.name for pid, one in members.items() if pid in refused and not one.exiting}
        return handles, members

    def _merge(
        self, handles: Sequence[tuple[int, Handle]], members: Mapping[int, Process], now: float
    ) -> dict[int, OpenFile]:
        found: dict[int, OpenFile] = {}
        for pid, handle in handles:
            stamp = Stamp.of(handle.status)
            new = OpenFile(handle.path, stamp, now, now, now, handle.status.st_ctime, appending=True)
            file = found.get(stamp.inode, new)
            found[stamp.inode] = file._replace(
                writers=file.writers | {pid},
                appending=file.appending and handle.appending,
                mapped=file.mapped or handle.mapped,
            )
        for inode, before in self._open.items():
            if inode in found:
                found[inode] = continued(before, found[inode])
            elif any(pid in members and members[pid].exiting for pid in before.writers):
                found[inode] = before._replace(last_seen=now)
        return found

    def _update_suspects(
        self, now_open: Mapping[int, OpenFile], members: Mapping[int, Process], now: float
    ) -> None:
        for inode, file in self._open.items():
            if inode not in now_open and inode not in self._suspects and not file.writers <= members.keys():
                writers = [self._members[pid] for pid in file.writers if pid in self._members]
                parents = [self._members[one.parent] for one in writers if one.parent in self._members]
                shell = any(parent.name in proc.SHELLS for parent in parents)
                worker = bool(parents) and any(one.session != self._command for one in writers)
                self._suspects[inode] = Suspect(file, cut_off=False, under_shell=shell, worker=worker)
        for inode, one in list(self._suspects.items()):
            if inode in now_open:
                file = now_open[inode]
                self._suspects[inode] = one._replace(file=file)
                if one.closed_as:  # It was opened anew.
                    del self._suspects[inode]
                continue
            stamp = stamp_at(one.file.path)
            # An exception closes a half-written file too, so only a writer that goes on for long clears it.
            old = now - one.file.last_seen > self._tuning.launcher_exit and not self.command_ended.is_set()
            harmless = not (one.cut_off or one.file.last_seen >= self._cut_off_from)
            outlived = old and (harmless or one.file.writers <= members.keys())
            if outlived or stamp is None or stamp != (one.closed_as or stamp):
                del self._suspects[inode]
            else:
                self._suspects[inode] = one._replace(closed_as=stamp)

    def _note_exits(self, members: Mapping[int, Process], now: float) -> None:
        if self._command in self._alive_at:
            # Not measured from now, since the command may have ended long before this look.
            outlived = self._alive_at[self._command] - self._tuning.shell_exit
            self._exits = [one for one in self._exits if one[0] > outlived]
        self._exits += [(now, self._alive_at.pop(pid)) for pid in self._alive_at.keys() - members.keys()]
        self._alive_at.update({pid: now for pid, one in members.items() if not one.exiting})

    def _is_cut_off(self, suspect: Suspect) -> bool:
        after_signal = suspect.file.last_seen >= self._cut_off_from
        # A launcher may be about to report its worker's death.
        in_doubt = suspect.worker and not self.command_ended.is_set()
        return suspect.cut_off or ((after_signal or in_doubt) and not self._ended_by_choice(suspect.file))

    def _chose_its_code(self) -> bool:
        """Python's `sys.exit(130)` reports no death, unless another of the job's processes has just ended."""
        exited = self._processes.exit_codes[self._command] > 0
        return exited and self._command_name.startswith("python") and len(self._exits) == 1

    def _ended_by_choice(self, file: OpenFile) -> bool:
        return all(self._processes.exit_codes.get(pid, -1) >= 0 for pid in file.writers)
