"""Why a job that has ended did not succeed."""

import re

from gpubatch.domain.base.causes import HOST_FAULT, SETUP_FAILED, SIDECAR_FAILED, Cause, Diagnosis, Finding
from gpubatch.domain.base.wording import lines, listed, quoted
from gpubatch.domain.diagnosis.evidence import batch_says, with_evidence
from gpubatch.domain.diagnosis.failures.advice import FailureContext, advise
from gpubatch.domain.diagnosis.failures.left_out import explain_left_out
from gpubatch.domain.diagnosis.failures.log_ending import read_ending
from gpubatch.domain.diagnosis.failures.log_patterns import explain_log, explain_run_on_cpu
from gpubatch.domain.diagnosis.failures.quoting import last_error, quotes
from gpubatch.domain.diagnosis.failures.reason_rules import NOT_IN_IMAGE, REASON_RULES, match_reason
from gpubatch.domain.job.batch_job import FAILED_PULLS, NOT_STARTED, BatchContainer, BatchJob
from gpubatch.domain.job.report import Report

_RUNNER_CAUSES = (Cause.GPU_NOT_USABLE, Cause.DRIVER_TOO_OLD, Cause.DISK_FULL, Cause.EXIT_CODE)
_LONGEST_IN_SUMMARY = 200
_EXIT_CODES = {
    126: "126 means that the command could not be executed.",
    127: "127 means that a command, or a library that it needs, was not found.",
    132: "132 is SIGILL: the code uses an instruction that this processor lacks.",
    134: "134 is SIGABRT: native code gave up.",
    135: "135 is SIGBUS, often from a full /dev/shm.",
    137: "137 is SIGKILL. Lack of memory is the usual reason, but ECS did not say so.",
    139: "139 is SIGSEGV: native code crashed.",
    143: "143 is SIGTERM: something asked the job to stop.",
}


def explain_failure(
    job: BatchJob,
    *,
    log_tail: list[str] | None,
    report: Report | None,
    expects_report: bool,
    context: FailureContext,
) -> Diagnosis | None:
    """A diagnosis for a FAILED job, and for a SUCCEEDED one whose success is false. Otherwise None."""
    status_reason = job.status_reason or job.last.status_reason
    current_has_ended = any(one.reason or one.exit_code is not None for one in job.current.containers)
    containers = (job.current if current_has_ended else job.last).containers or [BatchContainer()]
    # The report of an attempt that lost its host says nothing about the next.
    latest = report if report and report.attempt >= len(job.attempts) else None
    no_report = expects_report and report is None

    if job.status == "SUCCEEDED":
        findings = _hidden_by_success(status_reason, containers[0], context)
        if no_report and not findings:
            findings = [_by_exit_code(0, no_report, context)]
        if not (findings or (latest and latest.exit_code)):
            return None
    else:
        findings = _from_reasons(status_reason, containers, expects_report, context)
    exit_code = (latest and latest.exit_code) or _exit_code(containers)
    if latest and latest.failure:
        if latest.failure.code == SIDECAR_FAILED:  # The runner says which, and that it ended the job.
            findings = [one for one in findings if one.code != SIDECAR_FAILED]
        findings.append(_from_runner(latest.failure))
    findings = _with_log(findings, log_tail, latest, exit_code, no_report, context)

    first, *others = _merged_by_code(findings)
    ending = [line for _, line in _reasons(status_reason, containers, harmless_too=True)]
    summary_has_exit_code = first.code == Cause.EXIT_CODE and not (latest and latest.failure)
    if exit_code is not None and not summary_has_exit_code:
        ending.append(f"The exit code was {exit_code}.")
    elif exit_code is None and latest and latest.exit_code == 0:
        ending.append("The runner had reported that the command succeeded, so its outputs are saved.")
    read_log = log_tail is not None or exit_code is None or first.cause is not Cause.EXIT_CODE
    return Diagnosis(
        **dict(with_evidence(first, *ending, *_lost_hosts(job))),
        others=others,
        not_checked=[] if read_log else ["The job's log was not read."],
    )


