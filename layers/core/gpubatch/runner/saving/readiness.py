"""Decides whether the checkpoint folder, as it stands, is fit to be published."""

from __future__ import annotations

import collections
import time
from typing import Collection, Mapping, NamedTuple, TypeVar

from ..base.folders import CLOCK_TICK_SECONDS, File, Listing
from ..base.tuning import Tuning
from . import names
from .checkpoint_index import Entry
from .databases import is_database
from .open_files import OpenFile, is_log

T = TypeVar("T")


class Candidate(NamedTuple):
    files: dict[str, File]
    links: dict[str, str]
    old: set[str]
    kept_open: dict[str, OpenFile]  # Logs and the like, which are saved as they stand.
    half_written: set[str]  # With any of these, it can't be published.
    drafts: set[str]  # Unfinished files and folders with temporary names, which are left out.
    begun: set[str]  # Unfinished numbered saves, such as `step-20` beside `step-10`, which are left out.
    lacking: set[str]  # What an earlier save has and this one doesn't, so it may be on its way.
    changed_at: float  # Files that are kept open don't count.


def assess(
    listing: Listing,
    unfinished: Mapping[str, OpenFile],
    previous: Mapping[str, Entry],
    tuning: Tuning,
    *,
    complete: bool,
) -> Candidate:
    """`previous` has the files of the last checkpoint.

    A folder is `complete` when it is known that a save with fewer files than the one before is finished.
    """
    drafts = set(filter(None, map(names.draft_of, unfinished)))
    files = _without(listing.files, drafts)
    whole = {
        names.pattern(name): name for name in previous if not (previous[name].open or names.draft_of(name))
    }
    closed = {name: files[name] for name in files.keys() - unfinished.keys()}
    others_at = max((file.changed_at for file in closed.values()), default=None)
    sizes = {names.pattern(name): file.stamp.size for name, file in closed.items()}
    sizes.update({pattern: previous[name].size for pattern, name in whole.items()})
    kept_open = {
        name: file
        for name, file in unfinished.items()
        if name in files and _is_kept_open(name, file, sizes.get(names.pattern(name)), others_at, tuning)
    }
    others = {name: file for name, file in files.items() if name not in kept_open}
    writing = {name: unfinished[name] for name in others.keys() & unfinished.keys()}
    begun, lacking = _unfinished_saves(others, writing, complete, tuning)
    rest = _without(others, begun)
    if begun and _leaves_an_earlier_state(begun, others, rest, listing.folders, writing, previous):
        files, others, lacking = _without(files, begun), rest, set()
    else:
        begun = set()
    present = set(map(names.pattern, files))
    lacking |= {name for pattern, name in whole.items() if pattern not in present}
    folder_times = [at for name, at in listing.folders.items() if not names.draft_of(name)]
    return Candidate(
        files=files,
        links=listing.links,
        old=listing.old,
        kept_open={name: file for name, file in kept_open.items() if name in files},
        half_written=writing.keys() & files.keys(),
        drafts=drafts,
        begun=begun,
        lacking=lacking,
        changed_at=max([*folder_times, *(file.changed_at for file in others.values())], default=0),
    )


