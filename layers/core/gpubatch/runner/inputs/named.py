"""Brings the job's named inputs to disk, each in a folder of its own."""

from __future__ import annotations

import os
from typing import Mapping

from ..context import Context
from .fetch import fetch_input


def fetch_named_inputs(context: Context) -> dict[str, str]:
    """Returns each one's path, by its placeholder."""
    paths = {}
    # One at a time, since each is fetched over many connections.
    for name, source in context.manifest.inputs.items():
        folder = os.path.join(context.workspace.root, "inputs", name)
        os.makedirs(folder)
        paths[f"inputs.{name}"] = fetch_input(context.s3, source["uri"], None, folder, context.report)
    return paths


def input_variables(paths: Mapping[str, str]) -> dict[str, str]:
    return {"GPUBATCH_" + placeholder.replace(".", "_").upper(): path for placeholder, path in paths.items()}
