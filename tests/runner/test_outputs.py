import os
import tempfile
from pathlib import Path

import pytest

from gpubatch.runner.base.folders import Source, scan
from gpubatch.runner.saving.destination import content_type
from tests.runner.container import OUTPUTS, eventually, saved_checkpoint
from tests.runner.strict_s3 import error

WATCHED = {"output_uri": "s3://stack/watched/"}


def test_outputs_have_content_types(container, s3):
    expected = {
        "plot.PNG": "image/png",
        "result.json": "application/json",
        "talk.vtt": "text/vtt; charset=utf-8",
        "rows.csv.gz": "application/gzip",
        "weights": "application/octet-stream",
    }

    container.run_quick(f"for name in {list(expected)}: put(out / name, '1')")

    assert {name: s3.objects["stack", OUTPUTS + name][-1].content_type for name in expected} == expected
    assert content_type("train.log") == "text/plain; charset=utf-8"


def test_only_what_changed_is_sent_again(container, s3):
    container.start_quick("""
        for name in ("same", "touched", "rewritten"):
            put(out / (name + ".tmp"), "1"); os.rename(out / (name + ".tmp"), out / name)
        wait_for("sent")
        before = (out / "rewritten").stat()
        put(out / "rewritten.tmp", "2"); os.utime(out / "rewritten.tmp", ns=(0, before.st_mtime_ns))
        os.rename(out / "rewritten.tmp", out / "rewritten"); os.utime(out / "touched")
    """)
    eventually(lambda: len(s3.under(OUTPUTS)) == 3)

    container.release("sent")

    container.wait()
    assert s3.under(OUTPUTS) == {"same": b"1", "touched": b"1", "rewritten": b"2"}
    assert len(s3.calls("PUT", OUTPUTS)) == 4


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a tmpfs")
def test_the_last_save_finds_a_change_that_moved_no_time_stamp(container, s3):
    source = """
        import mmap
        put(out / "array", "5555"); put(checkpoint / "array", "5555"); wait_for("sent")
        for folder in (out, checkpoint):
            with open(folder / "array", "r+b") as file, mmap.mmap(file.fileno(), 4) as array:
                assert array[:] == b"5555"  # On a tmpfs, a page that was read is then written with no fault.
                array[:] = b"1111"
    """
    with tempfile.TemporaryDirectory(dir="/dev/shm") as container.env["TMPDIR"]:
        container.start_quick(source, checkpoint_seconds=0.02)
        eventually(
            lambda: (s3.under(OUTPUTS), saved_checkpoint(s3)) == ({"array": b"5555"}, {"array": "5555"})
        )
        Path(container.env["TMPDIR"], "sent").touch()
        container.wait()

    assert (s3.under(OUTPUTS), saved_checkpoint(s3)) == ({"array": b"1111"}, {"array": "1111"})


def test_a_growing_log_is_followed_and_temporary_files_are_not(container, s3):
    container.start_quick("""
        put(out / "model.tmp", "1"); log = half_write(out / "progress")
        wait_for("seen"); log.write("ppy"); log.flush(); wait_for("never")
    """)
    eventually(lambda: s3.under(OUTPUTS) == {"progress": b"ha"})

    container.release("seen")

    eventually(lambda: s3.under(OUTPUTS) == {"progress": b"happy"})


def test_where_an_upload_may_start_a_job_no_half_file_and_no_early_marker_appears(container, s3):
    source = """
        half = half_write(out / "half.txt"); (out / "_READY").touch(); put(out / "done.txt", "done")
        wait_for("seen"); half.write("lf"); half.close()
    """
    container.start_quick(source, **WATCHED)
    eventually(lambda: s3.under("watched/"))

    container.release("seen")

    container.wait()
    sent = [(put.key, put.body) for put in s3.calls("PUT", "watched/")]
    assert sent == [("watched/done.txt", b"done"), ("watched/half.txt", b"half"), ("watched/_READY", b"")]


def test_the_last_upload_outlasts_a_longer_outage_than_one_request_does(container, s3):
    s3.when(lambda request: request.key.startswith(OUTPUTS), lambda _: error(503, "SlowDown"), times=25)

    container.run_quick("put(out / 'model', 'hours of work')", {"scan": 60})

    assert s3.under(OUTPUTS) == {"model": b"hours of work"}


def test_no_marker_is_written_for_a_folder_that_did_not_all_arrive(container, s3):
    s3.when(lambda request: request.key == "watched/data", lambda _: error(403, "AccessDenied"), times=99)

    source = "put(out / 'data', 'x'); (out / '_READY').touch(); (out / 'errors.log').touch()"

    outcome = container.run_quick(source, **WATCHED)

    assert (outcome.exit_code, s3.under("watched/")) == (1, {"errors.log": b""})


def test_an_output_that_was_deleted_after_its_upload_is_named(container, s3):
    container.start_quick("put(out / 'scratch', 'x'); wait_for('sent'); os.remove(out / 'scratch')")
    eventually(lambda: s3.under(OUTPUTS) == {"scratch": b"x"})

    container.release("sent")

    assert "still in S3: scratch" in container.wait().report["warnings"][0]


def test_what_cannot_be_uploaded_safely_is_skipped_and_named(container, s3):
    outcome = container.run_quick("""
        put(out.parent / "private", "private"); put(out / "epoch3.pt", "weights")
        os.chdir(out)
        os.symlink("epoch3.pt", "best.pt"); os.symlink("../private", "leak"); os.symlink(".", "loop")
        os.mkfifo("pipe")
    """)

    assert s3.under(OUTPUTS) == {"epoch3.pt": b"weights", "best.pt": b"weights"}
    assert outcome.report["warnings"][0] == (
        "Outputs that were not uploaded: leak (a link that leaves the folder), "
        "loop (a link, and not to a file), pipe (not a regular file)."
    )


def test_names_that_cannot_be_keys_do_not_cost_the_other_outputs(container, s3):
    outcome = container.run_quick("""
        for name in (os.fsdecode(b"caf\\xe9"), "/".join(["d" * 250] * 5), "fine"):
            put(out / name, "x")
    """)

    assert s3.under(OUTPUTS) == {"fine": b"x"}
    assert "not UTF-8" in outcome.report["warnings"][0] and "too long" in outcome.report["warnings"][0]


def test_a_source_gives_only_what_its_filter_wants(folder):
    for name in ("out/model", "out/cache/file", "train.py"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()

    listing = scan([Source(str(folder), lambda name: name.startswith("out/") and name != "out/cache/")])

    assert listing.files.keys() == {"out/model"}


def test_an_output_that_was_uploaded_while_open_is_not_replaced_by_less_of_it(container, s3):
    container.start_quick("""
        file = open(out / "model", "w"); file.write("whole"); file.flush(); wait_for("sent")
        again = half_write(out / "model"); print("rewriting"); wait_for("never")
    """)
    eventually(lambda: s3.under(OUTPUTS) == {"model": b"whole"})
    container.release("sent")
    container.wait_until_printed("rewriting")

    outcome = container.cancel()

    assert s3.under(OUTPUTS) == {"model": b"whole"}
    assert "earlier version stays: model" in outcome.report["warnings"][0]
