"""A job that gets no host moves through its list of places."""

import json

import pytest

from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.job import moves
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.money import month_of
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.placement.shortages import AVOIDED_SECONDS, Shortage, Shortages, covers
from gpubatch.services.watchdog.moving import MAX_MOVES, Waiter, plan_moves
from tests.support.fakes import Attempt, Fault, World
from tests.support.fakes.table import micros
from tests.support.fakes.world import START

THREE = {"models": ["L4", "A10G", "L40S"]}
POOLS = [f"{model}_{market}" for market in ("spot", "on-demand") for model in ("l4", "a10g", "l40s")]
TWO_ROUNDS = 125


def world_with(*short, cause=None, settings=None, **workload):
    world = World(**settings or {})
    world.apply(**{"gpu": THREE, "timeout": "1h", "retries": 0} | workload)
    for pool in short:
        sold_out = Cause.NO_SPOT_CAPACITY if pool.endswith("spot") else Cause.NO_CAPACITY
        world.batch.starve(f"gpubatch_{pool}", cause or sold_out)
    return world


def route(world):
    return [job.queue.removeprefix("gpubatch_") for job in world.batch.jobs.values()]


def notes(world, job):
    return [entry.note for entry in world.record(job).history if entry.note]


def run_minutes(world, minutes):
    """As `World.run`, in longer steps."""
    for _ in range(minutes):
        world.watch()
        for seconds in 2, 2, 56:
            world.clock.sleep(seconds)
            world.deliver()


class TestTheList:
    @pytest.mark.parametrize(
        ("workload", "expected"),
        [
            ({}, "L4 Spot, A10G Spot, L40S Spot, L4 On-Demand, A10G On-Demand, L40S On-Demand"),
            ({"market": "spot"}, "L4 Spot, A10G Spot, L40S Spot"),
            ({"gpu": "T4"}, "T4 Spot, T4 On-Demand"),
            ({"gpu": 0}, "CPU Spot, CPU On-Demand"),
            ({"gpu": 1, "market": "on-demand"}, "T4 On-Demand, L4 On-Demand, A10G On-Demand"),
            ({"gpu": "24GB", "market": "on-demand"}, "L4 On-Demand, A10G On-Demand"),
            (
                {"gpu": "24GB", "market": "on-demand", "max_hourly_usd": 2},
                "L4 On-Demand, A10G On-Demand, L40S On-Demand",
            ),
            ({"max_hourly_usd": 0.5}, "L4 Spot, A10G Spot"),
            ({"max_hourly_usd": 0.01}, "L4 Spot"),
            ({"max_cost_usd": 0.9}, "L4 Spot, A10G Spot, L40S Spot, L4 On-Demand"),
        ],
    )
    def test_it_keeps_within_the_jobs_models_markets_and_prices(self, workload, expected):
        assert ", ".join(place.label for place in world_with(**workload).dry_run().places) == expected

    @pytest.mark.parametrize(("limit", "says"), [(0.35, "can't move"), (0.5, "stays on Spot"), (0.9, None)])
    def test_a_limit_that_could_keep_it_waiting_is_named(self, limit, says):
        warnings = world_with(max_hourly_usd=limit).dry_run().warnings

        assert [says in one for one in warnings] == ([True] if says else [])

    def test_the_default_limit_never_blocks_the_move_to_on_demand(self):
        world = world_with(gpu=1)
        on_demand = {name: usd * 3 for name, usd in world.account.facts.on_demand_usd.items()}
        world.account.change(on_demand_usd=on_demand | {"g4dn.xlarge": 0.526})
        quotas = world.account.facts.quotas
        world.account.change(quotas=quotas | {"L-DB2E81BA": quotas["L-DB2E81BA"]._replace(vcpus=0)})
        world.notes.facts = None
        world.backend(cold=True)

        planned = world.dry_run()

        assert planned.fallback.hourly_usd > 2 * planned.placement.on_demand_usd
        assert [place for place in planned.places if place.market == "on-demand"] == [planned.fallback]

    def test_a_dry_run_reserves_for_the_fallback_and_says_what_a_move_could_cost(self):
        planned = world_with().dry_run()

        assert (planned.fallback.label, planned.cost.max_usd) == ("L4 On-Demand", 0.8048)
        assert planned.max_usd_after_moves == 1.861

    def test_each_place_holds_the_memory_that_the_job_asks_for(self):
        places = world_with(memory="30GB", market="spot").dry_run().places

        assert {place.memory_mib for place in places} == {30 * 1024}
        assert {place.instance_type for place in places} == {"g6.4xlarge", "g5.4xlarge", "g6e.2xlarge"}


