"""Turns every error into an RFC 9457 answer."""

import json
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.event_handler.openapi.exceptions import RequestValidationError

from api_requests import BadBody, not_json
from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.errors import CallFailed, Conflict, FieldError, Invalid, NotFound, Refused
from gpubatch.domain.base.model import Value
from gpubatch.domain.base.validation import plain_message
from gpubatch.telemetry import logger

PROBLEM_JSON = "application/problem+json"

Answer = Response[str]


class WrongField(Value):
    field: str
    message: str


class Problem(Value):
    type: str
    title: str
    status: int
    detail: str
    errors: list[WrongField]
    cause: Cause | None = None
    diagnosis: Diagnosis | None = None


def problem(status: HTTPStatus, detail: str, errors: Iterable[FieldError] = (), **more: Any) -> Answer:
    content = {
        "type": "about:blank",
        "title": status.phrase,
        "status": status.value,
        "detail": detail,
        "errors": [error._asdict() for error in errors],
        **more,
    }
    headers: dict[str, Any] = {"Retry-After": "1"} if status is HTTPStatus.SERVICE_UNAVAILABLE else {}
    return Response(status.value, PROBLEM_JSON, json.dumps(content), headers)


def to_problem(error: Exception, request_id: str) -> Answer:
    match error:
        case Invalid():
            return problem(HTTPStatus.UNPROCESSABLE_ENTITY, str(error), error.errors)
        case RequestValidationError() if _lacks_body(error):
            return to_problem(not_json("it is empty"), request_id)
        case RequestValidationError():
            faults = (FieldError(str(one["loc"][-1]), plain_message(one)) for one in error.errors())
            return to_problem(Invalid(faults), request_id)
        case Refused():
            why = error.diagnosis
            return problem(
                HTTPStatus.UNPROCESSABLE_ENTITY, why.summary, cause=why.cause, diagnosis=why.model_dump()
            )
        case BadBody():
            return problem(error.status, str(error))
        case NotFound():
            return problem(HTTPStatus.NOT_FOUND, str(error))
        case Conflict():
            return problem(HTTPStatus.CONFLICT, str(error))
        case CallFailed():
            logger.error("A call to AWS failed", error=str(error))
            if error.transient:
                again = "Send the same request again; with the same Idempotency-Key it makes no second job."
                return problem(
                    HTTPStatus.SERVICE_UNAVAILABLE, f"AWS is busy ({error.action}: {error.code}). {again}"
                )
            return problem(HTTPStatus.BAD_GATEWAY, f"AWS refused a call that the service made. {error}")
    logger.error("The request failed", exc_info=error)
    return problem(
        HTTPStatus.INTERNAL_SERVER_ERROR, f"gpubatch has a fault. Its log has it under {request_id}."
    )


def _lacks_body(error: RequestValidationError) -> bool:
    return any(one["type"] == "missing" and tuple(one["loc"]) == ("body",) for one in error.errors())


def no_route(_: Exception) -> Answer:
    return problem(HTTPStatus.NOT_FOUND, "There is nothing at this path. GET /openapi.json lists the routes.")
