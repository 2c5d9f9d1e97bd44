"""What stands in for an image: a throw-away Python environment, and a few of this machine's variables."""

import functools
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from fnmatch import fnmatchcase
from pathlib import Path

# pip finds these by HOME, and a job with a cache has another.
_PIP_SETTINGS = ("~/Library/Application Support/pip/pip.conf", "~/.config/pip/pip.conf", "~/.pip/pip.conf")
_INHERITED = (
    *("HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "LC_*", "TZ", "XDG_CACHE_HOME"),
    *("SSL_CERT_*", "*_CA_BUNDLE", "*_PROXY", "*_proxy", "PIP_*", "UV_INDEX*", "UV_DEFAULT_INDEX"),
    *("HF_HOME", "HF_ENDPOINT", "HF_HUB_*", "TORCH_HOME", "LD_LIBRARY_PATH", "CUDA_*", "CUPY_*"),
    *("*_NUM_THREADS", "TF_NUM_*_THREADS"),
)
# The user's identity, and settings that would send a job's `pip install` out of its own environment.
_WITHHELD = ("AWS_*", "*_TOKEN", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "PIP_USER")


def prepare(folder: Path) -> dict[str, str]:
    """Fills a container's folder, and returns the variables that it starts from."""
    for name in ("tmp", "work"):
        (folder / name).mkdir(parents=True)
    environment = folder / "python"
    _make_python(environment)
    variables = {
        name: value
        for name, value in os.environ.items()
        if _matches(name, _INHERITED) and not _matches(name, _WITHHELD)
    }
    if any(name.lower() in ("http_proxy", "all_proxy") for name in variables):
        direct = f"127.0.0.1,localhost,{variables.get('no_proxy') or variables.get('NO_PROXY', '')}".rstrip(
            ","
        )
        variables |= {"no_proxy": direct, "NO_PROXY": direct}
    path = [str(environment / "bin"), sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]
    variables |= {
        "PATH": os.pathsep.join(path),
        "TMPDIR": str(folder / "tmp"),
        "VIRTUAL_ENV": str(environment),
        "PIP_USER": "0",
        # HOME is kept for its caches, and SDKs would prefer the keys in it to the job's role.
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_CONFIG_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        # A cache reads and writes only in here. Its job gets a home of its own, but still needs pip's settings.
        "GPUBATCH_CONTAINER_ROOT": str(folder),
        "XDG_CONFIG_HOME": os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"),
    }
    if settings := next(filter(os.path.isfile, map(os.path.expanduser, _PIP_SETTINGS)), None):
        variables.setdefault("PIP_CONFIG_FILE", settings)
    if not _has_gpu():
        variables["GPUBATCH_SKIP_GPU_CHECK"] = "the local stack runs on a machine with no NVIDIA GPU"
    return variables


def image_id() -> str:
    """It changes when a package is added to this Python or removed from it, which moves its folder's time."""
    facts = [sys.version, *((folder, os.stat(folder).st_mtime_ns) for folder in _own_packages())]
    return "sha256:" + hashlib.sha256(repr(facts).encode()).hexdigest()


def _own_packages() -> list[str]:
    return [
        entry
        for entry in sys.path
        if entry.endswith(("site-packages", "dist-packages")) and os.path.isdir(entry)
    ]


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _make_python(root: Path) -> None:
    """A virtual environment that sees this one's packages. `venv` can't chain two, and takes far longer."""
    version = sysconfig.get_python_version()
    interpreter = Path(sys.executable).resolve()
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(root)}))
    packages.mkdir(parents=True)
    (root / "pyvenv.cfg").write_text(f"home = {interpreter.parent}\ninclude-system-site-packages = false\n")
    lines = [f"import site; site.addsitedir({entry!a})" for entry in _own_packages()]
    (packages / "parent.pth").write_text("\n".join([*lines, *_pip_wheel(), ""]))

    programs = root / "bin"
    programs.mkdir()
    for suffix in ("", "3", version):
        (programs / f"python{suffix}").symlink_to(interpreter)
        pip = programs / f"pip{suffix}"
        pip.write_text(f'#!/bin/sh\nexec {shlex.quote(str(programs / "python"))} -m pip "$@"\n')
        pip.chmod(0o755)


@functools.cache
def _pip_wheel() -> list[str]:
    """An environment made by uv has no pip. Python brings one, which runs straight from its wheel."""
    if importlib.util.find_spec("pip"):
        return []
    folders = [Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"), Path("/usr/share/python-wheels")]
    return [str(wheel) for folder in folders for wheel in folder.glob("pip-*.whl")][:1]


@functools.cache
def _has_gpu() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    return b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False).stdout
