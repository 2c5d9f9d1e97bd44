"""Where a running job is, for `gpubatch connect` and `gpubatch exec`."""

from gpubatch.domain.base.errors import Conflict
from gpubatch.domain.job.job import Status
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.launch.shells import JobContainer, shell_program
from gpubatch.services.backend import Backend


def host_of(backend: Backend, record: JobRecord) -> str:
    host = backend.batch.host_of(_batch_job_to_connect_to(backend, record))
    if host is None:
        raise _left_its_host(record)
    return host


def container_of(backend: Backend, record: JobRecord) -> JobContainer:
    batch_job_id = _batch_job_to_connect_to(backend, record)
    task = next((job.task for job in backend.batch.describe([batch_job_id])), None)
    if task is None:
        raise _left_its_host(record)
    if not task.allows_exec:
        raise Conflict(
            f"Job {record.id} can't be entered: its revision of {record.workload} was applied while the stack did not "
            "allow that. Apply the workload again, and then start a new job."
        )
    return JobContainer(
        cluster=task.arn.split("/")[1],  # The ARN ends in task/<cluster>/<id>.
        task_arn=task.arn,
        name=task.container,
        program=shell_program(batch_job_id) if backend.revision_of(record).workload.runner else None,
    )


def _batch_job_to_connect_to(backend: Backend, record: JobRecord) -> str:
    if not backend.stack.allow_connect:
        allow = backend.stack.command("deploy --parameter AllowConnect=true")
        raise Conflict(f"This stack does not allow connections to its jobs. To allow them: {allow}")
    if record.status is not Status.RUNNING or not record.batch_job_id:
        advice = (
            f"To see its output: {backend.stack.command(f'logs {record.id}')}"
            if record.status.ended
            else f"To see when it runs: {backend.stack.command(f'watch {record.id}')}"
        )
        raise Conflict(f"Job {record.id} is {record.status}, and only a running job has a host. {advice}")
    return record.batch_job_id


def _left_its_host(record: JobRecord) -> Conflict:
    return Conflict(f"Job {record.id} has just left its host. If it goes on to another, try again then.")
