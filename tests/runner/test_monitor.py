"""The real runner measures a job, and stops one whose GPU is idle. nvidia-smi is a stand-in."""

import json

import pytest

from gpubatch.runner.logs.relay import Backlog
from gpubatch.runner.monitoring.pattern_worker import Matcher
from tests.runner.container import JOB, eventually, saved_checkpoint, script

FAST = {"sample": 0.05, "collect": 0.02, "publish": 0.05}


def measured(**patterns):
    folder = f"s3://stack/reports/{JOB}/"
    return {"uri": f"{folder}metrics.json", "summary_uri": f"{folder}summary.json", "patterns": patterns}


def stored(s3, name):
    return json.loads(s3.under(f"reports/{JOB}/").get(f"{name}.json", "{}"), parse_constant=pytest.fail)


def values(s3, name):
    return [value for _, value in stored(s3, "metrics").get("series", {}).get(name, [])]


def fake_gpus(container, percent="0", codecs="0, 0"):
    """It answers with what the file `percent` says, and adds a line to `readings`."""
    (container.tmp / "percent").write_text(percent + "\n")
    container.install(
        "nvidia-smi",
        f"""#!/bin/sh
case "$1" in *encoder*) echo '{codecs}'; exit;; esac
read percent < $TMPDIR/percent; echo >> $TMPDIR/readings
[ "$percent" = broken ] && {{ echo 'Failed to initialize NVML: Unknown Error'; exit 255; }}
echo "Tesla T4, 580.82.07, 15360, $percent, 412"
""",
    )
    return {"gpus": 1, "check_gpu": False, "metrics": measured()}


def test_all_three_sources_work_in_the_hardest_image_and_setup_gives_no_points(container, s3):
    source = r"""
        import gpubatch_job
        gpubatch_job.log({"val/a": {"b": 7}}, acc=0.5, note="text", done=1, total=4)
        print('{"acc": 0.75, "done": 2}', file=open(os.environ["GPUBATCH_METRICS_FILE"], "a"))
        sys.stderr.write("\rloss 3\rloss 2.5\r\x1b[32mloss\x1b[0m 1e-05\nloss nan")
    """
    outcome = container.run(
        script(source),
        setup=script("print('loss 99')"),
        metrics=measured(loss="loss ([0-9.]+)", f1="f1 (.+)"),
    )

    assert (values(s3, "acc"), values(s3, "loss")) == ([0.5, 0.75], [3, 2.5, 1e-05, "NaN"])
    assert outcome.report["summary"]["last_metrics"] == {"val/a.b": 7, "acc": 0.75, "loss": "NaN"}
    assert outcome.report["summary"]["progress"].items() >= {"done": 2, "total": 4}.items()
    assert outcome.report["warnings"] == []
    assert "patterns: f1\n" in container.log


def test_points_and_a_bar_reach_s3_while_it_runs_and_the_next_attempt_goes_on_from_them(container, s3):
    source = r"""
        attempt = os.environ["GPUBATCH_ATTEMPT"]
        sys.stderr.write("\r 30%|###       | 3/10 [00:03<00:07,  1.00it/s, loss=" + attempt + "]")
        wait_for(attempt)
    """
    fields = fake_gpus(container, "87") | {"metrics": measured(loss=r"loss=(\S+)")}
    container.start_quick(source, FAST, **fields)
    eventually(lambda: values(s3, "loss") and values(s3, "memory_mib") and values(s3, "gpu_percent"))
    progress = eventually(lambda: stored(s3, "summary").get("progress"))
    container.lose_host()
    container.env["AWS_BATCH_JOB_ATTEMPT"] = "2"
    container.release("2")
    container.run_quick(source, FAST, **fields)

    assert (progress["done"], progress["total"], values(s3, "loss")) == (3, 10, [1, 2])
    assert (set(values(s3, "gpu_percent")), set(values(s3, "gpu_memory_mib"))) == ({87}, {412})
    assert values(s3, "cpu_percent")


def test_for_each_input_is_progress(container, s3):
    for name in "abc":
        s3.put(f"in/{name}", b"x")
    source = (
        "import gpubatch_job; gpubatch_job.for_each_input(lambda path: path.name == 'c' and wait_for('go'))"
    )
    container.start_quick(source, FAST, input={"uri": "s3://stack/in/"}, metrics=measured())

    eventually(lambda: (stored(s3, "summary").get("progress") or {}).get("done") == 2)
    container.release("go")

    assert container.wait().report["summary"]["progress"].items() >= {"done": 3, "total": 3}.items()


def test_a_pattern_that_never_ends_costs_only_its_own_points_and_says_so(container, s3):
    source = "print('a' * 64 + '!'); print('loss 4'); put(out / 'kept', 'x')"

    outcome = container.run_quick(source, FAST, metrics=measured(slow="^(?:a+)+(b)", loss=r"loss (\d)"))

    assert (outcome.exit_code, values(s3, "loss")) == (0, [4])
    assert "metrics.slow is too slow" in outcome.report["warnings"][0]


