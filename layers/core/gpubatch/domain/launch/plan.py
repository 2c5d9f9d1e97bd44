"""From a request and a workload to what would run: the one validator behind every trigger."""

import math
from collections.abc import Sequence
from typing import Any

from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.errors import FieldError, Invalid, Refused
from gpubatch.domain.base.locations import Location
from gpubatch.domain.base.model import is_known
from gpubatch.domain.base.units import format_duration
from gpubatch.domain.base.validation import (
    MAX_VALUE_BYTES,
    check_plain_json,
    clipped,
    dotted,
    json_bytes,
    parse,
)
from gpubatch.domain.base.wording import counted
from gpubatch.domain.hardware.catalogue import MODELS
from gpubatch.domain.job.record import CostRecord, JobRecord
from gpubatch.domain.launch.batch_requests import bare_command_errors
from gpubatch.domain.launch.manifest import Work, placeholder_values
from gpubatch.domain.launch.request_rules import argument_errors, file_errors, override_errors
from gpubatch.domain.placement.options import Need
from gpubatch.domain.placement.placement import Choice, Placement
from gpubatch.domain.placement.prices import cents_above, format_hourly, most_usd
from gpubatch.domain.stack import Stack
from gpubatch.domain.workload.commands import fill
from gpubatch.domain.workload.fields import is_name
from gpubatch.domain.workload.named_inputs import request_input_errors
from gpubatch.domain.workload.params import resolve_params
from gpubatch.domain.workload.placeholder_rules import uses_input
from gpubatch.domain.workload.request import MAX_BODY_BYTES, JobRequest
from gpubatch.domain.workload.spec import RequestSpec, WorkloadSpec


def name_in(raw: Any) -> str:
    """The workload that a request names. If it names none, raises `Invalid` with all else that is wrong."""
    if not isinstance(raw, dict):
        raise Invalid.at("", 'the request must be a JSON object, such as {"workload": "train"}')
    return str(raw["workload"]) if is_name(raw.get("workload")) else parse(JobRequest, raw).workload


def with_rejected_request(record: JobRecord, raw: Any) -> JobRecord:
    """Keeps what can be kept of a request that is not valid. Valid labels are kept, so that its sender can find it."""
    if not isinstance(raw, dict):
        return record.but(rejected_request=None)
    if (labels := raw.get("labels")) and _is_valid("labels", labels):
        record = record.but(labels=labels)
    try:
        check_plain_json(raw)
    except Invalid:
        return record.but(rejected_request=None)
    if json_bytes(raw) > MAX_BODY_BYTES:
        return record.but(rejected_request=None)
    params, source = raw.get("params"), raw.get("input")
    # The name of an unknown field is enough to refuse a retry. Its value could be anything, a secret too.
    others = {name: value if name in JobRequest.model_fields else None for name, value in raw.items()}
    return record.but(
        params=others.pop("params") if isinstance(params, dict) else {},
        rejected_request=others,
        input_uri=clipped(source) if isinstance(source, str) else None,
    )


def parse_request(
    raw: Any, stack: Stack, workload: WorkloadSpec, paths: Sequence[str] = ()
) -> tuple[RequestSpec, dict[str, Any]]:
    """The request, and its params with defaults filled in. Raises `Invalid`, naming every wrong field.

    `paths` stand for its `files`, where they come from a batch or an earlier job.
    """
    check_plain_json(raw)
    errors: list[FieldError] = []
    try:
        request = parse(JobRequest, raw).spec()
    except Invalid as invalid:
        # Check the valid fields too, so that one answer names all that is wrong.
        errors += invalid.errors
        valid = {
            name: raw[name] for name in JobRequest.model_fields if name in raw and _is_valid(name, raw[name])
        }
        request = parse(JobRequest, {**valid, "workload": workload.name}).spec()
    params: dict[str, Any] = {}
    more = override_errors(request, workload)
    try:
        params = resolve_params(workload.params, request.params)
    except Invalid as invalid:
        more += invalid.errors
    if json_bytes(params) > MAX_VALUE_BYTES:  # a whole number such as 1e308 is written out in full
        limit = f"{MAX_VALUE_BYTES // 1024**2} MiB"
        more.append(
            FieldError("params", f"take over {limit} once written out; put large data in S3, as `input`")
        )
    if request.input is None and uses_input(workload, request.command):
        more.append(FieldError("input", "is required, because the workload uses ${{ input }}"))
    if paths := paths or request.files or ():
        more += file_errors(stack, workload, request, paths)
        request = request.but(input=request.input and Location.parse(request.input).as_folder().uri)
    elif request.input and (fault := stack.why_not_readable(Location.parse(request.input))):
        more.append(FieldError("input", fault))
    more += request_input_errors(workload, request)
    for name, uri in inputs_of(stack, workload, request).items():
        if fault := stack.why_not_readable(Location.parse(uri)):
            more.append(FieldError(dotted("inputs", name), fault))
    named = {error.field for error in errors}
    # If one input is invalid, the validation above has dropped them all.
    named |= {"inputs" for field in named if field.startswith("inputs.")}
    errors += [error for error in more if error.field.partition(".")[0] not in named]
    if errors:
        raise Invalid(errors)
    return request.but(params={}), params


