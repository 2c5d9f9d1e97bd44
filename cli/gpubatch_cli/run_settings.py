"""What `gpubatch run` works out for itself when no flag or file says: the image, the setup and what to keep."""

from pathlib import Path
from typing import Any

from gpubatch.client.progress import format_bytes
from gpubatch.domain.workload.keeping import KEEP_ALL_BYTES
from gpubatch.domain.workload.spec import WorkloadSpec
from gpubatch_cli.errors import UsageError
from gpubatch_cli.moving_in.environment import Environment, environment_for
from gpubatch_cli.output import say, warn

# Any other image is somebody's own, and was built with the project's packages in it.
STOCK_IMAGES = ("pytorch/", "python:", "tensorflow/", "nvcr.io/nvidia/")


def environment_of(command: list[str], image: str | None, setup: str | None, default: str) -> Environment:
    """The project's dependencies are installed, unless the user has said what to install, or has an image."""
    as_given = Environment(image or default)
    if setup is not None or (image and not image.startswith(STOCK_IMAGES)):
        return as_given
    try:
        found = environment_for(Path(), command, image, default)
    except UsageError as error:
        warn(f"Nothing will be installed. {error}")
        return as_given
    if found.setup:
        say(
            f"Installing from {found.source or 'the project'}. --setup replaces that, and --setup '' skips it."
        )
    for note in found.notes:
        say(note)
    return found


def with_default_keep(workload: dict[str, Any]) -> dict[str, Any]:
    return {"keep": True} | workload if workload.get("runner", True) else workload


def say_kept(workload: WorkloadSpec) -> None:
    if workload.keep is True:
        limit = format_bytes(KEEP_ALL_BYTES)
        say(
            f"What it writes in its working directory is downloaded at the end, up to {limit}. --keep chooses instead."
        )
