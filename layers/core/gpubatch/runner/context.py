"""What every step of an attempt works with."""

from __future__ import annotations

import os
from typing import Mapping, NamedTuple

from .base.report import Report
from .base.tuning import Tuning
from .environment import Workspace
from .manifest import Manifest
from .process.processes import Processes
from .s3.client import S3


class Context(NamedTuple):
    s3: S3
    manifest: Manifest
    environ: Mapping[str, str]  # The container's variables, not the command's.
    processes: Processes
    workspace: Workspace
    report: Report
    tuning: Tuning

    @property
    def code_folder(self) -> str | None:
        """Where commands start. With no shipped code, they stay in the image's WORKDIR."""
        return self.workspace.code if self.manifest.code else None

    @property
    def working_directory(self) -> str:
        return self.code_folder or os.getcwd()
