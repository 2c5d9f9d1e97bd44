"""Jobs for a `scene`. What a runner would have written is put in S3 for them."""

import json
import math
from types import SimpleNamespace

from gpubatch.domain.base.causes import Cause
from tests.support.fakes.batch import Attempt
from tests.ui.scene import ON_DEMAND

TRACEBACK = (
    "Traceback (most recent call last):",
    '  File "/code/train.py", line 88, in <module>',
    '    labels = batch["labels"]',
    "KeyError: 'labels'",
)


def apply_fit(world):
    world.apply("fit", params={"lr": {"default": 0.1}}, **ON_DEMAND)


def sweep(scene, losses):
    """Ended jobs in the group `sweep`: {lr: loss} gives {lr: id}."""
    with scene as world:
        apply_fit(world)
    return {
        lr: scene.ran("fit", {"lr": lr}, request={"group": "sweep"}, result={"loss": loss})
        for lr, loss in losses.items()
    }


def starved(scene, gpu, cause, count=1, **request):
    with scene as world:
        world.apply("fine-tune", gpu=gpu, market="spot", timeout="4h")
        ids = [world.submit("fine-tune", **request).id for _ in range(count)]
        world.batch.starve(world.batch.jobs[world.record(ids[0]).batch_job_id].queue, Cause(cause))
        world.run(700)
        return ids


def start(world, *attempts, **request):
    """The id of a job of `fit` whose first attempt has just started."""
    world.batch.script += attempts
    job = world.submit("fit", **request)
    world.run(12)
    return job.id


def report(world, job_id, series, progress=None):
    """`series` is {name: [(seconds since the job started, value)]}."""
    job = world.record(job_id)
    began = job.started_at.timestamp()
    series = {name: [[began + at, value] for at, value in points] for name, points in series.items()}
    last = {name: points[-1][1] for name, points in series.items() if not name.endswith(("_percent", "_mib"))}
    summary = {"batch_job_id": job.batch_job_id, "attempt": len(job.attempts), "at": world.clock.time}
    summary |= {"format": 1, "progress": progress, "last_metrics": last}
    world.storage.place(world.stack.metrics(job_id), json.dumps({"format": 1, "series": series}).encode())
    world.storage.place(world.stack.summary(job_id), json.dumps(summary).encode())

    def add_to_the_report():
        objects = world.storage.objects
        objects[place] = json.dumps(json.loads(objects[place]) | {"summary": summary}).encode()

    place = world.stack.report(job_id, job.batch_job_id)
    world.storage.when_present(place, add_to_the_report)


def training(times, loss):
    return {
        "loss": [(at, loss(at)) for at in times],
        "accuracy": [(at, 0.95 - 0.6 * math.exp(-at / 150)) for at in times],
        "step": [(at, at * 10) for at in times],
        "gpu_percent": [(at, 85 + at * 7 % 13) for at in times],
        "gpu_memory_mib": [(at, min(9216, at * 300)) for at in times],
        "cpu_percent": [(at, 150 + at * 11 % 47) for at in times],
        "memory_mib": [(at, 3000 + at) for at in times],
    }


def a_bit_of_everything(scene):
    [stuck] = starved(scene, "A10G", "no_spot_capacity")
    curves = {lr: lambda at, lr=lr: 0.1 + 2 * math.exp(-at * lr) for lr in (0.001, 0.003, 0.01)}
    curves[1.0] = lambda at: 2 * 1.2**at if at < 260 else "NaN"
    with scene as world:
        apply_fit(world)
        for lr, loss in curves.items():
            done = start(world, Attempt(work=300, log=("Training",)), params={"lr": lr}, group="lr-sweep")
            report(world, done, training(range(0, 300, 3), loss))
        failed = scene.ran("fit", exit_code=1, log=(*(f"step {n}" for n in range(600)), *TRACEBACK))
        log = tuple(f"step {n}" for n in range(40))
        attempts = Attempt("lost_host", work=200), Attempt(boot=90, work=3000, log=log)
        running = start(world, *attempts, market="spot", labels={"team": "vision"})
        world.run(500)
        series = training([*range(0, 200, 2), *range(300, 500, 2)], curves[0.01])
        report(
            world,
            running,
            series,
            {"done": 5000, "total": 20000, "eta_seconds": 1200, "measured_seconds": 90},
        )
    return SimpleNamespace(stuck=stuck, done=done, failed=failed, running=running)
