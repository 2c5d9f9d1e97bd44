"""Finds the account and the service, and says in a sentence what is missing."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gpubatch.aws.clients import Aws
from gpubatch.aws.signing import current_keys, profile_region
from gpubatch.client.errors import SetupError, Unreachable
from gpubatch.domain.base.errors import CallFailed, GpubatchError
from gpubatch.domain.base.wording import gpubatch

if TYPE_CHECKING:
    from gpubatch.aws.cloudformation import Stack

_SIGN_IN = "Sign in again (aws login, or aws sso login), or renew the keys in your environment."
_TRY_LOCALLY = "To try gpubatch with no account:\n  gpubatch local"
_POLICIES = (
    "Ask an administrator to attach the stack's SubmitterPolicy to you, or PublisherPolicy for workloads."
)
_EXPIRED = re.compile(r"Expired|TokenRetrieval|SSOToken|UnauthorizedSSO|Login|token .*is expired", re.ASCII)
_WRONG_KEYS = re.compile(
    r"InvalidClientTokenId|UnrecognizedClient|InvalidAccessKeyId|SignatureDoesNotMatch|InvalidSignature"
    r"|AuthFailure|InvalidToken|token .*is invalid|signature we calculated"
)
_NAMES = re.compile(r"(arn:|https?://)\S+")  # a role or a file may be called Login or Expired
_UNREACHABLE = re.compile(r"Connect|Timeout|Proxy|SSL|HTTPClient|ResponseStreaming|IncompleteRead")


def stack_name(given: str | None) -> str:
    return given or os.environ.get("GPUBATCH_STACK") or "gpubatch"


def open_account(region: str | None, profile: str | None) -> Aws:
    """Raises `SetupError` unless there are credentials and a Region."""
    with explaining():
        # botocore reads only AWS_DEFAULT_REGION; the AWS CLI and Lambda's users expect AWS_REGION to count.
        aws = Aws(region or os.environ.get("AWS_REGION"), profile)
        current_keys(aws)
        region = profile_region(aws)
    if not region:
        raise SetupError("No AWS Region is set.", "Pass --region, set AWS_REGION, or run:\n  aws configure")
    if not re.fullmatch(r"[a-z]{2,4}(-[a-z]+)+-\d+", region):
        raise SetupError(f"{region!r} is not the name of an AWS Region.", "Write it like us-east-1.")
    return aws


def find_stack(aws: Aws, stack: str) -> "Stack":
    from gpubatch.aws.cloudformation import Stacks

    with explaining():
        found = Stacks(aws).find(stack)
    if found is None:
        raise SetupError(
            f"There is no stack named {stack} in {aws.region}.",
            "If it is elsewhere, pass --region, --stack or --profile. To create it:\n"
            + gpubatch(stack, "deploy"),
        )
    if "ApiUrl" not in found.outputs:
        raise SetupError(
            f"The stack {stack} in {aws.region} has no API: it is {found.status}.",
            "Wait if it is being created. If it failed, or is not gpubatch's, pass another --stack or run:\n"
            + gpubatch(stack, "deploy"),
        )
    return found


@contextmanager
def explaining() -> Iterator[None]:
    """Raises each failed call to AWS as `explain` words it."""
    try:
        yield
    except CallFailed as error:
        raise explain(error) from None


def explain(error: CallFailed) -> GpubatchError:
    """The error in plain words, if its cause is in the caller's set-up."""
    said = f"{error.code} {_NAMES.sub('', error.message)}"
    if error.code == "NoCredentialsError":
        return SetupError(
            "No AWS credentials were found.", f"Run aws configure, or pass --profile. {_TRY_LOCALLY}"
        )
    if error.code == "ProfileNotFound":
        return SetupError(f"{error.message}.", "To see your profiles:\n  aws configure list-profiles")
    if "Signature expired" in said or "not yet current" in said or "RequestTimeTooSkewed" in said:
        return SetupError(
            "This machine's clock is too far off for AWS to accept a request.", "Set the clock."
        )
    if _EXPIRED.search(said):
        return SetupError("Your AWS credentials have expired.", _SIGN_IN)
    if _WRONG_KEYS.search(said):
        return SetupError(
            "AWS does not accept your credentials.",
            "Check the profile, the keys in your environment, and that the account has this Region enabled:\n"
            "  aws sts get-caller-identity",
        )
    if error.denied:
        return SetupError(f"Your AWS credentials do not allow {error.action}.", _POLICIES)
    if error.status is None and _UNREACHABLE.search(error.code):
        local = re.search(r"//(127\.0\.0\.1|localhost)\b", error.message)
        return Unreachable(
            f"{error.message.rstrip('.')}.",
            "If that is the local stack, start it and source its file again:\n  gpubatch local"
            if local
            else "Check your network, your proxy and the Region's name.",
        )
    return error
