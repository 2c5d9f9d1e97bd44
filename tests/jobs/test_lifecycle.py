"""The lifecycle's functions, called directly. `World` only makes the first record."""

import pytest

from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.job import lifecycle, moves
from gpubatch.domain.job.attempts import attempts_to_allow
from gpubatch.domain.job.batch_job import BatchAttempt, BatchContainer, BatchJob
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.lifecycle import JobOutcome
from gpubatch.domain.job.record import LEASE_SECONDS
from tests.support.fakes import World
from tests.support.fakes.batch import EXITED, HOST_LOST, PULL_FAILED, TIMED_OUT
from tests.support.fakes.world import STACK, START

NOW = START + 100
ON_DEMAND = "gpubatch_t4_on-demand"
NO_BUDGET = Diagnosis(cause=Cause.BUDGET_EXHAUSTED, summary="The budget is used up.")
FORGOTTEN = Diagnosis(cause=Cause.UNKNOWN, summary="Batch no longer knows this job.")


@pytest.fixture(scope="module")
def held():
    """A spot-first job with three retries, held behind another."""
    world = World()
    world.apply(gpu="T4", timeout="1h", market="spot-first", retries=3)
    return world.submit(depends_on=[world.submit().id])


@pytest.fixture
def admitted(held):
    return lifecycle.admit(held, NOW)


@pytest.fixture
def claimed(admitted):
    return lifecycle.claim(admitted, "mine", NOW)


@pytest.fixture
def submitted(claimed):
    return lifecycle.bind(claimed, claimed.batch_name, "batch-1", NOW)


@pytest.fixture
def running(submitted):
    return lifecycle.observe(submitted, in_batch("RUNNING", current=STARTED), NOW + 15)


def attempt(reason=EXITED, exit_code=None, container_reason=None, start=NOW + 10):
    main = BatchContainer(exit_code=exit_code, reason=container_reason)
    return BatchAttempt(started_at=start, stopped_at=start + 60, status_reason=reason, containers=[main])


STARTED = BatchAttempt(started_at=NOW + 10)
LOST, LOST_AGAIN = attempt(HOST_LOST), attempt(HOST_LOST, start=NOW + 100)


def in_batch(status, *attempts, id="batch-1", **fields):
    if attempts and status in ("SUCCEEDED", "FAILED"):
        fields = {"current": attempts[-1], "status_reason": attempts[-1].status_reason} | fields
    return BatchJob(id=id, name="any", queue="any", status=status, attempts=list(attempts), **fields)


def statuses(record):
    return [entry.status for entry in record.history]


class TestHolds:
    def test_a_new_reason_is_recorded_once(self, held):
        once = lifecycle.hold(held, NO_BUDGET, NOW)

        assert (once.reason, once.history[-1].note) == (NO_BUDGET.summary, NO_BUDGET.summary)
        assert lifecycle.hold(once, NO_BUDGET, NOW + 60) is once

    def test_admission_clears_the_reason_and_no_late_hold_undoes_it(self, admitted):
        assert (admitted.diagnosis, admitted.reason, admitted.waiting_since) == (None, None, NOW)
        assert lifecycle.hold(admitted, NO_BUDGET, NOW) is admitted
        assert lifecycle.admit(admitted, NOW + 60) is admitted


class TestClaims:
    def test_a_held_job_cannot_be_claimed(self, held):
        assert lifecycle.claim(held, "mine", NOW) is held

    @pytest.mark.parametrize("token", ["mine", "theirs"])
    def test_a_claim_stands_until_its_lease_ends(self, claimed, token):
        assert lifecycle.holds_claim(claimed, "mine") and not lifecycle.holds_claim(claimed, "theirs")
        assert lifecycle.claim(claimed, token, NOW + LEASE_SECONDS - 1) is claimed

    def test_taking_over_a_lapsed_lease_starts_a_search_for_duplicates(self, claimed):
        taken = lifecycle.claim(claimed, "theirs", NOW + LEASE_SECONDS)

        assert lifecycle.holds_claim(taken, "theirs")
        assert claimed.strays_until is None
        assert taken.strays_until == NOW + LEASE_SECONDS + lifecycle.STRAY_SECONDS

    def test_only_the_holder_can_give_a_claim_up(self, claimed):
        assert lifecycle.give_up_claim(claimed, "theirs", "No", NOW, refused=True) is claimed

    def test_throttling_never_fails_a_job_or_delays_the_next_try(self, admitted):
        record = admitted
        for _ in range(2 * lifecycle.MAX_REFUSALS):
            record = lifecycle.claim(record, "mine", NOW)
            assert lifecycle.holds_claim(record, "mine")
            record = lifecycle.give_up_claim(record, "mine", "Too Many Requests", NOW, refused=False)

        assert (record.status, record.reason, record.strays_until) == ("QUEUED", "Too Many Requests", None)

    def test_a_refusal_pauses_the_job_and_fails_it_if_it_persists(self, admitted):
        record, now = admitted, NOW
        for _ in range(lifecycle.MAX_REFUSALS):
            assert record.status == "QUEUED"
            record = lifecycle.claim(record, "mine", now)
            record = lifecycle.give_up_claim(record, "mine", "No such queue", now, refused=True)
            now += lifecycle.REFUSAL_PAUSE_SECONDS
            assert lifecycle.claim(record, "mine", now - 1) is record

        assert (record.status, record.diagnosis.evidence) == ("FAILED", ["No such queue"])


