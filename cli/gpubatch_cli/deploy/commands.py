"""`gpubatch deploy` and `gpubatch destroy`."""

import os
import re
import shlex
import time
from typing import Annotated

from typer import Option

from gpubatch.aws.account import AwsAccount
from gpubatch.aws.clients import Aws
from gpubatch.aws.cloudformation import Stack, Stacks
from gpubatch.client.client import Client
from gpubatch.domain.base.causes import Finding
from gpubatch.domain.base.errors import GpubatchError
from gpubatch.domain.base.wording import gpubatch
from gpubatch.domain.diagnosis.waiting.free_plan import PLAN_EVIDENCE, free_plan
from gpubatch.domain.hardware.catalogue import sizes_on
from gpubatch_cli.consent import require_consent
from gpubatch_cli.deploy import parameters, removal
from gpubatch_cli.deploy.checks import Checks
from gpubatch_cli.deploy.plan import SURVEYED_TYPES, Offerings, Plan, make_plan, models_on
from gpubatch_cli.deploy.preview import Preview
from gpubatch_cli.deploy.quotas import find_low_quotas, offer_requests
from gpubatch_cli.deploy.rollout import NEVER_CREATED, require_updatable, roll_out
from gpubatch_cli.deploy.sam import Sam, find_sam, staged_project
from gpubatch_cli.errors import CommandError, UsageError
from gpubatch_cli.loopback import is_local
from gpubatch_cli.options import Json, Target, Yes
from gpubatch_cli.output import err, hint, say, show, show_json, warn, working
from gpubatch_cli.views.diagnosis import show_finding

# A job definition's name holds the stack's, a workload's and a hash, in 128 characters.
_STACK_NAME = r"[A-Za-z][A-Za-z0-9-]{0,59}"


