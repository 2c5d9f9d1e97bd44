"""Named inputs, buckets that may only be read, and inputs that can't fit the disk."""

import pytest
from moto.ec2.models.instance_types import INSTANCE_TYPES as EC2_TYPES

from gpubatch.domain.base.locations import Location
from gpubatch.domain.hardware.catalogue import INSTANCE_TYPES
from gpubatch.domain.hardware.disks import GIB, nvme_gb
from gpubatch.domain.job import lifecycle
from gpubatch.domain.launch.batch_requests import Bootstrap, submit_job_request
from gpubatch.domain.workload.workload_rules import parse_workload
from gpubatch.services.jobs.manifests import work_of
from gpubatch.services.workloads.preflight import preflight
from tests.support.errors import faults
from tests.support.fakes import World

COMMAND = ["python", "train.py", "--data=${{ inputs.corpus }}", "${{ inputs.weights }}"]
CORPUS, WEIGHTS = "s3://datasets/plays/", "s3://gpubatch-bucket/model.pt"


@pytest.fixture
def world():
    world = World(read_only_buckets=["datasets"], disk_gib=200)
    for uri in (f"{CORPUS}hamlet.txt", "s3://datasets/poems/one.txt", WEIGHTS):
        put(world, uri)
    return world


def put(world, uri, gib=0):
    world.storage.place(Location.parse(uri), b"data")
    world.storage.sizes[Location.parse(uri)] = int(gib * GIB) or 4
    return uri


def test_a_request_replaces_inputs_by_name_and_the_runner_is_told_of_all(world):
    world.apply(command=COMMAND, inputs={"corpus": CORPUS, "weights": "model.pt"})

    job = world.submit(inputs={"corpus": "s3://datasets/poems"})

    wanted = {"corpus": "s3://datasets/poems/", "weights": WEIGHTS}
    manifest = world.manifest(job)
    assert (world.shown(job).inputs, job.warnings) == (wanted, [])
    assert manifest["inputs"] == {name: {"uri": uri} for name, uri in wanted.items()}
    assert manifest["command"][2] == ["--data=", {"path": "inputs.corpus"}]


@pytest.mark.parametrize(
    ("inputs", "field", "words"),
    [
        ({}, "inputs.weights", "is required"),
        ({"weights": "s3://datasets/none"}, "inputs.weights", "does not exist"),
        ({"weights": "s3://others/w.pt"}, "inputs.weights", "ReadOnlyBuckets=datasets,others"),
        ({"weights": "s3://gpubatch-bucket/system/"}, "inputs.weights", "the service's own"),
        ({"weights": "./w.pt"}, "inputs.weights", "must be an S3 URI"),
        ({"weights": WEIGHTS, "Corpus": CORPUS}, "inputs.Corpus", "GPUBATCH_INPUTS_CORPUS"),
        ({"weights": WEIGHTS, "../up": CORPUS}, "inputs.../up", "must be letters"),
        ({"weights": WEIGHTS} | {f"n{n}": CORPUS for n in range(19)}, "inputs", "more than 20"),
    ],
)
def test_a_wrong_input_is_refused_by_its_name(world, inputs, field, words):
    world.apply(command=COMMAND, inputs={"corpus": CORPUS})

    errors = faults(world.submit, inputs=inputs)

    assert list(errors) == [field] and words in errors[field]


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"inputs": {"a": "./data"}}, "inputs.a", "not a local path"),
        ({"inputs": {"a": "s3://others/a"}}, "inputs.a", "ReadOnlyBuckets"),
        ({"inputs": {"a": "in/${{ params.day }}"}}, "inputs.a", "taken as text"),
        ({"inputs": {"a": CORPUS}, "command": "cat ${{ input.a }}"}, "command.1", "did you mean inputs.a?"),
        ({"inputs": {"a": CORPUS}, "output": "out/${{ inputs.a }}"}, "output", "not known here"),
        ({"command": "cat ${{ inputs.a }}", "triggers": [{"upload": {}}]}, "inputs.a", "a trigger can't"),
        ({"output": "s3://datasets/out/"}, "output", "may only read"),
        ({"triggers": [{"upload": {"bucket": "datasets"}}]}, "triggers.0.upload.bucket", "may only read"),
    ],
)
def test_a_wrong_workload_is_refused_at_apply(world, fields, field, words):
    assert words in faults(world.apply, **fields)[field]


def test_apply_warns_of_an_input_that_is_not_there(world):
    inputs = {"corpus": CORPUS.rstrip("/"), "weights": WEIGHTS, "typo": "modle.pt"}
    workload = parse_workload({"name": "train", "image": "python:3.13", "command": COMMAND, "inputs": inputs})

    _, [warning] = preflight(world.backend(), workload, {}, dry_run=True)

    assert "nothing at s3://gpubatch-bucket/modle.pt" in warning


