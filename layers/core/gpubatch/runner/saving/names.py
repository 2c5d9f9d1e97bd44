"""What a file's name says about it. Names are relative paths."""

from __future__ import annotations

import os
import re

TEMPORARY = (".tmp", ".temp", ".part", ".partial", ".incomplete", ".lock", "~")
_DRAFT = re.compile(r"(^|[._-])te?mp([._-]|$)|^\.?tmp\w{6,8}$")
_LOG = re.compile(r"tfevents|\.wandb$|(^|[._-])logs?(\.(txt|csv|jsonl))?$")
_SHARD = re.compile(r"shard|rank|part|-of-|distcp")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_LINES = (".csv", ".jsonl", ".log", ".ndjson", ".tsv", ".txt")


def is_log(name: str) -> bool:
    """A log is valid at any length, so it is never half-written."""
    return bool(_LOG.search(os.path.basename(name)))


def holds_lines(name: str) -> bool:
    return name.endswith(_LINES) or is_log(name)


def prefixes(name: str) -> list[str]:
    """For `a/b/c`: `a`, `a/b` and `a/b/c`."""
    parts = name.split("/")
    return ["/".join(parts[: count + 1]) for count in range(len(parts))]


def draft_of(name: str) -> str | None:
    """The outermost file or folder in this path that has a temporary name, such as `latest.tmp`."""
    for prefix in prefixes(name):
        if prefix.endswith(TEMPORARY) or _DRAFT.search(os.path.basename(prefix)):
            return prefix
    return None


def pattern(name: str) -> str:
    """The same for `step-9/model.pt` and `step-10/model.pt`."""
    return _NUMBER.sub("#", name)


def series(name: str) -> str | None:
    """What the numbered saves in one folder have in common. The shards of one save are not a series."""
    folder, last = os.path.split(name)
    return os.path.join(folder, pattern(last)) if _NUMBER.search(last) and not _SHARD.search(last) else None