def deploy(
    target: Target,
    parameter: Annotated[
        list[str] | None,
        Option(
            "--parameter",
            "-p",
            metavar="NAME=VALUE",
            help="A template parameter. Later deploys keep it. Repeatable.",
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and build, but change nothing in AWS.")] = False,
    request_quotas: Annotated[
        bool | None,
        Option(help="Ask AWS for a G instance quota, if it is too low. By default, it asks you."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Deploy even though a check finds a fault.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Create or update the stack in your AWS account, with the GPUs and zones that the Region offers.

    Examples:
        gpubatch deploy --region us-east-1 --parameter AlertEmail=you@example.com
        gpubatch deploy --parameter MonthlyBudgetUsd=500 --yes
        gpubatch deploy --dry-run
    """
    name, declarations = _stack_name(target), parameters.declared()
    given = parameters.parse(parameter or [], declarations)
    options = [word for pair in given.items() if pair[1] for word in ("--parameter", "=".join(pair))]
    _refuse_local_stack(f"To change the local stack, start it again:\n{gpubatch(None, 'local', *options)}")
    executable, aws = find_sam(), target.aws()
    region = str(aws.region)

    with working(f"Looking at {region}"):
        stack = _own_stack(aws, name)
    if stack and stack.status == NEVER_CREATED:
        stack = None
    if stack:
        require_updatable(aws, stack, target.flags)

    with working("Checking the account"):
        checks = Checks(aws, target.flags, time.time())
        if stack is None:
            checks.region()
        on_free_plan = checks.on_free_plan()
        pools = checks.pools(stack) if stack else []
        offerings = Offerings(region, AwsAccount(aws, timeouts="default").offerings(SURVEYED_TYPES))
        plan = make_plan(declarations, given, stack, offerings, pools=pools, now=checks.now)
        planned = Preview.of_this_version(plan.parameters, name, region)
        checks.variables(planned)
        checks.watched_queues(plan.parameters["WatchQueues"])
        if stack and pools:
            checks.update(stack, pools, planned, int(plan.parameters["MaxVcpus"]))
    _describe(plan, checks, f"{'Update' if stack else 'Create'} the stack {name} in {region}")
    if on_free_plan:
        warn("The account is on AWS's Free plan. No job can start until you upgrade it.")
    _stop_for(checks.faults, force=force)
    if not dry_run:
        require_consent("Deploy?", yes=yes, default=True)

    values, outputs = plan.parameters, {}
    with staged_project() as project:
        sam = Sam(executable, project, region=region, profile=target.profile)
        sam.build()
        if not dry_run:
            values = roll_out(aws, sam, name, values, chosen=plan.chosen, flags=target.flags)
            outputs = _outputs_once_it_answers(aws, name, target)

    if as_json:
        show_json({"stack": name, "region": region, "parameters": values, "outputs": outputs})
    elif outputs:
        show(outputs["ApiUrl"])
    if dry_run or (yes and request_quotas is None):  # --yes alone opens no support case
        request_quotas = False
    offer_requests(
        aws, region, find_low_quotas(aws, models_on(values), sizes_on(values)), request=request_quotas
    )
    if dry_run:
        say("\nThe stack builds. Nothing was deployed.")
    else:
        say(f"\nThe stack {name} is deployed, and its API answers.")
    if not dry_run and plan.changes.get("AlertEmail"):
        say(f"For alerts, follow the link that AWS has sent to {plan.changes['AlertEmail']}.")
    if on_free_plan:
        show_finding(free_plan(PLAN_EVIDENCE), heading="\nNo job can start yet", console=err)
    if not dry_run:
        hint("See which GPUs can start", f"gpubatch doctor{target.flags}")
        hint("Prove that it works, with a few small jobs that cost cents", f"gpubatch verify{target.flags}")


def destroy(
    target: Target,
    delete_data: Annotated[
        bool, Option("--delete-data", help="Delete the bucket and the table too. That can't be undone.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Remove the stack, its live jobs and its logs. The bucket and the table stay, unless you say otherwise.

    Examples:
        gpubatch destroy
        gpubatch destroy --stack trial --delete-data --yes
    """
    _refuse_local_stack("Ctrl-C in its own terminal removes the local stack.")
    name, aws = _stack_name(target), target.aws()
    stack = _own_stack(aws, name)
    if stack is None:
        raise CommandError(
            f"There is no stack named {name} in {aws.region}.",
            "If it is elsewhere, pass --region, --stack or --profile.",
        )
    with working("Looking at the stack"):
        found = removal.survey(aws, stack)
    options = f" --region {aws.region}" + (
        f" --profile {shlex.quote(target.profile)}" if target.profile else ""
    )
    data = removal.kept_data(found, options)

    say((f"Remove the stack {name} in {aws.region}", "bold"), ", with its schedules and logs.")
    say(f"  Live jobs to end: {len(found.live_jobs)}")
    say(f"  Job definitions to deregister: {len(found.definitions)}")
    if found.guardduty:
        say(f"  GuardDuty's additions to the stack's VPC, to delete: {', '.join(found.guardduty)}")
    for thing in data:
        say(f"  {thing}: ", ("DELETED for good", "bold red") if delete_data else "kept")
    require_consent("Destroy?", yes=yes)

    with working("Removing the stack, which takes some minutes"):
        removal.remove_stack(aws, found)
    backups = []
    if delete_data:
        with working("Deleting the data"):
            backups = removal.delete_data(aws, found)

    say(f"\nThe stack {name} is gone. What remains:")
    if not delete_data:
        for thing, command in data.items():
            show(f"{thing}. To delete it:\n", (f"  {command}", "cyan"))
    for thing in [*backups, *removal.not_ours(stack)]:
        show(f"{thing}.")


def _stack_name(target: Target) -> str:
    if not re.fullmatch(_STACK_NAME, target.stack_name):
        raise UsageError("--stack must start with a letter, and have up to 60 letters, digits and hyphens.")
    return target.stack_name


def _refuse_local_stack(instead: str) -> None:
    if is_local(os.environ.get("GPUBATCH_API_URL", "")):
        raise UsageError(
            "This shell is set up for the local stack, not for AWS.",
            f"For AWS, run the command in a new terminal. {instead}",
        )


def _own_stack(aws: Aws, name: str) -> Stack | None:
    stack = Stacks(aws).find(name)
    if stack and stack.status != NEVER_CREATED and not stack.description.startswith("gpubatch"):
        raise CommandError(
            f"The stack {name} in {aws.region} is not gpubatch's, so it was left alone.",
            "Pass another name with --stack.",
        )
    return stack


def _describe(plan: Plan, checks: Checks, heading: str) -> None:
    say((heading, "bold"))
    say("  GPUs: ", ", ".join(model.name for model in plan.models) or "none")
    for name, value in plan.changes.items():
        say(f"  {name}: {value or '(none)'}")
    for warning in [*plan.warnings, *checks.warnings]:
        warn(warning)


def _stop_for(faults: list[Finding], *, force: bool) -> None:
    for fault in faults:
        say()
        show_finding(fault, console=err)
    if faults and not force:
        say()
        raise CommandError("Nothing was changed.", "To deploy all the same, pass --force.")


def _outputs_once_it_answers(aws: Aws, name: str, target: Target) -> dict[str, str]:
    """One signed call shows that the route, the role, the layer and the handler all work."""
    stack = Stacks(aws).find(name)
    if stack is None:
        raise CommandError(f"sam reported success, but there is no stack named {name} in {aws.region}.")
    try:
        Client(stack.outputs["ApiUrl"], region=aws.region, profile=target.profile).stack()
    except GpubatchError as error:
        raise CommandError(
            f"The stack is deployed, but its API did not answer as it should: {error}",
            f"Its log may say why:\n  aws logs tail /gpubatch/{name}/functions --region {aws.region}",
        ) from error
    return stack.outputs
