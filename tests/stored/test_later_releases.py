"""What a later release adds to stored data is accepted, kept through a write, and hidden from released clients."""

import json
from pathlib import Path
from typing import get_args

import pytest
from jsonschema import validate

from gpubatch.client.job import Job as ClientJob
from gpubatch.domain.base.causes import Cause, Diagnosis
from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.hardware.resources import GpuRequest, GpuSpec, Market
from gpubatch.domain.job.job import GroupSummary, Status, TriggerType
from gpubatch.domain.workload import spec, workload
from gpubatch.domain.workload.batching import UploadBatch
from gpubatch.domain.workload.mounts import Mount
from gpubatch.domain.workload.params import Param
from gpubatch.domain.workload.request import JobRequest
from gpubatch.services.queries.jobs import list_jobs
from tests.support.fakes import Attempt

RELEASED = json.loads((Path(__file__).parents[1] / "formats/1/openapi.json").read_text())["components"]
USERS_OWN = {
    "params",
    "labels",
    "inputs",
    "last_metrics",
    "env",
    "secrets",
    "log_streams",
    "rejected_request",
    "image_digests",
    "properties",
}


def add_everywhere(node, path=""):
    """Gives every model in it a new field, and returns where."""
    if isinstance(node, list):
        return [place for at, item in enumerate(node) for place in add_everywhere(item, f"{path}/{at}")]
    if not isinstance(node, dict):
        return []
    below = [
        place
        for name, item in node.items()
        if name not in USERS_OWN
        for place in add_everywhere(item, f"{path}/{name}")
    ]
    node["later"] = {"at": path}
    return [path, *below]


def as_released_clients_see(job):
    answer = json.loads(job.model_dump_json())
    validate(answer, {"$ref": "#/components/schemas/Job", "components": RELEASED})
    return answer


def test_a_new_field_at_any_depth_of_a_job_outlives_every_write(world):
    world.batch.script = [Attempt(work=100)]
    job = world.submit("sample", gpu="T4")
    world.run(30)
    places = []
    world.edit(world.job_item(job), lambda body: places.extend(add_everywhere(body)))
    world.job_item(job)["label"] = {"S": "a later index's key"}
    assert {"", "/terms/request/gpu", "/attempts/0", "/history/0", "/placement", "/launch"} <= set(places)

    world.run(200)

    item = world.job_item(job)
    assert world.record(job).status == "SUCCEEDED"
    assert [
        place for place in places if json.dumps({"at": place}, separators=",:") not in item["body"]["S"]
    ] == []
    assert item["label"] == {"S": "a later index's key"}
    assert "later" not in json.dumps(as_released_clients_see(world.shown(job)))


def test_new_values_are_kept_and_the_api_gives_the_nearest_released_one(world):
    world.batch.starve("gpubatch_t4_spot")
    job = world.submit("sample")
    finding = {"cause": "solar_flare", "summary": "It is too bright."}

    def later(body):
        body["trigger"]["type"] = "after"
        body["placement"]["market"] = "reserved"
        body["diagnosis"] = finding | {"others": [finding]}
        body["history"].insert(0, body["history"][0] | {"status": "BATCHED"})

    world.edit(world.job_item(job), later)
    world.edit(world.job_item(job), lambda summary: summary.update(cause="solar_flare"), "watch")
    assert [summary.cause for summary in world.backend().jobs.live()] == ["solar_flare"]
    world.backend().change(world.record(job), lambda record: record.with_warnings("A write."))

    stored, answer = world.job_item(job)["body"]["S"], as_released_clients_see(world.shown(job))
    assert all(f'"{value}"' in stored for value in ("after", "reserved", "solar_flare", "BATCHED"))
    assert (answer["trigger"]["type"], answer["trigger"]["source"]) == ("schedule", "after")
    assert (answer["diagnosis"]["cause"], answer["diagnosis"]["code"]) == ("unknown", "solar_flare")
    world.run(120)
    assert world.telemetry.errors == []


def test_a_revision_with_new_fields_and_wider_limits_still_starts_jobs(world):
    def later(body):
        add_everywhere(body)
        body["workload"]["retries"] = 12
        body["workload"]["params"]["epochs"]["format"] = "int32"
        body["workload"]["triggers"].append({"queue": {"name": "orders"}})

    world.edit(world.item("WORKLOADS", "sample"), later)

    [job] = world.on_upload(world.put_object("inputs/a.csv"))

    assert job.admitted
    assert "later" in job.warnings[0]
    shown = world.backend().current_revision("sample").public()
    assert shown["triggers"][-1] == {"queue": {"name": "orders"}}
    assert shown["params"]["epochs"]["format"] == "int32"


