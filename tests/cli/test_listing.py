"""The order and the columns of `gpubatch list`."""

import pytest

from gpubatch_cli.commands.jobs import _columns, _sorted, list_jobs
from gpubatch_cli.errors import UsageError
from gpubatch_cli.options import Target
from gpubatch_cli.views.jobs import show_jobs, timing
from tests.cli.jobs import job


@pytest.mark.parametrize(("descending", "numbers"), [(False, [0.5, 9, 3.2e21]), (True, [3.2e21, 9, 0.5])])
def test_what_is_not_a_number_never_ranks_first(descending, numbers):
    losses = [None, "NaN", 3.2e21, "-Infinity", False, 9, "failed", 0.5]
    jobs = [job("a", result={"loss": loss}) for loss in losses]

    ranked = _sorted(jobs, "result.loss", descending=descending)

    assert [job.result["loss"] for job in ranked[:3]] == numbers


def test_a_job_with_no_result_is_ranked_by_its_last_metrics_and_a_diverged_one_is_never_first():
    jobs = [
        job("diverged", last_metrics={"loss": "-Infinity"}),
        job("crashed", "FAILED", last_metrics={"loss": 0.01}),
        job("result", result={"loss": 0.2}, last_metrics={"loss": 9}),
        job("low", last_metrics={"loss": 0.1}),
        job("high", last_metrics={"loss": 0.3}),
    ]

    ranked = [[one.id for one in _sorted(jobs, "result.loss", descending=down)] for down in (False, True)]

    assert ranked == [
        ["low", "result", "high", "crashed", "diverged"],
        ["high", "result", "low", "crashed", "diverged"],
    ]
    assert _columns(jobs[3:], "") == ["result.loss"]


def test_long_commands_are_shown_from_where_they_differ(capsys):
    long = "python train.py config/train_shakespeare_char.py --compile=False --batch_size 8 --lr"
    commands = [f"{long} 0.1", "nvidia-smi", f"{long} 0.01", "python eval.py"]
    sources = [{"command": command.split(), "image": "python", "ad_hoc": True} for command in commands]

    show_jobs([job("a", source=source) for source in sources])

    shown = [line.rpartition("  ")[2] for line in capsys.readouterr().out.splitlines()]
    assert shown == ["COMMAND", "... --lr 0.1", "nvidia-smi", "... --lr 0.01", "python eval.py"]


@pytest.mark.parametrize(
    ("field", "meant"),
    [("valid_loss", "result.valid_loss"), ("created", "created_at"), ("results.loss", "result.loss")],
)
def test_an_unknown_field_to_sort_by_gets_a_suggestion(field, meant):
    with pytest.raises(UsageError, match=f"did you mean {meant}"):
        list_jobs(Target(), sort=field)


def test_the_wait_between_two_attempts_is_not_time_that_it_ran():
    def attempt(start, end):
        host = {"instance_type": "g4dn.xlarge", "market": "spot", "hourly_usd": 1, "on_demand_usd": 1}
        times = {"started_at": f"2027-01-15T12:{start}:00Z", "stopped_at": f"2027-01-15T12:{end}:00Z"}
        return {"number": 1, "batch_job_id": "b", **host, **times}

    first, second = attempt(10, 13), attempt(30, 34)
    times = {"started_at": first["started_at"], "finished_at": second["stopped_at"]}

    assert timing(job("a", "FAILED", attempts=[first, second], **times)) == "waited 27m, ran 7m"
