"""Shows that the histories can fail: each safeguard is taken out of a copy of the source, by exact edits."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import gpubatch.runner
from tests.runner.histories import promise
from tests.runner.histories.history import Machine

SOURCE = Path(gpubatch.runner.__file__).parent
MOST_SEEDS = 1000


class Safeguard(NamedTuple):
    name: str
    keeps: set  # Without it, one of these must be found broken.
    edits: list  # Each is a file, its text, and what takes its place.


def safeguard(name, keeps, *edits):
    return Safeguard(name, keeps if isinstance(keeps, set) else {keeps}, list(edits))


TORN = {promise.NOT_TORN, promise.REAL_STATE}
SAFEGUARDS = [
    safeguard(
        "outputs go before their checkpoint",
        promise.OUTPUTS_FIRST,
        ("saving/saver.py", "closed = moment.outputs_due(self._outputs)", "closed = set()"),
    ),
    safeguard(
        "an open file holds a checkpoint back",
        TORN,
        ("saving/readiness.py", "half_written=writing.keys() & files.keys()", "half_written=set()"),
    ),
    safeguard(
        "files are read as they were at the snapshot",
        TORN,
        ("saving/snapshot.py", "            if changed:\n", "            if False:\n"),
    ),
    safeguard(
        "old blobs are deleted after the new index",
        promise.REAL_STATE,
        (
            "saving/checkpoints.py",
            "        location = self._home.child(INDEX)\n",
            "        location = self._home.child(INDEX)\n        self._delete_all_but(index.keys)\n",
        ),
    ),
    safeguard(
        "a log never holds a checkpoint back",
        promise.PROGRESS,
        ("saving/readiness.py", "if name in files and _is_kept_open(", "if False and _is_kept_open("),
    ),
    safeguard(
        "a mapped file counts as open",
        promise.PROGRESS,
        ("saving/writers.py", "if all_mappings or pid in mappers:", "if False:"),
    ),
    safeguard(
        "the last save trusts no time stamp",
        promise.FINAL,
        ("saving/saver.py", " if trust_stamps else set(moment.outputs)", ""),
    ),
    safeguard(
        "files that are open at a signal are noted",
        TORN,
        ("saving/writers.py", "for inode, file in self.look().open.items():", "for inode, file in ():"),
    ),
    safeguard(
        "files that changed just before a death are in doubt",
        TORN,
        ("saving/open_files.py", "elif changed_at >= self.changed_after or", "elif"),
    ),
    safeguard(
        "an unfinished output replaces no whole one",
        promise.NOT_TORN,
        ("saving/destination.py", "if before and before.whole and not whole:", "if False:"),
        ("saving/destination.py", "and content.size < before.size:", "and False:"),
    ),
    safeguard(
        "an unfinished output stays off a watched prefix",
        promise.NOT_TORN,
        (
            "saving/outputs.py",
            '"tfevents" in name if self.destination.shared',
            "True if self.destination.shared",
        ),
    ),
    safeguard(
        "a retry copies the earlier outputs",
        promise.FINAL,
        ("saving/destination.py", "self._copy_from(source)", "pass"),
    ),
    safeguard(
        "an output that is added to travels in the checkpoint",
        promise.FINAL,
        ("saving/capture.py", "for name in small | closed if", "for name in closed if"),
    ),
    safeguard(
        "a half-written file in `checkpoint_dir` is not kept",
        promise.NOT_TORN,
        ("saving/outputs.py", "if self.is_in_checkpoint(name, file) and", "if False and"),
    ),
    safeguard(
        "shipped files are no part of a checkpoint",
        TORN,
        (
            "saving/workdir.py",
            "self._is_work, lambda _, at: at > self._command_started_at)",
            "self._is_work)",
        ),
    ),
    safeguard(
        "processes in other sessions belong to the job",
        TORN | {promise.ALL_END},
        (
            "process/processes.py",
            "self._members = {pid: table[pid].started for pid in found}",
            "found = [pid for pid in found if table[pid].session in self._guards]",
        ),
    ),
    safeguard(
        "after `spot_signal` the container waits for its host",
        promise.RETRIED,
        ("main.py", "            self._wait_for_host_to_go()", "            pass"),
    ),
]


def without(one, folder):
    (folder / "gpubatch").mkdir()
    (folder / "gpubatch/__init__.py").touch()
    copy = shutil.copytree(SOURCE, folder / "gpubatch/runner", ignore=shutil.ignore_patterns("__pycache__"))
    for name, text, replacement in one.edits:
        source = (copy / name).read_text()
        assert source.count(text) == 1, f"{name} no longer has the text of this safeguard: {one.name}"
        (copy / name).write_text(source.replace(text, replacement))
    return folder


def first_fault(one):
    """The first seed at which the safeguard is missed, and what was broken. None if there is none."""
    # A history that hangs has to be told from one that is merely slow, and here many of them hang.
    with tempfile.TemporaryDirectory() as folder, Machine(without(one, Path(folder)), seconds=10) as machine:
        for seed in range(MOST_SEEDS):
            try:
                machine.run(seed)
            except promise.Broken as broken:
                if broken.promise in one.keeps:
                    return seed, broken.promise
    return None
