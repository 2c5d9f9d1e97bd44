"""The route that starts a job."""

from collections.abc import Callable
from typing import Annotated, Any

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.event_handler.openapi.params import Body, Header, Query
from aws_lambda_powertools.event_handler.router import APIGatewayHttpRouter

from api_openapi import json_response
from api_requests import caller, documented_as, person
from gpubatch.domain.job.job import Job, PlannedJob, Status, to_datetime
from gpubatch.domain.job.record import JobRecord, TriggerRecord
from gpubatch.domain.workload.request import JobRequest
from gpubatch.services.jobs.submit import Submission, dry_run, submit
from gpubatch.services.queries.answers import full_job, to_api_jobs
from gpubatch.wiring import wired

router = APIGatewayHttpRouter()

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="idempotency-key",
        min_length=1,
        max_length=255,
        description="The same key and body, from the same caller, give the same job.",
    ),
]
IsDryRun = Annotated[bool, Query(alias="dry_run", description="Show the job, and store nothing.")]
NEW_JOB_RESPONSES = {202: json_response(Job), 200: json_response(PlannedJob, "A dry run.")}


@router.post(
    "/jobs",
    summary="Submit a job",
    operation_id="submit_job",
    responses=NEW_JOB_RESPONSES,
)
def submit_job(
    body: Annotated[Any, Body(), documented_as(JobRequest)],
    key: IdempotencyKey = None,
    is_dry_run: IsDryRun = False,
) -> Response[PlannedJob | Job]:
    backend, owner = wired(), caller(router.current_event)
    submission = Submission(
        key=["api", owner, key or backend.runtime.token()],
        body=body,
        trigger=TriggerRecord(type="api"),
        owner=owner,
        submitted_by=person(router.current_event),
    )
    if is_dry_run:
        return Response(200, "application/json", dry_run(backend, submission))
    return accepted(lambda: submit(backend, submission))


def accepted(create: Callable[[], JobRecord]) -> Response[Job]:
    asked_at = to_datetime(wired().now())
    record = create()
    headers = {"Location": f"/jobs/{record.id}"}
    if record.created_at < asked_at:  # An earlier request with the same key made it.
        headers["Idempotent-Replayed"] = "true"
    # A job that has just been submitted has no diagnosis to look up. A repeated request may find a job that has.
    job = (
        full_job(wired(), record) if record.status is Status.SUBMITTED else to_api_jobs(wired(), [record])[0]
    )
    return Response(202, "application/json", job, headers)
