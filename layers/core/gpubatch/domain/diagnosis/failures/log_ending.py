"""Finds the part of a log in which the job failed, and the exception that ended it."""

import re
from enum import Enum, auto
from typing import NamedTuple

_LINES_READ = 400
_LINE_LENGTH = 4000
_LAST_LINES = 10  # With no exception to go by, the cause is looked for in this many lines of ordinary output.
_LONGEST_MESSAGE = 25  # A job that printed more lines than this after an exception has survived it.

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
# What torchrun, MPI, Ray and vLLM put before each line of a worker, and then the head of a logger's line.
_WORKER = re.compile(
    r"\[(?:rank|default)\d{1,5}\]: ?|\[\d{1,5},\d{1,5}\]<std(?:err|out)>: ?|\([^()]{1,80} pid=[^()]{1,60}\) "
)
_LOGGER = re.compile(r"(?:ERROR |E)[\d-]{4,5} [\d:.]{8,20} [^\]]{1,200}\] (?:\[\d{1,3}/\w{1,9}\] )?")
_FRAME = re.compile(r'\s{0,40}File "')
_EXCEPTION = re.compile(r"\s{0,40}(?P<name>[A-Za-z_][\w.<>]{0,200})(?::(?: |$)|$)")
_ERROR_CLASS = re.compile(r"(?:^|\.)(?:[A-Z_]\w{0,80})?(?:Error|Exception|Interrupt)$")
_LINK = re.compile(r"During handling of the above exception|The above exception was the direct cause")
# These say only that another process failed. The exception to show is that process's own.
_RELAYED = re.compile(
    r"ChildFailedError|Process(?:Raised|Exited)Exception|SignalException|CalledProcessError|KeyboardInterrupt"
    r"|Engine(?:DeadError| core initialization failed| process failed to start)|WorkerProc initialization failed"
    r"|DataLoader worker .{0,80} exited unexpectedly|gloo.{0,200}Connection (?:closed|reset) by peer"
    r"|remote process exited"
)
# What launchers and libraries print on their way out, however the job ended.
_BOILERPLATE = re.compile(
    r"^(?:\s(?! what\(\))|$|wandb:|frame #|Traceback |Exception raised from|[=*-]{5}|\[notice\]|[╭╰])"
    r"|Sending process \d|failed \(exitcode|Killing subprocess|NCCL INFO|destroy_process_group"
    r"|^CUDA kernel errors might|^For debugging consider|^Compile with `TORCH_USE_CUDA_DSA`"
)
_WARNING = re.compile(r"Warning\b|\bwarning\b|(?<!NCCL )\bWARN|^\[?W\d{3,4} |: [WI] |\bINFO\b")
_ERROR_WORDS = re.compile(r"error|fatal|fail|what\(\)|not found|denied|cannot|unable", re.IGNORECASE)


class _Kind(Enum):
    EXCEPTION = auto()
    SOURCE = auto()  # a traceback's frames and code, which may hold any words
    LINK = auto()
    BOILERPLATE = auto()
    OUTPUT = auto()


class _Line(NamedTuple):
    text: str
    worker: str
    kind: _Kind


class LogEnding(NamedTuple):
    """A log's lines, without the runner's own and without the code in tracebacks."""

    fatal: list[str]  # those that tell how the job failed
    survived: list[str]  # earlier lines, and warnings
    exception: str | None = None  # the last line of the traceback
    first_exception: str | None = None  # what began it, if exceptions were chained
    last_words: str | None = None  # the last error or line, if no exception of the job's own ends the log

    @property
    def exception_class(self) -> str | None:
        name = (self.exception or "").partition(":")[0]
        return name if _ERROR_CLASS.search(name) else None


def read_ending(log_tail: list[str] | None) -> LogEnding:
    lines = _classified(log_tail or [])
    raised = [at for at, line in enumerate(lines) if line.kind is _Kind.EXCEPTION]
    own = [at for at in raised if not _RELAYED.search(lines[at].text)]
    # A launcher's summary follows its exception, and is no sign that the job went on.
    relayed = next((at for at in raised if not own or at > own[-1]), None)
    if relayed is not None and len(_output(lines, raised[-1], len(lines))) > _LONGEST_MESSAGE:
        relayed = None
    end = len(lines) if relayed is None else relayed
    if own and len(_output(lines, own[-1], end)) <= _LONGEST_MESSAGE:
        chain = _chain(lines, raised, own[-1])
        return LogEnding(
            *_split(lines, _first_worker_to_fail(lines, raised, chain[0])),
            exception=_message(lines, chain[-1]),
            first_exception=_message(lines, chain[0]) if len(chain) > 1 else None,
        )
    last = _output(lines, 0, end)[-_LAST_LINES:]
    said = [lines[at].text.strip() for at in last]
    errors = [text for text in said if _ERROR_WORDS.search(text) and not _WARNING.search(text)]
    return LogEnding(
        *_split(lines, last[0] if last else 0),
        exception=None if relayed is None else _message(lines, relayed),
        last_words=next(reversed(errors or said), None),
    )


