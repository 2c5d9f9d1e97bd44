"""Fetches and unpacks shipped code.

`extractall` trusts the archive, and its `filter` is missing from most Pythons that the runner meets.
"""

from __future__ import annotations

import json
import os
import shutil
import tarfile

from ..base.folders import is_inside, is_plain_relative, sha256_of
from ..base.report import Failure, Report, some_of
from ..s3.client import S3, Location, S3Error
from ..s3.transfer import download

APPLY_AGAIN = "Apply the workload again, then submit a new job."


def fetch_code(s3: S3, uri: str, sha256: str, folder: str, report: Report) -> None:
    archive = folder + ".tar.gz"
    download(s3, Location.parse(uri), archive)
    found = sha256_of(archive)
    if found != sha256:
        evidence = [f"{uri} has SHA-256 {found}, not {sha256}."]
        raise Failure("The shipped code is not what was applied.", evidence, APPLY_AGAIN)
    skipped = unpack(archive, folder)
    os.remove(archive)
    if skipped:
        report.warn(f"Left out of the code, as special files or links that leave it: {some_of(skipped)}.")


def fetch_left_out(s3: S3, uri: str) -> list[str]:
    """The paths that stayed on the user's machine. They only help to explain a failure, so any error is ignored."""
    try:
        return [str(path) for path in json.loads(s3.get(Location.parse(uri)))["paths"]]
    except (S3Error, ValueError, KeyError, TypeError):
        return []


def unpack(archive: str, folder: str) -> list[str]:
    """Returns the names left out. Links are made last, so no file is ever written through one."""
    skipped, links = [], []
    with tarfile.open(archive) as tar:
        for member in tar:
            name = os.path.normpath(member.name)
            if name == ".":
                continue
            if not is_plain_relative(name):
                summary = "The code archive has a path outside its own folder."
                raise Failure(summary, [f"It holds {member.name}."], APPLY_AGAIN)
            path = os.path.join(folder, name)
            if member.isdir():
                os.makedirs(path, exist_ok=True)
            elif member.issym():
                links.append((path, member.linkname))
            elif not _write_file(tar, member, path):
                skipped.append(name)
    return skipped + [os.path.relpath(path, folder) for path in _make_links(links, folder)]


def _write_file(tar: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> bool:
    try:
        content = tar.extractfile(member)  # A hard link's content is looked up in the archive.
    except KeyError:
        return False
    if content is None:
        return False
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        shutil.copyfileobj(content, file)
    os.chmod(path, 0o755 if member.mode & 0o100 else 0o644)
    return True


def _make_links(links: list[tuple[str, str]], folder: str) -> list[str]:
    made, refused = [], []
    for path, target in links:
        parent = os.path.dirname(path)
        if os.path.realpath(parent) != parent or os.path.lexists(path):
            refused.append(path)
            continue
        os.makedirs(parent, exist_ok=True)
        os.symlink(target, path)
        made.append(path)
    # Links are checked once all exist, because one may lead through another.
    leaving = [path for path in made if not is_inside(path, folder)]
    for path in leaving:
        os.remove(path)
    return refused + leaving
