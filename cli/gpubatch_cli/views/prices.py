"""GPUs on offer, and money spent."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gpubatch.domain.base.wording import counted
from gpubatch.domain.hardware.catalogue import GPU_MODELS
from gpubatch.domain.placement.gpu_listing import GpuListing, GpuOffer, QuotaState
from gpubatch_cli.output import Piece, say, show, show_table, warn
from gpubatch_cli.views import words
from gpubatch_cli.views.diagnosis import show_fix

_VERDICTS: dict[bool | None, Piece] = {
    True: ("yes", "green"),
    False: ("no", "red"),
    None: ("unknown", "yellow"),
}
_COLUMNS = ["MEMORY", "CC", "SMALLEST HOST", "SPOT", "ON-DEMAND", "ZONES", "QUOTA", "CAN START"]
_RIGHT = ("MEMORY", "CC", "SPOT", "ON-DEMAND", "ZONES", "QUOTA")


def show_gpus(listing: GpuListing) -> None:
    show_table(["GPU", *_COLUMNS], [[offer.model, *_cells(offer)] for offer in listing.gpus], right=_RIGHT)
    off = [offer for offer in listing.gpus if not offer.enabled and offer.zones != []]
    blocked: dict[tuple[str, str], list[str]] = {}
    for offer in listing.gpus:
        if not offer.can_start and offer not in off:
            blocked.setdefault((offer.why, offer.fix), []).append(offer.model)
    if off:  # Their fixes differ only in the model's name, so one stands for all.
        blocked[off[0].why, off[0].fix] = [offer.model for offer in off]
    for (why, fix), models in blocked.items():
        show((f"\n{', '.join(models)}: ", "bold"), why)
        show_fix(fix)
    others = {offer.model for offer in off[1:]}
    if switches := [model.switch for model in GPU_MODELS if model.name in others]:
        show(f"The parameters for the others: {', '.join(switches)}.")
    _footnotes([listing])


def show_regions(listings: Sequence[GpuListing]) -> None:
    """Each model's Regions together, the cheapest first."""
    rows = []
    for offers in zip(*(listing.gpus for listing in listings), strict=True):
        placed = zip(offers, (listing.region for listing in listings), strict=True)
        for offer, region in sorted(placed, key=lambda pair: _cheapest(pair[0])):
            rows.append([offer.model, region, *_cells(offer)])
    show_table(["GPU", "REGION", *_COLUMNS], rows, right=_RIGHT)
    _footnotes(listings)


def _cheapest(offer: GpuOffer) -> tuple[bool, float]:
    return offer.zones == [], offer.spot_usd or offer.on_demand_usd


def _cells(offer: GpuOffer) -> list[Piece]:
    offered = offer.zones != []
    listed = "*" if offered and offer.price_source != "pricing-api" else ""
    return [
        f"{offer.memory_gb} GB",
        str(offer.compute_capability or "?"),
        offer.instance_type + (f" ({offer.gpu_count})" if offer.gpu_count > 1 else ""),
        words.price(offer.spot_usd if offered else None),
        listed + words.price(offer.on_demand_usd if offered else None),
        "?" if offer.zones is None else str(len(offer.zones)),
        f"{_free(offer.spot_quota)} / {_free(offer.on_demand_quota)}",
        _VERDICTS[offer.can_start],
    ]


def _free(quota: QuotaState) -> str:
    return "?" if quota.vcpus is None else str(max(0, quota.vcpus - (quota.in_use or 0)))


def _footnotes(listings: Sequence[GpuListing]) -> None:
    where = f" in {listings[0].region}" if len(listings) == 1 else ""
    say((f"\nPrices are for one host for an hour{where}. QUOTA is the free vCPUs, Spot / On-Demand.", "dim"))
    say(("CC is the compute capability; bfloat16 needs 8.0.", "dim"))
    offers = [offer for listing in listings for offer in listing.gpus if offer.zones != []]
    if any(offer.price_source != "pricing-api" for offer in offers):
        say(("* From a dated list for us-east-1, since the Pricing API gave none.", "dim"))
    for listing in listings:
        for check in listing.not_checked:
            warn(f"Not checked in {listing.region}: {check}")


def show_costs(months: Sequence[Mapping[str, Any]], breakdowns: Sequence[str]) -> None:
    """The first month in detail, then the totals of all."""
    latest = months[0]
    spent, saved = words.dollars(latest["spent_usd"]), words.dollars(latest["saved_usd"])
    show(
        (f"{latest['month']}: ", "bold"),
        f"{spent} on {counted(latest['jobs'], 'job')}. Spot saved {saved}.",
    )
    if budget := latest["budget"]:
        used, held, limit = (
            words.dollars(budget[name]) for name in ("spent_usd", "reserved_usd", "limit_usd")
        )
        show(f"Of the budget of {limit}, {used} is spent and {held} is reserved for live jobs.")
    for name in breakdowns:
        if f"by_{name}" not in latest:
            say(f"This stack's release does not add costs up by {name}. Upgrade it: gpubatch deploy")
        _spending(name.upper(), latest.get(f"by_{name}", []))
    if len(months) > 1:
        _spending("MONTH", [{**one, "name": one["month"]} for one in months])
    say(
        (
            "\nEstimates, from hosts' prices and jobs' running time. Your AWS bill has the real figures.",
            "dim",
        )
    )


def _spending(title: str, entries: Iterable[Mapping[str, Any]]) -> None:
    rows = [
        [one["name"], f"{one['jobs']:,}", words.dollars(one["spent_usd"]), words.dollars(one["saved_usd"])]
        for one in entries
    ]
    if rows:
        show()
        show_table([title, "JOBS", "SPENT", "SPOT SAVED"], rows, right=("JOBS", "SPENT", "SPOT SAVED"))
