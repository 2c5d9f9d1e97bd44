"""`gpubatch verify`."""

import json
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Exit, Option

from gpubatch.aws.cloudformation import Stacks
from gpubatch.client.client import Client
from gpubatch.client.job import read_as
from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.hardware.catalogue import MODELS, canonical_model
from gpubatch.domain.placement.gpu_listing import GpuListing, GpuOffer
from gpubatch.domain.stack import StackFacts
from gpubatch_cli.consent import require_consent
from gpubatch_cli.errors import ERROR, INTERRUPTED, UsageError
from gpubatch_cli.options import Json, Target, Yes
from gpubatch_cli.output import hint, say, show_json, warn, working
from gpubatch_cli.verify import probe
from gpubatch_cli.verify.checks import CHECKS, make_checks
from gpubatch_cli.verify.cleanup import Cleanup, earlier_runs
from gpubatch_cli.verify.report import build_report, passed
from gpubatch_cli.verify.trial import Trial
from gpubatch_cli.verify.view import show_outcomes, show_plan, showing_progress


def verify(
    target: Target,
    gpu: Annotated[
        str | None, Option(metavar="MODEL", help="Also check one On-Demand host with this GPU, such as T4.")
    ] = None,
    report: Annotated[
        Path, Option(metavar="FILE", help="For the report; by default gpubatch-verify.json.")
    ] = Path("gpubatch-verify.json"),
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Run a few small jobs, to check that the stack works in this account.

    It says what they will cost, and asks. It checks the triggers, logs, outputs, a checkpoint, a cancel, an
    alert and what gpubatch assumes about AWS, and then removes what it made. It exits with 1 if a check
    fails. The report names no account and holds no secret, so it can be attached to a bug report.

    Examples:
        gpubatch verify
        gpubatch verify --gpu T4 --yes
    """
    try:
        model = None if gpu is None else canonical_model(gpu)
    except ValueError:
        raise UsageError("--gpu must be one GPU model.", f"Choose from {', '.join(MODELS)}.") from None
    if report.is_dir() or not report.parent.is_dir():
        raise UsageError(f"--report must name a file in a folder that exists, and {report} does not.")
    with opened(target.client(), model) as trial:
        _ask_and_clear(trial, yes=yes, report=report)
        trial.begin()
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # A CI job that is stopped cleans up too.
        try:
            with showing_progress(trial, len(CHECKS)) as progress:
                outcomes = make_checks(trial, progress=progress)
            if not as_json:
                show_outcomes(trial, outcomes)
        finally:
            left = _clean_up(trial, target)
    content = build_report(trial, outcomes, left)
    report.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    if as_json:
        show_json(content)
    say(f"The report is in {report}. It names no account and holds no secret.")
    if not passed(trial, outcomes):
        raise Exit(INTERRUPTED if trial.interrupted else ERROR)


@contextmanager
def opened(client: Client, gpu: str | None = None) -> Iterator[Trial]:
    stack = read_as(StackFacts, client.stack())
    with TemporaryDirectory() as code:
        Path(code, "probe.py").write_bytes(files(__package__).joinpath("probe.py").read_bytes())
        yield Trial(client, stack, _parameters(client, stack), gpu, Path(code))


def _parameters(client: Client, stack: StackFacts) -> dict[str, str]:
    try:
        deployed = Stacks(client.api.aws).find(stack.name)
    except CallFailed:  # With GPUBATCH_API_URL, a caller needs no right to read the stack.
        return {}
    return deployed.parameters if deployed else {}


def _ask_and_clear(trial: Trial, *, yes: bool, report: Path) -> None:
    with working("Reading the stack"):
        # The dry run shows that the caller may publish, and who the caller is.
        caller = trial.client.apply(trial.workload("", probe.echo), dry_run=True)["applied_by"]
        earlier = earlier_runs(trial.client, caller)
        offer = _offer(trial.client, trial.gpu) if trial.gpu else None
    show_plan(trial, offer, earlier)
    require_consent("Go ahead?", yes=yes)
    report.open("a").close()  # If it can't be written, say so before anything is paid for.
    for run in earlier:
        cleanup = Cleanup(trial.client, trial.stack, run)
        with working(f"Removing {run}"):
            cleanup.remove_all()
        for line in cleanup.left:
            warn(f"Left of {run}: {line}")


def _offer(client: Client, model: str) -> GpuOffer:
    offers = {one.model: one for one in read_as(GpuListing, client.gpus()).gpus}
    if model not in offers:
        raise UsageError(f"This stack does not know the {model}.", f"Choose from {', '.join(offers)}.")
    return offers[model]


def _clean_up(trial: Trial, target: Target) -> list[str]:
    say("Cleaning up. A job that is running takes up to a minute to stop.")
    cleanup = Cleanup(trial.client, trial.stack, trial.name)
    try:
        cleanup.remove_all([job.id for job in trial.jobs.values()], trial.made)
    except KeyboardInterrupt:
        trial.interrupted = cleanup.unfinished = True
        cleanup.left.append("Whatever the clean-up had not reached when it was interrupted.")
    for line in cleanup.left:
        say(f"Left behind: {line}")
    if cleanup.unfinished:
        hint("The next run finishes the clean-up", f"gpubatch verify{target.flags}")
    return cleanup.left
