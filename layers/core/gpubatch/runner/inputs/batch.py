"""Fetches the listed files of a batch. Each may have been replaced or deleted since it was listed."""

from __future__ import annotations

import hashlib
import json
import os
from typing import Collection

from ..base.parallel import for_each
from ..base.report import Report, log, some_of
from ..s3.client import S3, Location, S3Error
from ..s3.transfer import download
from .fetch import make_room

GONE = (404, 405)  # S3 answers 405 for a version that is a delete marker.


class Batch:
    def __init__(self, s3: S3, uri: str, files_uri: str, folder: str, report: Report) -> None:
        self._s3 = s3
        self._prefix = Location.parse(uri).child("")
        self._folder = folder
        self._report = report
        document = json.loads(s3.get(Location.parse(files_uri)))
        if document.get("format") != 1:
            raise ValueError(f"this runner reads lists of files of format 1, not {document.get('format')!r}")
        self._versions = {file["path"]: file.get("version_id") for file in document["files"]}
        self.digest = hashlib.sha256(json.dumps(self._versions, sort_keys=True).encode()).hexdigest()
        # From each file's name on disk to its listed path. Only those that can't be file names differ.
        self.paths = {name: path for path, name in make_room(list(self._versions), folder, report).items()}
        self.fetched: set[str] = set()
        self.missing: set[str] = set()
        self.refused: dict[str, S3Error] = {}

    def fetch(self, but: Collection[str]) -> None:
        """Fetches what it has not tried yet. A file that S3 refuses stops the job only if there is no other."""
        wanted = self.paths.keys() - self.fetched - self.missing - self.refused.keys() - set(but)
        for_each(self._fetch_one, sorted(wanted))
        if self.refused and not (self.fetched or but):
            raise self.refused[min(self.refused)]
        gone = wanted & self.missing
        if gone and len(self.missing) < len(self.paths):
            self._report.warn(
                f"Skipped {len(gone):,} of the batch's {len(self.paths):,} files, "
                f"which no longer exist: {some_of(gone)}."
            )

    def _fetch_one(self, name: str) -> None:
        path, target = self.paths[name], os.path.join(self._folder, name)
        try:
            download(self._s3, self._prefix.child(path), target, self._versions[path])
        except S3Error as error:
            if error.transient:
                raise
            os.remove(target)
            if error.status in GONE:
                self.missing.add(name)
            else:
                self.refused[name] = error
                log(f"{name} could not be downloaded: {error}")
        else:
            self.fetched.add(name)