def inputs_of(stack: Stack, workload: WorkloadSpec, request: RequestSpec) -> dict[str, str]:
    """The URIs of a job's named inputs."""
    places = {**(workload.inputs or {}), **(request.inputs or {})}
    return {name: stack.locate(place).uri for name, place in places.items()}


def plan_work(
    stack: Stack,
    workload: WorkloadSpec,
    request: RequestSpec,
    params: dict[str, Any],
    job_id: str,
    inputs: dict[str, str],
) -> Work:
    """Fills in the placeholders, and checks what depends on their values."""
    source = Location.parse(request.input) if request.input else None
    values = placeholder_values(job_id, params, source)
    # The bucket is settled before the values go in, so that none can name another.
    pattern = stack.locate(workload.output) if workload.output else stack.outputs(job_id)
    try:
        output = Location.parse(fill(pattern.uri, values)).as_folder()
    except ValueError as error:
        raise Invalid.at("output", f"once filled in, {error}") from None
    if fault := stack.why_not_writable(output):
        raise Invalid.at("output", f"once filled in, {fault}")

    work = Work(job_id, workload, request, params, source, output, inputs)
    errors = [
        *argument_errors(work.command, values, "command"),
        *argument_errors(workload.setup or [], values, "setup"),
        *argument_errors(workload.resume_args or [], values, "resume_args"),
    ]
    if errors := errors or bare_command_errors(stack, work):
        raise Invalid(errors)
    return work


def need_of(workload: WorkloadSpec, request: RequestSpec) -> Need:
    gpu, market = workload.host_gpus(request.gpu), request.market or workload.market
    later = "was stored by a later release, and this one does not know it; upgrade the stack, or apply again"
    if not is_known(market):
        raise Invalid.at("market", later)
    if not MODELS.keys() >= set(gpu.models):
        raise Invalid.at("gpu", later)
    return Need(
        gpu=gpu,
        vcpus=request.vcpus or workload.vcpus,
        memory_mib=request.memory or workload.memory,
        market=market,
        reserved_vcpus=sum(sidecar.reserved_vcpus for sidecar in workload.sidecars),
        reserved_memory_mib=sum(sidecar.reserved_memory for sidecar in workload.sidecars),
    )


def places_of(choice: Choice, workload: WorkloadSpec, timeout: int) -> list[Placement]:
    """The job's first place, and those that its limits let it move to. Empty if it has only the one."""
    limit = workload.max_hourly_usd or choice.usual_limit_usd or math.inf
    always = None if workload.max_hourly_usd else choice.fallback
    others = [
        place
        for place in choice.places[1:]
        if (place.hourly_usd <= limit or place is always)
        and most_usd(place.hourly_usd, timeout, 1 + workload.retries) <= (workload.max_cost_usd or math.inf)
    ]
    return [choice.placement, *others] if others else []


def limit_warnings(choice: Choice, workload: WorkloadSpec) -> list[str]:
    """Nothing else would tell why such a job waits on, where others move."""
    limit, others = workload.max_hourly_usd, choice.places[1:]
    if not limit or not others:
        return []
    nearest = min(others, key=lambda place: place.hourly_usd)
    if nearest.hourly_usd > limit:
        result = "so if no host comes, the job can't move"
    elif choice.fallback and choice.fallback.hourly_usd > limit:
        nearest, result = choice.fallback, "so the job stays on Spot however long it waits"
    else:
        return []
    return [f"{nearest.label} costs {format_hourly(nearest.hourly_usd)}, above `max_hourly_usd`, {result}."]


def cost_of(choice: Choice, workload: WorkloadSpec, timeout: int) -> CostRecord:
    """Raises `Refused` if the job could cost more than its workload allows."""
    hourly, attempts = choice.highest_hourly_usd, 1 + workload.retries
    if workload.max_hourly_usd:
        hourly = min(hourly, max(workload.max_hourly_usd, choice.placement.hourly_usd))
    most = most_usd(hourly, timeout, attempts)
    if workload.max_cost_usd is None or most <= workload.max_cost_usd:
        return CostRecord(hourly_usd=choice.placement.hourly_usd, max_usd=most)
    minutes = math.floor(workload.max_cost_usd / hourly / attempts * 60)
    shorter = f"Ask for `timeout: {format_duration(minutes * 60)}` or less, lower `retries`, or raise"
    raise Refused(
        Diagnosis(
            cause=Cause.OVER_COST_LIMIT,
            summary=f"The job could cost ${most:.2f}, and the workload allows ${workload.max_cost_usd:.2f}.",
            evidence=[
                f"{format_hourly(hourly)} x a timeout of {format_duration(timeout)} x "
                f"{counted(attempts, 'attempt')} = ${most:.2f}."
            ],
            fix=f"{shorter if minutes else 'Raise'} `max_cost_usd` to {cents_above(most)}.",
        )
    )


def _is_valid(name: str, value: Any) -> bool:
    try:
        parse(JobRequest, {"workload": "any", name: value})
    except Invalid:
        return False
    return True
