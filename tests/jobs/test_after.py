"""The `after` trigger: one job for each success, whatever happens in between."""

import pytest

from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.base.locations import Location
from gpubatch.domain.job.pipeline import Pipeline
from gpubatch.domain.triggers.after import MAX_FOLLOWERS
from gpubatch.domain.triggers.schedules import named_schedules
from gpubatch.domain.workload.workload_rules import parse_workload
from gpubatch.services.jobs.observe import record_state_change
from gpubatch.services.jobs.pipelines import cancel_pipeline
from gpubatch.services.queries.jobs import list_jobs
from gpubatch.services.triggers.schedules import start_for_schedule
from gpubatch.services.workloads.apply import remove_workload
from gpubatch.services.workloads.preflight import preflight
from tests.support.errors import faults
from tests.support.fakes import World
from tests.support.fakes.batch import Attempt
from tests.support.fakes.network import Fault

FAIL = Attempt(exit_code=1)


def follow(world, name, leader, given=None, **fields):
    return world.apply(name, triggers=[{"after": {"workload": leader, "params": given or {}}}], **fields)


def jobs_of(world, name):
    return [record for record in world.jobs.records.values() if record.workload == name]


def pipeline_of(world, job):
    return Pipeline.of(list_jobs(world.backend(), {"pipeline": job.id}, 100, None).jobs)


def success_of(world, job):
    """Runs the job until Batch has its success, and gives that event undelivered."""
    world.run(20)
    world.clock.run_until(lambda: world.batch.jobs[world.record(job).batch_job_id].ended)
    event = world.events[-1]
    world.events.clear()
    return event


def write_output(world, job):
    world.storage.place(Location.parse(job.output_uri).child("model.pt"), b"weights")


@pytest.fixture
def chain(world):
    follow(world, "test", "train")
    follow(world, "ship", "test")
    return world


def test_a_success_hands_on_its_outputs_params_and_result_with_their_types(world):
    world.apply(params={"day": {"default": "mon"}})
    given = {
        "name": "${{ after.params.day }}-${{ after.result.eval.loss }}",
        "loss": "${{ after.result.eval.loss }}",
        "tags": ["${{ after.result.a.b }}"],
    }
    follow(
        world,
        "test",
        "train",
        given,
        params={"name": {}, "loss": {"type": "number"}, "tags": {"type": "array"}},
    )
    world.batch.script = [
        Attempt(result={"eval": {"loss": 0.5}, "a.b": "${{ after.params.day }}", "x": "y" * 9000})
    ]
    first = world.submit()
    write_output(world, first)
    world.run(120)

    [second] = map(world.shown, jobs_of(world, "test"))
    assert world.record(first).result_key
    assert second.params == {"name": "mon-0.5", "loss": 0.5, "tags": ["${{ after.params.day }}"]}
    assert (second.status, second.input_uri, second.follows) == ("SUCCEEDED", first.output_uri, first.id)
    assert (second.trigger.type, second.trigger.source) == ("schedule", "after")
    assert second.pipeline == world.shown(first).pipeline == first.id
    assert not any(record.needs_watching for record in world.jobs.records.values())


def test_labels_and_the_person_travel_down_the_chain(chain):
    first = chain.submit(labels={"order": "7"})
    chain.jobs.records[first.id] = chain.record(first).but(submitted_by="ana")
    chain.run(180)

    [last] = jobs_of(chain, "ship")
    assert (last.labels, last.submitted_by) == ({"order": "7"}, "ana")


def test_every_follower_is_in_batch_within_five_seconds_of_the_success():
    world = World(latency=0.1)
    world.apply()
    for number in range(MAX_FOLLOWERS):
        follow(world, f"next-{number}", "train")
    event = success_of(world, world.submit())

    record_state_change(world.backend(cold=True), event)

    waits = [job.created_at - event.current.stopped_at for job in list(world.batch.jobs.values())[1:]]
    assert len(waits) == MAX_FOLLOWERS and max(waits) < 5
    assert "already has 20" in faults(follow, world, "more", "train")["triggers.0.after.workload"]


def test_a_success_that_nothing_follows_costs_one_read_more_and_a_failure_none(world):
    methods = []
    world.network.on_call = lambda action, method, fault: methods.append(method)
    world.batch.script = [FAIL, Attempt()]
    world.submit(), world.submit()
    world.run(120)

    assert methods.count("chains") == 1


