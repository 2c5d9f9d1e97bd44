"""The manual's code blocks, and a shell to run them in."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.stack import PATIENCE_SECONDS

DOCS = Path(__file__).parents[2] / "docs"
NEEDS_AWS = ("pip install", "export AWS_", "gpubatch deploy", "gpubatch destroy")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def run_page(service, page, folder, then=""):
    """Runs the page's shell blocks as one script, less the lines that need an account."""
    lines = "".join(blocks(page, "sh")).splitlines(keepends=True)
    script = "".join(line for line in lines if not line.startswith(NEEDS_AWS)) + then
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ran = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | service.env | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran
