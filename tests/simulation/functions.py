"""Invokes the use cases as Lambda, SQS, EventBridge and a patient caller would: at once, again, and too late."""

from gpubatch.domain.base.errors import CallFailed, Conflict, Invalid, NotFound, Refused
from gpubatch.services.jobs.observe import record_state_change
from gpubatch.services.watchdog.rounds import note_blocked, run_round
from tests.simulation.promises import NO_ERROR
from tests.support.fakes.clock import Died
from tests.support.fakes.world import ROUND_SECONDS, TIMEOUT_SECONDS

API_TIMEOUT_SECONDS = 29
ANSWERS = (Invalid, Refused, NotFound, Conflict)  # the API's 4xx

# The pauses between tries, after which the event goes to the dead-letter queue.
CALLER = (1, 4, 20)
LAMBDA = (60, 120)
SQS = (360,) * 4


class Functions:
    def __init__(self, history):
        self._history, self._world, self._dice = history, history.world, history.dice
        self._clock = history.world.clock
        self.pending = 0  # deliveries that are under way, or are still to come
        self.dead_letters = []
        self._world.batch.on_event = self._on_batch_event
        self._clock.after(60 * self._dice.random(), self._tick)

    def deliver(self, name, work, pauses, delay=0, answered=None):
        """Runs `work(backend)` until it ends well or the tries run out. `answered` gets that invocation."""
        self.pending += 1
        self._clock.after(delay, self._invoke, name, work, pauses, answered)

    def replay_dead_letters(self):
        while self.dead_letters:
            name, work, answered = self.dead_letters.pop(0)
            self.deliver(name, work, LAMBDA, answered=answered)

    def _invoke(self, name, work, pauses, answered):
        history = self._history
        is_api = name.startswith("api")
        backend = self._world.backend(cold=self._dice.random() < 0.02)

        def over(invocation):
            self.pending -= 1
            error = invocation.error
            history.trace(f"{name} ends" + (f": {error!r}" if error else ""))
            if error is None or (is_api and isinstance(error, ANSWERS)):
                if answered:
                    answered(invocation)
                return
            if isinstance(error, Died):
                timed_out = invocation.deadline == invocation.started + timeout
                history.reach("function timed out" if timed_out else "function crashed")
            elif not isinstance(error, CallFailed):
                history.violate(NO_ERROR, f"{name}: {error!r}", error)
            if pauses:
                self.deliver(name, work, pauses[1:], pauses[0], answered)
            elif name != "watchdog" and not is_api:
                history.reach("event sent to the dead-letter queue")
                self.dead_letters.append((name, work, answered))

        timeout = API_TIMEOUT_SECONDS if is_api else TIMEOUT_SECONDS
        history.trace(f"{name} starts")
        self._clock.start(name, lambda: work(backend), timeout, over)

    def _on_batch_event(self, view):
        history = self._history
        history.trace(f"Batch: {view.id} ({view.name}) is {view.status} {view.status_reason or ''}")
        history.alerts.batch_moved(self._world.batch.jobs[view.id])
        delays = history.weather.event_delays()
        if len(delays) != 1:
            history.reach("event repeated" if delays else "event dropped")

        def record(backend):
            if self._world.batch.jobs[view.id].latest is not view:
                history.reach("event out of date on arrival")
            record_state_change(backend, view)

        for delay in delays:
            self.deliver(f"event {view.id} {view.status}", record, LAMBDA, delay)
        if view.status == "RUNNABLE" and self._dice.random() < 0.1:
            blocked = view.but(status_reason="UNDETERMINED - Batch job is blocked")
            self._round(self._dice.random() * 90, blocked)

    def _tick(self):
        self._clock.after(60, self._tick)
        self._round(0)
        if self._history.weather.stormy and self._dice.random() < 0.3:
            self._round(self._dice.random() * 10)

    def _round(self, delay, blocked=None):
        def watch(backend):
            deadline = self._clock.time + ROUND_SECONDS
            if blocked:
                note_blocked(backend, blocked)
            run_round(backend, self._world.diagnoser, deadline)

        self.deliver("watchdog", watch, (), delay)
