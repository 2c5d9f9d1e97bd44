"""Lambda on the virtual clock: a new account's limit, the template's SQS source, Batch's events, and each minute."""

import json
from collections import Counter, deque

from benchmarks.settings import upload_batching
from gpubatch.services.jobs.observe import record_state_change
from gpubatch.services.triggers.uploads import start_for_messages
from gpubatch.services.watchdog.rounds import run_round
from tests.support.fakes.world import ROUND_SECONDS, TIMEOUT_SECONDS

ACCOUNT_CONCURRENCY = 10
POLL_SECONDS = 0.02  # Lambda's own calls to SQS, to receive a batch and delete it


class Lambdas:
    """An invocation that finds the account full waits for its turn. A process that starts takes `cold_seconds`."""

    def __init__(self, world, *, cold_seconds, first_minute=60, always_cold=False):
        self._world, self._cold_seconds, self._always_cold = world, cold_seconds, always_cold
        self._messages, self._waiting = deque(), deque()
        self._batch_size, self._free_pollers = upload_batching()
        self._idle = {}  # function -> its warm processes
        self._running = self.most_at_once = 0
        self.invocations, self.seconds, self.errors = Counter(), Counter(), []
        world.batch.on_event = lambda job: self.invoke("on_state_change", record_state_change, job)
        world.clock.after(first_minute, self._minute)

    @property
    def quiet(self):
        return not (self._running or self._waiting or self._messages)

    def upload(self, keys, *, repeat_every=0):
        """Some events come a second time, after all the others."""
        messages = []
        for key in keys:
            upload = self._world.put_object(key)
            stored = {"key": key, "size": upload.size, "sequencer": upload.sequencer}
            detail = {"bucket": {"name": upload.location.bucket}, "object": stored, "reason": "PutObject"}
            messages.append((key, json.dumps({"detail": detail})))
        self._messages += messages + (messages[::repeat_every] if repeat_every else [])
        self._poll()

    def invoke(self, function, use_case, *arguments, then=None):
        self._waiting.append((function, use_case, arguments, then))
        self._start_waiting()

    def _poll(self):
        def acknowledged(failed):
            self.errors += failed or []
            self._world.clock.after(POLL_SECONDS, poll_again)

        def poll_again():
            self._free_pollers += 1
            self._poll()

        while self._messages and self._free_pollers:
            self._free_pollers -= 1
            bodies = dict(self._messages.popleft() for _ in range(min(self._batch_size, len(self._messages))))
            self.invoke("on_upload", start_for_messages, bodies, then=acknowledged)

    def _minute(self):
        world = self._world
        world.clock.after(60, self._minute)
        self.invoke("watchdog", lambda it: run_round(it, world.diagnoser, it.now() + ROUND_SECONDS))

    def _start_waiting(self):
        while self._waiting and self._running < ACCOUNT_CONCURRENCY:
            self._running += 1
            self.most_at_once = max(self.most_at_once, self._running)
            self._start(*self._waiting.popleft())

    def _start(self, function, use_case, arguments, then):
        clock, idle = self._world.clock, self._idle.setdefault(function, [])
        is_cold = not idle
        backend = self._world.backend(cold=True) if is_cold else idle.pop()

        def run():
            clock.sleep(self._cold_seconds if is_cold else 0)
            return use_case(backend, *arguments)

        def over(invocation):
            self._running -= 1
            self.invocations[function] += 1
            self.seconds[function] += clock.time - invocation.started
            if function == "watchdog" or not self._always_cold:
                idle.append(backend)
            self.errors += [invocation.error] if invocation.error else []
            if then:
                then(invocation.result)
            self._start_waiting()

        clock.start(function, run, TIMEOUT_SECONDS, over)
