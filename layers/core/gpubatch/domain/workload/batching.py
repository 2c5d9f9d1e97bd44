"""Many files to a job: an upload trigger's `batch`, and a request's `files`."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, Field, model_validator

from gpubatch.domain.base.errors import FieldError
from gpubatch.domain.base.locations import MAX_KEY_BYTES
from gpubatch.domain.base.model import UserInput
from gpubatch.domain.base.units import DAY, Duration, Size, format_limit
from gpubatch.domain.base.validation import between, dotted
from gpubatch.domain.workload.commands import placeholders_in
from gpubatch.domain.workload.placeholder_rules import INPUT_PARTS
from gpubatch.domain.workload.spec import WorkloadSpec

MAX_FILES = 10_000  # of one job
MAX_WAIT_DAYS = 7


def _file_path(path: str) -> str:
    if not path or path.endswith("/") or path.startswith("s3://"):
        raise ValueError("must be a file's path below `input`, such as 2026/a.wav")
    return path


FilePaths = Annotated[
    list[Annotated[str, Field(max_length=MAX_KEY_BYTES), AfterValidator(_file_path)]],
    Field(min_length=1, max_length=MAX_FILES),
]


class UploadBatch(UserInput):
    files: int = Field(MAX_FILES, ge=1, le=MAX_FILES, description="A job starts once this many files wait.")
    # The schema's default is text, as in answers. Otherwise OpenAPI would get two versions of `Trigger`.
    size: Size = Field(
        20 * 1024,
        description="Or once they hold this much. A larger file goes alone.",
        json_schema_extra={"default": "20GiB"},
    )
    wait: Annotated[Duration, between(1, MAX_WAIT_DAYS * DAY, format_limit)] = Field(
        60, description="Or this long after the first of them came.", json_schema_extra={"default": "1m"}
    )

    @model_validator(mode="before")
    @classmethod
    def _is_mapping(cls, value: object) -> object:
        if not isinstance(value, dict | cls):
            raise ValueError("must be a mapping, such as {files: 500, wait: 5m}, or {} for the defaults")
        return value


def batch_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    for position, trigger in enumerate(workload.triggers):
        if trigger.upload and trigger.upload.batch:
            field = dotted("triggers", position, "upload", "batch")
            if trigger.upload.marker:
                yield FieldError(field, "can't go with `marker`, which already makes one job of a folder")
            if fault := why_not_many_files(workload):
                yield FieldError(field, fault)


def why_not_many_files(workload: WorkloadSpec, command: list[str] | None = None) -> str | None:
    if not workload.runner:
        return "needs the runner, which fetches the files, and the workload has `runner: false`"
    texts = [*workload.all_arguments(command), workload.output or ""]
    part = next((name for text in texts for name in placeholders_in(text) if name in INPUT_PARTS), None)
    if part is None:
        return None
    return (
        f"gives a job many files, but the workload uses ${{{{ {part} }}}}, which names one; "
        "loop over the folder ${{ input }}, and name each output after its file"
    )
