"""The page and the API's real handlers on a `World`. Jobs take no time, so a test sets up just what it shows.

with scene as world:
    world.apply("train")
    job = world.submit("train")
    world.run(60)
scene.open(page, f"/jobs/{job.id}")
"""

import importlib
import json
import re
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from functools import cache
from urllib.parse import quote, urlencode

from benchmarks.invoke import Context
from gpubatch import wiring
from gpubatch.assets import project_root
from gpubatch.client.errors import error_for
from gpubatch_cli.ui.server import PageServer
from tests.support.fakes.batch import Attempt
from tests.support.fakes.world import OWNER, World

ON_DEMAND = {"gpu": "T4", "market": "on-demand", "timeout": "1h"}


@cache
def _handler():
    sys.path.append(str(project_root() / "functions/api"))
    return importlib.import_module("api_handler").handler


class Scene:
    """Use `with scene as world`: the page's calls come on other threads, and wait meanwhile."""

    def __init__(self, **settings):
        self._world = World(**settings)
        self._lock = threading.RLock()
        self.calls = Counter()  # by the last segment of the path
        self.server = PageServer(self, stage=None)  # it has no S3 to upload to

    def __enter__(self):
        self._lock.acquire()
        return self._world

    def __exit__(self, *_):
        self._lock.release()

    def link(self, path="/"):
        return f"{self.server.origin}{path}#key={self.server.key}"

    def open(self, page, path="/"):
        """With the browser's clock set to the world's. `page.clock.fast_forward` brings the next poll."""
        page.clock.set_system_time(self._world.clock.time)
        if page.url.startswith(self.server.origin):  # as a link would, which is quicker than loading it again
            page.evaluate("path => import('/static/lib/router.js').then(router => router.go(path))", path)
        else:
            page.goto(self.link(path))

    def ran(self, workload, params=None, *, request=None, **attempt):
        """The id of a job that has ended. `attempt` has the fields of the fake Batch's `Attempt`."""
        with self as world:
            world.batch.script.append(Attempt(**attempt))
            job = world.submit(workload, params=params or {}, **(request or {}))
            while not world.record(job).status.ended:
                world.run(10)
            return job.id

    def send(self, page, button="Submit"):
        """Clicks the form's button, and gives the job that it made."""
        page.get_by_role("button", name=button).click()
        page.wait_for_url(re.compile(r"/jobs/\w{16}$"))
        return self.call("GET", "jobs", page.url.rpartition("/")[2])

    def call(self, method, *path, query=None, body=None, idempotency_key=None):
        """Stands in for the client's `Api`, and for API Gateway."""
        event = json.loads((project_root() / "events/api_submit.json").read_text())
        target, query = "".join(f"/{quote(segment)}" for segment in path), dict((query or {}).items())
        event["requestContext"]["http"] |= {"method": method, "path": target}
        event["requestContext"]["authorizer"]["iam"]["userArn"] = OWNER
        event["headers"] = {"idempotency-key": idempotency_key} if idempotency_key else {}
        event |= {"rawPath": target, "rawQueryString": urlencode(query, doseq=True)}
        event["queryStringParameters"] = {
            name: ",".join(value) if isinstance(value, list) else value for name, value in query.items()
        }
        event["body"] = None if body is None else json.dumps(body)
        with self as world, wiring.using(world.backend()):
            self.calls[path[-1]] += 1
            answer = _handler()(event, Context())
        content = json.loads(answer["body"])
        if answer["statusCode"] >= 400:
            raise error_for(answer["statusCode"], content)
        return content


@contextmanager
def running_scene(**settings):
    scene = Scene(**settings)
    with scene.server:
        yield scene
