"""The workload that `gpubatch run` applies for a folder, and applying it again with that folder's latest code."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpubatch.client.client import Client
from gpubatch.client.code import packed, select_code
from gpubatch.client.errors import Conflict, InvalidRequest
from gpubatch.client.job import Job
from gpubatch.client.workload_file import load_workload
from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.base.wording import listed
from gpubatch.domain.workload.spec import RUN_DESCRIPTION, RUN_PREFIX
from gpubatch_cli.errors import CommandError
from gpubatch_cli.output import say, warn
from gpubatch_cli.starter import name_for
from gpubatch_cli.views.bars import transfer_bar

TRIES = 8
# A trial must not start on uploads or a schedule, nor write where the published workload does.
NOT_FOR_A_TRIAL = ("triggers", "output", "webhook")
# What `run` turns on by itself, and what is lost where the stack does not know it.
DEFAULTS_LOST = {"keep": "only what is written in $GPUBATCH_OUTPUT_DIR is kept", "cache": "nothing is cached"}


def marks_for(folder: Path) -> dict[str, Any]:
    return {"name": name_for(folder.resolve(), prefix=RUN_PREFIX), "description": RUN_DESCRIPTION}


def settings_in(path: Path) -> dict[str, Any]:
    """A workload file's fields, under the name for the folder that it ships. The published workload is untouched."""
    file = load_workload(path / "workload.yaml" if path.is_dir() else path)
    fields, code = file.workload.normal_form(), file.code()
    if left_out := [f"`{name}`" for name in NOT_FOR_A_TRIAL if fields.pop(name, None)]:
        say(f"Using {file.path}, without its {listed(left_out)}.")
    if code is None:
        return fields | marks_for(Path())
    return fields | marks_for(code.folder) | {"code": str(code.folder)}


def apply_and_start(client: Client, workload: dict[str, Any], start: Callable[[int], Job]) -> Job:
    """`start` must ask for the revision that it is given, since others may apply from a folder of the same name."""
    refused = None
    for _ in range(TRIES):
        revision = None
        try:
            with transfer_bar("Shipping the code") as progress:
                applied = client.apply(workload, progress=progress)
            job = start(revision := applied["revision"])
        except Conflict:
            if revision and revision == refused:
                raise  # nobody changed the workload, so the conflict is about something else
            refused = revision
            continue
        except InvalidRequest as refusal:
            fields = [one.field for one in refusal.errors]
            if not (fields and all(one in DEFAULTS_LOST and workload.get(one) is True for one in fields)):
                raise
            for field in fields:
                warn(f"This stack is of an earlier release, so {DEFAULTS_LOST[field]}.")
            workload = workload | dict.fromkeys(fields)
            continue
        for warning in applied["warnings"]:
            warn(warning)
        return job
    raise CommandError(
        f"Others keep changing the workload {workload['name']}, so nothing was started.", "Try again."
    )


def was_run_here(job: Job) -> bool:
    """Whether `gpubatch run` shipped the job's code from a folder of this one's name."""
    source = job.source
    return bool(source and source.ad_hoc and source.code_sha256) and job.workload == marks_for(Path())["name"]


def with_this_folder(client: Client, job: Job) -> dict[str, Any]:
    """The job's own command and settings. The current revision's would be those of whatever was run last."""
    assert job.revision
    return client.revision(job.workload, job.revision) | {"code": "."}


def folder_has_changed(client: Client, job: Job) -> bool:
    assert job.source
    include = with_this_folder(client, job).get("include")
    try:
        with packed(select_code(Path(), include=include)) as archive:
            return archive.sha256 != job.source.code_sha256
    except (Invalid, OSError):  # it could be shipped then, and can't be now
        return True
