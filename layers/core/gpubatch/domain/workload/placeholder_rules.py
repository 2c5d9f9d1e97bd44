"""The rules for commands, variables and placeholders. A placeholder in any other field would be taken as text."""

import re
from collections.abc import Iterator, Mapping

from gpubatch.domain.base.errors import FieldError
from gpubatch.domain.base.hints import misspelt
from gpubatch.domain.base.validation import dotted, suggest
from gpubatch.domain.workload.commands import NO_BREAK_SPACE, PATHS, PLACEHOLDER, placeholders_in, texts_in
from gpubatch.domain.workload.named_inputs import input_placeholders
from gpubatch.domain.workload.spec import WorkloadSpec

INPUT_PARTS = ("input.name", "input.stem", "input.key")

FILLED_IN = ("command", "setup", "resume_args", "output")
# These fields have rules of their own. A param's values may well be templates, which the script fills in.
_MAY_HOLD_PLACEHOLDERS = re.compile(
    rf"({'|'.join(FILLED_IN)}|env|description|params|sidecars\.\d+\.(env|command)"
    r"|triggers\.\d+\.(schedule\.input|(upload|schedule|after)\.params))(\.|$)"
)

BATCH_REFERENCE = re.compile(r"Ref::([\w-]{1,100})", re.ASCII)


def uses_input(workload: WorkloadSpec, command: list[str] | None = None) -> bool:
    texts = [*workload.all_arguments(command), workload.output or ""]
    return any(name.partition(".")[0] == "input" for text in texts for name in placeholders_in(text))


def command_errors(workload: WorkloadSpec, command: list[str], field: str) -> Iterator[FieldError]:
    if not command[0].strip():
        yield FieldError(dotted(field, 0), "is empty; it must name the program to run")
    elif "\xa0" in command[0]:
        yield FieldError(dotted(field, 0), NO_BREAK_SPACE)
    elif command[0].startswith("-") and workload.runner:
        yield FieldError(
            dotted(field, 0),
            "is an option; put the program first, as in [python, train.py, --epochs, 3]. "
            "To pass arguments to the image's own entrypoint, set `runner: false`",
        )
    paths = PATHS if workload.runner else ("input",)
    for position, argument in enumerate(command):
        yield from placeholder_errors(workload, argument, dotted(field, position), paths)


def env_errors(env: Mapping[str, str], secrets: Mapping[str, str], field: str) -> Iterator[FieldError]:
    for name, value in env.items():
        if placeholders_in(value):
            yield FieldError(
                dotted(field, name), "can't hold a placeholder; read GPUBATCH_PARAM_<NAME> instead"
            )
        if name in secrets:
            yield FieldError(dotted(field, name), "is also in `secrets`; keep one of the two")


def placeholder_errors(
    workload: WorkloadSpec, text: str, field: str, extra: tuple[str, ...]
) -> Iterator[FieldError]:
    known = [*extra, *INPUT_PARTS, *(f"params.{name}" for name in workload.params)]
    if "input" in extra:
        known += [f"inputs.{name}" for name in workload.inputs or {}]
        # A request may give any other, but a param's name is more likely a habit from GitHub Actions.
        known += [one for one in input_placeholders([text]) if one.partition(".")[2] not in workload.params]
    for name in placeholders_in(text):
        if not name:
            yield FieldError(field, "has a malformed placeholder; write it as ${{ params.NAME }}")
        elif name not in known:
            yield FieldError(field, f"uses ${{{{ {name} }}}}, which is not known here" + _hint(name, known))


def unfilled_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    """It walks the whole workload, so a new field is covered without a rule of its own."""
    for field, text in texts_in(workload.normal_form()):
        if (found := PLACEHOLDER.search(text)) and not _MAY_HOLD_PLACEHOLDERS.match(field):
            yield FieldError(
                field,
                f"uses ${{{{ {found[1]} }}}}, which would be taken as text; placeholders are filled in only in "
                + ", ".join(f"`{name}`" for name in FILLED_IN)
                + ", and in a `schedule` or `after` trigger",
            )


def batch_reference_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    """An argument that was copied from a Batch job definition, where `Ref::NAME` is the placeholder."""
    for position, argument in enumerate(workload.command):
        if found := BATCH_REFERENCE.fullmatch(argument):
            name = found[1].replace("-", "_")
            options = (workload.command[0], workload.command[max(0, position - 1)])
            if name not in workload.params and not any(one.startswith("-") for one in options):
                continue  # nothing shows that it is more than text
            declare = "" if name in workload.params else f", and declare {name} in `params`"
            yield FieldError(
                dotted("command", position),
                f'is Batch\'s placeholder; write "${{{{ params.{name} }}}}"{declare}',
            )


def _hint(name: str, known: list[str]) -> str:
    kind, _, last = name.rpartition(".")
    if kind in ("env", "envs", "secrets"):
        return f"; that is a variable, so write ${last}"
    if name.startswith(("after.", "schedule.")):
        return f"; set a param to it in the trigger's `params`, and write ${{{{ params.{last} }}}} here"
    meant = (f"params.{last}", f"inputs.{last}", f"{last}_dir", last.replace("_", "."), misspelt(name, known))
    if same := next((one for one in meant if one in known), None):
        return f"; did you mean {same}?"
    return f"; declare {last} in `params`" if kind == "params" else suggest(name, known)
