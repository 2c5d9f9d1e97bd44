"""What is said, and in which order, while a job is started and followed."""

import pytest

from gpubatch import Client
from gpubatch.runner.base.report import Report
from gpubatch_cli.starting import say_submitted
from gpubatch_cli.watching import follow_job
from tests.client.test_calls import JOB, in_turn, page

AT = JOB["created_at"]
STARTED = JOB | {"started_at": AT, "history": [{"at": AT, "status": "RUNNING"}]}
DONE = STARTED | {"status": "SUCCEEDED"}
REPLAY = 202, JOB, {"idempotent-replayed": "true"}


@pytest.mark.parametrize(
    ("replies", "start"),
    [([REPLAY], "Nothing new"), ([(202, JOB)], "Submitted"), ([None, REPLAY], "Submitted")],
)
def test_only_a_job_of_an_earlier_call_is_not_said_to_be_submitted(server, capsys, replies, start):
    server.answer = in_turn(*replies)

    say_submitted(Client(server.url).submit("train", idempotency_key="mine"))

    assert capsys.readouterr().err.startswith(start)


def test_a_job_is_the_same_whichever_call_made_it(server):
    server.answer = in_turn((202, JOB), REPLAY)
    client = Client(server.url)

    assert client.submit("train", idempotency_key="mine") == client.submit("train", idempotency_key="mine")


@pytest.mark.parametrize("job_has_it_first", [False, True])
def test_a_runners_warning_is_said_once(server, capfd, job_has_it_first):
    Report(1).warn("The disk is nearly full.")
    line, warned = capfd.readouterr().err.rstrip(), {"warnings": ["The disk is nearly full."]}
    first = STARTED | warned if job_has_it_first else STARTED
    server.answer = in_turn((200, first), page("1", line, "own"), (200, DONE | warned), page("2"))

    follow_job(Client(server.url).job("aaaa"), "", logs=True, as_json=False)

    printed, said = capfd.readouterr()
    assert (printed, said.count("The disk is nearly full.")) == ("own\n", 1)


def test_the_start_is_said_before_the_first_line_of_the_log(server, capsys):
    waiting = JOB | {"status": "SUBMITTED"}
    server.answer = in_turn((200, waiting), page("1", "first"), (200, STARTED), (200, DONE), page("2"))

    follow_job(Client(server.url).job("aaaa"), "", logs=True, as_json=True)

    said = capsys.readouterr().err
    assert said.index("RUNNING") < said.index("first")