def _with_log(
    known: list[Finding],
    log_tail: list[str] | None,
    report: Report | None,
    exit_code: int | None,
    no_report: bool,
    context: FailureContext,
) -> list[Finding]:
    """Adds what the log shows to what ECS and the runner know. Gives at least one finding."""
    masked_tail = report.masked_log if report else []
    ending = read_ending(log_tail or masked_tail)
    found = explain_log(ending, context)
    plain = all(one.cause is Cause.EXIT_CODE for one in [*known, *filter(None, [found])])
    if report and plain and (not_shipped := explain_left_out(log_tail or masked_tail, report.left_out)):
        return [not_shipped, *known]
    if any(one.code != SETUP_FAILED for one in known):
        # A command that lost its sidecar has only symptoms to show.
        return known if known[0].code == SIDECAR_FAILED else [*known, *filter(None, [found])]

    # A program of the job's own has failed, so its last log lines are evidence.
    quotable = read_ending(masked_tail) if masked_tail else ending
    secret = context.has_secrets and not masked_tail
    if found:
        said = quotes(quotable._replace(last_words=None), may_hold_secrets=secret)
        in_setup = [line for one in known for line in (one.summary, *one.evidence)]
        return [with_evidence(found, *said, *in_setup)]
    first = known[0] if known else _by_exit_code(exit_code, no_report, context)
    error = last_error(quotable, may_hold_secrets=secret)
    if error and first.code == Cause.EXIT_CODE:  # Listings and a group's alert show only the summary.
        first = first.but(summary=f"{first.summary.removesuffix('.')}: {quoted(error, _LONGEST_IN_SUMMARY)}")
        if len(error) <= _LONGEST_IN_SUMMARY and not secret:  # The evidence would only repeat it.
            quotable = quotable._replace(exception=None)
    return [first.but(evidence=[*quotes(quotable, may_hold_secrets=secret), *first.evidence])]


def faults_despite_success(log_tail: list[str] | None, context: FailureContext) -> list[Finding]:
    """Signs that a job which succeeded did its work without the GPU."""
    return list(filter(None, [explain_run_on_cpu(read_ending(log_tail), context)]))


def lacks_python3(job: BatchJob, log_tail: list[str] | None) -> bool:
    """The last line is tini's or a shell's. Had the runner started, one of its own would follow."""
    last_line = log_tail[-1] if log_tail else ""
    missing = re.search(r"\bpython3( failed)?: (No such file or directory|(command )?not found)$", last_line)
    return job.last.main.exit_code == 127 and bool(missing)


def success_warnings(log_tail: list[str] | None) -> list[str]:
    """Warnings for a GPU job that succeeded, but may have run on the CPU."""
    return [
        " ".join([f"{fault.summary.removesuffix('.')} ({fault.code}).", *fault.evidence])
        for fault in faults_despite_success(log_tail, FailureContext())
    ]


def explain_reason(reason: str, evidence: str, context: FailureContext) -> Finding | None:
    """What a reason from Batch or ECS means, if it is one that we know."""
    rule = match_reason(quoted(reason, 2000))
    return rule and advise(rule.fault, [evidence], context)


def _reasons(
    status_reason: str | None, containers: list[BatchContainer], *, harmless_too: bool = False
) -> list[tuple[str, str]]:
    """Each reason, and the line of evidence that quotes it."""
    said = [(quoted(status_reason or ""), line) for line in batch_says(status_reason)]
    for container in containers:
        # After a failed pull, ECS runs a cached image if the host has one, and still reports the pull's error.
        ran = container.exit_code is not None and status_reason != NOT_STARTED
        if container.reason and (harmless_too or not (ran and container.reason.startswith(FAILED_PULLS))):
            whose = f"container {quoted(container.name)}" if len(containers) > 1 else "the container"
            said.append(
                (quoted(container.reason, 2000), f"ECS says of {whose}: {_start_and_end(container.reason)}")
            )
    return said


def _start_and_end(reason: str) -> str:
    """Docker and runc wrap an error in their own, so the end of a long reason says the most."""
    text = quoted(reason, 4000)
    return text if len(text) <= 600 else f"{text[:200]}…{text[-399:]}"


