"""`mounts`: the user's own EFS or S3 Files file systems, at paths in the job's containers."""

import re
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gpubatch.domain.base.model import UserInput

MAX_MOUNTS = 10
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
# The runner works in /tmp, and no container starts without the others.
_NEEDED = ("/", "/tmp", "/tmp/gpubatch-job", "/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr")
_ARN = r"arn:[\w-]+:(?:elasticfilesystem|s3files):[\w-]+:\d{12}:file-system/"


def _file_system(text: str) -> str:
    if not re.fullmatch(rf"({_ARN})?fs-[0-9a-f]{{8,40}}", text, re.ASCII):
        advice = "; to fetch from S3, use `inputs`" if text.startswith("s3:") else ""
        raise ValueError(
            f"must be the id or ARN of an EFS or S3 Files file system, such as fs-0123abcd{advice}"
        )
    return text


def _access_point(text: str) -> str:
    if not re.fullmatch(r"fsap-[0-9a-f]{8,40}", text):
        raise ValueError("must be an access point's id, such as fsap-0123456789abcdef0")
    return text


def _absolute(text: str) -> str:
    path = PurePosixPath(text)
    # Docker and mount take a colon or a comma for the start of an option.
    if (
        path.root != "/"
        or ".." in path.parts
        or len(text) > 255
        or re.search(r"[:,]", text)
        or not text.isprintable()
    ):
        raise ValueError(
            "must be an absolute path of up to 255 characters, such as /data, with no `..`, `:` or `,`"
        )
    return str(path)


def _mount_point(text: str) -> str:
    path = _absolute(text)
    if path in _NEEDED or any(
        map(PurePosixPath(path).is_relative_to, (*_KERNEL_FOLDERS, "/tmp/gpubatch-job"))
    ):
        raise ValueError("would hide a folder that the job needs; choose another, such as /data")
    return path


FileSystem = Annotated[str, AfterValidator(_file_system)]


class Mount(UserInput):
    file_system: FileSystem = Field(description="Its id or ARN.")
    path: Annotated[str, AfterValidator(_absolute)] | None = Field(
        None, description="The folder in it to mount; by default its top."
    )
    access_point: Annotated[str, AfterValidator(_access_point)] | None = Field(
        None, description="The id of an access point, which sets the folder and the user."
    )
    read_only: bool = Field(True, description="false lets jobs write to it.")

    @model_validator(mode="after")
    def _one_root(self) -> "Mount":
        if self.access_point and self.path not in (None, "/"):
            raise ValueError("can't have both `path` and `access_point`, which sets the folder itself")
        return self


def _short_form(value: object) -> object:
    return {"file_system": _file_system(value)} if isinstance(value, str) else value


def _no_path_twice(value: object) -> object:
    if isinstance(value, dict) and len({PurePosixPath(str(path)) for path in value}) < len(value):
        raise ValueError("has two spellings of one path; keep one")
    return value


Mounts = Annotated[
    dict[
        Annotated[str, AfterValidator(_mount_point)],
        Annotated[Mount, BeforeValidator(_short_form, json_schema_input_type=str | Mount)],
    ],
    Field(max_length=MAX_MOUNTS),
    BeforeValidator(_no_path_twice),
]
