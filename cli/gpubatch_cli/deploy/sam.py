"""Runs the SAM command line on a copy of the project, so that an installed package is never written to."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gpubatch.assets import PACKAGE, project_root
from gpubatch_cli.errors import CommandError

_STANDARD_ERROR = 2


def find_sam() -> str:
    """On the path, or where the `deploy` extra put it: pipx and uv keep that folder off the path."""
    sam = shutil.which("sam") or shutil.which("sam", path=sysconfig.get_path("scripts"))
    if sam is None:
        raise CommandError(
            "The AWS SAM command line (sam) was not found.",
            'Install gpubatch with its extra, as in pip install ".[deploy]", or install sam by itself:\n'
            "  pipx install aws-sam-cli",
        )
    if shutil.which("make") is None:
        raise CommandError("sam needs make to build the stack.", "Install make. On Windows, use WSL.")
    return sam


@contextmanager
def staged_project() -> Iterator[Path]:
    source = project_root()
    unwanted = shutil.ignore_patterns("__pycache__", "_project")
    with tempfile.TemporaryDirectory(prefix="gpubatch-") as folder:
        project = Path(folder)
        shutil.copy(source / "template.yaml", project)
        for part in ("functions", "layers"):
            shutil.copytree(source / part, project / part, ignore=unwanted)
        shutil.copytree(PACKAGE, project / "layers/core/gpubatch", ignore=unwanted, dirs_exist_ok=True)
        yield project


class Sam:
    def __init__(self, executable: str, project: Path, *, region: str, profile: str | None) -> None:
        self._executable, self._project = executable, project
        self._where = ["--region", region, *(["--profile", profile] if profile else [])]

    def build(self) -> None:
        if not self._run("build"):
            raise CommandError("sam build failed; its reason is above. Nothing was deployed.")

    def deploy(self, stack: str, parameters: Mapping[str, str]) -> bool:
        # Quoted, since that is how sam reads a value that is empty or holds "=".
        overrides = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in parameters.items()]
        where = ["--stack-name", stack, "--resolve-s3", "--s3-prefix", stack]
        how = ["--capabilities", "CAPABILITY_IAM", "--no-confirm-changeset", "--no-fail-on-empty-changeset"]
        return self._run("deploy", *where, *how, "--parameter-overrides", *overrides)

    def _run(self, command: str, *arguments: str) -> bool:
        environment = {"SAM_CLI_TELEMETRY": "0", **os.environ, "PYTHON": sys.executable}
        return not subprocess.run(
            [self._executable, command, *self._where, *arguments],
            cwd=self._project,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=_STANDARD_ERROR,
        ).returncode
