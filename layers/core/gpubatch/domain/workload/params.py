"""A workload's typed parameters, declared with JSON Schema's keywords.

Patterns are matched by pydantic-core, which is loaded anyway and whose regular expressions run in linear time.
"""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import SchemaError, SchemaValidator, core_schema

from gpubatch.domain.base.errors import FieldError, Invalid
from gpubatch.domain.base.model import UserInput
from gpubatch.domain.base.validation import MAX_ERRORS, compact_json, dotted, suggest
from gpubatch.domain.base.wording import counted, quoted
from gpubatch.domain.workload.spec import ParamDeclaration

ParamType = Literal["string", "integer", "number", "boolean", "array", "object"]
_TYPE_OF: dict[type, ParamType] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_NUMERIC = {"minimum", "maximum", "exclusive_minimum", "exclusive_maximum", "multiple_of"}
_KEYWORDS: dict[str, set[str]] = {
    "string": {"min_length", "max_length", "pattern"},
    "integer": _NUMERIC,
    "number": _NUMERIC,
    "boolean": set(),
    "array": {"items", "min_items", "max_items", "unique_items"},
    "object": {"properties", "required", "additional_properties"},
}


def _number(value: object) -> object:
    """Without this check, pydantic would give one error for `int` and another for `float`."""
    if type(value) not in (int, float):
        raise ValueError("must be a number")
    return value


Number = Annotated[int | float, BeforeValidator(_number)]


