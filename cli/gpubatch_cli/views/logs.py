"""A job's log."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from gpubatch.domain.job.job import LogEvent
from gpubatch.domain.workload.spec import MAIN_CONTAINER
from gpubatch_cli.output import say, show

# Colours and cursor movements, links and window titles, and the backspaces with which Keras redraws.
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\(B|\x08")
_RUNNER_WARNING = "gpubatch: warning: "


class LogPrinter:
    """If there is a `warn`, the runner's warnings go to it, and are not printed as lines of the log."""

    def __init__(
        self,
        *,
        timestamps: bool = False,
        write: Callable[..., None] = show,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self._timestamps, self._write, self._warn, self._attempt = timestamps, write, warn, 1

    def print(self, events: Iterable[LogEvent]) -> None:
        for event in events:
            if event.attempt != self._attempt:
                self._attempt = event.attempt
                say((f"--- attempt {event.attempt} ---", "dim"))
            if self._warn and event.message.startswith(_RUNNER_WARNING):
                self._warn(event.message.removeprefix(_RUNNER_WARNING))
                continue
            at = datetime.fromtimestamp(event.timestamp / 1000, UTC).astimezone()
            lead = f"{at.isoformat(timespec='milliseconds')} " if self._timestamps else ""
            lead += "" if event.container == MAIN_CONTAINER else f"[{event.container}] "
            # With no runner to thin them out, as in a sidecar, all of a bar's drawings come as one message.
            drawings = _TERMINAL_CODES.sub("", event.message).split("\r")
            self._write((lead, "dim"), next((one for one in reversed(drawings) if one.strip()), ""))
