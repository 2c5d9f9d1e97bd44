"""Optional help for a script that runs as a gpubatch job.

    import gpubatch_job

    model = load_model()
    gpubatch_job.for_each_input(lambda path: write_output(path, model(path)))
    gpubatch_job.log(loss=0.3, done=10, total=100)

This one file is the whole module. The runner puts it on each job's PYTHONPATH, so it imports only the
standard library of Python 3.7. `saving/journal.py` is the runner's side of the folder that they share.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
import sys
import time
import traceback
import types
from pathlib import Path
from typing import Any, Callable, Mapping

__all__ = ["for_each_input", "log"]

_ONCE = "for_each_input can go over a job's inputs only once. Do all the steps in one function."
_CLOCK_TICK_SECONDS = 0.02
_MAX_ERROR = 300
_called = False


def log(*mappings: Mapping[str, Any], **values: Any) -> None:
    """Adds a point to each of these metrics. `done` and `total` set the job's progress.

    A value is a number, a tensor that holds one, or a dict of those. Any other is left out.
    Outside a job this does nothing.
    """
    path = os.environ.get("GPUBATCH_METRICS_FILE")
    if not path:
        return
    numbers = _numbers({name: value for one in (*mappings, values) for name, value in one.items()})
    # One write, so that the lines of several processes don't mix. A full disk is not this call's to report.
    with contextlib.suppress(OSError), open(path, "ab", buffering=0) as file:
        file.write(json.dumps(numbers).encode() + b"\n")


def _numbers(values: Mapping[Any, Any]) -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    for name, value in values.items():
        with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
            if isinstance(value, Mapping):
                numbers[str(name)] = _numbers(value)
            else:
                numbers[str(name)] = float(value.item() if hasattr(value, "item") else value)
    return numbers


def for_each_input(function: Callable[[Path], object]) -> None:
    """Calls `function` on the path of each file of the job's input. It must write that file's outputs itself.

    It goes on past a file that raises, and the job then fails with `inputs_failed`. After a lost host or a retry
    it skips the files that are done. Processes that call it at once, as under torchrun, share the files out.

    Outside a job, set GPUBATCH_INPUT to a file or a folder. If a file raises, the script then exits after the last.
    """
    files = _input_files()
    folder = os.environ.get("GPUBATCH_JOURNAL_DIR")
    if folder and os.path.isdir(folder):
        _run_in_job(function, files, Path(folder))
        return
    failed = [name for name, path in files.items() if _error_of(function, name, path)]
    if failed:
        sys.exit(f"gpubatch: {len(failed):,} of {len(files):,} input files failed: {', '.join(failed)}")


def _input_files() -> dict[str, Path]:
    """By their paths below the input, in order."""
    given = os.environ.get("GPUBATCH_INPUT")
    if not given:
        in_job = "GPUBATCH_JOB_ID" in os.environ
        fix = "Submit the job with --input." if in_job else "Set GPUBATCH_INPUT to a file or a folder."
        sys.exit(f"gpubatch: for_each_input has no input. {fix}")
    root = Path(given)
    if root.is_file():
        return {root.name: root}
    if not root.is_dir():
        sys.exit(f"gpubatch: GPUBATCH_INPUT is {given}, which is neither a file nor a folder.")
    paths = (Path(folder, name) for folder, _, names in os.walk(given) for name in names)
    return dict(sorted((path.relative_to(root).as_posix(), path) for path in paths))


def _error_of(function: Callable[[Path], object], name: str, path: Path) -> str | None:
    try:
        if isinstance(function(path), (types.CoroutineType, types.GeneratorType)):
            raise TypeError(
                "for_each_input needs a plain function. One that is async or yields is never run."
            )
    except Exception as error:
        print(f"gpubatch: {name} failed:\n{traceback.format_exc()}", end="", file=sys.stderr, flush=True)
        return f"{type(error).__name__}: {error}".rstrip(": ")[:_MAX_ERROR]
    return None


def _run_in_job(function: Callable[[Path], object], files: dict[str, Path], folder: Path) -> None:
    global _called
    ended, command = folder / "ended", json.dumps(sys.argv)
    # A second pass would find every file taken, and silently do nothing.
    if _called or (ended.exists() and ended.read_text() not in ("", command)):
        raise RuntimeError(_ONCE)
    _called = True
    earlier = json.loads((folder / "earlier.json").read_text())
    place = {name: number for number, name in enumerate(earlier["last"], 1)}
    left = sorted(files.keys() - set(earlier["done"]), key=lambda name: (place.get(name, 0), name))
    with open(folder / "journal", "ab", buffering=0) as journal:

        def note(event: str, **fields: object) -> None:
            journal.write(json.dumps({"event": event, **fields}).encode() + b"\n")

        note("start", left=len(left), at=time.time())
        known: set[str] = set()
        for name in left:
            if not _claim(folder, name):
                continue
            note("begun", name=name)
            error = _error_of(function, name, files[name])
            for path in _open_for_writing() - known:  # What was written there may still be in a buffer.
                known.add(path)
                note("open", path=path)
            if error:
                note("failed", name=name, error=error)
            else:
                note("done", name=name)
    ended.write_text(command)
    time.sleep(_CLOCK_TICK_SECONDS)  # The runner tells by their times which outputs came after the loop.


def _claim(folder: Path, name: str) -> bool:
    """Only one process gets each file."""
    try:
        (folder / hashlib.sha256(os.fsencode(name)).hexdigest()).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _open_for_writing() -> set[str]:
    """The paths that this process has open, but for its standard streams. Only Linux tells."""
    paths = set()
    with contextlib.suppress(FileNotFoundError):
        for descriptor in set(os.listdir("/proc/self/fd")) - {"0", "1", "2"}:
            link = f"/proc/self/fd/{descriptor}"
            with contextlib.suppress(OSError):  # It was closed meanwhile.
                if os.lstat(link).st_mode & stat.S_IWUSR:
                    paths.add(os.readlink(link))
    return {path for path in paths if path.startswith("/")}