@pytest.mark.parametrize(("field", "value"), [("market", "reserved"), ("gpu", {"models": ["Z900"]})])
def test_hardware_that_only_a_later_release_knows_is_refused_by_name(world, field, value):
    world.edit(world.item("WORKLOADS", "sample"), lambda body: body["workload"].update({field: value}))

    with pytest.raises(Invalid, match=f"{field}: was stored by a later release"):
        world.submit("sample")


def test_a_new_kind_of_note_is_left_as_it_is(world):
    note = {"pk": {"S": "NOTES"}, "sk": {"S": "webhook#1"}, "body": {"S": '{"kind": "webhook", "at": 0}'}}
    world.table.put_item(Item=note)
    job = world.submit("sample")

    world.run(180)

    assert world.record(job).status == "SUCCEEDED"
    assert world.item("NOTES", "webhook#1") == note
    assert world.subjects() == []


def test_source_and_code_default_to_the_closed_values(world):
    world.batch.script = [Attempt(exit_code=1)]
    world.submit("sample")
    world.run(60)

    [job] = list_jobs(world.backend(), {}, 10, None).jobs

    assert (job.trigger.source, job.diagnosis.code) == ("api", "exit_code")


def test_the_closed_sets_are_those_that_were_released():
    schemas = RELEASED["schemas"]

    assert list(Cause) == schemas["Cause"]["enum"]
    assert list(Status) == schemas["Status"]["enum"]
    assert list(Market) == schemas["Market"]["enum"]
    assert list(get_args(TriggerType)) == schemas["JobTrigger"]["properties"]["type"]["enum"]


@pytest.mark.filterwarnings("error")
def test_the_client_accepts_values_that_it_does_not_know(world):
    job = world.submit("sample")
    world.run(60)
    answer = as_released_clients_see(world.shown(job))
    answer |= {"status": "PAUSED", "diagnosis": {"cause": "solar_flare", "summary": "Bright."}, "new": 1}
    answer["trigger"] = {"type": "after"}
    answer["history"][0]["status"] = "BATCHED"
    answer["placement"]["market"] = answer["attempts"][0]["market"] = "reserved"

    job = ClientJob.of(None, answer)

    assert (job.status, job.status.value, job.ended) == ("PAUSED", "PAUSED", False)
    assert (job.trigger.type, job.trigger.source) == ("after", "after")
    assert (job.diagnosis.cause, job.diagnosis.code) == ("solar_flare", "solar_flare")
    assert json.loads(job.model_dump_json())["placement"]["market"] == "reserved"
    assert GroupSummary(name="g", total=1, counts={"PAUSED": 1}, spent_usd=0).counts == {"PAUSED": 1}
    assert "PAUSED" not in list(Status)


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        (workload.Workload, spec.WorkloadSpec),
        (workload.Trigger, spec.TriggerSpec),
        (workload.UploadTrigger, spec.UploadSpec),
        (workload.ScheduleTrigger, spec.ScheduleSpec),
        (workload.Sidecar, spec.SidecarSpec),
        (workload.AfterTrigger, spec.AfterSpec),
        (workload.Grow, spec.GrowSpec),
        (workload.Webhook, spec.WebhookSpec),
        (UploadBatch, spec.BatchSpec),
        (Mount, spec.MountSpec),
        (Param, spec.ParamDeclaration),
        (JobRequest, spec.RequestSpec),
        (GpuRequest, GpuSpec),
    ],
)
def test_each_field_that_users_write_has_its_stored_form(written, stored):
    assert written.model_fields.keys() <= stored.model_fields.keys()


def test_a_fetched_workload_has_no_new_field_unless_it_was_set(world):
    """A released client refuses to send back a field that it does not know."""
    triggers = [{"upload": {"prefix": "in/"}}, {"schedule": {"cron": "0 3 * * *"}}]
    sidecars = [{"name": "db", "image": "redis"}]
    shown = world.apply(triggers=triggers, sidecars=sidecars, params={"n": {"default": 1}}).public()

    validate(
        shown | {"changed": True}, {"$ref": "#/components/schemas/AppliedWorkload", "components": RELEASED}
    )


def test_a_copy_takes_no_wrong_field_or_value(world):
    record = world.submit("sample")

    with pytest.raises(TypeError, match="JobRecord has no field setled"):
        record.but(setled=False)
    with pytest.raises(ValueError, match="status"):
        record.but(status="nonsense")
    with pytest.raises(ValueError, match="evidence"):
        Diagnosis(cause=Cause.UNKNOWN, summary="").but(evidence="one line")
