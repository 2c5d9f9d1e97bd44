"""The routes for batches: the files that wait, and where a file went."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query
from aws_lambda_powertools.event_handler.router import APIGatewayHttpRouter

from api_jobs import Cursor
from gpubatch.domain.job.inputs import UploadList, WaitingPage
from gpubatch.services.queries import batches
from gpubatch.wiring import wired

router = APIGatewayHttpRouter()


@router.get(
    "/workloads/<name>/waiting", summary="List the uploads that wait for a batch", operation_id="get_waiting"
)
def get_waiting(name: str, cursor: Cursor = None) -> WaitingPage:
    return batches.waiting(wired(), name, cursor)


@router.get(
    "/workloads/<name>/uploads",
    summary="Find the job that a batched upload went to",
    operation_id="get_uploads",
)
def get_uploads(
    name: str,
    uri: Annotated[str, Query(max_length=1100, description="An S3 URI, or a key in the stack's bucket.")],
) -> UploadList:
    return batches.uploads(wired(), name, uri)
