"""What a cache depends on: the image, the host, and what `setup` reads."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import os
import re
from typing import Any, Iterator, Mapping, NamedTuple

from ..base.endpoints import NoAnswer, ask
from ..base.folders import sha256_of
from ..base.units import MIB
from ..manifest import Manifest
from .folders import CacheFolders
from .setup_plan import SetupPlan

MAX_MENTIONED = 500
_PROJECT_FILES = (
    *("pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "uv.toml", "poetry.lock", "pdm.lock", "Pipfile*"),
    *("requirements*.txt", "requirements/*", "environment.y*ml", ".python-version"),
)
_SCRIPTS = (".sh", ".bash", ".py", ".txt", ".in", ".yml", ".yaml", ".mk", "Makefile")
_THIS_JOB = re.compile(r"GPUBATCH_(INPUT|PARAMS_FILE|JOB_ID|CHECKPOINT)")
_MAIN_INPUT = re.compile(r"GPUBATCH_INPUT(?!S_)")


class Reads(NamedTuple):
    files: dict[str, str]  # A digest of each.
    values: list[Any]  # What this job's params make of `setup`.
    this_job_only: bool = False  # What it installs may depend on the job's input.
    main_input: bool = False  # It reads `input`, as opposed to a named one.


def keys_of(
    manifest: Manifest,
    plan: SetupPlan,
    environment: Mapping[str, str],
    folders: CacheFolders,
    *,
    generation: str | None,
    image: str | None,
) -> dict[str, str]:
    """The key of each part that this job may use. "setup here" is for what suits only this kind of host."""
    settings = manifest.cache or {}
    reads = reads_of(manifest.setup or [], plan, environment, folders.working_directory)
    common = [generation, image, settings["image"], settings["setup"], reads.files, len(folders.root)]
    env = {name: value for name, value in manifest.env.items() if not name.startswith("GPUBATCH_")}
    # Listed paths are often made from the inputs.
    inputs = [manifest.inputs, manifest.input if reads.main_input else None] if settings["paths"] else []
    facts: dict[str, list[Any]] = {
        "models": folders.models,
        "paths": [folders.paths, reads.values, env, inputs],
    }
    host = _host_kind(settings["gpu"])
    # A `setup` that is skipped needs no downloads, but `uv run` does.
    if not plan.skippable or "uv" in re.findall(r"\w+", json.dumps(manifest.command)):
        facts["packages"] = folders.packages
    if image and manifest.setup and not reads.this_job_only and folders.can_see(plan.words):
        user = [folders.working_directory, environment["HOME"], os.getuid()]
        facts["setup"] = [plan.skippable, reads.values, env, user, settings["gpu"] is None]
        facts["setup here"] = [*facts["setup"], host]
    if image and (plan.skippable or not manifest.setup):
        facts["gpu check"] = [reads.values, env, host, manifest.command[0]]
    texts = {part: json.dumps([part, common, own], sort_keys=True) for part, own in facts.items()}
    return {
        part: hashlib.sha256(text.replace(folders.root, "/").encode()).hexdigest()
        for part, text in texts.items()
    }


def image_id(environ: Mapping[str, str]) -> str | None:
    """Of the image that this container really runs, whatever its tag names by now."""
    url = environ.get("ECS_CONTAINER_METADATA_URI_V4")
    for _ in range(3 if url else 0):  # The agent throttles, when many containers start at once.
        with contextlib.suppress(NoAnswer, ValueError, KeyError):
            return str(json.loads(ask(str(url)))["ImageID"]) or None
    return None


def _host_kind(gpu: str | None) -> list[str | None]:
    """What code that was compiled here, or chosen for this driver, relies on."""
    flags = re.search(r"^flags.*", _text("/proc/cpuinfo"), re.MULTILINE)
    return [gpu, flags[0] if flags else None, _text("/proc/driver/nvidia/version")]


def reads_of(setup: list[list[Any]], plan: SetupPlan, environment: Mapping[str, str], folder: str) -> Reads:
    if plan.skippable:
        return Reads({path: _digest(path, folder) for path in plan.reads}, list(plan.words))
    text = " ".join(piece for pieces in setup for piece in pieces if isinstance(piece, str))
    paths, texts = _mentioned(text, folder) if setup else ([], "")
    params = {name: value for name, value in environment.items() if name.startswith("GPUBATCH_PARAM_")}
    named = set(re.findall(r"GPUBATCH_PARAM_\w*", texts))
    # A script that builds the names of its params may read any of them.
    values = sorted(item for item in params.items() if item[0] in named or "GPUBATCH_PARAM_" in named)
    by_placeholder = any(not isinstance(piece, str) for pieces in setup for piece in pieces)
    files = {path: _digest(path, folder) for path in [*plan.reads, *paths]}
    main_input = any({"path": "input"} in pieces for pieces in setup) or bool(_MAIN_INPUT.search(texts))
    return Reads(files, [setup, values], by_placeholder or bool(_THIS_JOB.search(texts)), main_input)


def _mentioned(text: str, folder: str) -> tuple[list[str], str]:
    """The files that a script names, those that they name, and the projects' lists. Also all their text."""
    texts, folders = [text], [folder]
    found: list[str] = []
    for one in texts:
        words = dict.fromkeys(re.findall(r"[\w./-]+", one))
        for word in [*words, *(["Makefile"] if "make" in words else [])]:
            # `$HERE/tools.sh` leaves `HERE/tools.sh`, so the last name is tried too.
            for path in [
                os.path.join(base, name) for base in folders for name in (word, word.split("/")[-1])
            ]:
                path = os.path.normpath(path)
                if path in found or path.startswith(("/proc/", "/sys/")) or len(found) > MAX_MENTIONED:
                    continue
                if os.path.isfile(path):
                    found.append(path)
                    content = _text(path)
                    if path.endswith(_SCRIPTS) or content.startswith("#!"):
                        texts.append(content)
                    path = os.path.dirname(path)
                if path.startswith(folder + "/") and path not in folders and os.path.isdir(path):
                    folders.append(path)
    return [*found, *_project_files(folders)], "\n".join(texts)


def _project_files(folders: list[str]) -> Iterator[str]:
    for folder in folders:
        for pattern in _PROJECT_FILES:
            yield from glob.glob(os.path.join(glob.escape(folder), pattern))


def _digest(path: str, working_folder: str) -> str:
    """Shipped files have no times of their own. Those of an image or a mount do, and may be large."""
    digest = hashlib.sha256()
    with contextlib.suppress(OSError):
        if os.path.isdir(path):
            for name in sorted(os.listdir(path)):
                inner = os.path.join(path, name)
                is_package = not os.path.isdir(inner) and not name.endswith((".py", ".md"))
                digest.update(os.fsencode(name + _digest(inner, working_folder)) if is_package else b"")
        elif not path.startswith(working_folder + "/"):
            status = os.stat(path)
            return f"{status.st_size} {status.st_mtime_ns}"
        else:
            return sha256_of(path)
    return digest.hexdigest()


def _text(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read(MIB)
    except OSError:
        return ""
