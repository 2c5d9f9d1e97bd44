"""Finds why a Batch job waits or failed: any job, in any queue, with read-only calls."""

from collections.abc import Callable

from gpubatch.domain.base.causes import Cause, Diagnosis, Finding
from gpubatch.domain.base.errors import NotFound
from gpubatch.domain.base.wording import listed
from gpubatch.domain.diagnosis.evidence import batch_says, with_evidence
from gpubatch.domain.diagnosis.failures.explain import explain_failure, faults_despite_success
from gpubatch.domain.diagnosis.waiting import job_rules
from gpubatch.domain.diagnosis.waiting.environment_facts import FixTarget
from gpubatch.domain.diagnosis.waiting.facts import JobFacts
from gpubatch.domain.diagnosis.waiting.launch_errors import all_launch_evidence
from gpubatch.domain.diagnosis.waiting.verdict import (
    WaitFacts,
    conclude,
    explain_cancellation,
    judge,
    queue_faults,
    unread,
)
from gpubatch.services.diagnosis.inspection import Inspector, ParallelReads, ReadCache
from gpubatch.services.diagnosis.survey import assess_queue

_MAX_JOBS_FOLLOWED = 3  # how many jobs to follow, from one to the one that it waits for


class Diagnostician:
    """A call that fails is reported in `not_checked`; it never raises, and is never a finding."""

    def __init__(self, inspector: Inspector, now: Callable[[], float]) -> None:
        self._inspector = inspector
        self._now = now
        self._cache = ReadCache(now)

    def wait(
        self,
        batch_job_id: str,
        *,
        waited_seconds: float,
        blocked_reason: str | None = None,
        stack: str | None = None,
    ) -> Diagnosis | None:
        """Why the job has not started, or None if it is no longer waiting."""
        search = self._search(stack)
        found = search.jobs(batch_job_id)
        if found is None:
            return search.conclude([unread("the job")])
        return search.wait(found[0], waited_seconds, blocked_reason) if found else None

    def job(self, batch_job_id: str, *, stack: str | None = None) -> Diagnosis | None:
        """For a job in any state. None if it is running, or has really succeeded."""
        search = self._search(stack)
        found = search.jobs(batch_job_id)
        if found is None:
            return search.conclude([unread("the job")])
        if not found:
            raise NotFound(
                f"Batch has no job {batch_job_id} in {self._inspector.region}. Check the Region and the "
                "account; Batch forgets a job about a week after it ends."
            )
        return search.end(found[0]) if found[0].state.ended else search.wait(found[0])

    def _search(self, stack: str | None) -> "_Search":
        target = FixTarget(self._inspector.region, stack)
        return _Search(self._inspector, ParallelReads(self._cache), target, self._now())


