"""Writes the stack's secrets, straight to SSM. Nothing in gpubatch reads one back."""

from gpubatch.aws.clients import Aws
from gpubatch.aws.secrets import delete_secret, put_secret
from gpubatch.client.errors import SetupError, error_for
from gpubatch.client.settings import explaining
from gpubatch.domain.base.validation import check_plain_json
from gpubatch.domain.workload.secrets import check_secret_value, secret_path
from gpubatch.domain.workload.webhooks import check_webhook_value, is_webhook_secret


def set_secret(aws: Aws, stack: str, name: str, value: str) -> str:
    path = secret_path(stack, name)
    check_plain_json(value, "value")
    check_secret_value(value)
    if is_webhook_secret(stack, path):
        check_webhook_value(value)
    if stack.lower().startswith(("aws", "ssm")):
        raise SetupError(
            f"SSM keeps names that start with aws or ssm for itself, so nothing can be under /{stack}/.",
            f"Make a Secrets Manager secret named {stack}/{name}, and put its ARN in the workload's `secrets`.",
        )
    with explaining():
        put_secret(aws, path, value)
    return path


def remove_secret(aws: Aws, stack: str, name: str) -> None:
    path = secret_path(stack, name)
    with explaining():
        if not delete_secret(aws, path):
            raise error_for(404, {"detail": f"There is no secret {path}."})
