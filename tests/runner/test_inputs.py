"""Inputs and shipped code: whatever they are called, they stay in their folder."""

import hashlib
import os
import random
import tarfile
from pathlib import Path

import pytest

from gpubatch.runner.base.report import Failure
from gpubatch.runner.inputs.code_archive import fetch_code
from gpubatch.runner.inputs.fetch import fetch_input
from tests.runner.container import archive_of


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("uri", ["s3://stack/data/", "s3://stack/data"])
def test_a_folder_arrives_whole_and_without_its_neighbours(s3, client, folder, report, uri):
    for key in ["data/", "data/empty/", "data2/other"]:
        s3.put(key, b"")
    s3.put("data/a b+c.txt", b"1")
    s3.put("data/deep/er/zero", b"")

    assert fetch_input(client, uri, None, str(folder), report) == str(folder)
    assert files_in(folder) == {"a b+c.txt": b"1", "deep/er/zero": b""}
    assert (folder / "empty").is_dir()
    assert report.warnings == []


def test_every_object_of_a_folder_gets_its_own_file_inside_it(s3, client, folder, report):
    chance = random.Random(7)
    segments = ["a", "b", "", ".", "..", "%2E%2E", "%", "nul\0", "é" * 140 + ".wav", "new\nline"]
    names = {"/".join(chance.choices(segments, k=chance.randint(1, 3))) for _ in range(150)}
    objects = {name for name in names if name and not name.endswith("/")}
    for name in names:
        s3.put(f"data/{name}", name.encode())

    fetch_input(client, "s3://stack/data/", None, str(folder), report)

    assert sorted(files_in(folder).values()) == sorted(name.encode() for name in objects)
    assert list(folder.parent.iterdir()) == [folder]
    [warning] = report.warnings
    assert warning.isprintable()


@pytest.mark.parametrize("key", ["in/..", "in/.", "../../up.csv", "x" * 900 + ".csv", "-rf $(id)?#.csv"])
def test_a_file_input_with_any_key_lands_in_the_folder_with_its_extension(s3, client, folder, report, key):
    s3.put(key, b"data")

    path = Path(fetch_input(client, f"s3://stack/{key}", None, str(folder), report))

    assert (path.resolve().parent, path.read_bytes()) == (folder, b"data")
    assert path.name.endswith(".csv") == key.endswith(".csv")


@pytest.mark.parametrize(("uri", "version"), [("s3://stack/none/", None), ("s3://stack/file", "deleted")])
def test_an_empty_folder_or_a_deleted_version_is_a_missing_input(s3, client, folder, report, uri, version):
    s3.put("file", b"newer")

    with pytest.raises(Failure, match="does not exist"):
        fetch_input(client, uri, version, str(folder), report)


@pytest.fixture
def unpack(s3, client, folder, report):
    def unpack(*members, sha256=None):
        data = archive_of(*members)
        s3.put("code", data)
        fetch_code(client, "s3://stack/code", sha256 or hashlib.sha256(data).hexdigest(), str(folder), report)

    return unpack


def test_code_keeps_its_executables_and_its_own_links(unpack, folder, report):
    unpack(
        ("./run.sh", b"#!/bin/sh"),
        ("pkg/a.py", b"a"),
        ("pkg/alias.py", tarfile.SYMTYPE, "a.py"),
        ("copy.py", tarfile.LNKTYPE, "pkg/a.py"),
    )

    assert files_in(folder) == {
        "run.sh": b"#!/bin/sh",
        "pkg/a.py": b"a",
        "pkg/alias.py": b"a",
        "copy.py": b"a",
    }
    assert [(folder / name).stat().st_mode & 0o7777 for name in ("run.sh", "pkg/a.py")] == [0o755, 0o644]
    assert report.warnings == []


@pytest.mark.parametrize("name", ["../outside", "a/../../outside", "{parent}/outside"])
def test_an_archive_with_a_path_outside_its_folder_is_refused(unpack, folder, name):
    with pytest.raises(Failure, match="outside"):
        unpack((name.format(parent=folder.parent), b"x"))
    assert not (folder.parent / "outside").exists()


def test_links_that_leave_the_code_and_special_files_are_left_out(unpack, folder, report):
    (folder.parent / "private").write_text("private")

    unpack(
        ("up", tarfile.SYMTYPE, ".."),
        ("up/through-a-link", b"x"),
        ("parent", tarfile.SYMTYPE, str(folder.parent)),
        ("parent/link", tarfile.SYMTYPE, "x"),
        ("chained", tarfile.SYMTYPE, "here/.."),
        ("here", tarfile.SYMTYPE, "."),
        ("hard", tarfile.LNKTYPE, "../private"),
        ("pipe", tarfile.FIFOTYPE, ""),
    )

    assert sorted(os.listdir(folder)) == ["here", "up"]
    assert sorted(os.listdir(folder.parent)) == ["folder", "private"]
    assert "chained" in report.warnings[0]


def test_code_that_is_not_what_was_applied_is_refused(unpack, folder):
    with pytest.raises(Failure, match="not what was applied"):
        unpack(("train.py", b"x"), sha256="0" * 64)
    assert files_in(folder) == {}
