"""How a workload is shown, and what `apply`, `rollback` and its history say has changed."""

from gpubatch.domain.workload.workload_rules import parse_workload
from gpubatch_cli.views.workloads import show_changes, show_workload


def workload(**fields):
    return parse_workload({"name": "a", "image": "a", "command": "a"} | fields).normal_form()


def test_a_script_is_compared_by_line(capsys):
    start = "echo 'one more line'\n" * 20

    show_changes(workload(setup=f"{start}pip install a==1"), workload(setup=f"{start}pip install a==2"))

    assert capsys.readouterr().out == "  ~ setup:\n      - pip install a==1\n      + pip install a==2\n"


def test_a_change_at_the_end_of_a_long_command_is_shown(capsys):
    start = "python train.py" + " --option value" * 30

    show_changes(workload(command=f"{start} --lr 0.1"), workload(command=f"{start} --lr 0.5"))

    was, now = capsys.readouterr().out.split(" -> ")
    assert was.endswith("--lr 0.1") and now.endswith("--lr 0.5\n") and len(now) < 50


def test_the_summary_has_every_field_that_was_set_and_no_variables_value(capsys):
    fields = {"metrics": {"loss": "loss=(.+)"}, "stop_if_idle": "20m", "retries": 0, "notify": [], "vcpus": 8}

    show_workload(workload(**fields, env={"MODE": "hunter22"}))

    shown = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    usual = {"Image a", "Command a", "GPU 1 x any GPU", "Market spot-first", "Timeout 24h"}
    assert shown - usual == {
        *("Metric loss from loss=(.+)", "Stop if idle 20m", "Retries 0", "Notify none", "Vcpus 8"),
        "Variables MODE",
    }
