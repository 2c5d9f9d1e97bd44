"""The routes under /api/page, where the page gets what the command line's code works out."""

from collections.abc import Callable
from datetime import UTC, datetime
from itertools import zip_longest

from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException
from werkzeug.routing import Map, Rule

from gpubatch.client.api import Api
from gpubatch.domain.base.errors import Conflict
from gpubatch.domain.base.validation import parse
from gpubatch.domain.workload.cron import next_times
from gpubatch_cli.ui.forwarding import answer, body_of, problem
from gpubatch_cli.ui.typed_values import Json, TypedRequest, as_typed, read_request, with_texts
from gpubatch_cli.ui.uploads import MAX_LIST_BYTES, Chosen, Stage, Uploads
from gpubatch_cli.views.workloads import flattened

PREFIX = "/api/page/"
FIRINGS = 3
REVISIONS = 20
STATUS_WAIT_SECONDS = 0.3


class OwnRoutes:
    def __init__(self, api: Api, stage: Stage) -> None:
        self._api, self._stage = api, stage
        self._uploads = Uploads()
        self._declared: dict[tuple[str, int], Json] = {}  # the params of each revision, which never change
        routes: list[tuple[str, str, Callable[..., object]]] = [
            ("GET", "workloads", self._workloads),
            ("GET", "workloads/<name>/revisions", self._revisions),
            ("GET", "jobs/<name>", self._job),
            ("POST", "jobs", self._submit),
            ("POST", "uploads", self._begin_upload),
            ("PUT", "uploads/<name>/<int:number>", self._receive),
            ("POST", "uploads/<name>", self._finish_upload),
            ("DELETE", "uploads/<name>", lambda _, name: self._uploads.discard(name)),
        ]
        rules = [Rule(PREFIX + path, methods=[method], endpoint=run) for method, path, run in routes]
        self._routes = Map(rules).bind("")

    def answer(self, request: Request) -> Response:
        try:
            run, arguments = self._routes.match(request.path, request.method)
        except HTTPException:
            return problem(404, "The page does not use this route.")
        return answer(lambda: run(request, **arguments))

    def close(self) -> None:
        self._uploads.close()

    def _workloads(self, _: Request) -> Json:
        workloads = self._api.call("GET", "workloads")["workloads"]
        self._declared |= {(one["name"], one["revision"]): one["params"] for one in workloads}
        return {"workloads": [_for_the_page(one) for one in workloads]}

    def _revisions(self, _: Request, name: str) -> Json:
        page = self._api.call("GET", "workloads", name, "revisions", query={"limit": str(REVISIONS + 1)})
        found, more = page["revisions"], bool(page["cursor"])
        # While there are older ones, the last is there only to show what the one after it changed.
        pairs = zip_longest(found[:-1] if more else found, found[1:])
        revisions = [one | {"changes": earlier and _changes(earlier, one)} for one, earlier in pairs]
        return {"revisions": revisions, "more": more}

    def _job(self, _: Request, name: str) -> Json:
        job: Json = self._api.call("GET", "jobs", name)
        return job | {"params": {param: as_typed(value) for param, value in job["params"].items()}}

    def _submit(self, request: Request) -> object:
        typed = parse(TypedRequest, body_of(request))
        declared = self._declared.get((typed.workload, typed.revision))
        if declared is None:
            raise Conflict(f"The form is not for the current revision of {typed.workload}. Reload the page.")
        key, body = request.headers.get("Idempotency-Key"), read_request(typed, declared)
        return self._api.call("POST", "jobs", query=request.args, body=body, idempotency_key=key)

    def _begin_upload(self, request: Request) -> Json:
        return self._uploads.begin(parse(Chosen, body_of(request, MAX_LIST_BYTES)))

    def _receive(self, request: Request, name: str, number: int) -> None:
        self._uploads.find(name).receive(number, request.stream)

    def _finish_upload(self, _: Request, name: str) -> Json:
        """The page repeats this until the answer has a URI."""
        upload = self._uploads.find(name)
        upload.start_staging(self._stage)
        return upload.status(STATUS_WAIT_SECONDS)


def _for_the_page(workload: Json) -> Json:
    return workload | {
        "params": {name: with_texts(param) for name, param in workload["params"].items()},
        "triggers": [one | {"firings": _firings(one.get("schedule"))} for one in workload["triggers"]],
    }


def _firings(schedule: Json | None) -> list[Json] | None:
    """None for a rate, which counts from the schedule's creation: only Scheduler knows that time."""
    if not schedule or schedule["cron"].lower().startswith("rate"):
        return None
    times = next_times(schedule["cron"], schedule["timezone"], datetime.now(UTC), FIRINGS)
    return [{"at": when.isoformat(), "text": f"{when:%a %Y-%m-%d %H:%M %Z}"} for when in times]


def _changes(before: Json, after: Json) -> list[Json]:
    old, new = dict(flattened(before)), dict(flattened(after))
    return [
        {"field": field, "was": old.get(field), "now": new.get(field)}
        for field in new | old
        if old.get(field) != new.get(field)
    ]
