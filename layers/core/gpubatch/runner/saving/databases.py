"""SQLite keeps its files open, but a copy of them all from one moment is as good as a closed database."""

from __future__ import annotations

import re

JOURNALS = ("-journal", "-wal", "-shm")
_JOURNAL = re.compile(f"({'|'.join(JOURNALS)})$")
_MAGIC = b"SQLite format 3\0"


def is_journal(name: str) -> bool:
    """SQLite would replay a stale one over the finished database, and undo its later changes."""
    return name.endswith(JOURNALS)


def is_database(path: str) -> bool:
    """Whether this is a database, or the journal of one. Half a copy of a database is not."""
    try:
        with open(_JOURNAL.sub("", path), "rb") as file:
            header, size = file.read(32), file.seek(0, 2)
    except OSError:
        return False
    page_bytes, pages = int.from_bytes(header[16:18], "big"), int.from_bytes(header[28:32], "big")
    return header.startswith(_MAGIC) and size >= pages * (65536 if page_bytes == 1 else page_bytes)