def test_a_failure_starts_nothing_and_its_retry_lets_the_chain_go_on(chain):
    chain.batch.script = [Attempt(), FAIL]
    first = chain.submit(labels={"team": "vision"})
    chain.run(180)
    assert (pipeline_of(chain, first).status, jobs_of(chain, "ship")) == ("FAILED", [])
    [alert] = chain.outbox.alerts
    for part in (f"After job: {first.id}", "Labels: team=vision", f"status --pipeline {first.id}"):
        assert part in alert.message

    again = chain.retry(jobs_of(chain, "test")[0])
    chain.run(180)

    pipeline = pipeline_of(chain, again)
    assert (pipeline.id, pipeline.status, len(pipeline.jobs)) == (first.id, "SUCCEEDED", 4)
    assert [job.id for job in pipeline.steps] == [first.id, again.id, jobs_of(chain, "ship")[0].id]


def test_a_step_that_is_run_again_stands_for_all_that_followed_its_first_run(chain):
    chain.batch.script = [Attempt(), FAIL]
    first = chain.submit()
    chain.run(180)
    chain.retry(first)
    chain.run(180)

    pipeline = pipeline_of(chain, first)
    assert (pipeline.status, len(pipeline.jobs), len(pipeline.steps)) == ("SUCCEEDED", 5, 3)


def test_a_batch_of_uploads_is_followed_by_one_job(chain):
    chain.apply(triggers=[{"upload": {"prefix": "in/", "batch": {"files": 3}}}])
    for name in "abc":
        chain.on_upload(chain.put_object(f"in/{name}"))
    chain.run(180)

    assert [record.workload for record in chain.jobs.records.values()] == ["train", "test", "ship"]


def test_a_crash_after_any_call_leaves_exactly_one_next_job():
    for survived in range(100):
        world = World()
        world.apply(gpu=0)
        follow(world, "test", "train", gpu=0)
        event = success_of(world, world.submit())
        script = iter([None] * survived + [Fault.CRASH_AFTER])
        world.network.weather = lambda action, script=script: next(script, None)

        invocation = world.invoke(
            lambda world=world, event=event: record_state_change(world.backend(), event)
        )
        world.network.weather = lambda action: None
        world.run(240)
        record_state_change(world.backend(), event)

        assert [record.status for record in jobs_of(world, "test")] == ["SUCCEEDED"]
        assert len(world.batch.runs) == 2
        if invocation.error is None:
            break
    assert 10 < survived < 99


def test_the_chain_goes_on_though_the_end_cannot_be_announced(chain):
    event = success_of(chain, chain.submit())
    chain.network.fail_next("announce", Fault.DENIED)

    with pytest.raises(CallFailed):
        record_state_change(chain.backend(), event)

    assert jobs_of(chain, "test")[0].status == "SUBMITTED"


@pytest.mark.parametrize(
    ("result", "says"),
    [
        (None, "lacks in its result. Have it write that to result.json"),
        ({"step": 3}, "lacks in its result (it has step)"),
        ({"steps": "3; reboot"}, "params.n: must be of type integer, not string"),
    ],
)
def test_a_step_that_is_not_valid_is_rejected_and_goes_on_once_it_is_corrected(world, result, says):
    declared = {"n": {"type": "integer"}}
    follow(world, "test", "train", {"n": "${{ after.result.steps }}"}, params=declared)
    world.batch.script = [Attempt(result=result)]
    first = world.submit()
    world.run(60)

    [rejected] = jobs_of(world, "test")
    assert rejected.status == "REJECTED" and says in rejected.reason
    assert len(world.outbox.alerts) == 1
    assert "params.n" in faults(world.retry, rejected)
    assert world.retry(rejected, latest=True, params={"n": 4}).params == {"n": 4}
    follow(world, "test", "train", {"n": 5}, params=declared)
    again = world.retry(rejected)
    assert (again.params, again.pipeline, again.follows) == ({"n": 5}, first.id, first.id)


def test_a_result_cannot_be_multiplied_without_limit(world):
    follow(world, "test", "train", {"text": "${{ after.result.x }}" * 3000}, params={"text": {}})
    world.batch.script = [Attempt(result={"x": "y" * 50_000})]
    world.submit()
    world.run(60)

    assert "pass large data as a file" in jobs_of(world, "test")[0].reason


def test_a_step_with_no_outputs_is_followed_only_by_one_that_asks_for_no_input(world):
    follow(world, "tell", "train")
    follow(world, "read", "train", command=["cat", "${{ input }}"])
    world.submit()
    world.run(120)

    [tell], [read] = jobs_of(world, "tell"), jobs_of(world, "read")
    assert (tell.status, tell.input_uri) == ("SUCCEEDED", None) and "no outputs" in tell.warnings[0]
    assert read.status == "REJECTED" and "input: does not exist" in read.reason


