"""Commands and their `${{ ... }}` placeholders. A value fills in an argument, and no shell ever parses it."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from gpubatch.domain.base.validation import dotted

PLACEHOLDER = re.compile(r"\$\{\{ *([\w.-]{1,100}) *\}\}", re.ASCII)
PATHS = ("input", "output_dir", "checkpoint_dir")  # only the runner knows these

# What runs a script. It is bash because people write `source` and `[[`, and Debian's sh has no pipefail.
SCRIPT_SHELL = ("bash", "-e", "-o", "pipefail", "-c")
NO_BREAK_SPACE = "has a no-break space between words, perhaps from a web page; use plain spaces"

Piece = str | dict[str, str]

_SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh"}
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"&&|\|\||[|&;<>()`*\n]|\$[\w{(]|(?<!\S)[~#]|^\w+=")
_EXPANSION = re.compile(r"(?<!\\)(?:`|\$[\w{(])")
_COMMENT = r"(?<!\S)#[^\n]*"
_HERE_DOCUMENT = re.compile(
    r"""(?<!<)<<-?[ \t]*['"\\]?(?P<word>[A-Za-z_]\w{0,99}+)[^\n]*+(?P<text>.*?)(?:(?P<end>\n\t*(?P=word)$)|\Z)""",
    re.DOTALL | re.MULTILINE,
)
_NOT_COMMANDS = re.compile(f"{_COMMENT}|{_QUOTED.pattern}", re.DOTALL)
_OPTIONS_LINE = re.compile(r"^[ \t]*--?[A-Za-z][^)\n]*$", re.MULTILINE)  # but not a pattern of `case`
# What matters to quoting at each place in a script: placeholders, escapes, comments, quotes and parentheses.
_UNQUOTED = re.compile(PLACEHOLDER.pattern + r"""|\\.|(?<!\S)#[^\n]*|['"()]""", re.ASCII)
_IN_QUOTES = {
    '"': re.compile(PLACEHOLDER.pattern + r'|\\.|\$\(|"', re.ASCII),
    "'": re.compile(PLACEHOLDER.pattern + "|'", re.ASCII),
}


def split_command(value: object) -> object:
    """A list stays a list. One plain command is split as a shell would split it, and any other text is a script."""
    if isinstance(value, list):
        return [as_text(argument) for argument in value]
    if not isinstance(value, str):
        raise ValueError("must be a list of arguments, such as [python, train.py]")
    text = value.replace("\\\n", "").strip()
    if _needs_shell(_hide_placeholders(text)):
        return [*SCRIPT_SHELL, _checked_script(value.replace("\r\n", "\n").strip())]
    return split_words(text)


def split_words(text: str) -> list[str]:
    """Splits one line as a shell would, and keeps each placeholder whole."""
    try:
        arguments = shlex.split(_hide_placeholders(text))
    except ValueError:
        raise ValueError("has a quote that is never closed, or ends in a backslash") from None
    return [re.sub(r"\0([^\0]*)\0", r"${{ \1 }}", argument) for argument in arguments]


def as_text(value: object) -> object:
    """A number or a truth value, where text is meant."""
    return json.dumps(value) if isinstance(value, int | float) else value


Command = Annotated[list[str], Field(min_length=1, max_length=1000), BeforeValidator(split_command)]


def placeholders_in(text: str) -> list[str]:
    """Their names. One that is malformed comes back as an empty name."""
    return PLACEHOLDER.findall(text) + [""] * PLACEHOLDER.sub("", text).count("${{")


def texts_in(value: object, field: str = "") -> Iterator[tuple[str, str]]:
    """Each text at any depth of a value, with the dotted name of its field."""
    if isinstance(value, str):
        yield field, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(item, dotted(field, step))


def fill(text: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda found: values[found[1]], text)


def variable_for(placeholder: str) -> str:
    return "GPUBATCH_" + placeholder.replace("params.", "param_", 1).replace(".", "_").upper()


