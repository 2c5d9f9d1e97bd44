"""`submit`."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any

from typer import Argument, Option

from gpubatch.client.client import Client
from gpubatch.client.job import Job
from gpubatch.domain.base.wording import counted
from gpubatch.domain.workload.batching import MAX_FILES
from gpubatch.domain.workload.labels import parse_labels
from gpubatch_cli.arguments import check_group_size, grid_points, pairs, param_values
from gpubatch_cli.errors import UsageError
from gpubatch_cli.options import (
    IdempotencyKey,
    Input,
    Inputs,
    Json,
    Label,
    Logs,
    Resources,
    ResumeFrom,
    Target,
    Watch,
)
from gpubatch_cli.output import hint, say, show_json
from gpubatch_cli.starting import announce, explaining_lost_replies, pipe_ids, stage, stage_inputs
from gpubatch_cli.sweep import Sweep, SweepJob
from gpubatch_cli.views import words
from gpubatch_cli.views.jobs import show_plan
from gpubatch_cli.watching import watch_group


def submit(
    target: Target,
    workload: Annotated[
        str, Argument(metavar="WORKLOAD", help="The name of a workload that has been applied.")
    ],
    param: Annotated[
        list[str] | None,
        Option("--param", "-p", metavar="K=V", help="One of the workload's params. Repeatable."),
    ] = None,
    input: Input = None,
    inputs: Inputs = None,
    *,
    resources: Resources,
    grid: Annotated[
        list[str] | None,
        Option(metavar="K=V1,V2", help="A job for each value. Repeat it for every combination."),
    ] = None,
    each: Annotated[
        str | None, Option(metavar="S3_PREFIX", help="A job for each file under this prefix.")
    ] = None,
    batch: Annotated[
        int | None,
        Option(min=1, max=MAX_FILES, metavar="N", help="With --each, N files to a job, as a folder."),
    ] = None,
    group: Annotated[
        str | None,
        Option(
            "--group",
            "-g",
            metavar="NAME",
            help="The group to add to. A sweep skips the jobs that it has.",
        ),
    ] = None,
    depends_on: Annotated[
        list[str] | None, Option(metavar="ID", help="A job that must succeed first. Repeatable.")
    ] = None,
    label: Label = None,
    idempotency_key: IdempotencyKey = None,
    resume_from: ResumeFrom = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the host and the price, and start nothing.")
    ] = False,
    watch: Watch = False,
    logs: Logs = False,
    as_json: Json = False,
) -> None:
    """Start a job, or a group of them. When its output is piped, it prints each new job's id.

    Examples:
        gpubatch submit train -p epochs=5 --input data.csv --watch
        gpubatch submit train --inputs corpus=s3://datasets/poems/ --inputs weights=model.pt
        gpubatch submit train --label ticket=812 --idempotency-key ticket-812
        gpubatch submit train --gpu 24GB --dry-run
        gpubatch submit train -p epochs=20 --resume-from 3f9a
        gpubatch submit train --grid lr=1e-4,1e-3 --grid seed=1,2,3 --group sweep-1
        gpubatch submit transcribe --each s3://recordings/2026/ --batch 500
        gpubatch submit train --depends-on 3f9a --input s3://bucket/outputs/3f9a.../
    """
    given, axes = pairs("-p", param), pairs("--grid", grid)
    labels = parse_labels(label or (), "labels")
    if both := given.keys() & axes.keys():
        raise UsageError(f"{min(both)} is in both -p and --grid.", "Keep one of the two.")
    if input is not None and each is not None:
        raise UsageError("--each gives every job its input, so --input can't be used with it.")
    if batch is not None and each is None:
        raise UsageError("--batch needs --each, which names the files.")
    if logs and (axes or each is not None):
        raise UsageError("--logs follows one job.", "For a group, use --watch.")
    if idempotency_key is not None and (axes or each is not None):
        raise UsageError(
            "--idempotency-key is for one job.",
            "Give --group NAME: a repeat then adds only what the group lacks.",
        )
    client = target.client()
    declared = client.workload(workload)["params"] if given or axes or each is not None else {}
    params = param_values(declared, given)
    fields: dict[str, Any] = asdict(resources) | {"labels": labels}
    fields["depends_on"] = [client.job(one).id for ids in depends_on or () for one in ids.split(",")]
    fields["resume_from"] = resume_from and client.job(resume_from).id
    fields["inputs"] = stage_inputs(client, inputs, dry_run=dry_run)
    if not axes and each is None:
        uri = stage(client, input, dry_run=dry_run)
        fields |= {"group": group, "idempotency_key": idempotency_key}
        with explaining_lost_replies(f"--workload {workload}", target.flags):
            job = client.submit(workload, params, input=uri, dry_run=dry_run, **fields)
        if dry_run:
            _show_dry_run(job, 1, as_json=as_json)
        else:
            announce(job, target, watch=watch, logs=logs, as_json=as_json)
        return

    name = group or f"{workload}-{datetime.now().astimezone():%Y%m%d-%H%M%S}"
    sweep = Sweep(
        client,
        workload,
        name,
        declared,
        [params | point for point in grid_points(declared, axes)],
        fields["inputs"],
    )
    if each is not None and batch:
        missing, present = _plan_batches(client, sweep, name, each, batch), 0
    else:
        sources = [stage(client, input, dry_run=dry_run)] if each is None else _files_under(client, each)
        check_group_size(len(sources) * len(sweep.points))
        missing, present = sweep.plan(sources)
    if present:
        say(f"{name} already has {present:,} of these {counted(present + len(missing), 'job')}.")
    if dry_run:
        if missing:
            _show_dry_run(sweep.submit_one(missing[0], fields, dry_run=True), len(missing), as_json=as_json)
        elif as_json:
            show_json({"jobs": []})
        return
    repeat = f"Or repeat the command with this option, which adds only what is missing:\n  --group {name}"
    with explaining_lost_replies(f"--group {name}", target.flags, repeat=repeat):
        jobs = sweep.submit(missing, fields)
    if jobs:
        assert jobs[0].placement
        say(f"Submitted {counted(len(jobs), 'job')} to {name}: {words.host(jobs[0].placement)} each.")
    if not as_json:
        pipe_ids(jobs)
    elif not watch:
        show_json({"group": name, "jobs": [job.raw for job in jobs]})
    sweep.raise_if_incomplete()
    if watch:
        watch_group(client, name, target, as_json=as_json, at_least=present + len(jobs))
    else:
        hint("Follow them", f"gpubatch watch --group {name}{target.flags}")


def _plan_batches(client: Client, sweep: Sweep, group: str, prefix: str, size: int) -> list[SweepJob]:
    uris = _files_under(client, prefix)
    # As with a trigger, the folder ends at the prefix's last slash. `--each in` means the folder in/, though.
    whole = prefix if "://" in prefix else f"s3://{client.bucket}/{prefix}"
    is_folder = all(uri.startswith(f"{whole}/") for uri in uris)
    missing, present = sweep.plan_batches(
        f"{whole}/" if is_folder else whole[: whole.rfind("/") + 1], uris, size
    )
    check_group_size(len(missing))
    if present:
        say(f"{group} already has {present:,} of these {counted(len(uris) * len(sweep.points), 'file')}.")
    if sizes := [len(planned.files or ()) for planned in missing]:
        say(f"{counted(sum(sizes), 'file')}, in batches of up to {max(sizes):,}.")
    return missing


def _files_under(client: Client, prefix: str) -> list[str]:
    if files := client.objects(prefix):
        return files
    raise UsageError(
        f"There is no file under {prefix}.", "--each takes an s3:// prefix, or one in the stack's bucket."
    )


def _show_dry_run(job: Job, count: int, *, as_json: bool) -> None:
    if as_json:
        show_json(job.raw)
    else:
        show_plan(job, count)
    say("\nA dry run: nothing was started.")
