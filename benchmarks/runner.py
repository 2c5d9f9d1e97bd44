"""The runner's transfers beside boto3's transfer manager, and the cost of its last save.

Both sides talk to the tests' loopback S3, which checks signatures and checksums. Each measurement is a fresh
process, timed after its imports and its first request; the sides take turns to go first.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.invoke import peak_mib
from benchmarks.report import Table, ratio, spread, verdict
from gpubatch.runner.base.report import Report
from gpubatch.runner.base.tuning import Tuning
from gpubatch.runner.context import Context
from gpubatch.runner.environment import Workspace
from gpubatch.runner.inputs.fetch import fetch_input
from gpubatch.runner.manifest import Manifest
from gpubatch.runner.process.processes import Processes
from gpubatch.runner.s3.client import S3, Location
from gpubatch.runner.saving.saver import Saver
from gpubatch.runner.saving.work import Work

MIB = 2**20
SMALL_FILE_BYTES = 10_000
UNCHANGED_GIB = 10
SIDES = ("runner", "boto3")
BUCKET = "stack"
OUTPUTS = "outputs/job/"


def last_save(s3: S3, folder: Path, prefix: str) -> Callable[[], None]:
    """What the runner does once a command has ended, with these outputs and no checkpoint."""
    report, workspace = Report(attempt=1), Workspace(str(folder.parent))
    workspace.output = str(folder)
    manifest = Manifest("job", [], f"s3://{BUCKET}/{prefix}", f"s3://{BUCKET}/checkpoints/job/", "")
    context = Context(s3, manifest, {}, Processes(), workspace, report, Tuning())
    saver = Saver(context, Work(context))

    def save() -> None:
        saver.finish(command_ran=True)
        if report.failure or report.warnings:
            raise SystemExit("the last save went wrong")

    return save


def runner_transfer(direction: str, folder: Path, prefix: str) -> Callable[[], object]:
    s3, report = S3(os.environ), Report(attempt=1)
    list(s3.keys(Location(BUCKET, "warm-up/")))
    if direction == "up":
        return last_save(s3, folder, prefix)
    return lambda: fetch_input(s3, f"s3://{BUCKET}/{prefix}", None, str(folder), report)


def boto3_transfer(direction: str, folder: Path, prefix: str) -> Callable[[], object]:
    # Imported here, to keep it out of the runner's memory figure.
    import boto3
    from boto3.s3.transfer import TransferConfig, create_transfer_manager

    client = boto3.client("s3", region_name=os.environ["AWS_REGION"])
    client.list_objects_v2(Bucket=BUCKET, Prefix="warm-up/")

    def transfer() -> None:
        config = TransferConfig(max_concurrency=10, preferred_transfer_client="classic")
        with create_transfer_manager(client, config) as manager:
            if direction == "up":
                futures = [manager.upload(str(path), BUCKET, prefix + path.name) for path in folder.iterdir()]
            else:
                pages = client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
                keys = [entry["Key"] for page in pages for entry in page["Contents"]]
                futures = [manager.download(BUCKET, key, str(folder / key[len(prefix) :])) for key in keys]
            for future in futures:
                future.result()

    return transfer


def measure_here(side: str, direction: str, folder: str, prefix: str) -> None:
    transfer = (runner_transfer if side == "runner" else boto3_transfer)(direction, Path(folder), prefix)
    started = time.perf_counter()
    transfer()
    print(json.dumps({"seconds": time.perf_counter() - started, "peak_mib": peak_mib()}))


def measure_in_child(s3: Any, *arguments: str) -> dict[str, float]:
    environment = {**s3.env, "AWS_EC2_METADATA_DISABLED": "true"}
    environment.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
    command = [sys.executable, "-m", "benchmarks.runner", *arguments]
    return dict(json.loads(subprocess.check_output(command, env=environment)))


def transfer_rows(s3: Any, scratch: Path, name: str, sizes: list[int], rounds: int) -> list[list[object]]:
    source, target = scratch / "source", scratch / "target"
    source.mkdir()
    for number, size in enumerate(sizes):
        with open(source / f"{number}.bin", "wb") as file:
            for start in range(0, size, MIB):
                file.write(os.urandom(min(MIB, size - start)))
    runs: dict[tuple[str, str], list[dict[str, float]]] = {}
    for turn in range(rounds):
        for side in SIDES if turn % 2 else reversed(SIDES):
            target.mkdir()
            for direction, folder in (("up", source), ("down", target)):
                run = measure_in_child(s3, side, direction, str(folder), OUTPUTS)
                runs.setdefault((direction, side), []).append(run)
                s3.requests.clear()
            if sorted(path.stat().st_size for path in target.iterdir()) != sizes:
                raise SystemExit(f"{side} did not bring back what it sent")
            shutil.rmtree(target)
            s3.objects.clear()
    shutil.rmtree(source)
    rows = []
    for direction in ("up", "down"):
        ours, theirs = ([run["seconds"] for run in runs[direction, side]] for side in SIDES)
        our_mib, their_mib = (max(run["peak_mib"] for run in runs[direction, side]) for side in SIDES)
        throughput = ratio(theirs, ours)
        cells = [
            spread(ours, 2),
            f"{our_mib:.0f}",
            spread(theirs, 2),
            f"{their_mib:.0f}",
            f"{throughput:.2f}",
        ]
        rows.append([f"{name}, {direction}", *cells, verdict(throughput >= 1 and our_mib < 256)])
    return rows


def read_once(folder: Path) -> None:
    buffer = bytearray(MIB)
    for path in sorted(folder.iterdir()):
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def evict(folder: Path) -> None:
    """Drops the files from the page cache, so that the next read comes from the disk."""
    for path in folder.iterdir():
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def last_save_rows(s3: Any, scratch: Path, rounds: int) -> list[list[object]]:
    """The last save of outputs that are all in S3 already, beside one plain read of them in 1 MiB blocks."""
    from tests.runner.strict_s3 import Reply

    folder, block = scratch / "unchanged", os.urandom(MIB)
    folder.mkdir()
    for number in range(UNCHANGED_GIB):
        with open(folder / f"{number}.bin", "wb") as file:
            file.writelines([block] * 1024)

    def discard(request: Any) -> Reply:
        """The stand-in would otherwise hold all the parts in memory."""
        request.body = b""
        return Reply(body=b"<Done/>")

    s3.when(lambda request: "uploadId" in request.query, discard, times=sys.maxsize)
    save = last_save(S3(s3.env), folder, OUTPUTS)
    save()
    s3.requests.clear()
    rows: list[list[object]] = []
    for where, prepare in (("on disk", evict), ("in the page cache", read_once)):
        if prepare is evict and not hasattr(os, "posix_fadvise"):
            continue
        ours: list[float] = []
        theirs: list[float] = []
        for _ in range(rounds):
            for work, seconds in ((save, ours), (lambda: read_once(folder), theirs)):
                prepare(folder)
                started = time.perf_counter()
                work()
                seconds.append(time.perf_counter() - started)
        cost = ratio(ours, theirs)
        name = f"last save of {UNCHANGED_GIB} GiB unchanged, {where}"
        rows.append(
            [name, spread(ours, 2), "", spread(theirs, 2), "", f"{1 / cost:.2f}", verdict(cost <= 1.3)]
        )
    if s3.calls("PUT"):
        raise SystemExit("the last save sent files that had not changed")
    shutil.rmtree(folder)
    return rows


def measure(rounds: int) -> Table:
    from tests.runner.strict_s3 import StrictS3

    few = max(2, rounds // 3)
    with StrictS3() as s3, tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        rows = [
            *transfer_rows(s3, scratch, "one file of 1 GiB", [1024 * MIB], few),
            *transfer_rows(s3, scratch, "2,000 files of 10 kB", [SMALL_FILE_BYTES] * 2000, few),
            *last_save_rows(s3, scratch, few),
        ]
    return Table(
        "The runner",
        ["What", "Seconds", "MiB", "boto3 or one read, seconds", "MiB", "Throughput", "Target"],
        rows,
    )


if __name__ == "__main__":
    measure_here(*sys.argv[1:])
