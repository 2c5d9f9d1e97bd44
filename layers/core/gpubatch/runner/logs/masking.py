"""The end of the log without the values of the job's secrets, which the diagnosis may then quote."""

from __future__ import annotations

import re
from typing import Iterable

LINES = 200
# Any run of this many characters from a secret is masked, so one that is cut short, escaped or wrapped is too.
RUN = 6
SHORTEST_PART = 3
MASK = "***"


def masked_lines(output: bytes, secrets: Iterable[str]) -> list[str]:
    text = output.decode("utf-8", "replace")
    hidden: set[int] = set()
    for secret in filter(None, secrets):
        size = min(RUN, len(secret))
        runs = {secret[at : at + size] for at in range(len(secret) - size + 1)}
        for at in range(len(text)):
            if text[at : at + size] in runs:
                hidden.update(range(at, at + size))
        # A secret may be JSON or a URL, of which the job prints one short part.
        parts = {part for part in re.findall(r"\w+", secret) if len(part) >= SHORTEST_PART}
        for word in re.finditer(r"\w+", text):
            if word.group() in parts:
                hidden.update(range(*word.span()))
    kept = (
        char if at not in hidden or char == "\n" else "" if at - 1 in hidden else MASK
        for at, char in enumerate(text)
    )
    return "".join(kept).splitlines()[-LINES:]