class Patience:
    """Waits for a gap between saves. The longer it waits in vain, the shorter a gap it accepts.

    A script writes its files one after another, so a long gap is more likely to be the end of a save.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._asked_at = time.monotonic()
        self._waited = 0.0  # Time spent inside one long write is no sign of a script that saves fast.

    @property
    def gap(self) -> float:
        gap: float = self._tuning.still * 0.25 ** (self._waited / self._tuning.still)
        return gap if gap > CLOCK_TICK_SECONDS / 4 else 0

    def accepts(self, candidate: Candidate) -> bool:
        before, self._asked_at = self._asked_at, time.monotonic()
        if candidate.half_written:
            return False
        self._waited += min(self._asked_at - before, self._tuning.still / 4)
        still_for = abs(time.time() - candidate.changed_at)  # The clock may have been set back.
        if (candidate.lacking or candidate.begun) and max(self._waited, still_for) < self._tuning.patience:
            return False
        return still_for >= self.gap


def _is_kept_open(
    name: str, file: OpenFile, whole_size: int | None, others_at: float | None, tuning: Tuning
) -> bool:
    """`whole_size` is that of a whole file with a like name. `others_at` is when a closed file last changed."""
    if is_log(name, file) or is_database(file.path):
        return True
    seconds, replaces = file.last_seen - file.first_seen, whole_size is not None
    if seconds < tuning.log:
        return False
    if file.mapped:
        return not replaces or seconds >= tuning.kept_open
    text = _is_text(file.path) if file.stamp.size else names.holds_lines(name)
    if text and others_at is not None and not (replaces or file.overwritten):
        return True
    # A job that hangs in mid-save leaves a short file, and saves nothing else meanwhile.
    saves_others = others_at is not None and others_at - file.first_seen >= tuning.kept_open
    if file.stamp.size < (whole_size or 0) and not saves_others:
        return False
    # A large file may take minutes to write, but it grows all the while.
    return seconds >= tuning.kept_open and (text or file.last_seen - file.resized_at >= tuning.patience)


def _is_text(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return not set(file.read(1024)) & set(range(7))
    except OSError:
        return False


def _unfinished_saves(
    files: Mapping[str, File], writing: Collection[str], complete: bool, tuning: Tuning
) -> tuple[set[str], set[str]]:
    """The newest of each numbered series, if it is being written or has less than another. Also what it lacks."""
    series: dict[str, dict[str, list[str]]] = {}
    for name in files:
        for save in names.prefixes(name):
            key = names.series(save)
            if key:
                series.setdefault(key, {}).setdefault(save, []).append(name)
    begun: set[str] = set()
    lacking: set[str] = set()
    for saves in series.values():
        changed_at = {save: max(files[name].changed_at for name in saves[save]) for save in saves}
        open_saves = {save for save in saves if any(name in writing for name in saves[save])}
        newest = max(open_saves or saves, key=lambda save: (changed_at[save], len(save), save))
        earlier = max(saves.keys() - open_saves - {newest}, key=changed_at.__getitem__, default=None)
        if earlier is None:
            continue
        has, had = (collections.Counter(map(names.pattern, saves[save])) for save in (newest, earlier))
        missing = {} if complete else had - has
        if open_saves or missing:
            begun.add(newest)
        if time.time() - changed_at[newest] < tuning.kept_open:
            lacking.update(missing)
    return begun, lacking


def _leaves_an_earlier_state(
    begun: Collection[str],
    files: Mapping[str, File],
    rest: Mapping[str, File],
    folders: Mapping[str, float],
    writing: Mapping[str, OpenFile],
    previous: Mapping[str, Entry],
) -> bool:
    """Whether the folder held just `rest` before these saves began: they are new, and all else is older."""
    if len(_without(previous, begun)) < len(previous):
        return False
    times = [files[name].changed_at for name in files.keys() - rest.keys()]
    # A slow look may have started before the file that it found was opened.
    began_at = min(times + [max(file.first_seen, file.begun_by) for file in writing.values()])
    rest_at = max((file.changed_at for file in rest.values()), default=0)
    # An old save that is being rotated away has old files too. Only its folder shows that it has lost some.
    holders = {place for name in rest for place in names.prefixes(name)}
    holders -= {place for save in begun for place in names.prefixes(save)}
    folder_times = (folders.get(place + "/", 0) for place in holders)
    return rest_at <= began_at and all(at < began_at or at <= rest_at for at in folder_times)


def _without(files: Mapping[str, T], places: Collection[str]) -> dict[str, T]:
    starts = tuple(place + "/" for place in places)
    return {name: file for name, file in files.items() if not (name + "/").startswith(starts)}
