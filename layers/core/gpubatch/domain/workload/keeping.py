"""The fields that fit a workload to a script's own folders: `include`, `keep`, `checkpoint_dir` and `resume_args`."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from gpubatch.domain.base.errors import FieldError
from gpubatch.domain.workload.commands import as_text, script_positions, split_words
from gpubatch.domain.workload.spec import WorkloadSpec

KEEP_ALL_BYTES = 20 * 1024**3  # for `keep: true`; a model of 8 billion parameters fits, in 16 bits
MAX_PATHS = 100
MAX_PATH = 255
MAX_RESUME_ARGS = 100
_PRIVATE = {".git", ".env", ".envrc", ".aws", ".ssh", ".netrc"}
_EXAMPLES = (".example", ".sample", ".template", ".dist")


def is_private(name: str) -> bool:
    """Never uploaded, whatever `include` or an ignore file says."""
    name = name.lower()
    return name in _PRIVATE or (name.startswith(".env.") and not name.endswith(_EXAMPLES))


def _relative(path: str) -> str:
    """A backslash is taken for Windows's separator, since no script names a folder with one."""
    path = path.strip().replace("\\", "/")
    if not path or len(path) > MAX_PATH or not path.isprintable():
        raise ValueError(f"must be a path of 1 to {MAX_PATH} printable characters, such as out/")
    if re.match(r"~|[A-Za-z]:/", path) or ".." in path.split("/"):
        raise ValueError(f"must be inside the working directory, as out/ is, and {path} is not")
    if re.search(r"\$(?!\{\{)[\w{]", path):
        raise ValueError(f"can't use a variable, as {path} does; give a path such as out/")
    return path


def _paths(value: object) -> object:
    if value is None:
        return None
    paths = [as_text(one) for one in (value if isinstance(value, list) else [value])]
    if len(paths) > MAX_PATHS or not all(isinstance(one, str) for one in paths):
        raise ValueError(f'must be a list of up to {MAX_PATHS} paths or patterns, such as [out/, "*.pt"]')
    return [_relative(str(one)) for one in paths]


def _keep(value: object) -> object:
    if isinstance(value, bool):
        return value
    paths = _paths(value)
    for path in paths if isinstance(paths, list) else ():
        # As in .gitignore, /out means ./out. But /tmp/out is surely not meant so, and would keep nothing.
        if re.match(r"/(app|data|home|mnt|opt|root|tmp|Users|var|workspace)/.", path):
            raise ValueError(f"must be inside the working directory; if {path} is, write .{path}")
        # These would match nothing too, and the job's work would be gone before anyone knew.
        if "," in path:
            raise ValueError(
                f'has a comma in {path}; give each pattern by itself, as in [out/, "*.pt"] or with --keep '
                "twice, and write ? for a comma in a name"
            )
        if path == "all":
            raise ValueError("must be true to keep everything; for a folder of that name, write all/")
    return paths


def _folder(path: str) -> str:
    path = _relative(path)
    if path.startswith("/"):
        raise ValueError(f"must be inside the working directory, as out/ is, and {path} is not")
    if "*" in path:
        raise ValueError("must be one folder, with no *; name the folder that holds the numbered saves")
    return path


def _arguments(value: object) -> object:
    """One line is split as a shell would split it, but no shell runs it."""
    if not isinstance(value, str):
        return [as_text(one) for one in value] if isinstance(value, list) else value
    words = split_words(value)
    if any(re.search(r"^[|&;<>]|\$(?!\{\{)[A-Za-z{(]", word) for word in words):
        raise ValueError("must be plain arguments, such as [--resume, out/last.pt], as no shell reads them")
    return words


Include = Annotated[list[str] | None, BeforeValidator(_paths)]
Keep = Annotated[bool | list[str] | None, BeforeValidator(_keep)]
CheckpointDir = Annotated[str, BeforeValidator(as_text), AfterValidator(_folder)]
ResumeArgs = Annotated[
    Annotated[list[str], Field(max_length=MAX_RESUME_ARGS)] | None, BeforeValidator(_arguments)
]


def keeping_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    if workload.include and workload.code is None:
        yield FieldError("include", "needs `code`, the folder that its paths are in")
    if workload.resume_args:
        for position in script_positions(workload.command):
            if not re.search(r"\$\{?[@*1-9]", workload.command[position]):
                yield FieldError(
                    "resume_args",
                    'would not reach the program, as `command` is a script; put "$@" where they go',
                )


def arguments_to_resume(command: list[str], resume_args: list[str] | None) -> list[str]:
    """The first argument after a shell's script is its $0, so a name takes that place."""
    ends_in_script = len(command) - 1 in script_positions(command)
    return ["sh", *resume_args] if resume_args and ends_in_script else resume_args or []