class TestBinding:
    def test_the_first_batch_job_wins_and_a_second_is_a_stray(self, submitted):
        name = submitted.batch_name

        assert (submitted.status, submitted.batch_job_id) == ("SUBMITTED", "batch-1")
        assert lifecycle.bind(submitted, name, "batch-2", NOW) is submitted
        assert lifecycle.is_stray(submitted, name, "batch-2")
        assert not lifecycle.is_stray(submitted, name, "batch-1")

    def test_a_batch_job_is_no_stray_while_the_record_may_still_bind_it(self, claimed):
        assert not lifecycle.is_stray(claimed, claimed.batch_name, "batch-1")

    def test_a_batch_job_of_an_earlier_launch_is_a_stray_and_cannot_bind(self, submitted):
        again = moves.relaunch(STACK, submitted, in_batch("FAILED", LOST), NOW)

        assert lifecycle.bind(again, submitted.batch_name, "batch-2", NOW) is again
        assert lifecycle.is_stray(again, submitted.batch_name, "batch-2")


class TestObserving:
    def test_a_job_starts_at_batchs_time_and_stops_waiting(self, running):
        assert (running.status, running.waiting_since) == ("RUNNING", None)
        assert running.started_at.timestamp() == running.history[-1].at.timestamp() == STARTED.started_at

    @pytest.mark.parametrize(
        "event",
        [in_batch("STARTING"), in_batch("RUNNING", current=STARTED), in_batch("RUNNABLE", LOST, id="other")],
        ids=["late", "repeated", "of another job"],
    )
    def test_an_event_with_no_news_changes_nothing(self, running, event):
        assert lifecycle.observe(running, event, NOW + 20) is running

    def test_a_retry_goes_back_to_runnable_and_waits_from_the_loss(self, running):
        record = lifecycle.observe(running, in_batch("RUNNABLE", LOST), NOW + 500)

        assert (record.status, record.waiting_since) == ("RUNNABLE", LOST.stopped_at)
        assert [one.interrupted for one in record.attempts] == [True]
        assert lifecycle.observe(record, in_batch("RUNNING", current=STARTED), NOW + 501) is record

    def test_a_retry_is_in_the_history_even_if_its_event_was_lost(self, running):
        second = in_batch("RUNNING", LOST, current=BatchAttempt(started_at=NOW + 200))

        record = lifecycle.observe(running, second, NOW + 201)

        assert statuses(record)[-3:] == ["RUNNING", "RUNNABLE", "RUNNING"]
        assert [one.number for one in record.attempts] == [1, 2]

    def test_a_blocked_queue_is_noted_only_while_the_job_waits(self, submitted, running):
        event = in_batch("RUNNABLE", status_reason="CAPACITY")
        blocked = lifecycle.block(submitted, event)

        assert blocked.blocked_reason == "CAPACITY"
        assert lifecycle.observe(blocked, in_batch("STARTING"), NOW).blocked_reason is None
        assert lifecycle.block(running, event) is running


class TestRelaunching:
    @pytest.mark.parametrize(
        ("job", "expected"),
        [
            (in_batch("FAILED", LOST), True),
            (in_batch("FAILED", attempt("Task failed to start", None, PULL_FAILED)), True),
            (in_batch("FAILED", status_reason=moves.FALLBACK_REASON), True),
            (in_batch("FAILED", LOST, attempt(exit_code=1)), False),
            (in_batch("FAILED", attempt(TIMED_OUT, 137)), False),
            (in_batch("FAILED", LOST, status_reason="Terminated in the console"), False),
            (in_batch("FAILED", *[LOST] * 3), True),
            (in_batch("FAILED", *[LOST] * 4), False),
        ],
        ids=["lost host", "pull", "no Spot", "exit", "timeout", "by hand", "one retry left", "none left"],
    )
    def test_only_a_failure_that_is_not_the_commands_own_is_relaunched(self, submitted, job, expected):
        assert moves.will_relaunch(submitted, job) is expected

    def test_a_cancelled_job_is_not_relaunched(self, running):
        assert not moves.will_relaunch(lifecycle.cancel(running, NOW), in_batch("FAILED", LOST))

    def test_one_interruption_stays_on_spot_with_one_more_try_there(self, submitted, running):
        record = moves.relaunch(STACK, running, in_batch("FAILED", LOST), NOW + 80)

        assert (record.status, record.batch_job_id, record.placement.market) == ("QUEUED", None, "spot")
        assert (
            attempts_to_allow(submitted),
            attempts_to_allow(record),
        ) == (2, 1)

    def test_two_interruptions_move_to_on_demand_and_stay_charged_at_the_spot_price(self, running):
        record = moves.relaunch(STACK, running, in_batch("FAILED", LOST, LOST_AGAIN), NOW + 200)

        assert (record.placement.market, record.queues[-1], record.places) == ("on-demand", ON_DEMAND, [])
        assert record.cost.hourly_usd == running.places[1].hourly_usd
        assert [one.hourly_usd for one in record.attempts] == [running.placement.hourly_usd] * 2
        assert attempts_to_allow(record) == 2


