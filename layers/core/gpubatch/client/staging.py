"""Uploads local files, and decides where a file or folder goes as a job's input."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from gpubatch.aws.clients import Aws
from gpubatch.aws.transfer import upload
from gpubatch.client.progress import Progress, counting
from gpubatch.client.settings import explaining
from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.base.locations import STAGED, Location
from gpubatch.domain.base.validation import check_plain_json
from gpubatch.domain.workload.keeping import is_private


def upload_files(aws: Aws, files: Mapping[Location, Path], progress: Progress | None = None) -> None:
    with explaining():
        upload(aws, files, counting(sum(path.stat().st_size for path in files.values()), progress))


def plan_staging(path: Path, bucket: str) -> tuple[Location, dict[Location, Path]]:
    """Where the input will be, and the files to put there.

    The key is a hash of the content, so that repeating a request keeps it idempotent.
    """
    if not path.is_file() and not path.is_dir():
        raise Invalid.at("input", f"must be a file, a folder or an s3:// URI, and {path} is none of these")
    name = Path(os.path.abspath(path)).name or "input"
    files = dict(_files_in(path, name, ())) if path.is_dir() else {name: path}
    if not files:
        raise Invalid.at("input", f"is the folder {path}, which holds no files")
    digest = hashlib.sha256()
    for key, file in files.items():
        check_plain_json({key: None}, "input")
        with file.open("rb") as stream:
            digest.update(key.encode() + b"\0" + hashlib.file_digest(stream, "sha256").digest())
    root = Location(bucket, f"{STAGED}{digest.hexdigest()[:32]}/")
    place = root.child(f"{name}/" if path.is_dir() else name)
    return place, {root.child(key): file for key, file in files.items()}


def _files_in(folder: Path, key: str, above: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
    """Links are followed, since data sets are often made of them; a loop is cut."""
    real = folder.resolve()
    if real in above:
        return
    for entry in sorted(folder.iterdir()):
        if is_private(entry.name) or is_private(Path(os.path.realpath(entry)).name):
            continue
        if entry.is_dir():
            yield from _files_in(entry, f"{key}/{entry.name}", (*above, real))
        elif entry.is_file():
            yield f"{key}/{entry.name}", entry
