"""Ordinary ways in which scripts write their files."""

import contextlib
import json
import sqlite3

from gpubatch.runner.saving.databases import is_database
from tests.runner.container import CHECKPOINTS, OUTPUTS, eventually, words

ROWS = """
    import sqlite3
    db = sqlite3.connect(str({folder} / "rows.db"), isolation_level=None)
    db.execute("pragma journal_mode=wal"); db.execute("create table if not exists rows(n)")
    done = db.execute("select count(*) from rows").fetchone()[0]
    db.execute("insert into rows values (1)")
    put(checkpoint / "done", "1"); put(out / "seen", "1")
    if not done:
        print("inserted"); wait_for("go")
    db.close(); result(done)
"""


def test_an_open_database_is_in_the_checkpoint_of_a_cancelled_job(container):
    container.start_quick(ROWS.format(folder="checkpoint"))
    container.wait_until_printed("inserted")

    assert container.cancel().report["warnings"] == []
    container.release("go")
    assert container.run_quick(ROWS.format(folder="checkpoint")).report["result"] == 1


def test_a_database_in_the_outputs_outlives_its_host_and_has_no_stale_journal(container, s3):
    container.start_quick(ROWS.format(folder="out"), checkpoint_seconds=0.02)
    eventually(lambda: "index.json" in s3.under(CHECKPOINTS) and "rows.db" in s3.under(OUTPUTS))
    container.lose_host()
    container.release("go")

    report = container.run_quick(ROWS.format(folder="out")).report

    assert (report["result"], report["warnings"]) == (1, [])
    assert s3.under(OUTPUTS).keys() == {"rows.db", "seen", "result.json"}


def test_a_journal_that_an_earlier_attempt_uploaded_is_emptied(container, s3):
    container.start_quick(ROWS.format(folder="out"))
    container.wait_until_printed("inserted")
    container.cancel()
    assert s3.under(OUTPUTS)["rows.db-wal"]
    container.release("go")

    report = container.run_quick(ROWS.format(folder="out")).report

    assert (report["result"], report["warnings"]) == (1, [])
    assert s3.under(OUTPUTS)["rows.db-wal"] == b""


def test_half_a_copy_of_a_database_is_not_taken_for_one(tmp_path):
    whole, half = tmp_path / "whole", tmp_path / "half"
    with contextlib.closing(sqlite3.connect(whole)) as db:
        db.execute("create table rows(n)")
    half.write_bytes(whole.read_bytes()[:-1])

    assert is_database(str(whole)) and not is_database(str(half))


def test_json_that_is_rewritten_many_times_a_second_is_followed_and_goes_on_after_a_failure(container, s3):
    source = """
        path = out / "scores.json"
        while not (checkpoint / "done").exists():
            path.write_text(json.dumps([*(json.loads(path.read_text()) if path.exists() else []), 1]))
            if os.path.exists(os.environ["TMPDIR"] + "/go"):
                put(checkpoint / "done", "1"); sys.exit(1)
            time.sleep(0.2)
        result(len(json.loads(path.read_text())))
    """
    container.start_quick(source, {"scan": 0.25, "shell_exit": 0.5})
    eventually(lambda: s3.under(OUTPUTS).get("scores.json", b"").count(b"1") > 5)
    container.release("go")
    container.wait()
    scores = json.loads(s3.under(OUTPUTS)["scores.json"])

    assert container.run_quick(source).report["result"] == len(scores)


def test_tee_may_write_its_last_lines_after_the_shell_has_ended(container, s3):
    slow_tee = 'exec 3> "$GPUBATCH_OUTPUT_DIR/said"; /bin/echo last | (/bin/sleep 0.3; /bin/cat >&3) &'

    outcome = container.run_quick(words("/bin/sh", "-c", slow_tee), {"still": 60})

    assert s3.under(OUTPUTS) == {"said": b"last\n"}
    assert not any("half-written" in warning for warning in outcome.report["warnings"])


def test_a_script_that_exits_with_130_by_itself_keeps_its_last_checkpoint(container, s3):
    source = "put(out / 'seen', '1'); wait_for('go'); put(checkpoint / 'step', '7'); sys.exit(130)"
    container.start_quick(source, {"shell_exit": 1})
    eventually(lambda: s3.under(OUTPUTS))
    container.release("go")
    outcome = container.wait()

    assert (outcome.exit_code, outcome.report["warnings"]) == (130, [])
    assert "index.json" in s3.under(CHECKPOINTS)


def test_a_writer_that_dies_just_after_the_command_replaces_nothing(container, s3):
    container.run_quick("put(out / 'model', 'whole')")
    source = """
        parent = os.getpid()
        if os.fork() == 0:
            file = half_write(out / "model"); Path(os.environ["TMPDIR"], "open").touch()
            while os.getppid() == parent:
                time.sleep(0.01)
            time.sleep(0.5); os._exit(1)
        wait_for("open")
    """

    container.run_quick(source, {"still": 60})

    assert s3.under(OUTPUTS) == {"model": b"whole"}
