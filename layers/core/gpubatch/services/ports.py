"""What the use cases need from AWS, besides the table. `aws/` implements it. Any call may raise `CallFailed`."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Protocol, TypeVar

from gpubatch.domain.alerts.messages import Alert
from gpubatch.domain.base.causes import Diagnosis
from gpubatch.domain.base.locations import Location
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.delivery import Answer
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.launch.mount_targets import MountNetwork
from gpubatch.domain.launch.volumes import FileSystem
from gpubatch.domain.workload.spec import ScheduleSpec

T = TypeVar("T")
R = TypeVar("R")


class Receivers(Protocol):
    def post(self, url: str, headers: dict[str, str], body: bytes) -> Answer:
        """It never raises, and takes at most `REQUEST_SECONDS`."""


class Batch(Protocol):
    def submit(self, request: dict[str, Any]) -> str:
        """Makes one call and never repeats it: SubmitJob has no idempotency token."""

    def describe(self, batch_job_ids: Sequence[str]) -> list[BatchJob]:
        """Up to 100. One that is very new or long over may be missing."""

    def named(self, queue: str, name: str) -> list[BatchJob]:
        """Oldest first, with no attempts. The name may end in `*`. The listing may lag."""

    def cancel(self, batch_job_id: str, reason: str) -> None: ...

    def terminate(self, batch_job_id: str, reason: str) -> None: ...

    def register(self, definition: dict[str, Any]) -> str:
        """The ARN of a new revision."""

    def is_active(self, definition: str) -> bool: ...

    def deregister(self, definition: str) -> None: ...

    def host_of(self, batch_job_id: str) -> str | None:
        """The id of the EC2 instance."""


class StoredObject(NamedTuple):
    key: str
    size: int
    etag: str


class Storage(Protocol):
    def read(self, place: Location, limit: int) -> bytes | None:
        """At most `limit` bytes; None if there is no such object."""

    def write(self, place: Location, content: bytes) -> None: ...

    def exists(self, place: Location, version_id: str | None = None) -> bool: ...

    def size(self, place: Location, version_id: str | None = None) -> int | None:
        """None if there is no such object."""

    def listing(self, folder: Location, after: str | None, limit: int) -> tuple[list[StoredObject], bool]:
        """And whether there are more."""

    def link(self, place: Location) -> str: ...

    def mount_network(self, system: FileSystem, subnet_ids: Sequence[str]) -> MountNetwork | None:
        """None if there is no such file system."""

    def region_of(self, bucket: str) -> str | None:
        """None if there is no such bucket."""

    def turn_on_events(self, bucket: str) -> bool:
        """False if the bucket sent its events to EventBridge already."""


class LogEnd(NamedTuple):
    lines: list[tuple[int, str]]  # times and lines, oldest first
    token: str | None  # reads on from the last of them
    is_whole: bool  # there is nothing before them


class Logs(Protocol):
    def page(
        self, stream: str, token: str | None, limit: int | None = None
    ) -> tuple[list[tuple[int, str]], str | None]:
        """Times and lines, and the next token: the same one at the end. A page before the end may be empty."""

    def tail(self, stream: str) -> list[str]: ...

    def end(self, stream: str, count: int) -> LogEnd:
        """Up to `count` of its last lines."""


class Schedules(Protocol):
    def existing(self, prefix: str) -> dict[str, bool]:
        """Whether each is enabled, by name."""

    def put(self, name: str, workload: str, trigger: ScheduleSpec, *, exists: bool) -> None: ...

    def delete(self, name: str) -> None: ...


class Image(NamedTuple):
    digest: str
    platforms: list[str] | None  # such as linux/amd64; None if they could not be read


class Registry(Protocol):
    def knows(self, image: str) -> bool:
        """Whether the image is in a private ECR registry, the only kind that can be looked into."""

    def find(self, image: str) -> Image | None: ...


class Secrets(Protocol):
    def exists(self, reference: str) -> bool: ...

    def webhook_secret(self, arn: str) -> str | None:
        """None if there is no such secret."""

    def under(self, path: str) -> dict[str, datetime]:
        """When each SSM parameter below this path last changed, by its whole name."""


class Outbox(Protocol):
    def alert(self, alert: Alert) -> None: ...

    def announce(self, detail: str) -> None:
        """Puts `Job Finished` on the default bus."""

    def wake_webhooks(self) -> None:
        """Starts the function that sends them, and does not wait for it."""


class Diagnoser(Protocol):
    def wait(
        self,
        batch_job_id: str,
        *,
        waited_seconds: float,
        blocked_reason: str | None = None,
        stack: str | None = None,
    ) -> Diagnosis | None: ...


class Telemetry(Protocol):
    def changed(self, before: JobRecord | None, after: JobRecord) -> None: ...

    def info(self, message: str, **fields: object) -> None: ...

    def error(self, message: str, error: Exception, **fields: object) -> None: ...


class Runtime(Protocol):
    """The clock, random tokens and threads. A simulation replaces all three."""

    def now(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...

    def token(self) -> str: ...

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """In parallel, with the results in order."""
