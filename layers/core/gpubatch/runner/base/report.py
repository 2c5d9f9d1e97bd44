"""The runner's log lines, and the report that the job's record is filled from."""

from __future__ import annotations

import contextlib
import errno
import json
import os
from typing import Any, Collection, Sequence

from .stopwatch import Stopwatch

MAX_WARNINGS = 20
MAX_TEXT = 1000


def printable(text: str) -> str:
    """File names and keys may hold newlines, terminal escapes and undecodable bytes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)[:MAX_TEXT]


def log(message: str) -> None:
    # One write, so that it can't land inside a line of the command's. A closed log must not end the job.
    with contextlib.suppress(OSError):
        os.write(2, f"gpubatch: {printable(message)}\n".encode())


def some_of(names: Collection[str]) -> str:
    shown = ", ".join(
        name if len(name) <= 200 else f"{name[:100]}...{name[-100:]}" for name in sorted(names)[:3]
    )
    return shown if len(names) <= 3 else f"{shown} and {len(names) - 3} more"


class Failure(Exception):
    """The job can't succeed, and the runner knows why. `code` is finer than `cause`, which is a closed set."""

    def __init__(
        self,
        summary: str,
        evidence: Sequence[str],
        fix: str,
        cause: str = "exit_code",
        exit_code: int = 1,
        code: str | None = None,
    ) -> None:
        super().__init__(summary)
        self.summary = summary
        self.evidence = evidence
        self.fix = fix
        self.cause = cause
        self.code = code or cause
        self.exit_code = exit_code


def disk_full(evidence: str, exit_code: int = 1) -> Failure:
    fix = "Raise the stack's DiskGiB parameter, or give the job less to store."
    return Failure("The host's disk is full.", [evidence], fix, "disk_full", exit_code)


def failure_from(error: Exception, summary: str, fix: str = "Retry the job.") -> Failure:
    """`fix` is the fallback, for an error that doesn't bring a better one."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return disk_full(f"{summary} {error}")
    return Failure(summary, [str(error) or repr(error)], getattr(error, "fix", None) or fix)


class Report:
    def __init__(self, attempt: int) -> None:
        self.attempt = attempt
        self.exit_code = 0
        self.result: Any = None
        self.gpu: dict[str, Any] | None = None
        self.summary: dict[str, Any] | None = None  # Its last progress and metrics.
        self.cache: dict[str, str] | None = None  # What the job saved to its workload's cache, signed.
        self.warnings: list[str] = []
        self.stopwatch = Stopwatch()
        self.failure: Failure | None = None
        self.left_out: list[str] = []  # The paths that were not shipped with the code, if the job failed.
        self.masked_log: list[str] = []
        self.failed_sidecar: str | None = None
        self.ran_nothing = False  # The sidecar had failed before any of the job's own code could start.

    def warn(self, message: str) -> None:
        message = printable(message)
        if message not in self.warnings and len(self.warnings) < MAX_WARNINGS:
            self.warnings.append(message)
            log(f"warning: {message}")

    def fail(self, failure: Failure) -> None:
        """The first thing to go wrong stays the cause; what follows it is a warning."""
        if self.exit_code:
            self.warn(" ".join([failure.summary, *failure.evidence]))
            return
        self.failure = failure
        self.exit_code = failure.exit_code
        for line in (f"{failure.summary} ({failure.code})", *failure.evidence, failure.fix):
            log(line)

    def encode(self) -> bytes:
        failure = self.failure and {
            "cause": self.failure.cause,
            "code": self.failure.code,
            "summary": printable(self.failure.summary),
            "evidence": [printable(line) for line in self.failure.evidence],
            "fix": printable(self.failure.fix),
        }
        document = {
            "format": 1,
            "attempt": self.attempt,
            "exit_code": self.exit_code,
            "result": self.result,
            "warnings": self.warnings,
            "failure": failure,
            "gpu": self.gpu,
            "seconds": self.stopwatch.seconds(),
            **({"summary": self.summary} if self.summary else {}),
            **({"cache": self.cache} if self.cache else {}),
            **({"left_out": self.left_out} if self.left_out else {}),
            **({"masked_log": self.masked_log} if self.masked_log else {}),
            **({"failed_sidecar": self.failed_sidecar} if self.failed_sidecar else {}),
            **({"ran_nothing": True} if self.ran_nothing else {}),
        }
        # "replace", since JSON can spell half a surrogate pair and UTF-8 can't.
        return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "replace")
