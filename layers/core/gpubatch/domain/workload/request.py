"""A request for a job, the same from all triggers."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from gpubatch.domain.base.locations import Location
from gpubatch.domain.base.model import UserInput
from gpubatch.domain.base.validation import matching
from gpubatch.domain.hardware.resources import GpuRequest, MarketInput, as_list
from gpubatch.domain.workload.batching import FilePaths
from gpubatch.domain.workload.commands import Command
from gpubatch.domain.workload.fields import Env, Identifier, Memory, Name, Timeout, Vcpus
from gpubatch.domain.workload.labels import Labels
from gpubatch.domain.workload.named_inputs import MAX_INPUTS
from gpubatch.domain.workload.spec import RequestSpec

MAX_BODY_BYTES = 256 * 1024

GROUP_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.:@=+-]{0,127}"
Group = Annotated[
    str,
    matching(
        GROUP_PATTERN, "must be up to 128 letters, digits and - _ . : @ = +, and start with a letter or digit"
    ),
]
JobId = Annotated[str, matching(r"[0-9a-z]{16}", "must be a whole job id, of 16 characters")]
S3Uri = Annotated[str, AfterValidator(lambda uri: Location.parse(uri).uri)]


class ResourceFields(UserInput):
    """What any request, and a retry, may ask for in place of the workload's values."""

    gpu: GpuRequest | None = Field(
        None, description="1, T4, A10G:4, 24GB, {count, models, memory}, or 0 for none."
    )
    vcpus: Vcpus | None = Field(None, description="In place of the workload's.")
    memory: Memory | None = Field(None, description="In place of the workload's.")
    timeout: Timeout | None = Field(None, description="In place of the workload's.")
    market: MarketInput | None = Field(None, description="In place of the workload's.")


# The OpenAPI document has published this name for the body of a retry, and generated clients use it.
class ResourceChanges(ResourceFields):
    """What a retry may ask for in place of the job's values."""

    latest: bool = Field(False, description="Run the workload's current revision, in place of the job's own.")
    params: dict[str, Any] = Field({}, description="With `latest`: values to add to the job's, or to change.")
    revision: int | None = Field(
        None, ge=1, description="With `latest`: answer 409 unless this is the workload's current revision."
    )


class JobRequest(ResourceFields):
    workload: Name = Field(description="The workload to run.")
    params: dict[str, Any] = Field({}, description="Values for the workload's parameters.")
    input: S3Uri | None = Field(None, description="An object or a folder in S3.")
    files: FilePaths | None = Field(
        None, description="Paths below the folder `input`. Only these are fetched."
    )
    inputs: Annotated[dict[Identifier, S3Uri], Field(max_length=MAX_INPUTS)] | None = Field(
        None, description="Objects or folders in S3, by name. They replace the workload's of the same names."
    )
    group: Group | None = Field(
        None, description="A name under which jobs are listed and summed up together."
    )
    labels: Labels | None = Field(
        None, description="Up to 20 names and values of your own, all text, by which the job can be listed."
    )
    depends_on: Annotated[list[JobId], BeforeValidator(as_list)] = Field(
        [], max_length=100, description="Jobs that must succeed first."
    )
    resume_from: JobId | None = Field(
        None, description="A job that has ended, of any workload, whose checkpoint it starts from."
    )
    command: Command | None = Field(None, description="Only if the workload has allow_overrides.")
    env: Env | None = Field(None, description="Only if the workload has allow_overrides.")
    revision: int | None = Field(
        None, ge=1, description="Answer 409 unless this is the workload's current revision."
    )

    def spec(self) -> RequestSpec:
        return RequestSpec.model_validate(self.model_dump())
