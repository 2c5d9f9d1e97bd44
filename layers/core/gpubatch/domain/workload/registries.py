"""Which registry an image is in, and which secret logs in to it."""

import re
from collections.abc import Iterator

from gpubatch.domain.base.errors import FieldError
from gpubatch.domain.base.validation import dotted
from gpubatch.domain.workload.spec import SidecarSpec, WorkloadSpec

_DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")


def registry_of(image: str) -> str:
    """By Docker's rule, the first part of a name is a host only if it looks like one."""
    first, slash, _ = image.lower().partition("/")
    is_host = slash and ("." in first or ":" in first or first == "localhost")
    return first if is_host and first not in _DOCKER_HUB else _DOCKER_HUB[0]


def is_in_ecr(image: str) -> bool:
    return re.match(r"\d{12}\.dkr[.-]ecr", image) is not None


def sidecar_registry_secret(workload: WorkloadSpec, sidecar: SidecarSpec) -> str | None:
    """Docker sends a login to whichever registry it pulls from, so another registry must not get the workload's."""
    same = registry_of(sidecar.image) == registry_of(workload.image)
    return sidecar.registry_secret or (workload.registry_secret if same else None)


def registry_secrets(workload: WorkloadSpec) -> Iterator[tuple[str, str, str]]:
    """Each that the workload names: its field, the image that it is for, and its ARN."""
    if workload.registry_secret:
        yield "registry_secret", workload.image, workload.registry_secret
    for position, sidecar in enumerate(workload.sidecars):
        if sidecar.registry_secret:
            yield dotted("sidecars", position, "registry_secret"), sidecar.image, sidecar.registry_secret


def registry_errors(workload: WorkloadSpec) -> Iterator[FieldError]:
    for field, image, _ in registry_secrets(workload):
        if is_in_ecr(image):
            yield FieldError(field, "is not for an image in ECR, which the stack's role pulls; leave it out")
