import itertools
import json
import os

import pytest

from gpubatch.runner.checkpoints import Checkpoints
from gpubatch.runner.s3 import Location, S3Error
from tests.runner.strict_s3 import error

needs_proc = pytest.mark.skipif(not os.path.exists("/proc"), reason="needs /proc")


def place(job):
    return Location("stack", f"checkpoints/{job}/")


def saved(s3, job="job"):
    objects = s3.under(place(job).key)
    files = json.loads(objects["index.json"])["files"]
    return {name: objects[entry["key"]].decode() for name, entry in files.items()}


def is_blob_upload(request):
    return request.method == "PUT" and "/blobs/" in request.key


@pytest.fixture
def attempt(client, tmp_path, report):
    """Starts an attempt of a job on a new host: its checkpoints, and its folder."""
    hosts = itertools.count()

    def attempt(job="job", earlier=(), **files):
        folder = tmp_path.resolve() / f"host-{next(hosts)}"
        folder.mkdir()
        checkpoints = Checkpoints(client, str(folder), place(job), report)
        checkpoints.restore([place(name) for name in earlier])
        for name, text in files.items():
            (folder / name).write_text(text)
        checkpoints.save()
        return checkpoints, folder

    return attempt


def test_a_job_that_keeps_no_checkpoint_writes_nothing(s3, attempt):
    checkpoints, _ = attempt()
    checkpoints.finish(killed=False)

    assert [request.method for request in s3.requests] == ["GET"]


def test_a_save_sends_what_changed_then_the_index_then_deletes_what_is_unused(s3, attempt):
    checkpoints, folder = attempt(same="1", changed="1", removed="1")
    s3.put("checkpoints/job/blobs/left-by-a-lost-host", b"x")
    (folder / "changed").write_text("2")
    (folder / "removed").unlink()
    s3.requests.clear()

    checkpoints.save(), checkpoints.save()

    writes = [(r.method, r.key.split("/")[2]) for r in s3.requests if r.method != "GET"]
    assert writes == [("PUT", "blobs"), ("PUT", "index.json"), *[("DELETE", "blobs")] * 3]
    assert saved(s3) == {"same": "1", "changed": "2"}
    assert len(s3.under("checkpoints/job/blobs/")) == 2


def test_a_restore_brings_back_times_and_modes_and_nothing_is_sent_again(s3, attempt):
    checkpoints, folder = attempt()
    (folder / "step 1").mkdir()
    (folder / "step 1" / "model").write_text("weights")
    os.utime(folder / "step 1" / "model", (1000, 1000))
    (folder / "step 1" / "model").chmod(0o750)
    checkpoints.save()
    s3.requests.clear()

    model = attempt()[1] / "step 1" / "model"

    assert (model.read_text(), model.stat().st_mtime, model.stat().st_mode & 0o777) == (
        "weights",
        1000,
        0o750,
    )
    assert s3.calls("PUT") == []


def test_a_retry_resumes_from_the_first_earlier_job_with_a_checkpoint_and_leaves_it_alone(s3, attempt):
    attempt("first", step="1")
    attempt("second", step="2")

    attempt("retry", earlier=["never-saved", "second", "first"], more="3")
    _, folder = attempt("retry", earlier=["first"])

    assert (folder / "step").read_text() == "2"
    assert saved(s3, "retry") == {"step": "2", "more": "3"}
    assert saved(s3, "second") == {"step": "2"}


def test_a_file_that_changes_while_it_is_read_waits_for_the_next_save(s3, attempt):
    checkpoints, folder = attempt(model="1")
    (folder / "model").write_text("2")
    s3.when(is_blob_upload, lambda _: (folder / "model").write_text("3"))

    checkpoints.save()
    assert saved(s3) == {"model": "1"}
    assert len(s3.under("checkpoints/job/blobs/")) == 1
    checkpoints.save()
    assert saved(s3) == {"model": "3"}


def test_write_then_rename_is_saved_however_often_it_happens(s3, attempt):
    checkpoints, folder = attempt(model="1")
    (folder / "model").write_text("2")
    (folder.parent / "new").write_text("3")
    s3.when(is_blob_upload, lambda _: (folder.parent / "new").replace(folder / "model"))

    checkpoints.save()

    assert saved(s3) == {"model": "2"}


@needs_proc
def test_a_half_written_file_is_not_saved_and_the_one_it_replaces_is_not_dropped(s3, attempt):
    checkpoints, folder = attempt(step1="whole")
    with open(folder / "step2", "w") as file:
        file.write("who"), file.flush()
        (folder / "step1").unlink()
        checkpoints.save()
        assert saved(s3) == {"step1": "whole"}
        file.write("le")

    checkpoints.save()

    assert saved(s3) == {"step2": "whole"}


@needs_proc
def test_a_removed_file_is_kept_however_long_its_successor_takes_but_not_past_other_progress(s3, attempt):
    checkpoints, folder = attempt(step1="whole")
    (folder / "step1").unlink()
    with open(folder / "step2", "wb", buffering=0) as file:
        for _ in range(3):
            file.write(b"more")
            checkpoints.save()
        assert saved(s3) == {"step1": "whole"}

        file.write(b"more")
        (folder / "step3").write_text("whole")
        checkpoints.save()

    assert saved(s3) == {"step3": "whole"}


@needs_proc
def test_a_file_that_is_never_closed_is_saved_once_it_lies_still(s3, attempt):
    checkpoints, folder = attempt()
    with open(folder / "progress", "w") as file:
        file.write("1"), file.flush()
        checkpoints.save(), checkpoints.save()

    assert saved(s3) == {"progress": "1"}


def test_a_save_that_fails_leaves_the_last_checkpoint_whole(s3, attempt):
    checkpoints, folder = attempt(model="1", optimizer="1")
    (folder / "model").write_text("2")
    (folder / "optimizer").write_text("3")
    s3.when(lambda request: request.body == b"3", lambda _: error(500, "InternalError"), times=10)

    with pytest.raises(S3Error):
        checkpoints.save()
    assert saved(s3) == {"model": "1", "optimizer": "1"}
    checkpoints.finish(killed=False)
    assert saved(s3) == {"model": "2", "optimizer": "3"}


@pytest.mark.parametrize(
    "index",
    [
        b"{",
        b'{"format": 2, "files": {}}',
        b'{"format": 1, "files": {"../outside": {"key": "blobs/a", "size": 1}}}',
        b'{"format": 1, "files": {"a": {"key": "blobs/a", "size": 1}, "b": {"key": "blobs/b", "size": 1}}}',
        b'{"format": 1, "files": {"a": {"key": "blobs/a", "size": 2}}}',
    ],
)
def test_a_damaged_checkpoint_is_a_warning_and_the_one_before_it_is_used(s3, attempt, report, index):
    attempt("first", step="1")
    s3.put("checkpoints/second/index.json", index)
    s3.put("checkpoints/second/blobs/a", b"a")

    _, folder = attempt("retry", earlier=["second", "first"])

    assert os.listdir(folder) == ["step"]
    assert not (folder.parent / "outside").exists()
    assert "damaged" in report.warnings[0]


def test_a_checkpoint_that_cannot_be_reached_is_not_taken_for_none(s3, attempt):
    attempt(step="1")
    s3.when(lambda request: True, lambda _: error(503, "SlowDown"), times=10)

    with pytest.raises(S3Error):
        attempt()