class TestMoving:
    @pytest.mark.parametrize("market", ["spot-first", "spot", "on-demand"])
    @pytest.mark.parametrize("cause", [None, Cause.QUOTA_IN_USE])
    def test_with_no_l4_to_be_had_it_moves_to_a10g_within_two_rounds(self, market, cause):
        world = world_with("l4_spot", "l4_on-demand", cause=cause, market=market)
        job = world.submit()
        world.run(TWO_ROUNDS)
        assert world.record(job).placement.gpu == "A10G"
        world.run(60)

        record = world.record(job)
        assert (record.status, record.placement.market) == ("SUCCEEDED", job.placement.market)
        assert [one.instance_type for one in record.attempts] == ["g5.xlarge"]  # with `retries: 0`
        assert not world.outbox.alerts

    def test_history_tells_the_story_and_spot_gets_its_time_once_over_all_models(self):
        world = world_with(*POOLS[:4], gpu={"models": ["L4", "A10G"]})
        job = world.submit()
        world.run(900)

        first = next(one for one in world.batch.jobs.values() if one.queue.endswith("on-demand"))
        assert 600 <= first.created_at - START <= 665
        assert notes(world, job)[0] == (
            "EC2 has no capacity for L4 Spot. Moving to A10G Spot (g5.xlarge, $0.402 an hour)."
        )
        assert notes(world, job)[-2:] == [
            "Spot did not come in time. Moving to L4 On-Demand (g6.xlarge, $0.805 an hour).",
            "EC2 has no capacity for L4 On-Demand. Moving to A10G On-Demand (g5.xlarge, $1.006 an hour).",
        ]

    def test_a_quota_in_use_sends_it_to_a_model_under_another_quota_first(self):
        gpu = {"models": ["L4", "A10G", "A100"]}
        world = world_with("l4_spot", cause=Cause.QUOTA_IN_USE, gpu=gpu)
        world.submit()
        world.run(TWO_ROUNDS)

        assert route(world) == ["l4_spot", "a100_spot"]

    def test_a_sweep_that_fills_its_own_quota_stays_in_line_for_its_hosts(self):
        world = world_with(market="on-demand")
        world.batch.script = [Attempt(work=3000)]
        world.submit()
        world.run(20)
        for pool in POOLS:
            world.batch.starve(f"gpubatch_{pool}", Cause.QUOTA_IN_USE)
        waiting = world.submit()
        run_minutes(world, 15)
        world.submit()

        assert route(world) == ["l4_on-demand"] * 3
        assert "moves to" not in world.shown(waiting).diagnosis.fix

    def test_with_no_evidence_it_moves_by_the_clock_and_takes_the_places_in_turn(self):
        world = world_with(*POOLS, market="on-demand")
        world.network.broken["diagnosis"] = Fault.THROTTLED
        world.submit()
        run_minutes(world, 10)
        assert route(world) == ["l4_on-demand"]
        run_minutes(world, 25)

        assert route(world) == ["l4_on-demand", "a10g_on-demand", "l40s_on-demand", "l4_on-demand"]
        assert len(world.outbox.alerts) == 1

    @pytest.mark.parametrize("cause", [Cause.QUEUE_BUSY, Cause.NO_ROUTE_TO_ECS])
    def test_it_does_not_try_another_model_where_that_cannot_help(self, cause):
        world = world_with("l4_on-demand", cause=cause, market="on-demand")
        world.submit()
        run_minutes(world, 15)

        assert route(world) == ["l4_on-demand"]

    def test_a_job_that_starts_as_it_is_told_to_move_runs_on(self):
        world = world_with("l4_spot")
        world.batch.on_stop = lambda job, reason: world.batch.feed(job.queue)
        world.batch.stop_delay = lambda: 8
        job = world.submit()
        world.run(300)

        assert (route(world), world.record(job).status) == (["l4_spot"], "SUCCEEDED")

    def test_the_jobs_that_a_booting_host_can_take_stay_for_it_but_not_for_ever(self):
        class OneHostBoots:
            def wait(self, batch_job_id, **_):
                return Diagnosis(cause=Cause.NO_SPOT_CAPACITY, summary="Only one came.", room_coming=2)

        world = world_with("t4_spot", gpu="T4")
        world.diagnoser = OneHostBoots()
        jobs = [(world.submit(), world.run(2))[0] for _ in range(3)]
        run_minutes(world, 12)
        assert [world.record(job).placement.market for job in jobs] == ["spot", "spot", "on-demand"]
        run_minutes(world, 25)

        assert {world.record(job).status for job in jobs} == {"SUCCEEDED"}

    def test_after_two_lost_hosts_it_never_returns_to_spot(self):
        world = world_with(*POOLS[3:], retries=3)
        world.batch.script = [Attempt("lost_host")] * 2
        world.submit()
        run_minutes(world, 20)

        assert route(world)[0] == "l4_spot" and set(route(world)[1:]) == set(POOLS[3:])

    def test_a_waiting_job_says_when_and_where_it_will_move(self):
        world = world_with(*POOLS[:3], gpu="L4")
        job = world.submit()
        world.run(TWO_ROUNDS)

        assert world.shown(job).diagnosis.fix.startswith(
            "Unless a host comes, it moves to L4 On-Demand (g6.xlarge, $0.805 an hour) at about 12:10 UTC.\n"
        )


