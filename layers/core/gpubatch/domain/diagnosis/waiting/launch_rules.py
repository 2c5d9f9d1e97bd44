"""Whether EC2 can launch a host for the environment."""

import math
import re

from gpubatch.domain.base.causes import Cause, Finding
from gpubatch.domain.base.wording import counted, lines, listed
from gpubatch.domain.diagnosis.evidence import with_evidence
from gpubatch.domain.diagnosis.waiting.environment_facts import (
    EnvironmentFacts,
    NotChecked,
    Outcomes,
    RuledOut,
    Suspicion,
)
from gpubatch.domain.diagnosis.waiting.facts import HostType, Launch, QuotaState
from gpubatch.domain.diagnosis.waiting.free_plan import free_plan
from gpubatch.domain.diagnosis.waiting.launch_errors import (
    LaunchError,
    failed_with,
    launch_evidence,
    refusal_of,
)
from gpubatch.domain.diagnosis.waiting.launch_refusals import REFUSALS, UNKNOWN_REFUSAL
from gpubatch.domain.hardware.quotas import quota_evidence, quota_for, quota_request, quota_too_low
from gpubatch.domain.hardware.resources import Market
from gpubatch.domain.placement.account import is_zone_of

# Auto Scaling moves on to another zone when a launch fails, so only this many failures in a row are a fault.
_PERSISTENT = 3


def account_plan(facts: EnvironmentFacts) -> Outcomes:
    if failed := failed_with(facts, LaunchError.FREE_PLAN):
        yield free_plan(*launch_evidence(facts, failed))


def _is_only_failure(facts: EnvironmentFacts, failed: list[Launch], *, settings_read: bool) -> bool:
    """Whether every launch fails in this way. One is enough if there are no settings to say otherwise."""
    return len(failed) == len(facts.failed_launches) >= (_PERSISTENT if settings_read else 1)


def zones(facts: EnvironmentFacts) -> Outcomes:
    failed = failed_with(facts, LaunchError.ZONE)
    known = facts.offerings is not None and bool(facts.subnets) and bool(facts.fitting)
    unsold = facts.types == [] or (known and not facts.subnets_for(facts.fitting))
    only_failure = _is_only_failure(facts, failed, settings_read=known)
    if not only_failure and (not unsold or _has_fitting_host(facts)):
        if known:
            yield RuledOut.ZONES
        return
    ours = sorted({subnet.zone for subnet in facts.subnets or []})
    selling = _offering_zones(facts)
    names = listed([host.name for host in facts.fitting] or facts.environment.instance_types, 4)
    evidence = [f"Its subnets are in {listed(ours)}."] if ours else []
    if known or unsold:
        evidence.append(f"{names}: offered in {listed(selling) or f'no zone of {facts.target.region}'}.")
    yield Finding(
        cause=Cause.TYPE_NOT_IN_ZONE,
        summary=f"The hosts that fit are not sold in the zones of {facts.name}. Waiting will not help.",
        evidence=[*evidence, *launch_evidence(facts, failed)],
        fix=_move_zones(facts, selling) if selling or not unsold else _other_hosts(facts),
    )


def _offering_zones(facts: EnvironmentFacts) -> list[str]:
    """The zones that offer a host that fits."""
    offered = {zone for host in facts.fitting for zone in (facts.offerings or {}).get(host.name, ())}
    return sorted(zone for zone in offered if is_zone_of(facts.target.region, zone))


def _move_zones(facts: EnvironmentFacts, selling: list[str]) -> str:
    where = listed(selling, conjunction="or") or "a zone that offers them"
    if facts.target.stack and not facts.demand.shape.gpus:
        zones_now = sorted({subnet.zone for subnet in facts.subnets or []})
        return lines(
            f"Give the stack a subnet in {where}. In a VPC of your own, add one to SubnetIds. Otherwise:",
            facts.target.deploy(f"Zones={','.join([*zones_now, *(selling[:1] or ['ZONE'])])}"),
        )
    if facts.target.stack:
        return lines(
            f"Give the stack a subnet in {where}. In a VPC of your own, add one to SubnetIds. Otherwise "
            "add every zone that sells the GPUs:",
            facts.target.deploy("Zones=all"),
        )
    return lines(f"Give the environment a subnet in {where}:", _add_subnet(facts))


def _add_subnet(facts: EnvironmentFacts) -> str:
    return facts.reconfigure(f"subnets={','.join([*facts.environment.subnets, 'NEW_SUBNET'])}")


def _other_hosts(facts: EnvironmentFacts) -> str:
    if facts.target.stack and not facts.demand.shape.gpus:
        return "Ask for other `vcpus` or `memory`, or use another Region."
    if facts.target.stack:
        return lines(
            "Ask for another GPU model, or use another Region. To compare:", facts.target.gpubatch("gpus")
        )
    return "Give the environment instance types that this Region offers, or use another Region."