def test_a_trigger_counts_from_when_it_was_first_applied(world):
    follow(world, "early", "train")
    event = success_of(world, world.submit())
    world.clock.sleep(5)
    follow(world, "late", "train")
    follow(world, "early", "train", env={"A": "b"})

    record_state_change(world.backend(), event)

    assert ([job.revision for job in jobs_of(world, "early")], jobs_of(world, "late")) == ([2], [])


def test_a_follower_that_is_deleted_gets_no_job_or_a_rejected_one_if_the_success_came_first(chain):
    event = success_of(chain, chain.submit())
    chain.network.before_next("announce", lambda: remove_workload(chain.backend(), "test"))
    record_state_change(chain.backend(), event)
    chain.submit()
    chain.run(60)

    [rejected] = jobs_of(chain, "test")
    assert "apply it again and retry" in rejected.reason
    follow(chain, "test", "train")
    assert chain.retry(rejected).status == "SUBMITTED"


def test_followers_wait_for_their_slot(world):
    follow(world, "test", "train", max_concurrent=1)
    world.submit(), world.submit()
    world.run(55)
    assert sorted(job.admitted for job in jobs_of(world, "test")) == [False, True]

    world.run(120)
    assert [job.status for job in jobs_of(world, "test")] == ["SUCCEEDED"] * 2


@pytest.mark.parametrize("before_call", ["chains", "put", "announce", "latest", "listing", "batch:SubmitJob"])
def test_no_step_slips_past_a_cancel(chain, before_call):
    first = chain.submit()
    event = success_of(chain, first)
    chain.network.before_next(before_call, lambda: cancel_pipeline(chain.backend(), chain.record(first)))

    record_state_change(chain.backend(), event)
    chain.run(180)

    pipeline = pipeline_of(chain, first)
    assert [job.status for job in pipeline.jobs] == ["SUCCEEDED", "CANCELLED"]
    assert (pipeline.status, len(chain.batch.runs)) == ("CANCELLED", 1)
    chain.retry(pipeline.jobs[1])
    chain.run(180)
    assert pipeline_of(chain, first).status == "SUCCEEDED"


def test_a_pipeline_has_not_ended_between_a_success_and_its_next_step(chain):
    first, seen = chain.submit(), []
    chain.network.before_next("announce", lambda: seen.append(pipeline_of(chain, first)))
    chain.run(60)

    assert [job.status for job in seen[0].jobs] == ["SUCCEEDED"] and seen[0].status == "RUNNING"


def test_a_pipeline_is_listed_in_pages_with_other_filters_and_without_its_expired_jobs(chain):
    first, _ = chain.submit(), chain.submit()
    chain.run(180)
    backend, filters = chain.backend(), {"pipeline": first.id[:6]}

    page = list_jobs(backend, filters, 2, None)
    rest = list_jobs(backend, filters, 2, page.cursor)
    assert [job.workload for job in page.jobs + rest.jobs] == ["ship", "test", "train"] and not rest.cursor
    assert len(list_jobs(backend, filters | {"workload": "test"}, 9, None).jobs) == 1
    del chain.jobs.records[first.id]
    assert list_jobs(backend, filters, 9, None).jobs == []
    assert [job.workload for job in pipeline_of(chain, page.jobs[0]).jobs] == ["test", "ship"]


def test_loops_are_refused_at_the_field_that_closes_them(chain):
    watching = {"triggers": [{"upload": {"prefix": "in/"}}]}
    assert (
        "train -> test -> ship -> train"
        in faults(follow, chain, "train", "ship")["triggers.0.after.workload"]
    )
    chain.apply(**watching)
    assert "ship -> train -> test -> ship" in str(
        faults(follow, chain, "ship", "test", output="in/${{ job.id }}")
    )
    chain.apply()
    follow(chain, "ship", "test", output="in/")
    assert "ship's `output`" in faults(chain.apply, **watching)["triggers.0.upload.prefix"]


@pytest.mark.parametrize("trigger", [{"after": {"workload": "b"}}, {"upload": {"prefix": "in/"}}])
def test_of_two_applies_at_once_that_make_a_loop_one_is_refused(world, trigger):
    world.network.before_next("replace", lambda: follow(world, "b", "a", output="in/"))

    assert "a -> b -> a" in str(faults(world.apply, "a", triggers=[trigger]))
    assert "a" not in world.workload_changes and world.notes.kept


def test_two_applies_at_once_that_make_no_loop_both_count(world):
    world.network.before_next("replace", lambda: follow(world, "b", "train"))
    follow(world, "a", "train")

    assert world.notes.chains.following("train", world.clock.time) == ["b", "a"]


