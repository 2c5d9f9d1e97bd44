"""Runs every rule on one environment, and collects what they find for a job."""

from typing import NamedTuple

from gpubatch.domain.base.causes import Cause, Finding
from gpubatch.domain.base.wording import ago, counted, lines, listed
from gpubatch.domain.diagnosis.evidence import with_evidence
from gpubatch.domain.diagnosis.waiting import (
    environment_rules,
    host_rules,
    joined_rules,
    launch_rules,
    network_rules,
)
from gpubatch.domain.diagnosis.waiting.environment_facts import (
    HOST_START_SECONDS,
    EnvironmentFacts,
    NotChecked,
    RuledOut,
    Suspicion,
)

# The rules, in the order in which a job meets them: Batch picks an environment, a host launches, it joins ECS,
# and it takes the job.
_TO_BE_CHOSEN = (
    environment_rules.state,
    environment_rules.multinode,
    environment_rules.fit,
    environment_rules.cap,
    environment_rules.own_hosts,
)
_TO_LAUNCH = (
    launch_rules.account_plan,
    launch_rules.zones,
    launch_rules.quotas,
    launch_rules.addresses,
    launch_rules.spot_price,
    launch_rules.capacity,
    launch_rules.refusals,
)
_TO_JOIN = (network_rules.path_to_ecs, host_rules.role, host_rules.image, host_rules.user_data)
_TO_TAKE_THE_JOB = (joined_rules.agents, joined_rules.status, joined_rules.capabilities)


class Assessment(NamedTuple):
    facts: EnvironmentFacts
    passed_over: bool  # Batch will not consider this environment for the job
    faults: list[Finding]  # the one that blocks first comes first
    suspicions: list[Finding]
    why_no_launch: Finding | None  # the suspicion that would explain a long wait with no launch
    progress: Finding | None  # a healthy reason to wait
    ruled_out: list[RuledOut]
    not_checked: list[str]


class _Stage(NamedTuple):
    faults: list[Finding]
    suspicions: list[Finding]


def assess(facts: EnvironmentFacts) -> Assessment:
    on_ec2 = facts.environment.launches_hosts
    outcomes = [
        [outcome for rule in rules for outcome in rule(facts)]
        for rules in (
            _TO_BE_CHOSEN,
            _TO_LAUNCH if on_ec2 else (),
            _TO_JOIN if on_ec2 else (),
            _TO_TAKE_THE_JOB,
        )
    ]
    choice, launch, join, take = (
        _Stage(
            [one for one in stage if isinstance(one, Finding)],
            [one.finding for one in stage if isinstance(one, Suspicion)],
        )
        for stage in outcomes
    )
    joining = join.faults
    if facts.hosts_fail_to_join and on_ec2:
        joining = join.faults or join.suspicions or [_never_join(facts)]
    joining = [with_evidence(one, *_unjoined(facts)) for one in (*joining, *take.faults)]
    # Batch marks an environment INVALID when its hosts don't join. That is a symptom, so put its cause first.
    root_first = facts.invalidated_for_not_joining and bool(join.faults or join.suspicions)
    faults = [*joining, *choice.faults] if root_first else [*choice.faults, *launch.faults, *joining]
    everything = [one for stage in outcomes for one in stage]
    return Assessment(
        facts=facts,
        passed_over=bool(choice.faults),
        faults=faults,
        suspicions=[*choice.suspicions, *launch.suspicions, *join.suspicions],
        why_no_launch=next(iter([*choice.suspicions, *launch.suspicions]), None)
        if facts.hosts_were_read
        else None,
        progress=None if faults else _progress(facts),
        ruled_out=[one for one in everything if isinstance(one, RuledOut)],
        not_checked=[one.why for one in everything if isinstance(one, NotChecked)],
    )


def _unjoined(facts: EnvironmentFacts) -> list[str]:
    evidence = [
        f"{one.id} ({one.type}, {one.subnet}) was launched {ago(facts.now - one.launched_at)}, "
        "and is not connected to ECS."
        for one in sorted(facts.unjoined, key=lambda one: one.launched_at)[:3]
    ]
    if facts.vanished:
        evidence.append(
            f"Launched while the queue stood still, and terminated since: {listed(facts.vanished, 3)}."
        )
    return evidence


def _never_join(facts: EnvironmentFacts) -> Finding:
    host = next(iter([*sorted(one.id for one in facts.overdue), *facts.vanished]), "INSTANCE_ID")
    return Finding(
        cause=Cause.UNKNOWN,
        summary=f"Hosts of {facts.name} start but don't join ECS, and no setting that was read explains it.",
        fix=lines(
            "Look for what this can't see: a firewall, an organisation's policy, or user data that hangs. "
            "A host's console, and its /var/log/ecs/ecs-agent.log, will say:",
            facts.target.aws(
                "ec2", "get-console-output", "--latest", "--output", "text", "--instance-id", host
            ),
        ),
    )


def scaling_up(*evidence: str) -> Finding:
    return Finding(
        cause=Cause.SCALING_UP,
        summary="Batch is getting a host ready. Nothing is wrong.",
        evidence=list(evidence),
        fix="Wait: a new host takes a few minutes to boot and pull the image.",
    )


def queue_busy(facts: EnvironmentFacts, *evidence: str) -> Finding:
    more = 2 * (facts.environment.max_vcpus or 0)
    wider = facts.change(f"MaxVcpus={more}", f"maxvCpus={more}")
    return Finding(
        cause=Cause.QUEUE_BUSY,
        summary="The hosts are busy with other jobs, and this one is waiting its turn. Nothing is wrong.",
        evidence=list(evidence),
        fix=lines("Wait, or allow more hosts at once:", wider) if more and facts.at_cap else "Wait.",
    )


def _progress(facts: EnvironmentFacts) -> Finding | None:
    tasks = sum(one.tasks for one in facts.joined)
    work = f"{facts.name} runs {counted(tasks, 'job')} on {counted(len(facts.joined), 'host')}."
    if facts.booting:
        host = max(facts.booting, key=lambda one: one.launched_at)
        return scaling_up(f"{host.id} ({host.type}) was launched {ago(facts.now - host.launched_at)}.")
    if facts.has_room:
        return None
    if facts.at_cap:
        return queue_busy(facts, work, f"They fill its maxvCpus of {facts.environment.max_vcpus}.")
    if any(one.tasks and one.total.holds(facts.demand.shape) for one in facts.joined):
        return queue_busy(facts, work)
    launched = [one for one in facts.launches or [] if not one.error]
    if launched and not facts.joined and facts.now - launched[0].at < HOST_START_SECONDS:
        return scaling_up(f"{launched[0].instance_id} was launched {ago(facts.now - launched[0].at)}.")
    return None
