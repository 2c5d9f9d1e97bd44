"""All that commands print. Data goes to standard output (`show`), the rest to standard error (`say`).

Every string passes through `printable`, and Rich's markup is off, so users' text can't drive the terminal.
"""

import json
import logging
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.text import Text

from gpubatch.domain.base.wording import printable, replace_controls

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

Piece = str | tuple[str, str]  # text, or (text, Rich style)


def styled(*pieces: Piece) -> Text:
    return Text.assemble(
        *(printable(one) if isinstance(one, str) else (printable(one[0]), one[1]) for one in pieces)
    )


def show(*pieces: Piece) -> None:
    """One line of data."""
    if out.is_terminal:
        out.print(styled(*pieces))
    else:
        print(styled(*pieces).plain, flush=True)  # Rich would turn tabs into spaces


def say(*pieces: Piece) -> None:
    """One line of progress, a hint or an error."""
    err.print(styled(*pieces))


def warn(message: str) -> None:
    say(("Warning: ", "yellow"), message)


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say((record.getMessage(), "yellow"))


def show_warnings_of(name: str) -> None:
    """Prints a logger's warnings through Rich, which keeps them clear of a status line or a progress bar."""
    logger = logging.getLogger(name)
    logger.handlers, logger.propagate = [_Saying(logging.WARNING)], False


def hint(label: str, command: str) -> None:
    """The next command, as in `Follow it: gpubatch watch 3f9a`."""
    say(f"{label}: ", (command, "cyan"))


def show_json(value: object, *, indent: int | None = 2) -> None:
    text = json.dumps(value, indent=indent, ensure_ascii=not out.encoding.startswith("utf"))
    print(replace_controls(text, lambda char: f"\\u{ord(char):04x}"), flush=True)


def show_table(
    headers: Sequence[str], rows: Iterable[Sequence[Piece]], *, right: Collection[str] = (), indent: int = 0
) -> None:
    """One line a row, so that it can be piped. The columns named in `right` are aligned right."""
    lines = [[styled((header, "bold")) for header in headers]] if any(headers) else []
    lines += [[_one_line(cell) for cell in row] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*lines, strict=True)]
    for cells in lines:
        for header, cell, width in zip(headers, cells, widths, strict=True):
            cell.align("right" if header in right else "left", width)
        line = Text(" " * indent) + Text("  ").join(cells)
        line.rstrip()
        out.print(line)


def show_facts(facts: Iterable[tuple[str, str | None]], *, indent: int = 2) -> None:
    """Names and their values, in two columns. One with no value is left out."""
    show_table(["", ""], [[(name, "dim"), text] for name, text in facts if text], indent=indent)


def _one_line(cell: Piece) -> Text:
    text, style = (cell, "") if isinstance(cell, str) else cell
    return styled((text.replace("\n", "\\n").replace("\t", " "), style))


@contextmanager
def working(message: str) -> Iterator[None]:
    """A spinner, on a terminal only."""
    if not err.is_terminal:
        yield
        return
    with err.status(styled(message)):
        yield


def interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str, *, default: bool = False) -> bool:
    """Asks on a terminal. Anywhere else the answer is no."""
    return interactive() and typer.confirm(printable(question), default=default, err=True)
