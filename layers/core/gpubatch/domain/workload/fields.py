"""The kinds of field that workloads and requests both have."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from gpubatch.domain.base.units import DAY, Duration, Size, format_limit, format_size
from gpubatch.domain.base.validation import between, matching
from gpubatch.domain.workload.commands import as_text

SHORTEST_TIMEOUT = 60  # Batch takes no less
LONGEST_TIMEOUT = 60 * DAY
# 48 characters leave room for a suffix in a schedule's name, which may have 64.
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}"


def is_name(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(NAME_PATTERN, text) is not None


def _not_reserved(name: str) -> str:
    if name.upper().startswith(("AWS_BATCH", "GPUBATCH_")):
        raise ValueError("is reserved: names that start with AWS_BATCH or GPUBATCH_ are set for you")
    return name


Name = Annotated[
    str, matching(NAME_PATTERN, "must be up to 48 letters, digits, - and _, and start with a letter or digit")
]
Identifier = Annotated[
    str,
    matching(
        r"[A-Za-z_]\w{0,99}", "must be letters, digits and _, up to 100 of them, and not start with a digit"
    ),
]
VariableName = Annotated[Identifier, AfterValidator(_not_reserved)]
Env = Annotated[dict[VariableName, Annotated[str, BeforeValidator(as_text)]], Field(max_length=200)]
Vcpus = Annotated[int, Field(ge=1, le=4096)]
Memory = Annotated[Size, between(64, 64 * 1024 * 1024, format_size)]
Timeout = Annotated[Duration, between(SHORTEST_TIMEOUT, LONGEST_TIMEOUT, format_limit)]
