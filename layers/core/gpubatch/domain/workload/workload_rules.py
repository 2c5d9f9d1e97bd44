"""The rules that span a workload's fields. They need no stack, so `gpubatch validate` runs them offline."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import available_timezones

from gpubatch.domain.base.errors import FieldError, Invalid
from gpubatch.domain.base.locations import MAX_KEY_BYTES, Location
from gpubatch.domain.base.units import format_size
from gpubatch.domain.base.validation import dotted, json_bytes, parse
from gpubatch.domain.hardware.catalogue import GPU_MODELS, MODELS, larger_models
from gpubatch.domain.workload import cron
from gpubatch.domain.workload.batching import batch_errors
from gpubatch.domain.workload.caching import cache_errors
from gpubatch.domain.workload.commands import PATHS, placeholders_in
from gpubatch.domain.workload.keeping import keeping_errors
from gpubatch.domain.workload.measuring import measuring_errors
from gpubatch.domain.workload.named_inputs import variable_clashes, workload_input_errors
from gpubatch.domain.workload.params import declaration_errors
from gpubatch.domain.workload.placeholder_rules import (
    batch_reference_errors,
    command_errors,
    env_errors,
    placeholder_errors,
    unfilled_errors,
    uses_input,
)
from gpubatch.domain.workload.registries import registry_errors
from gpubatch.domain.workload.spec import MAIN_CONTAINER, ScheduleSpec, UploadSpec, WorkloadSpec
from gpubatch.domain.workload.trigger_placeholders import after_errors, params_errors, schedule_value_errors
from gpubatch.domain.workload.workload import READ_ONLY_FIELDS, Workload

MAX_WORKLOAD_BYTES = 128 * 1024
_NEED_THE_RUNNER = (
    "code",
    "setup",
    "cache",
    "keep",
    "checkpoint_dir",
    "resume_args",
    "spot_signal",
    "metrics",
    "stop_if_idle",
)


def parse_workload(raw: object) -> WorkloadSpec:
    """The one validator of workloads. Raises `Invalid`, with every fault that it finds."""
    if isinstance(raw, dict):
        raw = {name: value for name, value in raw.items() if name not in READ_ONLY_FIELDS}
    workload = parse(Workload, raw).spec()
    if errors := list(_errors(workload)):
        raise Invalid(errors)
    return workload


def spent_schedules(workload: WorkloadSpec, now: datetime) -> Iterator[FieldError]:
    for position, trigger in enumerate(workload.triggers):
        if trigger.schedule and not cron.next_times(trigger.schedule.cron, trigger.schedule.timezone, now, 1):
            yield FieldError(
                dotted("triggers", position, "schedule", "cron"), "has no time left to fire; check its year"
            )


def _errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    if json_bytes(workload.normal_form()) > MAX_WORKLOAD_BYTES:
        yield FieldError(
            "", f"the workload is over {MAX_WORKLOAD_BYTES // 1024} KiB; ship scripts with `code`"
        )
        return
    yield from command_errors(workload, workload.command, "command")
    if workload.setup:
        yield from command_errors(workload, workload.setup, "setup")
    for position, argument in enumerate(workload.resume_args or []):
        yield from placeholder_errors(workload, argument, dotted("resume_args", position), PATHS)
    for name, place in (workload.inputs or {}).items():
        yield from _place_errors(place, dotted("inputs", name))
    yield from workload_input_errors(workload)
    yield from keeping_errors(workload)
    yield from _grow_errors(workload)
    yield from measuring_errors(workload)
    yield from cache_errors(workload)
    yield from batch_errors(workload)
    yield from batch_reference_errors(workload)
    yield from unfilled_errors(workload)
    yield from registry_errors(workload)
    yield from env_errors(workload.env, workload.secrets, "env")
    if not workload.runner:
        for field in _NEED_THE_RUNNER:
            if getattr(workload, field):
                yield FieldError(field, "needs the runner; remove it, or remove `runner: false`")
    if workload.output is not None:
        yield from placeholder_errors(workload, workload.output, "output", ("job.id",))
        yield from _place_errors(workload.output, "output")
    if workload.memory and workload.shared_memory and workload.shared_memory > workload.memory:
        yield FieldError("shared_memory", "is more than `memory`, which it counts against")
    yield from _sidecar_errors(workload)
    param_errors = list(_param_errors(workload))
    yield from param_errors
    if not param_errors:
        yield from _trigger_errors(workload)


def _place_errors(place: str, field: str) -> Iterator[FieldError]:
    """A place is an S3 URI, or a key in the stack's bucket."""
    if "://" in place or place.startswith("s3:"):
        try:
            Location.parse(place)
        except ValueError as error:
            yield FieldError(field, str(error))
    elif not place or place.startswith(("/", ".", "~")):
        yield FieldError(field, "must be an S3 URI or a key in the stack's bucket, not a local path")
    elif len(place.encode()) > MAX_KEY_BYTES:
        yield FieldError(
            field, f"is longer than the {MAX_KEY_BYTES:,} bytes that S3 allows a key; shorten it"
        )


