"""Measures gpubatch beside its baselines, and prints the tables of docs/performance.md."""

import argparse
import os
import platform

from benchmarks import (
    batches,
    burst,
    cache,
    charge,
    command_line,
    embedding,
    handlers,
    listing,
    metrics,
    page,
    runner,
    runner_log,
    shortages,
    watchdog,
)

MEASUREMENTS = {
    "embed": embedding.measure,
    "batches": batches.measure,
    "batch-charge": batches.measure_charge,
    "cache": cache.measure,
    "cold": handlers.cold,
    "warm": handlers.warm,
    "burst": burst.measure,
    "watchdog": watchdog.measure,
    "shortages": shortages.measure,
    "listing": listing.measure,
    "runner": runner.measure,
    "log": runner_log.measure,
    "metrics": metrics.measure,
    "page": page.measure,
    "cli": command_line.measure,
    "charge": charge.measure,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "names", nargs="*", metavar="NAME", help=f"any of {', '.join(MEASUREMENTS)}; by default all"
)
parser.add_argument("--rounds", type=int, default=15, help="of each timed measurement, 2 or more")
options = parser.parse_args()
if unknown := [name for name in options.names if name not in MEASUREMENTS]:
    parser.error(f"{unknown[0]} is not one of {', '.join(MEASUREMENTS)}")
if options.rounds < 2:
    parser.error("--rounds must be 2 or more")

print(f"{platform.platform()}, {os.cpu_count()} CPUs, Python {platform.python_version()}\n")
for name in options.names or MEASUREMENTS:
    print(
        MEASUREMENTS[name](options.rounds),
        f"Load average at the end: {os.getloadavg()[0]:.1f}\n",
        sep="\n",
        flush=True,
    )
