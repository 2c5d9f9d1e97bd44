"""The `cache` field."""

import posixpath
import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import BeforeValidator

from gpubatch.domain.base.errors import FieldError
from gpubatch.domain.base.validation import dotted
from gpubatch.domain.workload.keeping import MAX_PATH, MAX_PATHS, is_private
from gpubatch.domain.workload.spec import WorkloadSpec


def _path(path: str) -> str:
    path = re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", path.strip().replace("\\", "/"))
    if not path or len(path) > MAX_PATH or not path.isprintable():
        raise ValueError(f"must have paths of 1 to {MAX_PATH} printable characters, such as ~/.cache/models")
    if re.search(r"[*?,]|\$(?!\{\{)|^~[^/]|^[A-Za-z]:/|://", path) or ".." in path.split("/"):
        raise ValueError(
            f"must have plain paths in the container, such as [data/, ~/.cache/models], and {path} is not one"
        )
    if posixpath.normpath(path).strip("/") in ("", ".", "~"):
        raise ValueError(f"can't keep all of {path}; name the folders in it that are worth keeping")
    if any(map(is_private, path.split("/"))):
        raise ValueError(f"can't keep {path}, which may hold credentials; use `secrets` for those")
    return path


def _cache(value: object) -> object:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str) and value.strip().lower() in ("true", "false", "yes", "no", "on", "off"):
        raise ValueError("must be true or false, with no quotes, or a list of paths")
    paths = value if isinstance(value, list) else [value]
    if len(paths) > MAX_PATHS or not all(isinstance(one, str) for one in paths):
        raise ValueError(
            f"must be true, or a list of up to {MAX_PATHS} more paths, such as [~/.cache/models]"
        )
    return [_path(str(one)) for one in paths] or True


Cache = Annotated[bool | list[str] | None, BeforeValidator(_cache)]


def cached_paths(workload: WorkloadSpec) -> list[str]:
    return workload.cache if isinstance(workload.cache, list) else []


def cache_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    for position, path in enumerate(cached_paths(workload)):
        if workload.checkpoint_dir and _overlap(path, workload.checkpoint_dir):
            yield FieldError(
                dotted("cache", position),
                "overlaps `checkpoint_dir`, so each job would resume from another's work; cache another folder",
            )


def _overlap(path: str, folder: str) -> bool:
    one, other = (posixpath.normpath(name) + "/" for name in (path, folder))
    return one.startswith(other) or other.startswith(one)
