"""What the API makes of the metrics and the summary that a runner writes."""

import json

import pytest

from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.job.metrics import MAX_POINTS, parse_metrics, parse_summary
from gpubatch.runner.base.report import Report
from gpubatch.runner.monitoring.idle import idle_failure
from gpubatch.services.queries.jobs import list_jobs
from gpubatch.services.queries.metrics import metrics
from tests.support.fakes.batch import Attempt
from tests.support.fakes.world import World


def running(**fields):
    world = World()
    world.apply(**fields)
    world.batch.script.append(Attempt(work=100_000))
    job = world.submit()
    world.run(60, watchdog=False)
    assert world.record(job).status == "RUNNING"
    return world, world.record(job)


def summarise(world, job, **fields):
    own = {"format": 1, "batch_job_id": job.batch_job_id, "attempt": 1, "at": world.clock.time}
    world.storage.place(world.stack.summary(job.id), json.dumps(own | fields).encode())


def pace(eta, measured=120):
    return {"done": 3, "total": 10, "eta_seconds": eta, "measured_seconds": measured}


def test_a_running_job_shows_its_time_left_and_projected_cost_with_no_write_to_its_record():
    world, job = running(timeout="2h")
    summarise(world, job, progress=pace(3610), last_metrics={"loss": "NaN", "acc": 0.5})
    world.run(10, watchdog=False)

    shown = world.shown(job)

    assert (shown.progress.done, shown.progress.total, shown.progress.eta_seconds) == (3, 10, 3600)
    assert shown.progress.projected_usd == pytest.approx(shown.cost.spent_usd + shown.cost.hourly_usd)
    assert (shown.last_metrics, shown.warnings) == ({"loss": "NaN", "acc": 0.5}, [])
    assert world.record(job).version == job.version


@pytest.mark.parametrize(
    ("eta", "measured", "warned"), [(7300, 120, True), (7300, 5, False), (7000, 120, False)]
)
def test_it_is_warned_once_its_pace_is_known_to_miss_the_timeout(eta, measured, warned):
    world, job = running(timeout="2h")
    summarise(world, job, progress=pace(eta, measured))

    assert any("timeout of 2h" in warning for warning in world.shown(job).warnings) is warned


@pytest.mark.parametrize(
    ("fields", "current"),
    [({}, True), ({"attempt": 2}, False), ({"batch_job_id": "x"}, False), ({"at": 5}, False)],
)
def test_only_the_present_attempt_can_say_that_the_gpu_is_idle_or_how_long_is_left(fields, current):
    world, job = running()
    summarise(world, job, progress=pace(5), idle_since=world.clock.time - 900, **fields)

    shown = world.shown(job)

    assert any("idle since" in warning for warning in shown.warnings) is current
    assert (shown.progress.done, shown.progress.eta_seconds is not None) == (3, current)


def test_a_job_that_left_no_report_keeps_its_last_summary_and_is_listed_with_no_read():
    world, job = running()
    summarise(world, job, progress=pace(5), last_metrics={"loss": 0.25})
    world.cancel(job)
    world.run(200)
    reads = world.calls["s3:GetObject"]

    [shown] = list_jobs(world.backend(), {}, 10, None).jobs

    assert (shown.status, shown.last_metrics) == ("CANCELLED", {"loss": 0.25})
    assert (shown.progress.done, shown.progress.eta_seconds) == (3, None)
    assert world.calls["s3:GetObject"] == reads


@pytest.mark.parametrize(("eta", "timeout"), [(None, "20m"), (5, "20m"), (5400, "2h5m"), (10**8, "1440h")])
def test_the_fix_for_a_timeout_is_long_enough_for_the_jobs_pace(eta, timeout):
    world, job = running(timeout="10m")
    summarise(world, job, progress=pace(eta))
    world.run(700)

    assert f"--timeout {timeout}\n" in world.shown(job).diagnosis.fix + "\n"


def test_a_job_has_no_series_until_it_writes_some():
    world, job = running()
    assert metrics(world.backend(), job).series == {}

    world.storage.place(
        world.stack.metrics(job.id), b'{"series": {"loss": [[1, 0.5], [2, NaN], [3, -1e999]]}}'
    )

    assert metrics(world.backend(), job).series == {"loss": [(1, 0.5), (2, "NaN"), (3, "-Infinity")]}


