"""What is published as a checkpoint while the job runs, and how it is restored."""

import json
import threading
import time

import pytest

from tests.runner.container import CHECKPOINTS, JOB, OUTPUTS, eventually, is_index_upload, saved_checkpoint
from tests.runner.strict_s3 import Reply, error

OFTEN = {"checkpoint_seconds": 0.02}
REPORT_FOLDER = (
    "result({str(p.relative_to(checkpoint)): p.read_text() for p in checkpoint.rglob('*') if p.is_file()})"
)


def is_blob_upload(request):
    return request.method == "PUT" and "/blobs/" in request.key


def each_published(s3):
    """A list that grows by the files of each checkpoint, as it is published."""
    published = []

    def note(request):
        blobs = s3.under(CHECKPOINTS)
        published.append({name: blobs[one["key"]] for name, one in json.loads(request.body)["files"].items()})

    s3.when(is_index_upload, note, times=10**6)
    return published


def store_as_released(s3, job, **files):
    for name, text in files.items():
        s3.put(f"checkpoints/{job}/blobs/{name}", text.encode())
    entries = {name: {"key": f"blobs/{name}", "size": len(text)} for name, text in files.items()}
    s3.put(f"checkpoints/{job}/index.json", json.dumps({"format": 1, "files": entries}).encode())
    return f"s3://stack/checkpoints/{job}/"


def test_a_job_that_keeps_no_checkpoint_writes_none(container, s3):
    container.run_quick("result(1)", **OFTEN)

    assert s3.calls("PUT", "checkpoints/") == []


def test_a_save_sends_what_changed_then_the_index_then_deletes_what_is_unused(container, s3):
    container.run_quick("for name in ('same', 'changed', 'removed', 'old-name'): put(checkpoint / name, '1')")
    s3.put(CHECKPOINTS + "blobs/left-by-a-lost-host", b"x")
    s3.requests.clear()

    container.run_quick("""
        os.chdir(checkpoint); put(Path("changed"), "2"); os.remove("removed"); os.rename("old-name", "new-name")
    """)

    writes = [
        (r.method, r.key.split("/")[2]) for r in s3.requests if r.method != "GET" and CHECKPOINTS in r.key
    ]
    assert writes == [("PUT", "blobs"), ("PUT", "index.json"), *[("DELETE", "blobs")] * 3]
    assert saved_checkpoint(s3) == {"same": "1", "changed": "2", "new-name": "1"}


def test_a_restore_brings_back_times_modes_and_links_and_nothing_is_sent_again(container, s3):
    container.run_quick("""
        model = checkpoint / "step 1" / "model"
        put(model, "weights"); os.utime(model, (1000, 1000)); model.chmod(0o750)
        (checkpoint / "latest").symlink_to(model.parent)
    """)
    s3.requests.clear()

    outcome = container.run_quick("""
        model = checkpoint / "latest" / "model"
        result([model.read_text(), model.stat().st_mtime, model.stat().st_mode & 0o777, os.readlink(model.parent)])
    """)

    assert outcome.report["result"] == ["weights", 1000, 0o750, "step 1"]
    assert s3.calls("PUT", CHECKPOINTS) == []


@pytest.mark.parametrize("small_files_bytes", [0, 2**24], ids=["pinned", "copied"])
def test_a_folder_swapped_during_its_upload_is_saved_as_one_step(container, s3, small_files_bytes):
    published = each_published(s3)
    swapped = threading.Event()
    s3.when(is_blob_upload, lambda _: (container.release("swap"), swapped.wait(60)), times=100)
    source = """
        import shutil
        def save(step):
            for number in range(100):
                put(checkpoint.parent / "new" / str(number), step)
            if (checkpoint / "latest").exists():
                os.rename(checkpoint / "latest", checkpoint.parent / "old")
            os.rename(checkpoint.parent / "new", checkpoint / "latest")
            shutil.rmtree(checkpoint.parent / "old", ignore_errors=True)
        save("1"); wait_for("swap"); save("2"); print("swapped"); wait_for("never")
    """
    container.start_quick(source, {"small_files_bytes": small_files_bytes}, **OFTEN)
    container.wait_until_printed("swapped")
    swapped.set()

    eventually(lambda: len(published) == 2)

    assert [list(files.values()) for files in published] == [[b"1"] * 100, [b"2"] * 100]


