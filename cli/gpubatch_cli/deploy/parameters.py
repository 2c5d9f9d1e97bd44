"""The template's parameters, and the user's values for them, checked before anything slow begins."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import yaml

from gpubatch.assets import project_root
from gpubatch.domain.base.errors import FieldError, Invalid
from gpubatch.domain.base.hints import misspelt

Declarations = Mapping[str, Mapping[str, Any]]

_LISTS = ("DataBuckets", "ReadOnlyBuckets", "FileSystems", "JobRoles", "SubnetIds", "Zones")
_NEEDS = {"VpcId": "SubnetIds", "SubnetIds": "VpcId", "DomainName": "HostedZoneId"}
_MAY_HAVE_CENTS = "MonthlyBudgetUsd"


def declared() -> Declarations:
    # BaseLoader reads CloudFormation's tags as plain values, and every value as text.
    template = yaml.load((project_root() / "template.yaml").read_bytes(), yaml.BaseLoader)
    parameters: Declarations = template["Parameters"]
    return parameters


def parse(pairs: Iterable[str], declarations: Declarations) -> dict[str, str]:
    """Reads `Name=Value` options. No message repeats a value: it may be a secret, given by mistake."""
    names = {name.lower(): name for name in declarations}
    values, errors = {}, []
    for pair in pairs:
        written, equals, value = (part.strip() for part in pair.partition("="))
        name = names.get(written.lower())
        if not equals or not written.isalnum():
            errors.append(FieldError("--parameter", "must be Name=Value, such as MaxVcpus=64."))
        elif name is None:
            # Parameters' names are long, and people give a part of one, so a looser match comes first.
            alike = get_close_matches(written.lower(), names, n=1)
            close = names[alike[0]] if alike else misspelt(written, declarations)
            advice = f"Did you mean {close}?" if close else f"Choose from {', '.join(declarations)}."
            errors.append(FieldError(written, f"is not a parameter. {advice}"))
        else:
            values[name] = _normalised(name, value, declarations[name])
            if fault := _fault(name, values[name], declarations[name]):
                errors.append(FieldError(name, f"{fault}."))
    if errors:
        raise Invalid(errors)
    return values


def check_together(values: Mapping[str, str]) -> None:
    """The template's Rules, which CloudFormation would apply only after the build."""
    missing = [(name, other) for name, other in _NEEDS.items() if values.get(name) and not values.get(other)]
    if missing:
        raise Invalid(FieldError(name, f"needs {other} too.") for name, other in missing)


def _normalised(name: str, value: str, declaration: Mapping[str, Any]) -> str:
    if (name, value.lower()) == ("Zones", "all"):
        return ""  # with none chosen, the plan takes every zone that sells the GPUs
    if name in _LISTS:
        return ",".join(dict.fromkeys(value.replace(",", " ").split()))
    return value.lower() if "AllowedValues" in declaration else value


def _fault(name: str, value: str, declaration: Mapping[str, Any]) -> str | None:
    if (allowed := declaration.get("AllowedValues")) and value not in allowed:
        return f"must be one of {', '.join(allowed)}"
    if (pattern := declaration.get("AllowedPattern")) and not re.fullmatch(pattern, value, re.ASCII):
        return str(declaration["ConstraintDescription"])
    if declaration["Type"] != "Number":
        return None
    kind, pattern = ("a number", r"\d+(\.\d+)?") if name == _MAY_HAVE_CENTS else ("a whole number", r"\d+")
    least, most = declaration.get("MinValue", "0"), declaration.get("MaxValue")
    if re.fullmatch(pattern, value, re.ASCII) and float(least) <= float(value) <= float(most or "inf"):
        return None
    return f"must be {kind} from {least} " + (f"to {most}" if most else "up")
