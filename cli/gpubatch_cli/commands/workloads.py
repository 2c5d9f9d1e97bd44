"""`validate`, `apply`, `workloads`, `delete` and `schema`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gpubatch.client.errors import Conflict, NotFound
from gpubatch.client.git import git_state
from gpubatch.client.progress import format_bytes
from gpubatch.client.schema import workload_schema
from gpubatch.client.workload_file import WorkloadFile
from gpubatch.domain.base.wording import counted
from gpubatch.domain.workload.named_inputs import lacking_inputs
from gpubatch.domain.workload.placeholder_rules import uses_input
from gpubatch_cli.commands.revisions import current_revision, print_history
from gpubatch_cli.consent import confirm_on_terminal
from gpubatch_cli.errors import UsageError
from gpubatch_cli.options import Json, Target, WorkloadName, Yes
from gpubatch_cli.output import hint, interactive, say, show, show_json, warn
from gpubatch_cli.secret_checks import warn_of_secrets
from gpubatch_cli.shipping import say_shipped
from gpubatch_cli.views import words
from gpubatch_cli.views.bars import transfer_bar
from gpubatch_cli.views.workloads import origin, show_applied, show_workload, show_workloads
from gpubatch_cli.workload_files import load_workloads

if TYPE_CHECKING:
    from gpubatch.client.client import Client

Paths = Annotated[
    list[Path] | None,
    Argument(
        metavar="[FILE|FOLDER]...",
        help="YAML or JSON. A folder, by default this one, means its workloads and each subfolder's workload.yaml.",
    ),
]


def validate(paths: Paths = None, as_json: Json = False) -> None:
    """Check a workload file, and show how it is understood. It needs no stack and no network.

    Examples:
        gpubatch validate workload.yaml
        gpubatch validate workloads/
        gpubatch validate workload.yaml --json
    """
    files = load_workloads(paths)
    for file in files:
        code = file.code()
        warn_of_secrets(file.workload.env, "name it in `secrets`")
        if not as_json:
            show(f"{file.path} is valid: ", (file.workload.name, "bold"))
            shipped = code and f"{counted(len(code.entries), 'file')}, {format_bytes(code.size)}"
            show_workload(file.workload.normal_form(), code=shipped)
            if file.workload.runner and any(not (one.batch or one.marker) for one in file.workload.uploads):
                say(
                    "Each upload gets a job of its own. If a file takes only seconds, add "
                    "`batch: {files: 500, wait: 5m}` to the trigger, and loop over the folder ${{ input }}."
                )
        for warning in code.warnings if code else ():
            warn(warning)
    if as_json:
        _show_all([file.workload.normal_form() for file in files], paths)


def apply(
    target: Target,
    paths: Paths = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would change, and change nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Publish workloads, with their code and triggers, and show what changes.

    Each change makes a new revision. Jobs already submitted keep theirs.

    Examples:
        gpubatch apply workload.yaml
        gpubatch apply workloads/ --dry-run
    """
    files = load_workloads(paths)
    client = target.client()
    for file in files:
        warn_of_secrets(file.workload.env, "name it in `secrets`", target.flags)
    answers = [_apply(client, file, dry_run=dry_run, quiet=as_json) for file in files]
    if as_json:
        _show_all(answers, paths)
    if dry_run:
        say("A dry run: nothing was changed.")
    elif len(files) == 1:
        workload = files[0].workload
        needs = "".join(f" -p {name}=..." for name, one in workload.params.items() if one.default is None)
        needs += " --input PATH" if workload.uploads or uses_input(workload) else ""
        needs += "".join(f" --inputs {name}=PATH" for name in lacking_inputs(workload))
        hint("Start a job", f"gpubatch submit {workload.name}{needs} --logs{target.flags}")


def _apply(client: "Client", file: WorkloadFile, *, dry_run: bool, quiet: bool) -> dict[str, Any]:
    before = current_revision(client, file.workload.name)
    if code := file.code():
        say_shipped(code, flags=False, verb="Would ship" if dry_run else "Shipping")
    with transfer_bar(f"Applying {file.workload.name}") as progress:
        after = client.apply(file, dry_run=dry_run, progress=progress)
    name = (after["name"], "bold")
    if not quiet and not after["changed"]:
        show(name, f" is unchanged, at revision {after['revision']}.")
        _note_other_commit(client, file, after["revision"])
    elif not quiet:
        if before is None:
            show("Would create " if dry_run else "Created ", name, f", revision {after['revision']}:")
        else:
            show("Would update " if dry_run else "Updated ", name, f" to revision {after['revision']}:")
        show_applied(before, after, client.bucket, dry_run=dry_run)
    for warning in after["warnings"]:
        warn(warning)
    return after


