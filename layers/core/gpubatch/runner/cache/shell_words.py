"""Reads a simple shell script as a list of commands. It gives up on anything that it is not sure of."""

from __future__ import annotations

import os
import re
import shlex
from typing import Mapping, Sequence

_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
_TOKEN = re.compile(
    r"""(?P<blank>[ \t]+|\\\n|\#[^\n]*|[12&]?>\ ?(?:/dev/null|&[12])(?![^\s;&|]))
    |(?P<end>&&|\|\|?|[;\n])
    |(?P<word>(?:[^\s'"\\;&|<>()`]|\\.|'[^']*'|"(?:[^"\\`]|\\.)*")+)""",
    re.VERBOSE,
)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::-([\w/.-]*))?\})")
_WHICH = re.compile(r"\$\((?:command -v|which) ([\w.]+)\)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


class Unclear(Exception):
    """What the script does can't be told without running it."""


def commands_in(arguments: Sequence[str], environment: Mapping[str, str]) -> list[list[str]]:
    """Each command's words, with variables filled in. An assignment comes back as an `export` of its own."""
    if os.path.basename(arguments[0]) not in _SHELLS:
        return [list(arguments)]
    options = " ".join(arguments[1:-1])
    if not re.fullmatch(r"(-[elux]+ |-[elux]*o pipefail )*-[elux]*c[elux]*", options):
        raise Unclear
    script, variables = _WHICH.sub(r"\1", arguments[-1]), dict(environment)
    commands: list[list[str]] = [[]]
    position = 0
    while position < len(script):
        token = _TOKEN.match(script, position)
        if token is None:
            raise Unclear
        position = token.end()
        if token["end"]:
            commands.append([])
        elif token["word"] and token["word"] not in ("{", "}"):
            word = _expand(shlex.split(token["word"])[0], variables)
            assignment = _ASSIGNMENT.fullmatch(word)
            if assignment and commands[-1] in ([], ["export"]):
                variables[assignment[1]] = assignment[2]
                commands.insert(-1, ["export", word])
            else:
                commands[-1] += [word] if re.search("['\"]", token["word"]) else word.split()
    return [command for command in commands if command]


def may_hide_a_failure(arguments: Sequence[str]) -> bool:
    """Whether it could exit with 0 after a command failed. Even with `-e`, a script goes on past `false && b`."""
    if os.path.basename(arguments[0]) not in _SHELLS:
        return False
    ends = {token["end"] for token in _TOKEN.finditer(arguments[-1].strip())}
    stops = any(re.match(r"-\w*e", option) for option in arguments[1:-1]) and "set +" not in arguments[-1]
    return bool(ends & {"||", "|"} or (ends & {";", "\n"} and ("&&" in ends or not stops)))


def _expand(word: str, variables: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        text = variables.get(found[1] or found[2]) or found[3]
        if text is None:
            raise Unclear
        return str(text)

    if "$" in _VARIABLE.sub("", word):
        raise Unclear
    return _VARIABLE.sub(value, word)
