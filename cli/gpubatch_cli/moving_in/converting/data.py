"""Another tool's data, as `mounts` and `inputs`."""

import posixpath
import re
import shlex
from typing import Any

from gpubatch_cli.moving_in.converting.draft import Draft
from gpubatch_cli.moving_in.converting.section import Section


def set_batch_mounts(task: Section, main: Section, draft: Draft) -> None:
    """`task` has the volumes, and `main` their mount points."""
    volumes = {volume.text("name"): _file_system(volume) for volume in task.sections("volumes")}
    mounts: dict[str, Any] = {}
    for point in main.sections("mountPoints"):
        path, mount = point.text("containerPath"), volumes.get(point.text("sourceVolume"))
        read_only = (point.text("readOnly") or "").lower() == "true"
        if not (path and mount):
            draft.note(point.path, "left out; only an EFS or S3 Files file system can be mounted")
        elif read_only and len(mount) == 1:
            mounts[path] = mount["file_system"]
        else:
            mounts[path] = mount | ({} if read_only else {"read_only": False})
    draft.set(mounts=mounts)
    if mounts:
        draft.note(
            "mounts", "each needs mount targets that the stack's hosts can reach; `gpubatch apply` checks"
        )


def _file_system(volume: Section) -> dict[str, Any] | None:
    volume.skip("host")  # Its mount point gets the note.
    efs, files = volume.section("efsVolumeConfiguration"), volume.section("s3filesVolumeConfiguration")
    access = efs.section("authorizationConfig")
    for section in (efs, files, access):
        section.skip("transitEncryption", "transitEncryptionPort", "iam")  # Both are always on here.
    root = efs.text("rootDirectory") or files.text("rootDirectory") or "/"
    access_point = access.text("accessPointId") or files.text("accessPointArn") or ""
    fields = {
        "file_system": efs.text("fileSystemId") or files.text("fileSystemArn"),
        "path": "" if root == "/" else posixpath.join("/", root),
        "access_point": access_point.rpartition("/")[2],
    }
    return {name: value for name, value in fields.items() if value} if fields["file_system"] else None


def set_skypilot_inputs(source: Section, draft: Draft) -> list[str]:
    """Returns the lines that link each input to where the task expects it."""
    mounts, links = source.peek("file_mounts"), []
    inputs: dict[str, str | None] = {}
    section = source.section("file_mounts")
    for path, given in (mounts or {}).items():
        origin = given.get("source") if isinstance(given, dict) else given
        section.skip(path)
        field = f"file_mounts.{path}"
        if (
            not isinstance(origin, str)
            or "$" in origin
            or ("://" in origin and not origin.startswith("s3://"))
        ):
            draft.note(field, "left out; name data in S3 in `inputs`, and what the job saves in `keep`")
            continue
        name = re.sub(r"\W+", "_", posixpath.basename(path.rstrip("/")), flags=re.ASCII).strip("_").lower()
        name = name if name[:1].isalpha() else f"data{name}"
        while name in inputs:
            name += "_2"
        inputs[name] = origin if origin.startswith("s3://") else None
        links.append(_link(name, path.rstrip("/")))
        if inputs[name]:
            allow = "its bucket must be in the stack's ReadOnlyBuckets or DataBuckets"
            draft.note(field, f"it is fetched, not mounted, so nothing written there is kept; {allow}")
        else:
            draft.note(field, f"give it to each job, with `submit --inputs {name}={origin}`")
    draft.set(inputs={name: uri for name, uri in inputs.items() if uri})
    return links


def _link(name: str, path: str) -> str:
    def quoted(text: str) -> str:
        return f"~/{shlex.quote(text[2:])}" if text.startswith("~/") else shlex.quote(text)

    parent = posixpath.dirname(path)
    make = "" if parent in ("", "/", ".", "~") else f"mkdir -p {quoted(parent)}\n"
    # With -T, a folder that is in the way is an error, and does not get the link inside it.
    return f'{make}ln -sfT "${{{{ inputs.{name} }}}}" {quoted(path)}'
