"""The requests that Batch is sent: a workload's job definition, and a job's submission."""

import json
import re
from typing import Any, NamedTuple

from gpubatch.domain.base.errors import FieldError
from gpubatch.domain.base.hashing import digest
from gpubatch.domain.job.attempts import attempts_to_allow
from gpubatch.domain.job.batch_job import NOT_STARTED
from gpubatch.domain.job.failed_starts import PULL
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.launch.cache import cache_variables
from gpubatch.domain.launch.manifest import STOP_SECONDS, Work
from gpubatch.domain.launch.volumes import mount_points, volumes
from gpubatch.domain.stack import Stack
from gpubatch.domain.workload.commands import command_pieces, variable_for
from gpubatch.domain.workload.registries import sidecar_registry_secret
from gpubatch.domain.workload.spec import MAIN_CONTAINER, SidecarSpec, WorkloadSpec

MAX_DEFINITION_BYTES = 24 * 1024
# ECS allows 8,192 characters of overrides, Batch's own included, and says so only after Batch has taken the job.
MAX_OVERRIDE_CHARACTERS = 7000
SHARED_MEMORY_MIB_PER_GPU = 8192  # a ceiling, not a reservation: only what /dev/shm holds is charged
# ECS's default. With the hosts' longer one, a sidecar that ignores SIGTERM would keep a GPU idle after the job.
SIDECAR_STOP_SECONDS = 30
DRIVER_CAPABILITIES = "NVIDIA_DRIVER_CAPABILITIES"


class Bootstrap(NamedTuple):
    """What starts the runner in the container."""

    command: list[str]
    variables: dict[str, str]


def job_definition(stack: Stack, workload: WorkloadSpec, image_digests: dict[str, str]) -> dict[str, Any]:
    """Holds only what a submission can't override. Its name ends in its hash, so an unchanged one is reused."""
    # Each submission says what it needs, but a definition must name something.
    main = _container(
        stack, workload, workload.image, image_digests, _resources(1, 1024, 0), shared_memory(workload)
    )
    main |= _registry_login(workload.registry_secret)
    role = workload.role or stack.job_role
    shared = {"executionRoleArn": stack.execution_role} | volumes(stack, workload)
    shared |= {"enableExecuteCommand": True} if stack.allow_connect else {}
    properties: dict[str, Any] = {"containerProperties": {**main, "jobRoleArn": role, **shared}}
    if workload.sidecars:
        starts_after = [
            {"containerName": sidecar.name, "condition": "START"} for sidecar in workload.sidecars
        ]
        main |= {"name": MAIN_CONTAINER, "essential": True, "dependsOn": starts_after}
        containers = [
            {**main, "stopTimeout": STOP_SECONDS},
            *(_sidecar(stack, workload, sidecar, image_digests) for sidecar in workload.sidecars),
        ]
        task = {"containers": containers, "taskRoleArn": role, **shared}
        properties = {"ecsProperties": {"taskProperties": [task]}}
    return {
        "jobDefinitionName": f"{stack.name}_{workload.name}_{digest(properties)}",
        "type": "container",
        "platformCapabilities": ["EC2"],
        **properties,
    }


def shared_memory(workload: WorkloadSpec) -> int:
    """A submission can't override it, so by default it is as large as the job may grow."""
    usual = workload.memory or SHARED_MEMORY_MIB_PER_GPU * max(1, workload.gpu.count)
    return workload.shared_memory or max(usual, (workload.grow and workload.grow.memory) or 0)


def pinned_image(image: str, digest: str) -> str:
    return re.sub(r"(:[^:/@]+)?(@.*)?$", "", image, count=1) + "@" + digest


def secret_arn(stack: Stack, reference: str) -> str:
    if reference.startswith("arn:"):
        return reference
    return f"arn:{stack.partition}:ssm:{stack.region}:{stack.account}:parameter{reference}"


def submit_job_request(
    stack: Stack, record: JobRecord, work: Work, bootstrap: Bootstrap, runner_sha256: str
) -> dict[str, Any]:
    placement = record.placed
    main: dict[str, Any]
    if work.workload.runner:
        variables = {
            **bootstrap.variables,
            **cache_variables(record),
            "GPUBATCH_RUNNER_URI": stack.runner(runner_sha256).uri,
            "GPUBATCH_MANIFESTS_URI": stack.manifests(record.id).uri,
        }
        main = {"command": bootstrap.command, "environment": _environment(stack, record.id, variables)}
    else:
        main = _bare_overrides(stack, work)
    gpus = placement.count - work.sidecar_gpus
    if DRIVER_CAPABILITIES not in (one["name"] for one in main["environment"]):
        main["environment"] += _pairs(_driver_variables(gpus, work.env))
    main["resourceRequirements"] = _resources(placement.vcpus, placement.memory_mib, gpus)
    overrides: dict[str, Any] = {"containerOverrides": main}
    if work.workload.sidecars:
        overrides = {
            "ecsPropertiesOverride": {"taskProperties": [{"containers": [{**main, "name": MAIN_CONTAINER}]}]}
        }
    tags = {
        "stack": stack.name,
        "workload": record.workload,
        "job": record.id,
        "owner": record.owner,
        "group": record.group,
    }
    return {
        "jobName": record.batch_name,
        "jobQueue": record.queues[-1],
        "jobDefinition": record.accepted.definition,
        **overrides,
        "timeout": {"attemptDurationSeconds": record.accepted.timeout_seconds},
        "retryStrategy": {
            "attempts": attempts_to_allow(record),
            "evaluateOnExit": [
                {"onStatusReason": "Host EC2*", "action": "RETRY"},
                # Both must match: a command that ran from a cached image keeps its pull's error as its reason.
                # Rules match only how a reason begins, so after any other failed start we relaunch it ourselves.
                {"onStatusReason": f"{NOT_STARTED}*", "onReason": f"{PULL}*", "action": "RETRY"},
                # When no rule matches, Batch retries. A plain failure has a status reason but no container reason.
                {"onStatusReason": "*", "action": "EXIT"},
                {"onReason": "*", "action": "EXIT"},
            ],
        },
        "tags": {f"gpubatch:{name}": _tag_value(value) for name, value in tags.items() if value},
        "propagateTags": True,
    }


