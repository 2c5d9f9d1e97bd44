"""The queue of deliveries, and the receivers at the other end."""

import base64
import json
from itertools import groupby, islice
from typing import NamedTuple

from standardwebhooks import Webhook

from gpubatch.domain.job.delivery import REQUEST_SECONDS, Answer
from gpubatch.domain.job.job import to_datetime
from gpubatch.domain.launch.batch_requests import secret_arn
from tests.support.fakes.network import call

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
URL = "https://backend.example.com/hooks"


class FakeDeliveries:
    def __init__(self, network):
        self.network = network
        self.entries = set()

    @call("dynamodb:PutItem")
    def add(self, entry):
        self.entries.add(entry)

    @call("dynamodb:DeleteItem")
    def remove(self, entry):
        self.entries.discard(entry)

    @call("dynamodb:Query")
    def earliest(self, limit):
        by_workload = groupby(sorted(self.entries), lambda entry: entry.workload)
        return [entry for _, entries in by_workload for entry in islice(entries, limit)]


class Post(NamedTuple):
    at: float
    url: str
    headers: dict
    body: bytes


class FakeReceiver:
    """Every URL. `answers` has a status or an `Answer` for those that don't say 200, or None if one hangs."""

    def __init__(self, clock, stack, secrets):
        self._clock, self._stack, self._secrets = clock, stack, secrets
        self.answers = {}
        self.posts = []
        self.received = []  # the messages that were rightly signed, and answered with success

    def webhook(self, url=URL, **fields):
        """Sets a secret, and gives a workload's `webhook`."""
        reference = f"/{self._stack.name}/webhooks/backend"
        self._secrets.set(secret_arn(self._stack, reference), SECRET)
        return {"url": url, "secret": reference, **fields}

    def post(self, url, headers, body):
        self._clock.check_alive()
        self.posts.append(Post(self._clock.time, url, headers, body))
        # The library's `verify` reads the real clock, so this compares with what the library would have signed.
        signature = Webhook(SECRET).sign(headers["webhook-id"], to_datetime(self._clock.time), body.decode())
        answer = self.answers.get(url, 200) if signature in headers["webhook-signature"].split() else 401
        if answer is None:
            self._clock.sleep(REQUEST_SECONDS)
            return Answer(fault="No answer came.")
        if answer == 200:
            self.received.append(json.loads(body))
        return answer if isinstance(answer, Answer) else Answer(answer)
