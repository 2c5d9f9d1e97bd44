"""EC2's instance metadata, as one task sees it: on loopback, and with IMDSv2 required, as on the stack's hosts.

The same server gives ECS's metadata, from `task_metadata.py`.
"""

import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from gpubatch_local.account.basics import moment
from gpubatch_local.account.execution import task_metadata
from gpubatch_local.wire.server import Request, Response, Server

_TOKEN_PATH = "/latest/api/token"
_DATA_PATH = "/latest/meta-data/"
_TOKEN = "x-aws-ec2-metadata-token"
_TTL = "x-aws-ec2-metadata-token-ttl-seconds"
_LONGEST_TTL = 6 * 3600


class InstanceMetadata:
    """What it is not given answers 404, as the Spot notice does until there is one."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = dict(values)
        self._expiry: dict[str, float] = {}  # by token

    def announce_termination(self, at: float) -> None:
        when = f"{moment(at):%Y-%m-%dT%H:%M:%SZ}"
        self._values["spot/termination-time"] = when
        self._values["spot/instance-action"] = json.dumps({"action": "terminate", "time": when})

    @contextmanager
    def serving(self, answer: Callable[[Request], Response] | None = None) -> Iterator[str]:
        """Gives the URL. `answer` lets a task serve more on it."""
        server = Server(0)
        server.start(answer or self.answer)
        try:
            yield server.url
        finally:
            # A server takes half a second to stop, which the job's end need not wait for.
            threading.Thread(target=_stop, args=(server,), daemon=True).start()

    def answer(self, request: Request) -> Response:
        if request.path == task_metadata.PATH:
            return task_metadata.container_response()
        if request.path == _TOKEN_PATH:
            return self._issue_token(request) if request.method == "PUT" else Response(405)
        if request.method not in ("GET", "HEAD"):
            return Response(403)
        if self._expiry.get(request.headers.get(_TOKEN, ""), 0) <= time.time():
            return Response(401)
        value = self._values.get(request.path.removeprefix(_DATA_PATH))
        return (
            Response(404) if value is None else Response(200, {"content-type": "text/plain"}, value.encode())
        )

    def _issue_token(self, request: Request) -> Response:
        if "x-forwarded-for" in request.headers:
            return Response(403)
        ttl = request.headers.get(_TTL, "")
        if not (ttl.isdecimal() and 1 <= int(ttl) <= _LONGEST_TTL):
            return Response(400)
        token = secrets.token_urlsafe(40)
        self._expiry[token] = time.time() + int(ttl)
        return Response(200, {"content-type": "text/plain", _TTL: ttl}, token.encode())


def _stop(server: Server) -> None:
    server.shutdown()
    server.server_close()
