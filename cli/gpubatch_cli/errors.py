"""Turns every error into a sentence, a fix and an exit code. Commands just raise."""

import os

from gpubatch.client.errors import ApiError, InvalidFile, JobRefused, SetupError, without_fix
from gpubatch.client.settings import explain
from gpubatch.domain.base.errors import CallFailed, GpubatchError, Invalid, Refused
from gpubatch_cli.output import err, say
from gpubatch_cli.views.diagnosis import show_diagnosis, show_fix

ERROR, BAD_INPUT, JOB_FAILED, INTERRUPTED = 1, 2, 3, 130


class CommandError(GpubatchError):
    """Lines of `fix` that start with two spaces are commands."""

    def __init__(self, message: str, fix: str = "", *, exit_code: int = ERROR) -> None:
        super().__init__(message)
        self.fix, self.exit_code = fix, exit_code


class UsageError(CommandError):
    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message, fix, exit_code=BAD_INPUT)


def report(error: Exception) -> int:
    """Prints the error, and gives the exit code."""
    if os.environ.get("GPUBATCH_DEBUG"):
        raise error
    if isinstance(error, CallFailed):
        error = explain(error)
    if isinstance(error, Refused | JobRefused):
        show_diagnosis(error.diagnosis, heading="Refused", console=err)
        say("\nNothing was started.")
        return ERROR
    if isinstance(error, Invalid):
        _report_fields(error)
        return BAD_INPUT
    say(("Error: ", "bold red"), _message(error))
    if isinstance(error, CommandError | SetupError):
        show_fix(error.fix, err)
    if isinstance(error, ApiError) and error.status in (400, 413, 422):
        return BAD_INPUT
    return error.exit_code if isinstance(error, CommandError) else ERROR


def _report_fields(error: Invalid) -> None:
    named = [f"{field} {message}".strip() for field, message in error.errors]
    faults = error.located if isinstance(error, InvalidFile) else named
    if len(faults) == 1:
        say(("Error: ", "bold red"), faults[0])
        return
    say(("Error: ", "bold red"), f"{len(faults)} things are wrong.")
    for fault in faults:
        say(f"  {fault}")


def _message(error: Exception) -> str:
    if isinstance(error, GpubatchError):
        return without_fix(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return (
        f"{type(error).__name__}: {error}\n"
        "This is a fault in gpubatch. Run it again with GPUBATCH_DEBUG=1 for the traceback."
    )
