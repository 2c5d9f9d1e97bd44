"""Runs the workload's `setup`, through its cache if it has one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, Mapping

from ..base.report import Failure, log
from ..context import Context
from ..manifest import fill
from ..process.processes import Stopped
from .setup_plan import SetupPlan, plan_setup

if TYPE_CHECKING:
    from .cache import Cache


def set_up(
    context: Context,
    cache: Cache | None,
    environment: dict[str, str],
    wait_for_inputs: Callable[[], Mapping[str, str]],
) -> None:
    """`setup` waits for the inputs unless it surely needs none. `wait_for_inputs` returns the placeholders' paths."""
    setup = context.manifest.setup
    if cache:
        cache.confine(environment)
    plan = plan_setup(setup, environment, context.working_directory) if setup else SetupPlan()

    def run_setup() -> None:
        if setup:
            _run(context, fill(setup, {} if plan.installs_only else wait_for_inputs()), environment)

    if cache:
        cache.set_up(plan, environment, run_setup)
    else:
        run_setup()


def _run(context: Context, setup: list[str], environment: Mapping[str, str]) -> None:
    context.report.stopwatch.enter("setup")
    log("running setup")
    processes = context.processes
    code = processes.wait(processes.start(setup, environment, context.code_folder))
    if processes.stopping:
        raise Stopped
    if code:
        context.workspace.fail_if_disk_is_full(code)
        raise Failure(
            "The workload's setup failed, so its command was not run.",
            [f"{setup[0]} exited with code {code}."],
            "Its messages are at the end of the log. Fix `setup` and apply the workload again.",
            exit_code=code,
            code="setup_failed",
        )
