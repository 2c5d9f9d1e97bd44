"""Why no host can run a job, and the smallest change that would let it run."""

from gpubatch.domain.base.causes import Cause, Diagnosis, Finding
from gpubatch.domain.base.units import format_size
from gpubatch.domain.base.wording import gpubatch, lines
from gpubatch.domain.hardware.catalogue import MODELS, InstanceType
from gpubatch.domain.hardware.quotas import quota_too_low
from gpubatch.domain.hardware.resources import GpuSpec, Market
from gpubatch.domain.placement.account import AccountFacts
from gpubatch.domain.placement.optional_sizes import best_after_a_switch
from gpubatch.domain.placement.options import Need, Option, options_for, over_max_vcpus
from gpubatch.domain.placement.prices import format_hourly

_LARGE_REGIONS = ("us-east-1", "us-west-2", "eu-central-1")


def explain_refusal(need: Need, options: list[Option], facts: AccountFacts) -> Diagnosis:
    """For a job that has no option that can start."""
    fitting = [option for option in options if not option.misfit]
    suiting = [option for option in fitting if option.enabled]
    offered = [option for option in suiting if option.offered]
    hosts = [option.host for option in options if option.enabled]
    has_such_gpus = any(need.has_gpu_memory(host) and need.is_new_enough(host) for host in hosts)
    if options and not any(need.is_new_enough(option.host) for option in options):
        found = _too_old(need)
    elif not suiting:
        only_off = fitting and not has_such_gpus
        found = _not_enabled(fitting, facts) if only_off else _too_large(need, options, facts)
    elif over_max_vcpus(need, facts):
        found = _over_max_vcpus(need, facts)
    elif not offered:
        found = _not_in_zone(suiting, facts)
    else:
        found = _quota_too_low(offered, facts)
    nearest = _nearest_request(need, facts, "would work")
    if not nearest and found.cause is not Cause.QUOTA_TOO_LOW:
        nearest = _nearest_request(need, facts.but(quotas={}), "fits, once the quota is raised,")
    switched = None if over_max_vcpus(need, facts) else best_after_a_switch(need, facts)
    fix = lines(found.fix, switched and switched.advice, nearest if need.negotiable else None)
    return Diagnosis(
        cause=found.cause,
        code=found.code,
        summary=found.summary,
        evidence=found.evidence,
        fix=fix or ("Ask for less." if need.negotiable else ""),
        not_checked=facts.not_checked,
    )


def _deploy(facts: AccountFacts, parameter: str) -> str:
    return gpubatch(facts.stack, "deploy", "--parameter", parameter)


def _enable(model: str, facts: AccountFacts) -> str:
    return _deploy(facts, f"{MODELS[model].switch}=true")


def _another_region(facts: AccountFacts) -> str:
    regions = ",".join(dict.fromkeys([facts.region, *_LARGE_REGIONS]))
    return f"Deploy in a Region that offers it. To compare some:\n  gpubatch gpus --regions {regions}"


def _not_enabled(fitting: list[Option], facts: AccountFacts) -> Finding:
    # Turning on a model that the Region lacks would fail the deploy.
    sold = [option for option in fitting if facts.offered is None or facts.offered.get(option.host.name)]
    host = (sold or fitting)[0].host
    model = str(host.gpu)
    return Finding(
        cause=Cause.GPU_NOT_ENABLED,
        summary=f"This job needs a GPU that the stack does not have, such as {model}.",
        evidence=[
            f"The stack has {', '.join(facts.models) or 'no GPU model'} enabled.",
            f"The cheapest host that fits is {host.name}."
            if sold
            else f"{host.name} would fit, but {facts.region} does not offer it.",
        ],
        fix=f"Turn {model} on:\n{_enable(model, facts)}" if sold else _another_region(facts),
    )


def _too_old(need: Need) -> Finding:
    models = [MODELS[name] for name in need.gpu.models or MODELS]
    return Finding(
        cause=Cause.JOB_DOES_NOT_FIT,
        code="gpu_too_old",
        summary=f"This job needs compute capability {need.gpu.compute_capability}, and allows no GPU that has it.",
        evidence=[f"{model.name} has {model.compute_capability}." for model in models],
        fix="A request keeps its workload's `gpu.compute_capability`, unless it gives one, as in `T4,sm_75`.",
    )


def _too_large(need: Need, options: list[Option], facts: AccountFacts) -> Finding:
    options = [option for option in options if need.is_new_enough(option.host)]
    hosts = [option.host for option in options if option.enabled] or [option.host for option in options]
    largest = max(hosts, key=lambda host: _share_met(need, host))
    elsewhere = next((option.host for option in options if not option.misfit), None)
    return Finding(
        cause=Cause.JOB_DOES_NOT_FIT,
        summary="No host is large enough for this job.",
        evidence=[
            f"The largest host that it may use is {largest.name}: {need.misfit(largest)}.",
            *_sidecars(need),
        ],
        fix=f"It would fit {elsewhere.name}, once {elsewhere.gpu} is on:\n{_enable(elsewhere.gpu, facts)}"
        if elsewhere and elsewhere.gpu
        else "",
    )


def _share_met(need: Need, host: InstanceType) -> tuple[int, int, int, int]:
    """Ranks hosts that are too small. More of a resource than the job asks for does not count."""
    return (
        min(_gpu_gb(host) * 1024, need.gpu.memory or 0),
        min(host.gpus, need.gpu.count),
        min(host.vcpus, need.least_vcpus),
        host.memory_mib,
    )