def _note_other_commit(client: "Client", file: WorkloadFile, number: int) -> None:
    """The same files from another commit make no revision, so jobs go on naming the commit that first shipped them."""
    code = file.code()
    if not (code and (now := git_state(code))):
        return
    with suppress(NotFound):  # an older stack has no history
        then = client.revision(file.workload.name, number)
        if then["git_commit"] and now != {field: then[field] for field in now}:
            commit = words.commit(then["git_commit"], dirty=then["git_dirty"])
            say(f"These files were first shipped from {commit}, so its jobs name that commit.")


def _show_all(workloads: list[dict[str, Any]], paths: list[Path] | None) -> None:
    """The shape follows what was asked for, not what was found, so that a script can rely on it."""
    one_file = paths is not None and len(paths) == 1 and not paths[0].is_dir()
    show_json(workloads[0] if one_file else {"workloads": workloads})


def workloads(
    target: Target,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Show this one in full.")] = None,
    history: Annotated[bool, Option("--history", help="List its revisions, with what each changed.")] = False,
    revision: Annotated[int | None, Option(min=1, metavar="N", help="Show this revision of it.")] = None,
    limit: Annotated[
        int,
        Option(
            "--limit", "-n", min=1, metavar="N", help="How many revisions --history shows; by default 20."
        ),
    ] = 20,
    as_json: Json = False,
) -> None:
    """List the workloads, or show one with its params and triggers.

    Examples:
        gpubatch workloads
        gpubatch workloads train --history
        gpubatch workloads train --revision 3 --json
    """
    if (history or revision) and (name is None or (history and revision)):
        raise UsageError("Give a workload's name, and one of --history and --revision.")
    client = target.client()
    if name is not None and history:
        print_history(client, name, limit, as_json=as_json)
        return
    answer: dict[str, Any]
    if name is None:
        answer = {"workloads": client.workloads()}
    else:
        answer = client.revision(name, revision) if revision else client.workload(name)
    if as_json:
        show_json(answer)
    elif name is not None:
        show((name, "bold"), f", revision {answer['revision']}, {origin(answer)}")
        show_workload(answer, bucket=client.bucket)
    elif answer["workloads"]:
        show_workloads(answer["workloads"])
    else:
        hint("No workloads yet. Write one", "gpubatch init")


def delete(target: Target, name: WorkloadName, yes: Yes = False) -> None:
    """Remove a workload and its triggers. Its jobs go on, and their records and outputs stay.

    Examples:
        gpubatch delete train
    """
    client = target.client()
    if interactive() and not yes:
        triggers = counted(len(client.workload(name)["triggers"]), "trigger")
        confirm_on_terminal(f"Delete {name}, which has {triggers}?")
    waiting = (
        sum(batch.files for batch in client.waiting(name).batches) if _has_batch_trigger(client, name) else 0
    )
    followers = _followers(client, name)
    client.delete(name)
    say(f"Deleted {name}.")
    for follower in followers:
        warn(
            f"{follower} runs after {name}, so that trigger starts nothing new until {name} is applied again."
        )
    if waiting:
        warn(
            f"{counted(waiting, 'file')} waited for a batch, and will go to a REJECTED job that can be retried."
        )


def _followers(client: "Client", name: str) -> list[str]:
    return [
        workload["name"]
        for workload in client.workloads()
        if any(one.get("after", {}).get("workload") == name for one in workload["triggers"])
    ]


def _has_batch_trigger(client: "Client", name: str) -> bool:
    """False also for a workload that is gone or can't be read, which a delete must still clear up."""
    with suppress(NotFound, Conflict):
        return any(one.get("upload", {}).get("batch") for one in client.workload(name)["triggers"])
    return False


def schema() -> None:
    """Print the JSON Schema of a workload file, which gives editors completion and checks.

    Examples:
        gpubatch schema > workload.schema.json
    """
    show_json(workload_schema())
