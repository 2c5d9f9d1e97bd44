"""How messages spell counts, lists, quotations and commands."""

import re
import shlex
from collections.abc import Callable, Iterable

from gpubatch.domain.base.units import format_duration

# Control characters other than tab and newline, Unicode's line separators, the characters that reorder text,
# and the surrogates that stand for the bytes of a file name that is not UTF-8.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def replace_controls(text: str, replacement: Callable[[str], str]) -> str:
    """Replaces each character that could drive a terminal or disguise the text around it."""
    return _CONTROLS.sub(lambda found: replacement(found[0]), text)


def printable(text: str) -> str:
    """The text with its control characters written as Python escapes, so that it is safe to print."""
    return replace_controls(text, lambda char: ascii(char)[1:-1])


def quoted(text: str, limit: int = 600) -> str:
    """Text from AWS or from a job, as one line of at most `limit` characters and no control characters."""
    line = " ".join(replace_controls(text[: limit * 4], lambda _: " ").split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def listed(names: Iterable[str], limit: int = 6, *, conjunction: str = "and") -> str:
    """`a`, `a and b`, or `a, b, c and 4 more`."""
    unique = list(dict.fromkeys(names))
    if len(unique) > limit:
        unique = [*unique[:limit], f"{len(unique) - limit} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(unique[:-1]), *unique[-1:]]))


def counted(number: float, noun: str) -> str:
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"


def dollars(usd: float) -> str:
    return "<$0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"


def command(*words: object) -> str:
    """A line of a fix that can be pasted into a shell, whatever the names in it hold."""
    return "  " + shlex.join(str(word) for word in words)


def gpubatch(stack: str | None, *words: str) -> str:
    return command("gpubatch", *words, *(() if stack in (None, "gpubatch") else ("--stack", stack)))


def lines(*parts: str | None) -> str:
    return "\n".join(part for part in parts if part)


def span(seconds: float) -> str:
    """A duration, rounded down to whole minutes once it reaches two."""
    return format_duration(max(0, seconds) if seconds < 120 else seconds // 60 * 60)


def ago(seconds: float) -> str:
    return f"{span(seconds)} ago"