class TestWhenAllAreShort:
    def test_it_keeps_trying_them_alerts_once_and_its_record_stops_growing(self):
        world = world_with(*POOLS)
        job = world.submit()
        run_minutes(world, 120)
        size, moves = len(world.record(job).model_dump_json()), len(route(world))
        run_minutes(world, 600)

        record = world.record(job)
        assert set(route(world)[-6:]) == set(POOLS)
        assert 50 <= len(route(world)) - moves <= 60
        assert len(record.model_dump_json()) < size + 50
        assert len(record.history) <= 3 * (len(POOLS) + 2) and len(record.queues) == len(POOLS) + 1
        assert notes(world, job)[-1].startswith(f"Still no host, after {len(route(world)) - 2} moves.")
        [alert] = world.outbox.alerts
        assert alert.subject.endswith("on l4 spot and other pools") and alert.at <= START + 600 + 120

        world.batch.feed("gpubatch_a10g_on-demand")
        run_minutes(world, 70)
        assert world.record(job).status == "SUCCEEDED"
        assert [one.subject.split()[1] for one in world.outbox.alerts] == ["1", "cleared:"]

    def test_many_jobs_cost_a_diagnosis_for_each_pool_and_then_stop_moving(self):
        world = world_with(
            "l4_on-demand", "a10g_on-demand", gpu={"models": ["L4", "A10G"]}, market="on-demand"
        )
        for _ in range(30):
            world.submit()
            world.clock.sleep(0.03)
        run_minutes(world, 2)
        assert (world.calls["batch:CancelJob"], world.calls["diagnosis"]) == (30, 1)
        run_minutes(world, 10)
        world.calls.clear()
        run_minutes(world, 10)

        assert (world.calls["batch:CancelJob"], world.calls["diagnosis"]) == (0, 20)
        assert len(world.outbox.alerts) == 1

    def test_a_round_moves_only_so_many_and_reads_nothing_to_choose_them(self):
        world = world_with("l4_spot")
        waiter = Waiter(LiveJobSummary.of(world.submit()), Cause.NO_SPOT_CAPACITY)
        world.calls.clear()

        assert len(plan_moves(world.backend(), [], [waiter] * 5000, Shortages())) == MAX_MOVES
        assert not world.calls

    def test_one_job_tries_a_pool_that_was_short_and_the_rest_follow_once_it_starts(self):
        world = world_with(
            "l4_on-demand", "a10g_on-demand", gpu={"models": ["L4", "A10G"]}, market="on-demand"
        )
        world.batch.plan = lambda job: Attempt(work=900)
        jobs = [world.submit() for _ in range(10)]
        world.run(TWO_ROUNDS + 120)
        world.batch.feed("gpubatch_l4_on-demand")
        running = []
        for _ in range(AVOIDED_SECONDS // 20):
            world.run(20)
            running.append([world.record(job).status for job in jobs].count("RUNNING"))

        assert list(dict.fromkeys(running)) == [0, 1, 10]


class TestRemembering:
    def test_the_next_job_skips_the_pool_at_no_extra_call_until_the_shortage_is_old(self):
        world = world_with("l4_spot")
        world.submit()
        world.calls.clear()
        world.submit()
        usual = world.calls.total()
        world.run(TWO_ROUNDS + 60)
        world.calls.clear()

        job = world.submit()

        assert (job.placement.label, world.calls.total()) == ("A10G Spot", usual)
        assert "EC2 has no capacity for L4 Spot" in notes(world, job)[0]
        assert world.dry_run().placement.label == "A10G Spot"
        world.run(AVOIDED_SECONDS)
        assert world.submit().placement.label == "L4 Spot"

    def test_an_upload_skips_it_too_but_no_job_skips_spot(self):
        world = world_with("l4_spot", triggers=[{"upload": {"prefix": "in/"}}])
        world.submit(gpu="L4")
        world.run(TWO_ROUNDS)

        world.on_upload(world.put_object("in/a"))
        world.submit(gpu="L4")

        assert route(world) == ["l4_spot", "a10g_spot", "l4_spot"]

    def test_a_shortage_of_large_hosts_says_nothing_of_small_ones(self):
        assert covers("g6.xlarge/spot", "g6.12xlarge/spot")
        assert not covers("g6.12xlarge/spot", "g6.xlarge/spot")
        assert not covers("g6.xlarge/spot", "g6.xlarge/on-demand")


class TestTheBudget:
    @staticmethod
    def short_of_l4(budget, start=START):
        settings = {"monthly_budget_usd": budget, "start": start}
        world = world_with("l4_on-demand", market="on-demand", settings=settings)
        world.batch.plan = lambda job: Attempt(work=900)
        return world

    def test_only_as_many_move_as_it_has_room_for_and_the_rest_keep_their_turn(self):
        world = self.short_of_l4(3 * 0.8048 + 0.25)
        jobs = [world.submit() for _ in range(3)]
        world.run(TWO_ROUNDS)

        assert sorted(world.record(job).reservation.usd for job in jobs) == [0.8048, 0.8048, 1.006]
        assert world.jobs.promised[month_of(START)] == micros(2 * 0.8048 + 1.006)
        assert world.calls["batch:CancelJob"] == 1

    def test_a_job_stays_if_the_room_is_gone_by_the_time_batch_confirms(self):
        world = self.short_of_l4(1.7)
        job = world.submit()
        world.batch.on_stop = lambda *_: world.clock.after(0.5, world.submit)
        world.run(TWO_ROUNDS)

        record = world.record(job)
        assert (record.placement.gpu, record.status, record.reservation.usd) == ("L4", "RUNNABLE", 0.8048)
        assert notes(world, job)[-1].endswith("The budget has no room for A10G On-Demand, so it stays.")

    def test_skipping_a_pool_never_holds_a_job_that_fits_in_its_first_place(self):
        world = self.short_of_l4(1.7)
        world.submit(gpu="L4")
        world.run(TWO_ROUNDS)

        job = world.submit()

        assert (job.status, job.placement.gpu) == ("SUBMITTED", "L4")

    def test_nor_does_a_shortage_that_lapses_while_the_job_reserves(self):
        world = World(monthly_budget_usd=0.55, latency=lambda action: 0.2 * ("Transact" in action))
        world.apply(gpu={"models": ["T4", "L4"]}, market="on-demand", timeout="1h", retries=0)
        place, at = world.dry_run().placement.key, world.clock.time - AVOIDED_SECONDS + 0.1
        world.notes.set_shortages(Shortages(known=[Shortage(place=place, cause="no_capacity", at=at)]))

        assert world.submit().status == "SUBMITTED"

    def test_a_move_after_the_month_has_turned_reserves_in_the_new_one(self):
        world = self.short_of_l4(1.1, start=START + 16.5 * 86400 - 30)
        world.submit()
        world.run(TWO_ROUNDS)

        assert dict(world.jobs.promised) == {"2027-01": 0, "2027-02": micros(1.006)}


class TestAnUpgrade:
    @pytest.fixture
    def world(self):
        """One job waits on Spot, stored as the first release stored it."""
        world = world_with("t4_spot", gpu="T4")
        job = world.submit()
        world.run(10)
        body = json.loads(world.record(job).model_dump_json())
        body["fallback"] = body.pop("places")[1]
        world.jobs.records[job.id] = JobRecord.model_validate(body)
        key, summary, size = world.jobs._live[job.id]
        older = summary.model_dump(exclude={"place", "places"}) | {"can_fall_back": True}
        world.jobs._live[job.id] = key, LiveJobSummary.model_validate(older), size
        return world

    def test_a_job_with_a_fallback_moves_to_it_after_the_wait(self, world):
        world.run(590)
        assert route(world) == ["t4_spot"]
        world.run(120)

        assert route(world) == ["t4_spot", "t4_on-demand"]

    def test_a_job_that_the_older_watchdog_cancelled_moves(self, world):
        world.batch.cancel("batch-1", moves.FALLBACK_REASON)
        world.run(60)

        assert [record.status for record in world.jobs.records.values()] == ["SUCCEEDED"]
        assert route(world) == ["t4_spot", "t4_on-demand"]