def _has_fitting_host(facts: EnvironmentFacts) -> bool:
    """A host that exists proves that one could be launched, whatever the settings seem to say."""
    return bool(facts.booting) or any(one.total.holds(facts.demand.shape) for one in facts.joined)


def quotas(facts: EnvironmentFacts) -> Outcomes:
    failed = failed_with(facts, LaunchError.QUOTA)
    nodes = facts.demand.nodes
    limits = [(host, facts.quotas[host.name]) for host in facts.candidates if host.name in facts.quotas]
    if not limits or len(limits) < len(facts.candidates):
        if failed:
            yield _quota_by_message(facts, failed)
        elif any(quota_for(host.name, facts.environment.market) is None for host in facts.candidates):
            yield NotChecked(f"The quotas of some instance types of {facts.name} were not checked.")
        return
    within = [(host, state) for host, state in limits if host.vcpus * nodes <= state.vcpus]
    if not within and (failed or not _has_fitting_host(facts)):
        yield _quota_too_low(facts, *limits[0], failed)
    elif within and failed:
        yield _quota_in_use(facts, *within[0], failed)
    elif within and all(state.used + host.vcpus * nodes > state.vcpus for host, state in within):
        yield Suspicion(_quota_in_use(facts, *within[0], []))
    else:
        yield RuledOut.QUOTAS


def _quota_too_low(
    facts: EnvironmentFacts, host: HostType, state: QuotaState, failed: list[Launch]
) -> Finding:
    finding = quota_too_low(
        [state.limit], host.name, host.vcpus, region=facts.target.region, nodes=facts.demand.nodes
    )
    return with_evidence(finding, *launch_evidence(facts, failed))


def _quota_in_use(
    facts: EnvironmentFacts, host: HostType, state: QuotaState, failed: list[Launch]
) -> Finding:
    needed = host.vcpus * facts.demand.nodes
    evidence = quota_evidence(
        [state.limit], host.name, host.vcpus, region=facts.target.region, nodes=facts.demand.nodes
    )
    if state.holders:
        holders = listed(f"{one.id} ({one.type})" for one in state.holders)
        evidence.append(f"In use: {counted(state.used, 'vCPU')}, by {holders}.")
    if state.holders is not None and state.used + needed <= state.vcpus:
        evidence.append(
            "That should leave room. Batch may want a larger size, or EC2 may still count capacity "
            "reservations, Spot requests that have just ended, or the quota as it was before a raise."
        )
    return Finding(
        cause=Cause.QUOTA_IN_USE,
        summary="Other instances are using your EC2 quota. The job will start when one of them ends.",
        evidence=[*evidence, *launch_evidence(facts, failed)],
        fix=lines(
            "Wait, stop an instance that you don't need, or ask AWS for more:",
            quota_request(state.quota, at_least=state.vcpus + needed, region=facts.target.region),
        ),
    )


def _quota_by_message(facts: EnvironmentFacts, failed: list[Launch]) -> Finding:
    """Service Quotas could not be read, so the limit is taken from EC2's error message."""
    host = facts.candidates[0] if facts.candidates else None
    needed = (host.vcpus if host else math.ceil(facts.demand.shape.vcpus)) * facts.demand.nodes
    said = re.search(r"vCPU limit of (\d+)", failed[0].error or "")
    limit = int(said[1]) if said else None
    in_use = limit >= needed if limit is not None else _has_fitting_host(facts)
    quota = quota_for(
        host.name if host else "".join(facts.environment.instance_types[:1]), facts.environment.market
    )
    wanted = needed + (limit or needed) if in_use else needed
    return Finding(
        cause=Cause.QUOTA_IN_USE if in_use else Cause.QUOTA_TOO_LOW,
        summary="EC2 refuses to launch a host because it would exceed your quota.",
        evidence=launch_evidence(facts, failed),
        fix=lines(
            "Ask AWS for more, in Service Quotas.",
            quota_request(quota, at_least=wanted, region=facts.target.region) if quota else None,
        ),
    )


def addresses(facts: EnvironmentFacts) -> Outcomes:
    failed = failed_with(facts, LaunchError.ADDRESSES)
    subnets = facts.subnets_for(facts.candidates)
    full = [subnet for subnet in subnets if subnet.cidr and not subnet.free_addresses]
    all_full = bool(subnets) and full == subnets
    only_failure = _is_only_failure(facts, failed, settings_read=bool(subnets))
    if not (only_failure or (all_full and (failed or not _has_fitting_host(facts)))):
        if subnets and not all_full:
            yield RuledOut.ADDRESSES
        return
    more = (
        "add a larger subnet to the stack's SubnetIds."
        if facts.target.stack
        else lines("add a larger subnet:", _add_subnet(facts))
    )
    yield Finding(
        cause=Cause.SUBNET_FULL,
        summary=f"There is no free IP address for another host in the subnets of {facts.name}.",
        evidence=[
            *(f"{one.id} ({one.cidr}, {one.zone}) has {one.free_addresses} free." for one in full or subnets),
            *launch_evidence(facts, failed),
        ],
        fix=f"Delete network interfaces that are not in use, or {more}",
    )


