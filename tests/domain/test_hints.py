"""A hint leads to what the user meant, and no placeholder is taken as text in silence."""

import pytest

from gpubatch.domain.workload.spec import WorkloadSpec
from gpubatch.domain.workload.workload import Workload
from tests.domain.test_workload import faults, workload


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("resources", "write `gpu`, `vcpus` and `memory`"),
        ("run", "mean command?"),
        ("accelerators", "mean gpu?"),
        ("workdir", "mean code?"),
        ("envs", "mean env?"),
        ("cpus", "mean vcpus?"),
        ("shm-size", "mean shared_memory?"),
        ("use_spot", "mean market?"),
        ("sharedMemory", "mean shared_memory?"),
        ("cron", "goes in `triggers`"),
        ("after", "`- after: {workload: prepare}`"),
        ("labels", "--label"),
        ("callback_url", "mean webhook?"),
        ("batch", "goes in a trigger"),
        ("num_nodes", "one host"),
        ("recipes", "use one of"),
    ],
)
def test_an_unknown_field_is_matched_by_meaning_before_spelling(name, says):
    assert says in faults(**{name: "x"})[name]


def test_a_field_of_upload_that_is_beside_it_is_sent_inside():
    assert "inside `upload`" in faults(triggers=[{"upload": {}, "batch": {}}])["triggers.0.batch"]


def test_a_hint_names_only_a_field_of_that_place():
    found = faults(gpu={"type": "T4"}, params={"n": {"choices": [1]}}, triggers=[{"upload": {"run": "a"}}])

    assert "mean models?" in found["gpu.type"]
    assert "mean enum?" in found["params.n.choices"]
    assert "use one of" in found["triggers.0.upload.run"]


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("lr", "mean params.lr?"),
        ("inputs.lr", "mean params.lr?"),
        ("params.bs", "declare bs in `params`"),
        ("output", "mean output_dir?"),
        ("secrets.HF_TOKEN", "write $HF_TOKEN"),
    ],
)
def test_an_unknown_placeholder_points_to_the_one_meant(name, says):
    assert says in faults(command=["a", f"${{{{ {name} }}}}"], params={"lr": {"default": 1}})["command.1"]


def test_a_command_from_a_job_definition_is_told_of_its_placeholder_and_its_missing_program():
    found = faults(command=["--loops", "Ref::loops"])

    assert "put the program first" in found["command.0"]
    assert "${{ params.loops }}" in found["command.1"]
    assert workload(command=["--loops", "3"], runner=False).command == ["--loops", "3"]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        (
            {"triggers": [{"schedule": {"cron": "@daily", "input": "in/${{ date }}/"}}]},
            "triggers.0.schedule.input",
        ),
        ({"triggers": [{"upload": {"prefix": "${{ date }}/"}}]}, "triggers.0.upload.prefix"),
        ({"triggers": [{"upload": {"suffix": "${{date}}"}}]}, "triggers.0.upload.suffix.0"),
        ({"secrets": {"A": "/gpubatch/${{ date }}"}}, "secrets.A"),
        ({"code": "${{ date }}"}, "code"),
    ],
)
def test_a_placeholder_that_nothing_fills_in_is_refused_but_one_that_was_stored_still_opens(fields, field):
    assert "${{ date }}" in faults(**fields)[field]

    stored = (
        Workload.model_validate({"name": "a", "image": "a", "command": ["a"], **fields}).spec().normal_form()
    )
    assert WorkloadSpec.model_validate(stored).normal_form() == stored


def test_prose_may_speak_of_placeholders():
    assert workload(command=["echo", "Ref::x"], params={"template": {"default": "Dear ${{ name }}"}})
    assert workload(description="${{ date }}", params={"a": {"default": "${{", "description": "${{ date }}"}})
