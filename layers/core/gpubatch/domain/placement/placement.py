"""Chooses the cheapest host that can really start a job."""

from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.errors import Refused
from gpubatch.domain.base.model import Stored, Value
from gpubatch.domain.hardware.catalogue import CPU_POOL, INSTANCE_TYPES, MODELS
from gpubatch.domain.hardware.quotas import QUOTAS
from gpubatch.domain.hardware.resources import Market, OpenMarket
from gpubatch.domain.placement.account import OFFERED, SPOT_PRICES, AccountFacts
from gpubatch.domain.placement.optional_sizes import best_after_a_switch
from gpubatch.domain.placement.options import Need, Option, options_for, over_max_vcpus
from gpubatch.domain.placement.prices import format_hourly, price_of
from gpubatch.domain.placement.refusals import explain_refusal

USUAL_LIMIT_FACTOR = 2  # a job that names no model must not end up on an H100 because T4s ran out


class Placement(Stored):
    """Where a job runs. Batch picks the size within the pool, so the host and its price are estimates."""

    gpu: str | None
    count: int
    instance_type: str
    market: OpenMarket  # never spot-first
    vcpus: int  # what to ask Batch for the main container
    memory_mib: int
    hourly_usd: float
    on_demand_usd: float
    price_source: str  # a `prices.PriceSource`

    @property
    def pool(self) -> str:
        return self.gpu.lower() if self.gpu else CPU_POOL

    @property
    def key(self) -> str:
        """A short name for the place, for items that don't store the whole placement."""
        return f"{self.instance_type}/{self.market}"

    @property
    def label(self) -> str:
        """`A10G Spot`, for people."""
        return f"{self.gpu or 'CPU'} {self.market.label}"


class PassedOver(Value):
    gpu: str | None
    instance_type: str
    market: OpenMarket
    hourly_usd: float
    reason: str


class Choice(Value):
    places: list[Placement]  # the best host of each model and market: Spot, then On-Demand, cheapest first
    usual_limit_usd: float | None = None  # what a move may cost an hour, with no `max_hourly_usd`
    passed_over: list[PassedOver] = []
    not_checked: list[str] = []
    warnings: list[str] = []
    highest_hourly_usd: (
        float  # of the first place and the fallback. A move to any other reserves its own price
    )

    @property
    def placement(self) -> Placement:
        return self.places[0]

    @property
    def fallback(self) -> Placement | None:
        return fallback_among(self.places)


def fallback_among(places: list[Placement]) -> Placement | None:
    """The first On-Demand place, of a list that starts on Spot."""
    if not places or places[0].market is not Market.SPOT:
        return None
    return next((place for place in places if place.market is Market.ON_DEMAND), None)


class QuotaTooLow(Refused):
    """Only the quota stands in the way. `choice` is where the job would run once it is raised."""

    def __init__(self, diagnosis: Diagnosis, choice: Choice) -> None:
        super().__init__(diagnosis)
        self.choice = choice


def place(need: Need, facts: AccountFacts) -> Choice:
    options = options_for(need, facts)
    best, fallback = _best(need, options, facts)
    if best is None:
        diagnosis = explain_refusal(need, options, facts)
        if diagnosis.cause is Cause.QUOTA_TOO_LOW:
            raise QuotaTooLow(diagnosis, place(need, facts.but(quotas={})))
        raise Refused(diagnosis)
    placement = _placement(best, need, options, facts)
    highest = best.price.usd
    if need.market is Market.SPOT_FIRST:
        highest = max(highest, fallback.price.usd if fallback else placement.on_demand_usd)
    return Choice(
        places=[placement, *(_placement(one, need, options, facts) for one in _next_best(best, options))],
        usual_limit_usd=None if need.gpu.models else USUAL_LIMIT_FACTOR * placement.on_demand_usd,
        passed_over=_passed_over(best, options),
        not_checked=facts.not_checked,
        warnings=_warnings(need, best, fallback, facts),
        highest_hourly_usd=highest,
    )


def limiting_checks(need: Need, facts: AccountFacts) -> set[str]:
    """The checks that kept this job from a better host, or from any: those that must not be out of date."""
    if over_max_vcpus(need, facts):
        return set()
    options = [option for option in options_for(need, facts) if option.suits]
    best, fallback = _best(need, options, facts)
    checks = {OFFERED} if options and not any(option.offered for option in options) else set()
    for option in options:
        rival = fallback if best and (best.market, option.market) == (Market.SPOT, Market.ON_DEMAND) else best
        if rival and not rival.price.over_cap and option.rank[1:] >= rival.rank[1:]:
            continue
        if option.short_quota:
            checks.add(QUOTAS[option.host.quota_class][option.market].code)
        elif not option.offered:
            checks.add(OFFERED)
        elif option.price.over_cap:
            checks.add(SPOT_PRICES)
    return checks


