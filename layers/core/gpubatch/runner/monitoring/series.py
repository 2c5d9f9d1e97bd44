"""A job's series of points, in a bounded size however long it runs. No I/O and no clock."""

from __future__ import annotations

import contextlib
import json
import math
import threading
from itertools import chain
from typing import Any, Callable, Mapping, Sequence, Tuple

MAX_POINTS = 1000
MAX_OWN_SERIES = 50
MAX_NAME = 64
RESOURCE_SERIES = ("gpu_percent", "gpu_memory_mib", "cpu_percent", "memory_mib")
PROGRESS_NAMES = ("done", "total")
_SET_ASIDE = 7  # For the first point, the last, and what the open stretch keeps.
_MAX_OPEN = 512

Point = Tuple[float, float]


def as_json(value: float) -> float | str:
    """JSON has no NaN or infinity, so these become the words "NaN", "Infinity" and "-Infinity"."""
    return value if math.isfinite(value) else json.dumps(value)


def extremes(points: list[Point]) -> list[Point]:
    """The lowest, the highest, and one of each kind that is not finite, in their order."""
    finite = {value: at for at, (_, value) in enumerate(points) if math.isfinite(value)}
    kept = {repr(value): at for at, (_, value) in enumerate(points) if not math.isfinite(value)}
    if finite:
        kept.update(lowest=finite[min(finite)], highest=finite[max(finite)])
    return [points[at] for at in sorted(set(kept.values()))]


class Series:
    """Each stretch stands for `stride` points, and keeps their extremes. When they are too many, pairs merge."""

    def __init__(self) -> None:
        self.count = 0
        self.stride = 1
        self.last: Point = (0, 0)
        self._first: Point = (0, 0)
        self._stretches: list[list[Point]] = []
        self._size = 0
        self._open: list[Point] = []
        self._open_count = 0
        self._texts: list[str] = []  # Of the stretches, since writing numbers is most of the work.

    @classmethod
    def restored(cls, points: list[Point], count: int, stride: int) -> Series:
        series = cls()
        if stride > 1 and len(points) < count:
            size = math.ceil(len(points) / max(count // stride, 1))
            series._stretches = [points[at : at + size] for at in range(0, len(points), size)]
            series.count, series.stride, series._size = count, stride, len(points)
            series._first, series.last = points[0], points[-1]
            series._shrink()
        else:
            for point in points:
                series.add(*point)
        return series

    def add(self, at: float, value: float) -> None:
        self.last = (max(at, self.last[0]), value)  # A clock may be set back.
        if not self.count:
            self._first = self.last
        self.count += 1
        self._open.append(self.last)
        self._open_count += 1
        if self._open_count >= self.stride:
            self._stretches.append(extremes(self._open))
            self._size += len(self._stretches[-1])
            self._open, self._open_count = [], 0
            self._shrink()
        elif len(self._open) >= _MAX_OPEN:
            self._open = extremes(self._open)

    def text(self) -> str:
        self._texts += map(_text, self._stretches[len(self._texts) :])
        head = [] if self._stretches[0][0] is self._first else [self._first]
        tail = extremes(self._open)
        if (tail or self._stretches[-1])[-1] is not self.last:
            tail.append(self.last)
        return f"[{','.join(filter(None, [_text(head), *self._texts, _text(tail)]))}]"

    def _shrink(self) -> None:
        while self._size > MAX_POINTS - (_SET_ASIDE if self.stride > 1 else 0):
            old = self._stretches
            self._stretches = [extremes(list(chain(*old[at : at + 2]))) for at in range(0, len(old), 2)]
            self._size, self._texts = sum(map(len, self._stretches)), []
            self.stride *= 2


def _text(points: list[Point]) -> str:
    return json.dumps([(round(at, 3), as_json(value)) for at, value in points], separators=(",", ":"))[1:-1]


class Metrics:
    """All of a job's series. Several threads add to them."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._lock = threading.Lock()
        self._own: dict[str, Series] = {}
        self._resources: dict[str, Series] = {}
        self.progress: dict[str, float] = {}  # `done` and `total`, as the job last gave them.
        self.version = 0

    def add(self, values: Mapping[str, Sequence[float]], since: float, until: float) -> None:
        """The job's own. They came between these times, and are spread evenly there."""
        with self._lock:
            self.progress.update({name: values[name][-1] for name in PROGRESS_NAMES if name in values})
            if len(self.progress) == len(PROGRESS_NAMES):  # Either one alone is a series like any other.
                values = {name: numbers for name, numbers in values.items() if name not in PROGRESS_NAMES}
                for name in self._own.keys() & PROGRESS_NAMES:
                    del self._own[name]
                    self.version += 1
            for name, numbers in values.items():
                if name in self._own or self._admits(name):
                    series, step = self._own.setdefault(name, Series()), (until - since) / len(numbers)
                    for place, number in enumerate(numbers, 1):
                        series.add(since + step * place, number)
                    self.version += 1

    def add_resources(self, values: Mapping[str, float], at: float) -> None:
        with self._lock:
            for name, value in values.items():
                self._resources.setdefault(name, Series()).add(at, round(value, 1))
                self.version += 1

    def last_values(self) -> dict[str, float | str]:
        with self._lock:
            return {name: as_json(series.last[1]) for name, series in self._own.items()}

    def encode(self) -> bytes:
        with self._lock:
            every = {**self._own, **self._resources}
            texts = ",".join(f"{json.dumps(name)}:{series.text()}" for name, series in every.items())
            thinned = {name: [one.count, one.stride] for name, one in every.items() if one.stride > 1}
        return f'{{"format":1,"series":{{{texts}}},"thinned":{json.dumps(thinned)}}}'.encode()

    def restore(self, content: bytes) -> None:
        """From an earlier attempt. The job may have written there too, so a series that is wrong is left out."""
        wrong = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
        with self._lock, contextlib.suppress(*wrong):
            document = json.loads(content)
            for name, points in document["series"].items():
                with contextlib.suppress(*wrong):
                    count, stride = map(int, document.get("thinned", {}).get(name, (0, 1)))
                    series = Series.restored(_points(points), count, stride)
                    if series.count and name in RESOURCE_SERIES:
                        self._resources[name] = series
                    elif series.count and self._admits(name):
                        self._own[name] = series

    def _admits(self, name: str) -> bool:
        if name in RESOURCE_SERIES:
            self._warn(
                f"The metric {name} was left out, because the runner measures it. Give yours another name."
            )
        elif not (0 < len(name) <= MAX_NAME and name.isprintable()):
            self._warn(f"A metric was left out. A name must be 1 to {MAX_NAME} printable characters.")
        elif len(self._own) >= MAX_OWN_SERIES:
            self._warn(f"A job may have {MAX_OWN_SERIES} metrics. The rest were left out.")
        else:
            return True
        return False


def _points(stored: Any) -> list[Point]:
    points = [(float(at), float(value)) for at, value in stored[-MAX_POINTS:]]
    return [point for point in points if 0 <= point[0] < 2**33]
