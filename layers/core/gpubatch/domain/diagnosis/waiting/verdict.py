"""Combines the assessments of a queue's environments into one diagnosis for a RUNNABLE job."""

import re
from typing import NamedTuple

from gpubatch.domain.base.causes import HEALTHY, Cause, Diagnosis, Finding, ReadFailure
from gpubatch.domain.base.wording import counted, lines, listed, quoted, span
from gpubatch.domain.diagnosis.evidence import batch_says, with_evidence
from gpubatch.domain.diagnosis.waiting.assessment import Assessment, queue_busy, scaling_up
from gpubatch.domain.diagnosis.waiting.environment_facts import (
    HOST_START_SECONDS,
    EnvironmentFacts,
    FixTarget,
)
from gpubatch.domain.diagnosis.waiting.facts import Queue
from gpubatch.domain.diagnosis.waiting.launch_errors import all_launch_evidence
from gpubatch.domain.diagnosis.waiting.launch_rules import no_capacity

# What Batch's codes for a blocked queue mean, where nothing that was read says more.
_BLOCKED = {
    "COMPUTE_ENVIRONMENT_MAX_RESOURCE": (
        Cause.MAX_VCPUS_TOO_LOW,
        "Batch finds maxvCpus too low for this job.",
        "Raise the environment's maxvCpus, or ask for fewer vCPUs.",
    ),
    "JOB_RESOURCE_REQUIREMENT": (
        Cause.JOB_DOES_NOT_FIT,
        "Batch finds no instance type that can hold the job.",
        "Ask for less memory, or fewer vCPUs or GPUs, or add a larger instance type to the environment.",
    ),
    "SERVICE_ROLE_PERMISSIONS": (
        Cause.ENVIRONMENT_INVALID,
        "Batch's service role lacks a permission, so Batch can't manage the environment.",
        "Attach AWSBatchServiceRole to the environment's service role, or use the service-linked role.",
    ),
    "EC2_INSTANCE_CONFIGURATION_UNSUPPORTED": (
        Cause.ENVIRONMENT_INVALID,
        "EC2 does not support the environment's instance types as they are set up.",
        "Check the instance types against the zones, the AMI and the launch template.",
    ),
    "ACTION_REQUIRED": (
        Cause.ENVIRONMENT_INVALID,
        "Batch finds the queue's compute environments invalid.",
        "Fix what each environment's statusReason names.",
    ),
}


class WaitFacts(NamedTuple):
    """A job's situation in its queue."""

    waited: float  # since it became the queue's first job, where that is known
    batch_reason: str | None = None
    jobs_ahead: int = 0
    queue_runs_jobs: bool = False
    fair_share: bool = False  # its policy may keep room free for other shares


def conclude(findings: list[Finding], not_checked: list[str], read_failures: list[ReadFailure]) -> Diagnosis:
    distinct: dict[str, Finding] = {}
    for finding in findings:
        distinct.setdefault(finding.summary, finding)
    first, *others = distinct.values()
    return Diagnosis(**dict(with_evidence(first))).but(
        others=[one for one in others if one.cause not in HEALTHY],
        not_checked=list(dict.fromkeys(not_checked)),
        read_failures=read_failures,
    )


def unread(what: str) -> Finding:
    return Finding(
        cause=Cause.UNKNOWN,
        summary=f"No cause could be found, because {what} could not be read.",
        fix="Grant the read-only calls that were denied, or try again if they were throttled.",
    )


def queue_faults(queue: Queue, target: FixTarget, *, for_new_job: bool) -> list[Finding]:
    faults = []
    if queue.status == "INVALID" or not queue.environments:
        faults.append(
            Finding(
                cause=Cause.ENVIRONMENT_INVALID,
                summary=f"The queue {queue.name} has no compute environment that Batch can use.",
                evidence=[f"Its status is {queue.status}: {quoted(queue.status_reason)}"],
                fix="Attach a valid compute environment to the queue.",
            )
        )
    if for_new_job and not queue.enabled:  # a disabled queue still runs the jobs that it has
        enable = target.aws("batch", "update-job-queue", "--job-queue", queue.name, "--state", "ENABLED")
        faults.append(
            Finding(
                cause=Cause.ENVIRONMENT_DISABLED,
                summary=f"The queue {queue.name} is disabled, so it accepts no jobs.",
                evidence=["Its state is DISABLED."],
                fix=lines("Enable it:", enable),
            )
        )
    return faults


def judge(assessments: list[Assessment], wait: WaitFacts) -> list[Finding]:
    """The answer first, then every other fault. The assessments are in the queue's order."""
    lead, source = _lead(assessments, wait)
    evidence = []
    if lead.cause is Cause.UNKNOWN and source.ruled_out:
        evidence.append(f"Ruled out: {listed((one.value for one in source.ruled_out), 20)}.")
    later = [one.facts.name for one in assessments[assessments.index(source) + 1 :] if not one.faults]
    if source.faults and later and not source.passed_over:
        evidence.append(
            f"Batch does not reliably move on to {listed(later)} while this one has room to grow."
        )
    evidence += [line for one in assessments for line in all_launch_evidence(one.facts)]
    # An environment that was never meant for this job is no fault, as long as another one is.
    relevant = [one for one in assessments if source.passed_over or not _unsuited(one)]
    others = [fault for one in relevant for fault in one.faults if fault is not lead]
    return [with_evidence(lead, *evidence), *others]


