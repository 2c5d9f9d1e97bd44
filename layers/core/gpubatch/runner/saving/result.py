"""Reads result.json. Whatever is wrong with it is a warning: the job's work is done by then."""

from __future__ import annotations

import json
import math
import os
from typing import Any

from ..base.folders import FileChanged, is_inside, opened
from ..base.report import Report

RESULT = "result.json"
MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_DIGITS = 300


def read_result(folder: str, report: Report) -> Any:
    path = os.path.join(folder, RESULT)
    try:
        if not is_inside(path, folder):
            raise FileChanged
        with opened(path) as (descriptor, stamp):
            if stamp.size > MAX_BYTES:
                raise ValueError(f"it has {stamp.size:,} bytes, and the limit is {MAX_BYTES:,}")
            return _parse(os.read(descriptor, MAX_BYTES), report)
    except FileChanged:
        return None  # Most scripts write none.
    except (ValueError, OSError) as error:
        report.warn(f"The job has no result, because {RESULT} could not be used: {error}.")
    return None


def _parse(data: bytes, report: Report) -> Any:
    def finite(text: str) -> float | None:
        # Python's json module writes NaN for a loss that diverged; JSON has no such value.
        if math.isfinite(float(text)):
            return float(text)
        report.warn(f"{RESULT} holds NaN or an infinite number, which became null in the job's result.")
        return None

    def integer(text: str) -> float | None:
        return int(text) if len(text) <= MAX_DIGITS else finite(text)

    too_deep = ValueError(f"it is nested more than {MAX_DEPTH} deep")
    try:
        value = json.loads(data, parse_float=finite, parse_constant=finite, parse_int=integer)
    except RecursionError:
        raise too_deep from None
    if _deeper_than(MAX_DEPTH, value):
        raise too_deep
    return value


def _deeper_than(depth: int, value: Any) -> bool:
    if not isinstance(value, (dict, list)):
        return False
    children = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(depth - 1, child) for child in children)
