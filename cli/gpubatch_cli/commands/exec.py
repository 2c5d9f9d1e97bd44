"""`exec`."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Annotated

from typer import Argument

from gpubatch.aws.connect import execute_command
from gpubatch.domain.launch.shells import JobContainer, encoded, exec_command
from gpubatch_cli.commands.connect import check_programs
from gpubatch_cli.errors import CommandError
from gpubatch_cli.loopback import is_local
from gpubatch_cli.options import JobId, Target
from gpubatch_cli.output import warn

START_SECONDS = 10  # A job is RUNNING a moment before its runner listens.
USUAL_CAUSES = """The AWS CLI's message, above, has the cause:
  AccessDenied: only those with the stack's PublisherPolicy may enter a job.
  TargetNotConnected: wait a few seconds after a job starts. Its role needs the stack's JobPolicy, and its
  host must reach the ssmmessages endpoint."""


def exec_in_job(
    target: Target,
    job_id: JobId,
    command: Annotated[
        list[str] | None,
        Argument(metavar="[-- COMMAND...]", help="Passed on as it is, with no shell. By default, a shell."),
    ] = None,
) -> None:
    """Open a shell in a running job, or run one command there, in the job's own folder and environment.

    It goes through ECS Exec, and is for publishers. The stack must have AllowConnect=true, and this machine
    the AWS CLI with its Session Manager plugin. That path is unproven on a real account.

    Examples:
        gpubatch exec 3f9a
        gpubatch exec 3f9a -- nvidia-smi
        gpubatch exec 3f9a -- sh -c 'ls -l $GPUBATCH_CHECKPOINT_DIR'
    """
    command = command or []
    argument = encoded(command)
    client = target.client()
    container = client.job(job_id).container()
    if is_local(client.api.url):
        os.execv(sys.executable, [sys.executable, "-I", _local_program(container), argument])
    check_programs("Entering a job")
    warn("Entering a job through ECS Exec has not been proven on a real account.")
    if container.program is None:
        warn(
            "This workload has `runner: false`, so you are root, with the container's own folder and variables."
        )
    if not os.isatty(0):
        warn("ECS Exec expects a terminal. Without one, the session may end before the command does.")
    line = execute_command(
        container, exec_command(container, command), region=str(client.api.aws.region), profile=target.profile
    )
    for number in (signal.SIGINT, *([signal.SIGQUIT] if os.name == "posix" else [])):
        signal.signal(number, lambda *_: None)  # The plugin passes these keys on to the command.
    if subprocess.run(line, check=False).returncode:
        raise CommandError("The session with the job failed.", USUAL_CAUSES)


def _local_program(container: JobContainer) -> str:
    """On the local stack the job is a process here, so its program is on this machine."""
    if container.program is None:
        raise CommandError("The local stack can't enter a job that has `runner: false`.")
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError):
            found = os.stat(container.program)
            if found.st_uid == os.getuid() and os.access(container.program, os.X_OK):
                return container.program
        time.sleep(0.1)
    raise CommandError(
        "The job could not be reached on this machine.",
        "It may have ended. If not, run this as the user that runs the local stack, on the same machine.",
    )
