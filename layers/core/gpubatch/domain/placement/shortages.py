"""The places that lately had no hosts. The watchdog writes them as one item, and new jobs skip them."""

from collections.abc import Iterable, Mapping
from functools import cache

from gpubatch.domain.base.causes import Cause, OpenCause
from gpubatch.domain.base.model import Stored
from gpubatch.domain.hardware.catalogue import INSTANCE_TYPES, InstanceType
from gpubatch.domain.hardware.quotas import QUOTAS, Quota
from gpubatch.domain.hardware.resources import MARKETS, Market

# The diagnoses that show that a pool can get no host now, where another pool might.
SHORT = frozenset(
    {
        Cause.NO_SPOT_CAPACITY,
        Cause.NO_CAPACITY,
        Cause.QUOTA_IN_USE,
        Cause.QUOTA_TOO_LOW,
        Cause.SPOT_PRICE_TOO_LOW,
        Cause.TYPE_NOT_IN_ZONE,
    }
)
AVOIDED_SECONDS = 300
REMEMBERED_SECONDS = 3600  # until then one job at a time tries the place, unless it is seen to have hosts


class Shortage(Stored):
    place: str  # a `Placement.key`
    cause: OpenCause
    at: float  # when it was last seen
    # The pool has hosts, and they use up the quota. Its jobs get those hosts in turn, and no other pool can launch.
    fills_quota: bool = False

    def rules_out(self, key: str) -> bool:
        """Whether that place has no host to give for the same reason."""
        return self.fills_quota and share_a_quota(self.place, key) and _vcpus(key) >= _vcpus(self.place)

    @property
    def avoided_until(self) -> float:
        return self.at + AVOIDED_SECONDS


class Shortages(Stored):
    format: int = 1
    known: list[Shortage] = []

    def at_place(self, key: str, now: float) -> Shortage | None:
        """The latest shortage that affects this place."""
        recent = (one for one in self.known if now < one.at + REMEMBERED_SECONDS)
        found = (one for one in recent if covers(one.place, key) or one.rules_out(key))
        return max(found, key=lambda one: one.at, default=None)

    def updated(self, seen: Iterable[Shortage], had_hosts: Mapping[str, float], now: float) -> "Shortages":
        """`had_hosts` says when each of those places was last seen to have one."""
        lasting = [
            one
            for one in self.known
            if now < one.at + REMEMBERED_SECONDS
            and not any(at > one.at and covers(one.place, key) for key, at in had_hosts.items())
        ]
        return self.but(known=list({one.place: one for one in [*lasting, *seen]}.values()))


@cache
def covers(short: str, other: str) -> bool:
    """Batch tries every size that fits. So a pool that is short for one job is short for larger ones, not smaller."""
    host, other_host = _host_of(short), _host_of(other)
    if not (host and other_host) or (host.gpu, market_of(short)) != (other_host.gpu, market_of(other)):
        return short == other
    return (
        other_host.gpus >= host.gpus
        and other_host.vcpus >= host.vcpus
        and other_host.memory_mib >= host.memory_mib
    )


def market_of(key: str) -> str:
    return key.partition("/")[2]


def share_a_quota(key: str, other: str) -> bool:
    quota = _quota_of(key)
    return quota is not None and quota == _quota_of(other)


def _quota_of(key: str) -> Quota | None:
    """None for a host or a market that only a later release knows."""
    host, market = _host_of(key), market_of(key)
    return QUOTAS[host.quota_class][Market(market)] if host and market in MARKETS else None


def _host_of(key: str) -> InstanceType | None:
    return INSTANCE_TYPES.get(key.partition("/")[0])


def _vcpus(key: str) -> int:
    return host.vcpus if (host := _host_of(key)) else 0
