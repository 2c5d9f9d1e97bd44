"""Fits `resume_args` to the checkpoint that was restored."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from typing import Mapping, Sequence

from . import names
from .checkpoint_index import Entry


class NothingToResume(Exception):
    """The arguments name a file that the checkpoint lacks."""


def fit(arguments: Sequence[str], files: Mapping[str, Entry], spellings: Sequence[str]) -> list[str]:
    """A `*` in a path in the checkpoint folder picks the newest match. `spellings` are the folder's prefixes."""
    saved_at: dict[str, int] = {"": 0}
    for name, entry in files.items():
        for path in names.prefixes(name):
            saved_at[path] = max(saved_at.get(path, 0), entry.mtime_ns or 0)
    fitted, found, missing = [], False, []
    for argument in arguments:
        value = argument.split("=", 1)[-1]
        # Where the folder is the working directory, a plain word can't be told from a path.
        folder = next((one for one in spellings if value.startswith(one) and (one or "*" in value)), None)
        if folder is not None:
            wanted = value[len(folder) :].rstrip("/")
            matches = [path for path in saved_at if _matches(path, wanted) and not _is_draft(path, wanted)]
            if matches and "*" in wanted:
                newest = max(matches, key=lambda path: (saved_at[path], len(path), path))
                argument = argument[: -len(value)] + os.path.join(folder, newest)
            elif "*" in wanted:
                raise NothingToResume(value)
            found = found or bool(matches)
            missing += [] if matches else [value]
        fitted.append(argument)
    if missing and not found:  # Beside a path that is there, one that is not may be for the script to write.
        raise NothingToResume(missing[0])
    return fitted


def _matches(path: str, wanted: str) -> bool:
    if "*" not in wanted:
        return path == wanted
    # Only `*` is special, since Lightning and others put brackets in names.
    pattern = wanted.replace("[", "[[]").replace("?", "[?]")
    return bool(path) and path.count("/") == wanted.count("/") and fnmatchcase(path, pattern)


def _is_draft(path: str, wanted: str) -> bool:
    return bool(names.draft_of(path)) and not names.draft_of(wanted)
