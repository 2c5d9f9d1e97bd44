"""Asks AWS for a higher quota."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpubatch.aws.clients import Aws, calling
from gpubatch.domain.hardware.quotas import Quota

if TYPE_CHECKING:
    from mypy_boto3_service_quotas import ServiceQuotasClient


def request_quota(aws: Aws, quota: Quota, vcpus: int) -> bool:
    """False if an earlier request for this quota is still open."""
    client: ServiceQuotasClient = aws.client("service-quotas")
    with calling("servicequotas:RequestServiceQuotaIncrease", ignoring=["ResourceAlreadyExistsException"]):
        client.request_service_quota_increase(ServiceCode="ec2", QuotaCode=quota.code, DesiredValue=vcpus)
        return True
    return False
