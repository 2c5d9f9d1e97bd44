"""Writes the docs' reference tables, and the OpenAPI document, from the code."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from gpubatch.client import code, yaml_text
from gpubatch.client.schema import workload_schema
from gpubatch.domain.base import validation
from gpubatch.domain.base.units import format_duration
from gpubatch.domain.job import record
from gpubatch.domain.job.job import Job
from gpubatch.domain.launch import batch_requests, request_rules, shells
from gpubatch.domain.workload import (
    batching,
    keeping,
    labels,
    mounts,
    named_inputs,
    request,
    secrets,
    workload_rules,
)
from gpubatch.domain.workload.fields import LONGEST_TIMEOUT, SHORTEST_TIMEOUT
from gpubatch.domain.workload.request import JobRequest
from gpubatch.domain.workload.workload import MAX_EXCLUDES, ScheduleTrigger, Sidecar, UploadTrigger, Workload
from gpubatch.runner.cache import cache
from gpubatch.runner.saving import result, workdir
from gpubatch_cli.moving_in import project
from gpubatch_cli.ui import uploads

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
_REGION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def openapi() -> dict[str, Any]:
    sys.path.insert(0, str(ROOT / "functions" / "api"))
    from api_handler import app
    from api_openapi import document

    return document(app)


def table(headers: list[str], rows: list[list[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def meaning(name: str, field: FieldInfo) -> str:
    assert field.description, f"{name} needs a description"
    return field.description.replace("<", "&lt;")


def written_fields(model: type[BaseModel]) -> str:
    defaults = model.model_construct().model_dump(mode="json", warnings=False)

    def default(name: str, field: FieldInfo) -> str:
        value = defaults.get(name)
        if field.is_required():
            return "required"
        if name == "gpu" and value:
            value = value["count"]
        if value is None or value in ("", [], {}):
            return ""
        return f"`{value if isinstance(value, str) else json.dumps(value)}`"

    rows = [
        [f"`{name}`", default(name, field), meaning(name, field)]
        for name, field in model.model_fields.items()
    ]
    return table(["Field", "Default", "Meaning"], sorted(rows, key=lambda row: row[1] != "required"))


def routes() -> str:
    rows = []
    for path, operations in sorted(openapi()["paths"].items()):
        for method, operation in operations.items():
            query = [f"`{one['name']}`" for one in operation.get("parameters", []) if one["in"] == "query"]
            rows.append([f"`{method.upper()} {path}`", ", ".join(query), operation["summary"]])
    return table(["Route", "Query", "Does"], rows)


def limits() -> str:
    def most(model: type[BaseModel], name: str) -> int:
        bounds = (
            getattr(rule, "max_length", None) or getattr(rule, "le", None)
            for rule in model.model_fields[name].metadata
        )
        return int(next(filter(None, bounds)))

    def kib(size: int) -> str:
        return f"{round(size / 1024)} KiB"

    counted = ("params", "env", "secrets", "triggers", "sidecars", "retries")
    rows = {
        "A request's body": kib(request.MAX_BODY_BYTES),
        "A job's named `inputs`": str(named_inputs.MAX_INPUTS),
        "An upload from the web page": f"{uploads.MAX_BYTES >> 30} GiB and {uploads.MAX_FILES:,} files, "
        f"with paths of {uploads.MAX_PATH_BYTES} bytes; {uploads.MAX_UPLOADS} at once",
        "A workload's `mounts`": str(mounts.MAX_MOUNTS),
        "Nesting in a request or a workload": f"{validation.MAX_DEPTH} levels",
        "A workload's file": kib(yaml_text.MAX_FILE_BYTES),
        "A workload, once read": kib(workload_rules.MAX_WORKLOAD_BYTES),
        "Shipped code, before compression": f"{code.MAX_CODE_BYTES >> 20} MiB and {code.MAX_CODE_FILES:,} files",
        "`keep` or `include`": f"{keeping.MAX_PATHS} paths of {keeping.MAX_PATH} characters",
        "What `keep: true` keeps; a warning names the rest": (
            f"{keeping.KEEP_ALL_BYTES >> 30} GiB and {workdir.MAX_FILES:,} files"
        ),
        "`resume_args`": f"{keeping.MAX_RESUME_ARGS} arguments",
        "A file that `init` reads": f"{project.MAX_FILE_BYTES >> 20} MiB",
        "Where `init` looks for a script; the rest is passed over": (
            f"{project.MAX_DEPTH} levels, {project.MAX_FILES:,} files, {project.MAX_FILES_IN_FOLDER} in a folder"
        ),
        "A workload's name": "48 characters",
        "A group's name": "128 characters",
        "A job's `labels`": (
            f"{labels.MAX_LABELS}, with names of {labels.MAX_NAME} and values of {labels.MAX_VALUE} characters"
        ),
        "The command of `gpubatch exec`, as JSON": f"{shells.MAX_COMMAND_BYTES:,} bytes",
        "An `Idempotency-Key`": "255 characters",
        **{f"A workload's `{name}`": f"{most(Workload, name):,}" for name in counted},
        "A command's arguments": f"{most(Workload, 'command'):,}",
        "`timeout`": f"{format_duration(SHORTEST_TIMEOUT)} to {LONGEST_TIMEOUT // 86400} days",
        "`depends_on`": f"{most(JobRequest, 'depends_on')} jobs",
        "Retries of one job; each of those can be retried too": str(record.MAX_RETRIES),
        "A job's params, or its result, as compact JSON": f"{validation.MAX_VALUE_BYTES >> 20} MiB",
        "One argument, with its placeholders filled in": f"{request_rules.MAX_ARGUMENT_BYTES:,} bytes",
        "A param in a `sh -c` script, with `GPUBATCH_PARAM_<NAME>=` before it": (
            f"{request_rules.MAX_ARGUMENT_BYTES:,} bytes"
        ),
        "A request's `command` and `env`, together": kib(request_rules.MAX_OVERRIDE_BYTES),
        "With `runner: false`: command, params and `env`": f"{batch_requests.MAX_OVERRIDE_CHARACTERS:,} characters",
        "Sidecars, their `env` and the names of secrets": kib(batch_requests.MAX_DEFINITION_BYTES),
        "A batch, or a request's `files`": f"{batching.MAX_FILES:,} files",
        "A batch's `wait`": f"1s to {batching.MAX_WAIT_DAYS} days",
        "`cache`": f"{keeping.MAX_PATHS} paths; {cache.MAX_PART_BYTES // 1024**3} GiB for each of its parts",
        "An upload trigger's `exclude`": f"{MAX_EXCLUDES} patterns",
        "A value given to `secret set`": f"{secrets.MAX_SECRET_BYTES:,} bytes",
        "`result.json`; a larger one is a warning, and stays an output": kib(result.MAX_BYTES),
        "A job's `history`; entries in the middle are dropped": f"{record.MAX_HISTORY} entries",
        "A job's `warnings`; later ones are dropped": f"{record.MAX_WARNINGS}",
    }
    return table(["What", "At most"], [list(row) for row in rows.items()])


def region(name: str) -> str:
    written: dict[str, type[BaseModel]] = {
        model.__name__: model for model in (Workload, Sidecar, UploadTrigger, ScheduleTrigger, JobRequest)
    }
    if name in written:
        return written_fields(written[name])
    if name == "Job":
        return table(
            ["Field", "Meaning"], [[f"`{n}`", meaning(n, field)] for n, field in Job.model_fields.items()]
        )
    return {"routes": routes, "limits": limits}[name]()


def generated() -> dict[Path, str]:
    pages = {
        page: _REGION.sub(lambda found: found[1] + region(found[2]) + found[3], page.read_text())
        for page in DOCS.glob("*.md")
    }
    return {
        **pages,
        DOCS / "openapi.json": json.dumps(openapi(), indent=1) + "\n",
        DOCS / "workload.schema.json": json.dumps(workload_schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    stale = {
        path: text for path, text in generated().items() if not path.exists() or path.read_text() != text
    }
    if "--check" in sys.argv:
        sys.exit(f"Run `make generate` for: {', '.join(path.name for path in stale)}" if stale else 0)
    for path, text in stale.items():
        path.write_text(text)
