"""`-p` and `--grid` read a value by its declared type; and users' text stays text on the way out."""

import json

import pytest

from gpubatch.aws.connect import port_forwarding_command
from gpubatch.domain.base.errors import Invalid
from gpubatch_cli.arguments import grid_points, pairs, param_values
from gpubatch_cli.errors import UsageError
from gpubatch_cli.output import show, show_json, show_table

STRING, NUMBER = {"type": "string"}, {"type": "number"}


@pytest.mark.parametrize(
    ("declared", "text", "meant"),
    [
        *((STRING, text, text) for text in ("007", "no", "3.10", "", " a=b, #c ", "[1]", "null")),
        (NUMBER, "1e-4", 0.0001),
        (NUMBER, "nan", "nan"),  # left for the API to refuse by name
        ({"type": "integer"}, "010", 10),
        ({"type": "boolean"}, "No", False),
        ({"type": "array", "items": STRING}, "s3://a/b#1,007", ["s3://a/b#1", "007"]),
        ({"type": "array", "items": STRING}, '["a,b", no]', ["a,b", "no"]),
        ({"type": "array", "items": NUMBER}, "", []),
        ({"type": "array"}, "1,two", [1, "two"]),
        ({"type": "object"}, '{"a":1.50,"b":"no"}', {"a": 1.5, "b": "no"}),
        ({"type": "object", "properties": {"v": STRING}}, "{v: 3.10}", {"v": "3.10"}),
    ],
)
def test_a_param_is_read_by_its_declared_type(declared, text, meant):
    assert repr(param_values({"p": declared}, pairs("-p", [f"p={text}"]))) == repr({"p": meant})


def test_a_broken_object_is_refused_by_name():
    with pytest.raises(Invalid, match=r"params\.p: must be a JSON object"):
        param_values({"p": {"type": "object"}}, {"p": '{"a": '})


def test_a_grid_is_every_combination():
    declared = {"lr": NUMBER, "tag": STRING, "layers": {"type": "array", "items": NUMBER}}

    points = grid_points(declared, {"lr": "1e-4, 1", "tag": "no", "layers": "[1,2],[3]"})

    assert [tuple(point.values()) for point in points] == [
        (0.0001, "no", [1, 2]),
        (0.0001, "no", [3]),
        (1, "no", [1, 2]),
        (1, "no", [3]),
    ]


def test_a_grid_too_large_to_be_meant_is_refused_before_it_is_built():
    with pytest.raises(UsageError, match="10,000,000,000 jobs"):
        grid_points({}, dict.fromkeys("abcdefghij", "0,1,2,3,4,5,6,7,8,9"))


@pytest.mark.parametrize("given", [["epochs"], ["=3"], ["a=1", "a=2"]])
def test_a_malformed_or_repeated_pair_is_bad_usage(given):
    with pytest.raises(UsageError):
        pairs("-p", given)


def test_users_text_cannot_drive_the_terminal(capsys):
    text = "[bold]:smile: \x1b]0;title\x07\x9b2J\u202e\r"
    shown = r"[bold]:smile: \x1b]0;title\x07\x9b2J\u202e\r"

    show(text)
    show_table(["A", "B"], [[text + "\nforged row", "b"]])
    show_json(text)

    line, _, row, as_json = capsys.readouterr().out.splitlines()
    assert (line, row) == (shown, shown + r"\nforged row  b")
    assert as_json.isascii() and as_json.isprintable() and json.loads(as_json) == text


def test_a_port_is_forwarded_with_the_one_document_that_the_policy_allows(request):
    command = port_forwarding_command("i-1", 6006, 7000, region="eu-west-1", profile="work")

    options = dict(part.split("=", 1) for part in command[3:])
    assert f"document/{options['--document-name']}" in (request.config.rootpath / "template.yaml").read_text()
    assert json.loads(options["--parameters"]) == {"portNumber": ["6006"], "localPortNumber": ["7000"]}
    assert (options["--target"], options["--region"], options["--profile"]) == ("i-1", "eu-west-1", "work")
