"""A resumed job has all its outputs."""

import json
import random

import pytest

from gpubatch.runner.base.units import MIB
from gpubatch.runner.s3.client import Location
from gpubatch.runner.s3.transfer import copy
from tests.runner.container import JOB, OUTPUTS, as_job, eventually, is_index_upload, saved_checkpoint, script
from tests.runner.strict_s3 import Reply, error

PARTS = """
    done = checkpoint / "done"
    for part in range(int(done.read_text()) if done.exists() else 0, 10):
        if part == {fails_at}:
            sys.exit(1)
        put(out / f"part {{part}}+é", str(part)); put(done, str(part + 1))
    result(1)
"""
ALL_PARTS = {f"part {part}+é": str(part).encode() for part in range(10)} | {"result.json": b"1"}


def is_copy(request):
    return "x-amz-copy-source" in request.headers


def test_every_part_that_a_checkpoint_counts_is_in_s3_before_it(container, s3):
    found = []

    def note(request):
        files = json.loads(request.body)["files"]
        found.append((int(s3.under(f"checkpoints/{JOB}/")[files["done"]["key"]]), s3.under(OUTPUTS)))

    s3.when(is_index_upload, note, times=99)
    source = """
        for part in range(10**6):
            put(out / str(part), "x"); put(checkpoint / "done", str(part + 1)); time.sleep(0.02)
    """
    container.start_quick(source, {"scan": 60}, checkpoint_seconds=0.02)

    eventually(lambda: len(found) >= 3)

    assert all(str(part) in outputs for done, outputs in found for part in range(done))


@pytest.mark.parametrize("output", ["outputs/{}/", "results/{}/all/", "results/"])
def test_a_retry_has_the_earlier_parts_and_none_passes_through_the_host(container, s3, output):
    container.run_quick(PARTS.format(fails_at=3), **as_job("first", output=output))
    container.run_quick(PARTS.format(fails_at=6), **as_job("second", "first", output=output))
    s3.requests.clear()
    s3.when(is_copy, lambda _: Reply(body=b"  " + error(200, "InternalError").body))

    outcome = container.run_quick(
        PARTS.format(fails_at=None), **as_job("third", "second", "first", output=output)
    )

    assert s3.under(output.format("third")) == ALL_PARTS
    assert outcome.report["warnings"] == []
    assert not [request for request in s3.calls("GET") if "part" in request.key]
    assert sorted(r.body for r in s3.calls("PUT") if "part" in r.key and r.body) == [b"6", b"7", b"8", b"9"]


def test_an_object_too_large_for_one_copy_is_copied_in_parts(client, s3):
    s3.largest_copy = 5 * MIB
    s3.put("from", data := random.Random(1).randbytes(11 * MIB)).content_type = "video/mp4"
    source = Location("stack", "from")

    copy(client, source, client.head(source), Location("stack", "to"), part_bytes=5 * MIB)

    [copied] = s3.objects["stack", "to"]
    assert (copied.data == data, copied.content_type) == (True, "video/mp4")


def test_outputs_that_cannot_be_copied_fail_the_retry_once_its_own_work_is_saved(container, s3):
    container.run_quick(PARTS.format(fails_at=6), **as_job("first"))
    s3.when(is_copy, lambda _: error(403, "InvalidObjectState"))

    outcome = container.run_quick(PARTS.format(fails_at=None), **as_job("second", "first"))

    assert "archived" in outcome.report["failure"]["fix"]
    assert "6 outputs, but only 5" in outcome.report["warnings"][0]
    assert saved_checkpoint(s3, "second") == {"done": "10"}


def test_an_index_cannot_send_a_retry_to_another_place(container, s3):
    s3.put("private/file", b"private")
    index = {"format": 1, "files": {}, "output_uri": "s3://stack/private/", "output_count": 1}
    s3.put("checkpoints/first/index.json", json.dumps(index).encode())

    outcome = container.run_quick("result(1)", **as_job("second", "first"))

    assert s3.under("outputs/second/") == {"result.json": b"1"}
    assert "were not copied" in outcome.report["warnings"][0]


def test_an_output_that_s3_refused_waits_in_the_checkpoint_for_a_retry(container, s3):
    s3.when(
        lambda request: request.key.startswith("outputs/first/"), lambda _: error(403, "AccessDenied"), 99
    )
    container.run_quick(PARTS.format(fails_at=6), **as_job("first"))

    container.run_quick(PARTS.format(fails_at=None), **as_job("second", "first"))

    assert s3.under("outputs/second/") == ALL_PARTS


