"""One call to the HTTP API: signed, retried, and with its error typed."""

import json
import math
import os
import random
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode, urlsplit
from uuid import uuid4

from gpubatch.aws.signing import Answer, SignedApi, caller_arn, may_have_arrived
from gpubatch.client.errors import (
    BUSY_STATUSES,
    ApiError,
    MaybeSubmitted,
    MaybeSubmittedApiError,
    SetupError,
    Unreachable,
    error_for,
    without_fix,
)
from gpubatch.client.outages import MAX_OUTAGE_SECONDS, Outages
from gpubatch.client.settings import explain, find_stack, open_account, stack_name
from gpubatch.domain.base.errors import CallFailed, GpubatchError, Invalid
from gpubatch.domain.base.validation import check_plain_json

_ATTEMPTS_WHEN_BUSY, _ATTEMPTS_WHEN_UNREACHABLE = 8, 3
_SLOW_SECONDS = 30
_SHORTEST_TIMEOUT = 5  # Even at its deadline, a call leaves a cold function the time to answer.


@dataclass
class _Request:
    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes | None
    deadline: float
    route: str  # for messages, such as `POST /jobs`
    job_key: str | None  # its idempotency key, if it can make a job
    tries: int = 0
    may_have_worked: bool = False  # A try may have been carried out, though no answer said so.

    def is_spent(self, most_tries: int) -> bool:
        return self.tries >= most_tries or time.monotonic() >= self.deadline


class Api:
    """Every route is safe to repeat: those that create a job are given an idempotency key."""

    def __init__(
        self,
        url: str | None,
        stack: str | None,
        region: str | None,
        profile: str | None,
        max_outage: float = MAX_OUTAGE_SECONDS,
    ) -> None:
        url = url or os.environ.get("GPUBATCH_API_URL")
        if url and not re.match(r"https?://[^/\s]+\S*$", url):
            raise SetupError(
                f"{url!r} is not the URL of an API.", "Set GPUBATCH_API_URL to the stack's ApiUrl."
            )
        # A signature for any Region but the API's own is refused.
        named = re.search(r"\.execute-api\.([a-z0-9-]+)\.", urlsplit(url or "").netloc)
        self.aws = open_account(named[1] if named else region, profile)
        self.url = (url or find_stack(self.aws, stack_name(stack)).outputs["ApiUrl"]).rstrip("/")
        self._signed = SignedApi(self.aws, self.url)
        self.outages = Outages(max_outage)

    def call(
        self,
        method: str,
        *path: str,
        query: Mapping[str, object] | None = None,
        body: object = None,
        idempotency_key: str | None = None,
        deadline: float = math.inf,
    ) -> Any:
        """`path` is the segments, raw. Entries of `query` that are None are left out, and a list is repeated.

        `deadline`, in `time.monotonic()`'s terms, cuts the tries short.
        """
        return self._exchange(_request(method, path, query or {}, body, idempotency_key, deadline))[0]

    def create_job(
        self, *path: str, body: Mapping[str, object], idempotency_key: str | None, dry_run: bool = False
    ) -> tuple[dict[str, Any], bool]:
        """The job, and whether an earlier call with this key had made it. Fields that are None are left out."""
        given = {name: value for name, value in body.items() if value is not None}
        key = uuid4().hex if idempotency_key is None else idempotency_key
        request = _request("POST", path, {"dry_run": "true" if dry_run else None}, given, key)
        job, headers = self._exchange(request)
        # After a lost reply, the earlier request may be this call's own first try.
        return job, "Idempotent-Replayed" in headers and not request.may_have_worked

    def pages(self, *path: str) -> Iterator[dict[str, Any]]:
        """Each page of a listing, fetched when it is needed."""
        cursor = None
        while True:
            page = self.call("GET", *path, query={"cursor": cursor})
            yield page
            if not (cursor := page.get("cursor")):
                return

    def _exchange(self, request: _Request) -> tuple[Any, Mapping[str, str]]:
        """The answer's JSON, and its headers."""
        try:
            answer = self._send(request)
            if request.method == "DELETE" and request.tries > 1 and answer.status == 404:
                return None, answer.headers  # The try whose reply was lost had worked.
            return self._read(answer, request.route), answer.headers
        except GpubatchError as error:
            if request.job_key and request.may_have_worked:
                _raise_if_unconfirmed(error, request.job_key)
            raise

    def _send(self, request: _Request) -> Answer:
        while True:
            request.tries += 1
            started = time.monotonic()
            timeout = max(request.deadline - started, _SHORTEST_TIMEOUT)
            try:
                answer = self._signed.send(
                    request.method, request.target, request.headers, request.body, timeout
                )
            except CallFailed as error:
                request.may_have_worked |= may_have_arrived(error)
                # A read that has waited this long is reported, and not repeated in silence.
                slow = request.method == "GET" and time.monotonic() - started > _SLOW_SECONDS
                if slow or request.is_spent(_ATTEMPTS_WHEN_UNREACHABLE):
                    raise explain(error) from error
            else:
                request.may_have_worked |= answer.status >= 500
                if answer.status not in BUSY_STATUSES or request.is_spent(_ATTEMPTS_WHEN_BUSY):
                    return answer
            pause = min(0.1 * 2**request.tries, 6) * random.uniform(0.5, 1)
            time.sleep(max(0, min(pause, request.deadline - time.monotonic())))

    def _read(self, answer: Answer, route: str) -> Any:
        try:
            data = json.loads(answer.body or b"{}")
        except ValueError:
            data = None
        if not isinstance(data, dict):
            raise Unreachable(  # such as a proxy's error, or a hotel's sign-in page
                f"{self.url} answered with status {answer.status}, and not as gpubatch does.",
                "Check GPUBATCH_API_URL, and any proxy on the way.",
            )
        if answer.status < 300:
            return data
        if answer.status in (401, 403) and "title" not in data:
            raise self._why_forbidden(route)
        raise error_for(answer.status, data)

    def _why_forbidden(self, route: str) -> GpubatchError:
        """API Gateway says only "Forbidden", whether the keys or the policy are at fault."""
        try:
            caller = caller_arn(self.aws)
        except CallFailed as error:
            return explain(error)
        policy = "PublisherPolicy" if route.startswith(("PUT", "DELETE")) else "SubmitterPolicy"
        return SetupError(
            f"{caller} is not allowed to call {route} on this API, signing for {self.aws.region}.",
            f"Ask an administrator to attach the stack's {policy}, or check --profile and --region.",
        )


