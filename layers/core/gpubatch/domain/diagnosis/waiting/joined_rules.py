"""Why a host that has joined ECS does not take the job. A Batch job reserves no ports, so none can be in its way."""

from gpubatch.domain.base.causes import HOST_FAULT, Cause, Finding
from gpubatch.domain.base.wording import lines, listed, quoted
from gpubatch.domain.diagnosis.waiting.environment_facts import (
    HOST_START_SECONDS,
    EnvironmentFacts,
    FixTarget,
    Outcomes,
    RuledOut,
)
from gpubatch.domain.diagnosis.waiting.facts import ContainerInstance

_PLACEMENT_SECONDS = 120  # by then, Batch has given a job to any sound host that has room for it
# The setting in /etc/ecs/ecs.config that gives a host each capability. The others come with a newer agent.
_SETTINGS = {
    "logging-driver.": "add the driver to ECS_AVAILABLE_LOGGING_DRIVERS",
    "privileged-container": "take out ECS_DISABLE_PRIVILEGED",
    "task-iam-role": "set ECS_ENABLE_TASK_IAM_ROLE and ECS_ENABLE_TASK_IAM_ROLE_NETWORK_HOST to true",
    "execution-role-awslogs": "set ECS_ENABLE_AWSLOGS_EXECUTIONROLE_OVERRIDE to true",
    "task-eni": "set ECS_ENABLE_TASK_ENI to true",
}


def disconnected(target: FixTarget, host: ContainerInstance, *evidence: str) -> Finding:
    return _host_fault(
        target,
        host,
        "A host joined ECS, but its agent is now disconnected, so it starts no jobs.",
        *evidence,
        f"The ECS agent on {host.instance_id} is disconnected.",
        caution="An agent that is only reconnecting is back within seconds. If this one is not, as after a full "
        "disk or a hung Docker, terminate the host",
    )


def _host_fault(
    target: FixTarget, host: ContainerInstance, summary: str, *evidence: str, caution: str
) -> Finding:
    return Finding(
        cause=Cause.NO_ROUTE_TO_ECS,
        code=HOST_FAULT,
        summary=summary,
        evidence=[*evidence, *(f"Its {check} health check is IMPAIRED." for check in host.impaired)],
        fix=lines(
            f"{caution}. Batch replaces it, and any job still on it is lost:",
            target.aws("ec2", "terminate-instances", "--instance-ids", host.instance_id),
        ),
    )


def agents(facts: EnvironmentFacts) -> Outcomes:
    """Batch still counts such a host, and so launches no other."""
    if _may_yet_start(facts, _PLACEMENT_SECONDS):
        return
    for host in _alive(facts):
        # Among working hosts, only one that could take the job now can be what it waits for.
        size = host.free if facts.joined else host.total
        if host.active and not host.connected and size.holds(facts.demand.shape):
            yield disconnected(facts.target, host)
            return


def status(facts: EnvironmentFacts) -> Outcomes:
    """Batch itself drains a host before it replaces it, so only one that stays so, and idle, is at fault."""
    if _may_yet_start(facts, HOST_START_SECONDS) or any(one.active for one in facts.joined):
        return
    for host in _alive(facts):
        if not host.active and not host.tasks and host.total.holds(facts.demand.shape):
            said = f": {quoted(host.status_reason)}" if host.status_reason else "."
            yield _host_fault(
                facts.target,
                host,
                "A host has room for the job, but is not ACTIVE in ECS, so it takes none.",
                f"{host.instance_id} is {host.status}{said}",
                caution="Terminate the host",
            )
            return


def capabilities(facts: EnvironmentFacts) -> Outcomes:
    roomy = [one for one in facts.joined if one.active and one.free.holds(facts.demand.shape)]
    if not roomy or not all(one.capabilities for one in roomy):
        return
    if any(not one.lacks(facts.demand) for one in roomy):
        yield RuledOut.HOSTS
    elif not _may_yet_start(facts, _PLACEMENT_SECONDS):
        yield _lacking(facts, roomy[0])


def _lacking(facts: EnvironmentFacts, host: ContainerInstance) -> Finding:
    lacks, wanted = host.lacks(facts.demand), facts.demand.architecture
    if wanted in lacks:
        return Finding(
            cause=Cause.JOB_DOES_NOT_FIT,
            summary="A host has room for the job, but has another kind of processor.",
            evidence=[f"The job asks for {wanted}, and {host.instance_id} is {host.architecture}."],
            fix=f"Change the job definition's runtimePlatform, or submit it to a queue of {wanted} hosts.",
        )
    settings = [how for part, how in _SETTINGS.items() if any(part in name for name in lacks)]
    return Finding(
        cause=Cause.WRONG_AMI,
        code="host_lacks_capability",
        summary="A host has room for the job, but its ECS agent lacks a capability that the job requires.",
        evidence=[f"{host.instance_id} did not register {listed(lacks)}."],
        fix=lines("Go back to Batch's own AMI, with its current agent:", facts.target.deploy("ImageId="))
        if facts.target.stack
        else lines(
            f"In the hosts' /etc/ecs/ecs.config, {listed(settings)}." if settings else None,
            "Use an AMI with a current ECS agent, and update the environment so that it replaces its hosts.",
            "Or take what requires it out of the job definition.",
        ),
    )


def _may_yet_start(facts: EnvironmentFacts, seconds: float) -> bool:
    return facts.has_room or bool(facts.booting) or min(facts.waited, facts.stalled or facts.waited) < seconds


def _alive(facts: EnvironmentFacts) -> list[ContainerInstance]:
    """ECS goes on listing a host for a while after it is terminated."""
    running = {one.id for one in facts.instances or [] if one.alive}
    hosts = [one for one in facts.container_instances or [] if one.instance_id in running]
    return sorted(hosts, key=lambda one: one.instance_id)
