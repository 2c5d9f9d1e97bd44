"""`cache`."""

from typing import Annotated

from typer import Argument

from gpubatch_cli.errors import UsageError
from gpubatch_cli.options import Json, Target
from gpubatch_cli.output import say, show_json


def cache(
    target: Target,
    action: Annotated[str, Argument(metavar="ACTION", help="The only action is clear.")],
    name: Annotated[str | None, Argument(metavar="WORKLOAD", help="The name of a workload.")] = None,
    as_json: Json = False,
) -> None:
    """Clear a workload's cache, so that its next job runs `setup` and downloads its models anew.

    Examples:
        gpubatch cache clear train
    """
    if action != "clear" or not name:
        raise UsageError(
            "`cache` takes clear, and a workload's name.", f"  gpubatch cache clear WORKLOAD{target.flags}"
        )
    target.client().clear_cache(name)
    say(f"Cleared the cache of {name}. Jobs that start from now on make a new one.")
    if as_json:
        show_json({"cleared": name})
