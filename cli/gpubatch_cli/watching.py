"""Follows a job, or a group, to its end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import typer
from rich.console import RenderableType

from gpubatch.client.client import Client
from gpubatch.client.errors import NotFound
from gpubatch.client.job import Job, pauses
from gpubatch.domain.base.causes import Diagnosis
from gpubatch.domain.base.errors import GpubatchError
from gpubatch.domain.base.validation import clipped
from gpubatch.domain.job.job import GroupSummary, HistoryEntry, LogEvent, Status
from gpubatch.domain.job.retries import needs_other_options
from gpubatch_cli.errors import INTERRUPTED, JOB_FAILED
from gpubatch_cli.options import Target
from gpubatch_cli.output import err, hint, say, show, show_json, styled, warn
from gpubatch_cli.views import words
from gpubatch_cli.views.diagnosis import show_diagnosis
from gpubatch_cli.views.jobs import timing
from gpubatch_cli.views.logs import LogPrinter
from gpubatch_cli.views.metrics import last_values, progress_text, resource_use

METRICS_SECONDS = 15  # how often the runner writes them

_PHASES = {
    Status.QUEUED: "Recorded, and not yet in Batch",
    Status.SUBMITTED: "Handed to Batch",
    Status.PENDING: "Handed to Batch",
    Status.RUNNABLE: "Waiting for a host",
    Status.STARTING: "Pulling the image",
    Status.RUNNING: "Running",
}


@contextmanager
def detachable(name: str, flags: str, *, group: bool = False) -> Iterator[None]:
    """Ctrl-C stops following the job or the group, and does not cancel it."""
    subject = f"--group {name}" if group else name
    try:
        yield
    except KeyboardInterrupt:
        say("\nDetached. ", "The jobs go on." if group else "The job goes on.")
        hint("Watch again", f"gpubatch watch {subject}{flags}")
        hint("Or cancel", f"gpubatch cancel {subject}{flags}")
        raise typer.Exit(INTERRUPTED) from None


@contextmanager
def _status_line() -> Iterator[Callable[[RenderableType], None]]:
    """A line that stays below the rest, and is redrawn. Only a terminal has one."""
    if not err.is_terminal:
        yield lambda line: None
        return
    from rich.live import Live

    with Live(console=err, transient=True, redirect_stdout=False) as live:
        yield live.update


class StatusReporter:
    """Says each change of a job once."""

    def __init__(self) -> None:
        self._told: set[HistoryEntry] = set()
        self._warned: set[str] = set()
        self._code: str | None = None

    def tell(self, job: Job, *, warnings: bool = True) -> None:
        for entry in job.history:
            if entry not in self._told and not entry.status.ended:
                self._told.add(entry)
                at = f"{entry.at.astimezone():%H:%M:%S}  "
                say(
                    (at, "dim"), words.coloured(entry.status, 11), entry.note or _PHASES.get(entry.status, "")
                )
        if not job.ended:
            self.explain(job.diagnosis)
        for warning in job.warnings if warnings else ():
            self.warn_once(warning)

    def warn_once(self, warning: str) -> None:
        if (as_stored := clipped(warning)) not in self._warned:
            self._warned.add(as_stored)
            warn(warning)

    def explain(self, diagnosis: Diagnosis | None) -> None:
        if diagnosis is None or diagnosis.code == self._code:
            return
        self._code = diagnosis.code
        if diagnosis.healthy:
            say((f"{' ' * 21}{diagnosis.summary} ({diagnosis.code})", "dim"))
            return
        say()
        show_diagnosis(diagnosis, heading="Waiting", console=err)
        say()


class _Readings:
    """What a running job has measured. Without a status line, each change is said as a line of its own."""

    def __init__(self, *, says: bool) -> None:
        self._says = says
        self._read_at = time.monotonic()
        self._use = ""
        self._said = ""

    def update(self, job: Job) -> str:
        if job.status is not Status.RUNNING:
            self._use = ""
            return ""
        due = time.monotonic() - self._read_at >= METRICS_SECONDS
        if due and (self._says or err.is_terminal):
            self._read_at = time.monotonic()
            with suppress(GpubatchError):  # The job is still worth following.
                self._use = resource_use(job.metrics())
        own = list(filter(None, [progress_text(job), last_values(job)]))
        text = "; ".join(filter(None, [*own, self._use]))
        if self._says and text != self._said and (due or (own and not self._said)):
            self._said = text
            say((f"{time.strftime('%H:%M:%S')}{' ' * 13}", "dim"), text)
        return text


def watch_job(job: Job, target: Target, *, logs: bool, as_json: bool) -> None:
    follow_job(job, target.flags, logs=logs, as_json=as_json)
    if as_json:
        show_json(job.raw)
    elif job.result is not None:
        show(words.value_text(job.result))
    conclude(job, target.flags)


def watch_group(
    client: Client, name: str, target: Target, *, as_json: bool, logs: bool = False, at_least: int = 0
) -> None:
    if logs:
        warn(
            f"--logs follows one job, so it shows nothing of a group. For one: gpubatch logs -f ID{target.flags}"
        )
    group = follow_group(client, name, target.flags, at_least=at_least)
    if as_json:
        show_json(group.model_dump(mode="json"))
    conclude_group(group, target.flags)


def follow_job(job: Job, flags: str, *, logs: bool, as_json: bool, subject: str | None = None) -> None:
    """Reports each change of the job, and how it ended, on standard error. `subject` is what to watch again."""
    reporter, readings = StatusReporter(), _Readings(says=not (err.is_terminal or logs))
    # The runner's warnings are in the log and in the job, and either may come first.
    printer = LogPrinter(write=say if as_json else show, warn=reporter.warn_once)
    with detachable(subject or job.id, flags):
        batches = job.log_batches(follow=True) if logs else _polls(job)
        for events in _with_status_line(job, batches, reporter, readings):
            printer.print(events)
    reporter.tell(job)
    _tell_the_end(job)


def _polls(job: Job) -> Iterator[list[LogEvent]]:
    pause = pauses()
    while not job.ended:
        yield []
        time.sleep(next(pause))
        job.poll()


def _with_status_line(
    job: Job, batches: Iterator[list[LogEvent]], reporter: StatusReporter, readings: _Readings
) -> Iterator[list[LogEvent]]:
    """Yields each page that has log lines. The status line is cleared first, as the log goes to another stream."""
    while True:
        with _status_line() as draw:
            for events in batches:
                if events and job.status is not Status.RUNNING and not job.ended:
                    job.poll()  # It has started since it was last read, and that should be said first.
                reporter.tell(job, warnings=not job.ended)
                if events:
                    break
                draw(_Progress(job, readings.update(job)))
            else:
                return
        yield events


class _Progress:
    """Drawn anew at each refresh, so that its clock runs between polls."""

    def __init__(self, job: Job, readings: str) -> None:
        self._job = job
        self._readings = readings

    def __rich__(self) -> RenderableType:
        job = self._job
        parts = [timing(job)]
        if job.cost and job.started_at:
            parts.append(f"{words.dollars(job.cost.spent_usd)} so far")
        if job.diagnosis:
            parts.append(job.diagnosis.code)
        return styled(
            (_PHASES.get(job.status, "Ended" if job.ended else job.status), "bold"),
            (f": {', '.join(parts)}", "dim"),
            self._readings and f"\n{self._readings}",
        )


def _tell_the_end(job: Job) -> None:
    parts = [timing(job).capitalize()]
    if job.cost:
        parts.append(f"cost {words.dollars(job.cost.spent_usd)}")
    if job.exit_code:
        parts.append(f"exit code {job.exit_code}")
    if job.last_metrics:
        parts.append(last_values(job))
    at = f"{(job.finished_at or job.created_at).astimezone():%H:%M:%S}  "
    say((at, "dim"), words.coloured(job.status, 11), ", ".join(parts))
    if job.status is Status.SUCCEEDED:
        return
    if job.diagnosis:
        say()
        show_diagnosis(job.diagnosis, console=err)
    elif job.reason:
        say(job.reason)


def conclude(job: Job, flags: str) -> None:
    """Names the next command, and exits with 3 unless the job succeeded."""
    if job.status is Status.SUCCEEDED:
        hint("Its outputs", f"gpubatch download {job.id}{flags}")
        if job.followed_by:
            hint("Its pipeline goes on", f"gpubatch watch --pipeline {job.pipeline}{flags}")
        return
    fix = job.diagnosis.fix if job.diagnosis else ""
    logs, retry = f"gpubatch logs {job.id}", f"gpubatch retry {job.id}"
    say()
    # A command that the diagnosis has just shown is not shown again.
    if job.started_at and logs not in fix:
        hint("Its log", logs + flags)
    would_fail_again = job.source and job.source.ad_hoc and needs_other_options(job.diagnosis)
    if job.status is not Status.REJECTED and retry not in fix and not would_fail_again:
        hint("Try again", retry + flags)
    raise typer.Exit(JOB_FAILED)


def follow_group(client: Client, name: str, flags: str, *, at_least: int = 0) -> GroupSummary:
    """`at_least` is how many jobs it is known to have: a listing can lag behind a submit."""
    reporter, pause, told = StatusReporter(), pauses(), None
    read, ride_out = partial(client.group, name), client.api.outages.ride_out
    with detachable(name, flags, group=True), _status_line() as draw:
        while True:
            try:
                # Until the first answer, a wrong URL is likelier than an outage.
                group = ride_out(read) if told is not None or at_least else read()
            except NotFound:
                if not at_least:
                    raise
            else:
                ended = sum(number for status, number in group.counts.items() if status.ended)
                if ended == group.total >= at_least:
                    return group
                draw(_group_bar(group, ended))
                if not err.is_terminal and group.counts != told:
                    say(f"{ended:,} of {group.total:,} ended: {words.tally(group)}")
                told = group.counts
                reporter.explain(ride_out(partial(_why_waiting, client, group)))
            time.sleep(next(pause))


def _why_waiting(client: Client, group: GroupSummary) -> Diagnosis | None:
    waiting = next((one for one in (Status.RUNNABLE, Status.QUEUED) if group.counts.get(one)), None)
    sample = client.job_page(1, group=group.name, status=waiting)[0] if waiting else []
    return sample[0].diagnosis if sample else None


def _group_bar(group: GroupSummary, ended: int) -> RenderableType:
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    line = Table.grid(padding=(0, 2))
    line.add_row(
        ProgressBar(group.total, ended, width=24), styled(f"{ended:,}/{group.total:,}  {words.tally(group)}")
    )
    return line


def conclude_group(group: GroupSummary, flags: str) -> None:
    say((group.name, "bold"), f" has ended: {words.tally(group)}")
    hint("Compare them", f"gpubatch list --group {group.name}{flags}")
    if group.counts.get(Status.SUCCEEDED, 0) < group.total:
        hint("Retry the rest", f"gpubatch retry --group {group.name}{flags}")
        if group.counts.get(Status.FAILED):
            hint("Or with fixed code", f"gpubatch retry --group {group.name} --latest{flags}")
        raise typer.Exit(JOB_FAILED)
