"""`mounts`: what Batch is given, and what apply finds out."""

import pytest

from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.launch.batch_requests import job_definition
from gpubatch.domain.launch.mount_targets import HostSubnet, MountNetwork, MountTarget
from gpubatch.domain.workload.workload_rules import parse_workload
from gpubatch.runner.manifest import Manifest
from gpubatch.runner.saving.workdir import Stage, Workdir
from gpubatch_local.account.batch.definitions import Definitions
from gpubatch_local.errors import AwsError
from tests.support.fakes import World

EFS, FILES, POINT = "fs-0123abcd", "fs-0123456789abcdef0", "fsap-0123456789abcdef0"
EFS_ARN = f"arn:aws:elasticfilesystem:us-east-1:123456789012:file-system/{EFS}"
FILES_ARN = f"arn:aws:s3files:us-east-1:123456789012:file-system/{FILES}"
SUBNETS = [HostSubnet(f"subnet-{n}", "vpc-ours", f"use1-az{n}", f"10.213.{n}.0/24") for n in (1, 2)]


def targets(*admits, vpc="vpc-ours"):
    return MountNetwork(
        SUBNETS, [MountTarget(f"fsmt-{n}", vpc, f"use1-az{n}", one) for n, one in enumerate(admits, 1)]
    )


@pytest.fixture
def world():
    world = World(file_systems=[FILES_ARN], host_security_group="sg-hosts", mount_security_group="sg-mounts")
    world.storage.file_systems = dict.fromkeys([EFS_ARN, FILES_ARN], targets(("sg-hosts",), ("10.0.0.0/8",)))
    return world


def register(definition):
    return Definitions().operations()["RegisterJobDefinition"](definition)


def test_a_mount_inside_the_images_working_directory_is_not_kept(world, tmp_path):
    world.apply(mounts={f"{tmp_path}/data": EFS}, keep=True)
    job = world.submit()
    manifest = world.storage.objects[world.stack.manifests(job.id).child(f"{job.batch_job_id}.json")]
    workdir = Workdir(str(tmp_path), "/scratch", Manifest.parse(manifest))
    workdir.note_setup_done()

    for folder in ("data", "out"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "new").write_text("written")

    assert list(workdir.scan(Stage.END).files) == ["out/new"]


@pytest.mark.parametrize("sidecars", [[], [{"name": "server", "image": "vllm"}]])
def test_every_container_gets_each_mount_read_only_unless_it_says_otherwise(world, sidecars):
    mounts = {
        "/data/": EFS,
        "/lake": {"file_system": FILES, "access_point": POINT},
        "/shared": {"file_system": EFS_ARN, "path": "/team", "read_only": False},
    }
    revision = world.apply(mounts=mounts, sidecars=sidecars)

    definition = job_definition(world.stack, revision.workload, {})

    task = definition.get("containerProperties") or definition["ecsProperties"]["taskProperties"][0]
    volumes = {volume["name"]: volume for volume in task["volumes"]}
    efs = {"fileSystemId": EFS, "transitEncryption": "ENABLED", "authorizationConfig": {"iam": "ENABLED"}}
    for container in task.get("containers", [task]):
        points = {one["containerPath"]: one for one in container["mountPoints"]}
        assert {path: one["readOnly"] for path, one in points.items()} == {
            "/data": True,
            "/lake": True,
            "/shared": False,
        }
        data, lake, shared = (volumes[one["sourceVolume"]] for one in points.values())
        assert data["efsVolumeConfiguration"] == efs
        assert shared["efsVolumeConfiguration"] == efs | {"rootDirectory": "/team"}
        assert lake["s3filesVolumeConfiguration"] == {
            "fileSystemArn": FILES_ARN,
            "accessPointArn": f"{FILES_ARN}/access-point/{POINT}",
        }
    assert register(definition)["revision"] == 1
    assert revision.warnings == [] and parse_workload(revision.public()) == revision.workload


@pytest.mark.parametrize(
    "change",
    [
        {"transitEncryption": "DISABLED"},
        {"fileSystemId": EFS_ARN},
        {"rootDirectory": "/team", "authorizationConfig": {"accessPointId": POINT}},
    ],
)
def test_the_local_stack_refuses_a_volume_that_batch_would(world, change):
    definition = job_definition(world.stack, world.apply(mounts={"/data": EFS}).workload, {})
    definition["containerProperties"]["volumes"][0]["efsVolumeConfiguration"] |= change

    with pytest.raises(AwsError):
        register(definition)


@pytest.mark.parametrize(
    ("mounts", "words"),
    [
        ({"data": EFS}, "must be an absolute path"),
        ({"/data:rw": EFS}, "must be an absolute path"),
        ({"/tmp/": EFS}, "would hide"),
        ({"/dev/shm": EFS}, "would hide"),
        ({"/data": EFS, "/data/": FILES}, "two spellings"),
        ({"/data": {"file_system": EFS, "readonly": False}}, "did you mean read_only?"),
        ({"/data": "s3://bucket/"}, "use `inputs`"),
        ({"/data": {"file_system": EFS, "path": "/a", "access_point": POINT}}, "can't have both"),
        ({"/data": EFS_ARN.replace("us-east-1", "eu-west-1")}, "in this account and us-east-1"),
        ({"/data": FILES_ARN + "1"}, f"FileSystems={FILES_ARN},{FILES_ARN}1"),
        (
            {"/data": FILES + "1"},
            f"If it is one of S3 Files, run: gpubatch deploy --parameter FileSystems={FILES_ARN},",
        ),
        ({f"/{n}": EFS for n in range(11)}, "10"),
    ],
)
def test_a_mount_that_cannot_work_is_refused(world, mounts, words):
    with pytest.raises(Invalid) as raised:
        world.apply(mounts=mounts)

    [(field, message)] = raised.value.errors
    assert field.startswith("mounts") and words in message


@pytest.mark.parametrize(
    ("network", "words"),
    [
        (
            targets(("sg-hosts",)),
            f"create-mount-target --file-system-id {EFS} --subnet-id subnet-2 --security-groups sg-mounts",
        ),
        (targets(("pl-1",), ("sg-other", "172.31.0.0/16")), "through fsmt-2, "),
        (targets((), (), vpc="vpc-theirs"), "its mount targets are in vpc-theirs"),
    ],
)
def test_apply_says_what_keeps_the_hosts_from_a_file_system(world, network, words):
    world.storage.file_systems[EFS_ARN] = network

    [warning] = world.apply(mounts={"/data": EFS, "/again": EFS}).warnings

    assert words in warning
