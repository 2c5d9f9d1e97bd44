"""Batch: jobs, queues and compute environments."""

from typing import Any

from gpubatch.aws.inspect.capabilities import OWN_INTERFACE, required_by
from gpubatch.aws.inspect.reads import Reads
from gpubatch.domain.diagnosis.failures.advice import FailureContext
from gpubatch.domain.diagnosis.waiting.facts import (
    Consumable,
    Demand,
    Environment,
    JobFacts,
    Queue,
    QueuedJob,
    Shape,
    TemplateRef,
)
from gpubatch.domain.job.batch_job import parse_batch_job
from gpubatch.domain.workload.spec import MAIN_CONTAINER


class BatchReads(Reads):
    def jobs(self, ids: tuple[str, ...]) -> list[JobFacts]:
        return [_job(one) for one in self._get("batch:DescribeJobs", jobs=list(ids)).get("jobs", [])]

    def child(self, array_id: str, status: str) -> list[str]:
        """The id of one child in that status, if there is one."""
        found = self._list("batch:ListJobs", "jobSummaryList", limit=1, arrayJobId=array_id, jobStatus=status)
        return [one["jobId"] for one in found]

    def runs_jobs(self, queue: str) -> bool:
        return bool(
            self._list("batch:ListJobs", "jobSummaryList", limit=1, jobQueue=queue, jobStatus="RUNNING")
        )

    def front(self, queue: str) -> list[QueuedJob]:
        front = self._get("batch:GetJobQueueSnapshot", jobQueue=queue).get("frontOfQueue", {})
        return [
            QueuedJob(one["jobArn"].rpartition("/")[2], one.get("earliestTimeAtPosition", 0) / 1000 or None)
            for one in front.get("jobs", [])
        ]

    def queues(self, names: tuple[str, ...]) -> list[Queue]:
        """With no names, all of them."""
        named: dict[str, Any] = {"jobQueues": list(names)} if names else {}
        return [_queue(one) for one in self._list("batch:DescribeJobQueues", "jobQueues", **named)]

    def environments(self, names: tuple[str, ...]) -> list[Environment]:
        """In the order asked for."""
        action = "batch:DescribeComputeEnvironments"
        found = self._list(action, "computeEnvironments", computeEnvironments=list(names))
        by_name = {one["computeEnvironmentName"]: _environment(one) for one in found}
        return [by_name[name] for name in names if name in by_name]

    def consumable(self, name: str) -> Consumable:
        found = self._get("batch:DescribeConsumableResource", consumableResource=name)
        return Consumable(
            name=found["consumableResourceName"],
            total=found.get("totalQuantity", 0),
            available=found.get("availableQuantity", 0),
            replenishable=found.get("resourceType") != "NON_REPLENISHABLE",
        )


def _queue(found: Any) -> Queue:
    order = sorted(found.get("computeEnvironmentOrder", []), key=lambda one: one["order"])
    return Queue(
        name=found["jobQueueName"],
        enabled=found.get("state") != "DISABLED",
        status=found.get("status", "VALID"),
        status_reason=found.get("statusReason", ""),
        environments=tuple(one["computeEnvironment"].rpartition("/")[2] for one in order),
        fair_share=bool(found.get("schedulingPolicyArn")),
    )


def _environment(found: Any) -> Environment:
    resources = found.get("computeResources", {})
    template = resources.get("launchTemplate", {})
    template_id, template_name = template.get("launchTemplateId"), template.get("launchTemplateName")
    kind = "UNMANAGED" if found.get("type") == "UNMANAGED" else resources.get("type", "UNMANAGED")
    return Environment(
        name=found["computeEnvironmentName"],
        kind="EKS" if found.get("eksConfiguration") else kind,
        enabled=found.get("state") != "DISABLED",
        status=found.get("status", "VALID"),
        status_reason=found.get("statusReason", ""),
        cluster=found.get("ecsClusterArn"),
        strategy=resources.get("allocationStrategy", "BEST_FIT"),
        max_vcpus=resources.get("maxvCpus"),
        desired_vcpus=resources.get("desiredvCpus", 0),
        instance_types=tuple(resources.get("instanceTypes", ())),
        subnets=tuple(resources.get("subnets", ())),
        security_groups=tuple(resources.get("securityGroupIds", ())),
        instance_profile=resources.get("instanceRole", "").rpartition("/")[2] or None,
        template=TemplateRef(template_id, template_name, template.get("version") or "$Default")
        if template_id or template_name
        else None,
        template_overridden=bool(template.get("overrides")),
        image_id=resources.get("imageId"),
        image_types={
            one["imageType"]: one.get("imageIdOverride") for one in resources.get("ec2Configuration", [])
        },
        bid_percent=resources.get("bidPercentage") or 100,
        image_statuses=frozenset(
            status for one in resources.get("ec2Configuration", []) if (status := one.get("batchImageStatus"))
        ),
        keep_warm_minutes=resources.get("scalingPolicy", {}).get("minScaleDownDelayMinutes", 0),
    )


