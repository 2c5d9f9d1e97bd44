"""The names of a workload's schedules, and the dates of a firing."""

from datetime import datetime, timedelta

from gpubatch.domain.base.hashing import digest
from gpubatch.domain.workload.cron import time_zone
from gpubatch.domain.workload.spec import ScheduleSpec, WorkloadSpec


def named_schedules(workload: WorkloadSpec) -> dict[str, ScheduleSpec]:
    """By their names in EventBridge Scheduler.

    A name depends only on the timing, so a change of params does not restart the clock of a `rate()`.
    """
    named: dict[str, ScheduleSpec] = {}
    timings: list[tuple[str, str]] = []
    for schedule in workload.schedules:
        timing = (schedule.cron, schedule.timezone)
        named[f"{workload.name}.{digest([*timing, timings.count(timing)])[:12]}"] = schedule
        timings.append(timing)
    return named


def dates_of(schedule: ScheduleSpec, scheduled_time: str) -> dict[str, str]:
    """Uses the scheduled time, however late the firing is, and calendar days, which may have 23 hours."""
    day = datetime.fromisoformat(scheduled_time).astimezone(time_zone(schedule.timezone)).date()
    return {"schedule.date": str(day), "schedule.previous_date": str(day - timedelta(days=1))}
