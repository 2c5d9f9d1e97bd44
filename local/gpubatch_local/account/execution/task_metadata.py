"""ECS's task metadata, version 4, as in the agent's handlers/v2/response.go: only the image's id and the states."""

from collections.abc import Mapping

from gpubatch_local.account.execution import sandbox
from gpubatch_local.wire.server import Response, json_response

VARIABLE = "ECS_CONTAINER_METADATA_URI_V4"
PATH = "/v4/container"


def container_response() -> Response:
    return json_response(200, {"ImageID": sandbox.image_id()})


def task_response(running: list[str], stopped: Mapping[str, int | None]) -> Response:
    """A container that could not be pulled or created is STOPPED, with no exit code."""
    containers: list[dict[str, object]] = [{"Name": name, "KnownStatus": "RUNNING"} for name in running]
    containers += [
        {"Name": name, "KnownStatus": "STOPPED", **({} if code is None else {"ExitCode": code})}
        for name, code in stopped.items()
    ]
    document = {"KnownStatus": "RUNNING", "Containers": [{**one, "Type": "NORMAL"} for one in containers]}
    return json_response(200, document)
