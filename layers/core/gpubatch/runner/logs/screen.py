"""Turns what a program draws for a terminal into lines for a log. No I/O and no clock.

Docker sends a line to CloudWatch only at its newline, so a progress bar would show nothing and then every drawing
at once. Here ordinary lines pass straight through. A row that is being redrawn is held, and becomes a line when
it is finished, or when `show` is called. Colours are left in the text.
"""

from __future__ import annotations

import re

MAX_ROWS = 200
MAX_ROW_BYTES = 64 * 1024
# This private control sequence says that what is held is final, and that the next text starts a line.
END_OF_OUTPUT = b"\x1b[0z"

_COLOUR = re.compile(rb"\x1b\[[0-9;:]*m")
_SEQUENCE = rb"\x1b\[[0-9;?]{0,12}[@-ln-~]"  # Any but a colour.
_ANY_SEQUENCE = re.compile(_SEQUENCE)
_CONTROL = re.compile(rb"(\r|\x08\x08*|" + _SEQUENCE + rb")")
_REPLACED_AT_ONCE = re.compile(rb"\r[^\r\n\x08\x1b]*(?=\r[^\r\n\x08\x1b])")
_CUT_SEQUENCE = re.compile(rb"\x1b(\[[0-9;?]{0,12})?\Z")
# A line that is printed while a bar is drawn lands behind it. tqdm's bars end in their time and rate.
_END_OF_BAR = re.compile(rb"\[\d\d?:\d\d[^\[\]]{0,400}, [^\[\]]{1,400}\](?![,\]]) *|(?<=.)(?=gpubatch: )")


class Row:
    def __init__(self) -> None:
        self.text = b""
        self.shown = b""  # The text when it was last logged.
        self.redrawn = False
        self.overflowed = False  # Its beginning is in the log already, with no newline.

    def news(self) -> bytes:
        """Its line, unless the log has it already or it is blank."""
        text, shown, overflowed = self.text, self.shown, self.overflowed
        self.shown, self.overflowed = text, False
        if overflowed or (text.rstrip() != shown.rstrip() and _COLOUR.sub(b"", text).strip()):
            return (text.rstrip() if self.redrawn else text) + b"\n"
        return b""


