"""A workload means what its author meant, or is refused with the field and the fix."""

import pytest

from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.workload.spec import WorkloadSpec
from gpubatch.domain.workload.workload_rules import parse_workload


def workload(**fields):
    return parse_workload({"name": "train", "image": "python:3.12", "command": ["train"], **fields})


def faults(**fields):
    with pytest.raises(Invalid) as caught:
        workload(**fields)
    return dict(caught.value.errors)


@pytest.mark.parametrize(
    ("field", "spellings", "normal"),
    [
        ("memory", ["16G", "16 GiB", "16gb", "16Gi", "16384MB", " 16  GB "], "16GiB"),
        ("memory", ["1.5GB", "1536m"], "1536MiB"),
        ("timeout", ["90m", "1h30m", "1h 30m", "1.5 hours", "5400s", "90 MIN"], "1h30m"),
        ("timeout", ["2d", "48h"], "48h"),
        ("market", ["on-demand", "OnDemand", "ON_DEMAND"], "on-demand"),
        (
            "gpu",
            ["T4", "t4", "nvidia-t4", "T4:1", "t4 : 1", {"models": "T4"}],
            {"count": 1, "models": ["T4"]},
        ),
        ("gpu", ["24GB", "24 gib", {"memory": "24G"}], {"count": 1, "models": [], "memory": "24GiB"}),
        ("gpu", [2, "2", {"count": 2}], {"count": 2, "models": []}),
        ("gpu", ["A10G:4"], {"count": 4, "models": ["A10G"]}),
        ("env", [{"N": 1, "ON": True}, {"N": "1", "ON": "true"}], {"N": "1", "ON": "true"}),
        ("notify", ["FAILED", ["failed"]], ["failed"]),
        (
            "command",
            [
                "python a.py --name 'x y' -n 3",
                'python a.py \\\n  --name "x y" -n 3\n',
                ["python", "a.py", "--name", "x y", "-n", 3],
            ],
            ["python", "a.py", "--name", "x y", "-n", "3"],
        ),
        ("command", ["cp ${{ input }} ${{output_dir}}/a"], ["cp", "${{ input }}", "${{ output_dir }}/a"]),
        ("command", ["python -c 'print(1 > 0); x = \"$a\"'"], ["python", "-c", 'print(1 > 0); x = "$a"']),
    ],
)
def test_every_spelling_has_one_normal_form(field, spellings, normal):
    assert [workload(**{field: one}).normal_form()[field] for one in spellings] == [normal] * len(spellings)


def test_the_normal_form_reads_back_as_itself():
    form = workload(
        gpu={"count": 2, "memory": "24GB", "models": ["l4", "a10g"]},
        memory="1000MB",
        params={"lr": {"default": 0.1, "exclusiveMinimum": 0}, "flag": {"default": False}},
        triggers=[{"upload": {"suffix": ".csv"}}, {"schedule": {"cron": "0 3 * * MON"}}],
        sidecars=[{"name": "server", "image": "vllm", "gpu": "L4"}],
    ).normal_form()

    assert parse_workload(form).normal_form() == form
    assert form["params"] == {
        "lr": {"type": "number", "default": 0.1, "exclusiveMinimum": 0},
        "flag": {"type": "boolean", "default": False},
    }


