"""The routes for jobs that exist."""

from typing import Annotated, Any

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.event_handler.openapi.params import Body, Path, Query
from aws_lambda_powertools.event_handler.router import APIGatewayHttpRouter

from api_requests import caller, documented_as, person, repeated
from api_submit import NEW_JOB_RESPONSES, IdempotencyKey, IsDryRun, accepted
from gpubatch.domain.base.model import Value
from gpubatch.domain.job.inputs import InputPage
from gpubatch.domain.job.job import GroupSummary, Job, JobPage, LogPage, OutputPage, PlannedJob, Status
from gpubatch.domain.job.lookups import label_terms
from gpubatch.domain.job.metrics import Metrics
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.launch.shells import JobContainer
from gpubatch.domain.workload.labels import parse_labels
from gpubatch.domain.workload.request import ResourceChanges
from gpubatch.services.jobs import control
from gpubatch.services.jobs.pipelines import cancel_pipeline
from gpubatch.services.queries import artifacts, batches, connections, jobs
from gpubatch.services.queries.answers import to_api_jobs
from gpubatch.services.queries.logs import MAX_TAIL_LINES, log_end, logs
from gpubatch.services.queries.metrics import metrics
from gpubatch.telemetry import logger
from gpubatch.wiring import wired

router = APIGatewayHttpRouter()

JobId = Annotated[str, Path(description="A job's id, or a unique prefix of four characters or more.")]
Cursor = Annotated[str | None, Query(max_length=20_000, description="From the page before.")]
Filter = Annotated[str | None, Query(max_length=256)]


class Host(Value):
    instance_id: str


@router.get("/jobs", summary="List jobs, newest first", operation_id="list_jobs")
def list_jobs(
    workload: Filter = None,
    status: Annotated[Status | None, Query()] = None,
    group: Filter = None,
    owner: Filter = None,
    pipeline: Annotated[
        str | None, Query(max_length=256, description="A pipeline's id, or that of any of its jobs.")
    ] = None,
    label: Annotated[
        list[str] | None, Query(description="NAME=VALUE. Repeat it for jobs that have all of several labels.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 50,
    cursor: Cursor = None,
) -> JobPage:
    filters = {"workload": workload, "status": status, "group": group, "owner": owner, "pipeline": pipeline}
    given = {name: str(value) for name, value in filters.items() if value}
    labels = parse_labels(repeated(router.current_event, "label"), "label") if label else {}
    return jobs.list_jobs(wired(), given, limit, cursor, label_terms(labels))


@router.get("/jobs/<id>", summary="Get a job", operation_id="get_job")
def get_job(id: JobId) -> Job:
    return _to_api_job(_job(id))


@router.get("/jobs/<id>/logs", summary="Read a job's logs", operation_id="get_logs")
def get_logs(
    id: JobId,
    cursor: Cursor = None,
    tail: Annotated[
        int | None,
        Query(ge=1, le=MAX_TAIL_LINES, description="With no cursor, start this many lines from the end."),
    ] = None,
) -> LogPage:
    if tail and not cursor:
        return log_end(wired(), _job(id), tail)
    return logs(wired(), _job(id), cursor)


@router.get("/jobs/<id>/metrics", summary="Read a job's metrics over time", operation_id="get_metrics")
def get_metrics(id: JobId) -> Metrics:
    return metrics(wired(), _job(id))


@router.get(
    "/jobs/<id>/inputs", summary="List a batch's files, each with its status", operation_id="get_inputs"
)
def get_inputs(id: JobId, cursor: Cursor = None) -> InputPage:
    return batches.inputs(wired(), _job(id), cursor)


@router.get("/jobs/<id>/outputs", summary="List a job's outputs, with links", operation_id="get_outputs")
def get_outputs(id: JobId, cursor: Cursor = None) -> OutputPage:
    return artifacts.outputs(wired(), _job(id), cursor)


@router.get(
    "/jobs/<id>/checkpoints",
    summary="List the files of a job's latest checkpoint, with links",
    operation_id="get_checkpoints",
)
def get_checkpoints(id: JobId, cursor: Cursor = None) -> OutputPage:
    return artifacts.checkpoint(wired(), _job(id), cursor)


@router.get(
    "/jobs/<id>/host", summary="Name the EC2 instance that a job is running on", operation_id="get_host"
)
def get_host(id: JobId) -> Host:
    return Host(instance_id=connections.host_of(wired(), _job(id)))


@router.get(
    "/jobs/<id>/container",
    summary="Name a running job's container, for ECS Exec",
    operation_id="get_container",
)
def get_container(id: JobId) -> JobContainer:
    return connections.container_of(wired(), _job(id))


@router.post("/jobs/<id>/cancel", summary="Cancel a job", operation_id="cancel_job")
def cancel_job(
    id: JobId,
    pipeline: Annotated[
        bool, Query(description="Cancel its whole pipeline, and let no further step run.")
    ] = False,
) -> Job:
    cancel = cancel_pipeline if pipeline else control.cancel
    return _to_api_job(cancel(wired(), _job(id)))


@router.post(
    "/jobs/<id>/retry",
    summary="Run a job again, as a new job",
    operation_id="retry_job",
    responses=NEW_JOB_RESPONSES,
)
def retry_job(
    id: JobId,
    body: Annotated[Any, Body(), documented_as(ResourceChanges)] = None,
    key: IdempotencyKey = None,
    is_dry_run: IsDryRun = False,
) -> Response[PlannedJob | Job]:
    backend, event = wired(), router.current_event
    if is_dry_run:
        return Response(
            200, "application/json", control.plan_retry(backend, _job(id), body or {}, caller(event))
        )
    key = key or backend.runtime.token()
    return accepted(lambda: control.retry(backend, _job(id), body or {}, caller(event), key, person(event)))


@router.get("/groups/<name>", summary="Count a group's jobs by status", operation_id="get_group")
def get_group(name: str) -> GroupSummary:
    backend = wired()
    return jobs.summarise_group(name, jobs.group_records(backend, name), backend.now())


def _job(id_or_prefix: str) -> JobRecord:
    record = jobs.find(wired(), id_or_prefix)
    logger.append_keys(job_id=record.id)
    return record


def _to_api_job(record: JobRecord) -> Job:
    [job] = to_api_jobs(wired(), [record])
    return job
