"""The commands that repair a host's path to ECS."""

from gpubatch.domain.base.wording import lines
from gpubatch.domain.diagnosis.waiting.environment_facts import EnvironmentFacts
from gpubatch.domain.diagnosis.waiting.firewalls import HTTPS
from gpubatch.domain.diagnosis.waiting.vpc import ANYWHERE, Acl, AclRule, Endpoint, RouteTable, Subnet


def set_route(facts: EnvironmentFacts, action: str, table: RouteTable, *, public: bool | None = None) -> str:
    """Gives a table its default route, through a gateway that the VPC has, if it has one."""
    if public is None:
        public = bool(table.default_route and table.default_route.target.startswith("igw-"))
    if public:
        option, found = "--gateway-id", facts.network.internet_gateways or []
        missing = (
            "No internet gateway was found. Attach one to the VPC, and put its id in place of GATEWAY_ID."
        )
    else:
        nats = facts.network.nat_gateways or []
        option, found = (
            "--nat-gateway-id",
            [one.id for one in nats if one.public and one.state == "available"],
        )
        missing = (
            "No NAT gateway was found. Create one in a public subnet, and put its id in place of GATEWAY_ID."
        )
    route = ("--route-table-id", table.id, "--destination-cidr-block", ANYWHERE)
    command = facts.target.aws("ec2", action, *route, option, found[0] if found else "GATEWAY_ID")
    return command if found else lines(command, missing)


def allow_https(facts: EnvironmentFacts, direction: str, group: str, cidr: str) -> str:
    rule = ("--group-id", group, "--protocol", "tcp", "--port", HTTPS, "--cidr", cidr)
    return facts.target.aws("ec2", f"authorize-security-group-{direction}", *rule)


def create_endpoint(facts: EnvironmentFacts, subnet: Subnet, service: str, *, like: Endpoint) -> str:
    return facts.target.aws(
        *("ec2", "create-vpc-endpoint", "--vpc-id", subnet.vpc, "--vpc-endpoint-type", "Interface"),
        *("--service-name", f"com.amazonaws.{facts.target.region}.{service}", "--private-dns-enabled"),
        *("--subnet-ids", *(like.subnets or [subnet.id])),
        *("--security-group-ids", *(like.security_groups or ["GROUP_ID"])),
    )


def override_acl_rule(facts: EnvironmentFacts, acl: Acl, rule: AclRule) -> str:
    """Allows HTTPS, or its replies, in an entry before `rule`. If no number is free there, it replaces `rule`."""
    taken = {one.number for one in acl.rules if one.outbound == rule.outbound}
    number = next((n for n in range(min(rule.number - 1, 900), 0, -1) if n not in taken), None)
    direction, ports = (
        ("--egress", "From=443,To=443") if rule.outbound else ("--ingress", "From=1024,To=65535")
    )
    return facts.target.aws(
        *("ec2", "create-network-acl-entry" if number else "replace-network-acl-entry"),
        *("--network-acl-id", acl.id, direction, "--rule-number", number or rule.number),
        *("--protocol", "tcp", "--port-range", ports, "--cidr-block", ANYWHERE, "--rule-action", "allow"),
    )
