"""A workload: what may run, and what starts it.

These models check each field's form. Rules across fields are in `workload_rules`, and the stored form in `spec`.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gpubatch.domain.base.locations import BUCKET_NAME
from gpubatch.domain.base.model import UserInput
from gpubatch.domain.base.units import DAY, Duration, format_limit
from gpubatch.domain.base.validation import between, matching
from gpubatch.domain.hardware.resources import GpuRequest, Market, MarketInput, as_list
from gpubatch.domain.workload.batching import UploadBatch
from gpubatch.domain.workload.caching import Cache
from gpubatch.domain.workload.commands import Command
from gpubatch.domain.workload.fields import Env, Identifier, Memory, Name, Timeout, VariableName, Vcpus
from gpubatch.domain.workload.keeping import CheckpointDir, Include, Keep, ResumeArgs
from gpubatch.domain.workload.measuring import MAX_PATTERN, MAX_PATTERNS
from gpubatch.domain.workload.mounts import Mounts
from gpubatch.domain.workload.named_inputs import MAX_INPUTS
from gpubatch.domain.workload.params import Param
from gpubatch.domain.workload.spec import WorkloadSpec
from gpubatch.domain.workload.webhooks import checked_url

MAX_EXCLUDES = 50
SHORTEST_IDLE = 60  # The runner reads the GPUs every five seconds, and a few readings prove nothing.
# Signals that programs can handle. A fixed list, since a workload may be checked on Windows or macOS.
SPOT_SIGNALS = (
    "SIGUSR1",
    "SIGUSR2",
    "SIGTERM",
    "SIGINT",
    "SIGHUP",
    "SIGQUIT",
    "SIGALRM",
    "SIGURG",
    "SIGXCPU",
)


def _exclude_pattern(pattern: str) -> str:
    if not pattern.strip("/") or pattern.startswith(("!", "s3://")):
        raise ValueError("must be a pattern of keys, such as *.part or tmp/, with no ! or s3://")
    return pattern


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _signal_name(value: object) -> str:
    """Takes `usr1` for SIGUSR1, as `kill` and Slurm do."""
    name = "SIG" + str(value).strip().upper().removeprefix("SIG")
    if name not in SPOT_SIGNALS:
        raise ValueError(f"must name a signal that the command handles: one of {', '.join(SPOT_SIGNALS)}")
    return name


Image = Annotated[
    str,
    matching(
        r"(?!.*://)[A-Za-z0-9][\w.:/@+-]{0,254}",
        "must be an image name of up to 255 characters, such as pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime",
    ),
]
RegistrySecret = Annotated[
    str,
    matching(
        r"arn:[\w-]+:secretsmanager:[\w-]+:\d{12}:secret:[\w/+=.@-]{1,520}",
        'must be the ARN of a Secrets Manager secret that holds {"username": ..., "password": ...}, with '
        "nothing after it; never the password itself",
    ),
]
SpotSignal = Annotated[str, BeforeValidator(_signal_name)]
KeyText = Annotated[str, Field(max_length=1024)]
KeyPattern = Annotated[str, Field(max_length=255), AfterValidator(_exclude_pattern)]
Outcome = Annotated[Literal["succeeded", "failed", "cancelled", "rejected"], BeforeValidator(_lower)]


class UploadTrigger(UserInput):
    bucket: Annotated[str, matching(BUCKET_NAME, "must be a bucket's name, with no s3:// or path")] | None = (
        Field(None, description="One of the stack's DataBuckets; by default the stack's own bucket.")
    )
    prefix: KeyText = Field("", description="Only keys that start with this.")
    suffix: Annotated[list[KeyText], BeforeValidator(as_list)] = Field(
        [], max_length=50, description="Only keys that end with this, or with one of a list. Case matters."
    )
    marker: Annotated[str, matching(r"[^/]{1,255}", "must be a file's name, such as _READY")] | None = Field(
        None, description="Start one job for a folder, when a file of this name lands in it."
    )
    exclude: Annotated[list[KeyPattern], Field(max_length=MAX_EXCLUDES), BeforeValidator(as_list)] | None = (
        Field(None, description='Patterns of keys that start nothing, such as [".*", "*.part"].')
    )
    batch: UploadBatch | None = Field(None, description="One job for many uploads: {files, size, wait}.")
    params: dict[str, Any] = Field({}, description="Parameters for the jobs that it starts.")


class ScheduleTrigger(UserInput):
    cron: str = Field(max_length=256, description="Unix cron, or AWS's cron(...) or rate(...).")
    timezone: str = Field("UTC", max_length=50, description="An IANA name, such as Asia/Tokyo.")
    params: dict[str, Any] = Field({}, description="Parameters for the jobs that it starts.")
    input: str | None = Field(None, description="An S3 URI, or a key in the stack's bucket.")
    enabled: bool = Field(True, description="false pauses it.")
    overlap: Literal["allow", "skip"] = Field(
        "allow", description="skip starts no job while its last one is live."
    )


class AfterTrigger(UserInput):
    workload: Name = Field(description="Each success of this one starts a job, with its outputs as `input`.")
    params: dict[str, Any] = Field(
        {}, description="They may use ${{ after.params.NAME }} and ${{ after.result.NAME }}."
    )

    @model_validator(mode="before")
    @classmethod
    def _a_name_alone(cls, value: Any) -> Any:
        if isinstance(value, str | list):
            raise ValueError("must name one workload, as in {workload: prepare}")
        return value


class Trigger(UserInput):
    upload: UploadTrigger | None = None
    schedule: ScheduleTrigger | None = None
    after: AfterTrigger | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> "Trigger":
        if [self.upload, self.schedule, self.after].count(None) != 2:
            raise ValueError(
                "must have either `upload`, `schedule` or `after`; give each its own item in the list"
            )
        return self


class Sidecar(UserInput):
    name: Name = Field(description="What its log lines are marked with.")
    image: Image = Field(description="The container image, for linux/amd64.")
    registry_secret: RegistrySecret | None = Field(
        None, description="By default the workload's, if both images are in one registry."
    )
    command: Command | None = Field(None, description="By default, the image's own.")
    vcpus: Vcpus | None = Field(None, description="By default 1, or 2 with a GPU.")
    memory: Memory | None = Field(None, description="By default 2GB, or 8GB with a GPU.")
    gpu: GpuRequest = Field(default_factory=lambda: GpuRequest(count=0), description="As for a workload.")
    env: Env = Field({}, description="Added to the workload's.")


class Grow(UserInput):
    memory: Memory | None = Field(None, description="The most memory that the job may grow to.")
    gpu: Memory | None = Field(None, description="The most memory of each GPU that the job may grow to.")

    @model_validator(mode="before")
    @classmethod
    def _has_a_ceiling(cls, value: Any) -> Any:
        if isinstance(value, cls) or (
            isinstance(value, dict) and any(one is not None for one in value.values())
        ):
            return value
        raise ValueError("must give one ceiling or both, as in {memory: 64GB, gpu: 48GB}")


class Webhook(UserInput):
    url: Annotated[str, AfterValidator(checked_url)] = Field(
        description="A public HTTPS URL, or the name of a secret that holds one. The API never shows the URL."
    )
    secret: str = Field(
        max_length=1000, description="The secret that signs, such as /gpubatch/webhooks/backend."
    )
    on: Annotated[list[Outcome], Field(min_length=1, max_length=4), BeforeValidator(as_list)] | None = Field(
        None, description="The outcomes to post; by default, all."
    )


class Workload(UserInput):
    name: Name = Field(description="What requests and commands call it.")
    description: str | None = Field(None, max_length=2000, description="A note for people.")
    image: Image = Field(description="The container image, for linux/amd64.")
    registry_secret: RegistrySecret | None = Field(
        None, description="The ARN of a Secrets Manager secret that logs in to the image's registry."
    )
    code: KeyText | None = Field(
        None, description="A folder, relative to this file, to ship as the job's working directory."
    )
    command: Command = Field(
        description="A list of arguments, one line to split into them, or a shell script."
    )
    setup: Command | None = Field(
        None, description="A command or script to run first, such as a pip install."
    )
    cache: Cache = Field(
        None,
        description="true keeps what `setup` installed, and models, for later jobs. A list keeps those paths too.",
    )
    include: Include = Field(
        None, description="Paths or globs in `code` to ship even though they are ignored."
    )
    inputs: Annotated[dict[Identifier, KeyText], Field(max_length=MAX_INPUTS)] | None = Field(
        None, description="Files or folders to fetch, by name: S3 URIs, or keys in the stack's bucket."
    )
    mounts: Mounts | None = Field(
        None, description="Your own EFS or S3 Files file systems, by the path to mount each at."
    )
    keep: Keep = Field(
        None,
        description="Paths or patterns in the working directory whose new files are outputs; true for all of it.",
    )
    checkpoint_dir: CheckpointDir | None = Field(
        None, description="The script's own folder, in the working directory, as the checkpoint folder."
    )
    resume_args: ResumeArgs = Field(None, description="Added to the command when a checkpoint was restored.")
    gpu: GpuRequest = Field(
        default_factory=GpuRequest,
        description="1, T4, A10G:4, 24GB, {count, models, memory, compute_capability}, or 0 for none.",
    )
    vcpus: Vcpus | None = Field(None, description="By default, the GPU's fair share of the host.")
    memory: Memory | None = Field(None, description="By default, the GPU's fair share of the host.")
    shared_memory: Memory | None = Field(
        None,
        description="The size of /dev/shm; by default `memory`, or 8GB a GPU. What it holds counts as memory.",
    )
    grow: Grow | None = Field(
        None, description="{memory, gpu}: ceilings, up to which a job that runs out of that memory goes on."
    )
    timeout: Timeout = Field(DAY, description="For each attempt, from its start.")
    stop_if_idle: Annotated[Duration, between(SHORTEST_IDLE, 7 * DAY, format_limit)] | None = Field(
        None,
        description="Stops a job whose GPUs have been idle this long (1m to 7d), with its checkpoint saved.",
    )
    metrics: (
        Annotated[dict[str, Annotated[str, Field(max_length=MAX_PATTERN)]], Field(max_length=MAX_PATTERNS)]
        | None
    ) = Field(None, description="Name to pattern with one group. Each log line that matches gives a point.")
    market: MarketInput = Field(Market.SPOT_FIRST, description="spot-first, spot or on-demand.")
    retries: int = Field(3, ge=0, le=9, description="Further attempts after a lost host or a failed start.")
    env: Env = Field({}, description="Environment variables.")
    secrets: dict[VariableName, Annotated[str, Field(max_length=1000)]] = Field(
        {},
        max_length=50,
        description="Variables that Batch fills from SSM parameters or Secrets Manager ARNs.",
    )
    params: dict[Identifier, Param] = Field(
        {}, max_length=200, description="What a request may set, with JSON Schema's keywords."
    )
    triggers: list[Trigger] = Field(
        [], max_length=25, description="The uploads, schedules and other workloads' successes that start it."
    )
    output: KeyText | None = Field(
        None, description="An S3 URI, or a prefix in the stack's bucket; by default outputs/<job id>/."
    )
    checkpoint_every: Annotated[Duration, between(1, DAY, format_limit)] = Field(
        300, description="How often the checkpoint folder is saved while it runs."
    )
    spot_signal: SpotSignal | None = Field(
        None, description="A signal, such as SIGUSR1, for the command at Spot's two-minute notice."
    )
    role: KeyText | None = Field(None, description="The ARN of a job role from the stack's JobRoles.")
    sidecars: list[Sidecar] = Field([], max_length=9, description="More containers beside the main one.")
    allow_overrides: bool = Field(False, description="Lets a request replace `command` and add to `env`.")
    max_concurrent: int | None = Field(None, ge=1, le=1_000_000, description="Jobs past this number wait.")
    max_cost_usd: float | None = Field(
        None, gt=0, le=1e9, description="Refuses a job whose max_usd is higher."
    )
    max_hourly_usd: float | None = Field(
        None, gt=0, le=1e6, description="The most that a host which the job moves to may cost an hour."
    )
    notify: Annotated[list[Outcome], BeforeValidator(as_list)] | None = Field(
        None,
        max_length=4,
        description="Outcomes that alert; by default, failures of jobs that a trigger started.",
    )
    webhook: Webhook | None = Field(
        None, description="{url, secret, on}: where the end of each job is posted, with a signature."
    )
    runner: bool = Field(True, description="false runs the bare command, with URIs in place of files.")
    check_gpu: bool = Field(True, description="false skips the check that the image can use the GPU.")

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec.model_validate(self.model_dump())


class GitState(UserInput):
    """Where shipped code came from. It is sent beside a workload, and is no part of it."""

    git_commit: (
        Annotated[str, matching(r"[0-9a-f]{40}|[0-9a-f]{64}", "must be a commit's whole hash")] | None
    ) = Field(None, description="The commit that was checked out when `code` was shipped.")
    git_dirty: bool | None = Field(None, description="Whether the shipped files differed from that commit.")


# What the API's answers add to a workload. They are no part of it, so that an answer can be edited and sent back.
READ_ONLY_FIELDS = frozenset(
    {"revision", "applied_at", "applied_by", "image_digest", "warnings", "changed", "restored_from"}
    | GitState.model_fields.keys()
)
