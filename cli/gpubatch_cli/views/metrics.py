"""A job's metrics and progress, in a terminal."""

import math
from collections.abc import Mapping, Sequence

from gpubatch.client.job import Job
from gpubatch.domain.base.units import format_duration
from gpubatch_cli.output import Piece, out, show_table
from gpubatch_cli.views import words

TREND_WIDTH = 30
MOST_IN_A_LINE = 4
_RESOURCES = {"gpu_percent": "GPU {:.0f}%", "cpu_percent": "CPU {:.0f}%", "memory_mib": "memory {:,.0f} MiB"}

Series = Mapping[str, Sequence[tuple[float, float]]]


def number(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.5g}"


def progress_text(job: Job) -> str:
    progress = job.progress
    if progress is None:
        return ""
    share = math.floor(100 * progress.done / progress.total)
    parts = [f"{number(float(progress.done))} of {number(float(progress.total))} ({share}%)"]
    if progress.eta_seconds is not None:
        left = progress.eta_seconds
        parts.append(f"{format_duration(left if left < 600 else round(left / 60) * 60)} left")
    if progress.projected_usd is not None:
        parts.append(f"{words.dollars(progress.projected_usd)} by the end")
    return ", ".join(parts)


def last_values(job: Job, most: int = MOST_IN_A_LINE) -> str:
    shown = [f"{name} {number(float(value))}" for name, value in job.last_metrics.items()]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def resource_use(series: Series) -> str:
    return ", ".join(text.format(series[name][-1][1]) for name, text in _RESOURCES.items() if name in series)


def show_series(series: Series) -> None:
    rows: list[list[Piece]] = []
    for name, points in series.items():
        last, finite = points[-1][1], [value for _, value in points if math.isfinite(value)]
        ends = [number(pick(finite)) if finite else words.NOTHING for pick in (min, max)]
        rows.append([name, (number(last), "bold" if math.isfinite(last) else "red"), *ends, trend(points)])
    show_table(["METRIC", "LAST", "LOWEST", "HIGHEST", "TREND"], rows, right=("LAST", "LOWEST", "HIGHEST"))


def trend(points: Sequence[tuple[float, float]]) -> str:
    """The mean of each stretch, or `!` where it has a value that is not finite."""
    marks = "▁▂▃▄▅▆▇█" if out.encoding.startswith("utf") else "_.-=*#"
    width, values = min(len(points), TREND_WIDTH), [value for _, value in points]
    stretches = [values[at * len(values) // width : (at + 1) * len(values) // width] for at in range(width)]
    # Halved, so that the difference of two huge values is still finite.
    means = [sum(value / 2 / len(stretch) for value in stretch) for stretch in stretches]
    finite = list(filter(math.isfinite, means)) or [0]
    low, span = min(finite), max(finite) - min(finite) or 1
    return "".join(
        marks[round((mean - low) / span * (len(marks) - 1))] if math.isfinite(mean) else "!" for mean in means
    )