class _Search:
    """One diagnosis, which may lead from a job to its child, its dependency or the job ahead of it."""

    def __init__(self, inspector: Inspector, reads: ParallelReads, target: FixTarget, now: float) -> None:
        self._inspector, self._reads, self._target, self._now = inspector, reads, target, now
        self._followed = 0
        self._room_coming: dict[str, int] = {}  # for each job whose queue was assessed

    def conclude(self, findings: list[Finding]) -> Diagnosis:
        return conclude(findings, self._reads.not_checked, self._reads.failures)

    def jobs(self, *ids: str) -> list[JobFacts] | None:
        return self._reads.call("The job", lambda: self._inspector.jobs(ids))

    def wait(self, job: JobFacts, waited: float | None = None, reason: str | None = None) -> Diagnosis | None:
        status = job.state.status
        if waited is None:
            # Batch keeps no time for the start of a wait: this is the earliest that it can have been.
            since = job.state.attempts[-1].stopped_at if job.state.attempts else job.state.created_at
            waited = self._now - (since or self._now)
        if job.state.ended or status == "RUNNING":
            return None
        if status == "STARTING":
            return self.conclude([self._starting(job, waited)])
        if job.children is not None and (child := self._child(job, "RUNNABLE", "STARTING")):
            return self._for_parent(job, child, self.wait(child, waited, reason))
        if status == "PENDING":
            if held := self._dependency(job):
                return self.conclude([held])
            if job.children and job.children.get("RUNNING"):
                return None
        reason = reason or job.state.status_reason
        first, *others = self._runnable(job, waited, reason)
        found = self.conclude([with_evidence(first, *batch_says(reason)), *others])
        return found.but(room_coming=self._room_coming.get(job.state.id, 0))

    def end(self, job: JobFacts) -> Diagnosis | None:
        reason = job.state.status_reason or ""
        if job.state.status == "FAILED" and (job.stopped_by_user or "JobStateTimeLimit" in reason):
            return self.conclude([explain_cancellation(reason)])
        if part := self._deciding_part(job):
            return self._for_parent(job, part, self.end(part))
        group, stream = job.log_group, job.state.last.main.log_stream or job.state.current.main.log_stream
        tail = (
            self._reads.start("The log", self._inspector.log_tail, group, stream)()
            if group and stream
            else None
        )
        found = explain_failure(
            job.state, log_tail=tail, report=None, expects_report=False, context=job.context
        )
        if found is None:
            quiet = faults_despite_success(tail, job.context)
            return self.conclude(quiet) if quiet else None
        if found.cause is Cause.DEPENDENCY_FAILED and (failed := self._dependency(job)):
            found = found.but(evidence=[*failed.evidence, *found.evidence])
        return found.but(
            not_checked=self._reads.not_checked or found.not_checked, read_failures=self._reads.failures
        )

    def _child(self, parent: JobFacts, *statuses: str) -> JobFacts | None:
        for status in statuses:
            ids = self._reads.start("The array's children", self._inspector.child, parent.state.id, status)()
            if ids and (found := self.jobs(*ids)):
                return found[0]
        return None

    def _deciding_part(self, job: JobFacts) -> JobFacts | None:
        """The array child or the main node that decided the job's outcome."""
        if job.children is not None and job.state.status == "FAILED":
            return self._child(job, "FAILED")
        found = self.jobs(job.main_node) if job.main_node else None
        return found[0] if found and found[0].state.ended else None

    def _for_parent(self, parent: JobFacts, part: JobFacts, found: Diagnosis | None) -> Diagnosis | None:
        counts = listed(f"{n} {status}" for status, n in (parent.children or {}).items() if n)
        about = f"This is about {part.state.id}." + (f" The array's children: {counts}." if counts else "")
        return found and found.but(evidence=[about, *found.evidence])

    def _follow(self, job: JobFacts) -> Diagnosis | None:
        self._followed += 1
        return self.wait(job) if self._followed <= _MAX_JOBS_FOLLOWED else None

    def _dependency(self, job: JobFacts) -> Finding | None:
        others = self.jobs(*job.depends_on) if job.depends_on else []
        if others is None:
            return unread("the jobs that it depends on")
        urgency = ("FAILED", "RUNNABLE", "PENDING", "STARTING", "SUBMITTED", "RUNNING")
        for status in urgency:
            for other in others:
                if other.state.status == status:
                    return job_rules.on_dependency(job, other, self._follow(other))
        return None

    def _starting(self, job: JobFacts, waited: float) -> Finding:
        start = self._reads.start
        task = start("The job's task", self._inspector.task, job.task)() if job.task else None
        host = (
            start("The job's host", self._inspector.container_instance, task.host)()
            if task and task.host
            else None
        )
        return job_rules.starting(job, task, host, self._target, now=self._now, waited=waited)

    def _runnable(self, job: JobFacts, waited: float, reason: str | None) -> list[Finding]:
        start, name = self._reads.start, job.state.queue
        asked_front = start("The front of the queue", self._inspector.front, name)
        queues = start("The queue", self._inspector.queues, (name,))()
        if not queues:
            return [unread("its queue")]
        faults = queue_faults(queues[0], self._target, for_new_job=False)
        front = asked_front() or []
        stalled = self._now - front[0].since if front and front[0].since else None
        assessments = assess_queue(
            queues[0],
            job.demand,
            self._inspector,
            self._reads,
            target=self._target,
            now=self._now,
            waited=waited,
            stalled=stalled or 0,
        )
        if not assessments:
            return faults or [unread("the queue's compute environments")]
        self._reads.not_checked += [why for one in assessments for why in one.not_checked]
        self._room_coming[job.state.id] = sum(one.facts.room_coming for one in assessments)

        ids = [place.job_id for place in front]
        ahead = ids.index(job.state.id) if job.state.id in ids else len(ids)
        unseen = any(one.facts.container_instances is None for one in assessments)
        wait = WaitFacts(
            waited=waited if ahead or stalled is None else min(waited, stalled),
            batch_reason=reason,
            jobs_ahead=ahead,
            queue_runs_jobs=(unseen or queues[0].fair_share)
            and bool(start("Running jobs", self._inspector.runs_jobs, name)()),
            fair_share=queues[0].fair_share,
        )
        findings = [*faults, *judge(assessments, wait)]
        if job_rules.is_stuck(findings[0]) and findings[0].cause is not Cause.QUOTA_IN_USE:
            return findings
        # The job has no lasting fault of its own, so look for a resource or an earlier job that holds it up.
        first = self._consumable(job) or (self._blocker(job, ids[0], findings[0]) if ahead else None)
        if first:
            failures = [line for one in assessments for line in all_launch_evidence(one.facts)]
            return [with_evidence(first, *failures), *filter(job_rules.is_stuck, findings)]
        return findings

    def _consumable(self, job: JobFacts) -> Finding | None:
        for name, wanted in job.demand.consumables:
            resource = self._reads.start("A consumable resource", self._inspector.consumable, name)()
            if resource and (short := job_rules.on_consumable(resource, wanted, self._target)):
                return short
        return None

    def _blocker(self, job: JobFacts, head_id: str, own: Finding) -> Finding | None:
        for head in self.jobs(head_id) or []:
            why = self._follow(head) if head.demand != job.demand else None
            if why and job_rules.is_stuck(why) and why.cause is not own.cause:
                return job_rules.behind(head, why, self._target)
        return None
