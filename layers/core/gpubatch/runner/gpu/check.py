"""Before the command: can the image's frameworks use the GPU? The job fails only when they surely can't."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import time
from typing import Any, Mapping, NamedTuple

from ..base.report import Failure, Report, log
from ..base.sources import source_of
from . import probe
from .usage import Gpu, NoGpu, read_gpus

TIME_LIMIT_SECONDS = 120.0
FIRST_DRIVER_FOR_CUDA = {11: 450, 12: 525, 13: 580}  # Each runs every minor version of its CUDA.
OLD_DRIVER = re.compile(r"driver on your system is too old|driver version is insufficient", re.IGNORECASE)
NO_KERNEL = "no kernel image is available"
PYTHON = re.compile(r"python[\d.]*")
SWITCH_OFF = "If the job uses the GPU some other way, set `check_gpu: false` in the workload."
CUDA_BUILDS = {
    "torch": "use a pytorch/pytorch image, or pip install torch without the CPU index",
    "tensorflow": "use a tensorflow/tensorflow image whose tag ends in -gpu, or 'tensorflow[and-cuda]'",
    "jax": "pip install 'jax[cuda12]'",
    "cupy": "pip install cupy-cuda12x",
}


class Problem(NamedTuple):
    text: str
    cause: str | None = None  # Set only when the cause is certain.
    fix: str = ""


def check_gpu(
    program: str,
    environment: Mapping[str, str],
    folder: str | None,
    report: Report,
    seconds: float = TIME_LIMIT_SECONDS,
    *,
    passed_before: bool = False,
) -> bool:
    """`program` is the command's first word. Returns whether it asked, and all was well. Raises Failure."""
    if environment.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        report.warn("CUDA_VISIBLE_DEVICES hides the GPU that this job pays for.")
        return False
    gpu: Gpu | None = None
    try:
        gpu = read_gpus()[0]
        host = f"The host has a {gpu.name}, with driver {gpu.driver}."
    except NoGpu as error:
        host = str(error)
        report.warn(host)
    if gpu and passed_before:
        log(f"the same packages passed the GPU check in an earlier job. {host}")
        return False

    own_python = _python_of(program, environment, folder)
    python = own_python or ("python3" if shutil.which("python3", path=environment.get("PATH")) else "python")
    deadline = time.monotonic() + seconds
    answers = {name: _ask(python, name, environment, folder, deadline) for name in probe.PROBES}
    installed = {name: facts for name, facts in answers.items() if facts["installed"]}
    usable = [name for name, facts in installed.items() if facts.get("usable")]
    problems = [_judge(name, facts, gpu) for name, facts in installed.items() if name not in usable]

    # A shell script may switch to another Python, so what this one lacks proves nothing about it.
    if own_python and problems and not usable and all(problem.cause for problem in problems):
        first = min(problems, key=lambda problem: problem.cause != "driver_too_old")
        too_old = first.cause == "driver_too_old"
        raise Failure(
            "The host's NVIDIA driver is too old for this image."
            if too_old
            else "This image's framework can't use the GPU.",
            [*(problem.text for problem in problems), host],
            f"{first.fix} {SWITCH_OFF}",
            str(first.cause),
        )
    for problem in problems:
        report.warn(f"{problem.text} {problem.fix} ({problem.cause})" if problem.cause else problem.text)
    if usable:
        log(f"{' and '.join(usable)} can use the GPU. {host}")
    return bool(gpu and usable and not problems)


def _judge(name: str, facts: Mapping[str, Any], gpu: Gpu | None) -> Problem:
    label = f"{name} {facts.get('version', '')}".strip()
    error = " ".join(facts.get("error", "").split())[:400]
    if facts.get("cpu_only"):
        fix = f"Install a CUDA build: {CUDA_BUILDS[name]}."
        return Problem(f"{label} is a CPU-only build.", "gpu_not_usable", fix)
    if gpu:
        driver, cuda = _major(gpu.driver), _major(facts.get("cuda"))
        needed = FIRST_DRIVER_FOR_CUDA.get(cuda or 0)
        newest = max(
            (major for major, first in FIRST_DRIVER_FOR_CUDA.items() if first <= (driver or 0)), default=10
        )
        fix = (
            f"Use an image built for CUDA {newest} or earlier, "
            "or give the hosts a newer AMI with the stack's ImageId parameter."
        )
        if needed and driver and driver < needed:
            text = f"{label} is built for CUDA {facts['cuda']}, which needs driver {needed} or later."
            return Problem(text, "driver_too_old", fix)
        # With a driver known to be new enough, the same words mean that its library is not in the container.
        if not needed and OLD_DRIVER.search(error):
            return Problem(f"{label} says: {error}", "driver_too_old", fix)
    if NO_KERNEL in error:
        fix = "Use a build that supports this GPU model, or ask for another model with `gpu`."
        return Problem(f"{label} has no code for this GPU: {error}", "gpu_not_usable", fix)
    if "unchecked" in facts:
        return Problem(f"Whether {name} can use the GPU was not checked: {facts['unchecked']}.")
    return Problem(f"{label} did not find the GPU, and may run on the CPU. {error}".strip())


def _major(version: object) -> int | None:
    match = re.match(r"\d+", str(version))
    return int(match.group()) if match else None


def _ask(
    python: str, name: str, environment: Mapping[str, str], folder: str | None, deadline: float
) -> dict[str, Any]:
    """A process for each framework: together they fight over the GPU's memory, and one may crash."""
    if time.monotonic() >= deadline:
        return {"installed": False}  # The framework that used up the time already has a warning.
    try:
        answer = subprocess.run(
            [python, "-c", source_of("gpu.probe"), name],
            env={**environment, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=deadline - time.monotonic(),
        )
    except subprocess.TimeoutExpired:
        return {"installed": True, "unchecked": "it took too long to answer"}
    except OSError as error:
        return {"installed": True, "unchecked": str(error)}
    for line in answer.stdout.decode(errors="replace").splitlines():
        if line.startswith(probe.MARK):
            return dict(json.loads(line[len(probe.MARK) :]))
    return {"installed": True, "unchecked": f"the check ended with status {answer.returncode}"}


def _python_of(program: str, environment: Mapping[str, str], folder: str | None) -> str | None:
    """The Python that the command is, or that its #! line names, as torchrun's does."""
    path = _which(program, environment, folder)
    if path is None or PYTHON.fullmatch(os.path.basename(path)):
        return path
    try:
        with open(path, "rb") as file:
            line = os.fsdecode(file.readline(500))
    except OSError:
        return None
    words = line[2:].split() if line.startswith("#!") else []
    if words and os.path.basename(words[0]) == "env":
        words = words[1:]
    if words and PYTHON.fullmatch(os.path.basename(words[0])):
        return _which(words[0], environment, folder)
    return None


def _which(program: str, environment: Mapping[str, str], folder: str | None) -> str | None:
    if "/" in program:
        program = os.path.join(folder or "", program)
    return shutil.which(program, path=environment.get("PATH", os.defpath))
