"""`local`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gpubatch_cli.arguments import pairs
from gpubatch_cli.errors import CommandError, UsageError
from gpubatch_local.errors import LocalStackError
from gpubatch_local.scenarios import SCENARIOS
from gpubatch_local.serve import serve


def local(
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="The port to listen on; by default any free one.")
    ] = 0,
    env_file: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Write its variables here, for another shell to source.",
        ),
    ] = None,
    parameter: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="One of the template's parameters. Repeatable.")
    ] = None,
    scenario: Annotated[
        str | None, Option(metavar="NAME", help=f"Make the account misbehave: {', '.join(SCENARIOS)}.")
    ] = None,
    watchdog_seconds: Annotated[
        float, Option(metavar="N", help="How often the watchdog runs; by default 60.")
    ] = 60,
) -> None:
    """Run the real template and functions on this machine, with no AWS account and no Docker, until Ctrl-C.

    Jobs run as local processes, so their image is not used.

    Examples:
        gpubatch local --env-file .env.local     # then, in another terminal: source .env.local
        gpubatch local --scenario no_capacity --parameter StuckAfterSeconds=5 --watchdog-seconds 2
    """
    if scenario is not None and scenario not in SCENARIOS:
        choices = "\n".join(f"{name}: {what}" for name, what in SCENARIOS.items())
        raise UsageError(f"There is no scenario {scenario}. These are the ones:", choices)
    try:
        serve(port, env_file, pairs("--parameter", parameter), scenario, watchdog_seconds)
    except LocalStackError as error:
        raise CommandError(str(error)) from None
