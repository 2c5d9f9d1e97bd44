"""What CloudFormation would make of a template and its parameters."""

import json
from collections.abc import Mapping
from typing import Any, Self

from gpubatch.assets import project_root
from gpubatch.template import Created, Resolver, Template, parse

# Of the names that CloudFormation makes up, only the length matters here: its most, and what the ARN adds.
_GENERATED = {
    "AWS::IAM::Role": (64, "arn:aws:iam::{account}:role/"),
    "AWS::S3::Bucket": (63, "arn:aws:s3:::"),
    "AWS::Scheduler::ScheduleGroup": (64, "arn:aws:scheduler:{region}:{account}:schedule-group/"),
    "AWS::Serverless::Function": (64, "arn:aws:lambda:{region}:{account}:function:"),
    "AWS::SNS::Topic": (256, "arn:aws:sns:{region}:{account}:"),
    "AWS::SQS::Queue": (80, "arn:aws:sqs:{region}:{account}:"),
}
_RANDOM_SUFFIX = "X" * 12
_ACCOUNT = "0" * 12


class Preview:
    def __init__(self, template: Template, parameters: Mapping[str, str], stack: str, region: str) -> None:
        self._template, self._stack, self._region = template, stack, region
        pseudo = {
            "AWS::AccountId": _ACCOUNT,
            "AWS::Region": region,
            "AWS::StackId": stack,
            "AWS::StackName": stack,
        }
        self._resolver = Resolver(template, {**parameters, **pseudo}, self._stand_in)

    @classmethod
    def of_this_version(cls, parameters: Mapping[str, str], stack: str, region: str) -> Self:
        return cls(parse((project_root() / "template.yaml").read_bytes()), parameters, stack, region)

    def has(self, resource: str) -> bool:
        declared = self._template["Resources"].get(resource)
        return declared is not None and (
            "Condition" not in declared or self._resolver.holds(declared["Condition"])
        )

    def variable_bytes(self) -> dict[str, int]:
        """For each function, as Lambda measures them: in one JSON object."""
        shared = self._resolver.resolve(self._template["Globals"]["Function"]["Environment"]["Variables"])
        sizes = {}
        for name, declared in self._template["Resources"].items():
            if declared["Type"] == "AWS::Serverless::Function":
                own = self._resolver.resolve(
                    declared["Properties"].get("Environment", {}).get("Variables", {})
                )
                sizes[name] = len(json.dumps(shared | own, separators=(",", ":")))
        return sizes

    def hosts(self, environment: str) -> object:
        """All that makes Batch replace the hosts of a compute environment when it changes."""
        settings = self._properties(environment)["ComputeResources"]
        for scaling in ("MaxvCpus", "ScalingPolicy"):
            settings.pop(scaling, None)
        return settings, self._properties("HostTemplate")

    def _properties(self, resource: str) -> Any:
        return self._resolver.resolve(self._template["Resources"][resource]["Properties"])

    def _stand_in(self, resource: str) -> Created:
        kind = self._template["Resources"][resource]["Type"]
        if kind == "AWS::Logs::LogGroup":
            return Created(self._properties(resource)["LogGroupName"])
        if kind == "AWS::EC2::Subnet":
            return Created(f"subnet-{resource:0>17}")
        longest, prefix = _GENERATED.get(kind, (255, ""))
        name = f"{self._stack}-{resource}-{_RANDOM_SUFFIX}"[:longest]
        arn = prefix.format(region=self._region, account=_ACCOUNT) + name
        attributes = {"Arn": arn, "GroupId": name, "LatestVersionNumber": "1"}
        return Created(arn if kind == "AWS::SNS::Topic" else name, attributes)
