"""Brings back the code that a job ran."""

import filecmp
import hashlib
import os
import shutil
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubatch.aws.clients import Aws
from gpubatch.aws.transfer import download
from gpubatch.client.errors import SetupError
from gpubatch.client.settings import explain
from gpubatch.domain.base.errors import CallFailed, GpubatchError
from gpubatch.domain.base.locations import Location, code_key
from gpubatch.domain.workload.keeping import is_private
from gpubatch.runner.base.report import Failure
from gpubatch.runner.inputs.code_archive import unpack


def fetch_code(aws: Aws, bucket: str, sha256: str, folder: Path) -> list[Path]:
    """Gives the files' paths. It never replaces a file that differs, since that may be the user's own work."""
    place = Location(bucket, code_key(sha256))
    with TemporaryDirectory() as scratch:
        archive, unpacked = Path(scratch, "code.tar.gz"), Path(scratch).resolve() / "code"
        _download(aws, place, archive)
        with archive.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                raise GpubatchError(f"{place.uri} is no longer the code that was applied: its hash differs.")
        try:
            unpack(str(archive), str(unpacked))
        except (Failure, tarfile.TarError):
            raise GpubatchError(
                f"{place.uri} is not an archive of one folder, so it was not unpacked."
            ) from None
        return _move(unpacked, folder)


def _download(aws: Aws, place: Location, archive: Path) -> None:
    try:
        download(aws, place, archive)
    except CallFailed as error:
        if error.status == 404:
            raise GpubatchError(f"The code has been deleted from {place.uri}.") from None
        if error.code in ("403", "AccessDenied"):
            raise SetupError(
                "Your AWS credentials do not allow reading shipped code.",
                "Ask an administrator to attach the stack's PublisherPolicy.",
            ) from None
        raise explain(error) from None


def _move(unpacked: Path, folder: Path) -> list[Path]:
    found = (
        path.relative_to(unpacked) for path in unpacked.rglob("*") if path.is_symlink() or path.is_file()
    )
    # `apply` never ships these, and a planted .git/config could run a command.
    names = sorted(name for name in found if not any(map(is_private, name.parts)))
    for name in names:
        target = folder / name
        leads_out = not Path(os.path.realpath(target.parent)).is_relative_to(folder.resolve())
        if leads_out or (os.path.lexists(target) and not _same(unpacked / name, target)):
            raise GpubatchError(
                f"{target} is there already, and differs from the job's. Name another folder."
            )
    for name in names:
        if not os.path.lexists(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(unpacked / name, folder / name)
    return [folder / name for name in names]


def _same(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    return filecmp.cmp(one, other, shallow=False)