class TestEnding:
    def test_an_end_that_is_heard_first_still_shows_the_run(self, submitted):
        last = attempt(exit_code=0)

        record = lifecycle.conclude(submitted, in_batch("SUCCEEDED", last), JobOutcome(result=7), NOW + 900)

        assert statuses(record)[-3:] == ["SUBMITTED", "RUNNING", "SUCCEEDED"]
        assert (record.result, record.exit_code, record.finished_at.timestamp()) == (7, 0, last.stopped_at)

    def test_a_diagnosis_fails_a_job_that_batch_calls_a_success(self, running):
        outcome = JobOutcome(diagnosis=Diagnosis(cause=Cause.TIMEOUT, summary="Its time was up."))

        record = lifecycle.conclude(running, in_batch("SUCCEEDED", attempt(TIMED_OUT, 0)), outcome, NOW)

        assert (record.status, record.reason) == ("FAILED", "Its time was up.")

    @pytest.mark.parametrize(
        ("in_the_end", "exit_code", "status"), [("FAILED", 143, "CANCELLED"), ("SUCCEEDED", 0, "SUCCEEDED")]
    )
    def test_a_cancel_waits_for_batch_and_loses_to_a_success(self, running, in_the_end, exit_code, status):
        asked = lifecycle.cancel(running, NOW + 20)
        job = in_batch(in_the_end, attempt(exit_code=exit_code))

        assert asked.status == "RUNNING" and lifecycle.cancel(asked, NOW + 21) is asked
        assert lifecycle.conclude(asked, job, JobOutcome(), NOW + 80).status == status

    def test_a_queued_job_is_cancelled_at_once_and_searched_for_if_it_was_claimed(self, admitted, claimed):
        unclaimed, in_flight = lifecycle.cancel(admitted, NOW), lifecycle.cancel(claimed, NOW)

        assert (unclaimed.status, unclaimed.strays_until) == ("CANCELLED", None)
        assert (in_flight.status, in_flight.strays_until) == ("CANCELLED", NOW + lifecycle.STRAY_SECONDS)

    def test_a_forgotten_attempt_ends_at_its_timeout(self, running):
        record = lifecycle.forget(running, "batch-1", FORGOTTEN, NOW + 8 * 86400)

        assert (record.status, record.attempts[0].stopped_at.timestamp()) == ("FAILED", NOW + 10 + 3600)
        assert lifecycle.forget(running, "batch-0", FORGOTTEN, NOW) is running

    @pytest.mark.parametrize("stage", ["held", "claimed", "running"])
    def test_nothing_changes_a_job_that_has_ended(self, request, stage):
        ended = lifecycle.finish(request.getfixturevalue(stage), Status.FAILED, NOW + 20)

        results = [
            lifecycle.hold(ended, NO_BUDGET, NOW),
            lifecycle.admit(ended, NOW),
            lifecycle.claim(ended, "theirs", NOW + 900),
            lifecycle.give_up_claim(ended, "mine", "No", NOW, refused=True),
            lifecycle.bind(ended, ended.batch_name, "batch-2", NOW),
            lifecycle.observe(ended, in_batch("RUNNABLE", LOST), NOW),
            lifecycle.block(ended, in_batch("RUNNABLE", status_reason="CAPACITY")),
            moves.relaunch(STACK, ended, in_batch("FAILED", LOST), NOW),
            lifecycle.conclude(ended, in_batch("SUCCEEDED", attempt(exit_code=0)), JobOutcome(), NOW),
            lifecycle.forget(ended, "batch-1", FORGOTTEN, NOW),
            lifecycle.cancel(ended, NOW),
            lifecycle.finish(ended, Status.SUCCEEDED, NOW),
        ]

        assert [result is ended for result in results] == [True] * len(results)
