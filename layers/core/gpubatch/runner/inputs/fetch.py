"""Brings the job's input to disk. A key may be anything; the path made from it stays inside the folder."""

from __future__ import annotations

import hashlib
import os
from pathlib import PurePosixPath
from typing import Sequence

from ..base.parallel import for_each
from ..base.report import Failure, Report, some_of
from ..s3.client import S3, Location, S3Error
from ..s3.transfer import download

MAX_NAME_BYTES = 255
NOT_NAMES = {"": "%", ".": "%2E", "..": "%2E%2E"}


def fetch_input(s3: S3, uri: str, version_id: str | None, folder: str, report: Report) -> str:
    """Returns the path of the file, or of the folder."""
    source = Location.parse(uri)
    if source.key and not source.key.endswith("/"):
        path = os.path.join(folder, _file_name(source.key.rpartition("/")[2]))
        try:
            download(s3, source, path, version_id)
            return path
        except S3Error as error:
            if error.status != 404:
                raise
            if version_id:
                raise _missing(f"{uri} has no version {version_id}.") from error
        os.remove(path)  # It may be a folder, written without its last slash.
    prefix = source.child("")
    names = [key[len(prefix.key) :] for key in s3.keys(prefix)]
    if not names:
        raise _missing(f"There is no object at or under {uri}.")
    _fetch_folder(s3, prefix, names, folder, report)
    return folder


def _missing(evidence: str) -> Failure:
    fix = "Check the URI, and that the object was not deleted or replaced while the job waited."
    return Failure("The job's input does not exist.", [evidence], fix)


def _fetch_folder(s3: S3, prefix: Location, names: Sequence[str], folder: str, report: Report) -> None:
    files = make_room(names, folder, report)
    for_each(lambda name: download(s3, prefix.child(name), os.path.join(folder, files[name])), files)


def make_room(names: Sequence[str], folder: str, report: Report) -> dict[str, str]:
    """Makes the directories that these names need, and returns the relative path of each file."""
    directories, files = _lay_out(names)
    for directory in directories:
        os.makedirs(os.path.join(folder, directory), exist_ok=True)
    renamed = [f"{name} as {path}" for name, path in files.items() if name != path]
    if renamed:
        report.warn(f"Some input keys can't be file names, and were saved under others: {some_of(renamed)}.")
    return files


def _lay_out(names: Sequence[str]) -> tuple[set[str], dict[str, str]]:
    """The directories to make, and a distinct relative path for each name that is a file."""
    paths = {name: "/".join(map(_file_name, name.split("/"))) for name in names}
    directories = {os.path.dirname(path) for path in paths.values()}
    directories.update([str(parent) for path in directories for parent in PurePosixPath(path).parents])
    taken = set(directories)
    files = {}
    # Names that need no change choose first, so that they keep theirs.
    for name in sorted(paths, key=lambda name: paths[name] != name):
        if name and not name.endswith("/"):
            path = paths[name]
            while path in taken:  # S3 can hold both `a` and `a/b`
                path = os.path.join(os.path.dirname(path), _with_hash(os.path.basename(path)))
            taken.add(path)
            files[name] = path
    return directories, files


def _file_name(segment: str) -> str:
    name = NOT_NAMES.get(segment) or segment.replace("\0", "%00")
    return name if len(name.encode()) <= MAX_NAME_BYTES else _with_hash(name)


def _with_hash(name: str) -> str:
    """Keeps the extension, since programs choose a reader by it."""
    stem, extension = os.path.splitext(name)
    start = stem.encode()[:180].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(name.encode()).hexdigest()[:12]}{extension[:12]}"
