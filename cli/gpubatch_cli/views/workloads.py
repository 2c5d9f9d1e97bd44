"""Workloads, and what an apply changes. They come as the API gives them: in normal form."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from difflib import unified_diff
from itertools import islice, zip_longest
from typing import Any

from gpubatch.domain.workload.cron import next_times
from gpubatch.domain.workload.workload import READ_ONLY_FIELDS
from gpubatch.domain.workload.workload_rules import parse_workload
from gpubatch_cli.output import show, show_facts, show_table
from gpubatch_cli.starter import REQUIRED_FIELDS
from gpubatch_cli.views import words

Json = Mapping[str, Any]
_CHANGE_WIDTH = 200
_CHANGE_CONTEXT = 30
_WORDED = {
    *("name", "image", "code", "setup", "cache", "command", "inputs", "mounts", "keep", "checkpoint_dir"),
    *("resume_args", "gpu", "grow", "market", "timeout", "sidecars", "secrets", "webhook", "params", "env"),
    *("metrics", "triggers"),
}


def show_workload(workload: Json, *, code: str | None = None, bucket: str | None = None) -> None:
    """`code` describes the files, where they are at hand."""
    keep, cache = workload.get("keep"), workload.get("cache")
    facts = [
        ("Image", workload["image"]),
        ("Pinned to", workload.get("image_digest") or ""),
        ("Code", code or words.short_hash(workload.get("code", ""))),
        ("Setup", words.command(workload.get("setup", []))),
        (
            "Caches",
            ", ".join(["packages and models", *(cache if isinstance(cache, list) else [])]) if cache else "",
        ),
        ("Command", words.shortened(words.command(workload["command"]), 400)),
        *(("Input", f"{name} from {place}") for name, place in workload.get("inputs", {}).items()),
        *(("Mount", _mount(path, mount)) for path, mount in workload.get("mounts", {}).items()),
        ("Keeps", "all that the command writes" if keep is True else ", ".join(keep or [])),
        ("Checkpoint", workload.get("checkpoint_dir", "")),
        ("To resume", words.shortened(shlex.join(workload.get("resume_args", [])), 400)),
        ("GPU", gpu_text(workload["gpu"])),
        ("Grows to", ", ".join(f"{kind} {size}" for kind, size in workload.get("grow", {}).items())),
        ("Market", workload["market"]),
        ("Timeout", workload["timeout"]),
        *(
            ("Sidecar", f"{one['name']} ({one['image']}), GPU: {gpu_text(one['gpu'])}")
            for one in workload["sidecars"]
        ),
        *(("Secret", f"{name} from {reference}") for name, reference in workload["secrets"].items()),
        ("Webhook", _webhook(workload["webhook"]) if "webhook" in workload else ""),
        *(("Param", _param(name, param)) for name, param in workload["params"].items()),
        ("Variables", ", ".join(workload["env"])),
        *(("Metric", f"{name} from {pattern}") for name, pattern in workload.get("metrics", {}).items()),
        *_other_fields(workload),
        *_triggers(workload, bucket),
    ]
    show_facts(facts)


def _other_fields(workload: Json) -> Iterator[tuple[str, str]]:
    """Each field that has no wording of its own, unless it has its default."""
    defaults = parse_workload(REQUIRED_FIELDS).normal_form()
    for name, value in workload.items():
        if name not in _WORDED | READ_ONLY_FIELDS and value not in (None, defaults.get(name)):
            text = (
                ", ".join(map(words.value_text, value))
                if isinstance(value, list)
                else words.value_text(value)
            )
            yield name.replace("_", " ").capitalize(), words.shortened(text, 400) or "none"


def _webhook(webhook: Json) -> str:
    """Without its URL, which may hold a token."""
    return f"on {', '.join(webhook.get('on', ['every end']))}, signed with {webhook['secret']}"


def _mount(path: str, mount: Json) -> str:
    source = mount["file_system"].rpartition("/")[2] + mount.get("path", "")
    return f"{source} at {path}, {'read-only' if mount['read_only'] else 'writable'}"


def show_applied(before: Json | None, after: Json, bucket: str, *, dry_run: bool = False) -> None:
    """A new workload in full, or else what changed."""
    if before is None:
        show_workload(after, bucket=bucket)
        return
    show_changes(before, after)
    if after["triggers"] and after["triggers"] != before["triggers"]:
        show("Its triggers would be:" if dry_run else "Its triggers are now:")
        show_facts(_triggers(after, bucket))


def show_workloads(workloads: Sequence[Json]) -> None:
    rows = [
        [
            one["name"],
            str(one["revision"]),
            gpu_text(one["gpu"]),
            ", ".join(dict.fromkeys(kind for trigger in one["triggers"] for kind in trigger))
            or words.NOTHING,
            words.ago(datetime.fromisoformat(one["applied_at"])),
            one["image"],
        ]
        for one in workloads
    ]
    show_table(
        ["NAME", "REVISION", "GPU", "TRIGGERS", "APPLIED", "IMAGE"], rows, right=("REVISION", "APPLIED")
    )


def origin(revision: Json) -> str:
    """When a revision was made, by whom and from what."""
    when = datetime.fromisoformat(revision["applied_at"]).astimezone()
    parts = [f"applied {when:%Y-%m-%d %H:%M} by {revision['applied_by']}"]
    if revision.get("restored_from"):
        parts.append(f"as a rollback to {revision['restored_from']}")
    if revision.get("git_commit"):
        parts.append(f"from {words.commit(revision['git_commit'], dirty=revision['git_dirty'])}")
    return ", ".join(parts)


def show_history(revisions: Sequence[Json], limit: int) -> None:
    """Newest first, each with what it changed."""
    for revision, earlier in islice(zip_longest(revisions, revisions[1:]), limit):
        show((f"Revision {revision['revision']}", "bold"), f", {origin(revision)}")
        if earlier is None:
            show(("  The first.", "dim"))
        elif dict(flattened(earlier)) == dict(flattened(revision)):
            show(("  The same fields, applied again.", "dim"))
        else:
            show_changes(earlier, revision)


def show_changes(before: Json, after: Json) -> None:
    old, new = dict(flattened(before)), dict(flattened(after))
    for field in dict.fromkeys([*new, *old]):
        if old.get(field) == new.get(field):
            continue
        if "\n" in old.get(field, "") + new.get(field, ""):
            _show_changed_lines(field, old.get(field, ""), new.get(field, ""))
        elif field not in old:
            show((f"  + {field}: {new[field]}", "green"))
        elif field not in new:
            show((f"  - {field}: {old[field]}", "red"))
        else:
            was, now = _where_they_differ(old[field], new[field])
            show((f"  ~ {field}: {was} -> {now}", "yellow"))


def _show_changed_lines(field: str, was: str, now: str) -> None:
    show((f"  ~ {field}:", "yellow"))
    # The first two lines of a diff name its files.
    for line in islice(unified_diff(was.splitlines(), now.splitlines(), n=0), 2, None):
        if colour := {"+": "green", "-": "red"}.get(line[0]):
            show((f"      {line[0]} {line[1:]}", colour))


def _where_they_differ(was: str, now: str) -> Iterator[str]:
    """Long values are cut, but never so that the first difference is lost."""
    shared = next(at for at, pair in enumerate(zip_longest(was, now)) if pair[0] != pair[1])
    is_far = shared > _CHANGE_WIDTH - _CHANGE_CONTEXT
    for text in (was, now):
        yield words.shortened(f"...{text[shared - _CHANGE_CONTEXT :]}" if is_far else text, _CHANGE_WIDTH)


def gpu_text(gpu: Json) -> str:
    if not gpu["count"]:
        return "none"
    kind = " or ".join(gpu["models"]) or "any GPU"
    capability = gpu.get("compute_capability")
    least = " and ".join(filter(None, [gpu.get("memory"), capability and f"compute capability {capability}"]))
    return f"{gpu['count']} x {kind}" + (f" with {least}" if least else "")


def flattened(workload: Json) -> Iterator[tuple[str, str]]:
    """Flattens a workload to one entry for each field, variable, parameter and trigger."""
    for name, value in workload.items():
        if name in READ_ONLY_FIELDS - {"image_digest"} or value is None:
            continue
        if name in ("env", "secrets", "params"):
            yield from ((f"{name}.{key}", words.value_text(item)) for key, item in value.items())
        elif name == "triggers":
            for at, trigger in enumerate(value):
                yield from ((f"{name}.{at}.{kind}", _settings(one)) for kind, one in trigger.items())
        elif name == "sidecars":
            yield from ((f"{name}.{at}", _settings(one)) for at, one in enumerate(value))
        elif name in ("command", "setup"):
            yield name, words.command(value)
        else:
            yield name, gpu_text(value) if name == "gpu" else words.short_hash(words.value_text(value))


def _settings(fields: Json) -> str:
    return ", ".join(
        f"{name} {words.value_text(one)}" for name, one in fields.items() if one not in ("", [], {})
    )


def _param(name: str, param: Json) -> str:
    default = f"{words.value_text(param['default'])} by default" if "default" in param else "required"
    return f"{name} ({param['type']}, {words.shortened(default, 100)})"


def _triggers(workload: Json, own_bucket: str | None) -> list[tuple[str, str]]:
    return [fact for trigger in workload["triggers"] for fact in _trigger(trigger, own_bucket)]


def _trigger(trigger: Json, own_bucket: str | None) -> Iterator[tuple[str, str]]:
    if upload := trigger.get("upload"):
        bucket = upload.get("bucket") or own_bucket
        place = f"s3://{bucket}/" if bucket else ""
        endings = [f"/{upload['marker']}"] if upload.get("marker") else upload["suffix"] or [""]
        ending = endings[0] if len(endings) == 1 else "{" + ",".join(endings) + "}"
        keys = f"{place}{upload['prefix']}*{ending}"
        yield "Upload", keys + ("" if place else " in the stack's bucket")
        if upload.get("exclude"):
            yield "", f"  but not {', '.join(upload['exclude'])}"
        if batch := upload.get("batch"):
            yield (
                "",
                f"  a job for {batch['files']:,} files or {batch['size']}, or {batch['wait']} after the first",
            )
        return
    if after := trigger.get("after"):
        yield "After", f"each success of {after['workload']}"
        return
    schedule = trigger["schedule"]
    paused = "" if schedule["enabled"] else ", paused"
    yield "Schedule", f"{schedule['cron']} ({schedule['timezone']}{paused})"
    if schedule["cron"].lower().startswith("rate"):
        yield "", "  as soon as it is first applied, and if that were now:"
    times = next_times(schedule["cron"], schedule["timezone"], datetime.now(UTC), 3)
    yield from (("", f"  {when:%a %Y-%m-%d %H:%M %Z}") for when in times)
