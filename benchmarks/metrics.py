"""What sampling and metrics cost a job, in CPU time and in requests; and the API's answer for a long run."""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.report import Table, in_turns, verdict
from gpubatch.domain.job.metrics import parse_metrics
from gpubatch.runner.base.tuning import Tuning
from gpubatch.runner.monitoring.series import Metrics

WARM_UP_SECONDS = 5
USD_A_PUT = 0.005 / 1000 + 1 / 10**6  # S3 Standard in us-east-1, and the event that the bucket sends
# Ten steps a second, each with a bar's redraw and five values. It reads the CPU time of the runner and its helpers.
TRAINER = r"""
import json, os, sys, time
import gpubatch_job
def cpu():
    runner, seconds = os.getppid(), 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            fields = open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()
        except OSError:
            continue
        if runner in (int(pid), int(fields[1])) and int(pid) != os.getpid():
            seconds += sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return seconds
def train(seconds, step):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        step += 1
        sys.stderr.write(f"\r  0%|          | {step}/99999 [00:03<00:09, 9.95it/s, loss={1 / step}]")
        gpubatch_job.log(**{name: 1 / step for name in "abcde"})
        time.sleep(0.1)
    return step
step = train(float(sys.argv[1]), 0)
before, started = cpu(), time.monotonic()
train(float(sys.argv[2]), step)
with open(os.environ["FIGURES"], "w") as file:
    json.dump(100 * (cpu() - before) / (time.monotonic() - started), file)
"""


def percent_of_a_core(seconds: float, *, measuring: bool) -> float:
    """The baseline is the same runner, with a day between its samples and its looks at the metrics."""
    from tests.runner.container import Container, words
    from tests.runner.strict_s3 import StrictS3

    tuning = {} if measuring else {"sample": 86400, "collect": 86400}
    runner = f"Runner(os.environ, S3(os.environ), Tuning(**{tuning})).run()"
    uris = {"uri": "s3://stack/reports/metrics.json", "summary_uri": "s3://stack/reports/summary.json"}
    with StrictS3() as s3, tempfile.TemporaryDirectory() as folder:
        container = Container(s3, Path(folder), os.path.realpath(sys.executable))
        container.env["FIGURES"] = os.path.join(folder, "figures.json")
        container.install("nvidia-smi", "#!/bin/sh\necho 'Tesla T4, 580.82.07, 15360, 97, 9000'\n")
        container.write_manifest(
            words("python3", "-c", TRAINER, str(WARM_UP_SECONDS), str(seconds)),
            gpus=1,
            check_gpu=False,
            metrics={**uris, "patterns": {"loss": r"loss=(\S+)"}},
        )
        container.start([sys.executable, "-c", f"from gpubatch.runner.main import *; os._exit({runner})"])
        container.process.wait()
        return json.loads(Path(container.env["FIGURES"]).read_text())


def stored(points: int) -> bytes:
    metrics = Metrics(print)
    metrics.add({"loss": [1 / (1 + step) + step % 7 / 99 for step in range(points)]}, 1.8e9, 1.8e9 + points)
    return metrics.encode()


def answer_ms(content: bytes) -> float:
    started = time.process_time()
    parse_metrics(content).model_dump_json()
    return 1000 * (time.process_time() - started)


def measure(rounds: int) -> Table:
    ours, baseline = (percent_of_a_core(4 * rounds, measuring=one) for one in (True, False))
    usd = 2 * 3600 / Tuning().publish * USD_A_PUT
    long, short = stored(1_000_000), stored(1000)
    runs = in_turns(10 * rounds, {"long": lambda: answer_ms(long), "short": lambda: answer_ms(short)})
    slow, quick = (statistics.median(runs[name]) for name in ("long", "short"))
    size, small = (len(parse_metrics(one).model_dump_json()) for one in (long, short))
    million = "the answer for a million points, beside a thousand"
    rows: list[list[object]] = [
        [
            "the runner and its helpers, % of a core",
            f"{ours:.2f}",
            f"{baseline:.2f}",
            verdict(ours - baseline < 1),
        ],
        ["two writes at each interval, $ a job-hour", f"{usd:.4f}", "", verdict(usd < 0.01)],
        [f"{million}: bytes", f"{size:,}", f"{small:,}", verdict(size <= 1.1 * small)],
        [f"{million}: CPU ms", f"{slow:.1f}", f"{quick:.1f}", verdict(slow <= 1.1 * quick)],
    ]
    return Table("Metrics", ["What", "Measured", "Baseline", "Target"], rows)