@pytest.mark.parametrize(
    ("pattern", "line", "found", "faults"),
    [
        (r"loss (\S+)", "loss 0.25, next", ["0.25"], []),
        (r"loss ([0-9.]+)", "the loss 0.25.", ["0.25"], []),
        (r"loss=(\S+)", "3/9 [00:01<00:02, 2it/s, loss=0.25]Saved a checkpoint", ["0.25"], []),
        (r"loss (\S+)", "loss tensor(0.25, device='cuda:0')", ["0.25"], []),
        (r"'loss': (\S+)", "{'loss': np.float64(2.5e-05)}\n{'loss': '0.5', 'a': 1}", ["2.5e-05", "0.5"], []),
        (r"n=(\S+)", "n=1,234,567", ["1234567.0"], []),
        (r"loss (\d+\.\d+)", "INFO loss -inf", ["-inf"], []),
        (r"loss (\d+\.\d+)", "grad nan, loss unknown", [], []),
        (r"loss (\S+)", "loss function", [], [("x", "no_number")]),
        (r"lr (\S+)", "gpubatch: resuming, with --lr 3", [], []),
    ],
)
def test_a_match_is_read_as_a_person_would(pattern, line, found, faults):
    answer = Matcher({"x": pattern}).answer(line.encode())

    assert (list(map(repr, answer["values"].get("x", []))), answer["faults"]) == (found, faults)


def test_a_full_backlog_drops_the_oldest_and_says_so():
    backlog = Backlog(4)
    backlog.add(b"abc")
    backlog.add(b"def")

    assert [(one.data, one.dropped) for one in (backlog.take(), backlog.take())] == [
        (b"cdef", True),
        (b"", False),
    ]


def test_an_idle_gpu_is_a_warning_until_it_works_again(container, s3):
    container.start_quick("wait_for('go')", FAST | {"idle_warning": 0.2}, **fake_gpus(container))

    eventually(lambda: stored(s3, "summary").get("idle_since"))
    (container.tmp / "percent").write_text("40\n")
    eventually(lambda: not stored(s3, "summary")["idle_since"])
    container.release("go")

    assert "the GPU has been idle" in container.log
    assert container.wait().exit_code == 0


def test_stop_if_idle_saves_the_checkpoint_and_fails_even_a_script_that_exits_with_0(container, s3):
    source = """
        signal.signal(signal.SIGTERM, lambda *_: (put(checkpoint / "step", "7"), sys.exit(0)))
        put(Path(os.environ["TMPDIR"], "percent"), "0\\n")
        wait_for("never")
    """
    outcome = container.run_quick(source, FAST, stop_if_idle=0.2, **fake_gpus(container, "90"))

    assert (outcome.exit_code, outcome.report["failure"]["code"]) == (1, "gpu_idle")
    assert saved_checkpoint(s3) == {"step": "7"}


def test_stop_if_idle_kills_a_script_that_ignores_the_signal(container, s3):
    source = """
        signal.signal(signal.SIGTERM, signal.SIG_IGN); put(checkpoint / "step", "7")
        put(Path(os.environ["TMPDIR"], "percent"), "0\\n")
        wait_for("never")
    """
    outcome = container.run_quick(
        source, FAST, stop_if_idle=0.1, stop_seconds=0.1, **fake_gpus(container, "90")
    )

    assert (outcome.report["failure"]["code"], saved_checkpoint(s3)) == ("gpu_idle", {"step": "7"})


@pytest.mark.parametrize(("percent", "codecs"), [("broken", "0, 0"), ("[N/A]", "0, 0"), ("0", "35, 0")])
def test_it_never_stops_without_a_reading_nor_while_video_is_encoded(container, percent, codecs):
    fields = fake_gpus(container, percent, codecs)
    container.start_quick("wait_for('go')", FAST, stop_if_idle=0.01, **fields)
    readings = container.tmp / "readings"

    eventually(lambda: readings.exists() and len(readings.read_text()) >= 4)
    container.release("go")

    outcome = container.wait()
    assert outcome.exit_code == 0
    assert any("not noticed" in warning for warning in outcome.report["warnings"]) is (percent != "0")
    assert "stopping" not in container.log


def test_the_last_save_does_not_wait_for_nvidia_smi(container, s3):
    fields = fake_gpus(container)
    container.install(
        "nvidia-smi",
        """#!/bin/sh
: > $TMPDIR/asked
until [ -e $TMPDIR/answer ]; do /bin/sleep 0.02; done
echo "Tesla T4, 580.82.07, 15360, 55, 412"
""",
    )
    source = """
        while not Path(os.environ["TMPDIR"], "asked").exists():
            time.sleep(0.01)
        put(checkpoint / "step", "7")
        sys.exit(1)
    """
    container.start_quick(source, FAST | {"last_reading": 600, "still": 600}, **fields)

    eventually(lambda: saved_checkpoint(s3))
    (container.tmp / "answer").touch()

    assert container.wait().report["gpu"]["utilization_max"] == 55


def test_the_gpu_is_not_even_read_during_setup(container):
    setup = script("time.sleep(0.2); sys.exit(os.path.exists(os.environ['TMPDIR'] + '/readings'))")

    outcome = container.run_quick(
        "wait_for('never')", FAST, setup=setup, stop_if_idle=0.05, **fake_gpus(container)
    )

    assert outcome.report["failure"]["code"] == "gpu_idle"
