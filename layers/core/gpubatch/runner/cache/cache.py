"""The workload's cache: restores it around `setup`, and saves what is new while the command runs.

It has four parts, each under a key of its own: what `setup` installed, downloaded models, pip's and uv's downloads,
and other paths. Whatever goes wrong with one, the job goes on without it.
"""

from __future__ import annotations

import contextlib
import hmac
import json
import shutil
import time
from typing import Any, Callable, Iterator, Mapping

from ..base.folders import dividing_time
from ..base.parallel import in_background
from ..base.periodic import Periodic
from ..base.report import Failure, log, some_of
from ..base.units import MIB, size_text
from ..context import Context
from ..environment import CACHE_TOKEN
from ..s3.client import Location, S3Error
from .downloads import Downloads
from .files import Changes, Disk, python_packages, suits_one_host, without_downloads
from .folders import CacheFolders, confine, root_of
from .keys import image_id, keys_of
from .restore import Restore
from .secrets import Secrets
from .setup_plan import SetupPlan
from .store import Abandoned, HoldsSecret, Store

MAX_PART_BYTES = 100 * 1024 * MIB
LOOK_SECONDS = 5.0  # Between looks for finished downloads, while the command runs.
FINISH_SECONDS = 120.0  # What was sent by then is not sent again by the next job.
MAX_SECRET_FILES = 100
NAMES = {
    "setup": "what setup installed",
    "models": "models",
    "packages": "package downloads",
    "paths": "files",
}


