"""Stores a change to a workload together with what it changes in the chains."""

from gpubatch.domain.alerts.notes import RetiredDefinition
from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.triggers.after import Chains, follower_errors
from gpubatch.domain.triggers.loops import can_be_in_a_loop, could_close_a_loop, loop_errors
from gpubatch.domain.workload.spec import Revision, WorkloadSpec
from gpubatch.services.backend import Backend

MAX_ROUNDS = 10  # A round is lost only when another workload's apply has succeeded.


def other_workloads(backend: Backend, workload: WorkloadSpec) -> dict[str, WorkloadSpec]:
    """By name. They are read only for a workload that one of them could start."""
    revisions = backend.workloads.all() if can_be_in_a_loop(workload) else []
    return {one.workload.name: one.workload for one in revisions if one.workload.name != workload.name}


def replace_workload(
    backend: Backend,
    name: str,
    number: int,
    revision: Revision | None,
    current: Revision | None,
    retired: RetiredDefinition | None,
) -> bool:
    """As `Workloads.replace`. Raises `Invalid` if, with what others have applied meanwhile, it would close a loop."""
    for _ in range(MAX_ROUNDS):
        chains = _next_chains(backend, name, revision.workload if revision else None, current)
        if backend.workloads.replace(name, number, revision, retired, chains):
            return True
        if chains is None or backend.workloads.latest(name)[0] >= number:
            break
    return False


def _next_chains(
    backend: Backend, name: str, workload: WorkloadSpec | None, current: Revision | None
) -> Chains | None:
    """None if they need not be written."""
    before = backend.workloads.chains()  # first, so that its version covers the workloads read below
    chains = before.with_triggers(name, workload.afters if workload else [], backend.now())
    if workload and could_close_a_loop(workload, current.workload if current else None):
        others = other_workloads(backend, workload)
        if errors := [
            *loop_errors(backend.stack, workload, others.values()),
            *follower_errors(workload, others),
        ]:
            raise Invalid(errors)
    elif chains.followers == before.followers:
        return None
    return chains.but(version=before.version + 1)
