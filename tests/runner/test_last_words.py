"""What the runner adds to a failure: the log without its secrets, and a sidecar that has failed."""

import pytest

from gpubatch.runner.logs.masking import masked_lines
from gpubatch_local.account.execution.task_metadata import PATH, VARIABLE, task_response
from gpubatch_local.wire.server import Server
from tests.runner.container import saved_checkpoint, script


@pytest.mark.parametrize(
    ("secret", "printed", "left"),
    [
        ("correct horse", "bad login 'correct horse'!", "bad login '***'!"),
        ("tr0ub4dor&3xyzzy", "cut short: tr0ub4do...", "cut short: ***..."),
        ('{"user": "me", "pin": "4711"}', "pin 4711 of 47110", "*** *** of 47110"),
        ("first line\nsecond line", repr("first line\nsecond line"), r"'***\n***'"),
        ("pässwörd", "is pässwörd", "is ***"),
        ("", "nothing to hide", "nothing to hide"),
    ],
)
def test_a_secret_is_masked_in_whatever_part_it_is_printed(secret, printed, left):
    assert masked_lines(printed.encode(), [secret]) == [left]


def test_a_failed_job_with_secrets_reports_the_end_of_its_log_without_them(container):
    container.env["TOKEN"] = "open sesame"
    source = "print('x' * 200_000); raise ValueError('refused: ' + os.environ['TOKEN'])"

    outcome = container.run_quick(source, secrets=["TOKEN"])

    assert "ValueError: refused: ***" in outcome.report["masked_log"]
    assert "sesame" not in str(outcome.report) and len(str(outcome.report)) < 100_000


@pytest.fixture
def stopped(container):
    """The exit code of each sidecar that has stopped."""
    codes, server = {}, Server(0)
    server.start(lambda _: task_response(["main"], dict(codes)))
    container.env[VARIABLE] = server.url + PATH
    yield codes
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(("code", "says"), [(3, "exited with code 3"), (None, "could not start")])
def test_a_sidecar_that_fails_ends_the_job_after_a_save(container, s3, stopped, code, says):
    source = """
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        put(checkpoint / 'model', 'whole'); print('ready'); wait_for('never')
    """
    stopped["one-shot"] = 0
    container.start_quick(script(source), watch_sidecars=True)
    container.wait_until_printed("ready")

    stopped["server"] = code
    outcome = container.wait()

    assert outcome.exit_code == 1
    assert (outcome.report["failure"]["code"], outcome.report["failed_sidecar"]) == (
        "sidecar_failed",
        "server",
    )
    assert says in outcome.log and "ran_nothing" not in outcome.report
    assert saved_checkpoint(s3) == {"model": "whole"}


def test_nothing_runs_without_a_sidecar_that_never_started(container, stopped):
    stopped["server"] = None

    outcome = container.run_quick("print('it ran')", watch_sidecars=True)

    assert (outcome.exit_code, outcome.report["failed_sidecar"]) == (1, "server")
    assert outcome.report["ran_nothing"] and "it ran" not in outcome.log


def test_a_sidecar_that_has_finished_its_work_fails_nothing(container, stopped):
    stopped["one-shot"] = 0

    outcome = container.run_quick("sys.exit(4)", watch_sidecars=True)

    assert (outcome.exit_code, outcome.report["failure"]) == (4, None)
