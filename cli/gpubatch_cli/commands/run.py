"""`run`."""

import shlex
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gpubatch.client.code import select_code
from gpubatch.client.job import Job
from gpubatch.client.mirror import Mirror
from gpubatch.domain.base.validation import parse
from gpubatch.domain.base.wording import listed
from gpubatch.domain.job.job import Status
from gpubatch.domain.workload.commands import placeholders_in, variable_for
from gpubatch.domain.workload.labels import parse_labels
from gpubatch.domain.workload.params import resolve_params
from gpubatch.domain.workload.request import JobRequest
from gpubatch.domain.workload.workload_rules import parse_workload
from gpubatch_cli.ad_hoc import apply_and_start, marks_for, settings_in
from gpubatch_cli.arguments import pairs, param_values
from gpubatch_cli.consent import confirm_on_terminal
from gpubatch_cli.default_image import default_image
from gpubatch_cli.downloads import default_folder, say_fetched
from gpubatch_cli.errors import UsageError
from gpubatch_cli.options import (
    IdempotencyKey,
    Input,
    Inputs,
    Json,
    Label,
    Resources,
    ResumeFrom,
    Target,
)
from gpubatch_cli.output import say, show_json, warn
from gpubatch_cli.run_settings import environment_of, say_kept, with_default_keep
from gpubatch_cli.secret_checks import references_for, warn_of_secrets
from gpubatch_cli.shipping import say_shipped
from gpubatch_cli.starter import DEFAULT_IMAGE
from gpubatch_cli.starting import announce, explaining_lost_replies, say_submitted, stage, stage_inputs
from gpubatch_cli.views.bars import transfer_bar
from gpubatch_cli.watching import conclude, follow_job

WORKLOAD_FILES = ("workload.yaml", "workload.yml", "workload.json")
OPENING = "${{"
PATHS = ("input", "output_dir", "checkpoint_dir")


def run(
    target: Target,
    command: Annotated[
        list[str] | None, Argument(metavar="-- COMMAND...", help="Passed on as it is, with no shell.")
    ] = None,
    source: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help="Take the settings, and the command, from a workload file."),
    ] = None,
    *,
    resources: Resources,
    image: Annotated[
        str | None, Option(metavar="NAME", help=f"The container image; by default {DEFAULT_IMAGE}.")
    ] = None,
    setup: Annotated[
        str | None,
        Option(
            metavar="COMMAND",
            help="To run first; by default it installs the project's dependencies.",
        ),
    ] = None,
    cache: Annotated[
        bool | None,
        Option(
            "--cache/--no-cache",
            help="Keep packages and models for later runs; by default if there is a setup.",
        ),
    ] = None,
    include: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="A file, folder or glob to ship even though it is ignored."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="A path or pattern to download at the end; by default all that the command writes.",
        ),
    ] = None,
    checkpoint_dir: Annotated[
        str | None,
        Option(metavar="DIR", help="The script's checkpoint folder, restored after a lost host."),
    ] = None,
    resume_args: Annotated[
        str | None, Option(metavar="ARGS", help="Added to the command when a checkpoint was restored.")
    ] = None,
    checkpoint_every: Annotated[
        str | None, Option(metavar="DURATION", help="How often the checkpoint is saved; by default 5m.")
    ] = None,
    input: Input = None,
    inputs: Inputs = None,
    env: Annotated[
        list[str] | None,
        Option("--env", "-e", metavar="K=V", help="An environment variable, not for secrets. Repeatable."),
    ] = None,
    secret: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A variable from `gpubatch secret set NAME`; or VARIABLE=NAME."),
    ] = None,
    param: Annotated[
        list[str] | None, Option("--param", "-p", metavar="K=V", help="With --from, one of its parameters.")
    ] = None,
    group: Annotated[
        str | None, Option("--group", "-g", metavar="NAME", help="A name to list and compare runs under.")
    ] = None,
    label: Label = None,
    resume_from: ResumeFrom = None,
    to: Annotated[
        Path | None,
        Option(
            "--to",
            "--output",
            "-o",
            metavar="FOLDER",
            help="For its outputs; by default gpubatch-outputs/ID.",
        ),
    ] = None,
    idempotency_key: IdempotencyKey = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Start it, and return at once.")] = False,
    as_json: Json = False,
) -> None:
    """Ship this folder, run a command in it on a GPU, follow its output, and fetch its files.

    What the command writes in its working directory is downloaded at the end. It finds its input at
    $GPUBATCH_INPUT, and each of --inputs at $GPUBATCH_INPUTS_<NAME>.

    It needs no workload file: it applies one named run-<folder>. Exits with 3 unless the job succeeds.

    Examples:
        gpubatch run --gpu L4 -- python train.py --epochs 3
        gpubatch run --include data/ --checkpoint-dir out --resume-args=--resume -- python train.py
        gpubatch run --secret HF_TOKEN --group tuning -- python train.py --lr 1e-4
        gpubatch run --from workload.yaml -p epochs=1
        gpubatch run --keep out/ --setup "pip install timm" -- python train.py
    """
    _check_command(command, source, target.flags)
    variables, labels = pairs("--env", env), parse_labels(label or (), "labels")
    if warn_of_secrets(variables, "pass --secret {name}", target.flags):
        confirm_on_terminal("Store it as a plain variable anyway?")
    asked = {
        "image": image,
        **asdict(resources),
        "include": include or None,
        "keep": keep or None,
        "checkpoint_dir": checkpoint_dir,
        "resume_args": resume_args,
        "checkpoint_every": checkpoint_every,
    }
    client = target.client()
    if source:
        workload = settings_in(source)
    else:
        assert command
        marks = marks_for(Path())
        found = environment_of(command, image, setup, image or default_image(client, marks["name"]))
        workload = {**marks, "image": found.image, "setup": found.setup, "env": found.env}
        command = [*found.launcher, *command]
    workload |= {name: value for name, value in asked.items() if value is not None}
    workload = with_default_keep(workload if setup is None else workload | {"setup": setup or None})
    if cache is not None or (workload.get("setup") and not source):
        workload["cache"] = None if cache is False else workload.get("cache") or True
    if command:
        workload = _with_command(workload, command)
    workload = _with_variables(workload, variables, {})
    # These are checked before anything is uploaded.
    spec = parse_workload(workload)
    params = param_values(spec.normal_form()["params"], pairs("-p", param))
    resolve_params(spec.params, params)
    parse(JobRequest, {"workload": spec.name, "group": group})
    started_at = time.time()
    if spec.code and not spec.code_sha256:
        say_shipped(select_code(Path(spec.code), include=spec.include), flags=True)
    say_kept(spec)
    workload = _with_variables(workload, {}, references_for(client, secret or [], target.flags))
    request: dict[str, Any] = {"group": group, "resume_from": resume_from and client.job(resume_from).id}
    request |= {"input": stage(client, input), "idempotency_key": idempotency_key, "labels": labels}
    request["inputs"] = stage_inputs(client, inputs)
    with explaining_lost_replies(f"--workload {spec.name}", target.flags):
        job = apply_and_start(
            client, workload, lambda revision: client.submit(spec.name, params, revision=revision, **request)
        )
    if detach:
        announce(job, target, watch=False, logs=False, as_json=as_json)
        return
    say_submitted(job)
    follow_job(job, target.flags, logs=True, as_json=as_json)
    if as_json:
        show_json(job.raw)
    if job.started_at and job.outages.ride_out(job.outputs):
        _download(job, to or default_folder(job.id), started_at)
    elif job.status is Status.SUCCEEDED and spec.keep:
        where = "in its working directory" if spec.keep is True else "that `keep` (or --keep) names"
        say(f"Nothing was downloaded, as it wrote no file {where}.")
    if job.status is not Status.SUCCEEDED:
        conclude(job, target.flags)


