"""Spot's two-minute notice."""

import os
import signal

import pytest

from gpubatch.runner.attempt import Attempt
from gpubatch.runner.base.parallel import in_background
from gpubatch.runner.base.tuning import Tuning
from gpubatch.runner.context import Context
from gpubatch.runner.environment import Workspace
from gpubatch.runner.logs.relay import RecentOutput
from gpubatch.runner.manifest import Manifest
from gpubatch.runner.process.processes import Processes
from gpubatch.runner.stopping.spot import metadata_endpoint
from tests.runner.container import JOB, OUTPUTS, eventually, saved_checkpoint, script, words
from tests.runner.imds import Imds

SAVES_ON_SIGNAL = """
    def save(*_):
        put(checkpoint / "step", "7")
        sys.exit({code})
    signal.signal(signal.SIGUSR1, save)
    print("ready"); wait_for("never")
"""


@pytest.fixture
def imds(container):
    with Imds() as server:
        container.env.update(server.env)
        yield server


def test_the_notice_saves_at_once_and_a_script_that_finishes_in_time_succeeds(container, s3, imds):
    source = "put(out / 'part', 'done'); put(checkpoint / 'step', '7'); print('ready'); wait_for('end')"
    container.start_quick(source)
    container.wait_until_printed("ready")
    eventually(lambda: imds.polls)
    imds.tokens.clear()  # A token lasts six hours, and a job may last longer.

    imds.give_notice()

    assert eventually(lambda: saved_checkpoint(s3)) == {"step": "7"}
    assert s3.under(OUTPUTS) == {"part": b"done"}
    container.release("end")
    assert container.wait().exit_code == 0


@pytest.mark.parametrize("code", [0, 1])
def test_a_script_that_exits_on_the_signal_is_saved_and_its_container_waits_for_the_host(
    container, s3, imds, code
):
    wrapped = [*words("/bin/sh", "-c", '"$@"; exit $?', "sh"), *script(SAVES_ON_SIGNAL.format(code=code))]
    container.start_quick(wrapped, spot_signal="SIGUSR1")
    container.wait_until_printed("ready")

    imds.give_notice()

    container.wait_until_printed("waiting for the host to go")
    assert saved_checkpoint(s3) == {"step": "7"}
    assert s3.under(f"reports/{JOB}/") and container.process.poll() is None
    assert container.cancel().exit_code == (code or 143)


def test_the_sigterm_of_the_hosts_shutdown_does_not_end_the_container_first(container, s3, imds):
    container.start_quick("put(checkpoint / 'step', '7'); print('ready'); wait_for('never')")
    container.wait_until_printed("ready")
    imds.give_notice(seconds=0)
    container.wait_until_printed("takes this Spot host back")

    container.process.terminate()

    container.wait_until_printed("waiting for the host to go")
    assert saved_checkpoint(s3) == {"step": "7"}


def test_a_host_that_never_goes_is_not_paid_for_forever(container, imds):
    container.start_quick(SAVES_ON_SIGNAL.format(code=0), {"host_overdue": 0}, spot_signal="SIGUSR1")
    container.wait_until_printed("ready")

    imds.give_notice(seconds=0)

    outcome = container.wait()
    assert outcome.exit_code == 143
    assert "did not take the host" in outcome.report["warnings"][-1]


def test_the_metadata_service_is_found_and_switched_off_as_in_awss_sdks():
    loopback = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": "http://127.0.0.1:9/"}

    assert metadata_endpoint({}) == "http://169.254.169.254"
    assert metadata_endpoint(loopback) == "http://127.0.0.1:9"
    assert metadata_endpoint({**loopback, "AWS_EC2_METADATA_DISABLED": "True"}) is None


def test_a_notice_that_comes_while_the_command_is_being_started_signals_it(client, report, tmp_path):
    class NoticeAtStart(Processes):
        def start(self, *arguments):
            process = super().start(*arguments)
            in_background(lambda: attempt.command.answer_spot_notice(0)).join(0.2)
            return process

    uris = (f"s3://stack/{name}/" for name in ("outputs", "checkpoints", "report"))
    manifest = Manifest("starting", words("/bin/sleep", "60"), *uris, spot_signal="SIGUSR1")
    context = Context(client, manifest, {}, NoticeAtStart(), Workspace(str(tmp_path)), report, Tuning())
    attempt = Attempt(context, RecentOutput(os.pipe()[0]))

    attempt.run()

    attempt.clean_up()
    assert report.exit_code == 128 + signal.SIGUSR1