def bare_command_errors(stack: Stack, work: Work) -> list[FieldError]:
    """With no runner there is no manifest, so Batch's own rules apply to the command and its values."""
    if work.workload.runner:
        return []
    overrides = _bare_overrides(stack, work)
    if any(not argument or "Ref::" in argument for argument in overrides["command"]):
        return [
            FieldError("command", "would have an empty argument or `Ref::`, which `runner: false` can't pass")
        ]
    if len(json.dumps(overrides)) > MAX_OVERRIDE_CHARACTERS:
        limit = f"{MAX_OVERRIDE_CHARACTERS:,} characters, all that `runner: false` can pass"
        return [FieldError("params", f"with the command and `env`, take more than {limit}; put them in S3")]
    return []


def _bare_overrides(stack: Stack, work: Work) -> dict[str, Any]:
    values = {**work.values, **({"input": work.input.uri} if work.input else {})}
    values |= {f"inputs.{name}": uri for name, uri in work.inputs.items()}
    variables = {
        **work.env,
        **{variable_for(name): value for name, value in values.items()},
        **({"GPUBATCH_INPUT_URI": work.input.uri} if work.input else {}),
        "GPUBATCH_OUTPUT_URI": work.output.uri,
    }
    command = ["".join(map(str, pieces)) for pieces in command_pieces(work.command, values)]
    return {"command": command, "environment": _environment(stack, work.job_id, variables)}


def _environment(stack: Stack, job_id: str, variables: dict[str, str]) -> list[dict[str, str]]:
    return _pairs({**_region_variables(stack), **variables, "GPUBATCH_JOB_ID": job_id})


def _region_variables(stack: Stack) -> dict[str, str]:
    """ECS on EC2 sets neither, and SDKs differ in which they read."""
    return {"AWS_REGION": stack.region, "AWS_DEFAULT_REGION": stack.region}


def _driver_variables(gpus: int, env: dict[str, str]) -> dict[str, str]:
    """Which of the driver's libraries are mounted. ECS asks this of any image that is not built on NVIDIA's.

    It is read before the container starts, so the manifest would be too late for the user's own value.
    """
    return {DRIVER_CAPABILITIES: env.get(DRIVER_CAPABILITIES, "compute,utility,video")} if gpus else {}


def _pairs(variables: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in variables.items()]


def _sidecar(
    stack: Stack, workload: WorkloadSpec, sidecar: SidecarSpec, image_digests: dict[str, str]
) -> dict[str, Any]:
    resources = _resources(sidecar.reserved_vcpus, sidecar.reserved_memory, sidecar.gpu.count)
    env = {**workload.env, **sidecar.env}
    return {
        **_container(stack, workload, sidecar.image, image_digests, resources, sidecar.reserved_memory),
        **_registry_login(sidecar_registry_secret(workload, sidecar)),
        **({"command": sidecar.command} if sidecar.command else {}),
        "name": sidecar.name,
        "essential": False,  # so the main container alone decides the outcome
        "stopTimeout": SIDECAR_STOP_SECONDS,
        "environment": _pairs(_region_variables(stack) | _driver_variables(sidecar.gpu.count, env) | env),
    }


def _container(
    stack: Stack,
    workload: WorkloadSpec,
    image: str,
    image_digests: dict[str, str],
    resources: list[dict[str, str]],
    shared_memory_mib: int,
) -> dict[str, Any]:
    if image in image_digests:
        image = pinned_image(image, image_digests[image])
    return {
        "image": image,
        "resourceRequirements": resources,
        "linuxParameters": {"initProcessEnabled": True, "sharedMemorySize": shared_memory_mib},
        "logConfiguration": {
            "logDriver": "awslogs",
            "options": {
                "awslogs-group": stack.job_log_group,
                "awslogs-region": stack.region,
                "awslogs-stream-prefix": workload.name,
            },
        },
        "secrets": [
            {"name": name, "valueFrom": secret_arn(stack, ref)} for name, ref in workload.secrets.items()
        ],
        **mount_points(workload),
    }


def _registry_login(secret: str | None) -> dict[str, Any]:
    return {"repositoryCredentials": {"credentialsParameter": secret}} if secret else {}


def _resources(vcpus: int, memory_mib: int, gpus: int) -> list[dict[str, str]]:
    amounts = {"VCPU": vcpus, "MEMORY": memory_mib, "GPU": gpus}
    return [{"type": kind, "value": str(amount)} for kind, amount in amounts.items() if amount]


def _tag_value(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9 +=._:/@-]", "_", text)[-256:]
