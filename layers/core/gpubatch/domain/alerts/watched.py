"""The queues in `WatchQueues`, which are other tools'."""

from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.base.wording import gpubatch, lines, quoted
from gpubatch.domain.hardware.resources import MARKETS
from gpubatch.domain.stack import Stack

ALL_QUEUES = "*"
NOT_WATCHED = "queue_not_watched"


def is_own(stack: Stack, queue: str) -> bool:
    """The stack's own jobs have their own alerts."""
    return queue.startswith(f"{stack.name}_") and queue.rpartition("_")[2] in MARKETS


def not_watched(stack: Stack, queue: str, failure: CallFailed) -> Diagnosis:
    others = ",".join(name for name in stack.watch_queues if name != queue)
    return Diagnosis(
        cause=Cause.UNKNOWN,
        code=NOT_WATCHED,
        summary=f"The queue {queue} can't be read, so it is not being watched.",
        evidence=[f"{failure.action} failed with {failure.code}: {quoted(failure.message)}"],
        fix="Allow the watchdog that call: a policy of your organisation may deny it."
        if failure.denied
        else lines(
            f"Check that {stack.region} has a queue of exactly this name. If it is gone for good, stop watching it:",
            gpubatch(stack.name, "deploy", "--parameter", f"WatchQueues={others}"),
        ),
    )