class Param(UserInput):
    model_config = ConfigDict(alias_generator=to_camel, serialize_by_alias=True)

    type: ParamType = Field(description="Taken from `default` or `enum` if left out; else string.")
    title: str | None = Field(None, max_length=200)
    description: str | None = Field(None, max_length=2000)
    default: Any = Field(None, description="With no default, the parameter is required.")
    enum: list[Any] | None = Field(None, min_length=1, max_length=1000)
    minimum: Number | None = None
    maximum: Number | None = None
    exclusive_minimum: Number | None = None
    exclusive_maximum: Number | None = None
    multiple_of: Annotated[int | float, Field(gt=0), BeforeValidator(_number)] | None = None
    min_length: int | None = Field(None, ge=0, le=2**31)
    max_length: int | None = Field(None, ge=0, le=2**31)
    pattern: str | None = Field(None, max_length=1000)
    items: "Param | None" = None
    min_items: int | None = Field(None, ge=0)
    max_items: int | None = Field(None, ge=0)
    unique_items: bool | None = None
    properties: "dict[str, Param] | None" = None
    required: list[str] | None = None
    additional_properties: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _infer_type(cls, raw: Any) -> Any:
        if isinstance(raw, cls):
            return raw
        if not isinstance(raw, dict):
            raise ValueError("must be a declaration, such as {type: integer, default: 3}")
        if "type" in raw:
            return raw
        choices = raw["enum"] if isinstance(raw.get("enum"), list) else []
        types = {_TYPE_OF.get(type(one)) for one in [raw.get("default"), *choices] if one is not None}
        if types == {"integer", "number"}:
            types = {"number"}
        return {**raw, "type": types.pop() if len(types) == 1 else "string"}

    @model_serializer(mode="wrap")
    def _keywords_in_use(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # No return type, or pydantic would put it in the JSON Schema in place of the fields.
        return {keyword: value for keyword, value in dump(self).items() if value is not None}


def declaration_errors(param: ParamDeclaration, path: str) -> Iterator[FieldError]:
    """What is wrong with the declaration itself."""
    faults = list(_keyword_errors(param, path))
    yield from faults
    if not faults:
        if param.default is not None:
            yield from _checked(param, param.default, dotted(path, "default"))[1]
        for index, choice in enumerate(param.enum or []):
            yield from _checked(param, choice, dotted(path, "enum", index))[1]


def resolve_params(
    declared: Mapping[str, ParamDeclaration], given: Mapping[str, Any], under: str = "params"
) -> dict[str, Any]:
    """The given values, checked, with defaults filled in."""
    errors = [
        FieldError(dotted(under, name), "is not a parameter of this workload" + suggest(name, declared))
        for name in list(given.keys() - declared.keys())[:MAX_ERRORS]
    ]
    values = {}
    for name, param in declared.items():
        if name not in given and param.default is None:
            errors.append(FieldError(dotted(under, name), f"is required (of type {param.type})"))
            continue
        values[name], faults = _checked(param, given.get(name, param.default), dotted(under, name))
        errors += faults
    if errors:
        raise Invalid(sorted(errors)[:MAX_ERRORS])
    return values


def param_text(value: Any) -> str:
    """A value as an argument, spelt as the runner spells its variable."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _keyword_errors(param: ParamDeclaration, path: str) -> Iterator[FieldError]:
    for keyword in sorted(set().union(*_KEYWORDS.values()) - _KEYWORDS[param.type]):
        if getattr(param, keyword) is not None:
            yield FieldError(
                dotted(path, to_camel(keyword)), f"does not apply to the type {param.type}; set `type`"
            )
    for low, high in (("minimum", "maximum"), ("min_length", "max_length"), ("min_items", "max_items")):
        bounds = getattr(param, low), getattr(param, high)
        if None not in bounds and bounds[0] > bounds[1]:
            yield FieldError(
                dotted(path, to_camel(low)), f"is above {to_camel(high)}, so no value could pass"
            )
    try:
        _matches(param.pattern, "")
    except SchemaError:
        yield FieldError(
            dotted(path, "pattern"),
            "is not a regular expression that can be used: it must be valid and of modest size, "
            "with no look-around or back-reference",
        )
    if param.items:
        yield from declaration_errors(param.items, dotted(path, "items"))
    for name, member in (param.properties or {}).items():
        yield from declaration_errors(member, dotted(path, "properties", name))


def _checked(param: ParamDeclaration, value: Any, path: str) -> tuple[Any, list[FieldError]]:
    if param.type == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)  # JSON Schema counts 3.0 as an integer, and the command should get "3"
    found = _TYPE_OF.get(type(value))
    if found != param.type and (found, param.type) != ("integer", "number"):
        return value, [FieldError(path, f"must be of type {param.type}, not {found or 'null'}")]
    if param.enum is not None and value not in param.enum:
        return value, [FieldError(path, "must be one of " + ", ".join(map(param_text, param.enum[:30])))]
    if param.type == "string":
        return value, [FieldError(path, message) for message in _text_faults(param, value)]
    if param.type == "array":
        return _checked_array(param, value, path)
    if param.type == "object":
        return _checked_object(param, value, path)
    return value, [FieldError(path, message) for message in _number_faults(param, value)]


def _matches(pattern: str | None, text: str) -> bool:
    """Raises `SchemaError` if the pattern can't be used."""
    return pattern is None or SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python(text)


def _text_faults(param: ParamDeclaration, value: str) -> Iterator[str]:
    if param.min_length is not None and len(value) < param.min_length:
        yield f"must have at least {counted(param.min_length, 'character')}"
    elif param.max_length is not None and len(value) > param.max_length:
        yield f"must have at most {counted(param.max_length, 'character')}"
    elif not _matches(param.pattern, value):
        # The author's own words, or an example, say more to a reader than the pattern would.
        example = param.default if param.default != value else None
        hint = param.description or (example and f"{example} does, for example")
        yield "must match the `pattern` that the workload declares" + (
            f" ({quoted(hint, 200)})" if hint else ""
        )


def _number_faults(param: ParamDeclaration, value: float) -> Iterator[str]:
    if param.minimum is not None and value < param.minimum:
        yield f"must be at least {param.minimum}"
    if param.maximum is not None and value > param.maximum:
        yield f"must be at most {param.maximum}"
    if param.exclusive_minimum is not None and value <= param.exclusive_minimum:
        yield f"must be above {param.exclusive_minimum}"
    if param.exclusive_maximum is not None and value >= param.exclusive_maximum:
        yield f"must be below {param.exclusive_maximum}"
    if param.multiple_of is not None:
        times = Decimal(str(value)) / Decimal(str(param.multiple_of))  # in binary, 0.3 is no multiple of 0.1
        if times != times.to_integral_value():
            yield f"must be a multiple of {param.multiple_of}"


def _checked_array(
    param: ParamDeclaration, values: list[Any], path: str
) -> tuple[list[Any], list[FieldError]]:
    errors = []
    if param.min_items is not None and len(values) < param.min_items:
        errors.append(FieldError(path, f"must have at least {counted(param.min_items, 'item')}"))
    if param.max_items is not None and len(values) > param.max_items:
        errors.append(FieldError(path, f"must have at most {counted(param.max_items, 'item')}"))
    if param.unique_items and len(set(map(compact_json, values))) < len(values):
        errors.append(FieldError(path, "must not repeat an item"))
    if param.items is None:
        return values, errors
    checked = [_checked(param.items, value, dotted(path, index)) for index, value in enumerate(values)]
    return [value for value, _ in checked], errors + [fault for _, faults in checked for fault in faults]


def _checked_object(
    param: ParamDeclaration, value: dict[str, Any], path: str
) -> tuple[dict[str, Any], list[FieldError]]:
    members = param.properties or {}
    errors = [
        FieldError(dotted(path, name), "is required") for name in param.required or [] if name not in value
    ]
    checked = dict(value)
    for name, item in value.items():
        if name in members:
            checked[name], faults = _checked(members[name], item, dotted(path, name))
            errors += faults
        elif param.additional_properties is False and len(errors) < MAX_ERRORS:
            errors.append(FieldError(dotted(path, name), "is not a known field" + suggest(name, members)))
    return checked, errors
