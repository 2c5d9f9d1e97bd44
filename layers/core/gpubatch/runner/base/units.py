"""Sizes, and how they are written in messages."""

MIB = 1024 * 1024


def size_text(count: int) -> str:
    size, unit = (count / 1024 / MIB, "GiB") if count >= 1000 * MIB else (count / MIB, "MiB")
    return f"{round(size, 1):,g} {unit}"
