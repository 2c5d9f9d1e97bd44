"""What can be told about `setup` before it runs: whether it needs the inputs, and whether it may be skipped.

Both are granted only to a `setup` made of installers that are known here, since any other program may do anything.
"""

from __future__ import annotations

import os
import re
import shlex
from typing import Any, Mapping, NamedTuple, Sequence

from .shell_words import Unclear, commands_in, may_hide_a_failure

_PYTHON = re.compile(r"python[\d.]*")
_PIP = re.compile(r"pip[\d.]*")
_NAMED = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,. -]*\])?\s*([<>=!~;(][^/@]*)?")
_FIXED_URL = re.compile(r"git\+\S+@[0-9a-f]{40}\b|https?://\S+\.whl\b")
_ARCHIVES = (".whl", ".tar.gz", ".zip")
_TOOLS = {"pip", "setuptools", "wheel", "uv"}
_SWITCHES = re.compile(
    r"-[qvIy]+|--(quiet|verbose|user|system|pre|seed|yes|break-system-packages|disable-pip-version-check|isolated"
    r"|prefer-binary|require-hashes|ignore-installed|(force-)?reinstall|compile(-bytecode)?|use-pep517|no-[\w-]+)"
)
_WITH_VALUE = re.compile(
    r"-[itpC]|--((extra-)?index(-url|-strategy)?|default-index|trusted-host|target|prefix|python|no-binary|only-binary"
    r"|progress-bar|root-user-action|(default-)?timeout|retries|hash|config-settings?|link-mode|extra)"
)
_READS_LIST = ("-r", "--requirement", "--requirements", "-c", "--constraint", "--constraints")
_SYSTEM_INSTALLERS = ("apt", "apt-get", "apk", "dnf", "microdnf", "yum")
_CONDAS = ("conda", "mamba", "micromamba")
_HARMLESS = re.compile(
    r"(true|:|export|ldconfig( -p)?|grep( -q)? [\w.]+|(command -v|which) [\w.-]+|set( [+-]\w+| pipefail)+"
    r"|rm -(rf|fr) /var/lib/apt/lists/\*)"
)
_UV_FILES = ("pyproject.toml", "uv.toml", ".python-version")
_BUILD_SCRIPTS = ("setup.py", "hatch_build.py", "build.py")
_OWN_FOLDERS = re.compile(
    r"GPUBATCH_(INPUT|OUTPUT|CHECKPOINT|PARAMS_FILE)|(^|[\s=/:])\.\.(/|$)", re.MULTILINE
)
MAX_LISTS = 100


class SetupPlan(NamedTuple):
    installs_only: bool = False  # It runs nothing of the user's, so it can't read the inputs.
    skippable: bool = False  # And it does the same again, given the same image, `words` and `reads`.
    words: Sequence[Sequence[str]] = ()
    reads: Sequence[str] = ()  # Files and folders.
    may_hide_a_failure: bool = False


def plan_setup(setup: list[list[Any]], environment: Mapping[str, str], folder: str) -> SetupPlan:
    """`setup` is as the manifest has it, and `folder` is the working directory."""
    if not all(isinstance(piece, str) for pieces in setup for piece in pieces):
        return SetupPlan()
    arguments = ["".join(pieces) for pieces in setup]
    reader = _Reader(folder)
    try:
        _check_text("\n".join(arguments))
        commands = commands_in(arguments, environment)
        for name, value in environment.items():
            reader.variable(name, value)
        for command in commands:
            reader.command(command)
    except (Unclear, OSError, ValueError):
        return SetupPlan()
    return SetupPlan(True, reader.skippable, commands, reader.reads, may_hide_a_failure(arguments))


def _check_text(text: str) -> None:
    if _OWN_FOLDERS.search(text) or re.search(r"gpubatch-job/(?!code)", text):
        raise Unclear


class _Reader:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.skippable = True
        self.reads: list[str] = []

    def variable(self, name: str, value: str) -> None:
        if re.fullmatch(r"(PIP|UV)_(CONSTRAINT|OVERRIDE|REQUIREMENT)", name):
            for path in value.split():
                self._list(path, self._folder)
        elif re.fullmatch(r"(PIP|UV)_(FIND_LINKS|CONFIG_FILE)", name):
            for path in value.split():
                self._place(path, self._folder)

    def command(self, words: list[str]) -> None:
        program, rest = os.path.basename(words[0]), words[1:]
        if _PYTHON.fullmatch(program) and rest[:1] == ["-m"] and len(rest) > 1:
            program, rest = rest[1], rest[2:]
        elif "/" in words[0] and not os.path.dirname(words[0]).endswith("bin"):
            raise Unclear  # It is the user's own script, whatever its name.
        if program == "export" and rest:
            self.variable(*rest[0].partition("=")[::2])
        elif _PIP.fullmatch(program) and rest[:1] == ["install"]:
            self._install(rest[1:], self._folder)
        elif program == "uv":
            self._uv(rest)
        elif program in _SYSTEM_INSTALLERS:
            self._system(rest)
        elif program in _CONDAS:
            self._conda(rest)
        elif program in ("source", "."):
            if not (len(rest) == 1 and rest[0].endswith("/bin/activate")):
                raise Unclear
        elif program not in ("venv", "virtualenv", "echo") and not _HARMLESS.fullmatch(" ".join(words)):
            raise Unclear

    def _uv(self, words: list[str]) -> None:
        self.reads += [os.path.join(self._folder, name) for name in _UV_FILES]
        if words[:2] == ["pip", "install"]:
            self._install(words[2:], self._folder)
        elif words[:1] == ["sync"] and not any(one.startswith(("--project", "--directory")) for one in words):
            self._project(self._folder)
        elif words[:1] != ["venv"]:
            raise Unclear

    def _system(self, words: list[str]) -> None:
        plain = [word for word in words if not word.startswith("-")]
        if not plain or any(re.search(r"/|\.(deb|rpm|apk)$", word) for word in plain):
            raise Unclear
        self.skippable &= plain[0] in ("update", "install", "add", "clean", "autoremove")

    def _conda(self, words: list[str]) -> None:
        action = words[1:2] if words[:1] == ["env"] else words[:1]
        if action not in (["install"], ["create"], ["update"], ["clean"]):
            raise Unclear
        self.skippable &= words[0] != "update"
        words = [part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])]
        lists = [words[at + 1] for at, word in enumerate(words[:-1]) if word in ("-f", "--file")]
        for at, word in enumerate(words[1:]):
            is_local = re.search(r"^[./]|^file:|\.(conda|bz2)$", word) and word not in lists
            if is_local and words[at] not in ("-p", "--prefix"):
                raise Unclear
        for name in lists or (["environment.yml"] if words[0] == "env" else []):
            # Its `pip:` section may name other files, projects or branches.
            if re.search(
                r"""^\s*-\s*['"]?(-[-a-z]|[./]|\w+/)|git\+|file:|\.whl""", self._text(name), re.MULTILINE
            ):
                raise Unclear

    def _install(self, words: list[str], base: str) -> None:
        """`base` is where the lists that these words name are looked for."""
        pending, upgrades, names = list(words), False, []
        while pending:
            word = pending.pop(0)
            option, _, attached = word.partition("=")
            if re.fullmatch(r"-q*Uq*|--upgrade", word):
                upgrades = True
            elif option in (*_READS_LIST, "-f", "--find-links") or _WITH_VALUE.fullmatch(option):
                value = attached or (pending.pop(0) if pending else "")
                if option in _READS_LIST:
                    self._list(value, base)
                    names.append(value)
                elif option in ("-f", "--find-links") or value.startswith("file:"):
                    self._place(value, base)
            elif word in ("-e", "--editable"):
                self.skippable = False
            elif not word.startswith("-"):
                self._requirement(word)
                names.append(word)
            elif not _SWITCHES.fullmatch(word):
                raise Unclear
        # Whoever asks for the newest version of a library means it. For pip itself it is a habit.
        self.skippable &= not upgrades or _TOOLS.issuperset(names)

    def _requirement(self, text: str) -> None:
        if "file:" in text or "$" in text.partition("://")[0]:
            raise Unclear
        if "://" in text:
            self.skippable &= bool(_FIXED_URL.search(text))
        elif text.partition("[")[0].endswith(_ARCHIVES):
            path = os.path.join(self._folder, text.partition("[")[0])
            if not os.path.isfile(path):
                raise Unclear
            self.reads.append(path)
        elif not _NAMED.fullmatch(text):
            self._project(os.path.join(self._folder, text.partition("[")[0]))

    def _project(self, folder: str) -> None:
        """A build may read any of the project's files, so it is never skipped."""
        self.skippable = False
        if not os.path.isdir(folder) or any(
            os.path.exists(os.path.join(folder, one)) for one in _BUILD_SCRIPTS
        ):
            raise Unclear

    def _place(self, place: str, base: str) -> None:
        if not place.startswith(("http://", "https://")):
            path = re.sub(r"^file:(//)?", "", place)
            self.reads += [os.path.join(base, path), os.path.join(self._folder, path)]

    def _list(self, name: str, base: str) -> None:
        if "://" in name:
            self.skippable = False
            return
        path = os.path.join(base, name)
        text = self._text(path)
        if name.endswith(".toml"):
            self._project(os.path.dirname(path))
            return
        for line in re.sub(r"(^|\s)#.*", "", text.replace("\\\n", " ")).splitlines():
            if line.strip().startswith("-"):
                self._install(shlex.split(line), os.path.dirname(path))
            elif line.strip():
                self._requirement(line.partition(" --")[0].strip())

    def _text(self, name: str) -> str:
        self.reads.append(os.path.join(self._folder, name))
        if len(self.reads) > MAX_LISTS:  # Two lists may name each other.
            raise Unclear
        with open(self.reads[-1], encoding="utf-8-sig") as file:
            text = file.read()
        _check_text(text)
        return text
