"""Creates the template's resources, each after those that it refers to."""

from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from gpubatch.template import Created, Resolver, Template
from gpubatch_local.cloud import Cloud
from gpubatch_local.config import Config
from gpubatch_local.deploy import compute, data, serverless, template
from gpubatch_local.deploy.resource import Creator, Resource
from gpubatch_local.errors import AwsError, LocalStackError
from gpubatch_local.iam.policy import as_list
from gpubatch_local.names import arn


def _inert(*attributes: str) -> Creator:
    """A creator for a resource type that has no effect locally."""

    def create(resource: Resource) -> Created:
        resource.take_remaining()
        return Created(resource.logical_id, {name: arn("local", resource.logical_id) for name in attributes})

    return create


CREATORS = {
    **compute.CREATORS,
    **data.CREATORS,
    **serverless.CREATORS,
    "AWS::ApiGatewayV2::ApiMapping": _inert(),
    "AWS::ApiGatewayV2::DomainName": _inert("RegionalDomainName", "RegionalHostedZoneId"),
    "AWS::CertificateManager::Certificate": _inert(),
    "AWS::CloudWatch::Alarm": _inert("Arn"),
    "AWS::CloudWatch::Dashboard": _inert(),
    "AWS::Route53::RecordSet": _inert(),
}


def deploy(cloud: Cloud, config: Config) -> None:
    """In the stack's outputs, the API's address becomes the local one."""
    source = template.read(config.template)
    parameters = template.settle_parameters(source, config.parameters)
    outputs = _Deployment(cloud, config, template.expand(source, parameters), parameters).run()
    endpoint = serverless.api_endpoint(cloud.api.id)
    cloud.stacks.parameters = parameters
    cloud.stacks.outputs = {name: value.replace(endpoint, cloud.url) for name, value in outputs.items()}


class _Deployment:
    def __init__(self, cloud: Cloud, config: Config, expanded: Template, parameters: dict[str, str]) -> None:
        self._cloud = cloud
        self._config = config
        self._template = expanded
        self._resolver = Resolver(
            expanded, template.pseudo_parameters(cloud.stacks.id) | parameters, self._resource
        )
        self._created: dict[str, Created] = {}
        self._under_way: list[str] = []

    def run(self) -> dict[str, str]:
        resolve = self._resolver.resolve
        try:
            for rule in self._template.get("Rules", {}).values():
                for assertion in rule["Assertions"] if resolve(rule.get("RuleCondition", True)) else []:
                    if not resolve(assertion["Assert"]):
                        raise LocalStackError(
                            f"The parameters do not go together: {assertion['AssertDescription']}"
                        )
            resources = self._included("Resources")
            # Functions first: their workers import the handlers while the rest is being made.
            for logical_id in sorted(
                resources, key=lambda name: resources[name]["Type"] != "AWS::Lambda::Function"
            ):
                self._resource(logical_id)
            return {name: resolve(output["Value"]) for name, output in self._included("Outputs").items()}
        except (AwsError, BotoCoreError, ClientError, LookupError, ValueError) as error:
            where = self._under_way[-1] if self._under_way else "the stack"
            why = f"{error} is missing" if isinstance(error, KeyError) else error
            raise LocalStackError(f"Cannot create {where}: {why}") from None

    def _included(self, section: str) -> dict[str, Any]:
        return {
            name: each for name, each in self._template.get(section, {}).items() if self._is_included(each)
        }

    def _is_included(self, definition: dict[str, Any]) -> bool:
        return "Condition" not in definition or self._resolver.holds(definition["Condition"])

    def _resource(self, logical_id: str) -> Created:
        if logical_id not in self._created:
            definition = self._template["Resources"].get(logical_id)
            if definition is None or not self._is_included(definition):
                raise ValueError(f"it refers to {logical_id}, which is not in the stack")
            if logical_id in self._under_way:
                raise ValueError(f"circular dependency: {' -> '.join([*self._under_way, logical_id])}")
            self._under_way.append(logical_id)
            self._created[logical_id] = self._create(logical_id, definition)
            self._under_way.pop()
        return self._created[logical_id]

    def _create(self, logical_id: str, definition: dict[str, Any]) -> Created:
        kind = definition["Type"]
        if kind not in CREATORS:
            raise ValueError(f"the local stack does not know the resource type {kind}")
        for earlier in as_list(definition.get("DependsOn", [])):
            self._resource(earlier)
        self._resolver.resolve(definition.get("Metadata"))
        properties = self._resolver.resolve(definition.get("Properties", {}))
        resource = Resource(logical_id, properties, self._cloud, self._config)
        created = CREATORS[kind](resource)
        if resource.properties:
            raise ValueError(f"the local stack does not know the property {next(iter(resource.properties))}")
        self._cloud.stacks.resources.append(
            {"LogicalResourceId": logical_id, "PhysicalResourceId": created.ref, "ResourceType": kind}
        )
        return created
