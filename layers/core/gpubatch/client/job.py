"""`Job`: what the API says of a job, and the calls that act on it."""

import math
import time
from collections.abc import Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError

from gpubatch.client.api import Api
from gpubatch.client.errors import is_outage
from gpubatch.client.outages import Outages
from gpubatch.client.progress import Progress
from gpubatch.domain.base.errors import GpubatchError
from gpubatch.domain.job.inputs import InputPage, JobInput
from gpubatch.domain.job.job import LogEvent, LogPage, Output, OutputPage, PlannedJob
from gpubatch.domain.job.metrics import Metrics
from gpubatch.domain.launch.shells import JobContainer

M = TypeVar("M", bound=BaseModel)

# CloudWatch can show a line after the job that wrote it has ended, and nothing marks a log's end.
LOG_LAG_SECONDS = 5  # of silence after the end, for a followed log to count as whole
LOG_SETTLED_SECONDS = 20  # a job that ended longer ago than this is not waited for


def read_as(model: type[M], data: object) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise GpubatchError(
            f"This gpubatch can't read `{field}` in the API's answer. Install the stack's version."
        ) from error


def pauses(longest: float = 5) -> Iterator[float]:
    """Quick at first, for short jobs; every poll is a billed request."""
    pause = 0.2
    while True:
        yield min(pause, longest)
        pause = min(pause * 1.15, longest)


