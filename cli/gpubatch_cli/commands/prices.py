"""`gpus` and `cost`."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

from typer import Option

from gpubatch.aws.account import AwsAccount
from gpubatch.client.job import read_as
from gpubatch.domain.placement.gpu_listing import GpuListing
from gpubatch.services.placement.placer import survey_region
from gpubatch_cli.errors import UsageError
from gpubatch_cli.options import Json, PipelineId, Target
from gpubatch_cli.output import show_json, working
from gpubatch_cli.pipelines import pipeline_cost
from gpubatch_cli.selection import for_each
from gpubatch_cli.views.prices import show_costs, show_gpus, show_regions


class Breakdown(StrEnum):
    WORKLOAD = "workload"
    OWNER = "owner"
    PERSON = "person"
    DAY = "day"


def gpus(
    target: Target,
    regions: Annotated[
        str | None,
        Option(metavar="R1,R2", help="Compare these Regions, with your own credentials and no stack."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show each GPU model's price, zones and quota, and whether a job could start on it now.

    Examples:
        gpubatch gpus
        gpubatch gpus --regions us-east-1,us-west-2,eu-central-1
    """
    if regions is None:
        client = target.client()
        with working("Reading prices and quotas"):
            answer = client.gpus()
        if as_json:
            show_json(answer)
        else:
            show_gpus(read_as(GpuListing, answer))
        return
    names = list(dict.fromkeys(regions.replace(",", " ").split()))
    if not names:
        raise UsageError("--regions names no Region.", "Write it like --regions us-east-1,us-west-2.")
    accounts = [replace(target, region=name).aws() for name in names]
    with working("Reading prices and quotas"), ThreadPoolExecutor(8) as pool:
        listings = list(
            pool.map(
                lambda aws: survey_region(AwsAccount(aws, timeouts="default"), str(aws.region), time.time()),
                accounts,
            )
        )
    if as_json:
        show_json({"regions": [listing.model_dump(mode="json") for listing in listings]})
    else:
        show_regions(listings)


def cost(
    target: Target,
    month: Annotated[
        str | None, Option(metavar="YYYY-MM", help="The month, in UTC; by default this one.")
    ] = None,
    months: Annotated[
        int | None,
        Option(min=1, max=36, metavar="N", help="How many months to total, up to that one; by default 3."),
    ] = None,
    by: Annotated[
        Breakdown | None,
        Option(metavar="KIND", help="workload, owner, person or day; by default the first two."),
    ] = None,
    pipeline: PipelineId = None,
    as_json: Json = False,
) -> None:
    """Show what jobs cost by workload, owner, person and month, and what Spot saved. These are estimates.

    Examples:
        gpubatch cost
        gpubatch cost --month 2026-11 --by person
        gpubatch cost --months 12 --json
        gpubatch cost --pipeline 3f9a
    """
    if pipeline is not None:
        if month or months or by:
            raise UsageError("--pipeline adds up one pipeline.", "Leave out --month, --months and --by.")
        pipeline_cost(target, pipeline, as_json=as_json)
        return
    month = month or f"{datetime.now(UTC):%Y-%m}"
    if not (found := re.fullmatch(r"(2\d\d\d)-(0?[1-9]|1[0-2])", month)):
        raise UsageError(f"{month} is not a month.", "Write it like 2026-11.")
    last = int(found[1]) * 12 + int(found[2]) - 1
    one_answer = as_json and months is None
    names = [
        f"{index // 12}-{index % 12 + 1:02}"
        for index in range(last, last - (1 if one_answer else months or 3), -1)
    ]
    answers = for_each("Adding up", names, target.client().costs)
    if as_json:
        show_json(answers[0] if one_answer else {"months": answers})
    else:
        show_costs(answers, [by] if by else ["workload", "owner"])