def _request(
    method: str,
    path: tuple[str, ...],
    query: Mapping[str, object],
    body: object,
    key: str | None,
    deadline: float = math.inf,
) -> _Request:
    check_plain_json(body)
    headers, content = {"Accept": "application/json"}, None
    if body is not None:
        headers["Content-Type"], content = "application/json", json.dumps(body, ensure_ascii=False).encode()
    if key is not None:
        if not (key.strip() and key.isascii() and key.isprintable()):
            raise Invalid.at("idempotency_key", "must be printable ASCII, since it travels in a header")
        headers["Idempotency-Key"] = key
    job_key = None if query.get("dry_run") else key
    return _Request(method, _target(path, query), headers, content, deadline, f"{method} /{path[0]}", job_key)


def _raise_if_unconfirmed(error: GpubatchError, key: str) -> None:
    """Only the function's own refusal settles it: for a job that exists, it would have given the job."""
    if not isinstance(error, ApiError):
        raise MaybeSubmitted(without_fix(error), key) from error
    if error.transient or error.status >= 500:
        raise MaybeSubmittedApiError(error, key) from error


def _target(path: tuple[str, ...], query: Mapping[str, object]) -> str:
    for segment in path:
        if not segment.strip(".") or "/" in segment:  # such a path would lead to another route
            raise error_for(404, {"detail": f"{segment!r} is not the name or id of anything."})
    given = {
        name: [str(one) for one in value] if isinstance(value, list) else str(value)
        for name, value in query.items()
        if value is not None
    }
    check_plain_json([*path, given])
    # SigV4 spells a space %20, never +, and botocore signs the query as it finds it.
    text = urlencode(given, doseq=True, quote_via=quote)
    return "".join(f"/{quote(segment, safe='')}" for segment in path) + (f"?{text}" if text else "")
