"""Applies a workload: its code goes to the bucket, and then its fields to the API."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpubatch.aws.transfer import objects_under
from gpubatch.client.code import Archive, Code, packed, select_code
from gpubatch.client.errors import InvalidRequest
from gpubatch.client.git import git_state
from gpubatch.client.progress import Progress
from gpubatch.client.settings import explaining
from gpubatch.client.staging import upload_files
from gpubatch.client.workload_file import WorkloadFile, load_workload
from gpubatch.domain.base.locations import Location, code_key, left_out_key
from gpubatch.domain.workload.workload_rules import parse_workload

if TYPE_CHECKING:
    from gpubatch.client.client import Client

Json = dict[str, Any]


@dataclass(frozen=True)
class Publisher:
    client: "Client"
    dry_run: bool
    progress: Progress | None

    def apply(self, workload: str | PathLike[str] | Mapping[str, Any] | WorkloadFile) -> Json:
        if isinstance(workload, Mapping):
            parsed = parse_workload(dict(workload))
            folder = None if parsed.code_sha256 else parsed.code
            code = None if folder is None else select_code(Path(folder), include=parsed.include)
            return self._publish(parsed.normal_form(), code)
        file = workload if isinstance(workload, WorkloadFile) else load_workload(workload)
        code = file.code()
        with file.placing_errors():
            return self._publish(file.workload.normal_form(), code)

    def _publish(self, body: Json, code: Code | None) -> Json:
        if code is None:
            return self._put(body)
        with packed(code) as archive:
            body["code"] = f"sha256:{archive.sha256}"
            if not self.dry_run:
                self._upload(archive)
        git = git_state(code)
        try:
            answer = self._put(body | git)
        except InvalidRequest as refusal:
            if not any(error.field in git for error in refusal.errors):
                raise
            answer = self._put(body)  # A stack of an earlier release does not know these fields.
        return answer | {"warnings": [*code.warnings, *answer["warnings"]]}

    def _upload(self, archive: Archive) -> None:
        aws, bucket = self.client.api.aws, self.client.bucket
        place = Location(bucket, code_key(archive.sha256))
        with explaining():
            is_there = any(objects_under(aws, place))
        if not is_there:
            upload_files(aws, {place: archive.path}, self.progress)
        if archive.left_out:
            upload_files(aws, {Location(bucket, left_out_key(archive.sha256)): archive.left_out})

    def _put(self, body: Json) -> Json:
        query = {"dry_run": "true" if self.dry_run else None}
        answer: Json = self.client.api.call("PUT", "workloads", body["name"], query=query, body=body)
        return answer
