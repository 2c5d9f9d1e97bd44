"""Whether Batch would consider an environment for a job at all. If not, it moves on to the next."""

import math
import re

from gpubatch.domain.base.causes import Cause, Finding
from gpubatch.domain.base.wording import counted, lines, listed
from gpubatch.domain.diagnosis.evidence import batch_says
from gpubatch.domain.diagnosis.waiting.environment_facts import (
    EnvironmentFacts,
    NotChecked,
    Outcomes,
    RuledOut,
    Suspicion,
)
from gpubatch.domain.diagnosis.waiting.facts import HostType, Shape
from gpubatch.domain.hardware.catalogue import usable_mib

_RESTORE_ROLE = "Restore the role that the reason names, with its trust and policies."
# The first match wins. Batch's text for the first three also mentions AMIs, subnets and templates, misleadingly.
_FIXES_FOR_INVALID = (
    (r"instances joined", "Fix what keeps its hosts from ECS: the network, the role or the AMI."),
    (
        r"service control policy",
        "Ask your organisation's administrator to allow the action that the reason names.",
    ),
    (r"not authorized to perform", _RESTORE_ROLE),
    (r"\bAMI\b|image", "Point it at an AMI that this account can see, or at ECS_AL2023_NVIDIA."),
    (r"MIME|UserData", "Put the launch template's user data in MIME multi-part form."),
    (r"launch ?template", "Point it at a launch template, and a version, that exist."),
    (r"security group|subnet", "Replace the subnet or security group that is gone."),
    (r"role|not authorized|sts:|denied", _RESTORE_ROLE),
)
_NOT_CHECKED = {
    "FARGATE": "Fargate's own quota and capacity were not checked.",
    "FARGATE_SPOT": "Fargate's own quota and capacity were not checked.",
    "EKS": "The Kubernetes cluster's nodes and pods were not checked.",
    "ECS_MANAGED_INSTANCES": "The capacity provider of ECS Managed Instances was not checked.",
}


def state(facts: EnvironmentFacts) -> Outcomes:
    environment = facts.environment
    if environment.kind in _NOT_CHECKED:
        yield NotChecked(_NOT_CHECKED[environment.kind])
    if not environment.enabled:
        yield Finding(
            cause=Cause.ENVIRONMENT_DISABLED,
            summary=f"The compute environment {facts.name} is disabled, so it takes no jobs.",
            evidence=[f"Its state is DISABLED, and its status is {environment.status}."],
            fix=lines("Enable it:", facts.update("--state", "ENABLED")),
        )
    if environment.status in ("INVALID", "DELETING", "DELETED"):
        yield _invalid(facts)
    elif environment.enabled:
        yield RuledOut.STATE


def _invalid(facts: EnvironmentFacts) -> Finding:
    environment = facts.environment
    fix = next(
        (
            advice
            for pattern, advice in _FIXES_FOR_INVALID
            if re.search(pattern, environment.status_reason, re.IGNORECASE)
        ),
        "Fix what the reason names.",
    )
    evidence = batch_says(environment.status_reason)
    if any(re.fullmatch(r"ECS_AL2(_NVIDIA)?", kind) for kind in environment.image_types):
        evidence.append("It uses an Amazon Linux 2 image, which Batch no longer supports: move to AL2023.")
    return Finding(
        cause=Cause.ENVIRONMENT_INVALID,
        summary=f"The compute environment {facts.name} is {environment.status}, so it launches no hosts.",
        evidence=evidence,
        fix=lines(f"{fix} Then have Batch check it again:", facts.update("--state", "ENABLED"))
        if environment.status == "INVALID"
        else "Submit the job to a queue whose environment is not being deleted.",
    )


def multinode(facts: EnvironmentFacts) -> Outcomes:
    if facts.demand.multinode and facts.environment.kind == "SPOT":
        yield Finding(
            cause=Cause.MULTINODE_ON_SPOT,
            summary="Batch never runs a multi-node job on Spot.",
            evidence=[
                f"The job has {counted(facts.demand.nodes, 'node')}, and {facts.name} is of type SPOT."
            ],
            fix="Cancel the job, and submit it to a queue with an On-Demand (type EC2) environment.",
        )


def fit(facts: EnvironmentFacts) -> Outcomes:
    shape = facts.demand.shape
    if facts.environment.kind.startswith("FARGATE") and shape.gpus:
        yield _does_not_fit(facts, ["Fargate has no GPUs."], "Submit it to a queue of EC2 GPU instances.")
    if not facts.types:
        return
    if not facts.allowed:
        named = listed(facts.demand.instance_types)
        yield _does_not_fit(
            facts, [f"It names {named}."], f"Add {named} to the environment, or name another."
        )
    elif shape.gpus and not any(host.size.gpus for host in facts.allowed):
        yield _does_not_fit(
            facts,
            ["None of these has an NVIDIA GPU."],
            lines(
                "Submit it to a GPU queue, or add a GPU family (`optimal` includes none):",
                facts.reconfigure(_with_gpus(facts.environment.instance_types)),
            ),
        )
    elif not facts.fitting:
        yield _too_large(facts)
    elif all(_is_tight(facts, host) for host in facts.fitting):
        yield Suspicion(_too_large(facts))
    else:
        yield RuledOut.SIZE