def _best(need: Need, options: list[Option], facts: AccountFacts) -> tuple[Option | None, Option | None]:
    """The choice, and its fallback."""
    able = [] if over_max_vcpus(need, facts) else [option for option in options if option.can_start]
    if not able:
        return None, None
    on_demand = next((option for option in able if option.market is Market.ON_DEMAND), None)
    return able[0], on_demand if able[0].market is Market.SPOT else None


def _next_best(best: Option, options: list[Option]) -> list[Option]:
    """The best of each other model and market. A job that goes straight to On-Demand has no Spot places."""
    first = {(best.host.gpu, best.market): best}
    for option in options:
        if option.can_start and not option.price.over_cap and best.market in (Market.SPOT, option.market):
            first.setdefault((option.host.gpu, option.market), option)
    return sorted(first.values(), key=lambda option: option.market is Market.ON_DEMAND)[1:]


def _placement(chosen: Option, need: Need, options: list[Option], facts: AccountFacts) -> Placement:
    host = chosen.host
    # A larger host may be the cheapest on Spot today. The job still asks for its share of the usual one:
    # that leaves Batch more sizes to choose from, and the job as large tomorrow as it is today.
    pool = (
        option.host for option in options if option.host.gpu == host.gpu and option.suits and option.offered
    )
    # An optional size that is off is not counted on, but Batch may find it in its family. So leave room for it.
    optional = MODELS[host.gpu].optional if host.gpu else None
    possible = (
        [INSTANCE_TYPES[optional.name]] if optional and not need.misfit(INSTANCE_TYPES[optional.name]) else []
    )
    usual = min([*pool, *possible], key=lambda host: host.list_usd)
    vcpus, memory_mib = map(min, need.share_of(host), need.share_of(usual))
    if facts.max_vcpus is not None:
        vcpus = min(vcpus, facts.max_vcpus - need.reserved_vcpus)
    return Placement(
        gpu=host.gpu,
        count=need.gpu.count,
        instance_type=host.name,
        market=chosen.market,
        vcpus=vcpus,
        memory_mib=memory_mib,
        hourly_usd=chosen.price.usd,
        on_demand_usd=price_of(host, Market.ON_DEMAND, facts).usd,
        price_source=chosen.price.source,
    )


def _passed_over(best: Option, options: list[Option]) -> list[PassedOver]:
    """The best of each other model and market, and the next size down from the choice."""
    groups: dict[tuple[str | None, Market], list[Option]] = {}
    for option in options:
        if option.enabled or not MODELS[str(option.host.gpu)].opt_in:
            groups.setdefault((option.host.gpu, option.market), []).append(option)
    cheaper = [option for option in groups.pop((best.host.gpu, best.market)) if option.rank < best.rank]
    shown = cheaper[-1:] + [
        min(group, key=lambda one: (bool(one.misfit), not one.offered, bool(one.short_quota), one.rank))
        for group in groups.values()
    ]
    return [
        PassedOver(
            gpu=option.host.gpu,
            instance_type=option.host.name,
            market=option.market,
            hourly_usd=option.price.usd,
            reason=option.obstacle
            or ("it costs more" if option.price.usd > best.price.usd else "it is no cheaper"),
        )
        for option in sorted(shown, key=lambda option: option.price.usd)
    ]


def _warnings(need: Need, best: Option, fallback: Option | None, facts: AccountFacts) -> list[str]:
    warnings = []
    if best.price.over_cap:
        warnings.append(
            f"The Spot price of {best.host.name}, {format_hourly(best.price.usd)}, is above the"
            f" {facts.spot_max_price_percent}% of On-Demand that SpotMaxPricePercent allows,"
            " so the job will wait until it falls."
        )
    if need.market is Market.SPOT_FIRST and best.market is Market.SPOT and not fallback:
        warnings.append("The On-Demand quota is too low for this job, so it cannot fall back from Spot.")
    switched = best_after_a_switch(need, facts) if best.host.gpus > need.gpu.count else None
    if switched and switched.option.price.usd < best.price.usd / 2:
        warnings.append(f"This job pays for all {best.host.gpus} GPUs of {best.host.name}. {switched.advice}")
    return warnings