def _over_max_vcpus(need: Need, facts: AccountFacts) -> Finding:
    return Finding(
        cause=Cause.JOB_DOES_NOT_FIT,
        summary="This job needs more vCPUs than the stack may run.",
        evidence=[f"It needs {need.least_vcpus} vCPUs, and MaxVcpus is {facts.max_vcpus}.", *_sidecars(need)],
        fix="Raise the limit:\n" + _deploy(facts, f"MaxVcpus={need.least_vcpus}"),
    )


def _sidecars(need: Need) -> list[str]:
    if not (need.reserved_vcpus or need.reserved_memory_mib):
        return []
    return [f"That counts {need.reserved_vcpus} vCPUs and {need.reserved_memory_mib:,} MiB for its sidecars."]


def _not_in_zone(suiting: list[Option], facts: AccountFacts) -> Finding:
    region_wide = facts.but(zones=None)
    host = next((option.host for option in suiting if region_wide.zones_with(option.host)), suiting[0].host)
    sold_in, present = region_wide.zones_with(host) or [], facts.zones or []
    add_a_zone = (
        "Add one of those zones. With a VPC of your own, add a subnet in it to SubnetIds; otherwise:\n"
        + _deploy(facts, f"Zones={','.join(present + sold_in[:1])}")
    )
    return Finding(
        cause=Cause.TYPE_NOT_IN_ZONE,
        summary="No host that fits this job is offered in the stack's zones, so waiting would not help.",
        evidence=[
            *([f"The stack's subnets are in {', '.join(present)}."] if present else []),
            f"{host.name} fits, and is offered in {', '.join(sold_in) or f'no zone of {facts.region}'}.",
        ],
        fix=add_a_zone if sold_in else _another_region(facts),
    )


def _quota_too_low(offered: list[Option], facts: AccountFacts) -> Finding:
    # Ask for the kind of host that the job would get, not for a more expensive kind that has a smaller size.
    kind = [option for option in offered if option.host.quota_class == offered[0].host.quota_class]
    host = min((option.host for option in kind), key=lambda host: host.vcpus)
    limits = sorted({(option.market, option.short_quota) for option in kind if option.short_quota})
    found = quota_too_low([limit for _, limit in limits], host.name, host.vcpus, region=facts.region)
    if any(limit.vcpus for _, limit in limits):
        return found
    # A quota of 0 marks a new account. The functions don't read its plan, and the request can take days.
    plan = "A new account must also leave AWS's Free plan, on which no host starts. To check:"
    return found.but(fix=lines(found.fix, plan, gpubatch(facts.stack, "doctor")))


def _gpu_gb(host: InstanceType) -> int:
    return MODELS[host.gpu].memory_gb if host.gpu else 0


def _nearest_request(need: Need, facts: AccountFacts, promise: str) -> str | None:
    """Suggests the smallest reduction of the request that some host could run."""
    anything = Need(
        gpu=GpuSpec(count=min(need.gpu.count, 1), compute_capability=need.gpu.compute_capability),
        vcpus=1,
        reserved_vcpus=need.reserved_vcpus,
        reserved_memory_mib=need.reserved_memory_mib,
    )
    able = [option for option in options_for(anything, facts) if option.can_start]
    if not able or over_max_vcpus(anything, facts):
        return None
    cuts = [(_cut_to(option, need, facts), option) for option in able]
    cut, option = min(cuts, key=lambda pair: (_loss(need, *pair), pair[1].rank))
    fields = {
        "gpu": f"{option.host.gpu}:{cut.gpu.count}" if option.host.gpu else 0,
        "vcpus": cut.vcpus,
        "memory": cut.memory_mib and format_size(cut.memory_mib),
        "market": None if cut.market is Market.SPOT_FIRST else cut.market.value,
    }
    written = ", ".join(f"{name}: {value}" for name, value in fields.items() if value is not None)
    price = f"{option.market.label}, {format_hourly(option.price.usd)}"
    return f"The nearest request that {promise} is `{written}` ({option.host.name}, {price})."


def _cut_to(option: Option, need: Need, facts: AccountFacts) -> Need:
    host = option.host
    free_vcpus = min(host.vcpus, facts.max_vcpus or host.vcpus) - need.reserved_vcpus
    free_mib = host.usable_memory_mib - need.reserved_memory_mib
    too_much = need.memory_mib is not None and need.memory_mib > free_mib
    return need.but(
        gpu=need.gpu.but(count=min(need.gpu.count, host.gpus)),
        # A CPU job that names nothing has a default, which may itself be too much.
        vcpus=free_vcpus if need.least_vcpus - need.reserved_vcpus > free_vcpus else need.vcpus,
        memory_mib=free_mib // 1024 * 1024 if too_much else need.memory_mib,
        market=need.market if option.market in need.markets else option.market,
    )


def _loss(need: Need, cut: Need, option: Option) -> tuple[bool, float, bool]:
    """Ranks a suggestion: another model is the largest change, then less of any resource, then another market."""
    named = need.gpu.models
    gpu_mib = max(need.gpu.memory or 0, min((MODELS[name].memory_gb * 1024 for name in named), default=0))
    asked_and_kept = [
        (need.gpu.count, cut.gpu.count),
        (gpu_mib, _gpu_gb(option.host) * 1024),
        (need.vcpus, cut.vcpus),
        (need.memory_mib, cut.memory_mib),
    ]
    lost = sum(max(0.0, 1 - (kept or 0) / asked) for asked, kept in asked_and_kept if asked)
    return bool(named) and option.host.gpu not in named, round(lost, 6), cut.market is not need.market
