"""The rules for a request's overrides, its list of files, and the arguments that its values make."""

from collections.abc import Iterator, Mapping, Sequence

from gpubatch.domain.base.errors import FieldError
from gpubatch.domain.base.locations import MAX_KEY_BYTES, Location
from gpubatch.domain.base.validation import dotted, json_bytes
from gpubatch.domain.stack import Stack
from gpubatch.domain.workload.batching import why_not_many_files
from gpubatch.domain.workload.commands import command_pieces, placeholders_in, script_positions, variable_for
from gpubatch.domain.workload.placeholder_rules import command_errors, env_errors
from gpubatch.domain.workload.spec import RequestSpec, WorkloadSpec

MAX_OVERRIDE_BYTES = 32 * 1024
# Linux gives one argument, or one variable as NAME=value, 128 KiB. The NUL that ends it counts too.
MAX_ARGUMENT_BYTES = 128 * 1024 - 1
PATH_BYTES = 4096  # Only the runner knows its paths, so each counts as the longest that Linux allows.
_READ_THE_FILE = "read it from the JSON file at $GPUBATCH_PARAMS_FILE"


def override_errors(request: RequestSpec, workload: WorkloadSpec) -> list[FieldError]:
    given = {name: value for name in ("command", "env") if (value := getattr(request, name))}
    if not workload.allow_overrides:
        return [
            FieldError(name, "can't be set: the workload lacks `allow_overrides: true`") for name in given
        ]
    if json_bytes(given) > MAX_OVERRIDE_BYTES:
        too_long = f"is too long: `command` and `env` may take {MAX_OVERRIDE_BYTES // 1024} KiB together"
        return [FieldError(name, too_long) for name in given]
    errors = list(env_errors(request.env or {}, workload.secrets, "env"))
    return errors + (list(command_errors(workload, request.command, "command")) if request.command else [])


def file_errors(
    stack: Stack, workload: WorkloadSpec, request: RequestSpec, paths: Sequence[str]
) -> Iterator[FieldError]:
    """Only these files are read, so the folder may be one that could not be read whole, such as a bucket's top."""
    if fault := why_not_many_files(workload, request.command):
        yield FieldError("files", fault)
    if request.input is None:
        yield FieldError("files", "needs `input`, the folder that they are in")
        return
    folder = Location.parse(request.input).as_folder()
    for position, path in enumerate(paths):
        place = folder.child(path)
        if fault := stack.why_not_readable(place):
            yield FieldError("input", fault)
            return
        if len(place.key.encode()) > MAX_KEY_BYTES:
            yield FieldError(dotted("files", position), f"makes a key of over S3's {MAX_KEY_BYTES:,} bytes")
            return


def argument_errors(command: list[str], values: Mapping[str, str], field: str) -> Iterator[FieldError]:
    """Why Linux would not start the command, once its placeholders are filled in."""
    sizes = {name: len(value.encode()) for name, value in values.items()}
    scripts = set(script_positions(command))
    for position, pieces in enumerate(command_pieces(command, values)):
        used = [name for name in dict.fromkeys(placeholders_in(command[position])) if name in sizes]
        if position in scripts:  # A shell script gets its values in variables.
            for name in used:
                if sizes[name] > (most := MAX_ARGUMENT_BYTES - len(f"{variable_for(name)}=")):
                    fault = f"is {sizes[name]:,} bytes, and a script's variable for it can hold {most:,}"
                    yield FieldError(name, f"{fault}; {_READ_THE_FILE}")
            used = []
        size = sum(len(piece.encode()) if isinstance(piece, str) else PATH_BYTES for piece in pieces)
        if size > MAX_ARGUMENT_BYTES:
            fault = f"makes an argument of {size:,} bytes, and Linux allows {MAX_ARGUMENT_BYTES:,}"
            if used:
                yield FieldError(max(used, key=sizes.__getitem__), f"{fault}; {_READ_THE_FILE}")
            else:
                yield FieldError(field, f"{fault}; ship scripts with `code`")
