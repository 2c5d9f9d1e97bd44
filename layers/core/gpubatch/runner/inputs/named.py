"""Brings the job's named inputs to disk, each in a folder of its own."""

from __future__ import annotations

import os
from typing import Any, Mapping

from ..base.report import Report
from ..s3.client import S3
from .fetch import fetch_input


def fetch_named_inputs(
    s3: S3, inputs: Mapping[str, Mapping[str, Any]], root: str, report: Report
) -> dict[str, str]:
    """Returns each one's path, by its placeholder."""
    paths = {}
    for name, source in inputs.items():  # One at a time, since each is fetched over many connections.
        folder = os.path.join(root, "inputs", name)
        os.makedirs(folder)
        paths[f"inputs.{name}"] = fetch_input(s3, source["uri"], None, folder, report)
    return paths


def input_variables(paths: Mapping[str, str]) -> dict[str, str]:
    return {"GPUBATCH_" + placeholder.replace(".", "_").upper(): path for placeholder, path in paths.items()}
