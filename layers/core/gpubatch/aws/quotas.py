"""Service Quotas, and CloudWatch's count of how much of a quota is in use."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from gpubatch.aws.clients import Aws, Timeouts, calling
from gpubatch.domain.base.errors import CallFailed
from gpubatch.domain.hardware.quotas import P5_SPOT, P_SPOT, Quota, QuotaLimit

if TYPE_CHECKING:
    from mypy_boto3_cloudwatch import CloudWatchClient
    from mypy_boto3_cloudwatch.type_defs import MetricDataQueryTypeDef
    from mypy_boto3_service_quotas import ServiceQuotasClient

_UNLISTED = "NoSuchResourceException"
# Usage is published each minute, a little late, and not at all while nothing runs.
_USAGE_WINDOW_SECONDS = 300


def read_quota(aws: Aws, quota: Quota, *, timeouts: Timeouts = "short") -> QuotaLimit:
    """The account's own value, else AWS's default."""
    client: ServiceQuotasClient = aws.client("service-quotas", timeouts=timeouts)
    with calling("servicequotas:GetServiceQuota", ignoring=[_UNLISTED]):
        found = client.get_service_quota(ServiceCode="ec2", QuotaCode=quota.code)["Quota"]
        if "Value" in found:
            return QuotaLimit(quota, int(found["Value"]))
        if error := found.get("ErrorReason"):
            # The account has a value that could not be fetched. The default, often 0, would be a guess.
            code, message = error.get("ErrorCode", ""), error.get("ErrorMessage", "")
            raise CallFailed("servicequotas:GetServiceQuota", code, message)
    if quota == P5_SPOT:
        return read_quota(aws, P_SPOT, timeouts=timeouts)
    action = "servicequotas:GetAWSDefaultServiceQuota"
    with calling(action):
        default = client.get_aws_default_service_quota(ServiceCode="ec2", QuotaCode=quota.code)["Quota"]
    if "Value" not in default:
        raise CallFailed(action, "NoValue", f"AWS gave no value for {quota.name}.")
    return QuotaLimit(quota, int(default["Value"]))


def read_quota_use(
    aws: Aws, quotas: Sequence[Quota], now: float, *, timeouts: Timeouts = "short"
) -> dict[str, int]:
    """The vCPUs lately running against each quota, by its code."""
    client: CloudWatchClient = aws.client("cloudwatch", timeouts=timeouts)
    latest: dict[str, int] = {}
    with calling("cloudwatch:GetMetricData"):
        for page in client.get_paginator("get_metric_data").paginate(
            MetricDataQueries=[_usage_query(f"q{n}", quota) for n, quota in enumerate(quotas)],
            StartTime=datetime.fromtimestamp(now - _USAGE_WINDOW_SECONDS, UTC),
            EndTime=datetime.fromtimestamp(now + 60, UTC),
            ScanBy="TimestampDescending",
        ):
            for result in page["MetricDataResults"]:
                if (status := result.get("StatusCode")) in ("InternalError", "Forbidden"):
                    raise CallFailed("cloudwatch:GetMetricData", status, "The usage metric gave no answer.")
                if result.get("Values"):
                    latest.setdefault(result["Id"], int(result["Values"][0]))
    return {quota.code: latest.get(f"q{n}", 0) for n, quota in enumerate(quotas)}


def _usage_query(name: str, quota: Quota) -> MetricDataQueryTypeDef:
    dimensions = {"Service": "EC2", "Type": "Resource", "Resource": "vCPU", "Class": quota.usage_class}
    return {
        "Id": name,
        "MetricStat": {
            "Metric": {
                "Namespace": "AWS/Usage",
                "MetricName": "ResourceCount",
                "Dimensions": [{"Name": key, "Value": value} for key, value in dimensions.items()],
            },
            "Period": 60,
            "Stat": "Maximum",
        },
    }