def _tasks(holder: Any) -> list[Any]:
    return list(holder.get("ecsProperties", {}).get("taskProperties", []))


def _containers(holder: Any) -> list[Any]:
    """Of a job or of a range of nodes, the main one first."""
    listed = [one for task in _tasks(holder) for one in task.get("containers", [])]
    return sorted(listed, key=lambda one: one.get("name") != MAIN_CONTAINER) or [holder.get("container", {})]


def _settings(holder: Any) -> Any:
    """Where a job, or a range of nodes, has its roles, volumes and platform."""
    return next(iter(_tasks(holder)), holder.get("container", {}))


def _asked(container: Any) -> Shape:
    asked = {one["type"]: float(one["value"]) for one in container.get("resourceRequirements", [])}
    return Shape(
        asked.get("VCPU", container.get("vcpus", 0)),
        int(asked.get("MEMORY", container.get("memory", 0))),
        int(asked.get("GPU", 0)),
    )


def _demand(detail: Any) -> Demand:
    nodes = detail.get("nodeProperties", {})
    ranges = nodes.get("nodeRangeProperties", [])
    # A task's containers share a host. A multi-node job has one instance type, so its largest node decides.
    tasks = [[_asked(one) for one in _containers(holder)] for holder in ranges or [detail]]
    types = [
        name
        for one in ranges
        for name in (*one.get("instanceTypes", ()), one.get("container", {}).get("instanceType"))
    ]
    consumables = detail.get("consumableResourceProperties", {}).get("consumableResourceList", [])
    holders = [(_settings(holder), _containers(holder)) for holder in ranges or [detail]]
    required = {name for task, containers in holders for name in required_by(task, containers)}
    return Demand(
        shape=Shape(
            max(sum(one.vcpus for one in task) for task in tasks),
            max(sum(one.memory_mib for one in task) for task in tasks),
            max(sum(one.gpus for one in task) for task in tasks),
        ),
        nodes=nodes.get("numNodes", 1),
        multinode=bool(ranges),
        instance_types=tuple(sorted(set(filter(None, types)))),
        consumables=tuple((one["consumableResource"], one.get("quantity", 1)) for one in consumables),
        capabilities=frozenset(required | {OWN_INTERFACE} if ranges else required),
        architecture=holders[0][0].get("runtimePlatform", {}).get("cpuArchitecture", "").lower() or None,
    )


def _job(detail: Any) -> JobFacts:
    main, demand = _containers(detail)[0], _demand(detail)
    tags, array = detail.get("tags", {}), detail.get("arrayProperties", {})
    log = main.get("logConfiguration", {})
    is_parent = "nodeProperties" in detail and "#" not in detail["jobId"]
    return JobFacts(
        state=parse_batch_job(detail),
        demand=demand,
        context=FailureContext(
            stack=tags.get("gpubatch:stack"),
            job_id=tags.get("gpubatch:job"),
            workload=tags.get("gpubatch:workload"),
            image=main.get("image"),
            gpus=demand.shape.gpus,
            memory_mib=_asked(main).memory_mib or None,
            shared_memory_mib=main.get("linuxParameters", {}).get("sharedMemorySize", 64),
            timeout_seconds=detail.get("timeout", {}).get("attemptDurationSeconds"),
            variables=frozenset(
                one.get("name", "") for key in ("environment", "secrets") for one in main.get(key, [])
            ),
            has_secrets=bool(main.get("secrets")),
            registry_login=bool(main.get("repositoryCredentials")),
        ),
        depends_on=tuple(one["jobId"] for one in detail.get("dependsOn", []) if one.get("jobId")),
        children=array.get("statusSummary", {}) if array.get("size") and "index" not in array else None,
        main_node=f"{detail['jobId']}#{detail['nodeProperties'].get('mainNode', 0)}" if is_parent else None,
        task=next((task.get("taskArn") for task in _tasks(detail)), main.get("taskArn")),
        log_group=log.get("options", {}).get("awslogs-group", "/aws/batch/job")
        if log.get("logDriver", "awslogs") == "awslogs"
        else None,
        stopped_by_user=bool(detail.get("isCancelled") or detail.get("isTerminated")),
    )
