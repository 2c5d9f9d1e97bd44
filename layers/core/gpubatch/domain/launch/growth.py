"""`grow`: the next size for a job that ran out of memory, and what its diagnosis says if there is none."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.errors import Refused
from gpubatch.domain.base.units import format_size
from gpubatch.domain.base.wording import lines
from gpubatch.domain.hardware.catalogue import GPU_MODELS, INSTANCE_TYPES, MODELS, larger_models
from gpubatch.domain.hardware.resources import Market
from gpubatch.domain.job import lifecycle, moves
from gpubatch.domain.job.attempts import with_attempts
from gpubatch.domain.job.batch_job import BatchJob
from gpubatch.domain.job.out_of_memory import MemoryKind, memory_that_ran_out
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.launch.plan import need_of, places_of
from gpubatch.domain.placement.options import Need
from gpubatch.domain.placement.placement import USUAL_LIMIT_FACTOR, Choice, Placement
from gpubatch.domain.placement.prices import cents_above, format_hourly
from gpubatch.domain.stack import Stack
from gpubatch.domain.workload.spec import RequestSpec, WorkloadSpec

LEAST_STEP = 1.25  # a few more megabytes would only waste an attempt

Place = Callable[[Need], Choice]
_KINDS: dict[str, MemoryKind] = {Cause.OUT_OF_MEMORY: "memory", Cause.GPU_OUT_OF_MEMORY: "gpu"}


class Growth(NamedTuple):
    kind: MemoryKind
    places: list[Placement]


class CannotGrow(Exception):
    def __init__(self, why: str, fix: str = "", evidence: tuple[str, ...] = ()) -> None:
        self.why, self.fix, self.evidence = why, fix, evidence

    def added_to(self, diagnosis: Diagnosis) -> Diagnosis:
        return diagnosis.but(
            summary=f"{diagnosis.summary} It could not grow: {self.why}.",
            evidence=[*diagnosis.evidence, *self.evidence],
            fix=lines(self.fix or None, diagnosis.fix),
        )


def sure_lack(why: Diagnosis | None, job: BatchJob, log_tail: list[str] | None) -> MemoryKind | None:
    """The diagnosis must agree, since it knows of faults that only look like a lack of memory."""
    return memory_that_ran_out(job, log_tail) if why and why.code in _KINDS else None


def ceiling_of(workload: WorkloadSpec, kind: MemoryKind) -> int | None:
    if workload.grow is None:
        return None
    return workload.grow.gpu if kind == "gpu" else workload.grow.memory


def ceiling_warnings(workload: WorkloadSpec, start: Placement) -> Iterator[str]:
    """Where the workload names no size, only its placement shows whether a ceiling leaves room to grow."""
    memory, gpu = ceiling_of(workload, "memory"), ceiling_of(workload, "gpu")
    if memory and memory <= start.memory_mib:
        yield (
            f"`grow.memory: {format_size(memory)}` does nothing: its jobs start with {start.memory_mib:,} MiB, their "
            f"share of a {start.instance_type}. Raise the ceiling, or set a lower `memory`."
        )
    if gpu and start.gpu and not larger_models(has_gb := MODELS[start.gpu].memory_gb, gpu):
        yield (
            f"`grow.gpu: {format_size(gpu)}` does nothing: its jobs start on the {start.gpu}, with {has_gb} GB, and "
            "no larger GPU is within the ceiling. Raise the ceiling, or remove it."
        )


def check_allocation(workload: WorkloadSpec, kind: MemoryKind, mib: float) -> None:
    """Raises `CannotGrow` if the job would only fail in the same way at each size up to its ceiling."""
    ceiling = ceiling_of(workload, kind)
    if ceiling and mib > ceiling:
        raise CannotGrow(
            f"the allocation that failed is by itself above `grow.{kind}: {format_size(ceiling)}`",
            "First check the shapes and the input's size, at the line that failed.",
        )


def next_size(
    record: JobRecord, job: BatchJob, workload: WorkloadSpec, kind: MemoryKind, place: Place
) -> Growth | None:
    """None if the workload does not grow in that way. Raises `CannotGrow` at a limit."""
    ceiling, present = ceiling_of(workload, kind), record.placed
    if not ceiling or (kind == "gpu" and not present.gpu):
        return None
    need = need_of(workload, record.accepted.request).but(negotiable=False)
    if present.market is Market.ON_DEMAND:  # A job that has left Spot does not wait for it again.
        need = need.but(market=Market.ON_DEMAND)
    named = need.gpu.models
    try:
        if kind == "gpu":
            choice = _with_a_larger_gpu(need, present, ceiling, workload, place)
        else:
            choice = _with_more_memory(need, present, ceiling, place)
    except Refused as refused:
        why = refused.diagnosis
        raise CannotGrow("no larger host can start", why.fix, (why.summary, *why.evidence)) from None
    first = choice.placement
    _check_limits(_one_more_attempt(with_attempts(record, job)), workload, first)
    if first.gpu not in named:  # The user chose none of these models, so a move keeps to the usual limit.
        choice = choice.but(usual_limit_usd=USUAL_LIMIT_FACTOR * first.on_demand_usd)
    return Growth(kind, places_of(choice, workload, record.accepted.timeout_seconds) or [first])


def _with_more_memory(need: Need, present: Placement, ceiling: int, place: Place) -> Choice:
    if present.memory_mib >= ceiling:
        raise _at_the_ceiling("memory", ceiling)
    if present.gpu:  # It may have moved or grown to this GPU, and a smaller one could fail it.
        named = need.gpu.models
        models = named if not named or present.gpu in named else [present.gpu]
        need = need.but(gpu=need.gpu.but(models=models, memory=MODELS[present.gpu].memory_gb * 1024))
    least = min(ceiling, math.ceil(present.memory_mib * LEAST_STEP))
    host = INSTANCE_TYPES[place(need.but(memory_mib=least)).placement.instance_type]
    # The whole host is paid for, so the job may as well have its memory.
    return place(need.but(memory_mib=min(ceiling, host.usable_memory_mib - need.reserved_memory_mib)))


def _with_a_larger_gpu(
    need: Need, present: Placement, ceiling: int, workload: WorkloadSpec, place: Place
) -> Choice:
    larger = larger_models(MODELS[str(present.gpu)].memory_gb, ceiling)
    if not larger:
        raise _at_the_ceiling("gpu", ceiling)
    for sidecar in workload.sidecars:
        larger = [name for name in larger if name in (sidecar.gpu.models or MODELS)]
    if not larger:
        raise CannotGrow("a sidecar allows no larger GPU", "Add a larger model to the sidecar's `gpu`.")
    need = need.but(gpu=need.gpu.but(models=[name for name in larger if name in need.gpu.models] or larger))
    choice = place(need)
    # Its memory may have grown before.
    enough = all(one.memory_mib >= present.memory_mib for one in choice.places)
    return choice if enough else place(need.but(memory_mib=present.memory_mib))


def _at_the_ceiling(kind: MemoryKind, ceiling: int) -> CannotGrow:
    return CannotGrow(
        f"the ceiling, `grow.{kind}: {format_size(ceiling)}`, allows nothing larger", f"Raise `grow.{kind}`."
    )


def _check_limits(record: JobRecord, workload: WorkloadSpec, place: Placement) -> None:
    price = f"The next size is {place.instance_type} ({place.label}), at {format_hourly(place.hourly_usd)}."
    limit = workload.max_hourly_usd
    if limit and place.hourly_usd > max(limit, record.placed.hourly_usd):
        fix = f"Raise `max_hourly_usd` to {cents_above(place.hourly_usd)}."
        raise CannotGrow("the next size is above `max_hourly_usd`", fix, (price,))
    if not moves.within_cost_limit(record, place):
        fix = f"Raise `max_cost_usd` to {cents_above(moves.max_usd_at(record, place))}, or lower `timeout`."
        raise CannotGrow("at the next size it could pass `max_cost_usd`", fix, (price,))


def over_budget(why: Diagnosis) -> CannotGrow:
    return CannotGrow("the month's budget has no room for the next size", "", tuple(why.evidence))


def _one_more_attempt(record: JobRecord) -> JobRecord:
    """Growing uses up none of the job's `retries`."""
    return record.but(terms=record.accepted.but(retries=record.accepted.retries + 1))