@pytest.mark.parametrize(
    ("fields", "field", "says"),
    [
        ({"memory": 16}, "memory", "write 16GB or 16MB"),
        ({"memory": "0GB"}, "memory", "above zero"),
        ({"timeout": 30}, "timeout", "write 30s, 30m or 30h"),
        ({"timeout": "30s"}, "timeout", "between 1m and"),
        ({"timeout": "1:30"}, "timeout", "such as 90s"),
        ({"timeout": "61d"}, "timeout", "between 1m and 60d"),
        ({"stop_if_idle": "59s"}, "stop_if_idle", "between 1m and 7d"),
        ({"description": 3}, "description", "put it in quotes"),
        ({"max_cost_usd": 1e10}, "max_cost_usd", "at most 1,000,000,000"),
        ({"params": {"n": {"minimum": "1"}}}, "params.n.minimum", "must be a number"),
        ({"inputs": {"a": "é" * 513}}, "inputs.a", "1,024 bytes"),
        ({"output": "é" * 513}, "output", "1,024 bytes"),
        (
            {"triggers": [{"schedule": {"cron": "@daily", "input": "a" * 1025}}]},
            "triggers.0.schedule.input",
            "1,024 bytes",
        ),
        *(
            ({"runner": False, name: value}, name, "needs the runner")
            for name, value in [("cache", True), ("stop_if_idle", "1h")]
        ),
        ({"vcpus": "4"}, "vcpus", "whole number, with no quotes"),
        ({"vcpus": 4.0}, "vcpus", "whole number, with no decimal point"),
        ({"vcpus": True}, "vcpus", "whole number"),
        ({"gpu": True}, "gpu", "write a count"),
        ({"gpu": -1}, "gpu.count", "must be at least 0"),
        ({"gpu": "T4:0"}, "gpu", "write 0 alone"),
        ({"gpu": {"model": "T4"}}, "gpu.model", "did you mean models?"),
        ({"comand": "x"}, "comand", "did you mean command?"),
        ({"triggers": [{"upload": {"prefx": "a"}}]}, "triggers.0.upload.prefx", "did you mean prefix?"),
        ({"params": {"n": {"minimun": 1}}}, "params.n.minimun", "did you mean minimum?"),
        ({"params": {"n": 3}}, "params.n", "{type: integer, default: 3}"),
        ({"params": {"n": {"minimum": 1}}}, "params.n.minimum", "set `type`"),
        (
            {"params": {"n": {"type": "integer", "default": 0, "minimum": 1}}},
            "params.n.default",
            "at least 1",
        ),
        ({"params": {"s": {"pattern": "(?=a)"}}}, "params.s.pattern", "look-around"),
        ({"params": {"lr": {}, "LR": {}}}, "params.LR", "GPUBATCH_PARAM_LR"),
        ({"name": "my model"}, "name", "letters, digits"),
        ({"image": "docker://python"}, "image", "such as pytorch"),
        ({"command": []}, "command", "can't be empty"),
        ({"command": "python\xa0a.py"}, "command.0", "no-break space"),
        ({"command": "a 'b"}, "command", "never closed"),
        ({"command": ["a", "${{ params.epoch }}"], "params": {"epochs": {}}}, "command.1", "params.epochs?"),
        ({"command": ["a", "${{ input }"]}, "command.1", "malformed"),
        ({"command": ["a\0b"]}, "command.0", "NUL"),
        ({"env": {"AWS_BATCH_X": "1"}}, "env.AWS_BATCH_X", "reserved"),
        ({"env": {"A": "${{ params.a }}"}}, "env.A", "GPUBATCH_PARAM_"),
        ({"env": {"A": "1"}, "secrets": {"A": "/gpubatch/a"}}, "env.A", "also in `secrets`"),
        ({"runner": False, "setup": "pip install x"}, "setup", "needs the runner"),
        ({"runner": False, "command": ["a", "${{ output_dir }}"]}, "command.1", "not known here"),
        ({"output": "./results"}, "output", "not a local path"),
        ({"output": "s3://${{ input.stem }}/x"}, "output", "S3 URI"),
        ({"memory": "2GB", "shared_memory": "4GB"}, "shared_memory", "more than `memory`"),
        ({"sidecars": [{"name": "main", "image": "x"}]}, "sidecars.0.name", "taken"),
        ({"gpu": "T4", "sidecars": [{"name": "a", "image": "x", "gpu": "L4"}]}, "gpu", "one host"),
        ({"triggers": [{}]}, "triggers.0", "`upload`, `schedule` or `after`"),
        ({"triggers": [{"upload": {"suffix": "*.csv"}}]}, "triggers.0.upload.suffix", "no *"),
        ({"triggers": [{"upload": {}}], "params": {"n": {}}}, "triggers.0.upload.params.n", "is required"),
        ({"triggers": [{"schedule": {"cron": "cron(30 6 * * * *)"}}]}, "triggers.0.schedule.cron", "?"),
        (
            {"triggers": [{"schedule": {"cron": "@daily", "timezone": "tokyo"}}]},
            "triggers.0.schedule.timezone",
            "Asia/Tokyo",
        ),
        (
            {"triggers": [{"schedule": {"cron": "@daily"}}], "command": "a ${{ input }}"},
            "triggers.0.schedule.input",
            "required",
        ),
        ({"command": ["a", "x" * 140_000]}, "", "128 KiB"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_what_is_ambiguous_or_wrong_names_the_field_and_the_fix(fields, field, says):
    assert says in faults(**fields)[field]


def test_an_idle_limit_below_the_floor_still_opens_once_stored():
    assert WorkloadSpec.model_validate(workload().normal_form() | {"stop_if_idle": "1s"}).stop_if_idle == 1
