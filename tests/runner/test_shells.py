"""`gpubatch exec`, from the one string that ECS is given to the process that the runner starts."""

import json
import os
import pty
import shlex
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from gpubatch.domain.launch.shells import JobContainer, exec_command, shell_program
from tests.runner.container import OUTPUTS, eventually, is_running, saved_checkpoint, script

AWKWARD = ["a b", "", "$HOME `id` ; #", "'\"\\", "{{ ssm:x }}", "é\n"]
WAITS = 'print("ready"); wait_for("end")'


class ExecClient:
    def __init__(self):
        self.program = shell_program(uuid.uuid4().hex)
        self.container = JobContainer(cluster="c", task_arn="t", name="default", program=self.program)

    def start(self, *command, **streams):
        """As ECS's agent does: the string is split, and no shell reads it."""
        streams = streams or {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        return subprocess.Popen(
            shlex.split(exec_command(self.container, command)), cwd="/", env={}, **streams
        )

    def run(self, *command):
        with self.start(*command) as process:
            return process.communicate(timeout=60)[0].decode(), process.returncode


@pytest.fixture
def shell_client():
    made = ExecClient()
    yield made
    shutil.rmtree(Path(made.program).parent, ignore_errors=True)


def test_a_command_has_the_jobs_user_folder_and_variables_and_no_secret_is_written_down(
    container, shell_client
):
    container.env["TOKEN"] = secret = uuid.uuid4().hex
    code = container.ship(("train.py", b""))
    container.write_manifest(script(WAITS), code=code, env={"RATE": "3"}, shell_program=shell_client.program)
    container.start()
    container.wait_until_printed("ready")
    look = (
        "import json, os, sys; print(json.dumps([os.getuid(), os.listdir(), dict(os.environ), sys.argv[1:]]))"
    )

    printed, exit_code = shell_client.run("python3", "-c", f"{look}; sys.exit(7)", *AWKWARD)

    user, files, variables, arguments = json.loads(printed)
    assert (exit_code, user, files, arguments) == (7, container.user or os.getuid(), ["train.py"], AWKWARD)
    assert (variables["TOKEN"], variables["RATE"]) == (secret, "3")
    home = Path(shell_client.program).parent
    assert home.stat().st_mode & 0o077 == 0
    on_disk = [path for folder in (home, container.tmp) for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in on_disk if secret.encode() in path.read_bytes()]
    assert shell_client.run("no-such") == ("gpubatch: The command was not found: no-such\n", 127)
    container.release("end")
    outcome = container.wait()
    assert outcome.exit_code == 0 and secret not in outcome.log and not home.exists()


def test_a_shell_on_a_terminal_takes_ctrl_c_and_is_hung_up_with_its_client(container, shell_client):
    container.env["PATH"] += f":{os.defpath}"
    container.start_quick(WAITS, shell_program=shell_client.program)
    container.wait_until_printed("ready")
    near, far = pty.openpty()
    os.set_blocking(near, False)
    seen = bytearray()

    def shows(text):
        try:
            seen.extend(os.read(near, 4096))
        except BlockingIOError:
            return text in seen

    with shell_client.start(stdin=far, stdout=far, stderr=far) as client:
        os.write(near, b"echo $$ > $TMPDIR/shell; python3 -c 'print(6 * 7 * 1000, flush=True); input()'\n")
        eventually(lambda: shows(b"42000"))
        os.write(near, b"\x03")
        eventually(lambda: shows(b"KeyboardInterrupt"))
        shell = int((container.tmp / "shell").read_text())
        assert is_running(shell)
        client.kill()
    eventually(lambda: not is_running(shell))
    assert "42000" not in container.log
    for end in near, far:
        os.close(end)


GUEST = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
swap = open(os.path.join(os.environ["GPUBATCH_CHECKPOINT_DIR"], f"edit-{os.getpid()}.bin"), "wb")
swap.write(bytes(9)); swap.flush()
os.write(1, b"%d\\n" % os.getpid())
time.sleep(600)
"""
SAVES = """
print("ready"); wait_for("save")
put(checkpoint / "state", "one"); wait_for("again")
put(checkpoint / "state", "two"); put(out / "model", "whole"); print("saved"); wait_for("end")
"""


@pytest.mark.parametrize("ending", ["exit", "cancel"])
def test_what_a_shell_leaves_open_holds_up_no_save_and_ends_with_the_job(container, s3, shell_client, ending):
    container.start_quick(SAVES, shell_program=shell_client.program, checkpoint_seconds=0.1, stop_seconds=600)
    container.wait_until_printed("ready")
    with shell_client.start("python3", "-c", GUEST) as client:
        guests = [int(client.stdout.readline()) for _ in range(2)]
        container.release("save")
        eventually(lambda: (saved_checkpoint(s3) or {}).get("state") == "one", seconds=25)
        container.release("again")
        container.wait_until_printed("saved\n")
        if ending == "exit":
            container.release("end")
        outcome = container.wait() if ending == "exit" else container.cancel()

        assert client.communicate(timeout=60)[0] == b"gpubatch: The job has ended.\n"
    assert not any(map(is_running, guests))
    assert (saved_checkpoint(s3)["state"], s3.under(OUTPUTS)["model"]) == ("two", b"whole")
    assert (outcome.exit_code, outcome.report["warnings"]) == ({"exit": 0, "cancel": 143}[ending], [])


def test_with_no_runner_the_arguments_survive_the_agents_split():
    line = exec_command(JobContainer(cluster="c", task_arn="t", name="default"), ["echo", *AWKWARD, "{{{"])

    assert shlex.split(line) == ["echo", *AWKWARD, "{{{"] and "{{" not in line
