"""`index.json`, which names the blobs that make a checkpoint. A job can write it, so it is checked when read."""

from __future__ import annotations

import json
from typing import Any, Mapping, NamedTuple, Sequence

from ..base.folders import is_plain_relative


class Entry(NamedTuple):
    key: str
    size: int
    mtime_ns: int | None = None
    mode: int | None = None
    digest: str | None = None
    open: bool = False  # The file was saved while it was open, as a log is.
    in_workdir: bool = False  # It is an output that `keep` took from the working directory.


class Progress(NamedTuple):
    """How far `for_each_input` has come. Files are named by their paths below the input."""

    input: str = ""  # Tells this job's input from any other.
    done: Sequence[str] = ()
    last: Sequence[str] = ()  # Those that failed, in the order in which to try them after all others.

    @property
    def made(self) -> Progress | None:
        return self if self.done or self.last else None


class Index(NamedTuple):
    files: Mapping[str, Entry] = {}
    links: Mapping[str, str] = {}  # From a link to the folder that it leads to.
    outputs: Mapping[str, Entry] = {}  # The few outputs that a resumed job needs on disk.
    output_uri: str | None = None
    output_count: int = 0
    removed: Sequence[str] = ()  # Files that came with the code or from `setup`, and that the script deleted.
    progress: Progress | None = None

    @property
    def keys(self) -> set[str]:
        return {entry.key for entry in (*self.files.values(), *self.outputs.values())}

    def encode(self) -> bytes:
        document = {
            "format": 1,
            **self._asdict(),
            "files": _plain(self.files),
            "outputs": _plain(self.outputs),
            "progress": self.progress and self.progress._asdict(),
        }
        return json.dumps(document, sort_keys=True).encode()

    @classmethod
    def parse(cls, data: bytes) -> Index:
        """Raises ValueError. Earlier releases wrote only `files`."""
        document = json.loads(data)
        if not (isinstance(document, dict) and document.get("format") == 1):
            raise ValueError("its index is not of format 1.")
        links, count = document.get("links", {}), document.get("output_count", 0)
        if not (isinstance(links, dict) and isinstance(count, int)):
            raise ValueError("its index is not of format 1.")
        for name, target in links.items():
            if not (
                is_plain_relative(name)
                and isinstance(target, str)
                and (target == "." or is_plain_relative(target))
            ):
                raise ValueError(f"its index has a bad link, {name}.")
        removed = document.get("removed", [])
        if not (
            isinstance(removed, list) and all(isinstance(n, str) and is_plain_relative(n) for n in removed)
        ):
            raise ValueError("its index has a bad list of removed files.")
        files, outputs = _entries(document.get("files")), _entries(document.get("outputs", {}))
        output_uri = str(document.get("output_uri") or "") or None
        return cls(
            files, links, outputs, output_uri, count, tuple(removed), _progress(document.get("progress"))
        )


_TYPES = {
    "key": str,
    "size": int,
    "mtime_ns": int,
    "mode": int,
    "digest": str,
    "open": bool,
    "in_workdir": bool,
}


def _plain(entries: Mapping[str, Entry]) -> dict[str, dict[str, Any]]:
    return {name: entry._asdict() for name, entry in entries.items()}


def _entries(found: Any) -> dict[str, Entry]:
    if not isinstance(found, dict):
        raise ValueError("its index is not of format 1.")
    entries = {}
    for name, entry in found.items():
        fields = (
            {key: entry[key] for key in _TYPES if entry.get(key) is not None}
            if isinstance(entry, dict)
            else {}
        )
        typed = all(isinstance(value, _TYPES[key]) for key, value in fields.items())
        if not (is_plain_relative(name) and typed and {"key", "size"} <= fields.keys()):
            raise ValueError(f"its index has a bad entry, {name}.")
        entries[name] = Entry(**fields)
    return entries


def _progress(found: Any) -> Progress | None:
    if found is None:
        return None
    lists = [found.get("done"), found.get("last")] if isinstance(found, dict) else [None]
    if not all(isinstance(names, list) and all(isinstance(name, str) for name in names) for names in lists):
        raise ValueError("its index has a bad list of input files.")
    return Progress(str(found.get("input")), tuple(found["done"]), tuple(found["last"]))
