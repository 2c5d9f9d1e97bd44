"""Series keep a bounded size and their peaks, and take in whatever is written to the metrics file."""

import json
import math
import os
import random
import time
from itertools import pairwise

import pytest

from gpubatch.domain.job import metrics as api
from gpubatch.runner.monitoring import metrics_file, series
from gpubatch.runner.monitoring.metrics_file import MetricsFile
from gpubatch.runner.monitoring.series import Metrics


def shown(metrics):
    content = metrics.encode()
    stored = json.loads(content, parse_constant=pytest.fail)["series"]
    assert json.loads(api.parse_metrics(content).model_dump_json())["series"] == stored
    return {name: [value for _, value in points] for name, points in stored.items()}


def test_the_runner_and_the_api_have_the_same_limits():
    for name in ("MAX_POINTS", "MAX_OWN_SERIES", "MAX_NAME", "RESOURCE_SERIES"):
        assert getattr(series, name) == getattr(api, name)


def test_a_thousand_points_are_exact_also_across_attempts():
    values = [n % 7 / 3 for n in range(1000)]
    first, second = Metrics(pytest.fail), Metrics(pytest.fail)
    first.add({"loss": values[:400]}, 0, 400)
    second.restore(first.encode())
    second.add({"loss": values[400:]}, 400, 1000)

    assert shown(second) == {"loss": values}


@pytest.mark.parametrize("seed", range(6))
def test_a_long_run_of_many_attempts_keeps_its_peaks_its_ends_and_its_nan(seed):
    rng = random.Random(seed)
    count = rng.choice([1001, 2500, 40_000])
    values = [rng.random() for _ in range(count)]
    peaks = dict(zip(rng.sample(range(count), 5), [50.0, -50.0, math.nan, math.inf, -math.inf], strict=True))
    for at, peak in peaks.items():
        values[at] = peak
    metrics, cuts = Metrics(pytest.fail), [0, *sorted(rng.sample(range(1, count), 12)), count]

    for start, end in pairwise(cuts):
        if rng.random() < 0.5:
            stored, metrics = metrics.encode(), Metrics(pytest.fail)
            metrics.restore(stored)
        metrics.add({"x": values[start:end]}, start, end)
        assert len(shown(metrics)["x"]) <= 1000

    points = json.loads(metrics.encode())["series"]["x"]
    assert all(value == series.as_json(values[round(at) - 1]) for at, value in points)
    times = [round(at) - 1 for at, _ in points]
    assert times == sorted(set(times))
    assert {0, count - 1, *peaks} <= set(times)
    assert max(later - earlier for earlier, later in pairwise(times)) < count / 50


@pytest.mark.parametrize("name", ["done", "total"])
def test_done_or_total_is_a_series_until_the_job_has_given_both(name):
    metrics = Metrics(pytest.fail)
    metrics.add({name: [1.0, 2.0]}, 0, 1)
    assert shown(metrics) == {name: [1, 2]}

    metrics.add({"done": [3.0], "total": [9.0]}, 1, 2)
    assert (shown(metrics), metrics.progress) == ({}, {"done": 3, "total": 9})


def test_names_are_bounded_and_what_is_left_out_is_said():
    warnings = []
    metrics = Metrics(warnings.append)

    metrics.add({name: [1.0] for name in ["gpu_percent", "a\nb", "x" * 65, *map(str, range(51))]}, 0, 1)

    assert list(shown(metrics)) == list(map(str, range(50)))
    assert len(warnings) == 4


@pytest.mark.parametrize(
    "stored",
    [
        b"",
        b"[]",
        b'{"series": 3}',
        b'{"series": {"a": [[NaN, 1]], "b": [[1, {}]]}, "thinned": {"a": [9, 4]}}',
    ],
)
def test_a_damaged_object_of_an_earlier_attempt_is_no_more_than_lost(stored):
    metrics = Metrics(pytest.fail)
    metrics.restore(stored)
    metrics.add({"a": [2.0]}, 0, 1)

    assert shown(metrics) == {"a": [2]}


@pytest.fixture
def follow(tmp_path):
    """Gives the series and the warnings, after each of these writes has been read."""

    def follow(*writes):
        warnings, path = [], tmp_path / "metrics.jsonl"
        metrics = Metrics(warnings.append)
        reader = MetricsFile(str(path), metrics, warnings.append, time.time())
        for write in writes:
            if callable(write):
                write(path)
            else:
                with path.open("ab") as file:
                    file.write(write)
            reader.read()
        reader.finish(math.inf)
        return shown(metrics), warnings

    return follow


def test_lines_are_read_as_programs_really_write_them(follow):
    writes = [
        b'\xef\xbb\xbf{"a": 1, "phase": "x", "ok": true}\r\n\n{"a"',
        b': NaN}\n{"a": -inf}\n{"a": "2.5"}\n{"a": 1e999}',
    ]

    assert follow(*writes) == ({"a": [1, "NaN", "-Infinity", 2.5, "Infinity"]}, [])


@pytest.mark.parametrize(
    "junk", [b"loss 3", b"[1]", b"\xff\x00", b"[" * 9000, b'{"a": %s}' % (b"9" * 99_000)], ids=len
)
def test_a_bad_line_costs_only_itself_and_a_warning(follow, junk):
    found, [warning] = follow(b'{"a": 1}\n' + junk, b'\n{"a": 2}\n')

    assert found == {"a": [1, 2]}
    assert "GPUBATCH_METRICS_FILE" in warning


def test_a_file_that_is_written_anew_or_replaced_is_followed(follow):
    def pipe(path):
        path.unlink()
        os.mkfifo(path)

    writes = [b'{"a": 1}\n', lambda path: path.write_text('{"a": 2}\n'), pipe, os.unlink, b'{"a": 3}\n']

    assert follow(*writes) == ({"a": [1, 2, 3]}, [])


def test_a_file_that_cannot_be_read_is_passed_over(follow):
    writes = [lambda path: path.symlink_to("/proc/self/mem"), os.unlink, b'{"a": 3}\n']

    assert follow(*writes) == ({"a": [3]}, [])


def test_a_flood_is_skipped_aloud_and_its_last_line_is_read(follow):
    def flood(path):
        with path.open("wb") as file:
            file.seek(metrics_file.MAX_BEHIND_BYTES)
            file.write(b'\n{"a": 7}\n')

    found, [warning] = follow(flood)

    assert found == {"a": [7]}
    assert "skipped" in warning
