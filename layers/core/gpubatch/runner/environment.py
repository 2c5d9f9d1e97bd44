"""The job's folders, and the variables that its command sees."""

from __future__ import annotations

import json
import os
import random
import re
import shutil
import socket
import tempfile
from typing import Mapping

from .base.report import Report, disk_full, failure_from
from .base.sources import source_of
from .base.units import MIB
from .manifest import Manifest

MAX_VARIABLE_BYTES = 128 * 1024  # Linux's MAX_ARG_STRLEN, for NAME=value and its terminator
CACHE_TOKEN = "GPUBATCH_CACHE_TOKEN"
TORCHRUN_PORTS = range(20_000, 29_000)  # The kernel gives higher ones to outgoing connections.
# The container is thrown away, so there is no system Python to protect. An old pip ignores the variable.
DEFAULTS = {"PYTHONUNBUFFERED": "1", "PIP_BREAK_SYSTEM_PACKAGES": "1", "UV_BREAK_SYSTEM_PACKAGES": "1"}


class Workspace:
    def __init__(self, parent: str) -> None:
        self.root = os.path.realpath(_make_root(parent))
        os.chmod(self.root, 0o755)  # A command that starts as root may go on as another user.
        self.code = self.make("code")
        self.input = self.make("input")
        self.output = self.make("output")
        self.checkpoint = self.make("checkpoint")
        self.journal = os.path.join(self.root, "journal")  # It is made just before the command starts.
        self.metrics = os.path.join(self.root, "metrics.jsonl")
        with open(self.metrics, "x"):
            os.chmod(self.metrics, 0o666)

    def make(self, name: str) -> str:
        path = os.path.join(self.root, name)
        os.mkdir(path)
        return path

    def fail_if_disk_is_full(self, exit_code: int) -> None:
        """Call when a command has failed."""
        free = shutil.disk_usage(self.root).free
        if free < MIB:
            raise disk_full(
                f"The command exited with code {exit_code}, and {free:,} bytes were free.", exit_code
            )


def make_workspace() -> Workspace:
    try:
        return Workspace(tempfile.gettempdir())
    except OSError as error:
        fix = "Make /tmp writable in the image, or set TMPDIR there to a folder that is."
        raise failure_from(error, "The job has no folder to work in.", fix) from error


def _make_root(parent: str) -> str:
    """The same path in every attempt, because frameworks such as Lightning put absolute paths in a checkpoint."""
    path = os.path.join(parent, "gpubatch-job")
    try:
        os.mkdir(path)
    except FileExistsError:  # The temporary folder is shared with another job.
        return tempfile.mkdtemp(prefix="gpubatch-", dir=parent)
    return path


def command_environment(
    inherited: Mapping[str, str], manifest: Manifest, workspace: Workspace, report: Report
) -> dict[str, str]:
    """Without the paths of the inputs, which may still be on their way."""
    environment = {**DEFAULTS, **inherited}
    environment.pop(CACHE_TOKEN, None)
    if not os.path.isdir(environment.get("HOME", "")) or environment["HOME"] == "/":
        environment["HOME"] = workspace.make("home")  # pip and model caches need a home folder.
    if manifest.code:
        environment["PWD"] = workspace.code
    for name, value in manifest.env.items():
        if _fits(name, value):
            environment[name] = value
        else:
            report.warn(f"{name} is not set: an environment variable can't hold its value.")
    environment["PYTHONPATH"] = os.pathsep.join(
        filter(None, [environment.get("PYTHONPATH"), _library(workspace)])
    )
    # Jobs share their host's network, and every torchrun would take port 29500. It reads the PET_ name.
    port = environment.get("MASTER_PORT") or environment.get("PET_MASTER_PORT") or str(_free_port())
    environment.setdefault("MASTER_PORT", port)
    environment.setdefault("PET_MASTER_PORT", port)
    environment.update(
        _param_variables(manifest, workspace, report),
        GPUBATCH_JOB_ID=manifest.job_id,
        GPUBATCH_ATTEMPT=str(report.attempt),
        GPUBATCH_OUTPUT_DIR=workspace.output,
        GPUBATCH_OUTPUT_URI=manifest.output_uri,
        GPUBATCH_CHECKPOINT_DIR=workspace.checkpoint,
        GPUBATCH_JOURNAL_DIR=workspace.journal,
        GPUBATCH_METRICS_FILE=workspace.metrics,
    )
    if manifest.input:
        environment["GPUBATCH_INPUT_URI"] = manifest.input["uri"].replace("\0", "%00")
    return environment


def _library(workspace: Workspace) -> str:
    """A folder with `gpubatch_job` alone in it. It goes last on the path, so it hides none of the user's modules."""
    folder = workspace.make("python")
    with open(os.path.join(folder, "gpubatch_job.py"), "w", encoding="utf-8") as file:
        file.write(source_of("gpubatch_job"))
    return folder


def _param_variables(manifest: Manifest, workspace: Workspace, report: Report) -> dict[str, str]:
    path = os.path.join(workspace.root, "params.json")
    with open(path, "w") as file:
        json.dump(manifest.params, file)
    variables = {"GPUBATCH_PARAMS_FILE": path}
    for param, value in manifest.params.items():
        name = "GPUBATCH_PARAM_" + re.sub(r"\W", "_", param).upper()
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if _fits(name, text):
            variables[name] = text
        else:
            report.warn(
                f"{name} is not set: an environment variable can't hold its value. "
                "Read it from the JSON file at $GPUBATCH_PARAMS_FILE."
            )
    return variables


def _fits(name: str, value: str) -> bool:
    try:
        encoded = f"{name}={value}".encode()
    except UnicodeEncodeError:
        return False
    return len(encoded) < MAX_VARIABLE_BYTES and b"\0" not in encoded


def _free_port() -> int:
    """Random, since a neighbour that started at the same moment has not bound its own yet."""
    for port in random.sample(TORCHRUN_PORTS, 50):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            break
    return port
