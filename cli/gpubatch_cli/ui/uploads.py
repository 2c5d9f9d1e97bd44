"""Files from the browser, on their way to S3.

A staged input's key is a hash of its content, so the files are first streamed to a private folder on disk.
From there they go the way of `submit --input`.
"""

import secrets
import shutil
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import IO, Any, Protocol

from pydantic import Field

from gpubatch.client.progress import Progress, format_bytes
from gpubatch.domain.base.errors import Conflict, Invalid, NotFound
from gpubatch.domain.base.model import UserInput
from gpubatch.domain.workload.keeping import is_private

MAX_FILES = 10_000
MAX_BYTES = 50 * 1024**3
MAX_PATH_BYTES = 900  # an S3 key has 1,024, and the staging prefix takes some
MAX_NAME_BYTES = 255
MAX_LIST_BYTES = 16 * 1024**2
MAX_UPLOADS = 20
ABANDONED_SECONDS = 600
_CHUNK_BYTES = 1024**2
_USE_THE_COMMAND = "use `gpubatch submit --input PATH`"


class Stage(Protocol):
    """`Client.stage`."""

    def __call__(self, source: Path, *, progress: Progress) -> str: ...


class ChosenFile(UserInput):
    path: str  # in a folder, it starts with the folder's name
    size: int = Field(ge=0)


class Chosen(UserInput):
    files: list[ChosenFile]


class _Cancelled(Exception):
    pass


class Upload:
    """One file or one folder. `wanted` has the files to send, by their place in the list that was chosen."""

    def __init__(self, chosen: Chosen) -> None:
        self.wanted = _checked(chosen.files)
        self.used_at = time.monotonic()
        self._missing = set(self.wanted)
        self._folder = TemporaryDirectory(prefix="gpubatch-upload-", ignore_cleanup_errors=True)
        self._cancelled = threading.Event()
        self._writing = threading.Lock()
        self._staging: threading.Thread | None = None
        self._sent = 0
        self._uri: str | None = None
        self._failure: Exception | None = None

    def receive(self, number: int, stream: IO[bytes]) -> None:
        with self._writing:
            if number not in self._missing or self._cancelled.is_set():
                raise Conflict("This upload does not wait for that file.")
            file = self.wanted[number]
            try:
                whole = self._write(file, stream)
            except OSError as error:
                raise _refusal(f"could not keep {file.path} in {gettempdir()}: {error.strerror}") from None
            if not whole:
                raise _refusal(f"has {file.path}, which changed size on its way; choose it again")
            self._missing.remove(number)

    def _write(self, file: ChosenFile, stream: IO[bytes]) -> bool:
        path, left = Path(self._folder.name, file.path), file.size
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as sink:
            while left and not self._cancelled.is_set() and (chunk := stream.read(min(left, _CHUNK_BYTES))):
                left -= sink.write(chunk)
                self.used_at = time.monotonic()
        return not left and not stream.read(1)

    def start_staging(self, stage: Stage) -> None:
        with self._writing:
            if self._missing:
                raise Conflict(f"{self.wanted[min(self._missing)].path} has not arrived yet.")
            if self._staging is None:
                self._staging = threading.Thread(target=self._stage, args=[stage], daemon=True)
                self._staging.start()

    def _stage(self, stage: Stage) -> None:
        try:
            with self._folder as folder:
                [root] = Path(folder).iterdir()
                uri = stage(root, progress=self._count)
            self._uri = uri
        except Exception as error:  # `status` raises it, in the request that asks
            self._failure = error

    def _count(self, sent: int, _total: int) -> None:
        if self._cancelled.is_set():
            raise _Cancelled  # the transfer then stops, and aborts its multipart uploads
        self._sent, self.used_at = sent, time.monotonic()

    def status(self, wait_seconds: float) -> dict[str, Any]:
        if self._staging:
            self._staging.join(wait_seconds)
        if self._cancelled.is_set():  # while this call waited; how the transfer then failed is of no interest
            raise NotFound("This upload was cancelled.")
        if self._failure:
            raise self._failure
        return {"sent": self._sent, "uri": self._uri}

    def discard(self) -> None:
        self._cancelled.set()
        with self._writing:
            self._folder.cleanup()


class Uploads:
    """Those under way. Threads may share it."""

    def __init__(self) -> None:
        self._open: dict[str, Upload] = {}

    def begin(self, chosen: Chosen) -> dict[str, Any]:
        for name, one in self._open.copy().items():
            if time.monotonic() - one.used_at > ABANDONED_SECONDS:  # its tab crashed, or lost its tunnel
                self.discard(name)
        if len(self._open) >= MAX_UPLOADS:
            raise Conflict(f"{MAX_UPLOADS} uploads are under way. Wait for one, or cancel one.")
        name, upload = secrets.token_hex(8), Upload(chosen)
        self._open[name] = upload
        return {"id": name, "wanted": list(upload.wanted)}

    def find(self, name: str) -> Upload:
        if upload := self._open.get(name):
            upload.used_at = time.monotonic()
            return upload
        raise NotFound("This upload is gone. Choose the files again.")

    def discard(self, name: str) -> None:
        if upload := self._open.pop(name, None):
            upload.discard()

    def close(self) -> None:
        for name in self._open.copy():
            self.discard(name)


def _refusal(message: str) -> Invalid:
    return Invalid.at("input", message)


def _checked(files: list[ChosenFile]) -> dict[int, ChosenFile]:
    """Without the private files, which staging leaves out of a folder anyway."""
    wanted = {at: one for at, one in enumerate(files) if not any(map(is_private, one.path.split("/")[1:]))}
    if not wanted:
        raise _refusal("is a folder with no files to upload")
    if len(wanted) > MAX_FILES:
        raise _refusal(f"has {len(wanted):,} files, and the page takes {MAX_FILES:,}; {_USE_THE_COMMAND}")
    paths = [one.path for one in wanted.values()]
    for path in paths:
        _check_path(path)
    if len({path.partition("/")[0] for path in paths}) > 1 or len(set(paths)) < len(paths):
        raise _refusal("must be one file or one folder")
    size, free = sum(one.size for one in wanted.values()), shutil.disk_usage(gettempdir()).free
    if size > MAX_BYTES:
        raise _refusal(
            f"is {format_bytes(size)}, and the page takes {format_bytes(MAX_BYTES)}; {_USE_THE_COMMAND}"
        )
    if size > free:
        raise _refusal(
            f"is {format_bytes(size)}, and {gettempdir()}, which it passes through, has {format_bytes(free)} free; "
            + _USE_THE_COMMAND
        )
    return wanted


def _check_path(path: str) -> None:
    names = path.split("/")
    # On Windows a backslash or a drive would lead out of the folder, and so would dots with spaces after them.
    if "\\" in path or any(not name.strip(". ") or Path(name).anchor for name in names):
        raise _refusal(f"has {path[:200]!r}, which is not a plain path; rename it")
    if any(character < " " for character in path):
        raise _refusal(f"has {path[:200]!r}, with a control character in its name; rename it")
    if len(path.encode()) > MAX_PATH_BYTES or any(len(name.encode()) > MAX_NAME_BYTES for name in names):
        raise _refusal(
            f"has {path[:200]!r}, which is too long: a name has up to {MAX_NAME_BYTES} bytes, a path {MAX_PATH_BYTES}"
        )
