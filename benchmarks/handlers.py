"""The five functions, cold and warm, beside the bare handler."""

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


@cache
def _built():
    """A folder with the layer for this machine, and its packages untrimmed; and the Python for them."""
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
    """Each case's runs. The bare handler's on untrimmed packages are under `stock`."""
    with _deployed() as (endpoint, from_layer, from_stock):

        def start(functions, case):
            endpoint.world = PresentWorld(case.hours_idle)
            with functions.process(case) as invoke:
                return invoke()

        starts = {case: partial(start, from_layer, case) for case in [BARE, *CASES]}
        return in_turns(rounds, {"stock": partial(start, from_stock, BARE), **starts})


def cold(rounds):
    runs = cold_starts(rounds)
    times = {case: [run["ms"] for run in runs[case]] for case in runs}
    rows = []
    for case, name in {
        "stock": "bare, on stock boto3",
        BARE: "bare, on the layer",
        **dict.fromkeys(CASES),
    }.items():
        on_layer, on_stock = ratio(times[case], times[BARE]), ratio(times[case], times["stock"])
        mib, cpu = (
            max(run["mib"] for run in runs[case]),
            statistics.median(run["cpu_ms"] for run in runs[case]),
        )
        rows.append(
            [
                name or f"`{case.function}`: {case.work}",
                *(len(runs[case][0]["calls"]), spread(times[case]), f"{cpu:.0f}", f"{mib:.0f}"),
                *(
                    f"{on_layer:.2f}",
                    f"{on_stock:.2f}",
                    "" if name else verdict(on_layer <= 1.5 and mib < 128),
                ),
            ]
        )
    columns = ["Function", "Calls", "ms", "CPU ms", "MiB", "Over bare", "Over stock", "At most 1.5"]
    return Table("Cold start", columns, rows)


def warm(rounds):
    with (
        _deployed() as (endpoint, functions, _),
        functions.process(BARE) as bare,
        functions.process(POST) as api,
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
