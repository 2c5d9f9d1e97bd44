"""Finds a host for each RUNNABLE job, first in first out, and says so when a queue is blocked."""

import logging
import threading
import time
from dataclasses import dataclass

from gpubatch_local.account.basics import Connections, Timing
from gpubatch_local.account.batch.events import Events
from gpubatch_local.account.batch.job import SimulatedJob
from gpubatch_local.account.batch.lifecycle import Lifecycle
from gpubatch_local.account.batch.pools import Queue
from gpubatch_local.account.compute.environment import Environment, Resources, capacity_of
from gpubatch_local.account.compute.fleet import NO_CAPACITY, Fleet, Host, Refusal
from gpubatch_local.account.compute.launch_setup import read_setup
from gpubatch_local.account.compute.supply import Supply

logger = logging.getLogger(__name__)

# Calls and finished tasks wake the scheduler at once. This interval is for timeouts and other timed changes.
_POLL_SECONDS = 0.25

_TOO_LARGE = (
    "MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT - The job resource requirement (vCPU/memory/GPU) is higher "
    "than that can be met by the CE(s) attached to the job queue."
)
_OVER_MAX = (
    "MISCONFIGURATION:COMPUTE_ENVIRONMENT_MAX_RESOURCE - CE(s) associated with the job queue cannot meet "
    "the CPU requirement of the job."
)
_SOLD_OUT = (
    "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY - Service cannot fulfill the capacity requested for instance "
    "type [{}]"
)
_INVALID = "ACTION_REQUIRED - CE(s) associated with the job queue are invalid."
_UNDETERMINED = "UNDETERMINED - Batch job is blocked, root cause is undetermined."


@dataclass(frozen=True)
class _Obstacle:
    reason: str
    tries_next: bool = True  # a failed launch is no reason for Batch to ask the queue's next environment


class Scheduler:
    def __init__(
        self,
        changed: threading.Condition,
        connections: Connections,
        supply: Supply,
        fleet: Fleet,
        lifecycle: Lifecycle,
        events: Events,
        timing: Timing,
    ) -> None:
        self._changed = changed
        self._connections = connections
        self._supply = supply
        self._fleet = fleet
        self._lifecycle = lifecycle
        self._events = events
        self._timing = timing
        self._stopping = False
        # The blocked job at the head of each queue, and since when it has been there.
        self._heads: dict[Queue, tuple[SimulatedJob, float]] = {}
        self._thread = threading.Thread(target=self._run, name="batch-scheduler", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while not self._stopping:
            try:
                self._reread_setups()
                with self._changed:
                    self._schedule()
                    if not self._stopping and all(each.setup_read_at for each in self._wanted_environments()):
                        self._changed.wait(self._pause())
            except Exception:
                logger.exception("The Batch scheduler failed, and will try again")
                time.sleep(_POLL_SECONDS)

    def _pause(self) -> float | None:
        live = self._lifecycle.live.values()
        if not live and not self._fleet.hosts:
            return None
        admissions = (job.created_at + self._timing.admission for job in live if job.status == "SUBMITTED")
        return min(_POLL_SECONDS, next(admissions, float("inf")) - time.time())

    def _wanted_environments(self) -> set[Environment]:
        queues = {job.queue for job in self._lifecycle.live.values() if job.current is None}
        return {environment for queue in queues for environment in queue.environments.values()}

    def _reread_setups(self) -> None:
        """Reads the network again for the environments that jobs wait for. moto is called with the lock released."""
        with self._changed:
            fresh_after = time.time() - self._timing.network_reread
            stale = [each for each in self._wanted_environments() if (each.setup_read_at or 0) < fresh_after]
            for environment in stale:
                environment.setup_read_at = time.time()
        for environment in stale:
            try:
                setup = read_setup(self._connections.client, environment.resources)
            except Exception:
                environment.setup_read_at = None
                raise
            with self._changed:
                if environment.setup_read_at:  # else the network changed while it was being read
                    environment.setup, environment.setup_read_at = setup, time.time()
                    self._fleet.admit_hosts(environment)

    def _schedule(self) -> None:
        self._lifecycle.advance(
            reclaim_spot=self._supply.reclaims_spot, with_notice=self._supply.gives_spot_notice
        )
        for group in self._fleet.groups.values():
            group.lacks_capacity = False
        # Batch counts on a host for what its type should offer, even if it never joins or shows no GPU.
        promised = {
            host: capacity_of(host.type)
            for host in self._fleet.hosts
            if not host.draining and (host.joined_at is None or host.registered != capacity_of(host.type))
        }
        waiting = self._lifecycle.waiting()
        for queue in sorted(waiting, key=lambda queue: -queue.priority):
            if all(environment.setup_read_at for environment in queue.environments.values()):
                self._schedule_queue(waiting[queue], promised)
        self._fleet.retire_idle_hosts()

    def _schedule_queue(self, jobs: list[SimulatedJob], promised: dict[Host, Resources]) -> None:
        blocked = False
        for job in jobs:
            found = self._find_host(job, promised)
            if isinstance(found, Host) and found.takes(job.need) and not blocked:
                self._lifecycle.place(job, found)
                continue
            if not blocked:
                self._note_blocked(job, found.reason if isinstance(found, _Obstacle) else _UNDETERMINED)
                blocked = True
            if isinstance(found, _Obstacle) or found.takes(job.need):
                return
            found.wanted_at = time.time()
            promised[found] = promised.get(found, capacity_of(found.type)) - job.need

    def _find_host(self, job: SimulatedJob, promised: dict[Host, Resources]) -> Host | _Obstacle:
        for environment in job.queue.environments.values():
            found = self._host_in(environment, job.need, promised)
            if isinstance(found, Host) or not found.tries_next:
                break
        return found

    def _host_in(
        self, environment: Environment, need: Resources, promised: dict[Host, Resources]
    ) -> Host | _Obstacle:
        if environment.setup.invalid_reason:
            return _Obstacle(_INVALID)
        if environment.state != "ENABLED":
            return _Obstacle(_UNDETERMINED)
        for host in self._fleet.hosts_of(environment):
            if host.takes(need) or (host in promised and promised[host].holds(need)):
                return host
        candidates = [each for each in environment.instance_types if capacity_of(each).holds(need)]
        if not candidates:
            return _Obstacle(_TOO_LARGE)

        most, used = environment.resources["maxvCpus"], self._fleet.vcpus_of(environment)
        # Every other strategy may pass maxvCpus by one instance.
        if not environment.spot and environment.resources.get("allocationStrategy", "BEST_FIT") == "BEST_FIT":
            candidates = [each for each in candidates if used + each.vcpus <= most][:1]
        if need.vcpus > most or used >= most or not candidates:
            return _Obstacle(_OVER_MAX if need.vcpus > most or not used else _UNDETERMINED)

        launched = self._fleet.launch(environment, candidates)
        if isinstance(launched, Refusal):
            reason = _SOLD_OUT.format(launched.type.name) if launched.code == NO_CAPACITY else _UNDETERMINED
            return _Obstacle(reason, tries_next=False)
        return launched

    def _note_blocked(self, job: SimulatedJob, reason: str) -> None:
        queue, now = job.queue, time.time()
        busy = any(host.jobs for each in queue.environments.values() for host in self._fleet.hosts_of(each))
        if queue not in self._heads or self._heads[queue][0] is not job or (busy and reason == _UNDETERMINED):
            self._heads[queue] = job, now
            return
        if now - max(self._heads[queue][1], job.runnable_at) < self._timing.blocked_after:
            return
        if job.reason != reason:
            job.reason = reason
            self._events.queue_blocked(job)
        code = reason.partition(" - ")[0]
        waited = (now - job.runnable_at) / self._timing.limit_second
        if any(limit["reason"] == code and waited >= limit["maxTimeSeconds"] for limit in queue.time_limits):
            self._lifecycle.cancel(job, f"Canceled by JobStateTimeLimit action due to reason: {code}")