def spot_price(facts: EnvironmentFacts) -> Outcomes:
    failed = failed_with(facts, LaunchError.PRICE)
    bid, usual = facts.environment.bid_percent, facts.on_demand_prices or {}
    zones_used = {subnet.zone for subnet in facts.subnets or []}
    prices = [one for one in facts.spot_prices or [] if one.zone in zones_used]
    outbid = bool(prices) and all(
        one.usd > usual.get(one.instance_type, math.inf) * bid / 100 for one in prices
    )
    if not failed and not outbid:
        return
    evidence = [f"{facts.name} bids at most {bid}% of the On-Demand price.", *launch_evidence(facts, failed)]
    if prices:
        best = min(prices, key=lambda price: price.usd)
        evidence.append(f"The lowest price now is ${best.usd:g} an hour: {best.instance_type}, {best.zone}.")
        if best.instance_type in usual:
            evidence.append(f"The bid for it is ${usual[best.instance_type] * bid / 100:.4g}.")
    finding = Finding(
        cause=Cause.SPOT_PRICE_TOO_LOW,
        summary="The Spot price is above the most that the environment will pay.",
        evidence=evidence,
        fix=lines(
            "Lift the cap. You pay the market's price, not your bid:",
            facts.change("SpotMaxPricePercent=100", "bidPercentage=100"),
        )
        if bid < 100
        else "Spot costs as much as On-Demand now"
        + ("." if facts.target.stack else ", so run the job On-Demand."),
    )
    yield finding if failed else Suspicion(finding)


def capacity(facts: EnvironmentFacts) -> Outcomes:
    if failed := failed_with(facts, LaunchError.CAPACITY):
        yield no_capacity(facts, launch_evidence(facts, failed))
    if facts.environment.kind == "SPOT" and facts.environment.strategy == "BEST_FIT":
        yield NotChecked(f"{facts.name} launches through Spot Fleet, whose history was not read.")
    elif facts.launches is not None and not facts.failed_launches:
        yield RuledOut.LAUNCHES


def no_capacity(facts: EnvironmentFacts, evidence: list[str]) -> Finding:
    ours = sorted({subnet.zone for subnet in facts.subnets_for(facts.candidates)})
    untried = [zone for zone in _offering_zones(facts) if zone not in ours]
    if ours and facts.candidates:
        tried = f"It may launch {listed((host.name for host in facts.candidates), 4)}, in {listed(ours)}."
        evidence = [*evidence, tried]
    spot = facts.environment.market is Market.SPOT
    market = "Submit the job to an On-Demand queue: Batch does not reliably fall back by itself."
    wider = "Allow more instance families in the environment."
    if facts.environment.strategy == "BEST_FIT":
        wider += " BEST_FIT waits for one type, so replace it with an environment of another strategy."
    more_zones = _move_zones(facts, untried) if untried and ours else None
    # A stack's diagnosis serves many jobs. `domain/job/advice.py` adds what each of them could change.
    ways = [more_zones] if facts.target.stack else [market if spot else None, more_zones, wider]
    return Finding(
        cause=Cause.NO_SPOT_CAPACITY if spot else Cause.NO_CAPACITY,
        summary=f"EC2 has no {facts.environment.market.label} capacity for these hosts right now.",
        evidence=evidence,
        fix=lines("Batch keeps trying." + " To start sooner:" * any(ways), *ways),
    )


def refusals(facts: EnvironmentFacts) -> Outcomes:
    """Launches that the account, or the environment's own settings, forbid."""
    template = facts.template
    names = {
        "name": facts.name,
        "template": f"the launch template {template.name}" if template else "the launch template",
        "keys": listed(template.kms_keys if template else ())
        or "the key of the AMI, or the default key for EBS",
    }
    failed = failed_with(facts, LaunchError.REFUSED)
    for refusal in (*REFUSALS, UNKNOWN_REFUSAL):
        if own := [one for one in failed if refusal_of(one) is refusal]:
            fix = (facts.target.stack and refusal.fix_in_stack) or refusal.fix
            yield Finding(
                cause=refusal.cause,
                code=refusal.code,
                summary=refusal.summary.format_map(names),
                evidence=launch_evidence(facts, own),
                fix=lines(
                    fix.format_map(names), facts.target.aws(*refusal.command) if refusal.command else None
                ),
            )
