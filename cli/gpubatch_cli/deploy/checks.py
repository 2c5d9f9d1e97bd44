"""What would fail a deploy, or leave the stack stuck, and can be known before it starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpubatch.aws.clients import Aws
from gpubatch.aws.cloudformation import Stack, Stacks
from gpubatch.aws.deploy_checks import why_no_http_apis
from gpubatch.aws.inspect import AwsInspector
from gpubatch.domain.alerts.watched import ALL_QUEUES
from gpubatch.domain.base.causes import Finding
from gpubatch.domain.base.errors import checking
from gpubatch.domain.base.hints import misspelt
from gpubatch.domain.base.wording import counted, listed, span
from gpubatch.template import parse
from gpubatch_cli.deploy import problems
from gpubatch_cli.deploy.pools import Pool, read_pools
from gpubatch_cli.deploy.preview import Preview

MAX_VARIABLE_BYTES = 4096
# CloudFormation gives a resource two hours. The rest is for Batch to take the old hosts down.
_SAFE_WAIT_SECONDS = 100 * 60


@dataclass
class Checks:
    """Only a definite answer is a fault. A check that could not be made is a warning."""

    aws: Aws
    flags: str  # the options that name the stack, for the commands in a fix
    now: float
    faults: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def on_free_plan(self) -> bool:
        with checking("whether the account is on the Free plan", self.warnings.append):
            return AwsInspector(self.aws).on_free_plan()
        return False

    def pools(self, stack: Stack) -> list[Pool] | None:
        with checking("the stack's hosts and running jobs", self.warnings.append):
            return read_pools(self.aws, stack, self.now)
        return None

    def region(self) -> None:
        with checking(f"whether {self.aws.region} has HTTP APIs", self.warnings.append):
            if said := why_no_http_apis(self.aws):
                self.faults.append(problems.region_not_supported([said]))

    def watched_queues(self, setting: str) -> None:
        """Only a warning, since the queue may be made later."""
        if setting in ("", ALL_QUEUES):
            return
        with checking("whether the queues in WatchQueues exist", self.warnings.append):
            existing = [queue.name for queue in AwsInspector(self.aws).queues(())]
            for name in dict.fromkeys(setting.split(",")):
                if name not in existing:
                    hint = f" Did you mean {near}?" if (near := misspelt(name, existing)) else ""
                    self.warnings.append(
                        f"WatchQueues names {name}, but {self.aws.region} has no such queue.{hint}"
                    )

    def variables(self, planned: Preview) -> None:
        function, size = max(planned.variable_bytes().items(), key=lambda pair: pair[1])
        if size > MAX_VARIABLE_BYTES:
            over = size - MAX_VARIABLE_BYTES
            self.faults.append(
                problems.variables_too_large(
                    [f"{function}'s would take about {size:,} bytes, {over:,} too many."]
                )
            )

    def update(self, stack: Stack, pools: Sequence[Pool], planned: Preview, max_vcpus: int) -> None:
        kept = [pool for pool in pools if planned.has(pool.resource)]
        busy = [pool for pool in kept if pool.running or pool.environment.desired_vcpus > max_vcpus]
        changing = self._with_new_hosts(stack, busy, planned) if busy else []
        # Batch may pass the limit by one host, and then refuses any update that repeats the limit.
        updated = [pool for pool in kept if pool in changing or pool.environment.max_vcpus != max_vcpus]
        if over := [pool for pool in updated if pool.environment.desired_vcpus > max_vcpus]:
            evidence = [f"{pool.queue} wants {pool.environment.desired_vcpus} vCPUs now." for pool in over]
            self.faults.append(
                problems.max_vcpus_in_use([f"MaxVcpus would be {max_vcpus}.", *evidence], self.flags)
            )
        self._running_jobs(changing)

    def _with_new_hosts(self, stack: Stack, pools: Sequence[Pool], planned: Preview) -> list[Pool]:
        with checking("whether the hosts change, so it is assumed that they do", self.warnings.append):
            template = parse(Stacks(self.aws).template(stack))
            present = Preview(template, stack.parameters, stack.name, str(self.aws.region))
            return [pool for pool in pools if present.hosts(pool.resource) != planned.hosts(pool.resource)]
        return list(pools)

    def _running_jobs(self, changing: Sequence[Pool]) -> None:
        jobs = sorted((job for pool in changing for job in pool.running), key=lambda job: -job.ends_by)
        if not jobs:
            return
        queues = listed(pool.queue for pool in changing if pool.running)
        running = f"This replaces the hosts of {queues}, with {counted(len(jobs), 'job')} running."
        longest = jobs[0].ends_by - self.now
        if longest <= _SAFE_WAIT_SECONDS:
            self.warnings.append(
                f"{running} They go on, and the deploy may wait for them: {span(longest)} at most."
            )
            return
        limit = "has no timeout" if math.isinf(longest) else f"may run for another {span(longest)}"
        self.faults.append(problems.jobs_hold_hosts([running, f"The job {jobs[0].id} {limit}."], self.flags))
