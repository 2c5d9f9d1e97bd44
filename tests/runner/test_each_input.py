"""Batches, and `gpubatch_job.for_each_input`, through the real runner."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

from gpubatch.runner.saving.checkpoint_index import Index
from tests.runner.container import (
    CHECKPOINTS,
    JOB,
    OUTPUTS,
    as_job,
    eventually,
    is_index_upload,
    script,
    words,
)
from tests.runner.strict_s3 import error

ROOT = Path(__file__).parents[2]
RETRY = "retry456789abcde"
FILES = {"a.txt": b"one", "b.txt": b"bad", "sub/c.txt": b"three"}
# Each file holds a word. The script notes each file that it is given, in a place that is no output.
LOOP = """
import gpubatch_job
root, first = Path(os.environ["GPUBATCH_INPUT"]), os.environ["GPUBATCH_JOB_ID"].startswith("job")
def work(path):
    name, word = str(path.relative_to(root)), path.read_text()
    print("given", name)
    if word == "bad" and first:
        raise ValueError("no good")
    if word == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if word == "slow":
        wait_for("go")
    put(out / (name + ".out"), word.upper())
    with open(out / "all.jsonl", "a") as lines:
        lines.write(name + "\\n")
"""
EACH = LOOP + "gpubatch_job.for_each_input(work)\nresult(os.environ.get('GPUBATCH_RESUMED'))"


def batch(s3, files, versions=None):
    """A file of None is listed, and does not exist."""
    for path, data in files.items():
        if data is not None:
            s3.put(f"in/{path}", data)
    listed = [{"path": path, "version_id": (versions or {}).get(path)} for path in files]
    s3.put("system/files.json", json.dumps({"format": 1, "files": listed}).encode())
    return {
        "input": {"uri": "s3://stack/in/", "version_id": None, "files_uri": "s3://stack/system/files.json"},
        "inputs_status_uri": f"s3://stack/reports/{JOB}/inputs.json",
    }


def status(s3):
    return json.loads(s3.under(f"reports/{JOB}/").get("inputs.json", b'{"files": {}}'))["files"]


def given(outcome):
    return [line.removeprefix("given ") for line in outcome.log.splitlines() if line.startswith("given ")]


def test_a_plain_loop_gets_only_the_listed_files_and_one_that_is_gone_fails_nothing(s3, container):
    old = s3.put("in/a.txt", b"old")
    s3.put("in/other.txt", b"not listed")
    fields = batch(s3, {"a.txt": b"new", "/x//../b.txt": b"b", "gone.txt": None}, {"a.txt": old.version})

    outcome = container.run_quick(
        """
        root = Path(os.environ["GPUBATCH_INPUT"])
        result({str(path.relative_to(root)): path.read_text() for path in root.rglob("*.txt")})
        """,
        **fields,
    )

    assert (outcome.exit_code, outcome.report["result"]) == (0, {"a.txt": "old", "%/x/%/%2E%2E/b.txt": "b"})
    assert "1 of the batch's 3 files, which no longer exist: gone.txt" in outcome.report["warnings"][-1]
    assert status(s3) == {"a.txt": "done", "/x//../b.txt": "done", "gone.txt": "missing"}


def test_a_batch_whose_files_are_all_gone_runs_nothing_and_says_so(s3, container):
    outcome = container.run_quick("sys.exit(3)", **batch(s3, {"a.txt": None, "b.txt": None}))

    [warning] = outcome.report["warnings"]
    assert (outcome.exit_code, status(s3)) == (0, {"a.txt": "missing", "b.txt": "missing"})
    assert "not run, because none of the batch's files exists" in warning


def test_a_file_that_s3_refuses_fails_the_job_only_after_the_others(s3, container):
    s3.when(lambda request: request.key == "in/b.txt", lambda _: error(403, "InvalidObjectState"))

    outcome = container.run_quick(EACH, **batch(s3, FILES))

    assert outcome.report["failure"]["evidence"] == [
        "b.txt: it could not be downloaded (InvalidObjectState)."
    ]
    assert status(s3) == {"a.txt": "done", "b.txt": "failed", "sub/c.txt": "done"}


@pytest.mark.parametrize("checkpoint_dir", [None, "."])
def test_a_bad_file_spoils_no_other_and_a_retry_fetches_and_does_only_that_one(s3, container, checkpoint_dir):
    fields = batch(s3, FILES) | {"checkpoint_dir": checkpoint_dir, "code": container.ship(("a.py", b""))}
    fields["resume_args"] = words("--resume")

    failed = container.run(script(EACH), **fields)  # on the oldest Python, from the bundle

    failure = failed.report["failure"]
    assert (failed.exit_code, failure["code"]) == (1, "inputs_failed")
    assert (failure["summary"], failure["evidence"]) == (
        "1 of 3 input files failed: b.txt.",
        ["b.txt: ValueError: no good"],
    )
    assert "gpubatch: b.txt failed:\nTraceback" in failed.log
    assert status(s3) == {"a.txt": "done", "b.txt": "failed", "sub/c.txt": "done"}
    s3.requests.clear()

    retried = container.run_quick(EACH, **fields, **as_job(RETRY, JOB))

    assert (retried.exit_code, given(retried), retried.report["warnings"]) == (0, ["b.txt"], [])
    assert [request.key for request in s3.calls("GET", "in/")] == ["in/b.txt"]
    assert s3.under(f"outputs/{RETRY}/") == {
        "a.txt.out": b"ONE",
        "b.txt.out": b"BAD",
        "sub/c.txt.out": b"THREE",
        "all.jsonl": b"a.txt\nsub/c.txt\nb.txt\n",
        "result.json": b"null",  # The script has no checkpoint of its own, so it is not told that it resumed.
    }
    assert set(status(s3).values()) == {"done"}


def test_after_a_lost_host_the_rest_is_done_and_no_file_was_done_before_its_output_was_safe(s3, container):
    fields = batch(s3, {"a.txt": b"one", "b.txt": b"slow", "c.txt": b"three"})
    outputs_at_index = []
    s3.when(is_index_upload, lambda _: outputs_at_index.append(set(s3.under(OUTPUTS))))
    container.start_quick(EACH, {"scan": 600}, checkpoint_seconds=0.05, **fields)
    eventually(lambda: status(s3) == {"a.txt": "done"})
    container.lose_host()
    shutil.rmtree(container.tmp / "gpubatch-job")
    container.release("go")

    outcome = container.run_quick(EACH, **fields)

    assert "a.txt.out" in outputs_at_index[0]
    assert (outcome.exit_code, given(outcome)) == (0, ["b.txt", "c.txt"])
    assert s3.under(OUTPUTS)["all.jsonl"] == b"a.txt\nb.txt\nc.txt\n"


def test_a_file_that_kills_the_process_is_named_and_goes_last_in_the_retry(s3, container):
    for name, word in {"a.txt": b"one", "b.txt": b"crash", "c.txt": b"three"}.items():
        s3.put(f"in/{name}", word)
    fields = {"input": {"uri": "s3://stack/in/"}}

    crashed = container.run_quick(EACH, **fields)
    retried = container.run_quick(EACH, **fields, **as_job(RETRY, JOB))

    assert (crashed.exit_code, crashed.report["warnings"]) == (139, [])
    assert crashed.report["failure"]["evidence"] == [
        "b.txt: the process ended while it worked on this file.",
        "Files that were not reached: 1.",
    ]
    assert given(retried) == ["c.txt", "b.txt"]
    assert s3.under(f"outputs/{RETRY}/") == {
        "a.txt.out": b"ONE",
        "c.txt.out": b"THREE",
        "all.jsonl": b"a.txt\nc.txt\n",
    }


@pytest.mark.parametrize(
    "source",
    [
        """
        with open(out / "words.csv", "w") as file:
            gpubatch_job.for_each_input(lambda path: file.write(str(1 / (path.name != "b.txt"))))
        """,
        """
        with open("words.csv", "a") as file:
            gpubatch_job.for_each_input(lambda path: file.write(str(1 / (path.name != "b.txt"))))
        """,
        """
        found = []
        gpubatch_job.for_each_input(lambda path: found.append(1 / (path.name != "b.txt")))
        put(out / "found.json", json.dumps(found))
        """,
    ],
    ids=["an output that stays open", "a kept file that stays open", "results in memory"],
)
def test_no_file_is_done_whose_result_a_retry_would_overwrite(s3, container, source):
    fields = batch(s3, FILES) | {"keep": ["*.csv"], "code": container.ship(("a.py", b""))}

    outcome = container.run_quick("import gpubatch_job\n" + textwrap.dedent(source), **fields)

    assert (outcome.report["failure"]["code"], status(s3)) == ("inputs_failed", {"b.txt": "failed"})
    assert ("kept words.csv open" in "".join(outcome.report["warnings"])) == ("words.csv" in source)


@pytest.mark.parametrize("fault", ["another input", "a damaged checkpoint"])
def test_all_files_are_fetched_and_done_again_after(s3, container, fault):
    fields = batch(s3, FILES)
    container.run_quick(EACH, **fields)
    if fault == "another input":
        fields = batch(s3, FILES | {"d.txt": None})
    else:
        [blob] = Index.parse(s3.under(CHECKPOINTS)["index.json"]).keys
        del s3.objects["stack", CHECKPOINTS + blob]

    assert given(container.run_quick(EACH, **fields, **as_job(RETRY, JOB))) == sorted(FILES)


def test_an_async_function_does_not_pass_for_having_done_its_file(s3, container):
    source = "import gpubatch_job\nasync def work(path): pass\ngpubatch_job.for_each_input(work)"

    outcome = container.run_quick(source, **batch(s3, {"a.txt": b"one"}))

    assert "needs a plain function" in outcome.report["failure"]["evidence"][0]


def test_processes_share_the_files_out_and_a_second_pass_is_refused(s3, container):
    files = {f"{number:02}.txt": b"word" for number in range(40)}
    source = LOOP + textwrap.dedent("""
        child = os.fork()
        gpubatch_job.for_each_input(work)
        if not child:
            os._exit(0)
        os.wait()
        try:
            gpubatch_job.for_each_input(work)
        except RuntimeError as error:
            result([str(error), os.environ["PYTHONPATH"].split(":")[:-1]])
    """)

    outcome = container.run_quick(source, env={"PYTHONPATH": "/mine:src"}, **batch(s3, files))

    assert sorted(s3.under(OUTPUTS)["all.jsonl"].decode().split()) == list(files)
    assert "only once" in outcome.report["result"][0]
    assert outcome.report["result"][1] == ["/mine", "src"]


@pytest.mark.parametrize(
    ("input_", "printed", "said"),
    [
        ("in", "1\n3\n", "1 of 3 input files failed: b.txt"),
        ("in/sub/c.txt", "3\n", None),
        ("", "", "Set GPUBATCH_INPUT to a file or a folder"),
        ("typo", "", "typo, which is neither"),
    ],
)
def test_outside_a_job_it_needs_only_the_standard_library(tmp_path, input_, printed, said):
    (tmp_path / "in/sub").mkdir(parents=True)
    for name, text in {"a.txt": "1", "b.txt": "two", "sub/c.txt": "3"}.items():
        (tmp_path / "in" / name).write_text(text)
    program = "import gpubatch_job; gpubatch_job.for_each_input(lambda path: print(int(path.read_text())))"

    done = subprocess.run(
        [sys.executable, "-S", "-c", program],
        cwd=tmp_path,
        env={"PATH": os.defpath, "GPUBATCH_INPUT": input_, "PYTHONPATH": str(ROOT / "layers/core")},
        capture_output=True,
        text=True,
    )

    assert (done.stdout, done.returncode) == (printed, 1 if said else 0)
    assert (said or "") in done.stderr


def test_the_wheel_has_the_module_both_for_import_and_for_the_runner():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]

    assert "layers/core/gpubatch_job" in wheel["packages"]
    # Hatch takes a file that is force-included out of its own package.
    assert not [path for path in wheel["force-include"] if path.startswith(tuple(wheel["packages"]))]
