"""Answers the HTTP API. API Gateway has already checked the caller's signature and permission.

To add a route, add a function to the `api_*.py` file for its subject, and run `make generate`.
"""

import gpubatch.cold_start  # noqa: F401

# isort: split
from http import HTTPStatus
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from aws_lambda_powertools.utilities.typing import LambdaContext

import api_batches
import api_jobs
import api_stack
import api_submit
import api_workloads
from api_openapi import document, refuse_unknown_query
from api_problems import Answer, no_route, to_problem
from api_requests import normalised, read_json
from gpubatch.telemetry import instrumented

app = APIGatewayHttpResolver(
    enable_validation=True,
    json_body_deserializer=read_json,
    response_validation_error_http_code=HTTPStatus.INTERNAL_SERVER_ERROR,
)
for routes in (api_submit, api_jobs, api_workloads, api_batches, api_stack):
    app.include_router(routes.router)
app.use([refuse_unknown_query])
app.not_found(no_route)


@app.exception_handler(Exception)  # type: ignore[untyped-decorator]
def handle_error(error: Exception) -> Answer:
    return to_problem(error, app.lambda_context.aws_request_id)


@app.get("/openapi.json", summary="This document", operation_id="get_openapi")
def get_openapi() -> dict[str, Any]:
    return document(app)


@instrumented
def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    return app.resolve(normalised(event), context)
