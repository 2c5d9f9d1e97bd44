"""Keeps a local folder in sync with a job's files. A job chooses their names, so none is trusted."""

import filecmp
import math
import os
import re
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from uuid import uuid4

from gpubatch.aws.transfer import Links
from gpubatch.client.errors import Unreachable
from gpubatch.client.outages import Outages
from gpubatch.client.progress import Progress, counting
from gpubatch.domain.base.errors import CallFailed, GpubatchError
from gpubatch.domain.job.job import Output

_ROUNDS_WITHOUT_PROGRESS = 3  # Only these are counted, since a long download may outlast many links.
_CHUNK = 1024 * 1024
_NOT_IN_A_NAME = re.compile(r'[\0\\:*?"<>|]|[. ]$' if os.name == "nt" else r"\0")


class DownloadIncomplete(GpubatchError):
    def __init__(self, failures: dict[str, str], written: list[Path]) -> None:
        self.failures, self.written = failures, written
        lines = [f"  {path}: {why}" for path, why in list(failures.items())[:20]]
        super().__init__(
            "\n".join([f"{len(failures)} of the files could not be saved; the rest were.", *lines])
        )


@dataclass
class _PartFile:
    """A partly downloaded file, which is resumed after a broken connection or an expired link."""

    path: Path
    size: int = 0
    etag: str | None = None


class Mirror:
    def __init__(
        self,
        listing: Callable[[], list[Output]],
        folder: Path,
        outages: Outages | None = None,
        *,
        spare_after: float = math.inf,
    ) -> None:
        """A local file that changed after the Unix time `spare_after` stays, and the job's is put beside it."""
        self._spare_after = spare_after
        self.spared: dict[Path, Path] = {}  # from each such file to the job's version
        self._listing, self._folder = listing, folder
        self._outages = outages or Outages()
        self._links = Links()
        self._saved: dict[str, str] = {}  # the ETag of each path
        self._parts: dict[str, _PartFile] = {}
        self._stop = threading.Event()
        self._gave_up: str | None = None  # why, once an outage has passed its limit

    def sync(self, progress: Progress | None = None) -> list[Path]:
        """Fetches what is new or changed, and gives those paths. It deletes nothing."""
        written: dict[str, Path] = {}
        self._gave_up, stalled, furthest = None, 0, (0, 0)
        try:
            while True:
                # Each round lists again, which renews links that have expired.
                wanted = [one for one in self._outages.ride_out(self._listing) if self._is_new(one)]
                outcomes = self._fetch_all(wanted, progress)
                written |= {path: one for path, one in outcomes.items() if isinstance(one, Path)}
                failures = {path: one for path, one in outcomes.items() if isinstance(one, str)}
                if not failures:
                    return list(written.values())
                reached = (len(written), sum(part.size for part in self._parts.values()))
                stalled = 0 if reached > furthest else stalled + 1
                furthest = max(reached, furthest)
                if self._gave_up or stalled >= _ROUNDS_WITHOUT_PROGRESS:
                    raise DownloadIncomplete(failures, list(written.values()))
        finally:
            while self._parts:
                self._parts.popitem()[1].path.unlink(missing_ok=True)

    def _is_new(self, file: Output) -> bool:
        folder_marker = not file.size and (not file.path or file.path.endswith("/"))
        return not folder_marker and self._saved.get(file.path) != file.etag

    def _fetch_all(self, files: list[Output], progress: Progress | None) -> dict[str, Path | str]:
        received = counting(sum(one.size for one in files), progress)
        if begun := sum(self._parts[one.path].size for one in files if one.path in self._parts):
            received(begun)
        self._stop.clear()
        pool = ThreadPoolExecutor(8)
        try:
            outcomes = pool.map(lambda file: self._try(file, received), files)
            return dict(zip((file.path for file in files), outcomes, strict=True))
        finally:
            self._stop.set()  # after Ctrl-C, a large file must not hold the program up
            pool.shutdown(cancel_futures=True)

    def _try(self, file: Output, received: Callable[[int], None]) -> Path | str:
        try:
            path = self._fetch(file, received)
        except Unreachable as error:
            self._gave_up = error.message
            self._stop.set()  # or each file to come would wait as long
            return error.message
        except OSError as error:
            # On a full disk, the space that it takes may be what another file needs.
            if part := self._parts.pop(file.path, None):
                part.path.unlink(missing_ok=True)
            return error.strerror or str(error)
        except CallFailed as error:
            return _why(error)
        self._saved[file.path] = file.etag
        return path

    def _fetch(self, file: Output, received: Callable[[int], None]) -> Path:
        path = self._folder.joinpath(*map(_safe_name, file.path.split("/")))
        if not Path(os.path.realpath(path.parent)).is_relative_to(self._folder.resolve()):
            raise OSError("a link in the folder leads out of it")
        path.parent.mkdir(parents=True, exist_ok=True)
        part = self._parts.setdefault(file.path, _PartFile(path.with_name(f".{uuid4().hex}.part")))
        self._fill(part, file.url, received)
        if file.path not in self._saved and self._is_to_spare(path, part.path):
            self.spared[path] = _free_name_beside(path)
        path = self.spared.get(path, path)
        # TensorBoard and `tail -f` hold a file open, so append to it in place of replacing it.
        if not (file.path in self._saved and _extend(path, part.path)):
            part.path.replace(path)
        self._parts.pop(file.path).path.unlink(missing_ok=True)
        return path

    def _is_to_spare(self, path: Path, ours: Path) -> bool:
        if not path.is_file():
            return False
        # `mv` and `cp -p` keep a file's mtime, but move its ctime.
        changed_at = max(path.stat().st_mtime, path.stat().st_ctime)
        return changed_at > self._spare_after and not filecmp.cmp(path, ours, shallow=False)

    def _fill(self, part: _PartFile, url: str, received: Callable[[int], None]) -> None:
        furthest = part.size
        with self._outages.watching() as outage, part.path.open("ab") as stream:
            while not self._stop.is_set():
                try:
                    with self._links.open(url, part.size, part.etag) as body:
                        stream.truncate(body.start)
                        received(body.start - part.size)
                        part.size, part.etag = body.start, body.etag
                        for chunk in body.chunks:
                            if self._stop.is_set():
                                break
                            part.size += stream.write(chunk)
                            received(len(chunk))
                            if part.size > furthest:  # Only new bytes count as the end of an outage.
                                furthest = part.size
                                outage.end()
                        else:
                            outage.end()
                            return
                except CallFailed as error:
                    if not error.transient:
                        raise
                    self._stop.wait(outage.pause_after(Unreachable(f"{_why(error)}.", "")))
        raise OSError(self._gave_up or "interrupted")


def _free_name_beside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.from-job{number or ''}") for number in count())
    return next(name for name in names if not os.path.lexists(name))


def _why(error: CallFailed) -> str:
    return f"S3 answered with status {error.status}" if error.status else error.message.rstrip(".")


def _safe_name(name: str) -> str:
    """A key may have parts that no file can be called. They are percent-encoded."""
    if name in ("", ".", "..") or name.lower() == ".git":  # a planted .git/config could run a command
        return name.replace(".", "%2E") or "%2F"
    return _NOT_IN_A_NAME.sub(lambda found: f"%{ord(found[0]):02X}", name)


def _extend(path: Path, longer: Path) -> bool:
    """Appends to `path` if it is the start of `longer`."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("r+b") as old, longer.open("rb") as new:
        while chunk := old.read(_CHUNK):
            if chunk != new.read(len(chunk)):
                return False
        shutil.copyfileobj(new, old)
    return True
