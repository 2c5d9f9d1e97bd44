"""The failures of a container's start that another attempt may get past, and after which no command can have run.

The ECS agent gives up on a container that Docker may have started all the same: when `start` times out or loses its
connection, and when the inspection that follows it fails. Those are left out, so that no command runs twice.
"""

import re

PULL = "CannotPull"  # ECS has such an error for the manifest, the layers, ECR and the login

_TRANSIENT = r"Throttling|Rate exceeded|RequestError|i/o timeout|ServiceUnavailable|InternalServ"
_HOST_FAULT = (
    r"no space left on device|Thin Pool has|Cannot connect to the Docker daemon"
    r"|nvidia-container-cli: (?:initialization|device|detection|mount error: write) error"
    r"|unresolvable CDI devices|could not select device driver"
)
# How a container's reason begins, under the status reason "Task failed to start".
_OF_A_CONTAINER = (
    rf"{PULL}|CannotGetDockerclientError"
    r"|DockerTimeoutError: Could not transition to (?:MANIFEST_PULLED|pullBegin|pulled|created)\b"
    rf"|CannotCreateContainerError: .*(?:{_HOST_FAULT})"
    rf"|CannotStartContainerError: Error response from daemon: failed to initialize logging driver: .*(?:{_TRANSIENT})"
    rf"|CannotStartContainerError: .*(?:{_HOST_FAULT})"
)
# The task's own reason, from a step that comes before any container: its cgroup, its secrets, the login to a registry.
_OF_A_TASK = (
    rf"(?:{PULL}|ResourceInitializationError|Fetching secret data|Asm fetching secret|Secret )"
    rf".*(?:{_TRANSIENT})|CgroupError"
)


def container_may_start_next_time(reason: str) -> bool:
    return re.match(_OF_A_CONTAINER, reason, re.DOTALL) is not None


def task_may_start_next_time(status_reason: str) -> bool:
    return re.match(_OF_A_TASK, status_reason, re.DOTALL) is not None