class Screen:
    def __init__(self) -> None:
        self._rows = [Row()]
        self._cursor = 0
        self._back = 0  # How many of the row's last characters the next text replaces.
        self._reach = 0  # How many rows above the last one the cursor has gone back to.
        self._went_up = False
        self._cut = b""
        self._interrupted = b""  # A bar that an ordinary line has displaced, until its next drawing.
        self._log: list[bytes] = []

    def feed(self, data: bytes) -> bytes:
        """Returns the lines that are now final."""
        data = self._cut + data
        cut = _CUT_SEQUENCE.search(data, max(len(data) - 16, 0))
        data, self._cut = (data[: cut.start()], cut.group()) if cut else (data, b"")
        if b"\r" in data:
            data = _REPLACED_AT_ONCE.sub(b"", data.replace(b"\r\n", b"\n"))
        # These three searches are many times faster than the split, which most output does not need.
        if b"\r" in data or b"\b" in data or (b"\x1b" in data and _ANY_SEQUENCE.search(data)):
            pieces = _CONTROL.split(data)
        else:
            pieces = [data]
        for position, piece in enumerate(pieces):
            if position % 2:
                self._obey(piece)
            elif piece:
                self._print(piece)
        return self._take_log()

    def show(self) -> bytes:
        """Returns the rows that have been redrawn since they were last logged."""
        self._log += [self._interrupted, *(row.news() for row in self._rows if row.redrawn)]
        self._interrupted = b""
        if not self._went_up:
            self._reach = 0
        self._went_up = False
        return self._take_log()

    def finish(self) -> bytes:
        self._release(len(self._rows))
        return self._take_log()

    def _take_log(self) -> bytes:
        log, self._log = b"".join(self._log), []
        return log

    def _print(self, text: bytes) -> None:
        start, end = 0, text.find(b"\n")
        while end >= 0:
            self._write(text[start:end])
            self._newline()
            start = end + 1
            if not self._reach and len(self._rows) == 1:  # Nothing is held, so whole lines need no look.
                end = text.rfind(b"\n")
                self._log.append(text[start : end + 1])
                start = end + 1
            end = text.find(b"\n", start)
        self._write(text[start:])

    def _write(self, text: bytes) -> None:
        if not text:
            return
        row = self._rows[self._cursor]
        if self._back:
            if not row.redrawn:  # This may be the start of an ordinary line, which must not be lost.
                self._log.append(row.news())
            row.text, row.redrawn = _without_last(row.text, self._back), True
            self._back, self._interrupted = 0, b""
        row.text += text
        if len(row.text) > MAX_ROW_BYTES:
            self._release(self._cursor)
            self._log.append(row.text)
            row.text, row.shown, row.overflowed = b"", b"", True

    def _newline(self) -> None:
        row = self._rows[self._cursor]
        if row.redrawn:
            self._part_bar_from_line(row)
        at_bottom = self._cursor == len(self._rows) - 1
        ordinary = not row.redrawn and bool(row.text or row.overflowed or (at_bottom and not self._reach))
        self._move(1)
        if ordinary:
            self._release(self._cursor - 1)
            self._log.append(row.text + b"\n")
            row.shown, row.overflowed = row.text, False
            self._release(1)
        else:
            self._release(min(self._cursor, len(self._rows) - 1 - self._reach))

    def _part_bar_from_line(self, row: Row) -> None:
        found = _END_OF_BAR.search(row.text)
        if found and _COLOUR.sub(b"", row.text[found.end() :]).strip():
            self._interrupted = row.text[: found.end()].rstrip() + b"\n"
            row.text, row.redrawn = row.text[found.end() :], False

    def _obey(self, control: bytes) -> None:
        if control == b"\r":
            self._back = MAX_ROW_BYTES
        elif control.startswith(b"\b"):
            self._back += len(control)
        elif control == END_OF_OUTPUT:
            self._release(len(self._rows))
        else:
            number, letter = control[2:-1], control[-1:]
            self._obey_sequence(letter, int(number) if number.isdigit() else 0)

    def _obey_sequence(self, letter: bytes, number: int) -> None:
        """Others, such as the one that hides the cursor, mean nothing in a log."""
        if letter in b"AF":
            self._move(-min(number or 1, MAX_ROWS))
        elif letter in b"BE":
            self._move(min(number or 1, MAX_ROWS))
            self._release(len(self._rows) - MAX_ROWS)
        elif letter == b"D":
            self._back += number or 1
        elif letter in b"GH" and number <= 1:
            self._back = MAX_ROW_BYTES
        elif letter in b"KJ":
            self._erase(whole_row=number > 0, below=letter == b"J")

    def _erase(self, *, whole_row: bool, below: bool) -> None:
        row = self._rows[self._cursor]
        # grep and gcc send this after each colour, with the cursor at the end of the text, where it erases nothing.
        if whole_row or self._back:
            row.text = _without_last(row.text, MAX_ROW_BYTES if whole_row else self._back)
            row.redrawn, self._back = True, 0
        for lower in self._rows[self._cursor + 1 :] if below else ():
            lower.text, lower.redrawn = b"", True

    def _move(self, rows: int) -> None:
        """Text after a move replaces the row that it lands on, as every bar rewrites its rows whole."""
        target = self._cursor + rows
        missing_above = min(max(-target, 0), max(MAX_ROWS - len(self._rows), 0))
        self._rows[:0] = [Row() for _ in range(missing_above)]
        self._cursor = max(target, 0)
        self._rows += [Row() for _ in range(self._cursor + 1 - len(self._rows))]
        if rows < 0:
            self._went_up = True
            self._reach = max(self._reach, len(self._rows) - 1 - self._cursor)
        self._back = MAX_ROW_BYTES if rows < 0 or self._rows[self._cursor].text else 0

    def _release(self, count: int) -> None:
        """Logs the top rows, and forgets them."""
        if count > 0:
            self._log += [row.news() for row in self._rows[:count]]
            self._rows = self._rows[count:] or [Row()]
            self._cursor = max(self._cursor - count, 0)


def _without_last(text: bytes, characters: int) -> bytes:
    if characters >= len(text):
        return b""
    return text.decode("utf-8", "surrogateescape")[:-characters].encode("utf-8", "surrogateescape")
