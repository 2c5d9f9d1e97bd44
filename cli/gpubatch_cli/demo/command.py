"""`demo`."""

import os
from collections.abc import Mapping
from typing import Annotated

from typer import Option

from gpubatch.client.client import Client
from gpubatch_cli.demo.tour import Tour
from gpubatch_cli.errors import CommandError
from gpubatch_cli.output import hint, say, show
from gpubatch_local.errors import LocalStackError
from gpubatch_local.stack import LocalStack

# So that nobody waits ten minutes for the alert.
PARAMETERS = {"StuckAfterSeconds": "2"}

SIMULATED = """\
Real:       the template, the Lambda handlers, the job runner, the data and the training.
Simulated:  all of AWS (Batch, EC2, S3, DynamoDB, IAM, prices, the shortage of GPUs), on this machine.
            Jobs ran as local processes, not in their image. Nothing was billed, or sent anywhere."""


def demo(ui: Annotated[bool, Option("--ui", help="Then open the web page on its jobs.")] = False) -> None:
    """Train a small network from an upload, a POST and a schedule; then see a refusal and a stuck job.

    It runs on the local stack: no AWS account, no Docker and no network. Your AWS settings are not used.

    Examples:
        gpubatch demo
        gpubatch demo --ui
    """
    show(("gpubatch demo", "bold"), ": the real service on a simulated AWS account, on this machine.")
    try:
        with LocalStack(parameters=PARAMETERS, watchdog_seconds=1) as stack:
            _point_at(stack.env)
            client = Client()
            Tour(stack, client).run()
            show("\n", SIMULATED)
            if ui:
                from gpubatch_cli.ui.command import serve_page

                say("\nThe simulated EC2 is still out of hosts, so a new job will wait, and say why.")
                serve_page(client)
    except LocalStackError as error:
        raise CommandError(str(error)) from None
    say()
    hint("Run your own script here", "gpubatch local")
    hint("Or in your AWS account", "gpubatch deploy")


def _point_at(env: Mapping[str, str]) -> None:
    """Nothing of the user's own settings may lead the demo to a real account."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "BOTO"))]:
        del os.environ[name]
    os.environ.update(
        env,
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        no_proxy="*",
    )
