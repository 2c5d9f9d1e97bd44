"""`open(path, "w")` empties a file at once, but its descriptor shows only when the call returns.

For a file of gigabytes that is seconds later. Here the script waits in another call that no signal stops, and
the test does the emptying.
"""

import signal
import sys
from pathlib import Path

import pytest

from gpubatch.runner.process import proc
from tests.runner.container import OUTPUTS, eventually, saved_checkpoint

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

SOURCE = """
    put(checkpoint / "model", "whole"); put(out / "model", "whole")
    pipe = os.environ["TMPDIR"] + "/pipe"
    os.mkfifo(pipe); wait_for("saved"); print(os.getpid(), out, checkpoint, "calling")
    os.posix_spawn("/bin/sh", ["sh"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, pipe, os.O_RDONLY, 0)])
    wait_for("never")
"""
WHOLE = ({"model": "whole"}, b"whole")


def saved(s3):
    return saved_checkpoint(s3), s3.under(OUTPUTS).get("model")


@pytest.fixture
def in_a_long_call(container, s3):
    """Gives the script's pid and its two files. The call returns when the pipe is opened."""
    container.start_quick(SOURCE, checkpoint_seconds=0.02, stop_seconds=120)
    eventually(lambda: saved(s3) == WHOLE)
    container.release("saved")
    container.wait_until_printed("calling\n")
    pid, *folders = container.log.split()[-4:-1]
    eventually(lambda: any(one and one.parent == int(pid) for one in map(proc.process, proc.pids())))
    return int(pid), [Path(folder, "model") for folder in folders]


def test_a_file_that_is_being_opened_is_not_saved_as_empty(s3, in_a_long_call):
    _, models = in_a_long_call

    for model in models:
        model.write_bytes(b"")

    # By the time two more outputs have arrived, the runner has had its turns at the empty files.
    for name in ("first", "second"):
        models[0].with_name(name).write_text("x")
        eventually(lambda name=name: name in s3.under(OUTPUTS))
    assert saved(s3) == WHOLE


def test_a_file_that_was_being_opened_at_a_cancel_replaces_nothing(container, s3, in_a_long_call):
    pid, models = in_a_long_call
    container.process.terminate()
    eventually(lambda: proc.is_pending(pid, signal.SIGTERM))

    for model in models:
        model.write_bytes(b"")
    (container.tmp / "pipe").write_bytes(b"")

    assert "half-written: model" in container.wait().report["warnings"][0]
    assert saved(s3) == WHOLE
