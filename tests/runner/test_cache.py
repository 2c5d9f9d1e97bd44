"""The cache, from one job's container to the next. A folder stands for each container's file system."""

import hmac
import inspect
import json
import os
import re
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gpubatch.domain.workload.commands import command_pieces, split_command
from gpubatch.domain.workload.secrets import is_secret_name
from gpubatch.runner.cache.files import Changes
from gpubatch.runner.cache.secrets import Secrets
from gpubatch.runner.cache.store import BLOCK_BYTES, HoldsSecret, Store
from gpubatch.runner.s3.client import Location
from tests.runner.container import Container, eventually, script
from tests.runner.test_gpu import CPU_WHEEL, GOOD_TORCH

BLOCKS = "checkpoints/cache/train/"
INDEX, GENERATION = "system/values/cache/train/index.json", "system/values/cache/train/generation.json"
# It upgrades the image's `lib` from version 1 to 2, as pip would.
PIP = """#!/usr/bin/env -S python3 -S
import os, shutil, sys
from pathlib import Path
root = Path(os.environ["GPUBATCH_CONTAINER_ROOT"])
site = root / "site-packages"
if (site / "lib-2.dist-info").exists():
    sys.exit(print("pip: already satisfied"))
print("pip: installing")
shutil.rmtree(site / "lib-1.dist-info")
(site / "lib-2.dist-info").mkdir()
(site / "lib.py").write_text("two" + os.environ.get("LEAK", ""))
(site / "lib-2.dist-info/INSTALLER").write_text("pip")
(site / "lib.pyc").write_text("compiled again")
(site / "lib-2.dist-info/RECORD").write_text(
    "lib.py,,3\\nlib.pyc,,281\\nlib-2.dist-info/RECORD,,\\nlib-2.dist-info/INSTALLER,,3\\n"
)
# Its lib.py was installed first, and overwritten.
shutil.copytree(site / "lib-2.dist-info", site / "twin-1.dist-info")
(site / "twin-1.dist-info/RECORD").write_text("lib.py,,99\\ntwin-1.dist-info/RECORD,,\\n")
(root / "bin/tool").write_text(f"#!{root}/bin/python3")
(root / "bin/tool").chmod(0o755)
(root / "bin/alias").symlink_to(root / "bin/tool")
"""
SEES_LIB_TWO = """
root = Path(os.environ["GPUBATCH_CONTAINER_ROOT"])
assert sorted(os.listdir(root / "site-packages")) == ["lib-2.dist-info", "lib.py", "lib.pyc", "twin-1.dist-info"]
assert (root / "site-packages/lib.py").read_text().startswith("two")
"""
DOWNLOADS = """
model = Path.home() / ".cache/huggingface/hub/models--a/weights"
result({"had": sorted(str(one) for one in [model.name] * model.exists() + list(Path().glob("data/*")))})
if not model.exists():
    put(model, "weights")
    put(Path("data/prepared"), "rows")
"""