JUNK = [
    "null",
    "true",
    '"x"',
    "[]",
    "{}",
    "[[]]",
    "-1",
    "1e999",
    "NaN",
    "9" * 400,
    '"\\ud800"',
    "[" * 5000,
    "\xff",
]


@pytest.mark.parametrize("junk", JUNK, ids=lambda junk: ascii(junk[:10]))
def test_whatever_a_job_writes_gives_plain_json(junk):
    places = [
        "@",
        '{"series": @, "progress": @, "last_metrics": @, "warnings": @, "at": @, "idle_since": @, "attempt": @}',
        '{"series": {"a": @}, "progress": {"done": @, "total": @}, "last_metrics": {"a": @}, "warnings": [@]}',
        '{"series": {"a": [[@, 1], [1, @], @]}, "progress": {"done": 1, "total": 2, "eta_seconds": @}}',
    ]
    for place in places:
        content = place.replace("@", junk).encode("latin-1")
        for parsed in parse_metrics(content), parse_summary(content):
            json.dumps(parsed.model_dump(), allow_nan=False, ensure_ascii=False).encode()


def test_too_many_series_and_points_are_cut_and_a_name_holds_no_control_character():
    series = {"\x1b[2J": [[1, 1]], "long": [[n, n] for n in range(5000)]} | {
        f"m{n}": [[1, 1]] for n in range(99)
    }

    parsed = parse_metrics(json.dumps({"series": series}).encode()).series

    assert (len(parsed), len(parsed["long"]), parsed["long"][-1]) == (54, MAX_POINTS, (4999, 4999))
    assert "\x1b[2J" not in parsed


@pytest.mark.parametrize(
    ("fields", "field", "fix"),
    [
        ({"metrics": {"loss": "loss [0-9.]+"}}, "metrics.loss", "needs a group"),
        ({"metrics": {"loss": "(train|val) (.+)"}}, "metrics.loss", "(?:...)"),
        ({"metrics": {"loss": "loss ([0-9.])+"}}, "metrics.loss", "inside the group"),
        ({"idle_timeout": "30m"}, "idle_timeout", "stop_if_idle"),
        ({"metrics": {"loss": "loss ([0-9"}}, "metrics.loss", "not a regular expression"),
        ({"metrics": {"loss": "(a{99999999999})"}}, "metrics.loss", "not a regular expression"),
        ({"metrics": {"loss": "\bloss (.+)"}}, "metrics.loss", "single quotes"),
        ({"metrics": {"gpu_percent": "(.)"}}, "metrics.gpu_percent", "another name"),
        ({"metrics": {"loss": "(.)"}, "runner": False}, "metrics", "needs the runner"),
        ({"stop_if_idle": 30}, "stop_if_idle", "30m"),
        ({"stop_if_idle": "30m", "gpu": 0}, "stop_if_idle", "remove it"),
        (
            {"stop_if_idle": "30m", "sidecars": [{"name": "s", "image": "a", "gpu": 1}]},
            "stop_if_idle",
            "sidecar",
        ),
    ],
)
def test_a_bad_workload_is_told_the_field_and_the_fix(fields, field, fix):
    with pytest.raises(Invalid) as raised:
        World().apply(**fields)

    [error] = raised.value.errors
    assert (error.field, fix in error.message) == (field, True)


def test_a_job_that_was_stopped_for_idleness_ends_for_good_with_its_last_metrics():
    world, job = running(stop_if_idle="30m", grow={"memory": "64GB"}, metrics={"loss": "loss (.+)"})
    manifest = world.manifest(job)
    report = Report(attempt=1)
    report.fail(idle_failure(manifest["stop_if_idle"], 1))
    report.summary = {"last_metrics": {"loss": 2}}
    world.batch.script.append(Attempt(exit_code=1))
    second = world.submit()
    world.run(200, events=False, watchdog=False)
    world.storage.place(world.stack.report(second.id, second.batch_job_id), report.encode())
    world.run(300)

    shown = world.shown(second)

    assert (shown.status, shown.diagnosis.code, len(shown.attempts)) == ("FAILED", "gpu_idle", 1)
    assert ("idle for 30 min" in shown.reason, shown.last_metrics) == (True, {"loss": 2})
    assert manifest["metrics"]["patterns"] == {"loss": "loss (.+)"}
