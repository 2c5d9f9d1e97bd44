"""Read-only checks of the account, kept with their ages in memory and in a cache that functions share."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any, Literal, Protocol

from pydantic import ValidationError

from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.base.model import Value
from gpubatch.domain.hardware.catalogue import INSTANCE_TYPES, LIST_PRICES_DATE, LIST_PRICES_REGION
from gpubatch.domain.hardware.quotas import QUOTAS, Quota, QuotaLimit
from gpubatch.domain.placement.account import OFFERED, ON_DEMAND_PRICES, SPOT_PRICES, ZONES, AccountFacts

RETRY_FAILED_SECONDS = 60
_QUOTAS = {quota.code: quota for by_market in QUOTAS.values() for quota in by_market.values()}
_SUBJECTS = {
    ZONES: "The zones of the stack's subnets",
    OFFERED: "Which zones offer each host",
    ON_DEMAND_PRICES: "On-Demand prices",
    SPOT_PRICES: "Spot prices",
    **{code: f"The quota {quota.name}" for code, quota in _QUOTAS.items()},
}
_FALLBACKS = {
    ON_DEMAND_PRICES: f" The {LIST_PRICES_REGION} list of {LIST_PRICES_DATE} is used instead.",
    SPOT_PRICES: " Spot is counted at the On-Demand price.",
}


class AccountReader(Protocol):
    """Each method raises `CallFailed`, and may be called from several threads at once."""

    def zones_of(self, subnets: Sequence[str]) -> list[str]: ...
    def offerings(self, instance_types: Sequence[str]) -> dict[str, list[str]]: ...
    def on_demand_prices(self, instance_types: Sequence[str]) -> dict[str, float]: ...
    def spot_prices(self, instance_types: Sequence[str], now: float) -> dict[str, dict[str, float]]: ...
    def quota(self, quota: Quota) -> QuotaLimit: ...
    def quota_use(self, quotas: Sequence[Quota], now: float) -> dict[str, int]: ...


class FactsCache(Protocol):
    """Both may raise `CallFailed`."""

    def load_facts(self) -> str | None: ...
    def save_facts(self, text: str) -> None: ...


class _Reading(Value):
    at: float
    value: Any = None
    failure: str | None = None


class _Stored(Value):
    format: Literal[1] = 1
    key: str
    readings: dict[str, _Reading]


class AccountChecks:
    """Not thread-safe. Readings cover the whole catalogue, so they stay valid when the stack's settings change."""

    def __init__(
        self,
        account: AccountReader,
        settings: AccountFacts,
        subnets: Sequence[str],
        *,
        now: Callable[[], float],
        cache: FactsCache | None,
        timeout_seconds: float,
    ) -> None:
        self._settings, self._now, self._cache, self._timeout = settings, now, cache, timeout_seconds
        hosts = list(INSTANCE_TYPES)
        self._key = hashlib.sha256(repr((settings.region, list(subnets), hosts)).encode()).hexdigest()[:16]
        self._readings: dict[str, _Reading] = {}
        self._readers: dict[str, Callable[[], object]] = {
            ZONES: lambda: account.zones_of(subnets) if subnets else None,
            OFFERED: lambda: account.offerings(hosts),
            ON_DEMAND_PRICES: lambda: account.on_demand_prices(hosts),
            SPOT_PRICES: lambda: account.spot_prices(hosts, now()),
            **{code: partial(account.quota, quota) for code, quota in _QUOTAS.items()},
        }

    def refresh(self, max_ages: Mapping[str, float]) -> set[str]:
        """Runs each check whose reading is missing or too old, and returns the names of those checks."""
        due = self._due_for_all(max_ages)
        if due:
            self._read(due)
            self._save()
        return due

    def renew(self, max_ages: Mapping[str, float]) -> list[str]:
        """Refreshes readings before they expire, keeping the old one if a read fails. Returns the failures."""
        due, earlier = self._due_for_all(max_ages), dict(self._readings)
        if not due:
            return []
        self._read(due)
        failures = {check: failure for check in sorted(due) if (failure := self._readings[check].failure)}
        self._readings |= {check: earlier[check] for check in failures if check in earlier}
        self._save()
        return list(failures.values())

    def facts(self, checks: Iterable[str]) -> AccountFacts:
        return self._facts({check: self._readings[check] for check in sorted(checks)})

    def _facts(self, readings: Mapping[str, _Reading]) -> AccountFacts:
        known = {check: reading.value for check, reading in readings.items() if reading.value is not None}
        return AccountFacts.model_validate(
            {
                **dict(self._settings),
                **{check: value for check, value in known.items() if check not in _QUOTAS},
                "quotas": {check: value for check, value in known.items() if check in _QUOTAS},
                "not_checked": [reading.failure for reading in readings.values() if reading.failure],
            }
        )

    def _due_for_all(self, max_ages: Mapping[str, float]) -> set[str]:
        """The checks that are still due after loading what other functions have cached."""
        if self._due(max_ages) and self._cache:
            self._load(self._cache)
        return self._due(max_ages)

    def _due(self, max_ages: Mapping[str, float]) -> set[str]:
        now = self._now()

        def is_due(reading: _Reading | None, max_age: float) -> bool:
            if reading is None:
                return True
            # This clock may be a little behind the writer's, which must not give a negative age.
            return max(0, now - reading.at) >= (
                min(max_age, RETRY_FAILED_SECONDS) if reading.failure else max_age
            )

        return {check for check, max_age in max_ages.items() if is_due(self._readings.get(check), max_age)}

    def _load(self, cache: FactsCache) -> None:
        with suppress(CallFailed, ValidationError):
            stored = _Stored.model_validate_json(cache.load_facts() or "")
            if stored.key == self._key:
                theirs = {check: one for check, one in stored.readings.items() if check in self._readers}
                self._facts(theirs)  # a damaged cache is found here, and not by a job
                for check, reading in theirs.items():
                    if check not in self._readings or reading.at > self._readings[check].at:
                        self._readings[check] = reading

    def _save(self) -> None:
        if self._cache:
            with suppress(CallFailed):
                self._cache.save_facts(_Stored(key=self._key, readings=self._readings).model_dump_json())

    def _read(self, checks: set[str]) -> None:
        started = self._now()
        pool = ThreadPoolExecutor(len(checks))
        futures = {check: pool.submit(self._readers[check]) for check in sorted(checks)}
        answered, _ = wait(futures.values(), self._timeout)
        pool.shutdown(wait=False)
        for check, future in futures.items():
            # No error is raised from here, because a job can be placed without any one check.
            error = future.exception() if future in answered else f"no answer in {self._timeout:g} seconds"
            self._readings[check] = (
                self._failed(check, str(error), started)
                if error
                else _Reading(at=started, value=future.result())
            )

    def _failed(self, check: str, error: str, at: float) -> _Reading:
        # An old price is still the best estimate. An old quota or offering could turn a job away.
        earlier = self._readings[check].value if check in _FALLBACKS and check in self._readings else None
        fallback = " Earlier prices are used instead." if earlier else _FALLBACKS.get(check, "")
        return _Reading(at=at, value=earlier, failure=not_read(_SUBJECTS[check], error) + fallback)


def not_read(subject: str, error: str) -> str:
    return f"{subject} could not be read: {error[:400].rstrip('.')}."
