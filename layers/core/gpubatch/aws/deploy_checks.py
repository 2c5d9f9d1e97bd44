"""What `deploy` reads of an account before it changes anything."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from gpubatch.aws.clients import Aws, calling
from gpubatch.aws.teardown import live_jobs
from gpubatch.domain.base.chunks import chunks
from gpubatch.domain.base.errors import CallFailed

if TYPE_CHECKING:
    from mypy_boto3_batch import BatchClient


class RunningJob(NamedTuple):
    id: str  # gpubatch's, or Batch's for a job that came another way
    ends_by: float  # when its timeout stops it


def why_no_http_apis(aws: Aws) -> str | None:
    """AWS's own words, if the Region has no HTTP APIs. Some Regions say so in one way, and some in the other."""
    try:
        with calling("cloudformation:DescribeType"):
            aws.client("cloudformation").describe_type(Type="RESOURCE", TypeName="AWS::ApiGatewayV2::Api")
        with calling("apigateway:GET"):
            aws.client("apigatewayv2").get_apis(MaxResults="1")
    except CallFailed as error:
        if error.code == "TypeNotFoundException" or "not available in this AWS region" in error.message:
            return str(error)
        raise
    return None


def running_jobs(aws: Aws, queue: str, now: float) -> list[RunningJob]:
    """Those that are on a host."""
    batch: BatchClient = aws.client("batch", timeouts="long")
    ids = live_jobs(aws, queue, ("STARTING", "RUNNING"))
    with calling("batch:DescribeJobs"):
        jobs = [job for some in chunks(sorted(ids), 100) for job in batch.describe_jobs(jobs=some)["jobs"]]
    return [
        RunningJob(
            job.get("tags", {}).get("gpubatch:job", job["jobId"]),
            (job["startedAt"] / 1000 if job["status"] == "RUNNING" and job.get("startedAt") else now)
            + job.get("timeout", {}).get("attemptDurationSeconds", math.inf),
        )
        for job in jobs
        if job["status"] in ("STARTING", "RUNNING")
    ]
