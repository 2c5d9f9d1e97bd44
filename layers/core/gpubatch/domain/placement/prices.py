"""What an hour of a host costs, from the best source at hand."""

import math
from typing import Literal, NamedTuple

from gpubatch.domain.hardware.catalogue import LIST_PRICES_REGION, InstanceType
from gpubatch.domain.hardware.resources import Market
from gpubatch.domain.placement.account import AccountFacts

# `on-demand-ceiling`: the Spot price is unknown, and is counted at the most that it can be.
PriceSource = Literal["pricing-api", "spot-history", "list", "on-demand-ceiling"]


class Price(NamedTuple):
    usd: float
    source: PriceSource
    over_cap: bool = False  # above SpotMaxPricePercent in every zone


def price_of(host: InstanceType, market: Market, facts: AccountFacts) -> Price:
    live = facts.on_demand_usd.get(host.name)
    on_demand = Price(live, "pricing-api") if live else Price(host.list_usd, "list")
    if market is Market.ON_DEMAND:
        return on_demand
    by_zone = [usd for zone, usd in facts.spot_usd.get(host.name, {}).items() if facts.can_use(zone)]
    if not by_zone:
        return Price(on_demand.usd, "on-demand-ceiling")
    # A cap worked out from another Region's list price would be a guess.
    if facts.spot_max_price_percent < 100 and (live or facts.region == LIST_PRICES_REGION):
        cap = round(on_demand.usd * facts.spot_max_price_percent / 100, 6)
        if min(by_zone) > cap:
            return Price(min(by_zone), "spot-history", over_cap=True)
        by_zone = [usd for usd in by_zone if usd <= cap]
    # Batch picks a zone for its spare capacity as much as for its price, so the mean is the fair estimate.
    return Price(round(sum(by_zone) / len(by_zone), 6), "spot-history")


def format_hourly(usd: float) -> str:
    return f"${usd:.3f} an hour" if usd < 10 else f"${usd:.2f} an hour"


def most_usd(hourly_usd: float, timeout_seconds: int, attempts: int) -> float:
    """The cost if every attempt runs until its timeout."""
    return round(hourly_usd * timeout_seconds / 3600 * attempts, 6)


def cents_above(usd: float) -> str:
    """Rounded up to a whole cent, so that a limit which is set to it allows the amount."""
    return f"{math.ceil(usd * 100) / 100:.2f}"
