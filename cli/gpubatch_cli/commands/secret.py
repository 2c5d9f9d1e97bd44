"""`secret`."""

import sys
from typing import Annotated

import typer
from typer import Argument

from gpubatch.client.client import Client
from gpubatch.client.text_files import Unreadable, to_text
from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.base.wording import listed
from gpubatch.domain.workload.secrets import MAX_SECRET_BYTES, secret_path
from gpubatch.domain.workload.webhooks import SECRETS_FOLDER
from gpubatch_cli.consent import confirm_on_terminal
from gpubatch_cli.errors import UsageError
from gpubatch_cli.options import Json, Target, Yes
from gpubatch_cli.output import hint, say, show_json, show_table, warn
from gpubatch_cli.views import words


def secret(
    target: Target,
    action: Annotated[str, Argument(metavar="ACTION", help="set, list or delete.")],
    names: Annotated[list[str] | None, Argument(metavar="[NAME]", help="Such as HF_TOKEN.")] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Keep tokens and passwords for jobs, encrypted, in SSM under /<stack>/. Nothing shows a value again.

    `set` reads the value from a hidden prompt, or from standard input, and drops the line breaks at its end.

    Examples:
        gpubatch secret set HF_TOKEN
        printenv WANDB_API_KEY | gpubatch secret set WANDB_API_KEY
        printenv WEBHOOK_SECRET | gpubatch secret set webhooks/backend
        gpubatch secret list
        gpubatch secret delete HF_TOKEN
    """
    if action not in ("set", "list", "delete"):
        raise UsageError("`secret` takes set, list or delete.", "No command shows a secret's value.")
    if action == "list":
        if names:
            raise UsageError("`secret list` takes no name.")
        _list(target, as_json=as_json)
        return
    # What follows the name is probably the value, so no message repeats it.
    if not names or len(names) > 1 or "=" in names[0]:
        raise UsageError(
            f"`secret {action}` takes one name, and nothing more.",
            "A value is read from a prompt or from standard input, so that it stays out of your shell's history:\n"
            f"  gpubatch secret {action} HF_TOKEN{target.flags}",
        )
    client = target.client()
    path = secret_path(client.stack()["name"], names[0])
    if action == "set":
        client.set_secret(path, _read_value(path))
        _say_set(path, target)
    else:
        _delete(client, path, yes=yes)
    if as_json:
        show_json({"reference": path})


def _list(target: Target, *, as_json: bool) -> None:
    secrets = target.client().secrets()
    if as_json:
        show_json({"secrets": [one.model_dump(mode="json") for one in secrets]})
    elif secrets:
        rows = [
            [one.name, one.reference, words.ago(one.updated_at), listed(one.used_by) or words.NOTHING]
            for one in secrets
        ]
        show_table(["NAME", "REFERENCE", "UPDATED", "USED BY"], rows, right=["UPDATED"])
    else:
        hint("No secrets yet. Set one", f"gpubatch secret set HF_TOKEN{target.flags}")


def _read_value(path: str) -> str:
    if sys.stdin.isatty():
        return str(typer.prompt(f"The value of {path} (hidden)", hide_input=True, err=True))
    # UTF-16, which PowerShell writes, takes twice the room.
    content = sys.stdin.buffer.read(4 * MAX_SECRET_BYTES)
    try:
        return to_text(content).rstrip("\n")
    except Unreadable:
        raise Invalid.at(
            "value", f"must be up to {MAX_SECRET_BYTES:,} bytes of UTF-8 text; use base64"
        ) from None


def _say_set(path: str, target: Target) -> None:
    name = path.split("/", 2)[2]
    if name.startswith(SECRETS_FOLDER):
        say(f"Set {path}. Webhooks use this value within a few seconds.")
        hint("To sign with it", f"webhook: {{url: https://HOST/PATH, secret: {path}}}")
        return
    variable = name if name.isidentifier() else "VARIABLE"
    say(f"Set {path}. Jobs that start from now on get this value.")
    hint("In a workload", f"secrets: {{{variable}: {path}}}")
    option = name if variable == name else f"{variable}={name}"
    hint("For one run", f"gpubatch run --secret {option}{target.flags} -- COMMAND")


def _delete(client: Client, path: str, *, yes: bool) -> None:
    users = listed(name for one in client.secrets() if one.reference == path for name in one.used_by)
    verb = "send webhooks" if path.split("/", 2)[2].startswith(SECRETS_FOLDER) else "start"
    used = f", which {users} can't {verb} without" if users else ""
    confirm_on_terminal(f"Delete {path}{used}?", yes=yes)
    client.delete_secret(path)
    say(f"Deleted {path}.")
    if users:
        warn(f"Jobs of {users} can't {verb} until it is set again.")
