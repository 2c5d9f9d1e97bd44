"""The placeholders of triggers: a schedule's dates, and the params and result of the job before."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from gpubatch.domain.base.errors import FieldError, Invalid
from gpubatch.domain.base.hints import misspelt
from gpubatch.domain.base.validation import MAX_VALUE_BYTES, dotted, json_bytes
from gpubatch.domain.workload.commands import PLACEHOLDER, placeholders_in, texts_in
from gpubatch.domain.workload.params import param_text, resolve_params
from gpubatch.domain.workload.spec import AfterSpec, ScheduleSpec, WorkloadSpec

DATES = ("schedule.date", "schedule.previous_date")
_ONLY_DATES = "Only a schedule's ${{ schedule.date }} and ${{ schedule.previous_date }} are filled in there."
AFTER = re.compile(r"after\.(params|result)\.(.+)")
# One of those names in another tool's brackets, as in `{{ after.params.day }}` or `${schedule.date}`.
_IN_BRACKETS = re.compile(
    r"\{ *(after\.(?:params|result)\.[\w.-]{1,100}|schedule\.(?:previous_)?date) *\}", re.ASCII
)


def filled(value: Any, look_up: Callable[[str], Any], field: str, only: Collection[str] = ()) -> Any:
    """A placeholder that stands alone keeps its value's type. What is put in is never searched for placeholders.

    With `only`, placeholders of other names stay as they were written.
    """
    room = MAX_VALUE_BYTES

    def value_of(found: re.Match[str]) -> Any:
        nonlocal room
        if only and found[1] not in only:
            return found[0]
        one = look_up(found[1])
        room -= json_bytes(one)
        if room < 0:
            raise Invalid.at(
                field,
                f"takes over {MAX_VALUE_BYTES // 1024**2} MiB once filled in; pass large data as a file",
            )
        return one

    def fill(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: fill(item) for name, item in part.items()}
        if isinstance(part, list):
            return [fill(item) for item in part]
        if not isinstance(part, str):
            return part
        if alone := PLACEHOLDER.fullmatch(part):
            return value_of(alone)
        return PLACEHOLDER.sub(lambda found: param_text(value_of(found)), part)

    return fill(value)


def with_dates(value: Any, dates: Mapping[str, str]) -> Any:
    """Earlier releases took any placeholder here as text, so others stay as they are."""
    return filled(value, dates.__getitem__, "params", only=DATES)


def placeholders_below(value: Any, field: str) -> Iterator[tuple[str, str]]:
    """Each placeholder's field and name."""
    return ((at, name) for at, text in texts_in(value, field) for name in placeholders_in(text))


def schedule_value_errors(workload: WorkloadSpec, schedule: ScheduleSpec, field: str) -> Iterator[FieldError]:
    values = {"input": schedule.input, "params": schedule.params}
    unknown = [
        _unknown(at, name, misspelt(name, DATES), "${{ schedule.date }} or ${{ schedule.previous_date }}")
        for at, name in placeholders_below(values, field)
        if name not in DATES and (at == dotted(field, "input") or _is_meant_as_a_date(name))
    ]
    unknown += _bracket_errors(values, field)
    params = with_dates(schedule.params, dict.fromkeys(DATES, "2026-12-25"))
    yield from unknown or params_errors(workload, params, field)


def text_warnings(workload: WorkloadSpec) -> Iterator[str]:
    """Only a warning, since a trigger's param may be a template that the script fills in."""
    for position, trigger in enumerate(workload.triggers):
        for kind, spec in (("upload", trigger.upload), ("schedule", trigger.schedule)):
            field = dotted("triggers", position, kind, "params")
            for at, name in placeholders_below(spec.params if spec else {}, field):
                if name and not (kind == "schedule" and name in DATES):
                    yield f"{at} has ${{{{ {name} }}}}, which the job gets as text. {_ONLY_DATES}"


def after_errors(workload: WorkloadSpec, after: AfterSpec, field: str) -> Iterator[FieldError]:
    if after.workload == workload.name:
        yield FieldError(
            dotted(field, "workload"), "is this workload, so its jobs would never end; name the step before"
        )
    elif workload.after(after.workload) is not after:
        yield FieldError(
            dotted(field, "workload"),
            "is named by an earlier trigger, and a success starts one job; remove one",
        )
    known_later = set()
    for param, value in after.params.items():
        at, declared = dotted(field, "params", param), workload.params.get(param)
        used = list(placeholders_below(value, at))
        for where, name in used:
            if not AFTER.fullmatch(name):
                yield _unknown(where, name, None, "${{ after.params.NAME }} or ${{ after.result.NAME }}")
        if mistyped := list(_bracket_errors(value, at)):
            yield from mistyped
            known_later.add(param)
        elif used and declared:
            known_later.add(param)
            kind = "array" if isinstance(value, list) else "object" if isinstance(value, dict) else "string"
            if kind != declared.type and not (isinstance(value, str) and PLACEHOLDER.fullmatch(value)):
                yield FieldError(
                    at,
                    f"must be of type {declared.type}, not {kind}; "
                    "only a placeholder that stands alone keeps its value's type",
                )
    others = workload.but(
        params={name: one for name, one in workload.params.items() if name not in known_later}
    )
    given = {name: value for name, value in after.params.items() if name not in known_later}
    yield from params_errors(others, given, field)


def params_errors(workload: WorkloadSpec, params: Mapping[str, Any], field: str) -> list[FieldError]:
    try:
        resolve_params(workload.params, params, dotted(field, "params"))
    except Invalid as invalid:
        return invalid.errors
    return []


def _is_meant_as_a_date(name: str) -> bool:
    return name.startswith("schedule.") or misspelt(name, DATES) is not None


def _bracket_errors(value: Any, field: str) -> Iterator[FieldError]:
    for at, text in texts_in(value, field):
        if all(placeholders_in(text)) and (found := _IN_BRACKETS.search(PLACEHOLDER.sub("", text))):
            yield FieldError(
                at, f"would be taken as text; write ${{{{ {found[1]} }}}}, with $ and two braces"
            )


def _unknown(field: str, name: str, meant: str | None, known: str) -> FieldError:
    fault = f"uses ${{{{ {name} }}}}, which is not known here" if name else "has a malformed placeholder"
    return FieldError(field, f"{fault}; " + (f"did you mean {meant}?" if meant else f"write {known}"))
