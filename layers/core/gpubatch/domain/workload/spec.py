"""Workloads and requests once they have been checked: as they are stored, and as the rest of the code reads them.

`workload.py` and `request.py` have the same fields as users write them, with their limits and descriptions. A new
field goes in both places. Its default here is what it means for all that was stored before the field existed.
"""

import re
from datetime import datetime
from typing import Any

from pydantic import ConfigDict, SerializerFunctionWrapHandler, model_serializer
from pydantic.alias_generators import to_camel

from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.base.model import Stored
from gpubatch.domain.base.units import StoredDuration, StoredSize
from gpubatch.domain.hardware.resources import GpuSpec, OpenMarket

MAIN_CONTAINER = "main"  # the one that runs the command, beside any sidecars
# `gpubatch run` marks the workloads that it applies with these two. Stored workloads carry them, so never change them.
RUN_PREFIX = "run-"
RUN_DESCRIPTION = "Made by `gpubatch run`."
# Stands for a webhook's URL, which may hold a token, in the API's answers. Sent back, it keeps the current URL.
HIDDEN_URL = "(hidden)"


class ParamDeclaration(Stored):
    model_config = ConfigDict(alias_generator=to_camel, serialize_by_alias=True)

    type: str
    title: str | None = None
    description: str | None = None
    default: Any = None
    enum: list[Any] | None = None
    minimum: int | float | None = None
    maximum: int | float | None = None
    exclusive_minimum: int | float | None = None
    exclusive_maximum: int | float | None = None
    multiple_of: int | float | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    items: "ParamDeclaration | None" = None
    min_items: int | None = None
    max_items: int | None = None
    unique_items: bool | None = None
    properties: "dict[str, ParamDeclaration] | None" = None
    required: list[str] | None = None
    additional_properties: bool | None = None

    @model_serializer(mode="wrap")
    def _keywords_in_use(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {keyword: value for keyword, value in dump(self).items() if value is not None}


class BatchSpec(Stored):
    files: int
    size: StoredSize
    wait: StoredDuration


class UploadSpec(Stored):
    bucket: str | None = None
    prefix: str = ""
    suffix: list[str] = []
    marker: str | None = None
    exclude: list[str] | None = None
    batch: BatchSpec | None = None
    params: dict[str, Any] = {}


class ScheduleSpec(Stored):
    cron: str
    timezone: str = "UTC"
    params: dict[str, Any] = {}
    input: str | None = None
    enabled: bool = True
    overlap: str = "allow"


class AfterSpec(Stored):
    workload: str
    params: dict[str, Any] = {}


class TriggerSpec(Stored):
    upload: UploadSpec | None = None
    schedule: ScheduleSpec | None = None
    after: AfterSpec | None = None


class SidecarSpec(Stored):
    name: str
    image: str
    registry_secret: str | None = None
    command: list[str] | None = None
    vcpus: int | None = None
    memory: StoredSize | None = None
    gpu: GpuSpec
    env: dict[str, str] = {}

    @property
    def reserved_vcpus(self) -> int:
        return self.vcpus or (2 if self.gpu.count else 1)

    @property
    def reserved_memory(self) -> int:
        return self.memory or (8192 if self.gpu.count else 2048)


class MountSpec(Stored):
    file_system: str
    path: str | None = None
    access_point: str | None = None
    read_only: bool = True


class GrowSpec(Stored):
    memory: StoredSize | None = None
    gpu: StoredSize | None = None


class WebhookSpec(Stored):
    url: str
    secret: str
    on: list[str] | None = None

    @property
    def outcomes(self) -> list[str]:
        return self.on or ["succeeded", "failed", "cancelled", "rejected"]

    @property
    def secrets(self) -> dict[str, str]:
        """The references among its fields."""
        return {"secret": self.secret} | ({"url": self.url} if is_reference(self.url) else {})


def is_reference(text: str) -> bool:
    """Whether it names a secret."""
    return text.startswith(("/", "arn:"))


class WorkloadSpec(Stored):
    name: str
    description: str | None = None
    image: str
    registry_secret: str | None = None
    code: str | None = None
    command: list[str]
    setup: list[str] | None = None
    cache: bool | list[str] | None = None
    include: list[str] | None = None
    inputs: dict[str, str] | None = None
    mounts: dict[str, MountSpec] | None = None
    keep: bool | list[str] | None = None
    checkpoint_dir: str | None = None
    resume_args: list[str] | None = None
    gpu: GpuSpec
    vcpus: int | None = None
    memory: StoredSize | None = None
    shared_memory: StoredSize | None = None
    grow: GrowSpec | None = None
    stop_if_idle: StoredDuration | None = None
    metrics: dict[str, str] | None = None
    timeout: StoredDuration
    market: OpenMarket
    retries: int
    env: dict[str, str] = {}
    secrets: dict[str, str] = {}
    params: dict[str, ParamDeclaration] = {}
    triggers: list[TriggerSpec] = []
    output: str | None = None
    checkpoint_every: StoredDuration
    spot_signal: str | None = None
    role: str | None = None
    sidecars: list[SidecarSpec] = []
    allow_overrides: bool = False
    max_concurrent: int | None = None
    max_cost_usd: float | None = None
    max_hourly_usd: float | None = None
    notify: list[str] | None = None
    webhook: WebhookSpec | None = None
    runner: bool = True
    check_gpu: bool = True

    def normal_form(self) -> dict[str, Any]:
        """The same workload, with defaults filled in and one spelling for each value."""
        return self.model_dump(mode="json", exclude_none=True)

    def all_arguments(self, command: list[str] | None = None) -> list[str]:
        """Those of `command`, `setup` and `resume_args`. A request's command replaces the workload's."""
        return [*(command or self.command), *(self.setup or []), *(self.resume_args or [])]

    def host_gpus(self, requested: GpuSpec | None = None) -> GpuSpec:
        """What one host must have for the main container and the sidecars together."""
        main = requested or self.gpu
        asks = [ask for ask in (main, *(sidecar.gpu for sidecar in self.sidecars)) if ask.count]
        lists = [ask.models for ask in asks if ask.models]
        models = [model for model in (lists[0] if lists else []) if all(model in one for one in lists)]
        if lists and not models:
            raise Invalid.at("gpu", "has no model in common with the sidecars, and they all share one host")
        memory = max((ask.memory or 0 for ask in asks), default=0)
        # The code needs what it needs, so a request that says nothing of this keeps the workload's.
        own = (main.compute_capability or self.gpu.compute_capability) if main.count else None
        capability = max([own or 0, *(ask.compute_capability or 0 for ask in asks)])
        return main.but(
            count=sum(ask.count for ask in asks),
            models=models,
            memory=memory or None,
            compute_capability=capability or None,
        )

    @property
    def uploads(self) -> list[UploadSpec]:
        return [trigger.upload for trigger in self.triggers if trigger.upload]

    @property
    def schedules(self) -> list[ScheduleSpec]:
        return [trigger.schedule for trigger in self.triggers if trigger.schedule]

    @property
    def afters(self) -> list[AfterSpec]:
        return [trigger.after for trigger in self.triggers if trigger.after]

    def after(self, workload: str) -> AfterSpec | None:
        return next((one for one in self.afters if one.workload == workload), None)

    @property
    def images(self) -> list[str]:
        return [self.image, *(sidecar.image for sidecar in self.sidecars)]

    @property
    def is_ad_hoc(self) -> bool:
        """It has no file: each `gpubatch run` in a folder applies it anew."""
        return self.name.startswith(RUN_PREFIX) and self.description == RUN_DESCRIPTION

    @property
    def code_sha256(self) -> str | None:
        found = re.fullmatch(r"sha256:([0-9a-f]{64})", self.code or "")
        return found[1] if found else None


class RequestSpec(Stored):
    gpu: GpuSpec | None = None
    vcpus: int | None = None
    memory: StoredSize | None = None
    timeout: StoredDuration | None = None
    market: OpenMarket | None = None
    workload: str
    params: dict[str, Any] = {}
    input: str | None = None
    files: list[str] | None = None  # a job's record has None here: its list is kept in S3
    inputs: dict[str, str] | None = None
    group: str | None = None
    labels: dict[str, str] | None = None  # a job's record has None here, and its own `labels`
    depends_on: list[str] = []
    command: list[str] | None = None
    env: dict[str, str] | None = None
    revision: int | None = None
    resume_from: str | None = None


class Revision(Stored):
    """A workload as it was applied. It never changes."""

    format: int = 1
    workload: WorkloadSpec
    number: int
    applied_at: datetime
    applied_by: str
    definition: str  # the ARN of its Batch job definition
    image_digests: dict[str, str] = {}  # image as written, to the digest that it was pinned to
    runner_sha256: str  # the runner that was in the bucket by then
    warnings: list[str] = []
    git_commit: str | None = None  # of the shipped code, as whoever applied it said
    git_dirty: bool | None = None
    restored_from: int | None = None  # the revision that a rollback copied

    def runs_the_same_as(self, other: "Revision") -> bool:
        mine, theirs = self.workload.normal_form(), other.workload.normal_form()
        return mine == theirs and self.image_digests == other.image_digests

    def with_origin(self) -> dict[str, Any]:
        """Only for the history. Released clients refuse to send back a workload that has these fields."""
        return self.public() | self.model_dump(include={"git_commit", "git_dirty", "restored_from"})

    def public(self) -> dict[str, Any]:
        workload, webhook = self.workload, self.workload.webhook
        if webhook and not is_reference(webhook.url):
            workload = workload.but(webhook=webhook.but(url=HIDDEN_URL))
        return {
            **workload.normal_form(),
            **self.model_dump(mode="json", include={"applied_at", "applied_by", "warnings"}),
            "revision": self.number,
            "image_digest": self.image_digests.get(self.workload.image),
        }