def command_pieces(command: list[str], values: Mapping[str, str]) -> list[list[Piece]]:
    """Each argument as pieces to join: text, or a path that `values` leaves to the runner."""
    scripts = set(script_positions(command))
    return [
        [_with_variables(argument)] if position in scripts else list(_pieces(argument, values))
        for position, argument in enumerate(command)
    ]


def _hide_placeholders(text: str) -> str:
    """A placeholder's spaces and braces mean nothing to the shell."""
    return PLACEHOLDER.sub(lambda found: f"\0{found[1]}\0", text)


def _needs_shell(text: str) -> bool:
    in_double_quotes = (part for part in _QUOTED.findall(text) if part.startswith('"'))
    return bool(_SHELL_SYNTAX.search(_QUOTED.sub("-", text))) or any(map(_EXPANSION.search, in_double_quotes))


def _checked_script(script: str) -> str:
    """Refuses the mistakes that would run a command with only some of its arguments, or with wrong ones."""
    for document in _HERE_DOCUMENT.finditer(script):
        if document["end"] and (found := PLACEHOLDER.search(document["text"])):
            raise ValueError(
                f"has a placeholder in a here-document; read the variable {variable_for(found[1])} there"
            )
    commands = _without_here_documents(script)
    commands = _NOT_COMMANDS.sub(lambda found: "\0" if found[0] in ("\\ ", "\\\t") else "_", commands)
    if re.search(r"\0[ \t]*_?\n", commands):
        raise ValueError(
            "has a space after the backslash that ends a line; remove what follows the backslash"
        )
    if "\xa0" in commands:
        raise ValueError(NO_BREAK_SPACE)
    if _OPTIONS_LINE.search(commands):
        raise ValueError(
            "has a line that starts with an option, and each line is a command of its own; start with the "
            "program, and end a line with a backslash to continue it"
        )
    return script


def _without_here_documents(script: str) -> str:
    """Their text is not the shell's, so it becomes spaces, unless it has a placeholder to fill in."""

    def blanked(found: re.Match[str]) -> str:
        if not found["end"] or PLACEHOLDER.search(found["text"]):
            return found[0]
        return script[found.start() : found.start("text")] + " " * len(found["text"]) + found["end"]

    return _HERE_DOCUMENT.sub(blanked, script)


def _pieces(argument: str, values: Mapping[str, str]) -> Iterator[Piece]:
    for position, part in enumerate(PLACEHOLDER.split(argument)):
        if position % 2:
            yield values.get(part, {"path": part})
        elif part or not argument:
            yield part


def script_positions(command: list[str]) -> Iterator[int]:
    """Where the command has the script of a `sh -c`, `bash -euo pipefail -c` or the like."""
    for start, word in enumerate(command):
        if word.rpartition("/")[2] not in _SHELLS:
            continue
        given_c = takes_value = False
        for position, argument in enumerate(command[start + 1 :], start + 1):
            if takes_value:
                takes_value = False
            elif argument.startswith(("-", "+")):
                letters = "" if argument.startswith("--") else argument
                given_c, takes_value = given_c or "c" in letters, "o" in letters.lower()
            else:
                if given_c:
                    yield position
                break


def _with_variables(script: str) -> str:
    """In a script, a placeholder becomes its variable, quoted to suit the place.

    If the place is misjudged, as in a here-document, the value may gain quotes or be split. It still is not run.
    """
    written: list[str] = []
    opened = ["("]  # the quotes and parentheses that are open
    position = 0
    searched = _without_here_documents(script)
    while found := (_IN_QUOTES.get(opened[-1]) or _UNQUOTED).search(searched, position):
        written.append(script[position : found.start()])
        token, position = found[0], found.end()
        if found[1]:
            reference = "${" + variable_for(found[1]) + "}"
            token = {'"': reference, "'": f"'\"{reference}\"'"}.get(opened[-1], f'"{reference}"')
        elif token == opened[-1] != "(" or (token == ")" and len(opened) > 1):
            opened.pop()
        elif token in ("'", '"', "(", "$("):
            opened.append(token[-1])
        written.append(token)
    return "".join([*written, script[position:]])
