"""Recognises a failure on a file that was not shipped with the code.

A log may hold secrets, so the evidence quotes only the list of what was left out, and never the log.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator

from gpubatch.domain.base.causes import FILE_NOT_SHIPPED, Cause, Finding
from gpubatch.domain.base.wording import listed, quoted
from gpubatch.domain.workload.keeping import is_private

MAX_LEFT_OUT = 1000
_LINES_READ = 60  # A file that was missed long before the end did not end the job.
_LINE_LENGTH = 2000
_MISSING = re.compile(
    r"no such file|not ?found|(?:not|n't) (?:exists?|find|open|access|locate|stat|a valid)|unable to (?:find|open)"
    r"|no module named|missing|is not a local folder",
    re.IGNORECASE,
)
_WORKDIR = re.compile(r"[^\s'\"]{0,300}/gpubatch-\w+/code/")
_MODULE = re.compile(r"No module named '([\w.]+)'")
_BEFORE, _AFTER = r"(?<![\w./-])", r"(?![\w/-]|\.\w)"


def explain_left_out(log_tail: list[str] | None, left_out: list[str]) -> Finding | None:
    """In `left_out`, a folder's path ends in a slash."""
    recent = [line[:_LINE_LENGTH] for event in log_tail or [] for line in event.splitlines()][-_LINES_READ:]
    text = "\n".join(name for line in recent if _MISSING.search(line) for name in _spellings(line))
    paths = [path for path in left_out[:MAX_LEFT_OUT] if path.strip("/")] if text else []
    # A script may change its folder, and then only the file's own name is left to go by.
    missed = [path for path in paths if _names(text, path)] or [
        path for path in paths if not path.endswith("/") and _names(text, path.rpartition("/")[2])
    ]
    if not missed:
        return None
    first = quoted(missed[0], 255)
    if is_private(first.rstrip("/").rpartition("/")[2]):
        fix = f"{first} is never shipped. Pass what the job needs of it as `secrets` (or --secret)."
    else:
        wanted = quoted(worth_including(missed[0], paths), 255)
        fix = (
            f"Ship it: add {include_setting(wanted)} to the workload, or --include {shlex.quote(wanted)} to "
            "`gpubatch run`. Large data is better passed as the job's input."
        )
    return Finding(
        cause=Cause.EXIT_CODE,
        code=FILE_NOT_SHIPPED,
        summary=f"The job could not find {first}, which was left out of the shipped code.",
        evidence=[
            f"The log reports a missing file there. Not shipped: {listed(quoted(one, 255) for one in missed)}."
        ],
        fix=fix,
    )


def worth_including(path: str, left_out: list[str]) -> str:
    """The files of a data set lie side by side, and a script that misses one will miss the next."""
    folder = posixpath.dirname(path)
    beside = [one for one in left_out if posixpath.dirname(one) == folder]
    return f"{folder}/" if folder and len(beside) > 1 else path


def include_setting(path: str) -> str:
    """The path is quoted, since a comma or a bracket in it would mean something else in YAML."""
    return f"`include: [{json.dumps(path, ensure_ascii=False)}]`"


def _spellings(line: str) -> Iterator[str]:
    yield re.sub(_BEFORE + r"\./", "", _WORKDIR.sub("", line))
    for module in _MODULE.findall(line):
        path = module.replace(".", "/")
        yield f"{path}/ {path}.py src/{path}/"


def _names(text: str, path: str) -> bool:
    if path.rstrip("/") not in text:
        return False
    name = re.escape(path.rstrip("/"))
    if not path.endswith("/"):
        return bool(re.search(_BEFORE + name + _AFTER, text))
    # A folder's name may be a plain word, such as "data", so it must look like a path.
    alone = (
        rf"|{name}{_AFTER}" if "/" in path.rstrip("/") else rf"|(?<=['\"]){name}['\"]|{name} does not exist"
    )
    return bool(re.search(rf"{_BEFORE}(?:{name}/{alone})", text))