def test_apply_checks_a_trigger_against_the_workload_that_it_follows(world):
    world.apply(output="models/", params={"day": {}})

    assert "${{ job.id }}" in follow(world, "test", "train").warnings[-1]
    assert "not applied yet" in follow(world, "test", "trian").warnings[-1]
    errors = faults(follow, world, "test", "train", {"d": "${{ after.params.days }}"}, params={"d": {}})
    assert "did you mean day?" in errors["triggers.0.after.params.d"]


def after(**params):
    return {"after": {"workload": "first", "params": params}}


@pytest.mark.parametrize(
    ("triggers", "field", "says"),
    [
        ([{"after": "first"}], "0.after", "{workload: prepare}"),
        ([{"after": {"workload": "w"}}], "0.after.workload", "never end"),
        ([after(), after(n=2)], "1.after.workload", "remove one"),
        ([after(n="${{ result.n }}")], "0.after.params.n", "${{ after.result.NAME }}"),
        ([after(s="${{ after.result.n }")], "0.after.params.s", "malformed"),
        ([after(n="${{ after.result.n }}0")], "0.after.params.n", "stands alone"),
        ([after(m="${{ after.result.n }}")], "0.after.params.m", "is not a parameter"),
        ([after(s="{{ after.params.s }}")], "0.after.params.s", "write ${{ after.params.s }}"),
        ([after(n="${after.result.n}")], "0.after.params.n", "write ${{ after.result.n }}"),
        (
            [{"schedule": {"cron": "0 3 * * *", "params": {"s": "{schedule.date}"}}}],
            "0.schedule.params.s",
            "write ${{ schedule.date }}",
        ),
        ([after(n="x")], "0.after.params.n", "must be of type integer"),
        (
            [{"schedule": {"cron": "0 3 * * *", "input": "a/${{ schedule.dat }}"}}],
            "0.schedule.input",
            "schedule.date",
        ),
        (
            [{"schedule": {"cron": "0 3 * * *", "params": {"n": "${{ schedule.date }}"}}}],
            "0.schedule.params.n",
            "integer",
        ),
        (
            [{"schedule": {"cron": "0 3 * * *", "params": {"s": "${{ schedule.today }}"}}}],
            "0.schedule.params.s",
            "not known here",
        ),
    ],
)
def test_a_bad_trigger_names_its_field_and_the_fix(triggers, field, says):
    params = {"n": {"default": 1}, "s": {"default": ""}}
    raw = {"name": "w", "image": "python", "command": "true", "params": params, "triggers": triggers}

    assert says in faults(parse_workload, raw)[f"triggers.{field}"]


@pytest.mark.parametrize(
    ("zone", "due", "date", "previous"),
    [
        ("UTC", "2027-01-01T00:00:00Z", "2027-01-01", "2026-12-31"),
        ("Asia/Tokyo", "2026-12-24T17:00:00Z", "2026-12-25", "2026-12-24"),
        ("America/New_York", "2026-03-09T04:30:00Z", "2026-03-09", "2026-03-08"),  # after a day of 23 hours
        ("America/New_York", "2026-11-02T04:30:00Z", "2026-11-01", "2026-10-31"),  # late in one of 25
    ],
)
def test_a_schedules_dates_are_those_of_its_zone_when_it_was_due(world, zone, due, date, previous):
    given = {"params": {"day": "${{ schedule.date }}"}, "input": "logs/${{ schedule.previous_date }}/"}
    revision = world.apply(
        params={"day": {}}, triggers=[{"schedule": {"cron": "0 3 * * *", "timezone": zone, **given}}]
    )
    world.put_object(f"logs/{previous}/a")
    [name] = named_schedules(revision.workload)

    job = start_for_schedule(world.backend(), "train", name, due)

    assert (job.status, job.params) == ("SUBMITTED", {"day": date})
    assert job.input_uri.endswith(f"/logs/{previous}/")


def test_a_template_in_a_triggers_params_reaches_the_job_as_written_and_apply_warns(world):
    template = "Dear ${{user}}, ${{ a b"
    schedule = {"cron": "0 3 * * *", "params": {"s": template + " on ${{ schedule.date }}"}}
    triggers = [{"schedule": schedule}, {"upload": {"params": {"s": template}}}]
    revision = world.apply(params={"s": {}}, triggers=triggers)
    [name] = named_schedules(revision.workload)

    job = start_for_schedule(world.backend(), "train", name, "2027-01-01T03:00:00Z")

    assert job.params == {"s": template + " on 2027-01-01"}
    warned = [
        warning.split()[0] for warning in preflight(world.backend(), revision.workload, {}, dry_run=True)[1]
    ]
    assert warned == ["triggers.0.schedule.params.s", "triggers.1.upload.params.s"]
