"""From a Batch job definition: as it is registered, or as `describe-job-definitions` prints it."""

from typing import Any

from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.base.units import format_duration, format_size
from gpubatch.domain.base.wording import listed
from gpubatch.domain.workload.placeholder_rules import BATCH_REFERENCE
from gpubatch.domain.workload.secrets import is_secret_name, looks_secret
from gpubatch_cli.moving_in.converting.data import set_batch_mounts
from gpubatch_cli.moving_in.converting.draft import Draft, least_integer
from gpubatch_cli.moving_in.converting.section import Section

# What Batch adds to its answer, and what the stack provides for every job.
_DESCRIBED = ("jobDefinitionArn", "revision", "status", "type", "containerOrchestrationType", "propagateTags")
_PROVIDED = ("executionRoleArn", "networkConfiguration", "fargatePlatformConfiguration", "platformVersion")


def convert(document: Any, draft: Draft) -> None:
    source = Section(_one_definition(document))
    source.skip(*_DESCRIBED, "platformCapabilities")
    draft.set_name(source.text("jobDefinitionName"))
    main, others = _containers(source, draft)
    fields = _container(main, draft)
    draft.set(**fields)
    if "command" not in fields:
        draft.note(
            "command", "write the image's own; to let each request replace it, set `allow_overrides: true`"
        )
    if shared := main.section("linuxParameters").text("sharedMemorySize"):
        draft.set(shared_memory=format_size(least_integer(shared, "sharedMemorySize")))
    draft.set(sidecars=[{"name": one.text("name") or "sidecar", **_container(one, draft)} for one in others])
    _set_params(source.pairs("parameters"), draft)

    if seconds := source.section("timeout").text("attemptDurationSeconds"):
        draft.set(timeout=format_duration(least_integer(seconds, "timeout.attemptDurationSeconds")))
    else:
        draft.note("timeout", "Batch set no limit, and the default here is 24h")
    attempts = source.section("retryStrategy").text("attempts")
    if attempts and (retries := least_integer(attempts, "retryStrategy.attempts") - 1):
        draft.set(retries=retries)
        draft.note("retryStrategy", "a lost host or a failed pull is retried, but never a failed command")
    if role := draft.fields.get("role"):
        draft.note("role", f"add {role} to the stack's JobRoles, or remove it to use the stack's own")
    draft.set(runner=False)
    draft.note(
        "runner",
        "it is false, so the image runs as it did on Batch. For `code`, outputs and checkpoints, remove it; "
        "the image then needs Python, and `command` must start with the program",
    )
    draft.note(
        "market", "a definition doesn't say, and the default is spot-first; on-demand is never interrupted"
    )
    draft.note_unread(source)


def _one_definition(document: Any) -> Any:
    """Of several revisions, the latest that is active."""
    listing = document.get("jobDefinitions", [document]) if isinstance(document, dict) else document
    sections = Section({"jobDefinitions": listing}).sections("jobDefinitions")
    names = {one.text("jobDefinitionName") or "" for one in sections}
    if len(names) != 1:
        held = f"holds {listed(sorted(names))}" if names else "is empty"
        raise Invalid.at("jobDefinitions", f"{held}; describe one, with --job-definition-name")
    order = [
        (one.text("status") != "INACTIVE", least_integer(one.text("revision") or "0", "revision"))
        for one in sections
    ]
    return listing[order.index(max(order))]


