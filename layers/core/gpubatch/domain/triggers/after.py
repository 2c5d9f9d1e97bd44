"""The `after` trigger: which workloads follow which, and the params that a job's success passes on."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from gpubatch.domain.base.errors import FieldError, Invalid
from gpubatch.domain.base.model import Stored
from gpubatch.domain.base.validation import clipped, dotted, suggest
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.workload.commands import placeholders_in
from gpubatch.domain.workload.spec import AfterSpec, WorkloadSpec
from gpubatch.domain.workload.trigger_placeholders import AFTER, filled, placeholders_below

MAX_FOLLOWERS = 20  # of one workload: the function that records a success starts them all


class Chains(Stored):
    """Every `after` trigger in one item, so that a success finds its followers in one read.

    An apply that could close a loop writes it on condition of its version, so two applies can't close one together.
    """

    format: int = 1
    version: int = 0
    followers: dict[str, dict[str, float]] = {}  # by workload: those that follow it, and since when

    def following(self, workload: str, succeeded_at: float) -> list[str]:
        """Only triggers that existed at the success count, however late its event comes."""
        return [name for name, since in self.followers.get(workload, {}).items() if since <= succeeded_at]

    def with_triggers(self, name: str, afters: Iterable[AfterSpec], now: float) -> "Chains":
        """Replaces the `after` triggers of the workload `name`."""
        followers = {
            leader: {one: since for one, since in its.items() if one != name}
            for leader, its in self.followers.items()
        }
        for after in afters:
            since = self.followers.get(after.workload, {}).get(name, now)
            followers.setdefault(after.workload, {})[name] = since
        return self.but(followers={leader: its for leader, its in followers.items() if its})


def params_after(after: AfterSpec, before: JobRecord) -> tuple[dict[str, Any], dict[str, FieldError]]:
    """The params that could be filled in, and what is wrong with each other one. `before` has its payloads."""
    params, errors = {}, {}
    for name, value in after.params.items():
        field = dotted("params", name)
        try:
            params[name] = filled(value, partial(_value_from, before, field), field)
        except Invalid as invalid:
            errors[name] = invalid.errors[0]
    return params, errors


def follower_errors(workload: WorkloadSpec, others: Mapping[str, WorkloadSpec]) -> Iterator[FieldError]:
    for position, trigger in enumerate(workload.triggers):
        if (after := trigger.after) is None:
            continue
        field = dotted("triggers", position, "after")
        if sum(bool(one.after(after.workload)) for one in others.values()) >= MAX_FOLLOWERS:
            yield FieldError(
                dotted(field, "workload"),
                f"already has {MAX_FOLLOWERS} workloads that follow it, which is the most; merge or remove some",
            )
        leader = others.get(after.workload)
        for at, name in placeholders_below(after.params, dotted(field, "params")):
            used = AFTER.fullmatch(name)
            if leader and used and used[1] == "params" and used[2].partition(".")[0] not in leader.params:
                yield FieldError(
                    at,
                    f"uses ${{{{ {name} }}}}, but {leader.name} has no such param (to add one, apply it first)"
                    + suggest(used[2], leader.params),
                )


def follower_warnings(workload: WorkloadSpec, others: Mapping[str, WorkloadSpec]) -> Iterator[str]:
    for after in workload.afters:
        leader = others.get(after.workload)
        if leader is None:
            yield f"It follows {after.workload}, which is not applied yet, so that trigger starts nothing until it is."
        elif leader.output and not placeholders_in(leader.output):
            yield (
                f"All jobs of {leader.name} write to {leader.output}, so each job that follows one gets the files of "
                "all. To keep them apart, put ${{ job.id }} in that `output`."
            )


def _value_from(before: JobRecord, field: str, placeholder: str) -> Any:
    """A dot selects a member of an object, unless a key contains the dot, as `eval.loss` may."""
    _, part, path = placeholder.split(".", 2)
    value = before.params if part == "params" else before.result
    while isinstance(value, dict) and path not in value and path.partition(".")[0] in value:
        name, _, path = path.partition(".")
        value = value[name]
    if isinstance(value, dict) and path in value:
        return value[path]
    has = f"it has {clipped(', '.join(list(value)[:10]))[:200]}" if isinstance(value, dict) and value else ""
    fix = "Have it write that to result.json" if part == "result" else f"Declare it in {before.workload}"
    raise Invalid.at(
        field,
        f"uses ${{{{ {placeholder} }}}}, which job {before.id} lacks in its {part}{has and f' ({has})'}. "
        f"{fix}, or correct the trigger and retry this job",
    )
