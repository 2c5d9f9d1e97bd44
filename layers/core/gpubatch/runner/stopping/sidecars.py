"""Asks ECS's task metadata whether a sidecar has failed.

ECS starts the main container even if a sidecar could not be pulled, and leaves it running when one crashes. Making
sidecars essential would end the job too, but also when one has merely finished its work.
"""

from __future__ import annotations

import json
from typing import Mapping, NamedTuple

from ..base.endpoints import NoAnswer, ask
from ..base.report import Failure


class FailedSidecar(NamedTuple):
    name: str
    exit_code: int | None  # None if it never started.

    @property
    def failure(self) -> Failure:
        what = "could not start" if self.exit_code is None else f"exited with code {self.exit_code}"
        summary = f"The sidecar {self.name} {what}, so the job was ended."
        return Failure(summary, [], "Fix the sidecar, and apply the workload again.", code="sidecar_failed")


def failed_sidecar(environ: Mapping[str, str]) -> FailedSidecar | None:
    """None also when ECS does not answer, which is no reason to end a job."""
    endpoint = environ.get("ECS_CONTAINER_METADATA_URI_V4")
    if not endpoint:
        return None
    try:
        containers = json.loads(ask(f"{endpoint}/task")).get("Containers") or []
    except (NoAnswer, ValueError):
        return None
    for one in containers:
        if one.get("Type") == "NORMAL" and one.get("KnownStatus") == "STOPPED" and one.get("ExitCode") != 0:
            return FailedSidecar(one["Name"], one.get("ExitCode"))
    return None
