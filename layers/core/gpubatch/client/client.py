"""`Client`: the service, from Python."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpubatch.aws.transfer import objects_under
from gpubatch.client import secrets
from gpubatch.client.api import Api
from gpubatch.client.errors import SetupError
from gpubatch.client.job import Job, read_as
from gpubatch.client.outages import MAX_OUTAGE_SECONDS
from gpubatch.client.progress import Progress
from gpubatch.client.settings import explaining
from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.base.locations import Location
from gpubatch.domain.job.inputs import BatchedUpload, UploadList, WaitingPage
from gpubatch.domain.job.job import GroupSummary
from gpubatch.domain.job.pipeline import Pipeline
from gpubatch.domain.workload.secrets import Secret, SecretList

if TYPE_CHECKING:
    from gpubatch.client.workload_file import WorkloadFile

Json = dict[str, Any]
Filter = str | Mapping[str, str] | None  # `labels` takes a mapping

PAGE = 100
FILTERS = ("workload", "status", "group", "owner", "labels", "pipeline")


class Client:
    """Finds the service by `url` or GPUBATCH_API_URL, else by its stack. Threads may share one.

    Waiting, following a log and downloading go on through `max_outage` seconds without the network.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        stack: str | None = None,
        region: str | None = None,
        profile: str | None = None,
        max_outage: float = MAX_OUTAGE_SECONDS,
    ) -> None:
        self.api = Api(url, stack, region, profile, max_outage)

    def submit(
        self,
        workload: str,
        params: Mapping[str, Any] | None = None,
        *,
        input: str | PathLike[str] | None = None,
        inputs: Mapping[str, str | PathLike[str]] | None = None,
        labels: Mapping[str, str] | None = None,
        depends_on: Iterable[str | Job] | str | Job = (),
        resume_from: str | Job | None = None,
        idempotency_key: str | None = None,
        dry_run: bool = False,
        **fields: Any,
    ) -> Job:
        """Starts a job. `fields` are the API's others: gpu, vcpus, memory, timeout, market, group...

        An `input`, or one of `inputs`, that is not an s3:// URI is a local file or folder, and is uploaded first.
        A lost reply never makes a second job. With an `idempotency_key` of your own, nor does a second call.
        If every reply is lost, raises `MaybeSubmitted`, which has the key to call again with.
        """
        earlier = [depends_on] if isinstance(depends_on, str | Job) else depends_on
        body = {
            "workload": workload,
            "params": dict(params) if params else None,
            "input": None if input is None else self.stage(input, dry_run=dry_run),
            "inputs": self.stage_inputs(inputs, dry_run=dry_run) if inputs else None,
            "labels": dict(labels) if labels else None,
            "depends_on": [one.id if isinstance(one, Job) else one for one in earlier] or None,
            "resume_from": resume_from.id if isinstance(resume_from, Job) else resume_from,
            **fields,
        }
        made = self.api.create_job("jobs", body=body, idempotency_key=idempotency_key, dry_run=dry_run)
        return Job.of(self.api, *made)

    def job(self, job_id: str) -> Job:
        """By its id, or the first four or more characters of it."""
        return Job.of(self.api, self.api.call("GET", "jobs", job_id))

    def jobs(self, **filters: Filter) -> Iterator[Job]:
        """Newest first, by `workload`, `status`, `group`, `owner`, `labels` and `pipeline`, page by page."""
        jobs, cursor = self.job_page(**filters)
        yield from jobs
        while cursor:
            jobs, cursor = self.job_page(PAGE, cursor, **filters)
            yield from jobs

    def job_page(
        self, limit: int = PAGE, cursor: str | None = None, /, **filters: Filter
    ) -> tuple[list[Job], str | None]:
        """`limit` jobs, unless there are no more, and the cursor that leads on."""
        if unknown := filters.keys() - set(FILTERS):
            raise TypeError(
                f"Jobs are filtered by {', '.join(FILTERS)}, not by {', '.join(sorted(unknown))}."
            )
        labels = _label_filter(filters.pop("labels", None))
        jobs: list[Job] = []
        while True:
            query = {**filters, "label": labels, "limit": min(PAGE, limit - len(jobs)), "cursor": cursor}
            page = self.api.call("GET", "jobs", query=query)
            if labels and any("labels" not in raw for raw in page["jobs"]):
                raise SetupError(
                    "This stack's release can't list jobs by label.", "Upgrade it: gpubatch deploy"
                )
            jobs += [Job.of(self.api, raw) for raw in page["jobs"]]
            cursor = page.get("cursor")
            if not cursor or len(jobs) >= limit:
                return jobs, cursor

    def group(self, name: str) -> GroupSummary:
        return read_as(GroupSummary, self.api.call("GET", "groups", name))

    def pipeline(self, job_id: str) -> Pipeline[Job]:
        """By its id, or that of any of its jobs. It has `status`, `ended`, `spent_usd`, `jobs` and `steps`."""
        jobs = list(self.jobs(pipeline=job_id)) if job_id else []
        if not jobs or jobs[0].pipeline is None:  # A stack of an earlier release ignores the filter.
            jobs = [self.job(job_id)]
        return Pipeline.of(jobs)

    def cancel_pipeline(self, job_id: str) -> Pipeline[Job]:
        """Stops its live jobs, and lets no further step run."""
        self.api.call("POST", "jobs", job_id, "cancel", query={"pipeline": "true"})
        return self.pipeline(job_id)

    def apply(
        self,
        workload: "str | PathLike[str] | Mapping[str, Any] | WorkloadFile",
        *,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Json:
        """Publishes a workload and its code, from a file or a mapping. `changed` says if a revision was made."""
        from gpubatch.client.publishing import Publisher

        return Publisher(self, dry_run, progress).apply(workload)

    def workloads(self) -> list[Json]:
        return list(self._get("workloads")["workloads"])

    def workload(self, name: str) -> Json:
        return self._get("workloads", name)

    def delete(self, name: str) -> None:
        """Removes a workload and its triggers. Its jobs go on."""
        self.api.call("DELETE", "workloads", name)

    def revisions(self, name: str) -> Iterator[Json]:
        """A workload's history, newest first. Pages are fetched as needed."""
        for page in self.api.pages("workloads", name, "revisions"):
            yield from page["revisions"]

    def revision(self, name: str, number: int) -> Json:
        return self._get("workloads", name, "revisions", str(number))

    def rollback(self, name: str, to: int) -> Json:
        """Applies revision `to` again, as a new one. `changed` is false if the current one is the same."""
        answer: Json = self.api.call("PUT", "workloads", name, "rollback", body={"to": to})
        return answer

    def waiting(self, name: str) -> WaitingPage:
        """A workload's uploads that are not yet in a batch: `files`, and for each trigger one of `batches`."""
        pages = [read_as(WaitingPage, page) for page in self.api.pages("workloads", name, "waiting")]
        return pages[0].but(files=[file for page in pages for file in page.files], cursor=None)

    def uploads(self, name: str, uri: str) -> list[BatchedUpload]:
        """Each upload of this object that a batch trigger took, newest first. `job_id` is None while it waits."""
        return read_as(UploadList, self._get("workloads", name, "uploads", uri=uri)).uploads

    def clear_cache(self, name: str) -> None:
        """The workload's next job runs `setup`, and downloads its models, anew."""
        self.api.call("DELETE", "workloads", name, "cache")

    def secrets(self) -> list[Secret]:
        """Their names, and who uses them. Nothing gives a value back."""
        return read_as(SecretList, self._get("secrets")).secrets

    def set_secret(self, name: str, value: str) -> str:
        """Gives the reference to put in a workload's `secrets`."""
        return secrets.set_secret(self.api.aws, self.stack()["name"], name, value)

    def delete_secret(self, name: str) -> None:
        secrets.remove_secret(self.api.aws, self.stack()["name"], name)

    def stack(self) -> Json:
        return self._get("stack")

    def gpus(self) -> Json:
        return self._get("gpus")

    def costs(self, month: str | None = None) -> Json:
        """Estimates for a month, such as `2026-11`; by default this one."""
        return self._get("costs", month=month)

    def openapi(self) -> Json:
        return self._get("openapi.json")

    @cached_property
    def bucket(self) -> str:
        return str(self.stack()["bucket"])

    def stage(
        self, source: str | PathLike[str], *, dry_run: bool = False, progress: Progress | None = None
    ) -> str:
        """The S3 URI of an input. A local file or folder is uploaded to a place that starts no trigger."""
        from gpubatch.client.staging import plan_staging, upload_files

        if isinstance(source, str) and ("://" in source or source.startswith("s3:")):
            return source
        if source == "":  # as a path it would mean this whole folder
            raise Invalid.at("input", "is empty; give a file, a folder or an s3:// URI")
        place, files = plan_staging(Path(source).expanduser(), self.bucket)
        if not dry_run:
            upload_files(self.api.aws, files, progress)
        return place.uri

    def stage_inputs(
        self,
        sources: Mapping[str, str | PathLike[str]],
        *,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> dict[str, str]:
        """As `stage`, for each named input."""
        uris = {}
        for name, source in sources.items():
            try:
                uris[name] = self.stage(source, dry_run=dry_run, progress=progress)
            except Invalid as invalid:
                raise Invalid.at(f"inputs.{name}", invalid.errors[0].message) from None
        return uris

    def objects(self, prefix: str) -> list[str]:
        """The URIs of the files under an S3 prefix. As with an upload trigger, empty ones don't count."""
        try:
            place = Location.parse(prefix) if "://" in prefix else Location(self.bucket, prefix)
        except ValueError as error:
            raise Invalid.at("prefix", str(error)) from None
        with explaining():
            return [one.uri for one, size in objects_under(self.api.aws, place) if size and not one.is_folder]

    def _get(self, *path: str, **query: str | None) -> Json:
        answer: Json = self.api.call("GET", *path, query=query)
        return answer


def _label_filter(labels: Filter) -> list[str]:
    if isinstance(labels, str):
        raise TypeError('`labels` is a mapping, such as {"team": "vision"}.')
    return [f"{name}={value}" for name, value in (labels or {}).items()]
