"""The `gpubatch` command. Each subcommand is imported only when it runs, so that `--help` is quick."""

import io
import os
import sys
from difflib import get_close_matches
from importlib import import_module
from textwrap import dedent, indent
from typing import Any, NamedTuple

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption


class Entry(NamedTuple):
    function: str  # module:name, under gpubatch_cli
    summary: str
    wraps_a_command: bool = False  # whose own options must be left alone


SECTIONS: dict[str, dict[str, Entry]] = {
    "Try it, with no AWS account": {
        "demo": Entry("demo.command:demo", "Train a small network, and see every kind of trigger."),
        "local": Entry("commands.local:local", "Run the whole service on this machine."),
        "init": Entry("commands.init:init", "Write a workload.yaml for this folder."),
    },
    "Define workloads": {
        "validate": Entry("commands.workloads:validate", "Check a workload file, offline."),
        "apply": Entry("commands.workloads:apply", "Publish a workload, with its code and triggers."),
        "workloads": Entry("commands.workloads:workloads", "List the workloads, or show one."),
        "rollback": Entry("commands.revisions:rollback", "Go back to an earlier revision of a workload."),
        "secret": Entry("commands.secret:secret", "Set, list or delete the secrets that jobs get."),
        "cache": Entry("commands.cache:cache", "Clear a workload's cached packages and models."),
        "delete": Entry("commands.workloads:delete", "Remove a workload and its triggers."),
        "schema": Entry("commands.workloads:schema", "Print the JSON Schema of a workload file."),
    },
    "Start jobs": {
        "submit": Entry("commands.submit:submit", "Start a job, or a group of them."),
        "run": Entry("commands.run:run", "Run a command from this folder on a GPU.", wraps_a_command=True),
    },
    "Follow jobs": {
        "list": Entry("commands.jobs:list_jobs", "List jobs, newest first."),
        "status": Entry("commands.jobs:status", "Show a job, and why it waits or failed."),
        "watch": Entry("commands.follow:watch", "Follow a job or a group until it ends."),
        "logs": Entry("commands.follow:logs", "Print a job's output."),
        "metrics": Entry("commands.metrics:metrics", "Show a job's progress, GPU use and own metrics."),
        "download": Entry("commands.download:download", "Fetch a job's outputs."),
        "inputs": Entry("commands.batches:inputs", "List a batch's files, and what became of each."),
        "waiting": Entry("commands.batches:waiting", "List the uploads that are not yet in a batch."),
        "find": Entry("commands.batches:find", "Show which job a file went to."),
        "connect": Entry("commands.connect:connect", "Forward a port to a running job."),
        "exec": Entry("commands.exec:exec_in_job", "Open a shell in a running job."),
        "cancel": Entry("commands.cancel:cancel", "Stop jobs, a group, or all of a workload's."),
        "retry": Entry("commands.retry:retry", "Run a job again, from its checkpoint."),
    },
    "Manage the stack": {
        "deploy": Entry("deploy.commands:deploy", "Create or update the stack in your AWS account."),
        "verify": Entry("verify.command:verify", "Run a few small jobs, to check that the stack works."),
        "doctor": Entry("doctor:doctor", "Check the account, or diagnose any Batch job."),
        "gpus": Entry("commands.prices:gpus", "Show GPU prices, zones and quotas."),
        "cost": Entry("commands.prices:cost", "Show what jobs have cost."),
        "ui": Entry("ui.command:ui", "Open a web page of jobs, costs and GPUs."),
        "dead-letters": Entry(
            "commands.dead_letters:dead_letters", "List or replay events that could not be handled."
        ),
        "destroy": Entry("deploy.commands:destroy", "Remove the stack."),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}

HELP = "GPU jobs on AWS Batch, with a reason for every wait."
OPTIONS = [
    ("--install-completion", "Set up Tab completion for your shell."),
    ("--show-completion", "Print the completion script."),
    ("--version", "Print the version."),
    ("-h, --help", "Show this, or a command's options and examples."),
]
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
SHARED_OPTIONS = ("--profile", "--region", "--stack")


class Subcommand(TyperCommand):
    """Shows the docstring's `Examples:` last, line by line, where click would run the lines together."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.help, _, self.epilog = (self.help or "").partition("Examples:\n")

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(one.metavar) for one in self.params if isinstance(one, TyperArgument))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Without Typer's notes on types, ranges and defaults. The help texts say those in words."""
        arguments = [
            (str(one.metavar), one.help or "") for one in self.params if isinstance(one, TyperArgument)
        ]
        options = [
            (record[0], one.help or "")
            for one in self.get_params(ctx)
            if isinstance(one, TyperOption) and (record := one.get_help_record(ctx))
        ]
        for title, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        if self.epilog:
            formatter.write(f"\nExamples:\n{indent(dedent(self.epilog), '  ')}\n")


class Gpubatch(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing or cmd_name.startswith("-"):
                return None
            close = get_close_matches(cmd_name, COMMANDS, n=1)
            ctx.fail(f"There is no command {cmd_name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
        from gpubatch_cli.options import with_option_groups

        entry = COMMANDS[cmd_name]
        module, _, name = entry.function.partition(":")
        function = getattr(import_module(f"gpubatch_cli.{module}"), name)
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        settings = {"allow_interspersed_args": not entry.wraps_a_command}
        app.command(cmd_name, cls=Subcommand, context_settings=settings)(with_option_groups(function))
        return typer.main.get_command(app)

    def shell_complete(self, ctx: Any, incomplete: str) -> list[Any]:
        # Completing a command's name must not import them all.
        names = TyperGroup(commands=[TyperCommand(name, help=one.summary) for name, one in COMMANDS.items()])
        return names.shell_complete(typer.Context(names), incomplete)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), entry.summary) for name, entry in section.items()])
        with formatter.section("Options"):
            formatter.write_dl(OPTIONS)


def _command_first(args: list[str]) -> list[str]:
    """`gpubatch --profile work list` means `gpubatch list --profile work`, as with the AWS CLI."""
    at = 0
    while at < len(args) and args[at].partition("=")[0] in SHARED_OPTIONS:
        at += 1 if "=" in args[at] else 2
    return [args[at], *args[:at], *args[at + 1 :]] if at < len(args) else args


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal can show every character
    args = _command_first(sys.argv[1:]) or ["--help"]
    if args[0] == "--version":
        from importlib.metadata import version

        print(f"gpubatch {version('gpubatch')}")
        return
    group = Gpubatch(name="gpubatch", help=HELP, rich_markup_mode=None, context_settings=SETTINGS)
    # Only when it is wanted: building any option makes Typer import pydantic.
    if args[0].endswith("-completion") or "_GPUBATCH_COMPLETE" in os.environ:
        group.params.extend(typer.main.get_install_completion_arguments())
    try:
        group.main(args, "gpubatch")
    except Exception as error:
        from gpubatch_cli.errors import report

        sys.exit(report(error))
