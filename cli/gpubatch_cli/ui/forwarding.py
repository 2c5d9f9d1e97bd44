"""Passes the page's calls on to the API, signed, and turns each failure into a sentence."""

import json
import re
from collections.abc import Callable

from werkzeug import Request, Response
from werkzeug.exceptions import ClientDisconnected

from gpubatch.client.api import Api
from gpubatch.client.errors import ApiError, MaybeSubmitted, SetupError
from gpubatch.domain.base.errors import Conflict, GpubatchError, Invalid, NotFound
from gpubatch.domain.workload.request import MAX_BODY_BYTES

# What the page needs and no more: it can't change a workload, even with a publisher's credentials.
_ROUTES = {
    "GET": re.compile(
        r"stack|gpus|costs|workloads(/[^/]+/waiting)?|jobs|jobs/[^/]+(/logs|/outputs|/metrics)?|groups/[^/]+"
    ),
    "POST": re.compile(r"jobs|jobs/[^/]+/(cancel|retry)"),
}


def problem(status: int, detail: str, fix: str = "") -> Response:
    return _json({"detail": detail, "fix": fix}, status)


def forward(api: Api, request: Request) -> Response:
    route, allowed = request.path.removeprefix("/api/"), _ROUTES.get(request.method)
    if not (allowed and allowed.fullmatch(route)):
        return problem(404, "The page does not use this route.")
    key, query = request.headers.get("Idempotency-Key"), request.args.to_dict(flat=False)
    path = route.split("/")
    return answer(
        lambda: api.call(request.method, *path, query=query, body=body_of(request), idempotency_key=key)
    )


def body_of(request: Request, limit: int = MAX_BODY_BYTES) -> object:
    content = request.stream.read(limit + 1)
    if len(content) > limit:
        fix = "Give large data, or very many files, as an input in S3."
        raise ApiError(413, {"detail": f"The request is over {limit // 1024:,} KB.", "fix": fix})
    try:
        return json.loads(content) if content else None
    except (ValueError, RecursionError):
        raise ApiError(400, {"detail": "The request is not JSON."}) from None


def answer(work: Callable[[], object]) -> Response:
    try:
        return _json(work())
    except ClientDisconnected:  # as when an upload is cancelled; werkzeug would print a traceback
        return problem(400, "The request was cut short.")
    except MaybeSubmitted as error:
        return _json({"detail": error.message, "maybe_submitted": True}, 502)
    except ApiError as error:
        return _json({**error.problem, "detail": str(error)}, error.status)
    except Invalid as error:
        return _json({"detail": str(error), "errors": [one._asdict() for one in error.errors]}, 422)
    except (NotFound, Conflict) as error:
        return problem(404 if isinstance(error, NotFound) else 409, str(error))
    except SetupError as error:
        return problem(502, error.message, error.fix)
    except GpubatchError as error:
        return problem(502, str(error))


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, mimetype="application/json")