def _containers(source: Section, draft: Draft) -> tuple[Section, list[Section]]:
    """The one that decides the outcome, and the rest."""
    if source.peek("nodeProperties"):
        nodes = source.section("nodeProperties")
        nodes.skip("numNodes", "mainNode")
        draft.note("nodeProperties", "a job has one host, so only the first range of nodes is converted")
        source = next(iter(nodes.sections("nodeRangeProperties")), nodes)
        source.skip("targetNodes")
    for name in ("containerProperties", "container"):
        if source.peek(name):
            main = source.section(name)
            draft.set(role=main.text("jobRoleArn"))
            set_batch_mounts(main, main, draft)
            return main, []
    for task in source.section("ecsProperties").sections("taskProperties"):
        task.skip(*_PROVIDED)
        draft.set(role=task.text("taskRoleArn"))
        if containers := task.sections("containers"):
            essential = [one for one in containers if (one.text("essential") or "").lower() != "false"]
            # A container that waits for others is their client, and its end is the job's.
            main = max(essential or containers, key=lambda one: bool(one.peek("dependsOn")))
            if len(essential) > 1:
                draft.note(main.path, "it alone decides the outcome; the other containers are sidecars")
            main.skip("name")
            set_batch_mounts(task, main, draft)
            return main, [one for one in containers if one is not main]
    raise Invalid.at(
        "", "has no `containerProperties` or `ecsProperties`; a definition for EKS is not converted"
    )


def _container(source: Section, draft: Draft) -> dict[str, Any]:
    source.skip(*_PROVIDED)
    asked = {one.text("type"): one.text("value") for one in source.sections("resourceRequirements")}
    # `resourceRequirements` overrides these older fields.
    vcpus, memory = source.text("vcpus"), source.text("memory")
    vcpus, memory = asked.get("VCPU") or vcpus, asked.get("MEMORY") or memory
    for secret in source.sections("secrets"):
        secret.skip("valueFrom")
        draft.secret(secret.text("name") or "", "a job may read only the stack's own secrets")
    variables = {one.text("name") or "": one.text("value") or "" for one in source.sections("environment")}
    fields = {
        "image": source.text("image"),
        "registry_secret": _registry_secret(source, draft),
        "env": draft.variables(variables),
        "command": _command(source.texts("command"), draft),
        "gpu": least_integer(asked.get("GPU") or "0", f"{source.path}.resourceRequirements"),
        "vcpus": vcpus and least_integer(vcpus, f"{source.path}.vcpus"),
        "memory": memory and format_size(least_integer(memory, f"{source.path}.memory")),
    }
    return {name: value for name, value in fields.items() if value or name == "gpu"}


def _registry_secret(source: Section, draft: Draft) -> str | None:
    login = source.peek("repositoryCredentials")
    arn = login.get("credentialsParameter") if isinstance(login, dict) else None
    if not (isinstance(arn, str) and draft.is_own_secret(arn)):
        return None
    source.skip("repositoryCredentials")
    return arn


def _command(words: list[str], draft: Draft) -> list[str]:
    command = []
    for before, word in zip(["", *words], words, strict=False):
        if not BATCH_REFERENCE.fullmatch(word):
            # A secret may be the argument after its option.
            option = f"{before}=" if before.startswith("--") and is_secret_name(before) else ""
            word, original = draft.scrubbed(option + word).removeprefix(option), word
            if word != original:
                draft.note(
                    "command", "only a shell fills in a variable; have the program read the secret itself"
                )
        command.append(word)
    return command


def _set_params(defaults: dict[str, str | None], draft: Draft) -> None:
    """Batch fills in an argument that is `Ref::NAME` and nothing more. All its parameters are text."""
    params: dict[str, Any] = {}
    command = draft.fields.get("command", [])
    used = {
        place: found[1] for place, word in enumerate(command) if (found := BATCH_REFERENCE.fullmatch(word))
    }
    for name in dict.fromkeys([*defaults, *used.values()]):
        default = defaults.get(name)
        if default and looks_secret(name, default):
            draft.note(f"parameters.{name}", "its default looks like a secret and is left out; use `secrets`")
            default = None
        params[name.replace("-", "_")] = {"type": "string"} | (
            {} if default is None else {"default": default}
        )
    for place, name in used.items():
        command[place] = f"${{{{ params.{name.replace('-', '_')} }}}}"
    draft.set(params=params)
