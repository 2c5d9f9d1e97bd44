"""One job, a list of them, and the plan for one."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from gpubatch.client.job import Job
from gpubatch.client.progress import format_bytes
from gpubatch.domain.base.units import format_duration
from gpubatch.domain.base.wording import counted
from gpubatch.domain.job.job import Attempt, Delivery, Source, Status
from gpubatch.domain.job.report import GpuUse
from gpubatch.domain.job.time_spent import TimeSpent
from gpubatch_cli.output import Piece, show, show_facts, show_table, warn
from gpubatch_cli.views import words
from gpubatch_cli.views.diagnosis import show_diagnosis
from gpubatch_cli.views.metrics import last_values, progress_text

MOST_PASSED_OVER = 8
COMMAND_WIDTH = 48


def field_of(job: Job, path: str) -> Any:
    """Such as `result.loss`; None if the job lacks it. A name may itself hold dots, as `eval.loss` does."""
    if job.result is None and path.startswith("result."):  # Its last metrics stand in for a result.
        return job.last_metrics.get(path.removeprefix("result."))
    value: Any = job.raw
    while isinstance(value, dict) and path not in value and "." in path:
        name, _, path = path.partition(".")
        value = value.get(name)
    return value.get(path) if isinstance(value, dict) else None


def show_job(job: Job) -> None:
    show((job.id, "bold"), "  ", job.workload, "  ", words.coloured(job.status))
    show()
    show_facts(_facts(job))
    if job.history:
        show()
        rows: list[list[Piece]] = [
            [(f"{one.at.astimezone():%b %d %H:%M:%S}", "dim"), words.coloured(one.status), one.note or ""]
            for one in job.history
        ]
        show_table(["", "", ""], rows, indent=2)
    if job.diagnosis:
        show()
        show_diagnosis(job.diagnosis)
    for warning in job.warnings:
        show(("\nWarning: ", "yellow"), warning)
    if job.time_spent and job.time_spent.advice:
        show(("\nMost of the time was not the command.", "bold"))
        for line in job.time_spent.advice:
            show(f"  {line}")


def _facts(job: Job) -> Iterator[tuple[str, str | None]]:
    person = f" by {job.submitted_by}" if job.submitted_by else ""
    yield "Submitted", f"{words.ago(job.created_at)}{person} ({job.trigger.source})"
    yield "Owner", job.owner
    yield "Revision", str(job.revision or "")
    if job.source:
        yield from _source(job.source)
    yield "Group", job.group
    yield "Labels", shlex.join(f"{name}={value}" for name, value in job.labels.items())
    yield "Params", words.shortened(words.assignments(job.params), 400)
    yield "Input", job.input_uri
    if job.trigger.files:
        yield "Files", f"{job.trigger.files:,} of that folder; `gpubatch inputs {job.id}` lists them"
    yield from ((f"Input {name}", uri) for name, uri in job.inputs.items())
    yield "Output", job.output_uri
    yield "Needs", ", ".join(job.depends_on)
    yield "Pipeline", job.pipeline if job.follows or job.followed_by else None
    yield "Follows", job.follows
    yield "Followed by", ", ".join(job.followed_by)
    yield "Retry of", job.retry_of
    yield "Retried by", job.retried_by
    yield "Resumes from", job.resume_from
    yield "Host", words.host(job.placement) if job.placement else None
    yield "Time", _time_spent(job.time_spent) if job.time_spent else timing(job)
    if job.cost:
        yield (
            "Cost",
            f"{words.dollars(job.cost.spent_usd)} of at most {words.dollars(job.cost.max_usd)} (estimates)",
        )
    if len(job.attempts) > 1:
        yield from ((f"Attempt {one.number}", _attempt(one)) for one in job.attempts)
    yield "Progress", progress_text(job)
    yield "Metrics", last_values(job, most=10)
    yield "GPU use", _gpu_use(job.gpu_use) if job.gpu_use else None
    yield "Exit code", None if job.exit_code is None else str(job.exit_code)
    yield "Reason", None if job.diagnosis else job.reason
    yield "Result", None if job.result is None else words.shortened(words.value_text(job.result), 2000)
    yield "Webhook", _delivery(job.webhook) if job.webhook else None
    yield "Batch job", job.batch_job_id


def _delivery(delivery: Delivery) -> str:
    text = delivery.state + (f", {counted(delivery.attempts, 'attempt')}" if delivery.attempts else "")
    if delivery.next_attempt_at and delivery.error:
        text += f", the next after {delivery.next_attempt_at.astimezone():%b %d %H:%M:%S}"
    return f"{text}. {delivery.error}" if delivery.error else text


def _source(source: Source) -> Iterator[tuple[str, str | None]]:
    yield "Command", words.shortened(words.command(source.command), 400)
    yield (
        "Image",
        source.image + (f" ({words.short_hash(source.image_digest)})" if source.image_digest else ""),
    )
    if source.code_sha256:
        commit = source.git_commit and words.commit(source.git_commit, dirty=source.git_dirty)
        yield (
            "Code",
            words.short_hash(f"sha256:{source.code_sha256}") + (f", from {commit}" if commit else ""),
        )


def timing(job: Job) -> str:
    waited, ran = _seconds_waited_and_run(job)
    return f"waited {words.lasted(waited)}" + (f", ran {words.lasted(ran)}" if job.started_at else "")


def _seconds_waited_and_run(job: Job) -> tuple[float, float]:
    end = job.finished_at or datetime.now(UTC)
    ran = 3600 * sum(attempt.hours(end.timestamp()) for attempt in job.attempts)
    return (end - job.created_at).total_seconds() - ran, ran


def _time_spent(spent: TimeSpent) -> str:
    phases = {
        "waiting": spent.waiting,
        "earlier attempts": spent.earlier_attempts,
        "pulling": spent.pulling,
        "fetching": spent.fetching,
        "setup": spent.setup,
        "GPU check": spent.gpu_check,
        "command": spent.command,
        "saving": spent.saving,
    }
    shown = {name: seconds for name, seconds in phases.items() if seconds >= 1 or name == "command"}
    return ", ".join(f"{name} {format_duration(seconds)}" for name, seconds in shown.items())


def _attempt(attempt: Attempt) -> str:
    ran = (
        f"ran {words.span(attempt.started_at, attempt.stopped_at)}" if attempt.started_at else "never started"
    )
    end = ", and its host was lost" if attempt.interrupted else ""
    return f"{attempt.instance_type}, {attempt.market.label}: {ran}{end}"


def _gpu_use(use: GpuUse) -> str:
    memory = f"{use.memory_peak_mib / 1024:.1f} of {use.memory_total_mib / 1024:.1f} GiB"
    return f"{use.utilization_mean:.0f}% on average, and at most {memory} ({use.name})"


def show_jobs(jobs: Sequence[Job], fields: Sequence[str] = (), *, indent: int = 0) -> None:
    """`fields` are further columns, such as `params.lr`."""
    columns: dict[str, list[Piece]] = {
        "ID": [job.id for job in jobs],
        "WORKLOAD": [job.workload for job in jobs],
        "STATUS": [words.coloured(job.status) for job in jobs],
    }
    for field in fields:
        values = (field_of(job, field) for job in jobs)
        columns[field] = [words.NOTHING if one is None else _cell(one) for one in values]
    if not fields:
        columns["GPU"] = [words.gpus_of(job.placement) if job.placement else words.NOTHING for job in jobs]
        columns["CREATED"] = [words.ago(job.created_at) for job in jobs]
        columns["BY"] = [words.shortened(job.submitted_by or f"({job.trigger.source})", 24) for job in jobs]
    columns["RAN"] = [ran_for(job) for job in jobs]
    columns["COST"] = [cost_of(job) for job in jobs]
    if any(job.source and job.source.ad_hoc for job in jobs):
        columns["REV"] = [str(job.revision or words.NOTHING) for job in jobs]
        columns["COMMAND"] = _commands(jobs)
    if any(map(why_of, jobs)):
        columns["WHY"] = [why_of(job) for job in jobs]
    show_table(
        list(columns),
        zip(*columns.values(), strict=True),
        right=("CREATED", "RAN", "COST", "REV"),
        indent=indent,
    )


def _commands(jobs: Sequence[Job]) -> list[Piece]:
    """What tells runs apart. A long command is shown from where it first differs from the one most like it."""
    commands = [tuple(job.source.command) if job.source and job.source.ad_hoc else () for job in jobs]
    ordered = sorted({*commands})
    shared = dict.fromkeys(ordered, 0)
    for one, other in pairwise(ordered):
        length = next((at for at, word in enumerate(one) if word != other[at]), len(one))
        shared[one], shared[other] = max(shared[one], length), length
    return [_command_cell(command, shared[command]) for command in commands]


def _command_cell(command: tuple[str, ...], shared: int) -> str:
    text = shlex.join(command)
    # The word before the difference is kept, as it is usually the option's name.
    if len(shlex.join(command[: shared + 1])) > COMMAND_WIDTH - 3 and shared > 2:
        text = f"... {shlex.join(command[shared - 1 :])}"
    return words.shortened(text, COMMAND_WIDTH)


def _cell(value: Any) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else words.value_text(value)
    return words.shortened(text.rstrip("/").rpartition("/")[2] if text.startswith("s3://") else text, 40)


def ran_for(job: Job) -> str:
    _, ran = _seconds_waited_and_run(job)
    return words.lasted(ran) if job.started_at else words.NOTHING


def cost_of(job: Job) -> str:
    return words.dollars(job.cost.spent_usd) if job.cost else words.NOTHING


def why_of(job: Job) -> str:
    why = job.diagnosis.code if job.diagnosis else ""
    if not why and job.status is Status.REJECTED:
        why = words.shortened(job.reason or "", 50)
    return ", ".join(filter(None, [why, job.retried_by and f"retried by {job.retried_by}"]))


def show_plan(job: Job, count: int = 1) -> None:
    """The answer to a dry run, for one job or for each of `count`."""
    assert job.placement and job.cost
    memory = format_bytes(job.placement.memory_mib * 2**20)
    share = f"{counted(job.placement.vcpus, 'vCPU')} and {memory} of memory"
    ceiling = words.dollars(job.cost.max_usd * count)
    # A stack of an earlier release names only the fallback.
    others = [place for place in job.places or filter(None, [job.fallback]) if place != job.placement]
    most = job.max_usd_after_moves
    after_moves = f"; {words.dollars(most * count)} on the most expensive of those" if most else ""
    facts = [
        ("Jobs", f"{count:,}" if count > 1 else ""),
        ("Would run", words.host(job.placement)),
        ("With", share),
        *(("" if n else "Could move to", words.host(place)) for n, place in enumerate(others)),
        ("At most", f"{ceiling}, if every attempt ran to its timeout{after_moves}"),
        ("Params", words.shortened(words.assignments(job.params), 400) if count == 1 else ""),
    ]
    show_facts(facts, indent=0)
    shown = {(place.instance_type, place.market) for place in others}
    if passed_over := [one for one in job.passed_over if (one.instance_type, one.market) not in shown]:
        show()
        rows = [
            [
                one.instance_type,
                one.gpu or "CPU",
                one.market.label,
                words.price(one.hourly_usd),
                one.reason,
            ]
            for one in passed_over[:MOST_PASSED_OVER]
        ]
        show_table(["PASSED OVER", "GPU", "MARKET", "AN HOUR", "WHY"], rows, right=["AN HOUR"])
        if more := len(passed_over[MOST_PASSED_OVER:]):
            show((f"and {more} more, which --json lists", "dim"))
    if job.diagnosis:
        show()
        show_diagnosis(job.diagnosis, heading="It would wait")
    for warning in job.warnings:
        warn(warning)
