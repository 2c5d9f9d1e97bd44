"""`rollback`, and a workload's history."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpubatch.client.errors import NotFound
from gpubatch_cli.errors import CommandError
from gpubatch_cli.options import Json, Target, WorkloadName
from gpubatch_cli.output import hint, say, show, show_json, warn
from gpubatch_cli.views.workloads import show_applied, show_history

if TYPE_CHECKING:
    from gpubatch.client.client import Client


def current_revision(client: "Client", name: str) -> dict[str, Any] | None:
    try:
        return client.workload(name)
    except NotFound:
        return None


def print_history(client: "Client", name: str, limit: int, *, as_json: bool) -> None:
    revisions = list(islice(client.revisions(name), limit + 1))  # one more, to show what the last one changed
    if as_json:
        show_json({"revisions": revisions[:limit]})
        return
    show_history(revisions, limit)
    if len(revisions) > limit:
        say((f"These are the latest {limit}; --limit shows more.", "dim"))


def rollback(
    target: Target,
    name: WorkloadName,
    to: Annotated[
        int | None, Option(min=1, metavar="N", help="The revision; by default the one before the current.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Apply an earlier revision again, with its code, triggers and pinned images, as a new revision.

    Jobs that have been submitted keep their revision. It also brings back a workload that was deleted.

    Examples:
        gpubatch rollback train
        gpubatch rollback train --to 7
    """
    client = target.client()
    before = current_revision(client, name)
    to = to or _previous(client, name, before)
    after = client.rollback(name, to)
    if as_json:
        show_json(after)
    elif not after["changed"]:
        show((name, "bold"), f" is unchanged: revision {after['revision']} is the same as revision {to}.")
    else:
        show("Rolled ", (name, "bold"), f" back to revision {to}, as revision {after['revision']}:")
        show_applied(before, after, client.bucket)
    for warning in after["warnings"]:
        warn(warning)
    if after["changed"]:
        if not after["image_digest"] and "@" not in after["image"]:
            say(f"Only images in ECR are pinned: jobs get whatever {after['image']} names now.")
        say("Your files are as they were, so the next apply of them undoes this.")
        hint("Its history", f"gpubatch workloads {name} --history{target.flags}")


def _previous(client: "Client", name: str, current: dict[str, Any] | None) -> int:
    """For a deleted workload, its last revision."""
    for revision in client.revisions(name):
        if current is None or revision["revision"] < current["revision"]:
            return int(revision["revision"])
    raise CommandError(f"{name} has only one revision, so there is nothing to go back to.")
