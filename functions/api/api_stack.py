"""The routes about the stack as a whole."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query
from aws_lambda_powertools.event_handler.router import APIGatewayHttpRouter

from gpubatch.domain.job.money import Costs, Month
from gpubatch.domain.placement.gpu_listing import GpuListing
from gpubatch.domain.stack import StackFacts
from gpubatch.domain.workload.secrets import SecretList
from gpubatch.services.queries.costs import costs
from gpubatch.services.queries.secrets import list_secrets
from gpubatch.wiring import wired

router = APIGatewayHttpRouter()


@router.get("/stack", summary="Describe the stack", operation_id="get_stack")
def get_stack() -> StackFacts:
    return StackFacts(**wired().stack.model_dump(include=set(StackFacts.model_fields)))


@router.get("/gpus", summary="List GPU models, with prices, zones and quotas", operation_id="get_gpus")
def get_gpus() -> GpuListing:
    return wired().placer.gpus()


@router.get("/secrets", summary="List the stack's secrets, without their values", operation_id="list_secrets")
def get_secrets() -> SecretList:
    return list_secrets(wired())


@router.get("/costs", summary="Estimate a month's spending", operation_id="get_costs")
def get_costs(month: Annotated[Month | None, Query(description="YYYY-MM, in UTC.")] = None) -> Costs:
    return costs(wired(), month)
