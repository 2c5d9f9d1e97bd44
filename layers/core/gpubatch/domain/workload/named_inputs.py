"""Named inputs: `inputs` in a workload or a request, and `${{ inputs.NAME }}` in its commands."""

import re
from collections.abc import Collection, Iterable, Iterator

from gpubatch.domain.base.errors import FieldError
from gpubatch.domain.base.validation import dotted
from gpubatch.domain.base.wording import listed
from gpubatch.domain.workload.commands import placeholders_in, variable_for
from gpubatch.domain.workload.spec import RequestSpec, WorkloadSpec

MAX_INPUTS = 20
_PLACEHOLDER = re.compile(r"inputs\.([A-Za-z_]\w*)", re.ASCII)


def input_placeholders(texts: Iterable[str]) -> list[str]:
    """Such as `inputs.corpus`. Any name will do, since a request may give it."""
    return [name for text in texts for name in placeholders_in(text) if _PLACEHOLDER.fullmatch(name)]


def lacking_inputs(workload: WorkloadSpec, request: RequestSpec | None = None) -> list[str]:
    """The names that a placeholder uses, and that neither the workload nor the request gives."""
    given = {**(workload.inputs or {}), **((request and request.inputs) or {})}
    arguments = workload.all_arguments(request.command if request else None)
    used = dict.fromkeys(one.partition(".")[2] for one in input_placeholders(arguments))
    return [name for name in used if name not in given]


def name_errors(names: Collection[str]) -> Iterator[FieldError]:
    if len(names) > MAX_INPUTS:
        yield FieldError(
            "inputs", f"are more than {MAX_INPUTS} with the workload's; put several in one folder"
        )
    yield from variable_clashes("inputs", names)


def variable_clashes(field: str, names: Iterable[str]) -> Iterator[FieldError]:
    """For `inputs` or `params`. Names that differ only in case would get the same variable."""
    by_variable: dict[str, str] = {}
    for name in names:
        variable = variable_for(f"{field}.{name}")
        if (other := by_variable.setdefault(variable, name)) != name:
            yield FieldError(dotted(field, name), f"would share {variable} with {other}; rename one")


def workload_input_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    yield from name_errors(workload.inputs or {})
    for name in lacking_inputs(workload) if workload.triggers else ():
        yield FieldError(
            dotted("inputs", name),
            f"is required: the workload uses {_written(name)}, and a trigger can't give it",
        )


def request_input_errors(workload: WorkloadSpec, request: RequestSpec) -> Iterator[FieldError]:
    yield from name_errors({**(workload.inputs or {}), **(request.inputs or {})})
    for name in lacking_inputs(workload, request):
        yield FieldError(dotted("inputs", name), f"is required, because the workload uses {_written(name)}")


def unknown_input_warnings(workload: WorkloadSpec, request: RequestSpec) -> list[str]:
    """A misspelt name would leave the workload's own input in use. But a script may read any name's variable."""
    if not (workload.inputs and request.inputs):
        return []
    texts = " ".join(workload.all_arguments(request.command))
    return [
        f"The input {name} replaces none of the workload's ({listed(workload.inputs)}), so it is fetched as well."
        for name in request.inputs
        if name not in workload.inputs
        and f"inputs.{name}" not in input_placeholders([texts])
        and variable_for(f"inputs.{name}") not in texts
    ]


def _written(name: str) -> str:
    return f"${{{{ inputs.{name} }}}}"
