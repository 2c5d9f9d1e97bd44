"""`connect`."""

import os
import shutil
import threading
from contextlib import suppress
from typing import Annotated

from typer import Argument, Option

from gpubatch.aws.connect import port_forwarding_command
from gpubatch.client.job import Job
from gpubatch_cli.errors import CommandError
from gpubatch_cli.loopback import LOOPBACK, is_local, listen, relay
from gpubatch_cli.options import JobId, Target
from gpubatch_cli.output import say, show, warn

PROGRAMS = {"aws": "the AWS CLI", "session-manager-plugin": "the Session Manager plugin for the AWS CLI"}


def connect(
    target: Target,
    job_id: JobId,
    port: Annotated[
        int, Argument(min=1, max=65535, metavar="PORT", help="The port that the job listens on.")
    ],
    local_port: Annotated[
        int | None,
        Option(min=0, max=65535, metavar="N", help="The port here; by default PORT, or else any free one."),
    ] = None,
) -> None:
    """Forward a port of a running job to this machine, for Jupyter or TensorBoard, and print its URL.

    It goes through Systems Manager, so the host needs no open port. The stack must have AllowConnect=true,
    and this machine the AWS CLI with its Session Manager plugin. That path is unproven on a real account.

    Examples:
        gpubatch connect 3f9a 6006
        gpubatch connect 3f9a 8888 --local-port 9999
    """
    client = target.client()
    job = client.job(job_id)
    instance = job.host()
    if is_local(client.api.url):
        # The job is a process here. Taking its own port could keep it from listening.
        with listen(local_port if local_port and local_port != port else 0, "--local-port") as listener:
            _tell(job, port, listener.getsockname()[1])
            threading.Thread(target=relay, args=(listener, port), daemon=True).start()
            with suppress(KeyboardInterrupt):
                say(f"The job has ended: it is {job.wait().status}.")
        return
    check_programs("Forwarding a port")
    free = _free_port(local_port, preferred=port)
    warn("Forwarding through Systems Manager has not been proven on a real account.")
    _tell(job, port, free)
    region = str(client.api.aws.region)
    command = port_forwarding_command(instance, port, free, region=region, profile=target.profile)
    os.execvp(command[0], command)


def check_programs(purpose: str) -> None:
    if missing := [what for program, what in PROGRAMS.items() if not shutil.which(program)]:
        raise CommandError(f"{purpose} needs {' and '.join(missing)}.", "Install that, and try again.")


def _tell(job: Job, port: int, local_port: int) -> None:
    say(f"Forwarding to port {port} of {job.id}. Ctrl-C stops this, and not the job.")
    show(f"http://{LOOPBACK}:{local_port}")


def _free_port(asked: int | None, preferred: int) -> int:
    if asked is None:
        with suppress(CommandError):
            return _free_port(preferred, preferred)
    with listen(asked or 0, "--local-port") as listener:
        return int(listener.getsockname()[1])
