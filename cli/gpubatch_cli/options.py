"""Options that many commands share."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from typer import Argument, Option

from gpubatch_cli.output import show_warnings_of, warn

if TYPE_CHECKING:
    from gpubatch.aws.clients import Aws
    from gpubatch.client.client import Client

Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Go ahead without asking.")]
JobId = Annotated[str, Argument(metavar="ID", help="A job's id, or its first four or more characters.")]
JobIdOrGroup = Annotated[str | None, Argument(metavar="[ID]", help="A job's id, or the start of it.")]
WorkloadName = Annotated[str, Argument(metavar="WORKLOAD", help="The name of a workload.")]
Group = Annotated[
    str | None, Option("--group", "-g", metavar="NAME", help="A whole group, in place of one job.")
]
PipelineId = Annotated[
    str | None, Option("--pipeline", metavar="ID", help="A whole pipeline, by the id of any of its jobs.")
]
Input = Annotated[
    str | None,
    Option("--input", "-i", metavar="PATH|URI", help="An s3:// URI, or a file or folder to upload."),
]
Inputs = Annotated[
    list[str] | None,
    Option(
        "--inputs", metavar="NAME=PATH|URI", help="A named input, in place of the workload's. Repeatable."
    ),
]
Label = Annotated[
    list[str] | None,
    Option("--label", metavar="K=V", help="A label to find the job by. Repeatable."),
]
Gpu = Annotated[
    str | None,
    Option(
        metavar="SPEC", help="A model (T4, A10G:4), a minimum memory (24GB), sm_80, a count, or 0 for none."
    ),
]
ResumeFrom = Annotated[
    str | None, Option(metavar="ID", help="Start from the checkpoint of this job, which has ended.")
]
Watch = Annotated[bool, Option("--watch", "-w", help="Follow it to its end; exit with 3 unless it succeeds.")]
Logs = Annotated[bool, Option("--logs", "-l", help="Follow it to its end, printing its output.")]
IdempotencyKey = Annotated[
    str | None, Option(metavar="KEY", help="The same command with the same key makes no second job.")
]


@dataclass(frozen=True)
class Resources:
    """What a job asks for, in place of its workload's settings."""

    gpu: Gpu = None
    vcpus: Annotated[int | None, Option(metavar="N", help="The number of vCPUs.")] = None
    memory: Annotated[str | None, Option(metavar="SIZE", help="The job's memory, such as 16GB.")] = None
    timeout: Annotated[
        str | None, Option(metavar="DURATION", help="The limit for each attempt, such as 2h.")
    ] = None
    market: Annotated[str | None, Option(metavar="KIND", help="spot-first, spot or on-demand.")] = None


@dataclass(frozen=True)
class Target:
    """The account and the stack that a command acts on."""

    profile: Annotated[str | None, Option(metavar="NAME", help="The AWS profile to use.")] = None
    region: Annotated[str | None, Option("--region", metavar="REGION", help="The AWS Region to use.")] = None
    stack: Annotated[
        str | None, Option(metavar="NAME", help="The stack; by default GPUBATCH_STACK, or gpubatch.")
    ] = None

    @property
    def stack_name(self) -> str:
        from gpubatch.client.settings import stack_name

        return stack_name(self.stack)

    @property
    def flags(self) -> str:
        """The options as given, for a next command that can be pasted. Empty, or starts with a space."""
        from shlex import quote

        return "".join(f" --{name} {quote(value)}" for name, value in vars(self).items() if value)

    def aws(self) -> "Aws":
        """The account, once it is known to have credentials and a Region."""
        from gpubatch.client.settings import open_account

        return open_account(self.region, self.profile)

    def client(self) -> "Client":
        from gpubatch.client.client import Client

        if self.stack and os.environ.get("GPUBATCH_API_URL"):
            warn("GPUBATCH_API_URL is set, so --stack is not used.")
        show_warnings_of("gpubatch.client")
        return Client(stack=self.stack, region=self.region, profile=self.profile)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer an option for each field of a parameter that is a dataclass, such as `target: Target`."""
    signature = inspect.signature(command, eval_str=True)
    groups: dict[str, Any] = {
        name: one.annotation for name, one in signature.parameters.items() if is_dataclass(one.annotation)
    }
    options = {name: get_type_hints(group, include_extras=True) for name, group in groups.items()}

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{option: given.pop(option) for option in options[name]})
        command(**given)

    parameters, keyword = [], inspect.Parameter.KEYWORD_ONLY
    for one in sorted(
        signature.parameters.values(), key=lambda one: one.annotation is Target
    ):  # Those go last.
        if one.name in groups:
            parameters += [
                inspect.Parameter(option, keyword, default=None, annotation=annotation)
                for option, annotation in options[one.name].items()
            ]
        else:
            parameters.append(one.replace(kind=keyword))
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run
