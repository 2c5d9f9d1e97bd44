"""What reaches the log from programs that draw progress bars, and from those that do worse."""

import io
import random
import re

import pytest
from rich.console import Console
from rich.progress import Progress

from gpubatch.runner.logs.relay import pause_after
from gpubatch.runner.logs.screen import END_OF_OUTPUT, MAX_ROW_BYTES, MAX_ROWS, Screen
from tests.runner.container import script

UP = "\x1b[A"


def bar(name, step):
    return f"{name}: {step}%|█▌ | {step}/100 [00:01<00:02, 9.50it/s, loss=0.3]"


# Each gives one drawing, as the program writes it, and then what it writes at its end.
STYLES = {
    "tqdm": (lambda step: "\r" + bar("train", step), "\n"),
    "Keras": (lambda step: "\b" * 70 + f"\r\x1b[1m{step}/100\x1b[0m \x1b[32m━━━\x1b[0m 1s 9ms/step", "\n"),
    "pip": (lambda step: f"\r\x1b[K     |███   | {step}/100 MB 1.2 MB/s", "\n\x1b[?25h"),
    "ffmpeg": (lambda step: f"frame={step}/100 fps=25   \r", "\n"),
    "backspaces": (lambda step: ("\b" * 7 if step else "unpacking ") + f"{step:3}/100", "\n"),
    "first column": (lambda step: f"\x1b[1G\x1b[2K⠋ {step}/100", "\n"),
    "nested tqdm": (lambda step: f"\r{bar('epoch', 1)}\n\r{bar('batch', step)}{UP}", "\n\n"),
    "a block": (lambda step: "\x1b[2A" * bool(step) + f"\x1b[2Ka: waiting\n\x1b[2Kb: {step}/100\n", ""),
}


def logged(*pieces):
    screen = Screen()
    return (b"".join(screen.feed(piece.encode()) for piece in pieces) + screen.finish()).decode().splitlines()


def steps_in(log):
    return [int(step) for step in re.findall(rb"(\d+)/100", log) if int(step) > 1]


@pytest.mark.parametrize(("draw", "end"), STYLES.values(), ids=STYLES)
def test_a_bar_gets_a_line_now_and_then_and_one_at_its_end(draw, end):
    screen, log = Screen(), b""
    for step in range(101):
        log += screen.feed(draw(step).encode())
        if step in (30, 60):
            log += screen.show()
            assert steps_in(log)[-1] == step
    log += screen.feed(f"{end}done\n".encode())

    assert steps_in(log) == [30, 60, 100]
    assert log.endswith(b"\ndone\n") and log.count(b"\n") <= 8
    assert not re.search(rb"[\r\b]|\x1b\[[0-9;?]*[A-Za-ln-z]", log)
    assert screen.show() + screen.finish() == b""


def test_rich_keeps_what_is_printed_above_its_bars():
    console = Console(file=io.StringIO(), force_terminal=True, width=70, _environ={"TERM": "xterm"})
    with Progress(console=console, auto_refresh=False) as progress:
        tasks = [progress.add_task(name, total=200) for name in ("first", "second", "third")]
        for step in range(200):
            for task in tasks:
                progress.advance(task)
            progress.refresh()
            if step % 20 == 0:
                console.print(f"note {step}", highlight=False)

    lines = logged(console.file.getvalue())

    assert [line for line in lines if "note" in line] == [f"note {step}" for step in range(0, 200, 20)]
    assert all("100%" in line for line in lines[-3:])
    assert len(lines) < 20


def test_a_line_printed_during_a_bar_is_a_line_of_its_own_and_the_bar_still_shows():
    screen = Screen()

    log = screen.feed("".join(f"\r{bar('train', step)}loss {step}\n" for step in range(3)).encode())

    assert log == b"loss 0\nloss 1\nloss 2\n"
    assert screen.show().decode() == bar("train", 2) + "\n"


