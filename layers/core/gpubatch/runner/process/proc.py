"""Reads Linux's /proc. Where there is none, as on a Mac that runs the local stack, it finds nothing."""

from __future__ import annotations

import contextlib
import os
import stat
from typing import Collection, Iterator, Mapping, NamedTuple

SHELLS = ("sh", "ash", "bash", "dash", "ksh", "zsh")
EXITING_FLAG = 0x4  # The kernel's PF_EXITING.


class Process(NamedTuple):
    pid: int
    name: str
    state: str
    parent: int
    group: int
    session: int
    exiting: bool  # Its files may be closed already, though its parent has not been told.
    ended: bool  # It is a zombie.
    wait_status: int
    started: int  # With the pid, which is reused, it tells one process from another.


class Handle(NamedTuple):
    """One way in which a process can write to a file."""

    path: str
    status: os.stat_result
    appending: bool = False
    mapped: bool = False


def pids() -> set[int]:
    return {int(name) for name in _names_in("/proc") if name.isdigit()}


def process(pid: int) -> Process | None:
    name, _, rest = _read(f"/proc/{pid}/stat").partition("(")[2].rpartition(")")
    fields = rest.split()
    if len(fields) < 50:
        return None
    state, threads = fields[0], int(fields[17])
    ended = state in "ZX" and threads <= 1
    exiting = not ended and bool(int(fields[6]) & EXITING_FLAG)
    parent, group, session = map(int, fields[1:4])
    return Process(pid, name, state, parent, group, session, exiting, ended, int(fields[49]), int(fields[19]))


def with_descendants(roots: Collection[int], table: Mapping[int, Process]) -> list[int]:
    children: dict[int, list[int]] = {}
    for one in table.values():
        children.setdefault(one.parent, []).append(one.pid)
    found, seen = list(roots), set(roots)
    for pid in found:
        new = [child for child in children.get(pid, ()) if child not in seen]
        found += new
        seen.update(new)
    return found


def is_running(pid: int) -> bool:
    """Whether any of its threads has yet to stop."""
    states = (_read(f"/proc/{pid}/task/{thread}/stat") for thread in _names_in(f"/proc/{pid}/task"))
    return any(state.rpartition(") ")[2][:1] not in "TtZX" for state in states)


def catches(pid: int, number: int) -> bool:
    """Whether the process has a handler for this signal."""
    return _in_mask(pid, "SigCgt:", number)


def is_pending(pid: int, number: int) -> bool:
    """Whether this signal was sent to the process, and waits to be delivered."""
    return _in_mask(pid, "ShdPnd:", number)


def started_with(pid: int, variable: str) -> bool:
    """`variable` is NAME=value. Another user's variables can't be read."""
    return variable in _read(f"/proc/{pid}/environ").split("\0")


def program(pid: int) -> str:
    """For a script, this is its interpreter, where the process's name is the script's."""
    return os.path.basename(_link(f"/proc/{pid}/exe"))


def reads_output_of(pid: int, writer: int) -> bool:
    """Whether it has the far end of a pipe that is the writer's standard output or error."""
    pipes = {link for link in (_link(f"/proc/{writer}/fd/{fd}") for fd in (1, 2)) if link.startswith("pipe:")}
    for descriptor in _names_in(f"/proc/{pid}/fd"):
        link = f"/proc/{pid}/fd/{descriptor}"
        with contextlib.suppress(OSError):
            if _link(link) in pipes and os.lstat(link).st_mode & stat.S_IRUSR:
                return True
    return False


def open_for_writing(pid: int, prefixes: tuple[str, ...]) -> Iterator[Handle]:
    """Raises PermissionError for a process of another user."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{descriptor}"
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                path = os.readlink(link)
                # The link's own mode is the mode that the file was opened in.
                if path.startswith(prefixes) and os.lstat(link).st_mode & stat.S_IWUSR:
                    flags = _read(f"/proc/{pid}/fdinfo/{descriptor}").partition("flags:")[2].split()[:1]
                    yield Handle(path, os.stat(link), bool(flags and int(flags[0], 8) & os.O_APPEND))


def mapped_for_writing(pid: int, prefixes: tuple[str, ...]) -> Iterator[Handle]:
    """A mapping outlives its descriptor, and writes through it may move no time stamp."""
    maps = _read(f"/proc/{pid}/maps")
    for line in maps.split("\n") if any(prefix in maps for prefix in prefixes) else ():
        fields = line.split(None, 5)
        if len(fields) == 6 and fields[1][1::2] == "ws" and fields[5].startswith(prefixes):
            path = fields[5].replace("\\012", "\n")
            with contextlib.suppress(OSError):
                yield Handle(path, os.stat(path), mapped=True)


def _in_mask(pid: int, field: str, number: int) -> bool:
    mask = _read(f"/proc/{pid}/status").partition(field)[2].split()[:1]
    return bool(mask and int(mask[0], 16) >> (number - 1) & 1)


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _read(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.readall())
    except OSError:
        return ""


def _names_in(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []
