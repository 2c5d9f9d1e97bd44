"""The reads that a diagnosis may make. They run in parallel, are cached briefly, and never raise."""

import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ParamSpec, Protocol, TypeVar

from gpubatch.domain.base.causes import ReadFailure
from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.base.wording import quoted
from gpubatch.domain.diagnosis.waiting import facts, vpc
from gpubatch.domain.hardware.quotas import Quota, QuotaLimit

Names = tuple[str, ...]
P = ParamSpec("P")
T = TypeVar("T")

_FRESH_SECONDS = 5  # long enough for one round of the watchdog to share what it reads
# One for the process. A failed read keeps its cache alive, so a pool for each round would pile up threads.
_POOL = ThreadPoolExecutor(8, thread_name_prefix="inspect")


class Inspector(Protocol):
    """Read-only. Every method may raise `CallFailed`."""

    @property
    def region(self) -> str: ...
    def jobs(self, ids: Names) -> list[facts.JobFacts]: ...
    def child(self, array_id: str, status: str) -> list[str]: ...
    def runs_jobs(self, queue: str) -> bool: ...
    def front(self, queue: str) -> list[facts.QueuedJob]: ...
    def queues(self, names: Names) -> list[facts.Queue]: ...
    def environments(self, names: Names) -> list[facts.Environment]: ...
    def consumable(self, name: str) -> facts.Consumable: ...
    def groups(self) -> list[facts.ScalingGroup]: ...
    def launches(self, group: str) -> list[facts.Launch]: ...
    def host_types(self, names: Names) -> list[facts.HostType]: ...
    def offerings(self, names: Names) -> Mapping[str, frozenset[str]]: ...
    def spot_prices(self, types: Names, now: float) -> list[facts.SpotPrice]: ...
    def on_demand_prices(self, types: Names) -> Mapping[str, float]: ...
    def quota(self, quota: Quota) -> QuotaLimit: ...
    def instances(self, ids: Names) -> list[facts.Instance]: ...
    def running(self, patterns: Names) -> list[facts.Instance]: ...
    def images(self, ids: Names) -> Mapping[str, facts.Image]: ...
    def template(self, which: facts.TemplateRef) -> facts.Template: ...
    def subnets(self, ids: Names) -> list[vpc.Subnet]: ...
    def route_tables(self, vpc: str) -> list[vpc.RouteTable]: ...
    def internet_gateways(self, vpc: str) -> list[str]: ...
    def nat_gateways(self, vpc: str) -> list[vpc.NatGateway]: ...
    def endpoints(self, vpc: str) -> list[vpc.Endpoint]: ...
    def security_groups(self, ids: Names) -> list[vpc.SecurityGroup]: ...
    def acls(self, vpc: str) -> list[vpc.Acl]: ...
    def resolves_names(self, vpc: str) -> bool: ...
    def container_instances(self, cluster: str) -> list[facts.ContainerInstance]: ...
    def container_instance(self, arn: str) -> facts.ContainerInstance | None: ...
    def task(self, arn: str) -> facts.Task | None: ...
    def profile(self, name: str) -> facts.Profile: ...
    def log_tail(self, group: str, stream: str) -> list[str]: ...


class ReadCache:
    """Reads that are under way or just made, so that the queues of one VPC don't each ask again."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._lock = threading.Lock()  # the watchdog diagnoses several queues at once
        self._reads: dict[Hashable, tuple[float, Future[Any]]] = {}

    def forget_old(self) -> None:
        oldest = self._now() - _FRESH_SECONDS
        with self._lock:
            self._reads = {key: read for key, read in self._reads.items() if read[0] > oldest}

    def start(self, read: Callable[..., T], args: tuple[Any, ...]) -> Future[T]:
        with self._lock:
            if (read, args) not in self._reads:
                self._reads[read, args] = (self._now(), _POOL.submit(read, *args))
            return self._reads[read, args][1]


class ParallelReads:
    """The reads of one diagnosis. A read that fails gives None, and is listed in `not_checked` and `failures`."""

    def __init__(self, cache: ReadCache) -> None:
        cache.forget_old()
        self._cache = cache
        self.not_checked: list[str] = []
        self.failures: list[ReadFailure] = []  # each kind once

    def start(self, what: str, read: Callable[P, T], *args: P.args, **_: P.kwargs) -> Callable[[], T | None]:
        """Starts the read in a thread. Call the result to wait for it."""
        future = self._cache.start(read, args)
        return lambda: self.call(what, future.result)

    def call(self, what: str, read: Callable[[], T]) -> T | None:
        """Makes the read now, without the cache."""
        try:
            return read()
        except CallFailed as failure:
            kind, words = _classify(failure)
            self.not_checked.append(f"{what}: {failure.action} {words}.")
            if kind not in self.failures:
                self.failures.append(kind)
            return None


def _classify(failure: CallFailed) -> tuple[ReadFailure, str]:
    if failure.throttled:
        return ReadFailure.THROTTLED, "was throttled"
    if failure.outcome_unknown:
        return ReadFailure.NO_ANSWER, "got no answer"
    if failure.denied:
        return ReadFailure.DENIED, "was denied"
    return ReadFailure.OTHER, f"failed ({quoted(failure.code, 80)})"
