"""Turns pydantic's errors into ones that name the field and the fix, and bounds what users send."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gpubatch.domain.base.errors import FieldError, Invalid
from gpubatch.domain.base.hints import by_meaning, misspelt

MAX_DEPTH = 32
MAX_ERRORS = 50
MAX_TEXT = 2000
MAX_VALUE_BYTES = 2 * 1024 * 1024  # of a job's params, or its result, as compact JSON

M = TypeVar("M", bound=BaseModel)

# By the type of pydantic's error. Its own messages are never shown: they speak of Python, and quote patterns.
_WORDING = {
    "missing": "is required",
    "value_error": "{error}",
    **dict.fromkeys(["model_type", "dict_type"], "must be a mapping of names to values"),
    "list_type": "must be a list",
    "string_type": "must be text",
    **dict.fromkeys(["int_type", "int_parsing", "int_parsing_size"], "must be a whole number"),
    "float_type": "must be a number",
    **dict.fromkeys(["bool_type", "bool_parsing"], "must be true or false"),
    **dict.fromkeys(["enum", "literal_error"], "must be {expected}"),
    "greater_than": "must be above {gt:,.16g}",
    "greater_than_equal": "must be at least {ge:,.16g}",
    "less_than_equal": "must be at most {le:,.16g}",
    **dict.fromkeys(["too_short", "string_too_short"], "can't be empty"),
    "too_long": "may have at most {max_length:,} items; leave some out",
    "string_too_long": "is over {max_length:,} characters; shorten it",
}


def parse(model: type[M], raw: object) -> M:
    check_plain_json(raw)
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        faults = error.errors(include_url=False)[:MAX_ERRORS]
        raise Invalid(_field_error(one, model) for one in faults) from None


def plain_message(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors, in words that follow a field's name. The value is never quoted: it may be a secret."""
    text = _WORDING.get(error["type"], "is not valid").format_map(error.get("ctx", {}))
    return text + _spelling_fix(error["type"], error.get("input"))


def matching(pattern: str, message: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(message)
        return text

    return AfterValidator(check)


def between(least: int, most: int, show: Callable[[int], str]) -> AfterValidator:
    def check(value: int) -> int:
        if not least <= value <= most:
            raise ValueError(f"must be between {show(least)} and {show(most)}")
        return value

    return AfterValidator(check)


def dotted(*parts: object) -> str:
    return ".".join(str(part)[:100] for part in parts if part != "")


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name."""
    names = sorted(known)
    if close := misspelt(name, names):
        return f"; did you mean {close}?"
    return f"; use one of {', '.join(names[:60])}" if names else ""


def compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


def json_bytes(value: object) -> int:
    return len(compact_json(value).encode())


def clipped(text: str) -> str:
    """Short enough for a record: the table counts bytes, and one character can take six in JSON."""
    text = text[:MAX_TEXT]
    while len(json.dumps(text)) > 2 * MAX_TEXT:
        text = text[: len(text) * 3 // 4]
    return text


def check_plain_json(value: object, path: str = "", depth: int = 0) -> None:
    """Refuses what Python's JSON reader lets in but a record, a command or a variable can't hold."""
    if depth > MAX_DEPTH:
        raise Invalid.at(path, f"is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str) or not _is_text(key):
                raise Invalid.at(path, "has a name that is not valid text")
            check_plain_json(item, dotted(path, key), depth + 1)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            check_plain_json(item, dotted(path, index), depth + 1)
    elif isinstance(value, str) and not _is_text(value):
        raise Invalid.at(
            path, "holds a NUL or an unpaired surrogate; encode binary data, as base64 for example"
        )
    elif isinstance(value, float) and not math.isfinite(value):
        raise Invalid.at(path, "must be a finite number")
    elif isinstance(value, int) and value.bit_length() > 256:
        raise Invalid.at(path, "is too large a number; send it as text")
    elif not (value is None or isinstance(value, str | int | float)):
        raise Invalid.at(path, f"must be JSON data, not a {type(value).__name__}")


def _is_text(text: str) -> bool:
    try:
        return b"\0" not in text.encode()
    except UnicodeEncodeError:
        return False


def _field_error(error: ErrorDetails, model: type[BaseModel]) -> FieldError:
    field = dotted(*(part for part in error["loc"] if part != "[key]"))
    if error["type"] != "extra_forbidden":
        return FieldError(field, plain_message(error))
    *parents, name = error["loc"]
    known = _fields_at(model, parents)
    return FieldError(
        field, "is not a known field" + (by_meaning(str(name), known) or suggest(str(name), known))
    )


def _spelling_fix(fault: str, value: object) -> str:
    """For a value that looks right to its author, but has the wrong JSON type."""
    if fault == "string_type" and isinstance(value, int | float):
        return "; put it in quotes"
    if fault == "int_type" and isinstance(value, float):
        return ", with no decimal point"
    is_quoted = isinstance(value, str) and re.fullmatch(r"-?[0-9.]+|true|false", value)
    return ", with no quotes" if is_quoted and fault in ("int_type", "float_type", "bool_type") else ""


def _fields_at(model: type[BaseModel] | None, path: list[Any]) -> list[str]:
    """The names allowed where `path` leads. Its other steps are list positions and users' own keys."""
    in_mapping = False
    for step in path:
        if model is None or isinstance(step, int) or in_mapping:
            in_mapping = False
            continue
        annotation = {
            field.alias or name: field.annotation for name, field in model.model_fields.items()
        }.get(step)
        in_mapping = _is_mapping(annotation)
        model = _model_in(annotation)
    return [field.alias or name for name, field in model.model_fields.items()] if model else []


def _is_mapping(annotation: Any) -> bool:
    """Also one that is optional, or has constraints."""
    origin = get_origin(annotation)
    return origin is dict or (origin is not list and any(map(_is_mapping, get_args(annotation))))


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