@pytest.mark.parametrize(
    "save",
    [
        "(checkpoint / 'model').write_bytes(data)",
        "file = open(checkpoint / 'model.tmp', 'wb'); file.write(data); time.sleep(0.005); file.close(); "
        "os.rename(file.name, checkpoint / 'model')",
    ],
    ids=["in place", "by rename"],
)
def test_a_script_that_saves_faster_than_s3_takes_it_gets_whole_checkpoints(container, s3, save):
    published = each_published(s3)
    s3.when(is_blob_upload, lambda _: time.sleep(0.05), times=10**6)
    source = f"""
        for step in range(10**9):
            data = bytes([step % 7]) * 2_000_000
            {save}; time.sleep(0.002)
    """
    container.start_quick(source, {"small_files_bytes": 0}, **OFTEN)

    eventually(lambda: len([files for files in published if "model" in files]) >= 3)

    assert all(files["model"] == files["model"][:1] * 2_000_000 for files in published if "model" in files)


def test_the_job_goes_on_during_an_upload(container, s3):
    went_on = threading.Event()
    s3.when(is_blob_upload, lambda _: (container.release("uploading"), went_on.wait(60)))
    source = """
        import mmap
        file = open(checkpoint / "table", "w+b"); file.write(b"1"); file.flush()
        table = mmap.mmap(file.fileno(), 1)
        wait_for("uploading"); table[:] = b"2"; print("went on"); wait_for("never")
    """
    published = each_published(s3)
    container.start_quick(source, **OFTEN)

    container.wait_until_printed("went on")
    went_on.set()

    eventually(lambda: len(published) == 2)
    assert published == [{"table": b"1"}, {"table": b"2"}]


@pytest.mark.parametrize(("name", "mode"), [("train.log", "w"), ("events", "a"), ("metrics.csv", "w")])
def test_a_log_that_is_always_open_does_not_block_a_checkpoint(container, s3, name, mode):
    source = f"""
        log = open(checkpoint / "{name}", "{mode}", buffering=1)
        put(checkpoint / "step", "7")
        while True:
            log.write("line\\n"); time.sleep(0.002)
    """
    container.start_quick(source, **OFTEN)

    assert eventually(lambda: saved_checkpoint(s3)).keys() == {"step", name}


def test_a_half_written_file_is_not_published_and_the_one_it_replaces_is_not_dropped(container, s3):
    container.run_quick("put(checkpoint / 'step1', 'whole')")
    published = each_published(s3)
    source = """
        file = half_write(checkpoint / "step2"); os.remove(checkpoint / "step1")
        time.sleep(1); file.write("ppy"); file.close(); wait_for("never")
    """
    container.start_quick(source, **OFTEN)

    assert eventually(lambda: published) == [{"step2": b"happy"}]


def test_a_job_that_hangs_in_mid_save_keeps_its_checkpoint_and_says_so(container, s3):
    container.run_quick("put(checkpoint / 'model', 'whole')")
    source = "file = half_write(checkpoint / 'model'); wait_for('never')"
    container.start_quick(source, {"kept_open": 0.3, "too_long": 1}, **OFTEN)

    container.wait_until_printed("no checkpoint could be saved")

    assert saved_checkpoint(s3) == {"model": "whole"}


def test_a_numbered_folder_with_fewer_files_is_saved_if_the_script_goes_on_working_in_it(container, s3):
    source = """
        put(checkpoint / "run-1/model", "1"); put(checkpoint / "run-1/notes", "1")
        while True:
            time.sleep(0.05); put(checkpoint / "run-2/model", "2")
    """
    container.start_quick(source, {"too_long": 1}, **OFTEN)

    eventually(lambda: (saved_checkpoint(s3) or {}).get("run-2/model") == "2")


def test_a_copy_that_the_disk_has_no_room_for_is_a_warning(container, s3):
    source = """
        import mmap, shutil
        file = open(checkpoint / "sparse", "w+b"); file.truncate(shutil.disk_usage(checkpoint).total)
        table = mmap.mmap(file.fileno(), 1); wait_for("never")
    """
    container.start_quick(source, **OFTEN)

    container.wait_until_printed("the disk has no room for a copy")

    assert s3.calls("PUT", CHECKPOINTS) == []