def test_a_misspelt_name_is_warned_of(world):
    world.apply(inputs={"corpus": CORPUS})

    [warning] = world.submit(inputs={"corpsu": CORPUS}).warnings

    assert "corpsu replaces none of the workload's (corpus)" in warning


def test_without_the_runner_a_named_input_is_its_uri(world):
    world.apply(command=COMMAND, inputs={"corpus": CORPUS}, runner=False)
    job = world.submit(inputs={"weights": WEIGHTS})

    request = submit_job_request(world.stack, job, work_of(world.backend(), job), Bootstrap([], {}), "")

    assert request["containerOverrides"]["command"][2:] == [f"--data={CORPUS}", WEIGHTS]
    assert {"name": "GPUBATCH_INPUTS_CORPUS", "value": CORPUS} in request["containerOverrides"]["environment"]


def test_a_retry_keeps_what_the_request_gave_and_latest_takes_the_workloads_new_inputs(world):
    world.apply(command=COMMAND, inputs={"corpus": CORPUS})
    job = world.submit(inputs={"weights": WEIGHTS})
    world.cancel(job)
    world.run(60)
    world.apply(command=COMMAND, inputs={"corpus": "s3://datasets/poems/"})

    assert world.retry(job).inputs == {"corpus": CORPUS, "weights": WEIGHTS}
    assert world.retry(job, latest=True).inputs == {"corpus": "s3://datasets/poems/", "weights": WEIGHTS}


def test_a_named_input_follows_a_dependencys_retry(world):
    world.apply()
    parent, stand_in = world.submit(), world.submit()
    job = world.submit(depends_on=[parent.id], inputs={"model": f"{parent.output_uri}m.pt", "corpus": CORPUS})

    followed = lifecycle.follow(job, parent, stand_in, world.clock.time)

    assert followed.inputs == {"model": f"{stand_in.output_uri}m.pt", "corpus": CORPUS}


@pytest.mark.parametrize(
    ("workload", "gib", "outcome"),
    [
        ({"gpu": 0}, 200, "fits"),
        ({"gpu": 0}, 201, "refused"),
        ({"gpu": 0, "runner": False}, 5000, "fits"),
        ({"gpu": "A10G"}, 230, "fits"),  # on the NVMe
        ({"gpu": "T4"}, 500, "warned"),  # Batch may take a g4dn.8xlarge
        ({"gpu": "T4"}, 900, "refused"),
    ],
)
def test_an_input_is_refused_only_if_it_fits_no_host_that_the_job_could_get(world, workload, gib, outcome):
    world.apply(**workload)
    uri = put(world, "s3://datasets/large.tar", gib)

    if outcome == "refused":
        message = faults(world.submit, input=uri)["input"]
        assert "`mounts`" in message and f"deploy --parameter DiskGiB={400 if gib < 300 else 1000}" in message
    else:
        assert ["It will fail unless" in one for one in world.submit(input=uri).warnings] == [True] * (
            outcome == "warned"
        )


def test_inputs_are_added_up_and_the_largest_is_named(world):
    put(world, f"{CORPUS}large", 150)
    world.apply(gpu=0, inputs={"corpus": CORPUS})

    errors = faults(world.submit, input=put(world, "s3://datasets/other", 60))

    assert "and the other inputs hold at least 210.0 GiB" in errors["inputs.corpus"]


def test_an_upload_that_cannot_fit_is_rejected_with_the_fix(world):
    world.apply(gpu=0, triggers=[{"upload": {"prefix": "in/"}}])
    upload = world.put_object("in/large")
    put(world, "s3://gpubatch-bucket/in/large", 300)

    world.on_upload(upload)

    [job] = world.jobs.records.values()
    assert job.status == "REJECTED" and "DiskGiB=400" in job.reason


@pytest.mark.parametrize(("files", "listings"), [(0, 0), (1000, 1), (20_000, 5)])
def test_measuring_costs_a_file_one_call_and_a_huge_folder_a_few(world, files, listings):
    world.apply()
    for number in range(files):
        world.storage.objects[Location("datasets", f"many/{number}")] = b"."
    world.calls.clear()

    world.submit(input="s3://datasets/many/" if files else WEIGHTS)

    assert (world.calls["s3:ListBucket"], world.calls["s3:GetObject"]) == (listings, not files)


def test_a_batch_is_not_measured_by_its_whole_folder(world):
    world.apply(gpu=0)
    put(world, f"{CORPUS}large", 5000)

    assert world.submit(input=CORPUS, files=["hamlet.txt"]).warnings == []


def test_each_hosts_nvme_is_what_ec2_says():
    said = {
        name: EC2_TYPES[name].get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0)
        for name in INSTANCE_TYPES
    }

    assert {name: nvme_gb(host) for name, host in INSTANCE_TYPES.items()} == said
