"""Reads a CloudFormation template and resolves its intrinsic functions, for `deploy` and the local stack."""

import base64
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml
from samtranslator.yaml_helper import intrinsics_multi_constructor  # type: ignore[import-untyped]

_NO_VALUE = object()

Template = dict[str, Any]


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """SAM's own reader uses the pure-Python parser, which is several times slower."""


_Loader.add_multi_constructor("!", intrinsics_multi_constructor)


def parse(text: str | bytes) -> Template:
    template: Template = yaml.load(text, _Loader)
    return template


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Created:
    """A resource that exists: what `Ref` gives, and what `Fn::GetAtt` can."""

    ref: str
    attributes: Mapping[str, str] = field(default_factory=dict)


class Resolver:
    """`parameters` include AWS::AccountId, AWS::Region and the other pseudo parameters that vary by stack."""

    def __init__(
        self, template: Template, parameters: Mapping[str, str], resource: Callable[[str], Created]
    ) -> None:
        self._template = template
        self._resource = resource
        self._known = {
            "AWS::NoValue": _NO_VALUE,
            "AWS::Partition": "aws",
            "AWS::URLSuffix": "amazonaws.com",
            **parameters,
        }

    def holds(self, condition: str) -> bool:
        return bool(self.resolve(self._template["Conditions"][condition]))

    def resolve(self, node: Any) -> Any:
        if isinstance(node, list):
            return [value for value in map(self.resolve, node) if value is not _NO_VALUE]
        if not isinstance(node, dict):
            return node
        if len(node) == 1:
            [(name, argument)] = node.items()
            if (
                name == "Ref"
                or name.startswith("Fn::")
                or (name == "Condition" and isinstance(argument, str))
            ):
                return self._apply(name, argument)
        resolved = {key: self.resolve(value) for key, value in node.items()}
        return {key: value for key, value in resolved.items() if value is not _NO_VALUE}

    def _apply(self, name: str, argument: Any) -> Any:
        if name == "Fn::If":
            condition, then, otherwise = argument
            return self.resolve(then if self.holds(condition) else otherwise)
        match name, self.resolve(argument):
            case "Ref", str(target):
                return self._known[target] if target in self._known else self._resource(target).ref
            case "Condition", str(condition):
                return self.holds(condition)
            case "Fn::GetAtt", str(path):
                return self._attribute(*path.split(".", 1))
            case "Fn::GetAtt", [resource, attribute]:
                return self._attribute(resource, attribute)
            case "Fn::Sub", str(text):
                return self._substitute(text, {})
            case "Fn::Sub", [str(text), dict(variables)]:
                return self._substitute(text, variables)
            case "Fn::Join", [str(separator), list(items)]:
                return separator.join(map(as_text, items))
            case "Fn::Split", [str(separator), str(text)]:
                return text.split(separator)
            case "Fn::Select", [index, list(items)]:
                return items[int(index)]
            case "Fn::FindInMap", [mapping, first, second]:
                return self._template["Mappings"][mapping][first][second]
            case "Fn::GetAZs", str():
                return [f"{self._known['AWS::Region']}{letter}" for letter in "abcdef"]
            case "Fn::Base64", str(text):
                return base64.b64encode(text.encode()).decode()
            case "Fn::Equals", [left, right]:
                return as_text(left) == as_text(right)
            case "Fn::Not", [bool(value)]:
                return not value
            case "Fn::And", list(values):
                return all(values)
            case "Fn::Or", list(values):
                return any(values)
        raise ValueError(f"{name} with the argument {argument!r} can't be resolved")

    def _attribute(self, resource: str, attribute: str) -> str:
        attributes = self._resource(resource).attributes
        if attribute not in attributes:
            raise ValueError(f"the attribute {resource}.{attribute} is not known")
        return attributes[attribute]

    def _substitute(self, text: str, variables: dict[str, Any]) -> str:
        def fill(found: re.Match[str]) -> str:
            name = found[1]
            if name.startswith("!"):
                return f"${{{name[1:]}}}"
            return as_text(
                variables[name]
                if name in variables
                else self._apply("Fn::GetAtt" if "." in name else "Ref", name)
            )

        return re.sub(r"\$\{([^}]+)\}", fill, text)
