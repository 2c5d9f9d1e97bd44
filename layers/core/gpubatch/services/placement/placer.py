"""Places jobs by the account's facts, reading as few of them as it safely can."""

import threading
from collections.abc import Callable, Iterable, Sequence

from gpubatch.domain.base.errors import CallFailed, Refused
from gpubatch.domain.base.units import DAY
from gpubatch.domain.hardware.catalogue import GPU_MODELS, MODELS, InstanceType
from gpubatch.domain.hardware.quotas import QUOTAS
from gpubatch.domain.hardware.resources import MARKETS, GpuSpec, Market
from gpubatch.domain.placement.account import OFFERED, ON_DEMAND_PRICES, SPOT_PRICES, ZONES, AccountFacts
from gpubatch.domain.placement.gpu_listing import GpuListing, list_gpus
from gpubatch.domain.placement.options import Need
from gpubatch.domain.placement.placement import Choice, limiting_checks, place
from gpubatch.domain.stack import Stack
from gpubatch.services.placement.account_checks import AccountChecks, AccountReader, FactsCache, not_read

_HOUR = 3600
# A fact that limits no job may be old: at worst a price is a little off, or the job is diagnosed in Batch.
_LIFETIMES = {ZONES: 90 * DAY, OFFERED: 14 * DAY, ON_DEMAND_PRICES: 14 * DAY, SPOT_PRICES: 12 * _HOUR}
_QUOTA_LIFETIME = 7 * DAY
RENEW_EVERY_SECONDS = 6 * _HOUR  # the template's schedule
# A fact that sends a job to a more expensive host expires sooner. One that would refuse a job is read again.
_LIMITING_SECONDS = 300
_LIMITING_OFFERINGS_SECONDS = _HOUR


class Placer:
    """Thread-safe. Each check is given up after `timeout_seconds`, and reported as not made."""

    def __init__(
        self,
        account: AccountReader,
        settings: AccountFacts,
        subnets: Sequence[str],
        *,
        now: Callable[[], float],
        cache: FactsCache | None,
        timeout_seconds: float = 6,
    ) -> None:
        self._account, self._now, self._models = account, now, settings.models
        self._checks = AccountChecks(
            account, settings, subnets, now=now, cache=cache, timeout_seconds=timeout_seconds
        )
        self._lock = threading.Lock()  # threads that want the same facts wait for one reading

    @classmethod
    def for_stack(
        cls, stack: Stack, account: AccountReader, now: Callable[[], float], cache: FactsCache
    ) -> "Placer":
        settings = AccountFacts(
            region=stack.region,
            stack=stack.name,
            models=stack.gpu_models,
            optional_sizes=stack.optional_sizes,
            max_vcpus=stack.max_vcpus,
            spot_max_price_percent=stack.spot_max_price_percent,
        )
        return cls(account, settings, stack.subnets, now=now, cache=cache)

    def place(self, need: Need, *, fresh_within: float = 0) -> Choice:
        """Raises `Refused` if no host will do, but only after reading the quotas and offerings again.

        Where a refusal merely holds a job, and thousands may come at once, pass `fresh_within` seconds:
        Service Quotas takes only a few calls a second.
        """
        max_ages = self._lifetimes_for(need)
        with self._lock:
            read = self._checks.refresh(max_ages)
            while True:
                facts = self._checks.facts(max_ages)
                limiting = limiting_checks(need, facts) - read
                try:
                    choice = place(need, facts)
                except Refused:
                    # The nearest request that would work may be for another model, or in another market.
                    wider = self._lifetimes_for(Need(gpu=GpuSpec(count=min(need.gpu.count, 1))))
                    refreshed = self._checks.refresh(
                        {check: age for check, age in wider.items() if check not in max_ages}
                        | dict.fromkeys(limiting, fresh_within)
                    )
                    max_ages |= wider
                    if self._checks.facts(max_ages) == facts:
                        raise
                else:
                    refreshed = self._checks.refresh({check: _limiting_age(check) for check in limiting})
                    if self._checks.facts(max_ages) == facts:
                        return choice
                read |= refreshed

    def renew(self) -> list[str]:
        """Reads each fact that would expire before the next call, so that no request has to. Returns the failures."""
        lifetimes = self._lifetimes_for(Need(gpu=GpuSpec())) | self._lifetimes_for(Need(gpu=GpuSpec(count=0)))
        ahead = RENEW_EVERY_SECONDS + _HOUR  # a schedule may be late
        with self._lock:
            return self._checks.renew({check: lifetime - ahead for check, lifetime in lifetimes.items()})

    def gpus(self) -> GpuListing:
        hosts = [model.instance_types[0] for model in GPU_MODELS]
        max_ages = {**_LIFETIMES, OFFERED: _HOUR, SPOT_PRICES: _HOUR}
        max_ages |= dict.fromkeys(_quota_codes(hosts, MARKETS), 0)
        with self._lock:
            self._checks.refresh(max_ages)
            facts = self._checks.facts(max_ages)
        quotas = sorted({limit.quota for limit in facts.quotas.values()})
        try:
            return list_gpus(facts, self._account.quota_use(quotas, self._now()) if quotas else {})
        except CallFailed as error:
            unread = not_read("How much of each quota is in use", str(error))
            return list_gpus(facts.but(not_checked=[*facts.not_checked, unread]), {})

    def _lifetimes_for(self, need: Need) -> dict[str, float]:
        """The checks that bear on this job."""
        hosts = [host for host in need.hosts if host.gpu in (None, *self._models) and not need.misfit(host)]
        checks = [check for check in _LIFETIMES if check != SPOT_PRICES or Market.SPOT in need.markets]
        quotas = dict.fromkeys(_quota_codes(hosts, need.markets), _QUOTA_LIFETIME)
        return {**{check: _LIFETIMES[check] for check in checks}, **quotas}


def survey_region(account: AccountReader, region: str, now: float) -> GpuListing:
    """What a Region offers this account, in all of its zones. It needs no stack."""
    settings = AccountFacts(region=region, models=list(MODELS))
    return Placer(account, settings, [], now=lambda: now, cache=None, timeout_seconds=60).gpus()


def _quota_codes(hosts: Iterable[InstanceType], markets: Sequence[Market]) -> set[str]:
    return {QUOTAS[host.quota_class][market].code for host in hosts for market in markets}


def _limiting_age(check: str) -> float:
    return _LIMITING_OFFERINGS_SECONDS if check == OFFERED else _LIMITING_SECONDS
