"""Very many uploads at once, in batches: how the work grows with their number, and what AWS charges for it."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from benchmarks import charge
from benchmarks.burst import COLD_SECONDS, HOSTS_BUSY
from benchmarks.invoke import peak_mib
from benchmarks.lambdas import Lambdas
from benchmarks.report import Table, verdict
from benchmarks.world import WORKLOAD, MeteredWorld, usual_latency
from gpubatch.services.triggers.batches import QUIET_SECONDS

FEW, MANY = 10_000, 100_000
FILES_IN_A_BATCH = 500
REPEAT_EVERY = 100  # so that a doubled file could show
TARGET_USD = 0.01


def _world(latency, attempt):
    world = MeteredWorld(latency=latency)
    trigger = {"prefix": "inputs/", "batch": {"files": FILES_IN_A_BATCH, "wait": "10m"}}
    world.apply(**WORKLOAD | {"triggers": [{"upload": trigger}]})
    world.batch.plan = lambda job: attempt
    world.reset_counts()
    return world


def _keys(count):
    return [f"inputs/2027/01/15/recording-{number:07}.wav" for number in range(count)]


def burst(uploads):
    """Until every file is in a job in Batch. The lists that the runners would read are what is counted."""
    world, mib_before = _world(usual_latency, HOSTS_BUSY), peak_mib()
    lambdas, started, keys = Lambdas(world, cold_seconds=COLD_SECONDS), world.clock.time, _keys(uploads)
    lambdas.upload(keys, repeat_every=REPEAT_EVERY)
    jobs = world.batch.jobs
    world.clock.run_until(
        lambda: (
            (len(jobs) * FILES_IN_A_BATCH >= uploads and lambdas.quiet) or world.clock.time > started + 3600
        )
    )
    calls = world.calls.total()
    world.clock.sleep(QUIET_SECONDS + 120)  # anything that was left over has its job by now
    fetched = Counter()
    # A job that has moved to On-Demand since has a second Batch job, in place of its first.
    launched = {job.name.partition("-")[0]: job.created_at for job in reversed(jobs.values())}
    for job_id in launched:
        listed = world.storage.objects[world.stack.own(world.record(job_id).files_key)]
        fetched.update(f"inputs/{file['path']}" for file in json.loads(listed)["files"])
    return {
        "Jobs": len(launched),
        "Lost": sum(key not in fetched for key in keys),
        "Doubled": fetched.total() - len(fetched),
        "Calls": calls,
        "Seconds": max(launched.values()) - started,
        "MiB": peak_mib() - mib_before,
    }


def usage(uploads, *, seconds_apart=0):
    """What the files and their five-minute jobs use, until the watchdog is idle again."""
    world = _world(charge.latency, charge.FIVE_MINUTES)
    lambdas, started = Lambdas(world, cold_seconds=COLD_SECONDS), world.clock.time
    if seconds_apart:
        for position, key in enumerate(_keys(uploads)):
            world.clock.after(position * seconds_apart, lambdas.upload, [key])
    else:
        lambdas.upload(_keys(uploads))
    ended = world.outbox.announced
    world.clock.run_until(lambda: sum(job["trigger"]["files"] for job in ended) == uploads and lambdas.quiet)
    world.clock.sleep(QUIET_SECONDS)
    if lambdas.errors or any(job["status"] != "SUCCEEDED" for job in ended):
        raise RuntimeError(f"Not every job succeeded: {lambdas.errors}")
    return charge.used_by(world, lambdas, started, uploads=uploads, jobs=len(ended))


def measure(_rounds):
    def in_a_new_process(uploads):
        command = [sys.executable, "-m", "benchmarks.batches", str(uploads)]
        return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))

    few, many = in_a_new_process(FEW), in_a_new_process(MANY)
    rows = []
    for name in few:
        if name in ("Lost", "Doubled"):
            rows.append([name, few[name], many[name], "", verdict(few[name] == many[name] == 0)])
        else:
            over = many[name] / few[name]
            rows.append(
                [name, f"{few[name]:,.0f}", f"{many[name]:,.0f}", f"{over:.3f}", verdict(over <= MANY / FEW)]
            )
    columns = ["", f"{FEW:,} uploads", f"{MANY:,}", "Ratio", f"None, or at most {MANY // FEW}"]
    return Table(f"Uploads at once, in batches of {FILES_IN_A_BATCH}", columns, rows)


def measure_charge(_rounds):
    runs = [usage(1000), usage(1000, seconds_apart=1)]
    rows = [*charge.itemised(runs), charge.total("Total", runs, TARGET_USD)]
    columns = ["What", "USD a million", "Sent at once", "USD", "One a second", "USD"]
    return Table("The charge for 1,000 batched files", columns, rows)


if __name__ == "__main__":
    print(json.dumps(burst(int(sys.argv[1]))))