class Job(PlannedJob):
    """The API's fields as attributes, as of the last answer. `raw` is that answer itself."""

    model_config = ConfigDict(frozen=False)

    _api: Api = PrivateAttr()
    _raw: dict[str, Any] = PrivateAttr()
    _replayed: bool = PrivateAttr()

    @classmethod
    def of(cls, api: Api, raw: dict[str, Any], replayed: bool = False) -> Self:
        job = read_as(cls, raw)
        job._api, job._raw, job._replayed = api, raw, replayed
        return job

    def __repr__(self) -> str:
        return f"Job(id={self.id!r}, workload={self.workload!r}, status={self.status.value!r})"

    __str__ = __repr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self._raw == other._raw

    @property
    def raw(self) -> dict[str, Any]:
        return self._raw

    @property
    def replayed(self) -> bool:
        """Whether `submit` or `retry` made nothing, and gave the job that their idempotency key already had."""
        return self._replayed

    @property
    def ended(self) -> bool:
        return self.status.ended

    @property
    def outages(self) -> Outages:
        return self._api.outages

    def refresh(self) -> Self:
        return self._become(self._api.call("GET", "jobs", self.id))

    def poll(self, deadline: float = math.inf) -> Self:
        """As `refresh`, but waits out a lost network. `deadline` is in `time.monotonic()`'s terms."""
        read = partial(self._api.call, "GET", "jobs", self.id, deadline=deadline)
        return self._become(self.outages.ride_out(read, deadline))

    def wait(self, timeout: float | None = None) -> Self:
        """Until it ends, well or badly: look at `status`. After `timeout` seconds, raises TimeoutError."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        pause = pauses()
        while not self.ended:
            try:
                if self.poll(deadline).ended:
                    break
            except GpubatchError as error:
                if time.monotonic() < deadline or not is_outage(error):
                    raise
                raise TimeoutError(
                    f"The service can't be reached after {timeout} s. Job {self.id} was last seen {self.status}."
                ) from error
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"Job {self.id} is still {self.status} after {timeout} s. It goes on.")
            time.sleep(min(next(pause), left))
        return self

    def cancel(self) -> Self:
        """Asks it to stop. `wait()` tells when it has."""
        return self._become(self._api.call("POST", "jobs", self.id, "cancel"))

    def retry(self, *, idempotency_key: str | None = None, **changes: Any) -> Self:
        """A new job, from this one's checkpoint. `changes`: gpu, vcpus, memory, timeout, market.

        With `latest=True` it runs the workload's current revision, and `params` may add or change some.
        """
        made = self._api.create_job("jobs", self.id, "retry", body=changes, idempotency_key=idempotency_key)
        return self.of(self._api, *made)

    def log_page(self, cursor: str | None = None) -> LogPage:
        return read_as(LogPage, self._api.call("GET", "jobs", self.id, "logs", query={"cursor": cursor}))

    def logs(self, *, follow: bool = False) -> Iterator[LogEvent]:
        """Every line so far, of all attempts; with `follow`, until the job has ended and is silent."""
        for events in self.log_batches(follow=follow):
            yield from events

    def log_batches(self, *, follow: bool = False) -> Iterator[list[LogEvent]]:
        """As `logs`, a page at a time. Empty pages come too, so that a follower can look at the job."""
        if self.finished_at and time.time() - self.finished_at.timestamp() > LOG_SETTLED_SECONDS:
            follow = False
        # Silence is timed by our clock alone, which may be minutes from AWS's.
        cursor, pause, silent_since = None, pauses(2), time.monotonic()
        while True:
            # Judged before the read, so that the last read starts after the last line was written.
            ended, read_at, more = self.ended, time.monotonic(), True
            while more:
                page = self.outages.ride_out(partial(self.log_page, cursor))
                cursor, more = page.cursor, page.more
                if page.events:
                    silent_since = time.monotonic()
                yield page.events
            whole_at = silent_since + LOG_LAG_SECONDS
            if not follow or (ended and (not self.attempts or read_at >= whole_at)):
                return
            time.sleep(min(next(pause), max(0, whole_at - time.monotonic())))
            if not ended:
                self.poll()
                silent_since = time.monotonic()

    def metrics(self) -> dict[str, list[tuple[float, float]]]:
        """Each series by name, as (Unix seconds, value), oldest first. A value may be NaN or infinite."""
        series = read_as(Metrics, self.raw_metrics()).series
        return {name: [(at, float(value)) for at, value in points] for name, points in series.items()}

    def raw_metrics(self) -> dict[str, Any]:
        """As the API gives them, in plain JSON."""
        answer: dict[str, Any] = self._api.call("GET", "jobs", self.id, "metrics")
        return answer

    def files(self) -> list[JobInput]:
        """The input files of a batch, each with its `uri` and `status`."""
        pages = self._api.pages("jobs", self.id, "inputs")
        return [file for page in pages for file in read_as(InputPage, page).inputs]

    def outputs(self) -> list[Output]:
        """Its files, each with a link that anyone can open for up to an hour."""
        return self._files("outputs")

    def checkpoints(self) -> list[Output]:
        return self._files("checkpoints")

    def download(
        self, folder: str | PathLike[str], *, checkpoints: bool = False, progress: Progress | None = None
    ) -> list[Path]:
        """Fetches its outputs, or else its checkpoint, and gives the files' paths."""
        from gpubatch.client.mirror import Mirror

        listing = self.checkpoints if checkpoints else self.outputs
        return Mirror(listing, Path(folder), self.outages).sync(progress)

    def download_code(self, folder: str | PathLike[str]) -> list[Path]:
        """Fetches the code that it ran, and gives the files' paths. It needs a publisher's rights."""
        from gpubatch.client.shipped_code import fetch_code

        if not (self.source and self.source.code_sha256):
            image = f": its program is in the image {self.source.image}" if self.source else ""
            raise GpubatchError(f"Job {self.id} has no shipped code{image}.")
        bucket = self._api.call("GET", "stack")["bucket"]
        return fetch_code(self._api.aws, bucket, self.source.code_sha256, Path(folder))

    def host(self) -> str:
        """The id of the EC2 instance that runs it, if the stack has AllowConnect."""
        return str(self._api.call("GET", "jobs", self.id, "host")["instance_id"])

    def container(self) -> JobContainer:
        """Where ECS Exec finds it, if the stack has AllowConnect."""
        return read_as(JobContainer, self._api.call("GET", "jobs", self.id, "container"))

    def _files(self, kind: str) -> list[Output]:
        pages = self._api.pages("jobs", self.id, kind)
        return [file for page in pages for file in read_as(OutputPage, page).outputs]

    def _become(self, raw: dict[str, Any]) -> Self:
        self.__dict__.update(read_as(type(self), raw).__dict__)
        self._raw = raw
        return self