def test_a_map_changed_after_its_upload_is_saved_as_it_ends(container, s3):
    source = """
        import mmap
        maps = []
        for folder in (out, checkpoint):
            with open(folder / "array", "w+b") as file:
                file.truncate(4); maps.append(mmap.mmap(file.fileno(), 4))
            maps[-1][:] = b"5555"
        wait_for("uploaded")
        for one in maps:
            one[:] = b"1111"; one.flush()
    """
    container.start_quick(source, **OFTEN)
    eventually(lambda: (s3.under(OUTPUTS), saved_checkpoint(s3)) == ({"array": b"5555"}, {"array": "5555"}))

    container.release("uploaded")

    assert container.wait().exit_code == 0
    assert (s3.under(OUTPUTS), saved_checkpoint(s3)) == ({"array": b"1111"}, {"array": "1111"})


def test_a_save_that_fails_leaves_the_last_checkpoint_whole_and_says_so(container, s3):
    container.run_quick("put(checkpoint / 'model', '1'); put(checkpoint / 'optimizer', '1')")
    s3.when(lambda request: request.body == b"3", lambda _: error(500, "InternalError"), times=99)

    outcome = container.run_quick(
        "put(checkpoint / 'model', '2'); put(checkpoint / 'optimizer', '3'); result(0)"
    )

    assert saved_checkpoint(s3) == {"model": "1", "optimizer": "1"}
    assert "could not be saved" in outcome.report["warnings"][0]


def test_an_index_that_got_no_answer_is_whole_if_it_lands_late(container, s3):
    late = []
    s3.when(is_index_upload, lambda request: late.append(request) or Reply(body=b"..", cut_after=1))
    container.start_quick(
        "put(checkpoint / 'step', '1'); wait_for('saved'); put(checkpoint / 'step', '2')", **OFTEN
    )
    eventually(lambda: saved_checkpoint(s3))
    container.release("saved")
    container.wait()

    s3.serve(late[0])

    assert saved_checkpoint(s3) == {"step": "1"}


def test_a_retry_resumes_from_the_first_earlier_job_with_a_checkpoint_and_leaves_it_alone(container, s3):
    earlier = [store_as_released(s3, "second", step="2"), store_as_released(s3, "first", step="1")]

    container.run_quick(
        "put(checkpoint / 'more', '3')", resume_from=["s3://stack/checkpoints/none/", *earlier]
    )

    assert saved_checkpoint(s3) == {"step": "2", "more": "3"}
    assert saved_checkpoint(s3, "second") == {"step": "2"}


@pytest.mark.parametrize(
    "index",
    [
        b"{",
        b'{"format": 2, "files": {}}',
        b'{"format": 1, "files": {"../outside": {"key": "blobs/a", "size": 1}}}',
        b'{"format": 1, "files": {}, "outputs": {"../outside": {"key": "blobs/a", "size": 1}}}',
        b'{"format": 1, "files": {}, "links": {"a": "../.."}}',
        b'{"format": 1, "files": {"a": {"key": "blobs/a", "size": 1, "mode": "rw"}}}',
        b'{"format": 1, "files": {"d/a": {"key": "blobs/a", "size": 1}, "b": {"key": "blobs/b", "size": 1}}}',
        b'{"format": 1, "files": {"a": {"key": "blobs/a", "size": 2}}}',
    ],
    ids=range(8),
)
def test_a_damaged_checkpoint_is_a_warning_and_the_one_before_it_is_used(container, s3, index):
    s3.put("checkpoints/second/index.json", index)
    s3.put("checkpoints/second/blobs/a", b"a")
    earlier = ["s3://stack/checkpoints/second/", store_as_released(s3, "first", step="1")]

    report = container.run_quick(REPORT_FOLDER, resume_from=earlier).report

    assert report["result"] == {"step": "1"}
    assert "damaged" in report["warnings"][0]


def test_a_checkpoint_that_cannot_be_reached_is_not_taken_for_none(container, s3):
    store_as_released(s3, JOB, step="1")
    s3.when(lambda request: "index" in request.key, lambda _: error(503, "SlowDown"), times=10)

    report = container.run_quick(REPORT_FOLDER).report

    assert (report["result"], report["failure"]["summary"]) == (None, "The checkpoint could not be restored.")