def _grow_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    """A ceiling that no job could grow to is a mistake."""
    grow, gpu = workload.grow, workload.gpu
    if grow and grow.memory and workload.memory and grow.memory <= workload.memory:
        yield FieldError("grow.memory", f"is a ceiling, so it must be above {format_size(workload.memory)}")
    if not (grow and grow.gpu):
        return
    if not gpu.count:
        yield FieldError("grow.gpu", "is of no use with `gpu: 0`; remove it")
        return
    allowed = [MODELS[name].memory_gb for name in gpu.models or MODELS]
    least = min((gb for gb in allowed if gb * 1024 >= (gpu.memory or 0)), default=None)
    if least and not larger_models(least, grow.gpu):
        above = min((model.memory_gb for model in GPU_MODELS if model.memory_gb > least), default=None)
        fix = f"write {above}GB or more" if above else "no GPU is larger, so remove it"
        yield FieldError("grow.gpu", f"is a ceiling, and allows no GPU above the job's {least} GB; {fix}")


def _param_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    yield from variable_clashes("params", workload.params)
    for name, param in workload.params.items():
        yield from declaration_errors(param, dotted("params", name))


def _sidecar_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    taken = {MAIN_CONTAINER}
    for position, sidecar in enumerate(workload.sidecars):
        field = dotted("sidecars", position)
        if sidecar.name in taken:
            yield FieldError(dotted(field, "name"), "is taken by another container; choose another")
        taken.add(sidecar.name)
        if any(not word or placeholders_in(word) or "Ref::" in word for word in sidecar.command or []):
            yield FieldError(
                dotted(field, "command"), "can't hold a placeholder, `Ref::` or an empty argument"
            )
        yield from env_errors(sidecar.env, workload.secrets, dotted(field, "env"))
    try:
        workload.host_gpus()
    except Invalid as invalid:
        yield from invalid.errors


def _trigger_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    for position, trigger in enumerate(workload.triggers):
        field = dotted(
            "triggers", position, "upload" if trigger.upload else "after" if trigger.after else "schedule"
        )
        if trigger.after:
            yield from after_errors(workload, trigger.after, field)
        elif trigger in workload.triggers[:position]:
            yield FieldError(field, "repeats an earlier trigger; remove one")
        if trigger.upload:
            yield from _upload_errors(trigger.upload, field)
            yield from params_errors(workload, trigger.upload.params, field)
        elif trigger.schedule:
            yield from _schedule_errors(workload, trigger.schedule, field)
            yield from schedule_value_errors(workload, trigger.schedule, field)


def _upload_errors(upload: UploadSpec, field: str) -> Iterator[FieldError]:
    if upload.prefix.startswith(("s3://", "/")) or "*" in upload.prefix:
        yield FieldError(
            dotted(field, "prefix"),
            "must be the plain start of a key, such as inputs/, with no s3://, leading / or *",
        )
    if any("*" in suffix for suffix in upload.suffix):
        yield FieldError(dotted(field, "suffix"), "must be the plain end of a key, such as .csv, with no *")
    if upload.marker and upload.suffix:
        yield FieldError(
            dotted(field, "suffix"), "has no effect beside `marker`, which takes the whole folder"
        )


def _schedule_errors(workload: WorkloadSpec, schedule: ScheduleSpec, field: str) -> Iterator[FieldError]:
    try:
        cron.to_aws(schedule.cron)
    except ValueError as error:
        yield FieldError(dotted(field, "cron"), str(error))
    if not _is_timezone(schedule.timezone):
        names = {name.lower(): name for name in available_timezones()}
        wanted = schedule.timezone.lower().replace(" ", "_")
        close = next(
            (names[name] for name in sorted(names) if wanted and name.endswith(wanted)), "Asia/Tokyo"
        )
        yield FieldError(dotted(field, "timezone"), f"must be an IANA time zone, such as {close}")
    if schedule.input is not None:
        yield from _place_errors(schedule.input, dotted(field, "input"))
    elif uses_input(workload):
        yield FieldError(dotted(field, "input"), "is required, because the workload uses ${{ input }}")


def _is_timezone(name: str) -> bool:
    try:
        cron.time_zone(name)
    except ValueError:
        return False
    return name[:1].isupper()  # a file system that ignores case finds "asia/tokyo", but AWS does not
