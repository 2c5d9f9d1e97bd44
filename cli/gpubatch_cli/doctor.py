"""`gpubatch doctor`: checks the account, or says why a job waits or failed. It only reads."""

import time
from typing import Annotated

from typer import Argument, Exit, Option

from gpubatch.aws.clients import Aws
from gpubatch.aws.cloudformation import Stacks
from gpubatch.aws.inspect import AwsInspector
from gpubatch.domain.base.causes import Cause, Diagnosis, ReadFailure
from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.job.advice import SHORTAGES
from gpubatch.services.diagnosis.checkup import CheckupRunner
from gpubatch.services.diagnosis.diagnose import Diagnostician
from gpubatch_cli.errors import ERROR, CommandError, UsageError
from gpubatch_cli.options import Json, Target
from gpubatch_cli.output import say, show, show_json, working
from gpubatch_cli.views.checkup import show_checkup
from gpubatch_cli.views.diagnosis import show_diagnosis

_WAITING_IN_BATCH = ("SUBMITTED", "PENDING", "RUNNABLE", "STARTING")
_POLICY = "The read-only policy that doctor needs is docs/doctor-policy.json in gpubatch's repository."


def doctor(
    target: Target,
    job_id: Annotated[str | None, Argument(metavar="[ID]", help="A gpubatch job to diagnose now.")] = None,
    batch_job: Annotated[
        str | None,
        Option("--batch-job", metavar="BATCH_ID", help="Any AWS Batch job, by id or ARN. Needs no stack."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the account and the stack, or say why a job is waiting or has failed.

    It changes nothing. With no job, it says for each GPU model whether one could start, and exits with 1
    if none could or the stack has a fault.

    Examples:
        gpubatch doctor
        gpubatch doctor 3f9a
        gpubatch doctor --batch-job 7c1f0a52-9d3e-4b6a-8f21-5e0c9b7d4a13 --region eu-west-1
    """
    if job_id is not None and batch_job is not None:
        raise UsageError("Give a gpubatch job's ID or --batch-job, not both.")
    if batch_job is not None:
        _any_batch_job(target, batch_job.strip(), as_json)
    elif job_id is not None:
        _own_job(target, job_id, as_json)
    else:
        _account(target, as_json)


def _inspector(aws: Aws) -> AwsInspector:
    return AwsInspector(aws, "default")


def _any_batch_job(target: Target, given: str, as_json: bool) -> None:
    batch_id = given.rpartition("/")[2] if given.startswith("arn:") else given
    if not batch_id:
        raise UsageError("--batch-job must be the id or the ARN of an AWS Batch job.")
    region = next(iter(given.split(":")[3:4]), None) if given.startswith("arn:") else None
    inspector = _inspector(Target(target.profile, target.region or region).aws())
    with working("Reading the account"):
        # Read here too, so that credentials that don't work are an error, not a check that was not made.
        try:
            found = inspector.jobs((batch_id,))
        except CallFailed as failure:
            if failure.code.startswith("AccessDenied") and "not authorized" in failure.message:
                raise CommandError(
                    f"Your AWS credentials do not allow {failure.action}.", _POLICY
                ) from failure
            raise
        job = found[0] if found else None
        stack = job.context.stack if job else None
        diagnosis = Diagnostician(inspector, time.time).job(batch_id, stack=stack)
    about = f"{job.state.name} ({batch_id}) is {job.state.status}, in {job.state.queue}." if job else batch_id
    _show_job(about, diagnosis, as_json)


def _own_job(target: Target, job_id: str, as_json: bool) -> None:
    client = target.client()
    with working("Reading the account"):
        job = client.job(job_id)
        diagnosis = job.diagnosis
        # For a job that is held or has ended, the stored diagnosis is better than what Batch can tell.
        if job.status in _WAITING_IN_BATCH and job.batch_job_id:
            stack = client.stack()["name"]
            fresh = Diagnostician(_inspector(client.api.aws), time.time).job(job.batch_job_id, stack=stack)
            incomplete = fresh and fresh.not_checked and (fresh.healthy or fresh.cause is Cause.UNKNOWN)
            if not (incomplete and diagnosis):  # the watchdog may read what this caller may not
                # Only the stack knows what the job allows, and has fitted its fix to that.
                if fresh and diagnosis and fresh.code == diagnosis.code and fresh.cause in SHORTAGES:
                    fresh = fresh.but(fix=diagnosis.fix)
                diagnosis = fresh
    _show_job(f"{job.id} ({job.workload}) is {job.status}.", diagnosis, as_json)


def _show_job(about: str, diagnosis: Diagnosis | None, as_json: bool) -> None:
    if as_json:
        show_json(diagnosis and diagnosis.model_dump(mode="json"))
    elif diagnosis:
        show(about, "\n")
        show_diagnosis(diagnosis)
    else:
        show(about, " There is nothing to diagnose.")
    _mention_policy(diagnosis.read_failures if diagnosis else [])


def _mention_policy(read_failures: list[ReadFailure]) -> None:
    if ReadFailure.DENIED in read_failures:
        say("\n", _POLICY)


def _account(target: Target, as_json: bool) -> None:
    aws = target.aws()
    with working("Checking the account"):
        deployed = Stacks(aws).find(target.stack_name)
        checkup = CheckupRunner(_inspector(aws), time.time, target.stack_name).examine(deployed)
    if as_json:
        show_json(checkup.model_dump(mode="json"))
    else:
        show_checkup(checkup)
    _mention_policy(checkup.read_failures)
    if not checkup.passed:
        raise Exit(ERROR)
