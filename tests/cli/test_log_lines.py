"""What a job wrote for a terminal can do nothing to the reader's."""

import pytest

from gpubatch.domain.job.job import LogEvent
from gpubatch_cli.views.logs import LogPrinter


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("\x1b[1;38:5:2mgreen\x1b(B\x1b[m\r", "green"),
        ("\r1%\r2%\b\b\r3%\x1b[A\r   \r", "3%"),
        ("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\\x1b]0;title\x07", "link"),
        ("\x1bc\x9b2J", "\\x1bc\\x9b2J"),
    ],
)
def test_colours_and_redraws_are_left_out(capsys, message, shown):
    LogPrinter().print([LogEvent(timestamp=0, message=message, attempt=1, container="main")])

    assert capsys.readouterr().out == shown + "\n"


def test_a_log_keeps_its_words_and_loses_its_colours(capsys):
    messages = [("\x1b[32mok\x1b[0m", 1, "main"), ("\r10%\r99%\r", 2, "main"), ("up", 2, "server")]

    LogPrinter().print(LogEvent(timestamp=0, message=m, attempt=n, container=c) for m, n, c in messages)

    assert capsys.readouterr() == ("ok\n99%\n[server] up\n", "--- attempt 2 ---\n")


def test_a_piped_log_keeps_its_tabs(capsys):
    LogPrinter().print([LogEvent(timestamp=0, message="epoch\tloss", attempt=1, container="main")])

    assert capsys.readouterr().out == "epoch\tloss\n"
