"""Whether a host can reach ECS, followed hop by hop from each subnet."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpubatch.domain.base.causes import Cause, Finding
from gpubatch.domain.base.wording import lines, listed
from gpubatch.domain.diagnosis.waiting import firewalls, network_fixes
from gpubatch.domain.diagnosis.waiting.environment_facts import (
    EnvironmentFacts,
    NotChecked,
    Outcomes,
    RuledOut,
    Suspicion,
)
from gpubatch.domain.diagnosis.waiting.firewalls import HTTPS, REPLY_PORTS
from gpubatch.domain.diagnosis.waiting.vpc import ANYWHERE, Endpoint, Route, RouteTable, Subnet

_NEEDED = ("ecs", "ecs-agent")  # a host can join without ecs-telemetry
_ENDPOINTS = (*_NEEDED, "ecs-telemetry")


class BrokenHop(NamedTuple):
    """A hop at which the path to ECS ends."""

    what: str  # completes "Hosts can't reach ECS: ..."
    evidence: str
    fix: str


Hops = Iterator[BrokenHop | NotChecked]


def path_to_ecs(facts: EnvironmentFacts) -> Outcomes:
    subnets = facts.subnets_for(facts.candidates)
    if not subnets:
        return
    if facts.template and re.search(r"https?_proxy", facts.template.user_data, re.IGNORECASE):
        yield NotChecked("The hosts' user data sets a proxy, so their path to ECS was not checked.")
        return
    hops = {subnet.id: list(_hops(facts, subnet)) for subnet in subnets}
    not_checked = [hop for path in hops.values() for hop in path if isinstance(hop, NotChecked)]
    yield from not_checked
    # A host that is connected to ECS proves that its subnet works, whatever the routes seem to say.
    homes = [facts.instance_by_id.get(one.instance_id) for one in facts.joined]
    proven = {home.subnet for home in homes if home} if all(homes) else set(hops)
    broken = {
        subnet: breaks
        for subnet, path in hops.items()
        if subnet not in proven and (breaks := [hop for hop in path if isinstance(hop, BrokenHop)])
    }
    if not broken:
        if not not_checked and None not in facts.network:
            yield RuledOut.NETWORK
        yield from _dns(facts, subnets[0])
        return
    finding = _no_route([hop for path in broken.values() for hop in path], list(broken))
    stranded = any(host.subnet in broken for host in facts.unjoined)
    yield finding if stranded or len(broken) == len(hops) else Suspicion(finding)


def _no_route(breaks: list[BrokenHop], subnets: list[str]) -> Finding:
    return Finding(
        cause=Cause.NO_ROUTE_TO_ECS,
        summary=f"Hosts can't reach ECS, so they can't take jobs: {breaks[0].what}.",
        evidence=[*dict.fromkeys(one.evidence for one in breaks), f"This cuts off {listed(subnets)}."],
        fix=lines(*dict.fromkeys(one.fix for one in breaks)),
    )


def _dns(facts: EnvironmentFacts, subnet: Subnet) -> Outcomes:
    # Only a suspicion: the VPC's DHCP options may name DNS servers of its own.
    if facts.network.resolves_names is False and not facts.joined:
        enable = facts.target.aws(
            "ec2", "modify-vpc-attribute", "--vpc-id", subnet.vpc, "--enable-dns-support"
        )
        off = BrokenHop(
            "their VPC resolves no names", f"{subnet.vpc} has DNS support off.", f"Turn it on:\n{enable}"
        )
        yield Suspicion(_no_route([off], [one.id for one in facts.subnets or []]))


def _hops(facts: EnvironmentFacts, subnet: Subnet) -> Hops:
    if subnet.cidr is None:
        yield NotChecked(f"{subnet.id} has IPv6 only, and its path to ECS was not checked.")
        return
    # With private DNS, an endpoint takes the traffic even where there is a way to the internet.
    private = {
        one.service: one
        for one in facts.network.endpoints or []
        if one.service in _NEEDED and one.private_dns and one.state == "available"
    }
    for endpoint in private.values():
        yield from _through_endpoint(facts, subnet.id, subnet.cidr, endpoint)
    if len(private) < len(_NEEDED):
        for hop in _through_internet(facts, subnet):
            unsure = isinstance(hop, BrokenHop) and facts.network.endpoints is None
            yield (
                NotChecked("Hosts have no way to the internet, but may use VPC endpoints.") if unsure else hop
            )


def _host_groups(facts: EnvironmentFacts) -> tuple[str, ...]:
    return facts.environment.security_groups or (facts.template.security_groups if facts.template else ())


def _allow_out(facts: EnvironmentFacts) -> BrokenHop:
    ids = _host_groups(facts)
    return BrokenHop(
        "their security group lets no HTTPS out",
        f"No outbound rule of {listed(ids)} allows TCP 443 to ECS.",
        lines("Allow it:", network_fixes.allow_https(facts, "egress", ids[0], ANYWHERE)),
    )


def _through_endpoint(facts: EnvironmentFacts, subnet: str, cidr: str, endpoint: Endpoint) -> Hops:
    hosts = facts.network.groups(_host_groups(facts))
    if hosts and not firewalls.lets_out_to(hosts, endpoint.security_groups):
        yield _allow_out(facts)
    endpoint_groups = facts.network.groups(endpoint.security_groups)
    if endpoint_groups and not firewalls.lets_in(endpoint_groups, cidr, _host_groups(facts)):
        yield BrokenHop(
            "the security group of ECS's VPC endpoint keeps them out",
            f"{endpoint.id} ({endpoint.service}) is behind {listed(endpoint.security_groups)}, "
            f"with no inbound rule for TCP 443 from {cidr}.",
            lines(
                "Let the hosts in:", network_fixes.allow_https(facts, "ingress", endpoint_groups[0].id, cidr)
            ),
        )
    if subnet not in endpoint.subnets:  # an ACL sees only what crosses its subnet's edge
        yield from _acl(facts, subnet, public=False)


def _through_internet(facts: EnvironmentFacts, subnet: Subnet) -> Hops:
    table = facts.network.route_table(subnet.id)
    if table is None:
        yield NotChecked(f"The routes of {subnet.id} were not checked.")
        return
    route = table.default_route
    if route is None:
        yield _no_default_route(facts, subnet, table)
    elif route.blackhole:
        yield BrokenHop(
            "their default route leads to a gateway that is gone",
            f"In {table.id}, the route to {ANYWHERE} through {route.target} is a blackhole.",
            lines(
                "Point it at a gateway that exists:", network_fixes.set_route(facts, "replace-route", table)
            ),
        )
    elif route.target.startswith(("igw-", "nat-")):
        yield from (
            _public_ip(facts, subnet) if route.target.startswith("igw-") else _nat(facts, table, route.target)
        )
        hosts = facts.network.groups(_host_groups(facts))
        if hosts and not firewalls.lets_out_to_internet(hosts):
            yield _allow_out(facts)
        yield from _acl(facts, subnet.id, public=True)
    else:
        yield _not_followed(table, route)


def _not_followed(table: RouteTable, route: Route) -> NotChecked:
    return NotChecked(f"{table.id} sends traffic to {route.target}. The path beyond it was not checked.")


def _no_default_route(facts: EnvironmentFacts, subnet: Subnet, table: RouteTable) -> BrokenHop | NotChecked:
    for route in table.routes:
        elsewhere = route.target.startswith(("tgw-", "pcx-", "vgw-", "arn:"))  # may hold shared endpoints
        in_part = firewalls.may_be_public(route.destination) and not route.target.startswith(
            ("vpce-", "local")
        )
        if not route.blackhole and (elsewhere or in_part):
            return _not_followed(table, route)
    endpoints = {one.service: one for one in facts.network.endpoints or [] if one.service in _ENDPOINTS}
    which = "The subnet's" if subnet.id in table.subnets else "The VPC's main"
    evidence = f"{which} route table, {table.id}, has no route to {ANYWHERE}"
    if not endpoints:
        return BrokenHop(
            "their subnet has no route out",
            f"{evidence}, and the VPC has no endpoints for ECS.",
            lines(
                f"Add a default route (or VPC endpoints for {listed(_ENDPOINTS)}):",
                network_fixes.set_route(facts, "create-route", table, public=subnet.gives_public_ip),
            ),
        )
    faults = [
        fault for service in _ENDPOINTS if (fault := _endpoint_fault(facts, subnet, service, endpoints))
    ]
    return BrokenHop(
        "their subnet has no route out, and ECS's VPC endpoints are incomplete",
        f"{evidence}, and {listed(what for what, _ in faults)}.",
        lines("Complete the endpoints:", *(fix for _, fix in faults)),
    )


def _endpoint_fault(
    facts: EnvironmentFacts, subnet: Subnet, service: str, endpoints: dict[str, Endpoint]
) -> tuple[str, str] | None:
    endpoint = endpoints.get(service)
    if endpoint and endpoint.state == "available":
        enable = ("--vpc-endpoint-id", endpoint.id, "--private-dns-enabled")
        off = f"{endpoint.id} ({service}) has private DNS off"
        return (
            None if endpoint.private_dns else (off, facts.target.aws("ec2", "modify-vpc-endpoint", *enable))
        )
    what = f"{endpoint.id} ({service}) is {endpoint.state}" if endpoint else f"{service} has no endpoint"
    return what, network_fixes.create_endpoint(facts, subnet, service, like=next(iter(endpoints.values())))


def _public_ip(facts: EnvironmentFacts, subnet: Subnet) -> Hops:
    if any(host.subnet == subnet.id and host.has_public_ip for host in facts.unjoined):
        return
    what = "they get no public address, and an internet gateway is no use without one"
    if facts.template and facts.template.public_ip is False:
        yield BrokenHop(
            what,
            f"The launch template {facts.template.name} turns them off, or has several interfaces.",
            "Set AssociatePublicIpAddress on a single interface, or use subnets behind a NAT gateway.",
        )
    elif subnet.gives_public_ip or (facts.template and facts.template.public_ip):
        return
    elif facts.environment.template_overridden or (facts.environment.template and not facts.template):
        yield NotChecked(
            f"{subnet.id} assigns no public address, but a launch template that was not read may."
        )
    else:
        assign = ("--subnet-id", subnet.id, "--map-public-ip-on-launch")
        yield BrokenHop(
            what,
            f"{subnet.id} routes to an internet gateway, but assigns no public IP.",
            lines("Give new hosts one:", facts.target.aws("ec2", "modify-subnet-attribute", *assign)),
        )


def _nat(facts: EnvironmentFacts, table: RouteTable, nat_id: str) -> Hops:
    nat = next((one for one in facts.network.nat_gateways or [] if one.id == nat_id), None)
    if nat and nat.state not in ("available", "pending"):
        yield BrokenHop(
            "their NAT gateway is not working",
            f"{table.id} routes through {nat.id}, which is {nat.state}.",
            lines(
                "Route through one that is available:", network_fixes.set_route(facts, "replace-route", table)
            ),
        )
        return
    onward = facts.network.route_table(nat.subnet) if nat and nat.subnet else None
    route = onward.default_route if onward else None
    if not (nat and nat.public and nat.subnet and onward):
        yield NotChecked(f"The path beyond {nat_id} was not checked.")
    elif route is None or route.blackhole or route.target.startswith("nat-"):
        action = "replace-route" if route else "create-route"
        yield BrokenHop(
            "their NAT gateway is itself in a subnet with no way out",
            f"{nat.id} is in {nat.subnet}, whose table {onward.id} has no route to an internet gateway.",
            "Create a NAT gateway in a public subnet, and route the hosts' subnets through that."
            if onward == table
            else lines("Give it one:", network_fixes.set_route(facts, action, onward, public=True)),
        )
    elif route.target.startswith("igw-"):
        yield from _acl(facts, nat.subnet, public=True)
    else:
        yield _not_followed(onward, route)


def _acl(facts: EnvironmentFacts, subnet: str, *, public: bool) -> Hops:
    """ACLs keep no state, so the call and its reply must each be allowed."""
    acl = facts.network.acl(subnet)
    if acl is None:
        return
    for outbound, ports in ((True, (HTTPS,)), (False, REPLY_PORTS)):
        if rule := firewalls.denying_rule(acl, outbound=outbound, ports=ports, public=public):
            which = "the default rule" if rule.number > 32766 else f"rule {rule.number}"
            stops = "outbound TCP 443" if outbound else "the replies, inbound on TCP 1024-65535"
            yield BrokenHop(
                "a network ACL blocks them",
                f"In {acl.id}, {which} denies {stops}.",
                lines("Allow it:", network_fixes.override_acl_rule(facts, acl, rule)),
            )
