"""The workload that a conversion builds, with the list of what could not be carried over into it."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.base.units import format_size, parse_size
from gpubatch.domain.base.wording import listed
from gpubatch.domain.hardware.catalogue import (
    INSTANCE_TYPES,
    MODELS,
    canonical_model,
    nearest_model,
    usable_mib,
)
from gpubatch.domain.workload.secrets import is_secret_name, looks_secret
from gpubatch.domain.workload.workload import Workload
from gpubatch.domain.workload.workload_rules import parse_workload
from gpubatch_cli.moving_in.converting.section import Section
from gpubatch_cli.moving_in.secrets import without_secrets
from gpubatch_cli.starter import REQUIRED_FIELDS

_ADVICE = {
    "volumes files": "give a job its data with `inputs` or `mounts`, and name where it saves in `keep` and "
    "`checkpoint_dir`",
    "mountPoints": "every container gets the workload's `mounts`",
    "disk disk_size disk_tier ephemeralStorage": "the stack's DiskGiB sets every host's disk",
    "cloud infra region regions zone backends availability_zones fleets": "jobs run in the stack's Region",
    "ports": "reach a running job with `gpubatch connect ID PORT`",
    "python nvcc": "`image` decides that",
    "repositoryCredentials registry_auth": "put the login in a Secrets Manager secret named {stack}/..., and "
    "its ARN in `registry_secret`",
    "logConfiguration": "logs go to the stack's log group",
    "evaluateOnExit retry job_recovery": "`retries` covers a lost host or a failed start, and `grow` a lack of memory",
}


class Draft:
    def __init__(self, stack: str) -> None:
        self.fields: dict[str, Any] = {}
        self.notes: list[str] = []
        self._stack = stack

    def note(self, field: str, text: str) -> None:
        if (line := f"{field}: {text}.") not in self.notes:
            self.notes.append(line)

    def set(self, **fields: Any) -> None:
        self.fields |= {name: value for name, value in fields.items() if value not in (None, "", [], {})}

    def set_name(self, name: str | None) -> None:
        plain = unicodedata.normalize("NFKD", name or "").encode("ascii", "ignore").decode()
        self.set(name=re.sub(r"[^\w-]+", "-", plain).strip("-_")[:48])

    def secret(self, name: str, why: str) -> str:
        """Declares it, and says where its value goes."""
        self.fields.setdefault("secrets", {})[name] = f"/{self._stack}/{name}"
        self.note(name, f"{why}, so store its value with `gpubatch secret set {name}`")
        return name

    def is_own_secret(self, arn: str) -> bool:
        """Whether the stack may read it, as far as its name tells."""
        return arn.startswith("arn:") and f":secret:{self._stack}/" in arn

    def variables(self, given: Mapping[str, str | None]) -> dict[str, str]:
        """Those that are safe in `env`. None stands for a value that the tool took from the user's shell."""
        plain = {}
        for name, value in given.items():
            if looks_secret(name, value or "") or (value is None and is_secret_name(name)):
                self.secret(name, "it looks like a secret")
            elif value is None:
                self.note(name, "it has no value in the file; give it one in `env`")
            else:
                plain[name] = value
        return plain

    def scrubbed(self, text: str) -> str:
        """The text, with a variable in the place of each secret."""
        taken = self.fields.get("secrets", {}).keys() | self.fields.get("env", {}).keys()

        def variable(name: str) -> str:
            while name in taken:
                name += "_2"
            taken.add(name)
            return "${" + self.secret(name, "a command had what looks like a secret in it") + "}"

        return without_secrets(text, variable)

    def script(self, text: str | None, variables: Mapping[str, str]) -> str | None:
        """Another tool's shell script. `variables` are those that the tool set, with what stands for each here."""
        if not (text and text.strip()):
            return None
        used = dict.fromkeys(re.findall(r"\$\{?((?:SKYPILOT|SKY|DSTACK)_\w+)", text))
        first = [f"export {name}={variables[name]}" for name in used if name in variables]
        for name in used.keys() - variables.keys():
            self.note(name, "this variable is not set here")
        return "\n".join([*first, self.scrubbed(text.strip())])

    def set_gpu(
        self,
        field: str,
        names: Iterable[str],
        count: str | None,
        memory: str | None = None,
        compute_capability: str | None = None,
    ) -> None:
        models = list(dict.fromkeys(filter(None, (self._model(field, name) for name in names))))
        number = least_integer(count or "1", field)
        if "A100" in models and memory and _is_over(memory, MODELS["A100"].memory_gb):
            # Other tools have one name for both cards.
            models = list(dict.fromkeys("A100-80GB" if name == "A100" else name for name in models))
        for model in (MODELS[name] for name in models if MODELS[name].opt_in):
            self.note(field, f"{model.name} is off until you deploy with --parameter {model.switch}=true")
        if number and compute_capability:
            asked = {"count": number, "models": models, "memory": memory}
            given = {name: value for name, value in asked.items() if value}
            self.set(gpu=given | {"compute_capability": compute_capability})
        elif not number or not (models or memory):
            self.fields["gpu"] = number
        elif len(models) + bool(memory) == 1:
            self.set(gpu=f"{models[0] if models else memory}:{number}".removesuffix(":1"))
        else:
            self.set(gpu={"count": number, "models": models} | ({"memory": memory} if memory else {}))

    def set_gpu_of_host(self, field: str, name: str) -> None:
        if host := INSTANCE_TYPES.get(name):
            self.set_gpu(field, [host.gpu] if host.gpu else [], str(host.gpus))
        else:
            self.note(field, "this kind of host is not offered; choose with `gpu`, `vcpus` and `memory`")

    def note_unread(self, source: Section) -> None:
        for field in source.unread():
            last = field.rpartition(".")[2]
            advice = (f"left out; {text}" for names, text in _ADVICE.items() if last in names.split())
            self.note(
                field, next(advice, "left out; a workload has nothing like it").format(stack=self._stack)
            )

    def checked(self) -> dict[str, Any]:
        """The fields, in the manual's order. What a workload would refuse stays, with a note, for the user to fix."""
        try:
            parse_workload(REQUIRED_FIELDS | self.fields)
        except Invalid as invalid:
            for field, message in invalid.errors:
                self.note(field or "workload", f"needs your attention: it {message.rstrip('.?')}")
        if missing := [name for name in REQUIRED_FIELDS if name not in self.fields]:
            self.note(listed(missing), "the file has none, and a workload needs one; add it")
        order = ("name", "image", "code", "setup", *Workload.model_fields)
        return {name: self.fields[name] for name in order if name in self.fields}

    def _model(self, field: str, name: str) -> str | None:
        try:
            return canonical_model(name)
        except ValueError:
            near = nearest_model(name)
        instead = f"{near.name} is the nearest by memory and price" if near else "choose another in `gpu`"
        self.note(field, f"{name[:64]} is not offered; {instead}")
        return near.name if near else None


def _is_over(size: str, gb: int) -> bool:
    try:
        return parse_size(size) > gb * 1024
    except ValueError:
        return False  # The workload's own check names it.


def least_integer(text: str, field: str) -> int:
    """The least whole number that `4`, `4+`, `0.5` or `2..8` allows."""
    found = re.fullmatch(r"(\d{1,9})(?:\.(\d+))?(\+|\.\.\d*)?|\.\.\d+", text.strip())
    if not found:
        raise Invalid.at(field, "must be a number")
    return int(found[1] or 1) + bool((found[2] or "").strip("0"))


def least_size(text: str | None) -> str | None:
    """`32`, `32+` or `32GB..64GB` as a workload writes it. Both SkyPilot and dstack take a bare number for GB."""
    least = (text or "").partition("..")[0].strip().rstrip("+")
    return f"{least}GB" if re.fullmatch(r"[\d.]+", least) else least or None


def usable_memory(size: str | None, field: str) -> str | None:
    """Other tools ask for a host of this size. Asking for all of it here would take the next size up."""
    try:
        return format_size(usable_mib(parse_size(size))) if size else None
    except ValueError as error:
        raise Invalid.at(field, str(error)) from None
