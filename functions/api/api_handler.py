"""Answers the HTTP API. API Gateway has checked the caller's signature and permission already."""

import gpubatch.cold_start  # noqa: F401

# isort: split
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

import api_submit  # noqa: F401 (adds its route)
from api_http import app, refuse_unknown_query
from api_problems import explain, no_route
from gpubatch.telemetry import instrumented

app.use([refuse_unknown_query])
app.exception_handler(Exception)(explain)
app.not_found(no_route)


def add_other_routes() -> None:
    """Most cold starts are for `POST /jobs`, which does not wait for these."""
    import api_jobs  # noqa: F401
    import api_stack  # noqa: F401
    import api_workloads  # noqa: F401


@instrumented
def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    method = event["requestContext"]["http"]["method"]
    if (method, event["rawPath"]) != ("POST", "/jobs"):
        add_other_routes()
    if method == "GET":  # `?status=&cursor=` asks for no filter
        query = event.get("queryStringParameters") or {}
        event = {**event, "queryStringParameters": {name: value for name, value in query.items() if value}}
    return app.resolve(event, context)
