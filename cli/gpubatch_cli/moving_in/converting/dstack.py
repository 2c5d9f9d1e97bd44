"""From a dstack task."""

import re
import shlex
from typing import Any

from gpubatch.domain.base.errors import Invalid
from gpubatch_cli.moving_in.converting.draft import Draft, least_integer, least_size, usable_memory
from gpubatch_cli.moving_in.converting.section import Section
from gpubatch_cli.moving_in.converting.tasks import note_nodes, one_host_variables, set_scripts

_MARKETS = {"spot": "spot", "auto": "spot-first", "on-demand": "on-demand"}
_VENDORS = ("nvidia", "amd", "google", "tpu", "intel", "tenstorrent", "tt")
_SECRET = re.compile(r"\$\{\{ *secrets\.(\w+) *\}\}")
_ARGUMENTS = re.compile(r" *\$\{\{ *run\.args *\}\}")


def convert(document: Any, draft: Draft) -> None:
    source = Section(document)
    if (kind := source.text("type")) != "task":
        raise Invalid.at("type", f"is {kind}, which runs until it is stopped; only a task is converted")
    draft.set_name(source.text("name"))
    draft.set(image=source.text("image"), market=_MARKETS.get(source.text("spot_policy") or "on-demand"))
    note_nodes(draft, "nodes", source.text("nodes"))
    _set_resources(source.section("resources"), draft)
    _set_variables(source, draft)
    _set_code(source, draft)
    _set_commands(source, draft)

    duration = source.text("max_duration") or "off"
    if duration.lower() in ("off", "false"):
        draft.note("timeout", "dstack set no limit, and the default here is 24h")
    elif found := re.fullmatch(r"(\d{1,9}) *(w?)", duration):  # a bare number is seconds
        draft.set(timeout=f"{int(found[1]) * 7}d" if found[2] else f"{found[1]}s")
    else:
        draft.set(timeout=duration)
    crons = source.section("schedule").texts("cron")
    draft.set(triggers=[{"schedule": {"cron": cron}} for cron in crons])
    source.skip("idle_duration", "creation_policy", "startup_order", "stop_criteria")
    draft.note_unread(source)


def _set_commands(source: Section, draft: Draft) -> None:
    commands = source.texts("commands")
    if any(map(_ARGUMENTS.search, commands)):
        draft.note("run.args", "left out; declare `params`, and write ${{ params.NAME }}")
    commands = [_ARGUMENTS.sub("", one).strip() for one in commands]
    commands = [
        _SECRET.sub(lambda found: f"${{{draft.secret(found[1], 'it is a secret')}}}", one) for one in commands
    ]
    if entrypoint := source.text("entrypoint"):  # the commands are then its arguments
        lines = [" ".join([entrypoint, *map(shlex.quote, commands)])]
    else:
        # dstack stops at any command that fails, but `bash -e` goes on after a failure before an `&&`.
        lines = [f"{one} || exit" if _is_and_list(one) else one for one in commands[:-1]] + commands[-1:]
    if source.peek("shell") in ("sh", "bash", "/bin/sh", "/bin/bash"):
        source.skip("shell")
    variables = one_host_variables(
        draft,
        gpus="DSTACK_GPUS_PER_NODE DSTACK_GPUS_NUM",
        nodes="DSTACK_NODES_NUM",
        rank="DSTACK_NODE_RANK",
        address="DSTACK_MASTER_NODE_IP DSTACK_NODES_IPS",
        job="DSTACK_RUN_NAME DSTACK_RUN_ID DSTACK_JOB_ID",
    )
    set_scripts(draft, None, draft.script("\n".join(lines), variables))


def _is_and_list(command: str) -> bool:
    return "&&" in command and not re.search(r"[\n#]|[&;]$", command)


def _set_variables(source: Section, draft: Draft) -> None:
    """A mapping, or a list of `NAME=value` and of bare names whose values come from the user's shell."""
    if isinstance(source.peek("env"), list):
        parts = (one.partition("=") for one in source.texts("env"))
        given = {name: value if equals else None for name, equals, value in parts}
    else:
        given = source.pairs("env")
    stored = [
        draft.secret(name, "it is a secret") for name, value in given.items() if _SECRET.search(value or "")
    ]
    draft.set(env=draft.variables({name: value for name, value in given.items() if name not in stored}))


def _set_code(source: Section, draft: Draft) -> None:
    """A local repository, written `.`, `.:/path` or with `local_path`."""
    repos = source.peek("repos")
    if isinstance(repos, list) and len(repos) == 1:
        local = repos[0].get("local_path") if isinstance(repos[0], dict) else repos[0]
        if isinstance(local, str) and "://" not in local and "@" not in local:
            source.skip("repos")
            draft.set(code=local.partition(":")[0])
            draft.note("repos", "the command starts in that folder, wherever dstack put it")
    elif source.peek("files"):
        draft.set(code=".")
        draft.note("code", "the whole folder is shipped, and the command starts in it")


def _set_resources(resources: Section, draft: Draft) -> None:
    if isinstance(resources.peek("gpu"), dict):
        gpu = resources.section("gpu")
        vendors, names = gpu.texts("vendor"), [part for one in gpu.texts("name") for part in one.split(",")]
        count, memory = _least(gpu, "count"), _least(gpu, "memory")
        capability = gpu.text("compute_capability")
    else:
        # Its parts come in any order, as in `nvidia:A100,H100:40GB..:2`.
        parts = (resources.text("gpu") or "0").replace(" ", "").split(":")
        vendors = [part for part in parts if part.lower() in _VENDORS]
        words = [part for part in parts if part[:1].isalpha() and part not in vendors]
        names = [name for word in words for name in word.split(",")]
        numbers = [part for part in parts if not part[:1].isalpha()]
        memory = next((part for part in numbers if re.search("[a-zA-Z]", part)), None)
        count = next((part for part in numbers if part != memory), None)
        capability = None
    if any(vendor.lower() != "nvidia" for vendor in vendors):
        draft.note("resources.gpu", "only NVIDIA's GPUs are offered")
    draft.set_gpu("resources.gpu", names, count, least_size(memory), capability)

    cpu = (
        _least(resources.section("cpu"), "count")
        if _has(resources, "cpu", "count")
        else _least(resources, "cpu")
    )
    if counted := re.search(r"(?<![a-z\d])[\d.]+", cpu or ""):  # it may name an architecture too, as `x86:8`
        draft.set(vcpus=least_integer(counted[0], "resources.cpu"))
    if "arm" in (cpu or ""):
        draft.note("resources.cpu", "hosts are x86-64")
    draft.set(
        memory=usable_memory(least_size(_least(resources, "memory")), "resources.memory"),
        shared_memory=least_size(resources.text("shm_size")),
    )


def _has(section: Section, name: str, inner: str) -> bool:
    return isinstance(value := section.peek(name), dict) and inner in value


def _least(section: Section, name: str) -> str | None:
    """A range is written `2..8`, or as a mapping with `min` and `max`."""
    if not isinstance(section.peek(name), dict):
        return section.text(name)
    bounds = section.section(name)
    bounds.skip("max")
    return bounds.text("min")
