"""Reads a job's progress from the tqdm bars in its output. No I/O and no clock.

A job draws many bars, and few stand for its whole run. Those that don't are left out: a download's, a model's
loading, one that is drawn below another, one that starts again, as for each epoch, and a validation beside training.
"""

from __future__ import annotations

import re
from typing import NamedTuple

MAX_DRAWINGS = 200  # Of those that came in one round, the last.
MAX_DRAWING_BYTES = 2000
MAX_BARS = 100
ABANDONED_SECONDS = 600
# A loop may be left with `break`. A bar gives way to another once it has stood still for this long and this many steps.
LEFT_SECONDS, LEFT_STEPS = 15, 5
FINISHED_SECONDS = 60  # A job that goes on for longer after a bar's end was not measured by it.
CURSOR_UP = b"\x1b[A"  # It follows each drawing of an inner bar.

_COUNT = r"(\d{1,15}(?:\.\d{1,20})?)([kMGT]?)"
_BAR = re.compile(rf"[^|]*\| *{_COUNT}/{_COUNT} \[[\d:]+<[\d:?]+, *([^,\]]*)")
_SCALE = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_BYTES = re.compile(r"(B|[bB]ytes?)/s|s/i?B")
_COLOUR = re.compile(r"\x1b\[[0-9;:?]*[@-~]")
_NUMBERS = re.compile(r"[-+\d.]+(e[-+]\d+)?|\bnan\b")
_EPOCH = re.compile(r"\bepoch\W{0,3}(\d{1,9})(?: ?(?:/|of) ?(\d{1,9}))?", re.IGNORECASE)
_PREPARATION = re.compile(
    r"\b(download|upload|loading|fetching|extracting (data )?files|resolving|generating \S+ split|capturing"
    r"|sanity check|adding requests|tokeniz|casting|saving|writing model)|^(map|filter)\b",
    re.IGNORECASE,
)
_VALIDATION = re.compile(r"\W*(val|eval|test)(id\w*|uat\w*|ing)?\b(?! (loss|acc))", re.IGNORECASE)
_RATE = re.compile(rf"{_COUNT}(s/|\S*/s)")


class Bar(NamedTuple):
    name: str
    done: float
    total: float
    drawn_at: float
    patience: float = ABANDONED_SECONDS  # How long it may stand still while another is drawn.


class Bars:
    def __init__(self) -> None:
        self._bars: dict[str, Bar] = {}  # In the order that they began.
        self._repeated: set[str] = set()
        self._first_epoch = 1
        self._rest = b""
        self._last = Bar("", 0, 0, 0)  # The latest drawing, with its own counts.

    def feed(self, data: bytes, now: float) -> None:
        """The last drawing waits for the next call, as what follows it tells whether it is an inner bar."""
        pending, self._rest = self._rest + data, b""
        if data:
            end = max(pending.rfind(b"\n"), pending.rfind(b"\r")) + 1
            pending, self._rest = pending[:end], pending[end : end + MAX_DRAWING_BYTES]
        if b"%|" in pending:
            drawings = [row for row in pending.splitlines() if b"%|" in row and CURSOR_UP not in row]
            for drawing in drawings[-MAX_DRAWINGS:]:
                self._take(drawing[:MAX_DRAWING_BYTES].decode("utf-8", "replace"), now)

    def current(self, now: float) -> Bar | None:
        """The oldest that is still going, or else the one that was drawn last."""
        bars = [bar for bar in self._bars.values() if bar.name not in self._repeated]
        latest = max(reversed(bars), key=lambda one: one.drawn_at, default=None)
        if latest is None:
            return None
        unfinished = (bar for bar in bars if bar.done < bar.total and now - bar.drawn_at < ABANDONED_SECONDS)
        bar = next((bar for bar in unfinished if latest.drawn_at - bar.drawn_at < bar.patience), latest)
        return None if bar.done >= bar.total and now - bar.drawn_at > FINISHED_SECONDS else bar

    def _take(self, drawing: str, now: float) -> None:
        label, _, rest = _COLOUR.sub("", drawing).partition("%|")
        found, label = _BAR.match(rest), label.rstrip("0123456789").strip()
        if not found:
            return
        done, total = (float(found.group(at)) * _SCALE[found.group(at + 1)] for at in (1, 3))
        name = f"{_NUMBERS.sub('', label)} {total}"
        self._forget_if_renamed(Bar(name, done, total, now))
        if _BYTES.search(found.group(5)) or _PREPARATION.search(label):
            return
        epoch = _EPOCH.search(label)
        if epoch and epoch.group(2):
            number, epochs = map(int, epoch.groups())
            self._first_epoch = min(self._first_epoch, number)
            if total != epochs:  # Otherwise the bar itself counts the epochs.
                done, total = (number - self._first_epoch) * total + done, epochs * total
        elif epoch and abs(int(epoch.group(1)) - done) > 1:
            self._repeated.add(name)  # It counts the steps of one epoch, and the number of epochs is unknown.
        if name in self._bars and done < self._bars[name].done and not (epoch and epoch.group(2)):
            self._repeated.add(name)
        if _VALIDATION.match(label) and not epoch and self._has_unfinished_work():
            self._repeated.add(name)
        self._bars[name] = Bar(name, done, total, now, _patience(found.group(5)))
        if len(self._bars) > MAX_BARS:
            oldest = min(self._bars.values(), key=lambda bar: bar.drawn_at).name
            del self._bars[oldest]
            self._repeated.discard(oldest)

    def _has_unfinished_work(self) -> bool:
        """Whether a bar other than a validation's is still going, or may start again."""
        others = (bar for bar in self._bars.values() if not _VALIDATION.match(bar.name))
        return any(bar.done < bar.total or bar.name in self._repeated for bar in others)

    def _forget_if_renamed(self, bar: Bar) -> None:
        """After `set_description` a bar goes on under another label. The old one would seem to stand still."""
        last, self._last = self._last, bar
        if bar.name != last.name and bar.total == last.total > last.done and bar.done >= last.done:
            self._bars.pop(last.name, None)


def _patience(rate: str) -> float:
    """`rate` is as in `2.5it/s` or `40.1s/it`. A bar has none before its first step."""
    found = _RATE.match(rate)
    number = float(found.group(1)) * _SCALE[found.group(2)] if found else 0
    if not (found and number):
        return ABANDONED_SECONDS
    return max(LEFT_SECONDS, LEFT_STEPS * (number if found.group(3) == "s/" else 1 / number))
