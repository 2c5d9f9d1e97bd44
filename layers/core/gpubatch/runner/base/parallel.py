"""Parallel work on one shared pool of threads, whose size bounds the runner's memory."""

from __future__ import annotations

import collections
import threading
from typing import Callable, Iterable, TypeVar

T = TypeVar("T")

HELPER_THREADS = 15
_spare = threading.Semaphore(HELPER_THREADS)


def in_background(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def started(work: Callable[[], T]) -> Callable[[], T]:
    """Returns a function that waits for the work, and returns or raises what it did."""
    results: list[T] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)

    def wait() -> T:
        thread.join()
        if errors:
            raise errors[0]
        return results[0]

    thread = in_background(run)
    return wait


def for_each(work: Callable[[T], object], items: Iterable[T]) -> None:
    """Stops at the first error, and raises it once the items in progress are done.

    The caller works too and never waits for a helper to be free, so calls can nest: files, then their parts.
    """
    pending = collections.deque(items)
    errors: list[Exception] = []
    helpers: list[threading.Thread] = []

    def do_next() -> None:
        try:
            item = pending.popleft()
        except IndexError:
            return
        try:
            work(item)
        except Exception as error:
            errors.append(error)
            pending.clear()

    def help_out() -> None:
        while pending:
            do_next()
        _spare.release()

    while pending:
        while len(pending) > 1 and _spare.acquire(blocking=False):
            helpers.append(in_background(help_out))
        do_next()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]