def _unsuited(assessment: Assessment) -> bool:
    return any(one.cause in (Cause.JOB_DOES_NOT_FIT, Cause.MULTINODE_ON_SPOT) for one in assessment.faults)


def _lead(assessments: list[Assessment], wait: WaitFacts) -> tuple[Finding, Assessment]:
    considered = [one for one in assessments if not one.passed_over]
    if not considered:
        nearest = min(assessments, key=_unsuited)
        return nearest.faults[0], nearest
    for one in considered:
        if one.progress and one.progress.cause is Cause.SCALING_UP:
            return one.progress, one
    # Batch stays with the first environment that has room to grow, even while its launches fail.
    chosen = next((one for one in considered if not one.facts.at_cap), considered[0])
    if chosen.faults:
        return chosen.faults[0], chosen
    facts = chosen.facts
    if chosen.why_no_launch and wait.waited >= HOST_START_SECONDS and not (facts.has_room or facts.at_cap):
        return chosen.why_no_launch, chosen
    for one in (chosen, *considered):
        if one.progress:
            return one.progress, one
    overflow = next((one for one in considered if one.faults and one.facts.failed_launches), None)
    if overflow and not facts.has_room:
        return overflow.faults[0], overflow
    return _without_evidence(chosen, wait), chosen


def _without_evidence(chosen: Assessment, wait: WaitFacts) -> Finding:
    """No rule found a fault and no host is starting, so judge by the time waited and by Batch's reason."""
    facts, reason = chosen.facts, wait.batch_reason or ""
    working = wait.queue_runs_jobs or any(one.tasks for one in facts.joined)
    if "INSUFFICIENT_INSTANCE_CAPACITY" in reason and not facts.has_room:
        return no_capacity(facts, [])
    code = next((code for code in _BLOCKED if code in reason), None)
    # Each of Batch's codes is a category and a detail, as in CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY.
    if not code and not facts.has_room and re.match(r"[A-Z_]+:[A-Z_]+", reason):
        return Finding(
            cause=Cause.UNKNOWN,
            summary="Batch says that the job is blocked, for a reason that is not a known fault.",
            evidence=[_scale(facts)],
            fix='Follow Batch\'s message. Its guide explains each code under "Jobs stuck in a RUNNABLE status".',
        )
    if working and not code and (wait.jobs_ahead or wait.fair_share or facts.container_instances is None):
        ahead = f"At least {counted(wait.jobs_ahead, 'job')} came first." if wait.jobs_ahead else None
        return queue_busy(facts, "Other jobs of the queue are running.", *filter(None, [ahead]))
    # Batch briefly reports JOB_RESOURCE_REQUIREMENT as it scales up from zero, so ignore that early in a wait.
    blocked = "UNDETERMINED" in reason or code not in (None, "JOB_RESOURCE_REQUIREMENT")
    if wait.waited < HOST_START_SECONDS and (facts.has_room or not blocked):
        return scaling_up(_scale(facts), f"The job has waited {span(wait.waited)}.")
    if code and not facts.has_room:
        cause, summary, fix = _BLOCKED[code]
        return Finding(cause=cause, summary=summary, fix=fix)
    return Finding(
        cause=Cause.UNKNOWN,
        summary="The job has waited longer than a host takes to start, and nothing that was read says why.",
        evidence=[_scale(facts), *(f"Possible, but not shown: {one.summary}" for one in chosen.suspicions)],
        fix="Look in CloudTrail for RunInstances, CreateFleet and RunTask calls that failed.",
    )


def _scale(facts: EnvironmentFacts) -> str:
    if facts.has_room:
        return f"A host of {facts.name} has room for the job."
    if not facts.environment.launches_hosts:
        return f"{facts.name} is of type {facts.environment.kind}."
    hosts = "" if facts.container_instances is None else f", and has {counted(len(facts.joined), 'host')}"
    return f"{facts.name} wants {counted(facts.environment.desired_vcpus, 'vCPU')}{hosts}."


def explain_cancellation(reason: str) -> Finding:
    """Explains a job that was cancelled or terminated, by a user or by the queue's time limit."""
    evidence = batch_says(reason)
    if "JobStateTimeLimit" in reason:
        if "INSUFFICIENT_INSTANCE_CAPACITY" in reason:
            summary = "The queue's time limit cancelled the job, because EC2 had no capacity for it."
            fix = "Submit it again, with more instance types or zones in the environment."
            return Finding(cause=Cause.NO_CAPACITY, summary=summary, evidence=evidence, fix=fix)
        for code, (cause, summary, fix) in _BLOCKED.items():
            if code in reason:
                summary += " The queue's time limit cancelled it."
                return Finding(cause=cause, summary=summary, evidence=evidence, fix=fix)
    return Finding(
        cause=Cause.UNKNOWN,
        summary="The job did not fail by itself: it was cancelled or terminated.",
        evidence=evidence,
        fix="CloudTrail's CancelJob or TerminateJob event says who did it.",
    )
