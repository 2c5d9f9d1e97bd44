"""A failure on a file that stayed on the user's machine."""

import shlex

import pytest
import yaml

from gpubatch.domain.diagnosis.failures.left_out import explain_left_out

LEFT_OUT = ["data/", ".env", "corpus/char/train.bin", "src/models/", "saves/", "settings.py"]
ENOENT = "FileNotFoundError: [Errno 2] No such file or directory: "


@pytest.mark.parametrize(
    ("line", "path"),
    [
        (ENOENT + "'corpus/char/train.bin'", "corpus/char/train.bin"),
        (ENOENT + "'/tmp/gpubatch-a_1/code/corpus/char/train.bin'", "corpus/char/train.bin"),
        (ENOENT + "'train.bin'", "corpus/char/train.bin"),
        (ENOENT + "'./data/mnist/x.gz'", "data/"),
        (ENOENT + "'data'", "data/"),
        ("cat: .env: No such file or directory", ".env"),
        ("RuntimeError: Parent directory saves does not exist.", "saves/"),
        ("ModuleNotFoundError: No module named 'src.models'", "src/models/"),
        ("ModuleNotFoundError: No module named 'settings'", "settings.py"),
    ],
)
def test_the_missing_file_is_named_and_the_log_is_not_quoted(line, path):
    finding = explain_left_out(["epoch 1", f"token=hunter2 {line}"], LEFT_OUT)

    assert (finding.code, path in finding.summary) == ("file_not_shipped", True)
    assert ("secrets" if path == ".env" else f"--include {path}") in finding.fix
    assert "hunter2" not in finding.model_dump_json()


@pytest.mark.parametrize(
    "log",
    [
        [ENOENT + "'/mnt/data/x'"],
        [ENOENT + "'metadata/x'"],
        [ENOENT + "'other/train.bin'"],
        [ENOENT + "'corpus/char/train.bin.idx'"],
        ["ValueError: the data has missing values"],
        ["loading data/x", "ZeroDivisionError"],
        ["data/cache not found, so it is being made", *["step"] * 100, "ZeroDivisionError"],
        None,
    ],
)
def test_other_failures_are_not_blamed_on_it(log):
    assert explain_left_out(log, LEFT_OUT) is None


def test_files_that_were_left_out_side_by_side_are_included_together():
    assert "--include set/ " in explain_left_out([ENOENT + "'set/a.bin'"], ["set/a.bin", "set/b.bin"]).fix


def test_the_fix_can_be_pasted_whatever_the_files_name():
    name = "run [1], b's #2.csv"
    fix = explain_left_out([f'{ENOENT}"{name}"'], [name]).fix

    assert yaml.safe_load(fix.split("`")[1]) == {"include": [name]}
    assert shlex.split(fix.partition("--include")[2].partition(" to ")[0]) == [name]
