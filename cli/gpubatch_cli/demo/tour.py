"""The demo's steps. All that they print is read back from the service."""

import time
from collections.abc import Callable
from typing import TypeVar

from gpubatch.assets import project_root
from gpubatch.aws.transfer import upload
from gpubatch.client.client import Client
from gpubatch.client.errors import JobRefused
from gpubatch.client.job import Job
from gpubatch.client.workload_file import load_workload
from gpubatch.domain.base.locations import Location
from gpubatch.domain.job.job import Status
from gpubatch_cli.errors import CommandError
from gpubatch_cli.output import Piece, out, show, working
from gpubatch_cli.views import words
from gpubatch_cli.views.diagnosis import wrapped
from gpubatch_cli.views.jobs import show_jobs
from gpubatch_local.stack import LocalStack

T = TypeVar("T")

TIMEOUT_SECONDS = 180
INDENT = "   "


class Tour:
    def __init__(self, stack: LocalStack, client: Client) -> None:
        self._stack, self._client = stack, client
        self._example = project_root() / "examples" / "digits"
        self._data = Location(client.bucket, "inputs/digits/digits.csv")

    def run(self) -> None:
        steps = {
            "An upload starts a job": self._upload,
            "So does a POST": self._post,
            "So does a schedule": self._schedule,
            "A job that could never run is refused at once": self._refusal,
            "A job that is stuck is explained": self._stuck,
        }
        for number, (title, step) in enumerate(steps.items(), 1):
            show((f"\n{number}. {title}", "bold"))
            step()
        show(("\nAll the jobs", "bold"))
        _did("gpubatch list")
        show_jobs(list(self._client.jobs()), indent=len(INDENT))

    def _upload(self) -> None:
        _did("gpubatch apply examples/digits")
        self._client.apply(self._example / "workload.yaml")
        _did(f"aws s3 cp digits.csv s3://$GPUBATCH_BUCKET/{self._data.key}")
        _line(
            ("1,797 handwritten digits (E. Alpaydin and C. Kaynak, UCI Machine Learning Repository)", "dim")
        )
        upload(self._client.api.aws, {self._data: self._example / "digits.csv"}, lambda sent: None)
        job = self._finished(self._started_by("upload"))
        for event in job.logs():
            if not event.message.startswith(("gpubatch:", "[local stack]")):  # the script's own lines
                _line((f"| {event.message}", "dim"))
        _tell_result(job)
        _line(f"Outputs: {', '.join(one.path for one in job.outputs())}")

    def _post(self) -> None:
        params = {"epochs": 5, "hidden": 16}
        _did(
            f'POST /jobs {{"workload": "digits", "params": {words.value_text(params)}, "input": "s3://..."}}'
        )
        _tell_result(self._finished(self._client.submit("digits", params, input=self._data.uri)))

    def _schedule(self) -> None:
        schedule = {"cron": "rate(1 day)", "input": self._data.key, "params": {"epochs": 10}}
        _did(f"gpubatch apply, having added the schedule {schedule['cron']}, which fires at once")
        workload = load_workload(self._example / "workload.yaml").workload.normal_form()
        workload["triggers"].append({"schedule": schedule})
        self._client.apply(workload | {"code": str(self._example)})
        _tell_result(self._finished(self._started_by("schedule")))

    def _refusal(self) -> None:
        _did("gpubatch submit digits --gpu T4 --memory 512GB")
        try:
            job = self._client.submit("digits", input=self._data.uri, gpu="T4", memory="512GB")
        except JobRefused as refusal:
            found = refusal.diagnosis
            _line(("Refused: ", "bold red"), found.summary, (f" ({found.code})", "dim"))
            _quote("\n".join([*found.evidence, found.fix]))
        else:
            raise CommandError(f"Job {job.id} should have been refused, and was not.")

    def _stuck(self) -> None:
        _line(("The simulated EC2 now runs out of GPUs. Batch would say only RUNNABLE, for days.", "dim"))
        self._stack.break_as("no_capacity")
        _did("gpubatch submit digits --gpu A10G --market on-demand")
        job = self._client.submit("digits", input=self._data.uri, gpu="A10G", market="on-demand")
        alert = self._until(
            "an alert", lambda: next((one for one in self._stack.alerts if job.id in one.message), None)
        )
        _line(f"Job {job.id} is ", words.coloured(job.refresh().status), ". This alert went out:\n")
        _line((f"| {alert.subject}", "bold yellow"))
        _quote("\n" + alert.message.strip(), "| ")
        self._until("its diagnosis", lambda: job.refresh().diagnosis)

    def _started_by(self, trigger: str) -> Job:
        jobs = self._client.jobs
        return self._until(
            f"the {trigger}'s job", lambda: next((job for job in jobs() if job.trigger.type == trigger), None)
        )

    def _finished(self, job: Job) -> Job:
        if job.placement:
            _line(f"Job {job.id}: {words.host(job.placement)}")
        self._until("the job to end", lambda: job.refresh().ended)
        if job.status is not Status.SUCCEEDED:
            log = "\n".join(event.message for event in job.logs())
            raise CommandError(f"The demo's job is {job.status}: {job.reason}", log)
        return job

    def _until(self, what: str, condition: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        with working(f"Waiting for {what}"):
            while not (value := condition()):
                if time.monotonic() > deadline:
                    problems = "\n".join(map(str, [*self._stack.problems, *self._stack.denied]))
                    raise CommandError(
                        f"The demo timed out after {TIMEOUT_SECONDS} s, waiting for {what}.", problems
                    )
                time.sleep(0.25)
        return value


def _tell_result(job: Job) -> None:
    accuracy = (f"held-out accuracy {job.result['accuracy']:.1%}", "bold")
    _line(
        words.coloured(job.status),
        ": ",
        accuracy,
        f" on {job.result['held_out']} digits, from the job's record",
    )


def _did(action: str) -> None:
    _line((f"> {action}", "cyan"))


def _line(*pieces: Piece) -> None:
    show(INDENT, *pieces)


def _quote(text: str, margin: str = "") -> None:
    for line in text.split("\n"):
        show(wrapped(line, out, INDENT + margin) if line.strip() else (INDENT + margin).rstrip())
