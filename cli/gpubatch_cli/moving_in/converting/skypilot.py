"""From a SkyPilot task."""

import re
from typing import Any

from gpubatch_cli.moving_in.converting.data import set_skypilot_inputs
from gpubatch_cli.moving_in.converting.draft import Draft, least_integer, least_size, usable_memory
from gpubatch_cli.moving_in.converting.section import Section
from gpubatch_cli.moving_in.converting.tasks import note_nodes, one_host_variables, set_scripts

_REGISTRY_LOGIN = "SKYPILOT_DOCKER_"


def convert(document: Any, draft: Draft) -> None:
    source = Section(document)
    draft.set_name(source.text("name"))
    if isinstance(source.peek("workdir"), str):  # the other form is a git repository to clone
        draft.set(code=source.text("workdir"))
    note_nodes(draft, "num_nodes", source.text("num_nodes"))
    _set_resources(source.section("resources"), draft)
    _set_variables(source, draft)

    variables = one_host_variables(
        draft,
        gpus="SKYPILOT_NUM_GPUS_PER_NODE SKYPILOT_SETUP_NUM_GPUS_PER_NODE",
        nodes="SKYPILOT_NUM_NODES",
        rank="SKYPILOT_NODE_RANK SKYPILOT_SETUP_NODE_RANK",
        address="SKYPILOT_NODE_IPS SKYPILOT_SETUP_NODE_IPS",
        job="SKYPILOT_TASK_ID",
    )
    setup, run = (draft.script(source.text(name), variables) for name in ("setup", "run"))
    links = set_skypilot_inputs(source, draft)
    set_scripts(draft, "\n".join([*links, *filter(None, [setup])]) or None, run)
    if "\n" in f"{setup}{run}":
        draft.note(
            "setup and run",
            "a line that fails ends the job, where SkyPilot went on; add `|| true` to allow it",
        )
    draft.note("timeout", "SkyPilot set no limit, and the default here is 24h")
    draft.note_unread(source)


def _set_variables(source: Section, draft: Draft) -> None:
    envs = source.pairs("envs")
    secrets = source.texts("secrets") if isinstance(source.peek("secrets"), list) else source.pairs("secrets")
    for name in (*envs, *secrets):
        if name.startswith(_REGISTRY_LOGIN):
            draft.note(f"{_REGISTRY_LOGIN}*", "left out; a private image needs `registry_secret`")
        elif name in secrets:
            draft.secret(re.split(r"[:.]", name)[-1], "it is a secret")
    plain = {name: value for name, value in envs.items() if name not in secrets}
    draft.set(env=draft.variables({k: v for k, v in plain.items() if not k.startswith(_REGISTRY_LOGIN)}))


def _set_resources(resources: Section, draft: Draft) -> None:
    choices = [resources, *resources.sections("any_of"), *resources.sections("ordered")]

    def first(name: str) -> str | None:
        given = list(dict.fromkeys(filter(None, [choice.text(name) for choice in choices])))
        if len(given) > 1:
            draft.note(f"resources.{name}", "of the alternatives, only the first is used")
        return next(iter(given), None)

    asked = [one.partition(":") for choice in choices for one in _accelerators(choice)]
    host = first("instance_type")
    draft.fields["gpu"] = 0
    if asked:
        counts = [count.strip() or "1" for _, _, count in asked]
        if len(set(counts)) > 1:
            draft.note("resources.accelerators", f"all models get the first one's count, {counts[0]}")
        names = [name.strip() for name, _, _ in asked]
        sizes = [name for name in names if re.fullmatch(r"\d+GB\+?", name, re.IGNORECASE)]
        models = [name for name in names if name not in sizes]
        draft.set_gpu("resources.accelerators", models, counts[0], least_size(next(iter(sizes), None)))
    elif host:
        draft.set_gpu_of_host("resources.instance_type", host)
    if cpus := first("cpus"):
        draft.set(vcpus=least_integer(cpus, "resources.cpus"))
    if not re.fullmatch(r"[\d.]+x", memory := first("memory") or ""):  # `4x` is for each vCPU
        draft.set(memory=usable_memory(least_size(memory), "resources.memory"))
    else:
        draft.note("resources.memory", "left out; write a size, such as 32GB")

    spot = {
        (choice.text("use_spot") or "").lower() in ("true", "yes")
        for choice in choices
        if choice.peek("use_spot")
    }
    draft.set(market="spot-first" if len(spot) > 1 else "spot" if True in spot else "on-demand")
    for choice in choices:
        if str(choice.peek("image_id")).startswith("docker:"):
            draft.set(image=str(choice.text("image_id")).removeprefix("docker:"))
    resources.skip("autostop")  # a host stops by itself when its job ends


def _accelerators(resources: Section) -> list[str]:
    """`L4:2`, `[L4:1, T4:1]`, the set `{L4:1, T4:1}`, or the mapping `{L4: 2}`."""
    if isinstance(resources.peek("accelerators"), dict):
        return [
            f"{name}:{count}" if count else name for name, count in resources.pairs("accelerators").items()
        ]
    return resources.texts("accelerators")
