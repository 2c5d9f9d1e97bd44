"""One run: what its checks share, and the ways in which they wait. Each check has a thread."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import wraps
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

from gpubatch.client.client import Client
from gpubatch.client.job import Job, pauses
from gpubatch.domain.base.causes import Diagnosis
from gpubatch.domain.base.wording import quoted, span
from gpubatch.domain.hardware.resources import Market
from gpubatch.domain.job.job import Status
from gpubatch.domain.stack import StackFacts
from gpubatch_cli.verify.outcomes import Failed, Stopped, failure
from gpubatch_cli.verify.patience import patience

T = TypeVar("T")

PREFIX = "gpubatch-verify-"
IMAGE = "public.ecr.aws/docker/library/python:3.12-slim"
JOB_MINUTES = 10
RUN_SECONDS = 45 * 60


Extra = Literal["queue", "secret"]  # What a run makes only if its caller has the rights.


class Timing(NamedTuple):
    """Seconds from a trigger to each step."""

    recorded: float
    container: float
    command: float


class Trial:
    """All that a run makes has `name` in its own name, so that a later run can find and remove it."""

    def __init__(
        self, client: Client, stack: StackFacts, parameters: Mapping[str, str], gpu: str | None, code: Path
    ) -> None:
        self.client, self.aws, self.stack = client, client.api.aws, stack
        self.parameters, self.gpu, self._code = parameters, gpu, code
        self.name = PREFIX + secrets.token_hex(4)
        self.secret = secrets.token_hex(16)
        self.jobs: dict[str, Job] = {}  # by what each is for
        self.timings: dict[str, Timing] = {}
        self.stopped_by: Diagnosis | None = None
        self.interrupted = False
        self.made: set[Extra] = set()
        self._stopped = threading.Event()
        self._steps: dict[object, Future[Any]] = {}
        self._lock = threading.Lock()
        self._started = self._last_change_at = time.monotonic()

    def begin(self) -> None:
        self._started = self._last_change_at = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def stop(self, why: Diagnosis | None = None) -> None:
        """Makes every check give up. Only the first reason is kept."""
        with self._lock:
            if not self._stopped.is_set():
                self.stopped_by = why
                self._stopped.set()
        self.client.api.outages.stop_waiting()

    def end_early(self, why: Diagnosis) -> NoReturn:
        self.stop(why)
        raise Stopped

    def once(self, step: Callable[["Trial"], T]) -> T:
        """The first caller takes the step. All get its result, or its error."""
        with self._lock:
            first = step not in self._steps
            future: Future[T] = self._steps.setdefault(step, Future())
        if first:
            try:
                future.set_result(step(self))
            except BaseException as error:
                future.set_exception(error)
        return future.result()

    def workload(self, suffix: str, mode: Callable[[str], None], **fields: Any) -> dict[str, Any]:
        """A small On-Demand CPU job that runs a function of probe.py, unless `fields` say otherwise."""
        workload = {
            "name": f"{self.name}-{suffix}" if suffix else self.name,
            "description": "Made by gpubatch verify, which also removes it.",
            "image": IMAGE,
            "code": str(self._code),
            "command": ["python3", "probe.py", mode.__name__, "${{ params.token }}"],
            "params": {"token": {"type": "string", "default": self.name}},
            "gpu": 0,
            "vcpus": 1,
            "memory": "1GB",
            "market": "on-demand",
            "timeout": f"{JOB_MINUTES}m",
            "retries": 2,
            "notify": [],
            **fields,
        }
        return {name: value for name, value in workload.items() if value is not None}

    def apply(self, suffix: str, mode: Callable[[str], None], **fields: Any) -> str:
        self._raise_if_stopped()
        return str(self.client.apply(self.workload(suffix, mode, **fields))["name"])

    def submit(self, purpose: str, workload: str, **request: Any) -> Job:
        self._raise_if_stopped()
        return self.keep(purpose, self.client.submit(workload, **request))

    def keep(self, purpose: str, job: Job) -> Job:
        self.jobs[purpose], self._last_change_at = job, time.monotonic()
        return job

    def poll(self, look: Callable[[], T | None], seconds: float) -> T | None:
        """The first answer that is true, or None if there is none in time."""
        until, pause = time.monotonic() + seconds, pauses()
        while True:
            self._raise_if_stopped()
            late = time.monotonic() >= until
            if found := self.client.api.outages.ride_out(look):
                return found
            if late:
                return None
            self._stopped.wait(max(next(pause), 0.5))

    def follow(self, job: Job, until: Callable[[Job], bool] = lambda job: False) -> Job:
        """Waits for `until`, or for the job's end. It gives up as soon as waiting is known not to help."""
        stuck_after = float(self.parameters.get("StuckAfterSeconds", "inf"))

        def look() -> bool:
            before = job.status
            if job.refresh().status is not before:
                self._last_change_at = time.monotonic()
            if job.ended or until(job):
                return True
            waits = job.status is not Status.RUNNING
            if waits and time.monotonic() - self._last_change_at >= patience(job.diagnosis, stuck_after):
                self._give_up(job)
            return False

        if not self.poll(look, RUN_SECONDS - self.seconds):
            self._give_up(job)
        return job

    def succeeded(self, job: Job) -> dict[str, Any]:
        """Its result, once it has ended."""
        if self.follow(job).status is not Status.SUCCEEDED or not isinstance(job.result, dict):
            raise self.unexpected_end(job)
        return job.result

    def unexpected_end(self, job: Job) -> Failed:
        about = f"Job {job.id} is {job.status}, with exit code {job.exit_code}."
        if job.diagnosis:
            return Failed(job.diagnosis.but(evidence=[about, *job.diagnosis.evidence]))
        said = map(quoted, filter(None, [job.reason, *job.warnings]))
        return failure("A job did not end as it should.", about, *said)

    def _give_up(self, job: Job) -> NoReturn:
        why = job.diagnosis
        if why is None or why.healthy:
            why = failure(
                f"A job was still {job.status} when the run's {span(RUN_SECONDS)} were up.",
                *([why.summary, *why.evidence] if why else []),
                fix="If other jobs fill the stack's CPU queues, run verify when they have ended.",
                code="timed_out",
            ).diagnosis
        if job.placement and not job.placement.gpu and job.placement.market is Market.ON_DEMAND:
            self.end_early(why)  # Nearly every check needs such a host.
        raise Failed(why)

    def _raise_if_stopped(self) -> None:
        if self._stopped.is_set():
            raise Stopped


def shared(step: Callable[[Trial], T]) -> Callable[[Trial], T]:
    """For a step that several checks need, such as running a job."""

    @wraps(step)
    def take(trial: Trial) -> T:
        return trial.once(step)

    return take
