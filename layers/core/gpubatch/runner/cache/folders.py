"""The folders that a cache is made from."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Mapping, Sequence

from ..base.folders import is_inside
from ..environment import Workspace

# The folder that is the container's own file system. Whoever runs a job outside a container sets it.
ROOT_VARIABLE = "GPUBATCH_CONTAINER_ROOT"
_VARIABLES = (
    *("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE", "SENTENCE_TRANSFORMERS_HOME"),
    *("XDG_CACHE_HOME", "TORCH_HOME", "KERAS_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR"),
)
_NOT_INSTALLED = ("proc", "sys", "dev", "run", "var/log", "var/lib/amazon", "managed-agents")
_SHARED_FILE_SYSTEMS = re.compile(r"nfs\d?|efs|lustre|cifs|fuse.*")


def root_of(environ: Mapping[str, str]) -> str:
    """It ends in a slash."""
    return os.path.join(os.path.realpath(environ.get(ROOT_VARIABLE) or "/"), "")


def confine(environment: dict[str, str], root: str, workspace: Workspace) -> None:
    """Brings the home folder and the caches into the container, since nothing outside it is read or restored."""
    for name in ("HOME", *_VARIABLES):
        if os.path.isabs(environment.get(name, "")) and not is_inside(environment[name], root.rstrip("/")):
            del environment[name]
    if "HOME" not in environment:
        environment["HOME"] = workspace.make("home")


class CacheFolders:
    """Absolute paths, with links resolved."""

    def __init__(self, environment: Mapping[str, str], listed: list[str], root: str, folder: str) -> None:
        self._home, self.root, self.working_directory = environment["HOME"], root, folder
        self._shared = _shared_mounts()
        given = environment.get
        cache = given("XDG_CACHE_HOME") or "~/.cache"
        hf_home = given("HF_HOME") or f"{cache}/huggingface"
        keras = given("KERAS_HOME") or "~/.keras"
        self.token_files = [self._resolve(given("HF_TOKEN_PATH") or f"{hf_home}/token")]
        # These libraries write a file under another name first, or check it, so a crash leaves nothing harmful.
        self.models = self._usable(
            given("HF_HUB_CACHE") or given("HUGGINGFACE_HUB_CACHE") or f"{hf_home}/hub",
            given("TRANSFORMERS_CACHE"),
            given("SENTENCE_TRANSFORMERS_HOME"),
            given("TORCH_HOME") or f"{cache}/torch",
            f"{cache}/whisper",
            "~/.cache/clip",
            "~/.u2net",
        )
        self.packages = self._usable(
            given("PIP_CACHE_DIR") or f"{cache}/pip",
            given("UV_CACHE_DIR") or f"{cache}/uv",
            f"{cache}/pypoetry/artifacts",
        )
        self.paths = self._usable(
            *listed,
            f"{keras}/models",
            f"{keras}/datasets",
            "~/nltk_data",
            "~/.EasyOCR/model",
            "~/.insightface/models",
            "~/.paddleocr",
            "~/.cache/kagglehub",
            "~/.cache/modelscope/hub",
        )
        self.left_out = [path for path in listed if not self._usable(path)]
        self.never = {*(root + name for name in _NOT_INSTALLED), *self._shared}

    def can_see(self, commands: Sequence[Sequence[str]]) -> bool:
        """False if they may install where the cache never looks, such as in /dev/shm or on a mount."""
        words = [word.rpartition("=")[2] for command in commands for word in command]
        places = [self._home, self.working_directory, *filter(os.path.isabs, words)]
        return not any(is_inside(place, hidden) for place in places for hidden in self.never)

    def _resolve(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            path = self._home + path[1:]
        return os.path.realpath(os.path.join(self.working_directory, path))

    def _usable(self, *paths: str | None) -> list[str]:
        """A mounted file system keeps its files by itself."""
        resolved = dict.fromkeys(self._resolve(path) for path in paths if path)
        return [
            path
            for path in resolved
            if path.startswith(self.root) and not any(is_inside(path, mount) for mount in self._shared)
        ]


def _shared_mounts() -> list[str]:
    with contextlib.suppress(OSError), open("/proc/self/mounts", errors="surrogateescape") as mounts:
        rows = [line.split() for line in mounts]
        return [
            row[1].replace("\\040", " ")
            for row in rows
            if _SHARED_FILE_SYSTEMS.fullmatch(row[2]) and row[1] != "/"
        ]
    return []
