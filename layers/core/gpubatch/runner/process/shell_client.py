"""What `gpubatch exec` runs in the container: it lends its terminal to the runner, which starts the command.

The runner copies this file beside its socket, so it imports nothing of the package. Its one argument is the command,
as a JSON list in URL-safe base64, since ECS takes a single string and splits it by rules of its own.
"""

from __future__ import annotations

import array
import base64
import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import sys
import termios
import tty
from typing import Any, Iterator, Sequence

SOCKET = "socket"
CHUNK_BYTES = 64 * 1024
LAST_OUTPUT_SECONDS = 0.1
KILLED = 128 + signal.SIGKILL
JOB_ENDED = "The job has ended."


def main(folder: str, encoded: str) -> int:
    command = json.loads(base64.urlsafe_b64decode(encoded))
    with socket.socket(socket.AF_UNIX) as runner:
        try:
            runner.connect(os.path.join(folder, SOCKET))
            if os.isatty(0) and os.isatty(1):
                _run_on_a_terminal(runner, command, os.stat(folder).st_uid)
            else:
                _send(runner, {"command": command}, [0, 1, 2])
            line = runner.makefile("rb").readline()
        except (ConnectionError, FileNotFoundError):
            line = b""
    answer: dict[str, Any] = json.loads(line) if line else {"code": KILLED, "message": JOB_ENDED}
    code = int(answer["code"])
    # ECS does not pass an exit code on, and it always gives a terminal.
    unseen = code and command and os.isatty(1)
    message = answer.get("message") or (f"The command exited with code {code}." if unseen else None)
    if message:
        print(f"gpubatch: {message}", file=sys.stderr)
    return code


def _send(runner: socket.socket, request: dict[str, object], streams: Sequence[int]) -> None:
    runner.sendmsg([b"\0"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", streams))])
    runner.sendall(json.dumps(request).encode() + b"\n")


def _run_on_a_terminal(runner: socket.socket, command: list[str], user: int) -> None:
    """The command gets a terminal of its own: this one already controls another session."""
    near, far = os.openpty()
    if os.getuid() == 0:
        os.fchown(far, user, -1)
    termios.tcsetattr(far, termios.TCSANOW, termios.tcgetattr(0))

    def copy_size(*_: object) -> None:
        fcntl.ioctl(near, termios.TIOCSWINSZ, fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))

    copy_size()
    signal.signal(signal.SIGWINCH, copy_size)
    _send(runner, {"command": command, "terminal": os.environ.get("TERM") or "xterm"}, [far] * 3)
    os.set_blocking(near, False)
    with _raw_terminal():
        _relay(runner, near)


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)


def _relay(runner: socket.socket, terminal: int) -> None:
    """Until the runner answers. Keys wait their turn, so that a long paste can't hold up the output."""
    keys = b""
    while True:
        sources = [terminal, runner.fileno(), *([] if keys else [0])]
        readable, writable, _ = select.select(sources, [terminal] if keys else [], [])
        if runner.fileno() in readable:
            break
        if terminal in readable:
            _show(terminal)
        if writable:
            with contextlib.suppress(BlockingIOError):
                keys = keys[os.write(terminal, keys) :]
        if 0 in readable:
            keys = os.read(0, CHUNK_BYTES)
            if not keys:
                sys.exit(128 + signal.SIGHUP)
    # What the command left running may write for ever, so only a terminal's worth more is shown.
    for _chunk in range(32):
        if not select.select([terminal], [], [], LAST_OUTPUT_SECONDS)[0]:
            return
        _show(terminal)


def _show(terminal: int) -> None:
    with contextlib.suppress(BlockingIOError):
        sys.stdout.buffer.write(os.read(terminal, CHUNK_BYTES))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(main(os.path.dirname(sys.argv[0]), sys.argv[1]))
