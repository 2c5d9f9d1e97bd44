"""Removes what a run made. It goes by names alone, so it serves for a run that was killed too."""

import re
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime

from gpubatch.aws.scratch import AlertQueue, delete_folder
from gpubatch.aws.secrets import delete_secret
from gpubatch.client.client import Client
from gpubatch.client.errors import NotFound
from gpubatch.client.job import Job
from gpubatch.domain.base.errors import GpubatchError
from gpubatch.domain.base.locations import CHECKPOINTS, OUTPUTS, Location
from gpubatch.domain.stack import StackFacts
from gpubatch.domain.workload.secrets import secret_path
from gpubatch_cli.verify.outcomes import lacks_permission
from gpubatch_cli.verify.trial import PREFIX, RUN_SECONDS, Extra
from gpubatch_cli.verify.triggers import inputs_of

STOP_SECONDS = 180
_ABANDONED_SECONDS = RUN_SECONDS + 15 * 60


def earlier_runs(client: Client, caller: str) -> list[str]:
    """The caller's own, and those of others that are too old to be going on."""
    now = datetime.now(UTC)
    return [
        one["name"]
        for one in client.workloads()
        if re.fullmatch(rf"{PREFIX}[0-9a-f]{{8}}", one["name"])
        and (
            one["applied_by"] == caller
            or (now - datetime.fromisoformat(one["applied_at"])).total_seconds() > _ABANDONED_SECONDS
        )
    ]


class Cleanup:
    """`left` says what could not be removed. While a later run could do better, the run's workload stays."""

    def __init__(self, client: Client, stack: StackFacts, run: str) -> None:
        self._client, self._aws, self._stack, self._run = client, client.api.aws, stack, run
        self.left: list[str] = []
        self.unfinished = False

    def remove_all(self, known: Collection[str] = (), made: Collection[Extra] = ()) -> None:
        """`known` are the ids of jobs that a listing may not show yet."""
        jobs: dict[str, Job] = {}
        self._try("Its jobs and workloads", lambda: self._end_jobs(jobs, known))
        # A caller who may not remove one of these could not have made it either, unless `made` says so.
        queue = AlertQueue(self._aws, self._stack.alert_topic, self._run)
        self._try(f"The SQS queue {self._run}", queue.remove, exists="queue" in made)
        path = secret_path(self._stack.name, self._run)
        self._try(
            f"The SSM parameter {path}", lambda: delete_secret(self._aws, path), exists="secret" in made
        )
        self._try("Its files in the bucket, up to 20 MB", lambda: self._delete_files(jobs))
        if not self.unfinished:
            self._try(f"The workload {self._run}", lambda: self._delete(self._run))

    def _end_jobs(self, jobs: dict[str, Job], known: Collection[str]) -> None:
        names = [one["name"] for one in self._client.workloads() if one["name"].startswith(self._run)]
        self._cancel(names, jobs)
        jobs.update({one: self._client.job(one) for one in known if one not in jobs})
        for name in names:
            if name != self._run:
                self._delete(name)
        self._cancel(names, jobs)  # A trigger may have fired meanwhile.
        until = time.monotonic() + STOP_SECONDS
        for job in jobs.values():  # A job uploads its files as it stops.
            job.wait(max(0, until - time.monotonic()))

    def _cancel(self, workloads: list[str], jobs: dict[str, Job]) -> None:
        for name in workloads:
            jobs.update({job.id: job for job in self._client.jobs(workload=name)})
        for job in jobs.values():
            if not job.ended and not job.cancel_requested:
                job.cancel()

    def _delete(self, workload: str) -> None:
        with suppress(NotFound):
            self._client.delete(workload)

    def _delete_files(self, job_ids: Iterable[str]) -> None:
        bucket = self._stack.bucket
        delete_folder(self._aws, inputs_of(self._run, bucket))
        for job_id in job_ids:
            for area in (OUTPUTS, CHECKPOINTS):
                delete_folder(self._aws, Location(bucket, f"{area}{job_id}/"))

    def _try(self, what: str, remove: Callable[[], object], *, exists: bool = True) -> None:
        try:
            remove()
        except (GpubatchError, TimeoutError) as error:
            if not lacks_permission(error):
                self.left.append(f"{what}: {error}")
                self.unfinished = True
            elif exists:
                self.left.append(f"{what}: removing that needs {getattr(error, 'action', '')}.")
