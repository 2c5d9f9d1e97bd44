"""`init`."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, prompt

from gpubatch.client.schema import workload_schema
from gpubatch.client.settings import stack_name
from gpubatch.domain.base.wording import listed, printable
from gpubatch.domain.workload.commands import SCRIPT_SHELL
from gpubatch.domain.workload.workload_rules import parse_workload
from gpubatch_cli import starter
from gpubatch_cli.errors import CommandError, UsageError
from gpubatch_cli.moving_in import programs
from gpubatch_cli.moving_in.converting.conversion import convert
from gpubatch_cli.moving_in.environment import environment_for
from gpubatch_cli.moving_in.project import Project
from gpubatch_cli.moving_in.workload_text import converted_text, first_text
from gpubatch_cli.options import Gpu, Yes
from gpubatch_cli.output import hint, interactive, say, warn


def init(
    folder: Annotated[Path, Argument(metavar="[FOLDER]", help="By default, this one.")] = Path(),
    source: Annotated[
        Path | None,
        Option(
            "--from", metavar="FILE", help="Convert a Batch job definition, or a SkyPilot or dstack task."
        ),
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The workload's name; by default the folder's.")
    ] = None,
    command: Annotated[
        str | None,
        Option("--command", metavar="COMMAND", help="What to run; by default the likeliest script."),
    ] = None,
    gpu: Gpu = None,
    image: Annotated[
        str | None, Option(metavar="NAME", help="The image; by default one that suits the script.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace a workload.yaml that is there.")] = False,
    yes: Yes = False,
) -> None:
    """Write a workload.yaml for a folder, from its script and dependencies, or from another tool's file.

    A folder with no code also gets a starter script.

    Examples:
        gpubatch init
        gpubatch init experiments/lora --name lora --gpu 24GB
        gpubatch init --command "torchrun --nproc-per-node 4 train.py" --gpu A10G:4
        gpubatch init --from task.sky.yaml
    """
    file = folder / "workload.yaml"
    if file.exists() and not force:
        raise CommandError(f"{file} is already there.", "Edit it, or replace it with --force.")
    options = {"name": name, "command": command, "gpu": gpu, "image": image}
    given = {field: value for field, value in options.items() if value}
    parse_workload(starter.REQUIRED_FIELDS | given)
    name = _convert(source, file, given) if source else _describe(file, given, interactive() and not yes)
    say()
    hint("Publish it", f"gpubatch apply {shlex.quote(str(file))}")
    hint("Then run it", f"gpubatch submit {name} --logs")


def _convert(source: Path, file: Path, given: dict[str, str]) -> str:
    kind, draft = convert(source, file.parent, stack_name(None))
    draft.fields = {"name": starter.name_for(file.parent.resolve())} | draft.fields | given
    _write(file, converted_text(draft.checked(), draft.notes))
    say("Wrote ", (str(file), "bold"), f" from {source}, {kind.value}. What it changed or left out:")
    for note in draft.notes:
        say(f"  - {note}")
    return str(draft.fields["name"])


def _describe(file: Path, given: dict[str, str], asking: bool) -> str:
    project = Project(file.parent)
    blank = "command" not in given and programs.is_blank(project)
    name = given.get("name") or _answer("Name", starter.name_for(project.folder), asking)
    found = [] if blank or "command" in given else programs.find_programs(project)
    if blank:
        typed = f"python3 {starter.STARTER_SCRIPT}"
    else:
        typed = given.get("command") or _answer("Command", _first_command(project, found), asking)
    gpu = given.get("gpu") or _answer("GPU (1 for the cheapest, T4, A10G:4, 24GB...)", "1", asking)
    command = parse_workload(starter.REQUIRED_FIELDS | {"name": name, "command": typed, "gpu": gpu}).command
    is_script = tuple(command[:-1]) == SCRIPT_SHELL
    words = typed.split() if is_script else command

    environment = environment_for(project.folder, words, given.get("image"))
    fields: dict[str, Any] = {"name": name, "image": environment.image, "gpu": gpu}
    fields["command"] = typed if is_script and not environment.launcher else [*environment.launcher, *command]
    if environment.setup:
        fields["setup"] = environment.setup
    script = programs.script_in(project, words)
    if environment.env:
        fields["env"] = environment.env
    _write(file, first_text(fields, starter=blank))
    if blank:
        (file.parent / starter.STARTER_SCRIPT).write_text(starter.SCRIPT, encoding="utf-8")
        say("Wrote ", (str(file.parent / starter.STARTER_SCRIPT), "bold"), ", a starter script.")

    say("Wrote ", (str(file), "bold"), f", which runs `{typed}` in {environment.image}.")
    if environment.source:
        say(f"Its `setup` installs from {environment.source}.")
    if found[1:] and not asking:
        say(f"It could also run {listed(found[1:], 4, conjunction='or')}: edit `command` if so.")
    if script and words[-1:] == programs.command_for(project, script)[-1:]:  # noqa: SIM102
        if required := programs.required_options(project, script):
            warn(f"{script} requires {listed(required)}. Add its arguments to `command`.")
    for note in environment.notes:
        warn(note)
    return name


def _first_command(project: Project, found: list[str]) -> str:
    if not found:
        notebook = next((name for name in project.files if name.endswith(".ipynb")), None)
        example = (
            f"papermill {shlex.quote(notebook)} ${{{{ output_dir }}}}/run.ipynb"
            if notebook
            else "python3 -m my_package"
        )
        raise UsageError(
            f"No script to run was found in {project.folder}.",
            f"Say what to run:\n  gpubatch init --command {shlex.quote(example)}",
        )
    return shlex.join(programs.command_for(project, found[0]))


def _write(file: Path, text: str) -> None:
    schema = file.parent / starter.SCHEMA_FILE
    schema.parent.mkdir(parents=True, exist_ok=True)
    schema.write_text(json.dumps(workload_schema(), indent=2) + "\n", encoding="utf-8")
    file.write_text(text, encoding="utf-8")


def _answer(question: str, default: str, asking: bool) -> str:
    return str(prompt(question, default=printable(default), err=True)) if asking else default
