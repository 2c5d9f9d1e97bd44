"""A program of its own, which tries the workload's `metrics` patterns on the log.

A match holds the interpreter's lock until it ends, so none may run in the runner. It reads the patterns as one line
of JSON. Then it reads pieces of the log, each after a line with its length, and answers each with a line of JSON.
"""

from __future__ import annotations

import json
import os
import re
import signal
import sys
from typing import Pattern

CPU_SECONDS = 1.0  # For one pattern on one piece.
MAX_OVERRUNS = 3  # In a row. Then the pattern is given up.
MAX_LINE = 16 * 1024
_ESCAPES = re.compile(r"\x1b\[[0-9;:?]{0,32}[@-~]")
_BREAKS = re.compile(r"[\r\n\x08]+")
_NOT_FINITE = re.compile(r"-?\b(?:nan|inf|infinity)\b", re.IGNORECASE)
_EXPONENT = re.compile(r"[eE][-+]?\d{1,3}\b")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_WRAPPER = re.compile(r"^[\w.]+\(\[*|^['\"(\[{,;:|]+")  # As in `tensor(0.3)` and `[0.3]`.
_STAND_IN = "1.0000"


class TooSlow(Exception):
    pass


def number_in(pattern: Pattern[str], line: str, not_finite: bool) -> float | None:
    """Raises ValueError if the group holds no number."""
    found = pattern.search(line)
    if found and found.group(1):
        exponent = _EXPONENT.match(line, found.end(1))  # `([0-9.]+)` would read 1e-05 as 1.
        # What is printed while a bar is up follows its `]` at once.
        text = _WRAPPER.sub("", found.group(1).strip()).partition("]")[0]
        text = text.strip("'\"}),;:%|").rstrip(".") + (exponent.group() if exponent else "")
        return float(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)
    # A pattern of digits misses `loss nan`. If it would take a number in that word's place, the word is its value.
    for word in _NOT_FINITE.finditer(line) if not_finite else ():
        found = pattern.search(line[: word.start()] + _STAND_IN + line[word.end() :])
        if found and found.start(1) <= word.start() < found.end(1):
            return float(word.group())
    return None


class Matcher:
    def __init__(self, sources: dict[str, str]) -> None:
        self._patterns: dict[str, Pattern[str]] = {}
        self._overruns = dict.fromkeys(sources, 0)
        self._faults: list[tuple[str, str]] = []
        for name, source in sources.items():
            try:
                self._patterns[name] = re.compile(source)
            except re.error:
                self._faults.append((name, "unreadable"))

    def answer(self, piece: bytes) -> dict[str, object]:
        text = _ESCAPES.sub("", piece.decode("utf-8", "replace"))
        lines = [
            line[:MAX_LINE] for line in _BREAKS.split(text) if line and not line.startswith("gpubatch: ")
        ]
        not_finite = bool(_NOT_FINITE.search(text))
        values = {name: self._values(name, lines, not_finite) for name in list(self._patterns)}
        faults, self._faults = sorted(set(self._faults)), []
        return {"values": {name: found for name, found in values.items() if found}, "faults": faults}

    def _values(self, name: str, lines: list[str], not_finite: bool) -> list[float]:
        pattern, values = self._patterns[name], []
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
            for line in lines if not_finite else filter(pattern.search, lines):
                try:
                    value = number_in(pattern, line, not_finite)
                except ValueError:
                    self._faults.append((name, "no_number"))
                    continue
                if value is not None:
                    values.append(value)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            self._overruns[name] = 0
        except TooSlow:
            self._faults.append((name, "slow"))
            self._overruns[name] += 1
            if self._overruns[name] == MAX_OVERRUNS:
                del self._patterns[name]
                self._faults.append((name, "given_up"))
        return values


def _interrupt(*_: object) -> None:
    raise TooSlow


def main() -> None:
    os.nice(5)
    signal.signal(signal.SIGVTALRM, _interrupt)
    for number in (signal.SIGTERM, signal.SIGINT):  # It ends with its input, after the job's last line.
        signal.signal(number, signal.SIG_IGN)
    source = sys.stdin.buffer
    matcher = Matcher(json.loads(source.readline()))
    for length in source:
        print(json.dumps(matcher.answer(source.read(int(length)))), flush=True)


if __name__ == "__main__":
    main()
