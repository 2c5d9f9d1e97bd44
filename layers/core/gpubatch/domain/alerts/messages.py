"""The text of each alert: what happened, how we know, and what to do. It is plain text, to read well as email."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpubatch.domain.alerts.notes import AlertDigest, OpenAlert, UnreadableItem, WatchedFault, WebhookFailed
from gpubatch.domain.base.causes import Diagnosis
from gpubatch.domain.base.wording import command, counted, dollars, quoted, replace_controls, span
from gpubatch.domain.job.family import representatives
from gpubatch.domain.job.job import GroupSummary, Status
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.money import WARN_AT, Budget
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.job.retries import needs_a_fix
from gpubatch.domain.stack import Stack

JOBS_SHOWN = 10


class Alert(NamedTuple):
    subject: str
    message: str


def wants_alert(record: JobRecord) -> bool:
    if record.status is Status.REJECTED:
        return True  # it has no caller to tell
    if record.notify is None:
        return record.status is Status.FAILED and record.trigger.type != "api"
    return record.status.lower() in record.notify


def wants_summary(record: JobRecord) -> bool:
    return record.notify is None or wants_alert(record)


def job_ended(stack: Stack, record: JobRecord, now: float) -> Alert:
    cause = f": {record.diagnosis.code}" if record.diagnosis else ""
    cost = record.cost_at(now)
    facts = {
        "Job": record.id,
        "Started by": record.trigger.source or record.trigger.type,
        "After job": record.follows,
        "Submitted by": record.submitted_by,
        "Labels": ", ".join(f"{name}={value}" for name, value in record.labels.items()) or None,
        "Input": record.input_uri,
        "Outputs": record.output_uri if record.attempts else None,
        "Exit code": record.exit_code,
        "Estimated cost": dollars(cost.spent_usd) if cost and record.attempts else None,
    }
    commands = [f"status {record.id}", *([f"logs {record.id}"] if record.attempts else [])]
    if record.follows:
        commands.append(f"status --pipeline {record.pipeline_id}")
    # A failure that needs a fix says how to go on after it.
    if record.status is not Status.SUCCEEDED and not (record.attempts and needs_a_fix(record.diagnosis)):
        commands.append(f"retry {record.id}")
    return _alert(
        stack,
        f"{record.workload} {record.status}{cause}",
        f"A job of {record.workload} is {record.status}.",
        _explained(record.diagnosis) if record.diagnosis else _one_line(record.reason or ""),
        "\n".join(f"{name}: {_one_line(str(value))}" for name, value in facts.items() if value is not None),
        _listed("Warnings", record.warnings),
        _next(stack, *commands),
    )


def jobs_stuck(stack: Stack, queue: str, jobs: Sequence[LiveJobSummary], why: Diagnosis, now: float) -> Alert:
    longest = max(now - (job.waiting_since or job.since) for job in jobs)
    shown = [f"{job.id} ({job.workload}, {job.status})" for job in jobs[:JOBS_SHOWN]]
    state = "waiting long" if why.healthy else "stuck"
    moved = any(job.first_queue for job in jobs)
    where = _where(stack, queue) + (" and other pools" if moved else "")
    return _alert(
        stack,
        f"{counted(len(jobs), 'job')} {state}: {why.code}{where}",
        f"{counted(len(jobs), 'job')}{where} {'is' if len(jobs) == 1 else 'are'} {state}, "
        f"for {span(longest)} so far.",
        _explained(why),
        _listed("Jobs", shown + _more(len(jobs))),
        "Each job goes on trying the models and markets that it allows." if moved else "",
        "Nothing has been cancelled. You will hear once more, when this clears.",
        _next(stack, f"status {jobs[0].id}"),
    )


def cleared(stack: Stack, open_alert: OpenAlert, now: float) -> Alert:
    where = _where(stack, open_alert.queue)
    return _alert(
        stack,
        f"cleared: {open_alert.cause}{where}",
        f"Cleared: no job{where} waits for {open_alert.cause} any more, {span(now - open_alert.at)} "
        "after the alert. The jobs have started, moved to another queue or been cancelled.",
        _next(stack, "list"),
    )


def watched_jobs_stuck(
    stack: Stack, queue: str, ids: Sequence[str], names: Mapping[str, str], why: Diagnosis, waited: float
) -> Alert:
    """`ids` are the queue's first RUNNABLE jobs, of which Batch shows 100. `why` is about the first of them."""
    count = f"{'at least ' * (len(ids) >= 100)}{counted(len(ids), 'job')}"
    shown = [f"{one} ({names[one]})" if one in names else one for one in ids[:JOBS_SHOWN]]
    return _alert(
        stack,
        f"stuck: {why.code} in {queue}",
        f"The Batch queue {queue} has {count} in RUNNABLE. The first below has not moved for {span(waited)}.",
        _explained(why),
        _listed("Jobs", shown + ["and more"] * (len(ids) > JOBS_SHOWN)),
        "gpubatch only watches this queue, and never touches its jobs. You will hear once more, when this clears.",
        "Next:\n" + command("gpubatch", "doctor", "--batch-job", ids[0], "--region", stack.region),
    )


def queue_not_watched(stack: Stack, queue: str, why: Diagnosis) -> Alert:
    return _alert(stack, f"not watching {queue}", _explained(why))


def watched_cleared(stack: Stack, queue: str, fault: WatchedFault, now: float) -> Alert:
    return _alert(
        stack,
        f"cleared: {fault.code} in {queue}",
        f"Cleared: {fault.code} no longer applies to the Batch queue {queue}, {span(now - fault.at)} after the alert.",
    )


