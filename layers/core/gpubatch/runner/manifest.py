"""The manifest: what to run. It is also the permission to run it."""

from __future__ import annotations

import json
import time
from typing import Any, Mapping, NamedTuple, Sequence

from .base.report import log
from .s3.client import S3, Location, S3Error

WAIT_SECONDS = 600
QUIET_SECONDS = 10


class Manifest(NamedTuple):
    job_id: str
    command: list[list[Any]]
    output_uri: str
    checkpoint_uri: str
    report_uri: str
    setup: list[list[Any]] | None = None
    env: Mapping[str, str] = {}
    params: Mapping[str, Any] = {}
    code: Mapping[str, str] | None = None
    input: Mapping[str, Any] | None = None
    inputs_status_uri: str | None = None
    inputs: Mapping[str, Mapping[str, Any]] = {}
    cache: Mapping[str, Any] | None = None
    mounts: Sequence[str] = ()
    resume_from: Sequence[str] = ()
    checkpoint_seconds: float = 300
    keep: bool | Sequence[str] = False
    keep_bytes: int = 0  # The limit for `keep: true`.
    checkpoint_dir: str | None = None
    resume_args: list[list[Any]] | None = None
    gpus: int = 0
    check_gpu: bool = True
    metrics: Mapping[str, Any] | None = None
    stop_if_idle: float | None = None
    secrets: Sequence[str] = ()  # The names of the variables that hold them.
    watch_sidecars: bool = False
    shell_program: str | None = None  # The path of the program that `gpubatch exec` runs, if it is allowed.
    spot_signal: str | None = None
    stop_seconds: float = 30  # What ECS allows between SIGTERM and SIGKILL.

    @property
    def earlier_checkpoints(self) -> list[Location]:
        return [Location.parse(uri) for uri in self.resume_from]

    @classmethod
    def parse(cls, data: bytes) -> Manifest:
        document = json.loads(data)
        if document.get("format") != 1:
            raise ValueError(f"this runner reads manifests of format 1, not {document.get('format')!r}")
        return cls(**{name: document[name] for name in cls._fields if document.get(name) is not None})


def fill(arguments: list[list[Any]], paths: Mapping[str, str]) -> list[str]:
    """Joins each argument's pieces. Text is never expanded."""
    return [
        "".join(piece if isinstance(piece, str) else paths[piece["path"]] for piece in pieces)
        for pieces in arguments
    ]


def wait_for_manifest(s3: S3, location: Location, seconds: float = WAIT_SECONDS) -> Manifest:
    """Only the Batch job that the record is bound to gets a manifest, so a duplicate times out here."""
    started = time.monotonic()
    announced = False
    while True:
        try:
            return Manifest.parse(s3.get(location))
        except S3Error as error:
            waited = time.monotonic() - started
            if not (error.missing or error.transient):
                raise
            if waited >= seconds:
                raise TimeoutError(
                    "no manifest came, so the command was not run. Either this Batch job is a duplicate, "
                    f"or the job's role can't read it. {error}"
                ) from error
        if waited > QUIET_SECONDS and not announced:
            announced = True
            log(f"waiting for {location}")
        time.sleep(min(0.05 + waited / 4, 5))
