"""One resource of the template. Its creator must consume every property, so that none is silently ignored."""

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from moto.core.utils import get_service_model

from gpubatch.template import Created, as_text
from gpubatch_local.cloud import Cloud
from gpubatch_local.config import Config
from gpubatch_local.names import STACK

Creator = Callable[["Resource"], Created]


@dataclass
class Resource:
    logical_id: str
    properties: dict[str, Any]
    cloud: Cloud
    config: Config

    def name(self, property_name: str) -> str:
        """The name that the template gives, or else one made up as CloudFormation would."""
        made_up = f"{STACK}-{self.logical_id[:40]}-{secrets.token_hex(6)}"
        return str(self.properties.pop(property_name, made_up))

    def ignore(self, *names: str) -> None:
        """For properties that make no difference here."""
        for name in names:
            self.properties.pop(name, None)

    def take_remaining(self) -> dict[str, Any]:
        remaining, self.properties = self.properties, {}
        return remaining

    def call(self, service: str, operation: str, **properties: Any) -> Any:
        """Calls an API with properties as CloudFormation spells and types them."""
        params = _conform(properties, get_service_model(service).operation_model(operation).input_shape)
        return self.cloud.call(service, operation, params)


def _conform(value: Any, shape: Any) -> Any:
    match shape.type_name:
        case "structure":
            members = {name.lower(): name for name in shape.members}
            if unknown := [name for name in value if name.lower() not in members]:
                raise ValueError(f"the local stack does not know the property {unknown[0]}")
            named = {members[name.lower()]: each for name, each in value.items()}
            return {name: _conform(each, shape.members[name]) for name, each in named.items()}
        case "list":
            return [_conform(each, shape.member) for each in value]
        case "map":
            return {name: _conform(each, shape.value) for name, each in value.items()}
        case "integer" | "long":
            return int(value)
        case "float" | "double":
            return float(value)
        case "boolean":
            return as_text(value) == "true"
    return json.dumps(value) if isinstance(value, dict) else as_text(value)