def group_ended(stack: Stack, summary: GroupSummary, records: Sequence[JobRecord]) -> Alert:
    counts = ", ".join(f"{count:,} {status.lower()}" for status, count in summary.counts.items())
    failed = [(record, record.diagnosis) for record in representatives(records) if record.diagnosis]
    causes = Counter(why.code for _, why in failed)
    example = {why.code: record for record, why in failed}
    return _alert(
        stack,
        f"group {summary.name} ended: {counts}",
        f"The group {summary.name} has ended, with {counted(summary.total, 'job')}: {counts}. "
        f"Its estimated cost is {dollars(summary.spent_usd)}.",
        _listed(
            "Failures",
            [
                f"{count:,} x {cause}, such as {example[cause].id}: {example[cause].reason}"
                for cause, count in causes.most_common()
            ],
        ),
        _next(
            stack,
            *(f"{verb} --group {summary.name}" for verb in ["list", "download", *(["retry"] * bool(failed))]),
        ),
        "To retry them with a fix that you have applied, add --latest."
        if any(needs_a_fix(why) for _, why in failed)
        else "",
    )


def more_jobs_ended(stack: Stack, digest: AlertDigest) -> Alert:
    return _alert(
        stack,
        f"{digest.workload}: more jobs {digest.status}",
        f"Besides those that had an alert each, about {counted(digest.count, 'job')} of {digest.workload} "
        f"ended as {digest.status} in the last minutes.",
        _next(stack, f"list --workload {digest.workload} --status {digest.status}"),
    )


def budget_nearly_gone(stack: Stack, month: str, budget: Budget, *, spent: bool) -> Alert:
    what = "spent" if spent else "spent or reserved"
    return _alert(
        stack,
        f"{WARN_AT:.0%} of the monthly budget is {what}",
        f"At least {WARN_AT:.0%} of the budget for {month} is {what}, by estimate.",
        f"Budget: {dollars(budget.limit_usd)}\nSpent: {dollars(budget.spent_usd)}\n"
        f"Reserved by live jobs, which give back what they don't use: {dollars(budget.reserved_usd)}",
        "A job that does not fit in the rest is held (budget_exhausted). Running jobs are never stopped.",
        _next(stack, "cost"),
    )


def unreadable(stack: Stack, items: Sequence[UnreadableItem]) -> Alert:
    return _alert(
        stack,
        f"{counted(len(items), 'stored item')} can't be read",
        f"{counted(len(items), 'stored item')} can't be read. Everything else goes on.",
        _listed(
            "Evidence", [f"{item.what}: {item.reason}" for item in items[:JOBS_SHOWN]] + _more(len(items))
        ),
        "Such a job is left out of listings and is not looked after, so check in Batch that it has ended. "
        "Such a workload starts no jobs, and its uploads are not kept for later.",
        "Fix:\nIf the stack was rolled back, deploy the later release again. Otherwise apply such a workload "
        f"again, and restore or delete any other item in the table {stack.table}.",
    )


def webhook_failed(stack: Stack, note: WebhookFailed) -> Alert:
    return _alert(
        stack,
        f"{note.workload}: a webhook could not be delivered",
        f"The end of job {note.job_id} did not reach the webhook of {note.workload}, and is not tried again.",
        _listed("Evidence", [note.error]),
        "Fix:\nRepair the receiver, or apply the workload with another `webhook`. Deliveries that still wait "
        "then go there. Read the jobs that it missed from the API: their `webhook.state` is failed.",
        "For a day, other failed deliveries of this workload bring no further alert.",
        _next(stack, f"status {note.job_id}", f"list --workload {note.workload} --json"),
    )


def webhooks_late(stack: Stack, note: WebhookFailed) -> Alert:
    return _alert(
        stack,
        f"{note.workload}: webhooks are late",
        f"The webhook of job {note.job_id} has waited for over an hour to be tried. Nothing is lost.",
        "Fix:\nIf the jobs of this workload show attempts, its receiver is too slow for so many. If they show none, "
        "the function that sends them is failing or throttled: look for its errors in the functions' log group.",
        "For a day, this workload's late deliveries bring no further alert.",
        _next(stack, f"status {note.job_id}", f"list --workload {note.workload} --json"),
    )


def _alert(stack: Stack, subject: str, *paragraphs: str) -> Alert:
    footer = f"Sent by the gpubatch stack {stack.name}, in {stack.region} of account {stack.account}."
    message = "\n\n".join(paragraph for paragraph in [*paragraphs, footer] if paragraph)
    # SNS takes a subject of under 100 characters, with no line break or other control character.
    return Alert(
        quoted(f"[{stack.name[:24]}] {subject}")[:99], replace_controls(message, lambda _: "\ufffd") + "\n"
    )


def _explained(why: Diagnosis) -> str:
    parts = [
        f"{_one_line(why.summary)} ({why.code})",
        _listed("Evidence", why.evidence),
        f"Fix:\n{why.fix}" if why.fix else "",
        _listed("Also wrong", [f"{other.summary} ({other.code})" for other in why.others]),
        _listed("Not checked", why.not_checked),
    ]
    return "\n\n".join(part for part in parts if part)


def _listed(title: str, lines: Sequence[str]) -> str:
    return "\n".join([f"{title}:", *(f"  - {_one_line(line)}" for line in lines)]) if lines else ""


def _more(total: int) -> list[str]:
    return [f"and {total - JOBS_SHOWN:,} more"] if total > JOBS_SHOWN else []


def _next(stack: Stack, *commands: str) -> str:
    return "\n".join(["Next:", *(f"  {stack.command(command)}" for command in commands)])


def _where(stack: Stack, queue: str) -> str:
    return f" on {stack.pool_of(queue)}" if queue else ""


def _one_line(text: str) -> str:
    """A key or a name may hold a line break, and must not pass for a line of ours."""
    return text.replace("\n", "\\n")
