"""Why a sidecar failed, in a job that the runner ended for that."""

from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.wording import lines
from gpubatch.domain.diagnosis.failures.advice import FailureContext
from gpubatch.domain.diagnosis.failures.explain import explain_failure
from gpubatch.domain.job.batch_job import BatchAttempt, BatchContainer, BatchJob
from gpubatch.domain.workload.registries import registry_of
from gpubatch.domain.workload.spec import SidecarSpec


def explain_sidecar(
    ended: Diagnosis,
    job: BatchJob,
    container: BatchContainer,
    sidecar: SidecarSpec,
    log_tail: list[str] | None,
    context: FailureContext,
) -> Diagnosis:
    """Adds to the runner's finding what ECS and the sidecar's own log say. The code stays `sidecar_failed`."""
    alone = job.but(
        status="FAILED", status_reason=None, attempts=[], current=BatchAttempt(containers=[container])
    )
    # The workload's login is used only for a sidecar in the same registry.
    shares_login = context.registry_login and registry_of(sidecar.image) == registry_of(context.image or "")
    own = context.but(
        registry_login=shares_login or bool(sidecar.registry_secret),
        sidecar=True,
        image=sidecar.image,
        gpus=sidecar.gpu.count,
        memory_mib=sidecar.reserved_memory,
        shared_memory_mib=sidecar.reserved_memory,
        variables=context.variables | set(sidecar.env),
    )
    why = explain_failure(alone, log_tail=log_tail, report=None, expects_report=False, context=own)
    if why is None or (why.code == Cause.UNKNOWN and not container.reason):
        return ended
    known = why.code not in (Cause.EXIT_CODE, Cause.UNKNOWN)
    summary = f"In the sidecar: {why.summary}" + (f" ({why.code})" if known else "")
    return ended.but(
        cause=why.cause if known else ended.cause,
        evidence=why.evidence if why.code == Cause.UNKNOWN else [summary, *why.evidence],
        fix=lines(
            f"The settings of {sidecar.name} are under `sidecars` in the workload." if known else None,
            why.fix,
        ),
        not_checked=why.not_checked,
    )