def _with_gpus(types: tuple[str, ...]) -> str:
    return f"instanceTypes={','.join([*types, 'g4dn'])}"


def _safe_memory(facts: EnvironmentFacts, host: HostType) -> int:
    """What a real host registered, else the 90% that every host leaves to jobs."""
    measured = any(facts.type_of(one) == host.name for one in facts.container_instances or [])
    return facts.capacity(host).memory_mib if measured else usable_mib(host.size.memory_mib)


def _is_tight(facts: EnvironmentFacts, host: HostType) -> bool:
    return facts.demand.shape.memory_mib > _safe_memory(facts, host)


def _too_large(facts: EnvironmentFacts) -> Finding:
    shape = facts.demand.shape

    def nearness(host: HostType) -> tuple[float, ...]:
        shares = [min(1, has / wants) for has, wants in zip(host.size, shape, strict=True) if wants]
        return (min(shares, default=1), sum(shares), -host.vcpus)

    nearest = max(facts.allowed, key=nearness)
    # Advise from the fixed 90% of memory, so that the advice doesn't change as hosts come and go.
    memory = min(shape.memory_mib, usable_mib(nearest.size.memory_mib))
    most = Shape(min(shape.vcpus, nearest.vcpus), memory, min(shape.gpus, nearest.size.gpus))
    evidence = [f"The nearest, {nearest.name}, has {nearest.size}."]
    if _is_tight(facts, nearest):
        left = _safe_memory(facts, nearest)
        evidence.append(f"The system and ECS keep part of its memory: jobs can count on {left} MiB.")
    if facts.target.stack:
        gpus = [counted(most.gpus, "GPU")] if shape.gpus else []
        fields = listed([f"`vcpus: {most.vcpus:g}`", f"`memory: {most.memory_mib}MB`", *gpus])
        return _does_not_fit(facts, evidence, f"Cancel the job, and submit it with at most {fields}.")
    return _does_not_fit(
        facts,
        evidence,
        f"Cancel the job and ask for at most {most}, or add a larger type to the environment.",
    )


def _does_not_fit(facts: EnvironmentFacts, evidence: list[str], fix: str) -> Finding:
    types = facts.environment.instance_types
    return Finding(
        cause=Cause.JOB_DOES_NOT_FIT,
        summary=f"No host that {facts.name} may launch can hold the job.",
        evidence=[
            f"The job asks for {facts.demand.shape}.",
            *([f"The environment allows {listed(types, 12)}."] if types else []),
            *evidence,
        ],
        fix=fix,
    )


def cap(facts: EnvironmentFacts) -> Outcomes:
    limit, nodes = facts.environment.max_vcpus, facts.demand.nodes
    if limit is None:
        return
    needed, why = facts.demand.shape.vcpus * nodes, "The job asks for"
    host = facts.candidates[0] if facts.candidates else None
    if host and facts.cap_is_strict:
        needed = host.vcpus * nodes
        why = f"BEST_FIT never exceeds it, and the smallest host that fits, {host.name}, needs"
    if needed <= limit or facts.has_room:
        yield RuledOut.MAX_VCPUS
        return
    enough = max(math.ceil(needed), host.vcpus * nodes if host else 0)
    yield Finding(
        cause=Cause.MAX_VCPUS_TOO_LOW,
        summary=f"The vCPU limit of {facts.name} is too low for this job.",
        evidence=[
            f"Its maxvCpus is {limit}.",
            f"{why} {counted(needed, 'vCPU')}" + (f" over {nodes} nodes." if nodes > 1 else "."),
        ],
        fix=lines("Raise it:", facts.change(f"MaxVcpus={enough}", f"maxvCpus={enough}")),
    )


def own_hosts(facts: EnvironmentFacts) -> Outcomes:
    """An unmanaged environment has only the hosts that its owner registers."""
    if facts.environment.kind != "UNMANAGED" or facts.container_instances is None:
        return
    if not any(one.total.holds(facts.demand.shape) for one in facts.joined):
        yield Finding(
            cause=Cause.JOB_DOES_NOT_FIT if facts.joined else Cause.NO_CAPACITY,
            summary=f"{facts.name} is unmanaged, so Batch launches nothing, and it has no host for this job.",
            evidence=[
                f"The job asks for {facts.demand.shape}.",
                f"Its cluster has {counted(len(facts.joined), 'connected host')}.",
            ],
            fix=f"Start a host that is large enough, and register it with {facts.environment.cluster}.",
        )