class Cache:
    def __init__(self, context: Context) -> None:
        s3, environ = context.s3, context.environ
        self._context = context
        self._manifest, self._workspace, self._report = context.manifest, context.workspace, context.report
        self._settings = context.manifest.cache or {}
        self._token = environ.get(CACHE_TOKEN)  # Only a job that runs the workload as it is may save.
        self._root = root_of(environ)
        self._folder = context.working_directory
        self._store = Store(s3, Location.parse(self._settings["uri"]), self._root)
        self._recorded: dict[str, Any] = {}
        self._keys: dict[str, str] = {}
        self._restored: dict[str, Restore] = {}
        self._listings: dict[str, list[str]] = {}  # The blocks of each that was restored.
        self._installed: Changes | None = None
        self._saved: dict[str, Any] = {}
        self._plan = SetupPlan()
        self._background: list[Callable[[], object]] = []  # Each waits for work beside the command.

    def confine(self, environment: dict[str, str]) -> None:
        confine(environment, self._root, self._workspace)

    def set_up(self, plan: SetupPlan, environment: Mapping[str, str], run_setup: Callable[[], None]) -> None:
        """Restores what it can, and calls `run_setup` unless that is surely needless."""
        self._plan = plan
        with self._or_go_on("read"):
            self._open(plan, environment)
        for part in ("models", "packages"):
            self._restore(part)
        if not (plan.skippable and self._restore("setup")):
            self._run(plan, run_setup)
        else:
            log(f"skipped setup. To run it again: {self._settings['clear']}")
        if plan.skippable:  # Only now, so that what `setup` installed is whole without them.
            self._restore("paths")
        for restore in self._restored.values():
            restore.commit()

    @property
    def passed_gpu_check(self) -> bool:
        """Whether an earlier job did, with these very packages, on this model of GPU and this driver."""
        as_before = not self._manifest.setup or "setup" in self._restored
        return as_before and self._keys.get("gpu check") in self._recorded

    def note_passed_gpu_check(self) -> None:
        key = self._keys.get("gpu check")
        if key:
            self._saved[key] = {"sha256": key, "size": 0}  # It has no files.

    def start_saving(self) -> None:
        thread = in_background(self._save_installed)
        self._background.append(thread.join)
        if self._token and self._keys:
            self._background.append(
                Periodic("save the cache", self._send_models, LOOK_SECONDS, at_once=True).stop
            )

    def abandon(self) -> None:
        """Outputs and checkpoints need the network more."""
        self._store.abandoned.set()

    def finish(self) -> None:
        """Call it once the job's processes are gone, and its exit code is known."""
        if self._context.processes.had_guests:
            log(
                "the cache is not saved, so that what was installed through gpubatch exec reaches no other job"
            )
            self.abandon()
            return
        if not self._background:
            return  # `setup` failed.
        succeeded = not self._report.exit_code
        thread = in_background(lambda: self._finish(succeeded))
        deadline = time.monotonic() + FINISH_SECONDS
        while thread.is_alive() and not self._store.abandoned.is_set():
            thread.join(0.05)
            if time.monotonic() > deadline:
                log("the cache was not all saved in time, so the next job goes on from there")
                self.abandon()
        if self._plan.skippable and self._plan.may_hide_a_failure and not succeeded:
            self._forget_installed()
        if self._token and self._saved:
            entries = json.dumps(dict(self._saved))
            signature = hmac.new(self._token.encode(), entries.encode(), "sha256").hexdigest()
            self._report.cache = {"entries": entries, "signature": signature}

    def _forget_installed(self) -> None:
        """An install that failed only this once would otherwise be missing from every later job."""
        for part in ("setup", "setup here"):
            if self._saved.pop(self._keys.get(part, ""), None):
                log(
                    "the job failed, and `setup` may have passed over an error, so the next job runs it again"
                )

    def _open(self, plan: SetupPlan, environment: Mapping[str, str]) -> None:
        settings, manifest = self._settings, self._manifest
        folders = CacheFolders(environment, settings["paths"], self._root, self._folder)
        if folders.left_out:
            self._report.warn(f"Not cached, as they are outside the container: {some_of(folders.left_out)}.")
        self._folders = folders
        self._disk = Disk(self._root, self._workspace.root, folders.never)
        self._secrets = Secrets(environment, settings["secrets"], folders.token_files)
        self._downloads = Downloads(folders, self._disk, self._secrets, self._workspace)
        self._recorded = self._read_json(settings["index_uri"]).get("entries", {})
        generation = self._read_json(settings["generation_uri"]).get("generation")
        image = image_id(self._context.environ)
        if manifest.setup and image is None:
            self._report.warn("ECS did not say which image this is, so `setup` ran without its cache.")
        self._keys = keys_of(manifest, plan, environment, folders, generation=generation, image=image)

    def _read_json(self, uri: str) -> dict[str, Any]:
        try:
            document = dict(json.loads(self._context.s3.get(Location.parse(uri))))
        except S3Error as error:
            if error.status == 404:
                return {}
            raise
        if document["format"] != 1:
            raise ValueError(f"{uri} has the format of a later release")
        return document

    def _run(self, plan: SetupPlan, run_setup: Callable[[], None]) -> None:
        if not plan.skippable:
            self._restore("setup")
            self._restore("paths")
        if not self._manifest.setup:
            return
        folders, before, since = None, None, 0.0
        if self._token and "setup" in self._keys and "setup" not in self._restored:
            with self._or_go_on("save"):
                folders = [*self._folders.models, *self._folders.packages]
                folders += [] if plan.skippable else self._folders.paths
                before, since = self._disk.names(folders), dividing_time()
        try:
            run_setup()
        except Failure:
            if not self._undo_for_setup():
                raise
            run_setup()
            self._report.warn("`setup` failed on top of what the cache restored, and then worked without it.")
            return
        if folders is not None and before is not None:
            with self._or_go_on("save"):
                changes = self._disk.changes(before, since, folders)
                if plan.skippable:
                    self._installed = without_downloads(changes, folders)
                else:
                    self._installed = python_packages(changes, before)

    def _undo_for_setup(self) -> bool:
        """Whether the cache had put anything in its way."""
        parts = [part for part in ("paths", "setup") if part in self._restored and self._restored[part].wrote]
        for part in parts:
            log(f"setup failed, so it runs again without {NAMES[part]} from the cache")
            self._restored.pop(part).undo()
        if "setup" in parts:
            self._installed = Changes({})  # Later jobs then start without it.
        return bool(parts)

    def _restore(self, part: str) -> bool:
        if part not in self._keys:
            return False
        if part != "setup":
            self._downloads.note_before_restoring(part)
        keys = [self._keys.get(name) for name in (f"{part} here", part)]
        entry = next((self._recorded[key] for key in keys if key in self._recorded), None)
        if entry is None:
            return False
        self._report.stopwatch.enter("fetching")
        try:
            if entry["size"] > shutil.disk_usage(self._folder).free / 2:
                raise OSError(f"its {size_text(entry['size'])} would take over half of the free disk")
            listing = self._store.read_listing(entry["sha256"])
        except Exception as error:
            return self._not_restored(part, error)
        restore = Restore(self._store, listing, self._root, self._workspace.root)
        try:
            restore.run(replace=part == "setup")
        except Exception as error:
            restore.undo()
            return self._not_restored(part, error)
        self._restored[part] = restore
        self._listings[entry["sha256"]] = [sha256 for sha256, _ in listing["blocks"]]
        if part != "setup":
            self._downloads.note_restored(part)
        day = time.strftime("%Y-%m-%d", time.gmtime(entry["saved_at"]))
        log(
            f"restored {NAMES[part]} from the cache: {size_text(entry['size'])}, saved on {day} by job {entry['job']}"
        )
        return True

    def _not_restored(self, part: str, error: Exception) -> bool:
        log(f"could not restore {NAMES[part]} from the cache, so the job goes on without: {error}")
        return False

    def _save_installed(self) -> None:
        with self._or_go_on("renew"):
            for sha256, blocks in self._listings.items():
                self._store.keep_alive(sha256, blocks)
        changes = self._installed
        if changes is None or not self._token:
            return
        with self._or_go_on("save"):
            try:
                for path in changes.entries:
                    if self._secrets.is_private(path, installed=True):
                        raise HoldsSecret(path)
                self._save("setup", changes, here=suits_one_host(changes.entries) or not changes.entries)
            except HoldsSecret as found:
                self._report.warn(f"What `setup` installed is not cached, since {found} may hold a secret.")

    def _send_models(self) -> None:
        changes = self._downloads.scan("models")[0]
        if changes.size <= MAX_PART_BYTES and self._downloads.is_new("models", changes):
            with contextlib.suppress(Abandoned):
                self._store.send_large_files(changes, self._secrets.values())

    def _finish(self, succeeded: bool) -> None:
        for wait in self._background:
            wait()
        # A command that failed may have left files of its own half-written.
        for part in ("models", "packages", "paths") if succeeded else ("models", "packages"):
            if self._token and part in self._keys:
                with self._or_go_on("save"):
                    self._save_folders(part)

    def _save_folders(self, part: str) -> None:
        changes, private = self._downloads.scan(part)
        while self._downloads.is_new(part, changes):
            try:
                self._save(part, changes)
                break
            except HoldsSecret as found:
                private.append(str(found))
                del changes.entries[str(found)]
                if part == "packages" or len(private) > MAX_SECRET_FILES:  # uv would install what is left.
                    break
        if private:
            log(f"not cached, as they may hold a secret: {some_of(private)}")

    def _save(self, part: str, changes: Changes, *, here: bool = False) -> None:
        if changes.size > MAX_PART_BYTES:
            self._report.warn(
                f"Not cached: {size_text(changes.size)} of {NAMES[part]}, over {size_text(MAX_PART_BYTES)}."
            )
            return
        sha256 = self._store.save(changes, self._secrets.values())
        self._saved[self._keys[f"{part} here" if here else part]] = {"sha256": sha256, "size": changes.size}
        if changes.entries:
            log(f"saved {NAMES[part]} to the cache: {size_text(changes.size)}")

    @contextlib.contextmanager
    def _or_go_on(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Abandoned:
            pass
        except Exception as error:
            log(f"could not {verb} the cache, and the job goes on: {str(error) or type(error).__name__}")