def _classified(log_tail: list[str]) -> list[_Line]:
    lines: list[_Line] = []
    previous: dict[str, str] = {}  # Workers' lines are interleaved, so each is followed by itself.
    in_traceback: set[str] = set()
    at_shutdown: set[str] = set()
    for raw in [line for event in log_tail for line in event.splitlines()][-_LINES_READ:]:
        worker, text = _without_prefix(_COLOUR.sub("", raw[:_LINE_LENGTH]).rstrip())
        if text.startswith("gpubatch: "):
            continue
        kind = _kind(text, previous.get(worker, ""), worker in in_traceback)
        previous[worker] = text
        if text.startswith("Exception ignored "):
            at_shutdown.add(worker)
            kind = _Kind.BOILERPLATE
        elif kind is _Kind.SOURCE:
            in_traceback.add(worker)
        elif kind is _Kind.EXCEPTION:
            in_traceback.discard(worker)
            if worker in at_shutdown:
                at_shutdown.discard(worker)
                continue
        lines.append(_Line(text, worker, kind))
    return lines


def _without_prefix(text: str) -> tuple[str, str]:
    worker = _WORKER.match(text + " ")
    text = text[worker.end() :] if worker else text
    logger = _LOGGER.match(text + " ")
    return worker[0].strip() if worker else "", text[logger.end() :] if logger else text


def _kind(text: str, previous: str, in_traceback: bool) -> _Kind:
    if found := _EXCEPTION.match(text):
        # Not every exception's name ends in Error, but then it comes straight after a traceback's frames.
        name = found["name"]
        after_frames = in_traceback and previous.startswith(" ") and not text.startswith(" ")
        if _ERROR_CLASS.search(name) or (after_frames and not name.isupper() and name != "wandb"):
            return _Kind.EXCEPTION
    if _FRAME.match(text) or text.startswith("│") or (_FRAME.match(previous) and text.startswith(" ")):
        return _Kind.SOURCE
    if _LINK.search(text):
        return _Kind.LINK
    return _Kind.BOILERPLATE if _BOILERPLATE.search(text) else _Kind.OUTPUT


def _output(lines: list[_Line], start: int, end: int) -> list[int]:
    return [at for at in range(start, end) if lines[at].kind is _Kind.OUTPUT]


def _chain(lines: list[_Line], raised: list[int], last: int) -> list[int]:
    """The exceptions that led to the last one, in order."""
    chain, worker = [last], lines[last].worker
    for at in reversed([at for at in raised if at < last and lines[at].worker == worker]):
        links = [one.text for one in lines[at : chain[0]] if one.kind is _Kind.LINK and one.worker == worker]
        if not links or _fell_back(lines[at].text, links[0], lines[chain[0]].text):
            break
        chain.insert(0, at)
    return chain


def _fell_back(handled: str, link: str, then: str) -> bool:
    """Code often tries an optional package, and does without it. What goes wrong next is another matter."""
    optional = handled.startswith(("ImportError", "ModuleNotFoundError")) and "During handling" in link
    return optional and not re.search("import|module|install", then, re.IGNORECASE)


def _first_worker_to_fail(lines: list[_Line], raised: list[int], start: int) -> int:
    """When one worker fails, the others follow with errors of their own."""
    worker = lines[start].worker
    for at in reversed([at for at in raised if at < start]):
        if lines[at].worker == worker or len(_output(lines, at, start)) > _LAST_LINES:
            break
        start = at
    return start


def _message(lines: list[_Line], at: int) -> str:
    """A line that ends in a colon goes on in the next."""
    text = lines[at].text.strip()
    rest = (one.text for one in lines[at + 1 :] if one.worker == lines[at].worker and one.text)
    more = next(rest, "") if text.endswith(":") else ""
    return text if _BOILERPLATE.search(more) or _LINK.search(more) else f"{text} {more}"


def _split(lines: list[_Line], start: int) -> tuple[list[str], list[str]]:
    fatal: list[str] = []
    survived: list[str] = []
    for at, line in enumerate(lines):
        if line.kind is not _Kind.SOURCE:
            counts = at >= start and (line.kind is _Kind.EXCEPTION or not _WARNING.search(line.text))
            (fatal if counts else survived).append(line.text)
    return fatal, survived
