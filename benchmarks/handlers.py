"""The functions, cold and warm, beside the bare handler."""

import platform
import statistics
import sys
import tempfile
from contextlib import contextmanager, redirect_stdout
from functools import cache, partial
from pathlib import Path

import build_layer
from benchmarks.cases import BARE, CASES, POST, PresentWorld
from benchmarks.endpoint import Endpoint
from benchmarks.functions import Functions
from benchmarks.report import Table, in_turns, ratio, spread, verdict

CALL_SECONDS = 0.01
COLD_TARGET = 1.7
BASELINE = "bare, on stock boto3"


@cache
def _built():
    """Builds the layer for this machine, and the same packages unpruned. Returns their folder and their Python."""
    python = build_layer.find_lambda_python()
    if python is None or sys.platform != "linux":
        sys.exit(f"Measuring the functions needs Linux, and Python {build_layer.LAMBDA_PYTHON} on the path.")
    folder = tempfile.TemporaryDirectory()
    with redirect_stdout(sys.stderr):
        build_layer.build(Path(folder.name), platform.machine())
        build_layer.install_requirements(Path(folder.name, "stock"), platform.machine())
        build_layer.compile_bytecode(Path(folder.name, "stock"))
    return folder, python


@contextmanager
def _deployed():
    folder, python = _built()
    root = Path(folder.name)
    with Endpoint(root) as endpoint:
        yield endpoint, *(Functions(endpoint, root, python, root / name) for name in ("python", "stock"))


def cold_starts(rounds):
    """Pairs each case's run with a run of the bare handler just before it, because a machine's speed varies."""
    with _deployed() as (endpoint, from_layer, from_stock):

        def start(functions, case):
            endpoint.world = PresentWorld(case.hours_idle)
            with functions.process(case) as invoke:
                return invoke()

        def pair(case):
            return start(from_stock, BARE), start(from_layer, case)

        pairs = {f"`{case.function}`: {case.work}": partial(pair, case) for case in CASES}
        return in_turns(rounds, pairs)


def cold(rounds):
    pairs = cold_starts(rounds)
    bare = [baseline for some in pairs.values() for baseline, _ in some]
    rows = []
    for name, some in {BASELINE: list(zip(bare, bare, strict=True)), **pairs}.items():
        runs = [run for _, run in some]
        over, cpu_over = ([run[what] / baseline[what] for baseline, run in some] for what in ("ms", "cpu_ms"))
        mib = max(run["mib"] for run in runs)
        cells = [name, len(runs[0]["calls"]), spread([run["ms"] for run in runs]), f"{mib:.0f}"]
        ratios = ["", ""] if name == BASELINE else [spread(over, 2), f"{statistics.median(cpu_over):.2f}"]
        met = "" if name == BASELINE else verdict(statistics.median(over) <= COLD_TARGET and mib < 128)
        rows.append([*cells, *ratios, met])
    columns = ["Function", "Calls", "ms", "MiB", "Over bare", "In CPU time", f"At most {COLD_TARGET}"]
    return Table("Cold start", columns, rows)


def warm(rounds):
    with (
        _deployed() as (endpoint, from_layer, from_stock),
        from_stock.process(BARE) as bare,
        from_layer.process(POST) as api,
    ):
        endpoint.world, endpoint.delay = PresentWorld(), CALL_SECONDS
        in_turns(3, {BARE: bare, POST: api})
        runs = in_turns(rounds * 10, {BARE: bare, POST: api})
    times = {case: [run["ms"] for run in runs[case]] for case in runs}
    calls = {case: max(len(run["calls"]) for run in runs[case]) for case in runs}
    over = ratio(times[POST], times[BARE])
    rows = [
        ["bare", calls[BARE], spread(times[BARE], 1), "", ""],
        [
            "`api`",
            calls[POST],
            spread(times[POST], 1),
            f"{over:.2f}",
            verdict(over <= 3 and calls[POST] <= 6),
        ],
    ]
    return Table(
        "A warm POST /jobs", ["Function", "Calls", "ms", "Over bare", "At most 6 calls, and 3"], rows
    )
