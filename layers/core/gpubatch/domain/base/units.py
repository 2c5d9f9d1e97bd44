"""Sizes and durations, as people write them."""

import math
import re
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

DAY = 86400

# Memory is sold in powers of two, so GB means GiB here, as it does on a data sheet.
_MIB_IN = {"m": 1, "g": 1024, "t": 1024 * 1024}
_SIZE = re.compile(r"(\d{1,9}(?:\.\d{1,6})?) *([mgt])(?:i?b?)", re.ASCII)
_SECONDS_IN = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], DAY),
}
_SPAN = re.compile(r"(\d{1,9}(?:\.\d{1,6})?) *([a-z]+) *", re.ASCII)
_BARE_NUMBER = re.compile(r"\d{1,9}(\.\d+)?", re.ASCII)


def _plain(value: object) -> str:
    return " ".join(str(value).split()).lower()[:64]


def parse_size(value: object) -> int:
    """`16G`, `16 GiB` or `512mb`, in MiB."""
    text = _plain(value)
    if _BARE_NUMBER.fullmatch(text):
        raise ValueError(f"needs a unit: write {text}GB or {text}MB")
    match = _SIZE.fullmatch(text)
    if not match or not Decimal(match[1]):
        raise ValueError("must be a size above zero, in MB, GB or TB, such as 16GB or 512MB")
    return math.ceil(Decimal(match[1]) * _MIB_IN[match[2]])


def format_size(mib: int) -> str:
    return f"{mib // 1024}GiB" if mib % 1024 == 0 else f"{mib}MiB"


def parse_duration(value: object) -> int:
    """`90m`, `1h30m` or `2 hours`, in seconds."""
    text = _plain(value)
    if _BARE_NUMBER.fullmatch(text):
        raise ValueError(f"needs a unit: write {text}s, {text}m or {text}h")
    spans = _SPAN.findall(text)
    if not spans or _SPAN.sub("", text) or any(unit not in _SECONDS_IN for _, unit in spans):
        raise ValueError("must be a duration, such as 90s, 45m, 1h30m or 2d")
    return math.ceil(sum(Decimal(number) * _SECONDS_IN[unit] for number, unit in spans))


def format_duration(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return "".join(f"{n}{unit}" for n, unit in ((hours, "h"), (minute, "m"), (second, "s")) if n) or "0s"


def format_limit(seconds: int) -> str:
    """As `format_duration`, but in days where it is a whole number of them."""
    return format_duration(seconds) if seconds % DAY else f"{seconds // DAY}d"


# Numbers in Python, text with a unit in JSON. Users must give the unit, but our own code may pass a number.
StoredSize = Annotated[
    int,
    BeforeValidator(lambda value: value if isinstance(value, int) else parse_size(value)),
    PlainSerializer(format_size, return_type=str),
]
StoredDuration = Annotated[
    int,
    BeforeValidator(lambda value: value if isinstance(value, int) else parse_duration(value)),
    PlainSerializer(format_duration, return_type=str),
]
Size = Annotated[
    int,
    BeforeValidator(parse_size),
    PlainSerializer(format_size, return_type=str),
    WithJsonSchema({"type": "string", "examples": ["12GB", "512MB"]}),
]
Duration = Annotated[
    int,
    BeforeValidator(parse_duration),
    PlainSerializer(format_duration, return_type=str),
    WithJsonSchema({"type": "string", "examples": ["2h", "1h30m"]}),
]
