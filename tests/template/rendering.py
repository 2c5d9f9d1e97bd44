"""The template as CloudFormation would see it, for some parameters. Each resource is named after its id."""

from collections import defaultdict

from gpubatch.assets import project_root
from gpubatch.domain.hardware.catalogue import GPU_MODELS
from gpubatch.template import Created, Resolver, as_text
from gpubatch_local.deploy.template import expand, pseudo_parameters, read, settle_parameters

TEMPLATE = project_root() / "template.yaml"
DATA_BUCKETS = [f"{n:02}{'b' * 61}" for n in range(20)]
JOB_ROLES = [f"arn:aws:iam::123456789012:role/{n}{'r' * 63}" for n in range(10)]
READ_ONLY_BUCKETS = [f"{n:02}{'r' * 61}" for n in range(10)]
FILE_SYSTEMS = [
    f"arn:aws:{service}:us-east-1:123456789012:file-system/fs-{n:017}"
    for service in ("elasticfilesystem", "s3files")
    for n in range(5)
]
# Every feature, with lists as long as they may be.
EVERYTHING = {
    **{model.switch: "true" for model in GPU_MODELS},
    **{model.optional.switch: "true" for model in GPU_MODELS if model.optional},
    "AlertEmail": "team@example.com",
    "AllowConnect": "true",
    "AmiDate": "2026-12-25",
    "DataBuckets": ",".join(DATA_BUCKETS),
    "DomainName": "jobs.example.com",
    "EnableDashboard": "true",
    "EnableMetrics": "false",
    "FileSystems": ",".join(FILE_SYSTEMS),
    "HostedZoneId": "Z0123456789",
    "ImageId": "ami-0123456789abcdef0",
    "JobRoles": ",".join(JOB_ROLES),
    "KeepWarmMinutes": "20",
    "ReadOnlyBuckets": ",".join(READ_ONLY_BUCKETS),
    "SlackWebhookSecret": "slack-webhook",
    "WatchQueues": "*",
    "Zones": ",".join(f"us-east-1{letter}" for letter in "fedcba"),
}


class _Attributes(dict):
    def __init__(self, name):
        self._name = name

    def __contains__(self, attribute):
        return True

    def __missing__(self, attribute):
        return f"{self._name}.{attribute}"


class Rendered:
    def __init__(self, template, parameters):
        wanted = defaultdict(set)

        def look_up(other):
            wanted[name].add(other)
            return Created(other, _Attributes(other))

        resolver = Resolver(template, pseudo_parameters("the-stack-id") | parameters, look_up)
        self.resources, self.outputs = {}, {}
        for section, made in (("Resources", self.resources), ("Outputs", self.outputs)):
            for key, declared in template[section].items():
                name = key if section == "Resources" else "Outputs"
                if "Condition" not in declared or resolver.holds(declared["Condition"]):
                    made[key] = resolver.resolve(declared)
                    wanted[name].update(as_list(declared.get("DependsOn", [])))
        self.depends_on = dict(wanted)

    def __getitem__(self, name):
        return self.resources[name].get("Properties", {})

    def of_type(self, kind):
        return {name: self[name] for name, one in self.resources.items() if one["Type"] == f"AWS::{kind}"}

    def policies_of(self, name):
        """The documents of a managed policy, or of a role but for those that AWS manages."""
        if "PolicyDocument" in self[name]:
            return [self[name]["PolicyDocument"]]
        managed = [self[arn] for arn in self[name].get("ManagedPolicyArns", []) if arn in self.resources]
        return [policy["PolicyDocument"] for policy in managed + self[name].get("Policies", [])]


def as_list(value):
    return value if isinstance(value, list) else [value]


def actions_of(stack, who):
    statements = (one for document in stack.policies_of(who) for one in document["Statement"])
    return {action for one in statements if one["Effect"] == "Allow" for action in as_list(one["Action"])}


def render(given, path=TEMPLATE):
    template = read(path)
    defaults = {name: as_text(declared["Default"]) for name, declared in template["Parameters"].items()}
    parameters = settle_parameters(template, defaults | given)
    return Rendered(expand(template, parameters), parameters)
