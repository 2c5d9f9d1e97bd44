"""What the runner is told, and the longest values that it can be told to pass on."""

import errno
import os
import subprocess
import sys

import pytest

from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.launch.batch_requests import job_definition

LONGEST = 128 * 1024 - 1


@pytest.mark.parametrize(("given", "told"), [(None, None), ("SIGUSR1", "SIGUSR1"), ("term", "SIGTERM")])
def test_the_runner_is_told_the_spot_signal_and_its_time_to_stop(world, given, told):
    world.apply(spot_signal=given)

    manifest = world.manifest(world.submit())

    assert (manifest["spot_signal"], manifest["stop_seconds"]) == (told, 120)


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGSTOP", "SIGUSR3", "", 10, True, ["SIGUSR1"]])
def test_a_spot_signal_must_be_one_that_a_command_can_handle(world, signal):
    with pytest.raises(Invalid, match=r"spot_signal: must name a signal .* SIGUSR1, "):
        world.apply(spot_signal=signal)


def test_a_spot_signal_needs_the_runner(world):
    with pytest.raises(Invalid, match="spot_signal: needs the runner"):
        world.apply(spot_signal="SIGUSR1", runner=False)


def test_only_the_main_container_gets_two_minutes_to_stop(world):
    workload = world.apply(sidecars=[{"name": "server", "image": "redis"}]).workload

    [task] = job_definition(world.stack, workload, {})["ecsProperties"]["taskProperties"]

    assert {one["name"]: one["stopTimeout"] for one in task["containers"]} == {"main": 120, "server": 30}


@pytest.mark.parametrize(
    ("command", "longest"),
    [
        (["echo", "${{ params.text }}"], LONGEST),
        (["echo", "--text=${{ params.text }}"], LONGEST - len("--text=")),
        (["echo", "${{ params.text }}${{ params.text }}"], LONGEST // 2),
        (["sh", "-c", "echo ${{ params.text }} ${{ params.text }}"], LONGEST - len("GPUBATCH_PARAM_TEXT=")),
    ],
)
def test_a_value_may_be_as_long_as_linux_allows_and_no_longer(world, command, longest):
    world.apply(command=command, params={"text": {"type": "string"}})
    text = "é" + "x" * (longest - 2)  # The limit is in bytes.

    assert world.submit(params={"text": text}).status == "SUBMITTED"
    with pytest.raises(Invalid, match=r"^params\.text: .* bytes, .*GPUBATCH_PARAMS_FILE$"):
        world.submit(params={"text": text + "x"})


@pytest.mark.skipif(
    sys.platform != "linux" or os.sysconf("SC_PAGESIZE") != 4096, reason="Hosts run Linux with 4 KiB pages."
)
@pytest.mark.parametrize("place", ["argument", "variable"])
def test_that_is_what_linux_allows(place):
    def start(size):
        if place == "argument":
            return subprocess.call(["/bin/true", "x" * size])
        return subprocess.call(["/bin/true"], env={"A": "x" * (size - len("A="))})

    assert start(LONGEST) == 0
    with pytest.raises(OSError) as refused:
        start(LONGEST + 1)
    assert refused.value.errno == errno.E2BIG


def test_the_runner_is_told_the_scripts_own_folders(world):
    world.apply(
        keep="out\\best",
        checkpoint_dir="out",
        resume_args="from=out/step-* 'a b' --seed=${{ params.seed }}",
        params={"seed": {"default": 3}},
    )

    manifest = world.manifest(world.submit())

    assert (manifest["keep"], manifest["checkpoint_dir"]) == (["out/best"], "out")
    assert manifest["resume_args"] == [["from=out/step-*"], ["a b"], ["--seed=", "3"]]


def test_resume_args_reach_a_program_inside_a_script(world):
    world.apply(command='cd / && printf "%s," "$@"', resume_args=["--resume", 1])

    manifest = world.manifest(world.submit())

    command = ["".join(pieces) for pieces in manifest["command"] + manifest["resume_args"]]
    assert subprocess.run(command, capture_output=True, check=True).stdout == b"--resume,1,"


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"keep": ["../out"]}, "keep: must be inside"),
        ({"keep": ["/tmp/out"]}, "keep: must be inside"),
        ({"keep": ["$HOME/out"]}, "keep: can't use a variable"),
        ({"keep": "out/, *.pt"}, "keep: has a comma"),
        ({"keep": ["*.{pt,bin}"]}, "keep: has a comma"),
        ({"keep": "all"}, "keep: must be true"),
        ({"keep": [""]}, "keep: must be a path"),
        ({"keep": ["x"] * 101}, "keep: must be a list of up to 100"),
        ({"keep": {"out": 1}}, "keep: must be a list"),
        ({"keep": ["${{ params.x }}"]}, "would be taken as text"),
        ({"keep": True, "runner": False}, "keep: needs the runner"),
        ({"checkpoint_dir": "/out"}, "checkpoint_dir: must be inside"),
        ({"checkpoint_dir": "out/step-*"}, "checkpoint_dir: must be one folder"),
        ({"resume_args": "--resume | tee"}, "resume_args: must be plain arguments"),
        ({"resume_args": ["${{ params.x }}"]}, "resume_args.* not known"),
        ({"resume_args": ["--resume"], "command": "cd src && python train.py"}, 'resume_args: .*put "\\$@"'),
        ({"include": ["data"]}, "include: needs `code`"),
    ],
)
def test_paths_and_arguments_that_could_not_work_are_refused(world, fields, fault):
    with pytest.raises(Invalid, match=fault):
        world.apply(**fields)