@pytest.mark.parametrize(
    ("written", "lines"),
    [
        ("one\r\n\r\n  two  \r\n", ["one", "", "  two  "]),
        ("\x1b[31m\x1b[Kred\x1b[m\x1b[K text\n", ["\x1b[31mred\x1b[m text"]),
        ("Loading...\r50%\r100%\n", ["Loading...", "100%"]),
        ("\r50%\r   \rnext\n", ["next"]),
        ("⠋\b⠙\b⠹\n", ["⠋", "⠹"]),
        (f"\r50%{END_OF_OUTPUT.decode()}next", ["50%", "next"]),
        ("\r50%gpubatch: stopping\n", ["gpubatch: stopping"]),
    ],
)
def test_what_is_logged(written, lines):
    assert logged(written) == lines
    assert logged(*written) == lines


@pytest.mark.parametrize("seed", range(30))
def test_no_line_is_lost_or_moved_among_nested_bars_however_the_reads_fall(seed):
    chance = random.Random(seed)
    depth = chance.randint(1, 3)

    def at(row, text):
        return "\n" * row + f"\r{text}" + UP * row

    written = ""
    for number in range(200):
        for _ in range(chance.randrange(4)):
            written += at(chance.randrange(depth), bar("train", chance.randrange(100)))
        if chance.random() < 0.5:  # tqdm.write clears the bars first, and print does not.
            written += "".join(at(row, " " * 70 + "\r") for row in range(depth))
        written += f"line {number}" + chance.choice(["\n", "\r\n"])
    screen, log, data = Screen(), b"", io.BytesIO(written.encode())
    while piece := data.read(chance.choice([1, 7, 300])):
        log += screen.feed(piece)

    lines = (log + screen.finish()).decode().splitlines()
    assert [line for line in lines if "line" in line] == [f"line {number}" for number in range(200)]
    assert len(lines) < 400


def test_a_line_with_no_end_is_passed_on_whole_and_not_kept():
    screen, sent = Screen(), 0
    for count in range(1, 200):
        sent += len(screen.feed(b"x" * 10_000))
        assert count * 10_000 - sent <= MAX_ROW_BYTES

    assert screen.feed(b"\n") == b"x" * (199 * 10_000 - sent) + b"\n"


@pytest.mark.parametrize("seed", range(10))
def test_any_bytes_leave_little_held_and_the_next_line_whole(seed):
    chance = random.Random(seed)
    controls = [
        b"\r",
        b"\n",
        b"\b",
        b"\x1b",
        *(b"\x1b[%s" % end for end in b"A 999A 999B 9D 2J K F E H".split()),
    ]
    screen = Screen()
    for _ in range(2000):
        screen.feed(chance.choice([chance.choice(controls), chance.randbytes(chance.randrange(300))]))

    assert screen.finish().count(b"\n") <= MAX_ROWS
    assert screen.feed(b"\nnext\n").endswith(b"next\n")


def test_a_bar_that_runs_for_days_gets_two_lines_a_minute():
    assert [pause_after(elapsed, 2) for elapsed in (0, 100, 86_400)] == [2, 10, 30]


def test_a_bar_shows_while_it_runs_and_last_words_come_before_the_runners(container):
    container.start_quick(
        "pass",
        setup=script("""
            os.write(2, b"\\rstep 1\\rstep 2")
            wait_for("seen")
            os.write(2, b"\\n")
            for number in range(2000):
                os.write(1 + number % 2, b"line %d\\n" % number)
            os.write(2, b"last words")
            os.kill(os.getpid(), signal.SIGKILL)
        """),
    )
    container.wait_until_printed("step 2\n")
    container.release("seen")

    lines = container.wait().log.splitlines()

    assert lines[1:2003] == ["step 2", *(f"line {number}" for number in range(2000)), "last words"]
    assert lines[2003].startswith("gpubatch: ")


def test_a_process_that_is_not_the_jobs_and_holds_the_pipe_does_not_hold_the_job(container):
    container.start_quick("print(os.getpid(), 'ready'); wait_for('held'); print('end')")
    container.wait_until_printed("ready")

    with open(f"/proc/{container.log.split()[0]}/fd/1", "wb"):
        container.release("held")
        outcome = container.wait()

    assert outcome.exit_code == 0 and "\nend\n" in outcome.log
