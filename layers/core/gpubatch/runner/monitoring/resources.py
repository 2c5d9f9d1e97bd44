"""Measures the job's use of CPU and memory: the container's, from its cgroup, or else its processes'."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Callable, Collection, NamedTuple

from ..base.units import MIB


class Use(NamedTuple):
    cpu_seconds: float
    memory_bytes: int


class Cgroup:
    """Docker mounts a container's own cgroup as the top of the hierarchy. Any other is shared, and is not used."""

    def __init__(self, root: str = "/") -> None:
        self._folders: dict[str, str] = {}  # By controller. Version 2 has the one name "".
        with contextlib.suppress(OSError, ValueError):
            lines = (line.split(":", 2) for line in _lines(root, "proc/self/cgroup"))
            paths = {name: path for _, names, path in lines for name in names.split(",")}
            for line in _lines(root, "proc/self/mountinfo"):
                mount, _, source = line.partition(" - ")
                (top, folder), fields = mount.split()[3:5], source.split()
                # Version 1 shows "/" only on a host. Version 2's root has no memory.current, so it fails to be read.
                names = {"cgroup2": [""], "cgroup": fields[-1].split(",") if top != "/" else []}
                for name in names.get(fields[0], []):
                    if paths.get(name) == top:
                        self._folders[name] = os.path.join(root, folder.lstrip("/"))

    def read(self) -> Use | None:
        """Memory leaves out the file cache, which the kernel gives back before it kills. /dev/shm counts."""
        with contextlib.suppress(OSError, ValueError, LookupError):
            if "memory" in self._folders:
                folder, prefix = self._folders["memory"], "total_"
                cpu = int(_lines(self._folders["cpuacct"], "cpuacct.usage")[0]) / 1e9
                used = int(_lines(folder, "memory.usage_in_bytes")[0])
            else:
                folder, prefix = self._folders[""], ""
                cpu = _table(folder, "cpu.stat")["usage_usec"] / 1e6
                used = int(_lines(folder, "memory.current")[0])
            memory = _table(folder, "memory.stat")
            return Use(cpu, max(used - memory[f"{prefix}inactive_file"] - memory[f"{prefix}active_file"], 0))
        return None


def use_of(pids: Collection[int]) -> Use | None:
    """A child that has ended counts in its parent's time."""
    rows = []
    for pid in pids:
        with contextlib.suppress(OSError, IndexError):
            rows.append(_lines(f"/proc/{pid}", "stat")[-1].rpartition(")")[2].split())
    ticks, pages = sum(int(one) for row in rows for one in row[11:15]), sum(int(row[21]) for row in rows)
    return Use(ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE")) if rows else None


def bytes_moved(pids: Collection[int]) -> int:
    """What they read and wrote, in files, on mounts and over TLS. Another user's processes don't tell."""
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError, KeyError):
            counts = _table(f"/proc/{pid}", "io")
            # A write through a mapping shows only in `write_bytes`.
            total += counts["rchar:"] + max(counts["wchar:"], counts["write_bytes:"])
    return total


class Resources:
    def __init__(self, pids: Callable[[], Collection[int]], cgroup: Cgroup) -> None:
        self._pids = pids
        self._cgroup = cgroup
        before = cgroup.read()
        self._in_cgroup = before is not None
        self._cpu_seconds, self._at = before.cpu_seconds if before else 0, time.monotonic()

    def sample(self) -> dict[str, float]:
        """The CPU is the mean since the last sample, with 100 for each busy core."""
        use, now = self._cgroup.read() if self._in_cgroup else use_of(self._pids()), time.monotonic()
        if use is None:
            return {}
        percent = 100 * max(use.cpu_seconds - self._cpu_seconds, 0) / (now - self._at)
        self._cpu_seconds, self._at = use.cpu_seconds, now
        return {"cpu_percent": percent, "memory_mib": use.memory_bytes / MIB}


def _lines(folder: str, name: str) -> list[str]:
    with open(os.path.join(folder, name), errors="replace") as file:
        return file.read().splitlines()


def _table(folder: str, name: str) -> dict[str, int]:
    return {row[0]: int(row[1]) for row in map(str.split, _lines(folder, name))}
