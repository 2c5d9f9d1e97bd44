"""A file's way from the page to staging, with no browser."""

import socket
import tempfile
import threading
import tracemalloc
from http.client import HTTPConnection
from io import BytesIO

import pytest
import urllib3

from gpubatch.client.errors import SetupError
from gpubatch.client.staging import plan_staging
from gpubatch.domain.base.errors import NotFound
from gpubatch_cli.ui.server import KEY_HEADER, PageServer
from gpubatch_cli.ui.uploads import MAX_BYTES, MAX_FILES, Chosen, Upload
from tests.support.stack import wait_for


class Page:
    def __init__(self):
        self.stage = lambda path, progress: plan_staging(path, "bucket")[0].uri
        self.server = PageServer(None, lambda path, progress: self.stage(path, progress))

    def call(self, method, path="", headers=None, **content):
        sent = {KEY_HEADER: self.server.key, "Origin": self.server.origin} | (headers or {})
        url = f"{self.server.origin}/api/page/uploads{path}"
        return urllib3.request(method, url, headers=sent, retries=False, timeout=60, **content)

    def begin(self, sizes):
        return self.call("POST", json={"files": [{"path": path, "size": size} for path, size in sizes]})

    def send(self, files):
        begun = self.begin((path, len(content)) for path, content in files.items()).json()
        for number in begun["wanted"]:
            assert (
                self.call("PUT", f"/{begun['id']}/{number}", body=list(files.values())[number]).status == 200
            )
        return f"/{begun['id']}"

    def outcome(self, path):
        return wait_for(lambda: (answer := self.call("POST", path).json()).get("uri", True) and answer)


@pytest.fixture
def spool(tmp_path):
    before, folder = tempfile.tempdir, tmp_path / "spool"
    folder.mkdir()
    tempfile.tempdir = str(folder)
    yield folder
    tempfile.tempdir = before


@pytest.fixture
def page(spool):
    running = Page()
    with running.server:
        yield running
    assert not list(spool.iterdir())


def test_a_folder_is_staged_as_submit_stages_it_and_private_files_are_never_sent(page, spool, tmp_path):
    files = {"data/é 1%.csv": b"a\r\n", "data/in/empty": b"", "data/.env": b"KEY=1", "data/.git/HEAD": b"x"}
    for path, content in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(content)

    upload = page.send(files)

    assert sorted(one.name for one in spool.rglob("*") if one.is_file()) == ["empty", "é 1%.csv"]
    assert page.outcome(upload)["uri"] == plan_staging(tmp_path / "data", "bucket")[0].uri
    assert not list(spool.iterdir())


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        *(([(path, 1)], "not a plain path") for path in ("../a", "/a", "a/../b", "a//b", "a\\b", "")),
        ([("a\nb", 1)], "control character"),
        ([("é" * 128, 1)], "too long"),
        ([("a", 1), ("b", 1)], "one file or one folder"),
        ([("a/.env", 1)], "no files"),
        ([("a", MAX_BYTES + 1)], "the page takes 50.0 GiB"),
        ([(f"a/{n}", 0) for n in range(MAX_FILES + 1)], "the page takes 10,000"),
    ],
)
def test_a_bad_choice_is_refused_before_any_of_it_is_sent(page, spool, sizes, words):
    answer = page.begin(sizes)
    assert (answer.status, words in answer.json()["detail"]) == (422, True)
    assert not list(spool.iterdir())


@pytest.mark.parametrize("content", [b"ab", b"abcd"])
def test_a_file_of_another_size_than_was_said_is_not_staged(page, content):
    upload = page.begin([("a", 3)]).json()["id"]
    assert "changed size" in page.call("PUT", f"/{upload}/0", body=content).json()["detail"]
    assert page.call("POST", f"/{upload}").status == 409


def test_a_file_is_taken_only_from_the_page_with_its_key(page):
    upload = page.begin([("a", 1)]).json()["id"]
    for headers, status in [({KEY_HEADER: "wrong"}, 401), ({"Origin": "null"}, 403)]:
        assert page.call("PUT", f"/{upload}/0", headers, body=b"a").status == status


def test_a_large_file_is_not_held_in_memory(page):
    size = 64 * 1024**2
    upload, content = page.begin([("a", size)]).json()["id"], BytesIO(bytes(size))
    tracemalloc.start()
    try:
        answer = page.call("PUT", f"/{upload}/0", {"Content-Length": str(size)}, body=content)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (answer.status, peak < size / 4) == (200, True)


def test_a_cancel_stops_the_transfer_and_deletes_the_copy(page, spool):
    go_on, stopped = threading.Event(), threading.Event()

    def stage(_path, progress):
        progress(1, 2)
        go_on.wait(60)
        try:
            progress(2, 2)
        except Exception:
            stopped.set()
            raise

    page.stage = stage
    upload = page.send({"a": b"ab"})
    wait_for(lambda: page.call("POST", upload).json() == {"sent": 1, "uri": None})
    page.call("DELETE", upload)
    go_on.set()

    assert stopped.wait(60)
    assert not list(spool.iterdir())
    assert page.call("POST", upload).status == 404


def test_a_file_that_is_cut_short_by_a_cancel_is_no_crash(page):
    upload = page.begin([("a", 9)]).json()["id"]
    connection = HTTPConnection(page.server.origin.removeprefix("http://"), timeout=60)
    headers = {KEY_HEADER: page.server.key, "Content-Length": "9"}
    connection.request("PUT", f"/api/page/uploads/{upload}/0", b"abc", headers)
    connection.sock.shutdown(socket.SHUT_WR)
    with connection.getresponse() as answer:
        assert answer.status == 400


def test_a_call_that_waits_on_an_upload_as_it_is_cancelled_is_no_crash(spool):
    def stage(_path, progress):
        upload.discard()
        progress(1, 1)

    upload = Upload(Chosen(files=[{"path": "a", "size": 1}]))
    upload.receive(0, BytesIO(b"a"))
    upload.start_staging(stage)
    with pytest.raises(NotFound):
        upload.status(60)


def test_a_refusal_from_s3_reaches_the_page_with_its_fix(page):
    def stage(_path, _progress):
        raise SetupError("You may not upload.", "Ask for SubmitterPolicy.")

    page.stage = stage
    assert page.outcome(page.send({"a": b"a"})) == {
        "detail": "You may not upload.",
        "fix": "Ask for SubmitterPolicy.",
    }
