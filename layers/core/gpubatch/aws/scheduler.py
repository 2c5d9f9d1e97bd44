"""EventBridge Scheduler: the workloads' schedules, in a group that the stack owns."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from gpubatch.aws.clients import Aws, calling
from gpubatch.domain.stack import Stack
from gpubatch.domain.workload import cron
from gpubatch.domain.workload.spec import ScheduleSpec

if TYPE_CHECKING:
    from mypy_boto3_scheduler import EventBridgeSchedulerClient


class AwsSchedules:
    def __init__(self, aws: Aws, stack: Stack) -> None:
        self._aws, self._stack = aws, stack

    @property
    def _client(self) -> EventBridgeSchedulerClient:
        client: EventBridgeSchedulerClient = self._aws.client("scheduler")
        return client

    def existing(self, prefix: str) -> dict[str, bool]:
        pages = self._client.get_paginator("list_schedules").paginate(
            GroupName=self._stack.schedule_group, NamePrefix=prefix
        )
        with calling("scheduler:ListSchedules"):
            return {one["Name"]: one["State"] == "ENABLED" for page in pages for one in page["Schedules"]}

    def put(self, name: str, workload: str, trigger: ScheduleSpec, *, exists: bool) -> None:
        stack = self._stack
        # The scheduled time is the same for each delivery of one firing; the execution id is not.
        firing = {"workload": workload, "schedule": name, "scheduled_time": "<aws.scheduler.scheduled-time>"}
        request: Any = {
            "Name": name,
            "GroupName": stack.schedule_group,
            "ScheduleExpression": cron.to_aws(trigger.cron),
            "ScheduleExpressionTimezone": trigger.timezone,
            "State": "ENABLED" if trigger.enabled else "DISABLED",
            "FlexibleTimeWindow": {"Mode": "OFF"},
            "Target": {
                "Arn": stack.schedule_target,
                "RoleArn": stack.scheduler_role,
                "Input": json.dumps(firing),
                "RetryPolicy": {"MaximumEventAgeInSeconds": 6 * 3600, "MaximumRetryAttempts": 185},
                "DeadLetterConfig": {"Arn": stack.dead_letter_queue},
            },
        }
        if not exists:
            # A conflict means that another apply has made it meanwhile.
            with calling("scheduler:CreateSchedule", ignoring=["ConflictException"]):
                self._client.create_schedule(**request)
                return
        with calling("scheduler:UpdateSchedule"):
            self._client.update_schedule(**request)

    def delete(self, name: str) -> None:
        with calling("scheduler:DeleteSchedule", ignoring=["ResourceNotFoundException"]):
            self._client.delete_schedule(Name=name, GroupName=self._stack.schedule_group)
