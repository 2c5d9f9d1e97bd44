"""The patterns of `keep`, which are written as in .gitignore. Names are relative paths; a folder's ends in a slash."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import NamedTuple, Sequence

ANY_DEPTH = "**"


class Pattern(NamedTuple):
    steps: tuple[str, ...]
    folders_only: bool
    negated: bool

    @classmethod
    def parse(cls, text: str) -> Pattern:
        negated = text.startswith("!")
        text = text[negated:]
        steps = tuple(step for step in text.split("/") if step not in ("", "."))
        if not steps:
            return cls(("*",), False, negated)
        if steps[-1] == ANY_DEPTH:
            steps = (*steps[:-1], "*")
        anchored = "/" in text.rstrip("/")
        return cls(steps if anchored else (ANY_DEPTH, *steps), text.endswith("/"), negated)

    def covers(self, name: str) -> bool:
        """Whether it matches this name, or a folder above it."""
        parts = name.split("/")
        if self.folders_only or not parts[-1]:
            parts.pop()
        return len(self.steps) in self._reached(parts)

    def leads_into(self, folder: str, *, by_name: bool) -> bool:
        """Whether it may match something in this folder. With `by_name`, the pattern must spell the folder out."""
        parts = folder.split("/")[:-1]
        return bool(self._reached(parts)) and (not by_name or parts[-1] in self.steps)

    def _reached(self, parts: Sequence[str]) -> set[int]:
        """How many steps these parts may have used up. A pattern that has matched a folder stays matched."""
        steps, reached = self.steps, {0}
        for part in parts:
            for at, step in enumerate(steps):
                if step == ANY_DEPTH and at in reached:
                    reached.add(at + 1)
            stay = {at for at in reached if at == len(steps) or steps[at] == ANY_DEPTH}
            reached = stay | {at + 1 for at in reached - stay if fnmatchcase(part, steps[at])}
        return reached


class Patterns:
    def __init__(self, texts: Sequence[str]) -> None:
        self._patterns = [Pattern.parse(text) for text in reversed(texts)]

    def cover(self, name: str) -> bool:
        """The last pattern that applies decides. Unlike in git, `!` can take a file out of a folder."""
        return next((not one.negated for one in self._patterns if one.covers(name)), False)

    def mention(self, name: str) -> bool:
        """Whether the user has said what becomes of it, either way."""
        return any(one.covers(name) for one in self._patterns)

    def lead_into(self, folder: str, *, by_name: bool) -> bool:
        return any(one.leads_into(folder, by_name=by_name) for one in self._patterns if not one.negated)
