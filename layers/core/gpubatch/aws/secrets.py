"""SSM parameters and Secrets Manager. A job's secrets are never read here: Batch alone does that."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from gpubatch.aws.clients import Aws, calling
from gpubatch.domain.base.errors import CallFailed

if TYPE_CHECKING:
    from mypy_boto3_secretsmanager import SecretsManagerClient
    from mypy_boto3_ssm import SSMClient


class AwsSecrets:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws

    def exists(self, reference: str) -> bool:
        parts = reference.split(":")
        if parts[2] == "ssm":
            pages = self._ssm.get_paginator("describe_parameters").paginate(
                ParameterFilters=[
                    {"Key": "Name", "Option": "Equals", "Values": [parts[5].removeprefix("parameter")]}
                ]
            )
            with calling("ssm:DescribeParameters"):
                return any(page["Parameters"] for page in pages)
        with calling("secretsmanager:DescribeSecret", ignoring=["ResourceNotFoundException"]):
            # After the ARN proper, ECS takes a JSON key and a version.
            return "DeletedDate" not in self._manager.describe_secret(SecretId=":".join(parts[:7]))
        return False

    def under(self, path: str) -> dict[str, datetime]:
        pages = self._ssm.get_paginator("describe_parameters").paginate(
            ParameterFilters=[{"Key": "Name", "Option": "BeginsWith", "Values": [path]}],
            PaginationConfig={"PageSize": 50},
        )
        with calling("ssm:DescribeParameters"):
            return {one["Name"]: one["LastModifiedDate"] for page in pages for one in page["Parameters"]}

    def value(self, secret_id: str) -> str:
        """For the secrets of webhooks, Slack's among them."""
        with calling("secretsmanager:GetSecretValue"):
            return self._manager.get_secret_value(SecretId=secret_id).get("SecretString", "")

    def webhook_secret(self, arn: str) -> str | None:
        parts = arn.split(":")
        try:
            if parts[2] != "ssm":
                return self.value(arn)
            with calling("ssm:GetParameter"):
                found = self._ssm.get_parameter(Name=parts[5].removeprefix("parameter"), WithDecryption=True)
        except CallFailed as error:
            if error.code in ("ParameterNotFound", "ResourceNotFoundException"):
                return None
            raise
        return found["Parameter"]["Value"]

    @property
    def _ssm(self) -> SSMClient:
        client: SSMClient = self._aws.client("ssm", timeouts="short")
        return client

    @property
    def _manager(self) -> SecretsManagerClient:
        client: SecretsManagerClient = self._aws.client("secretsmanager", timeouts="short")
        return client


# The client calls these two with the user's own credentials, so a value passes through no API, function or log.


def put_secret(aws: Aws, path: str, value: str) -> None:
    """With no KeyId, SSM uses the key aws/ssm, whose own policy admits whoever may use the parameter."""
    ssm: SSMClient = aws.client("ssm")
    with calling("ssm:PutParameter"):
        ssm.put_parameter(Name=path, Value=value, Type="SecureString", Overwrite=True)


def delete_secret(aws: Aws, path: str) -> bool:
    """False if there was none."""
    ssm: SSMClient = aws.client("ssm")
    with calling("ssm:DeleteParameter", ignoring=["ParameterNotFound"]):
        ssm.delete_parameter(Name=path)
        return True
    return False
