"""Moves the jobs that wait to other places, and remembers which places are short.

It works from the round's diagnoses and the index, so it reads no record and makes no diagnosis of its own.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpubatch.domain.base.causes import Cause
from gpubatch.domain.job import lifecycle
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.money import month_of
from gpubatch.domain.job.moves import SPOT_WAIT, Order
from gpubatch.domain.job.next_move import Move, next_move
from gpubatch.domain.placement.shortages import SHORT, Shortage, Shortages
from gpubatch.services.backend import Backend
from gpubatch.services.watchdog.stuck import Diagnosed

MAX_MOVES = 500  # in one round. Each is a submission, and no pool starts more hosts in a minute
SLOWEST_HOST_SECONDS = 1500  # past `SpotWaitSeconds`, a host that is on its way keeps a job for no longer


class Waiter(NamedTuple):
    job: LiveJobSummary
    cause: Cause | None  # as this round found it


class Cancel(NamedTuple):
    id: str
    batch_job_id: str
    order: Order


def find_waiters(
    backend: Backend,
    live: Sequence[LiveJobSummary],
    in_batch: Mapping[str, BatchJob],
    found: Sequence[Diagnosed],
) -> list[Waiter]:
    """The jobs that could move, oldest first: those that wait for a host, and have none on its way."""
    longest = backend.stack.spot_wait_seconds + SLOWEST_HOST_SECONDS
    causes = {job.id: one.why.cause for one in _newly_diagnosed(found) for job in one.wait.jobs}
    getting_a_host = {
        job.id
        for one in _newly_diagnosed(found)
        for job in sorted(one.wait.jobs, key=lambda job: job.since)[: one.why.room_coming]
        if backend.now() - job.since < longest
    }

    def is_runnable(summary: LiveJobSummary) -> bool:
        job = in_batch.get(summary.batch_job_id or "")
        return job is not None and job.status == "RUNNABLE" and lifecycle.progress(job) == summary.seen

    return [
        Waiter(job, causes.get(job.id))
        for job in live
        if job.can_move and job.id not in getting_a_host and is_runnable(job)
    ]


def note_shortages(
    backend: Backend, live: Sequence[LiveJobSummary], found: Sequence[Diagnosed], waiters: Sequence[Waiter]
) -> Shortages:
    """The shortages, with what this round found. It makes no call unless a pool is short or a job is due to move."""
    now = backend.now()
    diagnoses = [(place, one.why) for one in _newly_diagnosed(found) for place in _places(one.wait.jobs)]
    started = [job for job in live if job.status in (Status.STARTING, Status.RUNNING)]
    working = _places(started)
    seen = [
        Shortage(
            place=place,
            cause=why.cause,
            at=now,
            fills_quota=why.cause is Cause.QUOTA_IN_USE and place in working,
        )
        for place, why in diagnoses
        if why.cause in SHORT
    ]
    if not seen and not any(_due_move(backend, waiter, Shortages()) for waiter in waiters):
        return Shortages()
    # Where jobs still wait, one that starts may only have taken over another's host.
    awaited = _awaited(live)
    had_hosts = {
        job.place: job.since
        for job in sorted(started, key=lambda job: job.since)
        if job.place and job.place not in awaited
    }
    had_hosts |= {place: now for place, why in diagnoses if why.room_coming or why.cause is Cause.QUEUE_BUSY}
    before = backend.notes.shortages()
    after = before.updated(seen, had_hosts, now)
    if after != before:
        with backend.best_effort("remember the shortages"):
            backend.notes.set_shortages(after)
    return after


def plan_moves(
    backend: Backend, live: Sequence[LiveJobSummary], waiters: Sequence[Waiter], shortages: Shortages
) -> list[Cancel]:
    now, limit = backend.now(), backend.stack.monthly_budget_usd
    month, room = month_of(now), None
    # A place that was short is tried by one job. Its diagnosis then speaks for all the others.
    tried = {place for place in _awaited(live) if shortages.at_place(place, now)}
    cancels: list[Cancel] = []
    for waiter in waiters:
        job = waiter.job
        if len(cancels) == MAX_MOVES:
            break
        if job.can_fall_back and now - job.since >= backend.stack.spot_wait_seconds:
            cancels.append(Cancel(job.id, job.batch_job_id or "", Order(None, SPOT_WAIT)))
            continue
        move = _due_move(backend, waiter, shortages, tried)
        if move and limit and job.more_to_reserve(move.to, month):
            # The relaunch is what reserves it. This only keeps a job from losing its turn for nothing.
            room = limit - sum(backend.ledger.budget(month)) if room is None else room
            over_budget = {key for key in job.places if job.more_to_reserve(key, month) > max(0, room)}
            move = _due_move(backend, waiter, shortages, tried | over_budget)
            room -= job.more_to_reserve(move.to, month) if move else 0
        if move:
            cancels.append(Cancel(job.id, job.batch_job_id or "", move.order))
            if shortages.at_place(move.to, now):
                tried.add(move.to)
    return cancels


def ask_to_move(backend: Backend, cancel: Cancel) -> None:
    """CancelJob, never TerminateJob, and no write: the job may be starting, and then this has no effect."""
    backend.batch.cancel(cancel.batch_job_id, cancel.order.cancel_reason)


def _due_move(
    backend: Backend, waiter: Waiter, shortages: Shortages, closed: set[str] | None = None
) -> Move | None:
    now, spot_wait = backend.now(), backend.stack.spot_wait_seconds
    move = next_move(*waiter, shortages, spot_wait_seconds=spot_wait, now=now, closed=closed or ())
    return move if move and move.at <= now else None


def _newly_diagnosed(found: Sequence[Diagnosed]) -> Iterator[Diagnosed]:
    return (one for one in found if one.is_new and one.wait.jobs[0].status is Status.RUNNABLE)


def _places(jobs: Sequence[LiveJobSummary]) -> list[str]:
    return sorted({job.place for job in jobs if job.place})


def _awaited(live: Sequence[LiveJobSummary]) -> set[str]:
    return {job.place for job in live if job.place and job.awaits_a_host}