def _hidden_by_success(
    status_reason: str | None, main: BatchContainer, context: FailureContext
) -> list[Finding]:
    found = (explain_reason(reason, line, context) for reason, line in _reasons(status_reason, [main]))
    return [
        with_evidence(one, "Batch calls the job SUCCEEDED only because its exit code was 0.")
        for one in found
        if one and one.cause in (Cause.TIMEOUT, Cause.OUT_OF_MEMORY)
    ]


def _from_reasons(
    status_reason: str | None, containers: list[BatchContainer], has_runner: bool, context: FailureContext
) -> list[Finding]:
    findings = []
    exited = status_reason != NOT_STARTED and containers[0].exit_code
    matches = [(match_reason(reason), reason, line) for reason, line in _reasons(status_reason, containers)]
    # Any reason says more than the last rule, which knows only that the container did not start.
    for rule, reason, line in [one for one in matches if one[0] not in (None, REASON_RULES[-1])] or matches:
        if rule is None:
            continue
        lacks_python = has_runner and rule.fault is NOT_IN_IMAGE and "python3" in reason
        found = advise(Cause.RUNNER_NOT_STARTED if lacks_python else rule.fault, [line], context)
        if reason not in (quoted(status_reason or ""), quoted(containers[0].reason or "", 2000)):
            found = found.but(code=SIDECAR_FAILED)  # A change to the main container would not help.
        if not (exited and found.code == HOST_FAULT):  # Docker's fault did not make the command fail.
            findings.append(found)
    return findings


def _from_runner(failure: Finding) -> Finding:
    """The job's own code can write the report, so only some causes are accepted, and text is cut short."""
    # Alerts and programs read the code, so it must be a plain word, and can't claim a cause that is refused here.
    finer = re.fullmatch(r"[a-z][a-z0-9_]*", failure.code) and failure.code not in tuple(Cause)
    return Finding(
        cause=failure.cause if failure.cause in _RUNNER_CAUSES else Cause.EXIT_CODE,
        code=failure.code if finer else "",
        summary=quoted(failure.summary, 300),
        evidence=[quoted(line) for line in failure.evidence[:8]],
        fix=lines(*("  " * line.startswith("  ") + quoted(line) for line in failure.fix.splitlines()[:8])),
    )


def _exit_code(containers: list[BatchContainer]) -> int | None:
    return next((one.exit_code for one in containers if one.exit_code), containers[0].exit_code)


def _by_exit_code(exit_code: int | None, no_report: bool, context: FailureContext) -> Finding:
    if exit_code is None:
        return Finding(
            cause=Cause.UNKNOWN,
            summary="The job ended before its command finished, and Batch's reason is not a known fault.",
            evidence=["Ruled out: a timeout, lack of memory, a lost host and a failed pull."],
            fix="Start from the reason that is quoted. If somebody stopped the job, CloudTrail's CancelJob "
            "or TerminateJob event says who.",
        )
    if no_report and exit_code <= 128:  # a signal can kill the runner before it reports
        return advise(Cause.RUNNER_NOT_STARTED, ["The runner left no report."], context)
    return Finding(
        cause=Cause.EXIT_CODE,
        summary=f"The job's command exited with code {exit_code}.",
        evidence=[_EXIT_CODES[exit_code]] if exit_code in _EXIT_CODES else [],
        fix=lines("The command's own log has the rest.", context.next_step("logs")),
    )


def _lost_hosts(job: BatchJob) -> list[str]:
    lost = [str(number) for number, attempt in enumerate(job.attempts, 1) if attempt.lost_host]
    if not lost or len(job.attempts) == 1:
        return []
    return [f"Of {len(job.attempts)} attempts, these lost their host: {listed(lost, 10)}."]


def _merged_by_code(findings: list[Finding]) -> list[Finding]:
    merged: dict[str, Finding] = {}
    for finding in findings:
        merged[finding.code] = with_evidence(merged.get(finding.code, finding), *finding.evidence)
    return list(merged.values())
