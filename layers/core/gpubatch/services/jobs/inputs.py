"""Looks a job's inputs up at submit, so that one that is missing or too large boots no GPU host."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpubatch.domain.base.errors import CallFailed, FieldError, Invalid
from gpubatch.domain.base.locations import STAGED, Location
from gpubatch.domain.base.validation import dotted
from gpubatch.domain.job.inputs import InputFile
from gpubatch.domain.job.record import TriggerRecord
from gpubatch.domain.launch.plan import inputs_of
from gpubatch.domain.triggers.uploads import advice_on_vanished
from gpubatch.domain.workload.named_inputs import unknown_input_warnings
from gpubatch.domain.workload.spec import RequestSpec, WorkloadSpec
from gpubatch.services.backend import Backend

PAGE_KEYS = 1000
MAX_PAGES = 5  # for all of a job's inputs together, but each gets one. A listing is slow, and billed.


@dataclass
class CheckedInputs:
    """Each folder's URI ends in a slash here."""

    request: RequestSpec
    named: dict[str, str]
    sizes: dict[str, int] = field(default_factory=dict)  # the least that the runner would download, by field
    warnings: list[str] = field(default_factory=list)


class _Found(NamedTuple):
    uri: str
    min_bytes: int


def check_inputs(
    backend: Backend,
    workload: WorkloadSpec,
    request: RequestSpec,
    trigger: TriggerRecord,
    files: Sequence[InputFile],
    *,
    dry: bool,
) -> CheckedInputs:
    named = inputs_of(backend.stack, workload, request)
    checked = CheckedInputs(request, named, warnings=unknown_input_warnings(workload, request))
    if request.depends_on:  # A dependency has yet to write its output.
        return checked
    uris = {dotted("inputs", name): uri for name, uri in named.items()}
    # A version can be read even when the folder's listing no longer shows its key.
    if request.input and not any(file.version_id for file in files):
        uris["input"] = request.input
    if dry:  # A dry run uploads nothing.
        uris = {at: uri for at, uri in uris.items() if not uri.startswith(backend.stack.own(STAGED).uri)}
    # Where the runner does not fetch all of a folder, the folder's size does not matter.
    sized = {at for at in uris if workload.runner and not (files and at == "input")}
    pages = max(1, MAX_PAGES // max(1, len(sized)))

    def look_up(at: str) -> _Found | CallFailed | None:
        version_id = trigger.version_id if at == "input" else None
        try:
            return _find(backend, Location.parse(uris[at]), version_id, pages if at in sized else 0)
        except CallFailed as error:
            return error

    errors = []
    for at, found in zip(uris, backend.runtime.each(look_up, list(uris)) if uris else (), strict=True):
        name = at.partition(".")[2]
        if isinstance(found, CallFailed):
            checked.warnings.append(
                f"Not checked: whether the input {name and name + ' '}exists ({found.code})."
            )
        elif found is None:
            source = Location.parse(uris[at])
            advice = f". {advice_on_vanished(source)}" if trigger.type == "upload" and not name else ""
            errors.append(FieldError(at, f"does not exist: there is nothing at {source.uri}{advice}"))
        else:
            checked.sizes |= {at: found.min_bytes} if at in sized else {}
            if name:
                named[name] = found.uri
            elif found.uri != request.input:
                checked.request = request.but(input=found.uri)
    if errors:
        raise Invalid(errors)
    return checked


def input_exists(backend: Backend, source: Location) -> bool:
    """As a file, or as a folder with something in it."""
    return _find(backend, source, None, pages=0) is not None


def _find(backend: Backend, source: Location, version_id: str | None, pages: int) -> _Found | None:
    """A folder's size is that of its first `pages`. With none, one key shows that it exists."""
    if not source.is_folder and (size := backend.storage.size(source, version_id)) is not None:
        return _Found(source.uri, size)
    folder, total, after = source.as_folder(), 0, None
    for _ in range(pages or 1):
        objects, more = backend.storage.listing(folder, after, PAGE_KEYS if pages else 1)
        if objects:
            total, after = total + sum(one.size for one in objects), objects[-1].key
        if not more:
            break
    return None if after is None else _Found(folder.uri, total)
