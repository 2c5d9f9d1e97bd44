"""AWS's charge for gpubatch's own part of 1,000 five-minute jobs, from the calls that they lead to."""

from collections import Counter
from itertools import chain
from math import ceil

from benchmarks.burst import COLD_SECONDS
from benchmarks.lambdas import Lambdas
from benchmarks.report import Table, verdict
from benchmarks.settings import memory_gib
from benchmarks.world import MeteredWorld, usual_latency
from tests.support.fakes.batch import Attempt

JOBS = 1000
TARGET_USD = 0.10
FIVE_MINUTES = Attempt(boot=180, pull=60, work=300, result={"accuracy": 0.98})
CPU_SECONDS_A_CALL = 0.003
METRICS = ("JobsRecorded", "JobsSucceeded")
MONTH_HOURS = 720
METRIC_HOURS = "Custom metric-hours"
# List prices in us-east-1, in dollars for a million, with no free tier.
PRICES = {
    "DynamoDB write units, table": 0.625,
    "DynamoDB write units, indexes": 0.625,
    "DynamoDB read units": 0.125,
    "Lambda requests": 0.20,
    "Lambda GB-seconds, arm64": 13.3334,
    "S3 writes and listings": 5.00,
    "S3 reads": 0.40,
    "SQS requests": 0.40,
    "EventBridge events, from S3 and ours": 1.00,
    METRIC_HOURS: 0.30 / MONTH_HOURS * 1e6,
}


def latency(action):
    return usual_latency(action) + CPU_SECONDS_A_CALL


def usage(jobs, *, alone=False):
    """What `jobs` uploads use, in the units of `PRICES`. Each that comes `alone` meets only cold functions."""
    world = MeteredWorld(latency=latency)
    world.batch.plan = lambda job: FIVE_MINUTES
    lambdas, started = Lambdas(world, cold_seconds=COLD_SECONDS, always_cold=alone), world.clock.time
    lambdas.upload(f"inputs/{number}.csv" for number in range(jobs))
    world.clock.run_until(lambda: len(world.outbox.announced) == jobs and lambdas.quiet)
    if lambdas.errors or any(job["status"] != "SUCCEEDED" for job in world.outbox.announced):
        raise RuntimeError(f"Not every job succeeded: {lambdas.errors}")
    return used_by(world, lambdas, started, uploads=jobs, jobs=jobs)


def used_by(world, lambdas, started, *, uploads, jobs):
    """From the calls that were counted, and those that S3, SQS and the runner make."""
    calls, meter = world.calls, world.table.meter
    amounts = [
        meter["write units"],
        meter["index write units"],
        meter["read units"],
        lambdas.invocations.total(),
        sum(seconds * memory_gib(function) for function, seconds in lambdas.seconds.items()),
        calls["s3:PutObject"] + calls["s3:ListBucket"] + jobs,  # and the runner's report
        calls["s3:GetObject"] + 3 * jobs,  # it reads itself, its manifest and a checkpoint's index
        uploads + 2 * lambdas.invocations["on_upload"],
        uploads + calls["events:PutEvents"],
        len(METRICS) * ceil((world.clock.time - started) / 3600),
    ]
    return Counter(dict(zip(PRICES, amounts, strict=True)))


def dollars(used):
    return sum(amount * PRICES[name] / 1e6 for name, amount in used.items())


def itemised(runs):
    """A row for each thing that is billed: its price, and then each run's amount and dollars."""
    for name, price in PRICES.items():
        cells = [(f"{used[name]:,.0f}", f"{dollars({name: used[name]}):.4f}") for used in runs]
        yield [name, f"{price:.3f}", *chain(*cells)]


def total(name, runs, target_usd):
    cells = [(verdict(usd < target_usd), f"**{usd:.4f}**") for usd in map(dollars, runs)]
    return [f"**{name}**", "", *chain(*cells)]


def measure(_rounds):
    apart = Counter({name: amount * JOBS for name, amount in usage(1, alone=True).items()})
    apart[METRIC_HOURS] = len(METRICS) * MONTH_HOURS
    runs = [usage(JOBS), apart]
    rows = [
        *itemised(runs),
        total("Total", runs, TARGET_USD),
        total("Total with `EnableMetrics=false`", [{**used, METRIC_HOURS: 0} for used in runs], TARGET_USD),
    ]
    columns = ["What", "USD a million", "Sent at once", "USD", "One at a time, over a month", "USD"]
    return Table(f"The charge for {JOBS:,} five-minute jobs", columns, rows)
