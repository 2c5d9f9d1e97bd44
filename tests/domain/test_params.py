"""Params mean what JSON Schema says that they mean."""

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.workload.params import Param, resolve_params

SCHEMAS = [
    {"type": "integer", "minimum": 1, "exclusiveMaximum": 9, "multipleOf": 2},
    {"type": "number", "exclusiveMinimum": 0, "maximum": 2.5},
    {"type": "boolean"},
    {"type": "string", "minLength": 1, "maxLength": 3, "pattern": "^a|b"},
    {"type": "integer", "enum": [0, 1]},
    {"type": "array", "items": {"type": "integer"}, "minItems": 1, "maxItems": 2, "uniqueItems": True},
    {
        "type": "object",
        "properties": {"a": {"type": "integer"}},
        "required": ["a"],
        "additionalProperties": False,
    },
]
scalars = (
    st.none()
    | st.booleans()
    | st.integers(-2, 10)
    | st.sampled_from([0.5, 1.0, 2.0, 2.5])
    | st.text("abc", max_size=4)
)
values = scalars | st.lists(scalars, max_size=3) | st.dictionaries(st.sampled_from("ab"), scalars)


def resolve(schema, value):
    return resolve_params({"p": Param.model_validate(schema)}, {"p": value})["p"]


@pytest.mark.parametrize("schema", SCHEMAS)
@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(value=values)
def test_a_value_passes_exactly_when_an_independent_validator_passes_it(schema, value):
    if jsonschema.Draft202012Validator(schema).is_valid(value):
        assert resolve(schema, value) == value
    else:
        with pytest.raises(Invalid):
            resolve(schema, value)


def test_a_whole_float_reaches_the_command_as_an_integer():
    assert repr(resolve({"type": "integer"}, 3.0)) == "3"


def test_a_decimal_step_is_not_upset_by_binary_fractions():
    assert resolve({"type": "number", "multipleOf": 0.1}, 0.3) == 0.3


def test_a_pattern_that_would_backtrack_for_ever_gives_its_answer():
    with pytest.raises(Invalid, match="must match the `pattern`"):
        resolve({"type": "string", "pattern": "^(a+)+$"}, "a" * 100_000 + "!")


@pytest.mark.parametrize(
    ("declared", "hint"),
    [({"description": "A day."}, " (A day.)"), ({"default": "12"}, " (12 does, for example)"), ({}, "")],
)
def test_a_value_that_misses_its_pattern_gets_the_authors_words_and_not_the_pattern(declared, hint):
    with pytest.raises(Invalid) as invalid:
        resolve({"type": "string", "pattern": "^[0-9]+$", **declared}, "x")

    assert str(invalid.value) == f"params.p: must match the `pattern` that the workload declares{hint}"