def will_grow(record: JobRecord, job: BatchJob) -> bool:
    return lifecycle.is_newer(record, job) and not record.cancel_requested


def grow(stack: Stack, record: JobRecord, job: BatchJob, growth: Growth, now: float) -> JobRecord:
    """Write it with `change_within_budget`."""
    before, after = record.placed, growth.places[0]
    if growth.kind == "gpu":
        lacked = f"GPU memory on the {before.gpu} ({MODELS[str(before.gpu)].memory_gb} GB)"
        gets = f"the {after.gpu} ({MODELS[str(after.gpu)].memory_gb} GB)"
    else:
        lacked, gets = f"its {before.memory_mib:,} MiB of memory", f"{after.memory_mib:,} MiB"
    note = (
        f"Attempt {len(with_attempts(record, job).attempts)} ran out of {lacked}. Growing to {gets}, "
        f"on {after.instance_type} ({after.market.label}, {format_hourly(after.hourly_usd)})."
    )
    return moves.relaunch_at(stack, _one_more_attempt(record), job, growth.places, note, now)


def request_as_grown(record: JobRecord, workload: WorkloadSpec) -> RequestSpec | None:
    """What to ask for to start at the size that this job reached. None if it never grew."""
    if record.terms is None or record.terms.retries <= workload.retries:  # see `_one_more_attempt`
        return None
    request, reached = record.terms.request, record.placed
    gpu = request.gpu or workload.gpu
    if not (gpu.count and reached.gpu):
        return request.but(memory=reached.memory_mib)
    gb = MODELS[reached.gpu].memory_gb
    models = [name for name in gpu.models if MODELS[name].memory_gb >= gb]
    return request.but(memory=reached.memory_mib, gpu=gpu.but(models=models, memory=gb * 1024))


def with_grow_advice(
    why: Diagnosis, workload: WorkloadSpec, placement: Placement, ran_out_of: MemoryKind | None
) -> Diagnosis:
    """Names `grow` if it is off, and says why it did nothing if it is on."""
    kind = _KINDS.get(why.code)
    if kind is None:
        return why
    if ceiling_of(workload, kind):
        unsure = "`grow` did nothing, since it is not sure that this is what ended the command."
        return why if ran_out_of else why.but(evidence=[*why.evidence, unsure])
    if kind == "memory":
        gb = 2 ** math.ceil(math.log2(max(1, 3 * placement.memory_mib / 1024)))
    else:
        has = MODELS[placement.gpu].memory_gb if placement.gpu in MODELS else math.inf
        larger = [model for model in GPU_MODELS if model.memory_gb > has]
        if not larger:
            return why
        gb = min(larger, key=lambda model: min(host.list_usd for host in model.hosts())).memory_gb
    advice = (
        f"With `grow: {{{kind}: {gb}GB}}` in the workload, such a job goes on by itself at a larger size."
    )
    return why.but(fix=lines(why.fix, advice))
