"""Asking the user before a command deletes or spends."""

from typer import Exit

from gpubatch_cli.errors import ERROR, CommandError, UsageError
from gpubatch_cli.output import confirm, interactive


def require_consent(question: str, *, yes: bool, default: bool = False) -> None:
    """With no terminal to ask on, only --yes lets the command go on."""
    if not yes and not interactive():
        raise UsageError(
            "There is no terminal to ask on, so nothing was changed.", "To go ahead, pass --yes."
        )
    if not yes and not confirm(question, default=default):
        raise CommandError("Nothing was changed.")


def confirm_on_terminal(question: str, *, yes: bool = False) -> None:
    """With no terminal to ask on, as in a script, the command goes on."""
    if interactive() and not yes and not confirm(question):
        raise Exit(ERROR)