@pytest.mark.parametrize("output", ["outputs/{}/", "results/"])
@pytest.mark.parametrize("then", ["file.close()", "file.flush()"])
def test_an_output_that_the_script_appends_to_goes_on_after_a_lost_host(container, s3, output, then):
    source = f"""
        done = checkpoint / "done"
        for row in range(int(done.read_text()) if done.exists() else 0, 3):
            file = open(out / "rows.csv", "a"); file.write(f"{{row}}\\n"); {then}
            put(done, str(row + 1)); row == 2 or wait_for(str(row))
    """
    fields = {**as_job(JOB, output=output), "checkpoint_seconds": 0.02}
    container.start_quick(source, **fields)
    eventually(lambda: saved_checkpoint(s3) == {"done": "1"})
    container.release("0")
    eventually(lambda: saved_checkpoint(s3) == {"done": "2"})
    container.lose_host()

    container.run_quick(source, **fields)

    assert s3.under(output.format(JOB)) == {"rows.csv": b"0\n1\n2\n"}


def test_lines_that_a_resumed_script_may_have_lost_are_named(container):
    container.run_quick("put(out / 'rows.csv', '0\\n1\\n'); put(checkpoint / 'done', '2'); sys.exit(1)")

    outcome = container.run_quick("put(out / 'rows.csv', '2\\n3\\n'); result(1)")

    assert "replaced: rows.csv" in outcome.report["warnings"][0]


def test_lost_lines_are_named_when_the_file_goes_into_a_checkpoint_before_any_upload(container, s3):
    container.run_quick("put(out / 'rows.csv', '0\\n1\\n'); put(checkpoint / 'done', '2'); sys.exit(1)")
    source = "file = half_write(out / 'rows.csv', 'a'); put(checkpoint / 'done', '3'); wait_for('never')"
    container.start_quick(source, checkpoint_seconds=0.02)

    eventually(lambda: saved_checkpoint(s3) == {"done": "3"})

    assert "replaced: rows.csv" in container.log


def test_a_file_that_a_lost_host_left_half_written_is_named_and_a_retry_does_not_copy_it(container, s3):
    container.run_quick("put(checkpoint / 'done', '1')")
    container.start_quick("file = half_write(out / 'part'); wait_for('never')")
    eventually(lambda: s3.under(OUTPUTS))
    container.lose_host()

    assert "left unfinished: part" in container.run_quick("result(1)").report["warnings"][0]
    assert (
        "left unfinished: part" in container.run_quick("pass", **as_job("retry", JOB)).report["warnings"][0]
    )
    assert s3.under("outputs/retry/") == {"result.json": b"1"}


def test_an_output_in_doubt_goes_with_a_mapped_checkpoint_whose_time_stamp_is_older(container, s3):
    source = """
        import mmap
        file = open(checkpoint / "done", "w+b"); file.write(b"0"); file.flush()
        done = mmap.mmap(file.fileno(), 1); done[:] = b"0"; wait_for("saved")
        put(out / "part", "whole"); done[:] = b"1"; os.kill(os.getpid(), 9)
    """
    fields = as_job(JOB, output="watched/")
    container.start_quick(source, checkpoint_seconds=0.3, **fields)
    eventually(lambda: saved_checkpoint(s3))
    container.release("saved")
    container.wait()
    assert saved_checkpoint(s3) == {"done": "1"}

    outcome = container.run_quick("for part in out.glob('part'): print(part.read_text())", **fields)

    assert "\nwhole\n" in outcome.log or s3.under("watched/") == {"part": b"whole"}


def test_rows_from_before_the_checkpoint_survive_a_crash_that_leaves_their_file_in_doubt(container, s3):
    """The runner never sees the file open, and its last change is later than the checkpoint."""
    source = """
        def add(row):
            with open(out / "rows.csv", "a") as file: file.write(row)
        if not (checkpoint / "done").exists():
            add("1\\n"); put(checkpoint / "done", "1"); time.sleep(0.4)
        add("2\\n")
    """
    fields = as_job(JOB, output="watched/")
    container.run(script(source + "    os.kill(os.getpid(), 9)"), **fields)

    outcome = container.run(script(source), **fields)

    assert s3.under("watched/")["rows.csv"].startswith(b"1\n2\n") or "replaced: rows.csv" in outcome.log