def _download(job: Job, folder: Path, started_at: float) -> None:
    mirror = Mirror(job.outputs, folder, job.outages, spare_after=started_at)
    with transfer_bar("Downloading") as progress:
        paths = mirror.sync(progress)
    say()
    say_fetched(paths, folder)
    if mirror.spared:
        yours, theirs = (listed(map(str, side)) for side in (mirror.spared, mirror.spared.values()))
        warn(f"Not replaced, as changed here since the run began: {yours}. The job's version: {theirs}.")


def _check_command(command: list[str] | None, source: Path | None, flags: str) -> None:
    found = None if source else next((name for name in WORKLOAD_FILES if Path(name).is_file()), None)
    if not (command or source):
        use = f"--from {found}{flags}" if found else f"{flags} -- python train.py".lstrip()
        raise UsageError(
            "There is no command to run.", f"Give one after --, or use --from:\n  gpubatch run {use}"
        )
    if command and len(command) == 1 and " " in command[0] and not Path(command[0]).exists():
        raise UsageError(
            "The command is one argument with spaces in it.",
            f"Leave the quotes out, or ask for a shell:\n  gpubatch run -- sh -c {shlex.quote(command[0])}",
        )
    if found:
        say(f"{found} is not used. For its image, setup and other settings, add --from {found}.")
    for name in placeholders_in(" ".join(command or ())):
        if name in PATHS or name.startswith("inputs."):
            warn(
                f"{OPENING} {name} }}}} is passed as it is, since `run` fills in no placeholders. For that "
                f"path, use a shell:\n  gpubatch run{flags} -- sh -c '... \"${variable_for(name)}\"'"
            )


def _with_command(workload: dict[str, Any], command: list[str]) -> dict[str, Any]:
    """A literal `${{` can't be escaped, so it is passed in a parameter, whose value is never expanded."""
    shipped = {"code": "."} if workload.get("runner", True) else {}
    literal = [argument.replace(OPENING, "${{ params.opening }}") for argument in command]
    params = workload.get("params", {}) | ({} if literal == command else {"opening": {"default": OPENING}})
    return shipped | workload | {"command": literal, "params": params}


def _with_variables(workload: dict[str, Any], env: dict[str, str], secrets: dict[str, str]) -> dict[str, Any]:
    """Each takes the place of a variable or a secret of the same name."""
    given = env.keys() | secrets.keys()
    return workload | {
        field: {name: one for name, one in workload.get(field, {}).items() if name not in given} | values
        for field, values in (("env", env), ("secrets", secrets))
    }
