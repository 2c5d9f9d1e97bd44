"""`gpubatch local`: run the stack in the foreground, and show what happens in it."""

import os
import shlex
import signal
import sys
import tempfile
import textwrap
import time
from collections.abc import Mapping
from pathlib import Path

from gpubatch.domain.base.wording import replace_controls
from gpubatch_local.errors import LocalStackError
from gpubatch_local.journal import Alert, Denial, Problem
from gpubatch_local.names import ACCOUNT, REGION, STACK
from gpubatch_local.scenarios import SCENARIOS
from gpubatch_local.stack import LocalStack

WHAT_IS_SIMULATED = """\
  Real:       the template, the functions, the runner and your commands.
  Simulated:  AWS itself (Batch, EC2, quotas, prices, S3, DynamoDB, IAM and the rest). Nothing is billed.
  Jobs run as processes on this machine, with your user's rights. Their image is not used."""


def serve(
    port: int,
    env_file: Path | str | None,
    parameters: Mapping[str, str] | None,
    scenario: str | None,
    watchdog_seconds: float,
) -> None:
    """Returns when interrupted. With no `env_file`, the variables go to standard output."""
    stack = LocalStack(port, parameters, scenario, watchdog_seconds)
    path = Path(env_file) if env_file else None
    if path and (path.is_dir() or not os.access(path.parent, os.W_OK)):
        raise LocalStackError(f"Cannot write {path}. Name a file in a folder that you can write to.")
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    # Set for SIGINT too: a shell starts a background command with it ignored.
    before = {number: signal.signal(number, signal.default_int_handler) for number in stops}
    try:
        _say("Starting the local stack...")
        with stack:
            _announce(stack.env, path, scenario)
            _follow(stack)
    except KeyboardInterrupt:
        _say("Stopped. The stack's jobs and files are gone.")
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _announce(env: dict[str, str], path: Path | None, scenario: str | None) -> None:
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
    _say(f"The stack {STACK} is ready at {env['AWS_ENDPOINT_URL']} (account {ACCOUNT}, {REGION}).\n")
    _say(WHAT_IS_SIMULATED)
    if scenario:
        _say(f"  Scenario {scenario}: {SCENARIOS[scenario]}")
    if path:
        _write_privately(path, exports)
        _say(f"\nIn another terminal: source {shlex.quote(str(path.absolute()))}")
    else:
        _say("\nIn another terminal:")
        print(exports, end="", flush=True)
    _say("\nAlerts and errors show here. Ctrl-C stops the stack.")


def _write_privately(path: Path, text: str) -> None:
    """Whoever waits for the file never sees half of it, and no other user sees the keys."""
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        with os.fdopen(descriptor, "w") as file:
            file.write(text)
        os.replace(draft, path)
    except OSError as error:
        raise LocalStackError(f"Cannot write {path}: {error.strerror}.") from None


def _follow(stack: LocalStack) -> None:
    seen = 0
    while True:
        for entry in stack.entries(seen):
            seen += 1
            if isinstance(entry, Alert):
                _report(f"Alert: {entry.subject}", entry.message)
            elif isinstance(entry, Problem):
                _report(f"Error in {entry.source}", entry.message)
            elif isinstance(entry, Denial):
                _report("Denied", str(entry))
        time.sleep(0.25)


def _report(title: str, text: str) -> None:
    _say(f"\n{time.strftime('%H:%M:%S')} {title}\n{textwrap.indent(text.rstrip(), '    ')}")


def _say(text: str) -> None:
    print(replace_controls(text, lambda _: "?"), file=sys.stderr, flush=True)
