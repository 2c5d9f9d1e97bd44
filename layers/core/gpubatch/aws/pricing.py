"""On-Demand prices, from the Price List API."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gpubatch.aws.clients import Aws, Timeouts, calling
from gpubatch.domain.base.errors import CallFailed

if TYPE_CHECKING:
    from mypy_boto3_pricing import PricingClient
    from mypy_boto3_pricing.type_defs import FilterTypeDef

_ACTION = "pricing:GetProducts"
# The API answers for every commercial Region, from three of them.
_SERVED_FROM = {
    "eu": "eu-central-1",
    "il": "eu-central-1",
    "af": "eu-central-1",
    "me": "ap-south-1",
    "ap": "ap-south-1",
}
_MAX_FILTER_CHARACTERS = 1024
# These leave out a type's other products, such as SQL Server, reservations and Capacity Blocks.
_PLAIN_LINUX = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}


def read_on_demand_prices(aws: Aws, instance_types: Sequence[str], timeouts: Timeouts) -> dict[str, float]:
    """Dollars an hour, for those of the types that the Region sells."""
    region = aws.region or ""
    if not aws.is_commercial:
        raise CallFailed(
            _ACTION, "NotAvailable", f"There are no prices in dollars to be read from {region}.", 400
        )
    endpoint = _SERVED_FROM.get(region.partition("-")[0], "us-east-1")
    client: PricingClient = aws.client("pricing", region=endpoint, timeouts=timeouts)
    filters: list[FilterTypeDef] = [
        {"Type": "TERM_MATCH", "Field": field, "Value": value}
        for field, value in {"regionCode": region, **_PLAIN_LINUX}.items()
    ]
    prices: dict[str, float] = {}
    with calling(_ACTION):
        for names in _comma_lists(instance_types):
            for page in client.get_paginator("get_products").paginate(
                ServiceCode="AmazonEC2",
                Filters=[*filters, {"Type": "ANY_OF", "Field": "instanceType", "Value": names}],
            ):
                for item in map(json.loads, page["PriceList"]):
                    if usd := _hourly_usd(item):
                        prices[item["product"]["attributes"]["instanceType"]] = usd
    return prices


def _comma_lists(names: Sequence[str]) -> list[str]:
    lines = textwrap.wrap(" ".join(names), _MAX_FILTER_CHARACTERS, break_on_hyphens=False)
    return [line.replace(" ", ",") for line in lines]


def _hourly_usd(item: dict[str, Any]) -> float:
    """Zero for a product that is listed and not sold by the hour."""
    return max(
        (
            float(dimension["pricePerUnit"].get("USD", 0))
            for term in item.get("terms", {}).get("OnDemand", {}).values()
            for dimension in term["priceDimensions"].values()
            if dimension.get("unit") == "Hrs"
        ),
        default=0,
    )
