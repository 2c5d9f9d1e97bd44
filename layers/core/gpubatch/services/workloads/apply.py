"""Applies and deletes workloads. Every step can be done again, so an apply that dies is completed by the next."""

from typing import Any

from gpubatch.domain.alerts.notes import RetiredDefinition
from gpubatch.domain.base.errors import Conflict, Invalid, NotFound
from gpubatch.domain.job.job import to_datetime
from gpubatch.domain.launch.batch_requests import job_definition
from gpubatch.domain.launch.stack_rules import stack_errors
from gpubatch.domain.triggers.after import follower_warnings
from gpubatch.domain.triggers.schedules import named_schedules
from gpubatch.domain.workload.fields import is_name
from gpubatch.domain.workload.spec import HIDDEN_URL, Revision, WorkloadSpec
from gpubatch.domain.workload.workload import GitState
from gpubatch.runner.bundle import runner_bundle
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.caches import clear_cache
from gpubatch.services.jobs.manifests import upload_runner
from gpubatch.services.workloads.chaining import other_workloads, replace_workload
from gpubatch.services.workloads.preflight import preflight, turn_on_upload_events

MAX_ROUNDS = 5


def apply_workload(
    backend: Backend,
    workload: WorkloadSpec,
    owner: str,
    *,
    dry_run: bool = False,
    git: GitState | None = None,
    restoring: Revision | None = None,
) -> tuple[Revision, bool]:
    """The revision, and whether it is a new one. Another commit alone is no change: it ships the same files."""
    origin = restoring or git or GitState()
    workload = _with_hidden_url(backend, workload)
    others = other_workloads(backend, workload)
    if errors := list(stack_errors(backend.stack, workload, others)):
        raise Invalid(errors)
    pins = restoring.image_digests if restoring else {}
    image_digests, warnings = preflight(backend, workload, pins, dry_run=dry_run)
    warnings += follower_warnings(workload, others)
    if not dry_run:
        warnings += turn_on_upload_events(backend, workload)
        upload_runner(backend)

    for _ in range(MAX_ROUNDS):
        changes, current = backend.workloads.latest(workload.name)
        # A registry that could not be asked this time is no reason to unpin an image.
        digests = {
            image: pinned
            for image in workload.images
            if (pinned := image_digests.get(image) or (current.image_digests.get(image) if current else None))
        }
        definition = job_definition(backend.stack, workload, digests)
        reusable = current and _is_usable(backend, current.definition, definition["jobDefinitionName"])
        changed = not (current and reusable and current.workload.normal_form() == workload.normal_form())
        revision = Revision(
            workload=workload,
            number=changes + 1,
            applied_at=to_datetime(backend.now()),
            applied_by=owner,
            definition=current.definition if current and reusable else "",
            image_digests=digests,
            runner_sha256=runner_bundle().sha256,
            warnings=warnings,
            git_commit=origin.git_commit,
            git_dirty=origin.git_dirty,
            restored_from=restoring.number if restoring else None,
        )
        if current and _changes_webhook_url(current.workload, workload):
            revision = revision.but(
                warnings=[*warnings, "The webhook's URL differs from the last revision's."]
            )
        if current and not changed:
            revision = current.but(warnings=warnings)
        if dry_run:
            return revision, changed
        stored = _store(backend, revision, definition, current) if changed else revision
        if stored:
            _sync_schedules(backend, workload.name)
            return stored, changed
    raise _contended(workload.name)


def remove_workload(backend: Backend, name: str) -> None:
    """Its live jobs run to their end."""
    for round_number in range(MAX_ROUNDS):
        changes, current = backend.workloads.latest(name) if is_name(name) else (0, None)
        if current:
            clear_cache(backend, name)  # Another workload may take the name.
        if current is None or replace_workload(
            backend, name, changes + 1, None, current, _retire(backend, current)
        ):
            if changes:
                _sync_schedules(backend, name)
            if current is None and round_number == 0:
                raise NotFound(f"There is no workload named {name[:100]}.")
            return
    raise _contended(name)


def _with_hidden_url(backend: Backend, workload: WorkloadSpec) -> WorkloadSpec:
    """A workload that was fetched from the API and sent back keeps its webhook's URL."""
    if workload.webhook is None or workload.webhook.url != HIDDEN_URL:
        return workload
    current = backend.workloads.latest(workload.name)[1]
    if current is None or current.workload.webhook is None:
        raise Invalid.at(
            "webhook.url", f"is {HIDDEN_URL}, but {workload.name} has no URL to keep; give the URL"
        )
    return workload.but(webhook=workload.webhook.but(url=current.workload.webhook.url))


def _changes_webhook_url(before: WorkloadSpec, after: WorkloadSpec) -> bool:
    """The URL is hidden, so no comparison of two answers would show this."""
    return bool(before.webhook and after.webhook and before.webhook.url != after.webhook.url)


def _store(
    backend: Backend, revision: Revision, definition: dict[str, Any], current: Revision | None
) -> Revision | None:
    """None if another apply came first."""
    name, registers = revision.workload.name, not revision.definition
    if registers:
        revision = revision.but(definition=backend.batch.register(definition))
    retired = _retire(backend, current) if registers and current else None
    try:
        if replace_workload(backend, name, revision.number, revision, current, retired):
            return revision
    except Invalid:
        if registers:
            backend.notes.put(_retire(backend, revision))
        raise
    # The write may have been ours after all, with its reply lost.
    winner = backend.workloads.current(name)
    if winner and (winner.number, winner.applied_at) == (revision.number, revision.applied_at):
        return winner
    if registers and not (winner and winner.definition == revision.definition):
        backend.notes.put(_retire(backend, revision))
    return None


def _is_usable(backend: Backend, arn: str, name: str) -> bool:
    return arn.rpartition("/")[2].partition(":")[0] == name and backend.batch.is_active(arn)


def _retire(backend: Backend, revision: Revision) -> RetiredDefinition:
    return RetiredDefinition(definition=revision.definition, at=backend.now())


def _sync_schedules(backend: Backend, name: str) -> None:
    """Repeats if the workload changed meanwhile, so that of two applies at once, the later one's schedules stay."""
    changes, current = backend.workloads.latest(name)
    for _ in range(MAX_ROUNDS):
        wanted = named_schedules(current.workload) if current else {}
        existing = backend.schedules.existing(f"{name}.")
        for schedule in sorted(existing.keys() - wanted.keys()):
            backend.schedules.delete(schedule)
        for schedule, trigger in wanted.items():
            if existing.get(schedule) != trigger.enabled:
                backend.schedules.put(schedule, name, trigger, exists=schedule in existing)
        synced = changes
        changes, current = backend.workloads.latest(name)
        if changes == synced:
            return
    raise _contended(name)


def _contended(name: str) -> Conflict:
    return Conflict(f"{name} is being changed by several callers at once. Try again.")
