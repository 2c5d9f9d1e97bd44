"""A job that the first release left in Batch ends under this one."""

from pathlib import Path

import pytest

from gpubatch.domain.job.batch_job import BatchAttempt, BatchContainer, BatchJob
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.workload.spec import Revision
from gpubatch.services.jobs.observe import record_state_change
from gpubatch.services.queries.jobs import list_jobs
from tests.formats.test_formats import sample
from tests.support.fakes import World
from tests.support.fakes.batch import EXITED

RELEASE = Path(__file__).parents[1] / "formats/1"


@pytest.mark.parametrize(("seconds_from_apply", "is_followed"), [(5, True), (-5, False)])
def test_its_success_starts_a_step_whose_trigger_was_applied_before_it(seconds_from_apply, is_followed):
    world = World()
    bodies = {
        (item["pk"]["S"], item["sk"]["S"]): item.get("body", {}).get("S")
        for item in sample(RELEASE, "table", world.stack.bucket)
    }
    ids = sample(RELEASE, "jobs")
    job_id = ids["stuck"]
    old = world.jobs.records[job_id] = JobRecord.model_validate_json(bodies[f"JOB#{job_id[:3]}", job_id])
    world.workload_changes["old"] = [
        Revision.model_validate_json(bodies["REVISION#old", f"{n:010}"]) for n in (1, 2)
    ]
    world.jobs.slots["old"] = 1
    [report] = [
        text for key, text in sample(RELEASE, "bucket").items() if f"reports/{ids['succeeded']}" in key
    ]
    world.storage.place(world.stack.report(old.id, old.batch_job_id), report.encode())
    world.put_object(f"outputs/{old.id}/model.pt")
    after = {"workload": old.workload, "params": {"notes": "seen: ${{ after.params.notes }}"}}
    world.apply("next", params={"notes": {}}, triggers=[{"after": after}])
    end = world.clock.time + seconds_from_apply
    world.clock.sleep(10)
    attempt = BatchAttempt(
        started_at=end - 60, stopped_at=end, status_reason=EXITED, containers=[BatchContainer(exit_code=0)]
    )
    success = BatchJob(
        id=old.batch_job_id,
        name=old.batch_name,
        queue=old.queues[0],
        status="SUCCEEDED",
        attempts=[attempt],
        current=attempt,
    )

    for _ in range(2):
        record_state_change(world.backend(), success)

    *steps, first = list_jobs(world.backend(), {"pipeline": old.id}, 10, None).jobs
    assert (first.id, first.status, first.webhook) == (old.id, "SUCCEEDED", None)
    assert not world.record(old).needs_watching and world.jobs.slots[old.workload] == 0
    assert [
        (step.status, step.follows, step.input_uri, step.params, step.submitted_by) for step in steps
    ] == [("SUBMITTED", old.id, old.output_uri, {"notes": "seen: "}, "admin")] * is_followed
