"""How transfers report their progress."""

import threading
from collections.abc import Callable

Progress = Callable[[int, int], None]  # bytes done, bytes in all


def counting(total: int, progress: Progress | None) -> Callable[[int], None]:
    """Gives a function to which any thread can report more bytes."""
    lock, done = threading.Lock(), 0

    def add(more: int) -> None:
        nonlocal done
        with lock:
            done += more
            if progress:
                progress(done, total)

    return add


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
