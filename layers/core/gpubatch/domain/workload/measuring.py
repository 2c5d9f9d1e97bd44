"""The rules for a workload's `metrics` and `stop_if_idle`."""

import re
import warnings
from collections.abc import Iterator

from gpubatch.domain.base.errors import FieldError
from gpubatch.domain.base.validation import dotted
from gpubatch.domain.workload.spec import WorkloadSpec

RESOURCE_SERIES = ("gpu_percent", "gpu_memory_mib", "cpu_percent", "memory_mib")
MAX_NAME = 64
MAX_PATTERNS = 20
MAX_PATTERN = 300
_EXAMPLE = "'loss ([0-9.]+)'"
_REPEATED_GROUP = re.compile(r"(?<!\\)\((\[[^\]]*\]|\\[dSw]|\.)\)[+*]")


def measuring_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    for name, pattern in (workload.metrics or {}).items():
        if fault := _name_fault(name) or _pattern_fault(pattern):
            yield FieldError(dotted("metrics", name), fault)
    if workload.stop_if_idle and any(sidecar.gpu.count for sidecar in workload.sidecars):
        yield FieldError(
            "stop_if_idle",
            "can't see a sidecar's GPU, which may be at work; remove it, or run that program in the main container",
        )
    elif workload.stop_if_idle and not workload.gpu.count:
        yield FieldError("stop_if_idle", "is of no use with `gpu: 0`; remove it")


def _name_fault(name: str) -> str | None:
    if name in RESOURCE_SERIES:
        return "is measured by the runner; choose another name"
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        return f"must have a name of 1 to {MAX_NAME} printable characters"
    return None


def _pattern_fault(pattern: str) -> str | None:
    if any(char in pattern for char in "\b\r\n"):  # What YAML makes of "\b", "\r" and "\n", and of a block.
        return f"can match no line, as it holds a line break or a backspace; put it in single quotes, as in {_EXAMPLE}"
    try:
        with warnings.catch_warnings(action="ignore"):
            groups = re.compile(pattern).groups
    except (re.error, OverflowError, RecursionError) as error:
        return f"is not a regular expression of Python's ({error}); write one such as {_EXAMPLE}"
    if groups == 0:
        return f"needs a group around the number, as in {_EXAMPLE}"
    if groups > 1:
        return f"has {groups} groups, and only the number's may capture; write the others as (?:...)"
    if _REPEATED_GROUP.search(pattern):
        return f"would keep only the number's last digit; put the repeat inside the group, as in {_EXAMPLE}"
    return None
