"""Reads the template, settles its parameters, and expands it with SAM's own translator."""

import math
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from samtranslator.model.exceptions import InvalidDocumentException  # type: ignore[import-untyped]
from samtranslator.parser.parser import Parser  # type: ignore[import-untyped]
from samtranslator.translator.translator import Translator  # type: ignore[import-untyped]

from gpubatch.domain.hardware.catalogue import GPU_MODELS
from gpubatch.template import Template, as_text, parse
from gpubatch_local.errors import LocalStackError
from gpubatch_local.names import ACCOUNT, REGION, STACK


def read(path: Path) -> Template:
    try:
        return parse(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise LocalStackError(f"Cannot read the template {path}: {error}") from None


def settle_parameters(template: Template, given: Mapping[str, str]) -> dict[str, str]:
    """The template's defaults, with the GPU models that a deploy turns on, under what the user gave."""
    declared = template.get("Parameters", {})
    for name in given.keys() - declared.keys():
        close = get_close_matches(name, declared, 1)
        hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(declared)}."
        raise LocalStackError(f"The template has no parameter {name!r}. {hint}")
    chosen = {model.switch: "true" for model in GPU_MODELS if not model.opt_in} | dict(given)
    values = {}
    for name, rules in declared.items():
        if name not in chosen and "Default" not in rules:
            raise LocalStackError(f"The parameter {name} needs a value.")
        values[name] = value = as_text(chosen.get(name, rules.get("Default")))
        if why := _objection(value, rules):
            raise LocalStackError(
                f"The parameter {name} {rules.get('ConstraintDescription', why)}; it is {value!r}."
            )
    return values


def pseudo_parameters(stack_id: str) -> dict[str, str]:
    return {
        "AWS::AccountId": ACCOUNT,
        "AWS::Region": REGION,
        "AWS::StackId": stack_id,
        "AWS::StackName": STACK,
    }


def expand(template: Template, parameters: dict[str, str]) -> Template:
    """Plain CloudFormation. A function's or a layer's folder comes out as its `S3Key`."""
    for resource in template["Resources"].values():
        properties = resource.get("Properties", {})
        for name in properties.keys() & {"CodeUri", "ContentUri"}:
            properties[name] = {"Bucket": "local", "Key": properties[name]}
    try:
        return dict(Translator(None, Parser()).translate(template, dict(parameters)))
    except InvalidDocumentException as error:
        raise LocalStackError(
            " ".join(["SAM refuses the template.", *(each.message for each in error.causes)])
        ) from None


def _objection(value: str, rules: dict[str, Any]) -> str | None:
    allowed = [as_text(each) for each in rules.get("AllowedValues", [])]
    if allowed and value not in allowed:
        return f"must be one of {', '.join(allowed)}"
    if rules["Type"] == "Number":
        if not re.fullmatch(r"-?\d+(\.\d+)?", value, re.ASCII):
            return "must be a number"
        if float(value) < rules.get("MinValue", -math.inf):
            return f"must be at least {rules['MinValue']}"
        if float(value) > rules.get("MaxValue", math.inf):
            return f"must be at most {rules['MaxValue']}"
    if not rules.get("MinLength", 0) <= len(value) <= rules.get("MaxLength", 4096):
        return f"must have {rules.get('MinLength', 0)} to {rules.get('MaxLength', 4096)} characters"
    if "AllowedPattern" in rules and not re.fullmatch(rules["AllowedPattern"], value, re.ASCII):
        return f"must match {rules['AllowedPattern']}"
    return None
