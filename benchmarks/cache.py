"""A second job's time to its command, beside the first job's, with a real `pip install` and a real model.

The real use cases make each job and record its cache, and the real runner runs it against the tests' loopback S3.
Each job gets a new virtual environment for its image, and an empty home. It needs PyPI and Hugging Face.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.report import Table, ratio, spread, verdict
from gpubatch.domain.job.report import parse_report
from gpubatch.domain.launch.cache import cache_variables, index_of
from gpubatch.services.jobs.caches import record_saved
from gpubatch_local.account.execution import task_metadata
from gpubatch_local.account.execution.metadata import InstanceMetadata
from tests.runner.container import Container
from tests.runner.strict_s3 import StrictS3
from tests.support.fakes import World

TARGET = 1 / 3
SCRIPT = Path(__file__).parent / "bare/embed_one.py"
INSTALL = "pip install --quiet transformers==5.27.1 onnxruntime"
SETUPS = {
    "`pip install`; the command downloads the model": INSTALL,
    "`pip install` and `hf download`, so it runs again": (
        f"{INSTALL} && hf download --quiet Xenova/all-MiniLM-L6-v2 tokenizer.json onnx/model.onnx"
    ),
}


def run_job(world, s3, metadata_url):
    """Returns the seconds from its container's start to its command, to its answer and to its exit, and that answer."""
    record = world.record(world.submit())
    for place, content in world.storage.objects.items():
        s3.put(place.key, content)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        subprocess.run([sys.executable, "-m", "venv", root / "python"], check=True)
        container = Container(s3, root, os.path.realpath(sys.executable))
        container.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("AWS_")},
            **container.env,
            **cache_variables(record),
            "PATH": f"{root}/python/bin:{os.defpath}",
            "XDG_CONFIG_HOME": os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"),
            "AWS_BATCH_JOB_ID": record.batch_job_id,
            task_metadata.VARIABLE: metadata_url + task_metadata.PATH,
            "GPUBATCH_CONTAINER_ROOT": str(root),
            "GPUBATCH_MANIFESTS_URI": world.stack.manifests(record.id).uri,
        }
        started_at = time.time()
        container.start()
        if container.process.wait():
            raise SystemExit(f"the job failed:\n{container.log}")
        ended_at = time.time()
    report = parse_report(s3.under("")[world.stack.report(record.id, record.batch_job_id).key])
    if report.cache:
        record_saved(world.backend(), record, report.cache)
    moments = (report.result["started_at"], report.result["answered_at"], ended_at)
    return [moment - started_at for moment in moments], report.result["vector"]


def two_jobs(setup):
    """Their times, and the size of the cache."""
    world = World(bucket="stack")
    world.apply(command=["python", str(SCRIPT)], setup=setup, cache=True, gpu=0)
    with StrictS3() as s3, InstanceMetadata({}).serving() as url:
        (first, expected), (second, vector) = (run_job(world, s3, url.rstrip("/")) for _ in range(2))
    if vector != expected:
        raise SystemExit("the second job's answer is not the first's")
    entries = json.loads(world.storage.objects[index_of(world.stack, "train")])["entries"]
    return first, second, sum(entry["size"] for entry in entries.values())


def measure(rounds):
    rows = []
    for name, setup in SETUPS.items():
        firsts, seconds, sizes = zip(*(two_jobs(setup) for _ in range(max(2, rounds // 5))), strict=True)
        for at, moment in enumerate(("its command", "its first answer", "its exit")):
            first, second = [one[at] for one in firsts], [one[at] for one in seconds]
            share = ratio(second, first)
            label = "" if at else f"{name} ({sizes[0] / 2**20:.0f} MiB)"
            met = "" if at else verdict(share <= TARGET)
            rows.append([label, moment, spread(first, 1), spread(second, 1), f"{share:.2f}", met])
    columns = [
        "`setup`, and the cache's size",
        "Seconds to",
        "First job",
        "Second job",
        "Ratio",
        "At most 1/3",
    ]
    return Table("A second job, with `cache: true`", columns, rows)