class Ecs(BaseHTTPRequestHandler):
    """The container's metadata. The path is the image's id."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ImageID": self.path[1:]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def ecs():
    with HTTPServer(("127.0.0.1", 0), Ecs) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def run(s3, ecs, folder, hardest_image):
    """Runs a job in a new container, and records what it saved, as the functions do."""
    (folder / "own-home").mkdir()
    containers = []

    def run(source="", setup="pip install lib", *, image="one", paths=(), env=None, hardest=False, **more):
        root = folder / f"job-{len(containers)}"
        (root / "site-packages/lib-1.dist-info").mkdir(parents=True)
        (root / "site-packages/lib-1.dist-info/RECORD").touch()
        (root / "site-packages/lib.py").write_text("one")
        containers.append(container := Container(s3, root, hardest_image[0]))
        container.log_file = folder / "log"
        container.install("pip", PIP)
        container.install("nvidia-smi", "#!/bin/sh\necho 'Tesla T4, 580.1, 15360, 0, 0'")
        for name in ("bash", "mkdir"):
            (container.bin / name).symlink_to(shutil.which(name))
        container.env |= {
            "GPUBATCH_CONTAINER_ROOT": str(root),
            "GPUBATCH_CACHE_TOKEN": "token",
            "HOME": str(folder / "own-home"),
            **({"ECS_CONTAINER_METADATA_URI_V4": ecs + image} if image else {}),
            **(env or {}),
        }
        settings = {
            "uri": f"s3://stack/{BLOCKS}",
            "index_uri": f"s3://stack/{INDEX}",
            "generation_uri": f"s3://stack/{GENERATION}",
            "paths": paths,
            "image": "image:latest",
            "setup": setup,
            "gpu": more.pop("gpu", None),
            "secrets": ["LEAK"],
            "clear": "gpubatch cache clear train",
        }
        fields = {
            "setup": setup and command_pieces(split_command(setup), {}),
            "code": container.ship(("train.py", b"%d" % len(containers)), *more.pop("files", ())),
            "cache": settings,
            **more,
        }
        outcome = (
            container.run(script(source), **fields) if hardest else container.run_quick(source, **fields)
        )
        if claim := outcome.report.get("cache"):
            assert claim["signature"] == hmac.new(b"token", claim["entries"].encode(), "sha256").hexdigest()
            entries = json.loads(s3.under("").get(INDEX, "{}")).get("entries", {})
            for key, saved in json.loads(claim["entries"]).items():
                entries[key] = {**saved, "job": "earlier", "saved_at": 0}
            s3.put(INDEX, json.dumps({"format": 1, "entries": entries}).encode())
        return outcome

    yield run
    for container in containers:
        container.close()
    assert not os.listdir(folder / "own-home")


def test_a_second_job_skips_setup_and_has_its_packages_models_and_paths(run):
    sees_tool = "assert (root / 'bin/alias').read_text() == f'#!{root}/bin/python3'\n"
    sees_tool += "assert os.access(root / 'bin/tool', os.X_OK) and 'GPUBATCH_CACHE_TOKEN' not in os.environ"
    first, second = (run(SEES_LIB_TWO + sees_tool + DOWNLOADS, paths=["data"], hardest=True) for _ in "12")

    assert (first.exit_code, second.exit_code) == (0, 0), first.log + second.log
    assert "pip: installing" in first.log and "pip:" not in second.log and "skipped setup" in second.log
    assert second.report["result"] == {"had": ["data/prepared", "weights"]}
    assert "cache" not in second.report and not second.report["warnings"]


def test_a_tag_that_moved_an_unknown_image_or_a_clearing_runs_setup(run, s3):
    run()

    assert "pip: installing" in run(image="two").log
    unknown = run(image=None)
    assert "pip: installing" in unknown.log and "which image" in unknown.report["warnings"][0]
    s3.put(GENERATION, b'{"format": 1, "generation": "new"}')
    assert "pip: installing" in run().log


def test_a_damaged_block_leaves_the_image_as_it_was_and_is_replaced(run, s3):
    run()
    [name] = [name for name, data in s3.under(BLOCKS).items() if b"#!" in data]
    s3.put(BLOCKS + name, b"other")

    damaged = run(SEES_LIB_TWO)  # This pip fails unless version 1 is back in its place.

    assert damaged.exit_code == 0 and "does not match its hash" in damaged.log
    assert "skipped setup" in run(SEES_LIB_TWO).log


def test_a_script_runs_again_on_top_of_its_packages_and_nothing_else(run):
    setup = "pip install lib && mkdir clone"
    run(setup=setup)

    second = run(SEES_LIB_TWO, setup)

    assert second.exit_code == 0 and "already satisfied" in second.log and not second.report["warnings"]


def test_packages_that_a_script_edits_are_not_cached_and_the_log_says_so(run):
    setup = "pip install lib && echo patched >> $GPUBATCH_CONTAINER_ROOT/site-packages/lib.py"
    first = run(setup=setup)

    assert re.search(r"not cached, since it changed \S+/lib.py", first.log)
    assert "pip: installing" in run(setup=setup).log


def test_a_setup_that_fails_on_top_of_the_cache_runs_again_without_it(run):
    setup = "mkdir data && pip install lib"
    run(DOWNLOADS, setup, paths=["data"])

    second = run(SEES_LIB_TWO, setup, paths=["data"])

    assert second.exit_code == 0 and "worked without it" in second.report["warnings"][0]


def test_what_is_installed_where_the_cache_does_not_look_is_never_taken_for_cached(run):
    assert "cache" not in run(setup="pip install lib --target=$GPUBATCH_CONTAINER_ROOT/dev/shm/lib").report


def test_a_failed_command_keeps_its_models_but_not_its_own_files(run):
    run(DOWNLOADS + "sys.exit(1)", None, paths=["data"])

    assert run(DOWNLOADS, None, paths=["data"]).report["result"] == {"had": ["weights"]}


def test_a_setup_that_may_have_passed_over_an_error_is_cached_only_by_a_success(run):
    setup = "pip install lib || true"
    run("sys.exit(1)", setup)

    assert "pip: installing" in run(setup=setup).log
    assert "skipped setup" in run(setup=setup).log


def test_listed_paths_made_from_one_input_never_reach_a_job_with_another(run, s3):
    def had(name):
        s3.put(name, b"text")
        inputs = {"corpus": {"uri": f"s3://stack/{name}"}}
        return run(DOWNLOADS, None, paths=["data"], inputs=inputs).report["result"]["had"]

    assert [had(name) for name in "aba"] == [[], ["weights"], ["data/prepared", "weights"]]


def test_the_frameworks_are_asked_about_the_gpu_until_they_pass_and_again_on_another_model(run):
    def log(packages, gpu):
        return run(gpus=1, gpu=gpu, files=[("torch.py", packages["torch"].encode())]).log

    assert "can't use the GPU" in log(CPU_WHEEL, "T4")
    assert "torch can use the GPU" in log(GOOD_TORCH, "T4")
    assert "passed the GPU check in an earlier job" in log(GOOD_TORCH, "T4")
    assert "torch can use the GPU" in log(GOOD_TORCH, "L4")


def test_a_virtual_environment_named_env_is_no_secret(folder):
    (folder / ".env").mkdir()
    (folder / ".env/.env").touch()
    secrets = Secrets({}, [], [])

    assert not secrets.is_private(f"{folder}/.env") and secrets.is_private(f"{folder}/.env/.env")


def test_the_cache_knows_every_secret_like_name_that_a_workloads_check_does():
    words = set(re.findall("[a-z]+", inspect.getsource(inspect.getmodule(is_secret_name))))
    forms = ("{}", "MY_{}", "my-{}", "MY{}", "{}_KEY", "{}KEY", "{}-key", "MY{}_KEY", "{}_KEY_ID")
    names = list(filter(is_secret_name, (form.format(word) for word in words for form in forms)))

    assert len(names) > 50
    assert [name for name in names if not Secrets({name: "long enough"}, [], []).values()] == []


@pytest.mark.parametrize("name", ["PWD", "OLDPWD", "TOKENIZER_NAME", "GPUBATCH_PARAM_EOS_TOKEN"])
def test_a_value_that_many_files_hold_is_not_taken_for_a_secret(name):
    assert Secrets({name: "bert-base-uncased"}, [], []).values() == []


def test_a_job_with_no_token_saves_nothing(run, s3):
    assert "cache" not in run(DOWNLOADS, env={"GPUBATCH_CACHE_TOKEN": ""}).report
    assert s3.under(BLOCKS) == {}


def test_no_token_file_or_secret_value_is_cached(run, s3):
    writes = """
    for name, text in {
        ".cache/huggingface/token": "hf_from_a_login",
        ".cache/huggingface/stored_tokens": "hf_another_one",
        ".cache/huggingface/hub/copy": "Bearer hf_from_a_login",
        ".cache/a/.netrc": "password netrc",
        ".cache/a/.aws/config": "aws_key",
        ".cache/a/pip.conf": "index-url = https://me:pip_password@a.example",
        ".cache/a/settings.json": os.environ["LEAK"],
        ".cache/a/rclone.conf": "secret_access_key = rclone",
        ".cache/a/useful": "worth keeping",
    }.items():
        put(Path.home() / name, text)
    """
    outcome = run(writes, paths=["~/.cache"], env={"LEAK": "declared secret"})

    assert (
        b"".join(data for data in s3.under(BLOCKS).values() if not data.startswith(b'{"format"'))
        == b"worth keeping"
    )
    assert "lib.py may hold a secret" in outcome.report["warnings"][0]


@pytest.fixture
def store(client, folder):
    return lambda: Store(client, Location("stack", BLOCKS), f"{folder}/")


def changes_of(path, data):
    path.write_bytes(data)
    return Changes({str(path): path.stat()})


def test_a_secret_is_found_across_two_blocks(store, folder, s3):
    changes = changes_of(folder / "large", bytes(BLOCK_BYTES - 4) + b"a secret")

    with pytest.raises(HoldsSecret):
        store().save(changes, [b"a secret"])
    assert s3.under(BLOCKS) == {}


def test_what_is_in_use_is_written_again_once_a_week_and_no_sooner(store, folder, s3):
    changes = changes_of(folder / "model", b"weights")
    listing = store().save(changes, [])
    blocks = [sha256 for sha256, _ in store().read_listing(listing)["blocks"]]

    store().keep_alive(listing, blocks)
    assert store().save(changes, []) == listing and len(s3.calls("PUT", BLOCKS)) == 2

    for name in (listing, *blocks):
        s3.objects["stack", BLOCKS + name][-1].written_at -= 8 * 86400
    store().keep_alive(listing, blocks)
    assert all(
        s3.objects["stack", BLOCKS + name][-1].written_at > time.time() - 600 for name in (listing, *blocks)
    )


def test_the_input_is_fetched_while_packages_are_installed(container, s3):
    installing = container.tmp / "installing"
    container.install("pip", f"#!/bin/sh\n: > {installing}\n")
    s3.put("inputs/a.txt", b"text")
    s3.when(
        lambda request: request.key == "inputs/a.txt", lambda request: eventually(installing.exists) and None
    )

    outcome = container.run_quick(
        "result(Path(os.environ['GPUBATCH_INPUT']).read_text())",
        setup=[["pip"], ["install"], ["x"]],
        input={"uri": "s3://stack/inputs/a.txt"},
    )

    assert outcome.report["result"] == "text"


def test_a_script_in_the_image_still_finds_the_input(container, s3):
    container.install("prepare", '#!/bin/sh\nread text < "$GPUBATCH_INPUT"\necho "setup read $text"\n')
    s3.put("inputs/a.txt", b"text\n")

    outcome = container.run_quick("", setup=[["prepare"]], input={"uri": "s3://stack/inputs/a.txt"})

    assert "setup read text" in outcome.log
