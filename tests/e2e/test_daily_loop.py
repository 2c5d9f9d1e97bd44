"""Edit, run and fix, on the command line."""

import json
import os
import re
import subprocess
import sys
import uuid

import pytest

from tests.client.test_git import git
from tests.support.jobs import IMAGE, unique

SCRIPT = """\
import json, os, pathlib
out, saved = (pathlib.Path(os.environ[f"GPUBATCH_{name}_DIR"]) for name in ("OUTPUT", "CHECKPOINT"))
step = int((saved / "step").read_text()) + 1 if (saved / "step").exists() else 1
(out / f"epoch-{step}").write_text("weights")
(saved / "step").write_text(str(step))
(out / "result.json").write_text(json.dumps({"step": step, "token": os.environ.get("TOKEN", "")[::-1]}))
"""
TYPO = SCRIPT + "pirnt(step)\n"


@pytest.fixture
def name():
    return unique("loop")


@pytest.fixture
def folder(tmp_path, name):
    (tmp_path / name).mkdir()
    return tmp_path / name


def test_a_fixed_workload_goes_on_from_the_checkpoint_and_its_history_is_kept(service, cli, folder, name):
    (folder / "workload.yaml").write_text(
        f"name: {name}\nimage: {IMAGE}\ncode: .\ncommand: python3 job.py\ngpu: 0"
    )
    (folder / "job.py").write_text(TYPO)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(folder, *arguments)
    commit = git(folder, "rev-parse", "HEAD").stdout.strip()
    cli("apply")
    failure = cli("submit", name, "--watch", "--json", exits=3)
    old = json.loads(failure.stdout)
    assert f"gpubatch retry {old['id']} --latest" in failure.stderr
    assert (old["source"]["git_commit"], old["source"]["git_dirty"]) == (commit, False)

    (folder / "job.py").write_text(SCRIPT)
    cli("apply")
    new = json.loads(cli("retry", old["id"][:8], "--latest", "--watch", "--json").stdout)

    assert (new["revision"], new["result"]["step"]) == (2, 2)
    outputs = service.http("GET", f"/jobs/{new['id']}/outputs").json["outputs"]
    assert [one["path"] for one in outputs] == ["epoch-1", "epoch-2", "result.json"]
    assert f"commit {commit[:12]} with uncommitted changes" in cli("status", new["id"]).stdout
    planned = json.loads(cli("submit", name, "--resume-from", new["id"][:8], "--dry-run", "--json").stdout)
    assert planned["resume_from"] == new["id"]
    git(folder, "commit", "-am", "Fix")
    assert f"first shipped from commit {commit[:12]}" in cli("apply").stderr

    cli("download", old["id"], "--code", "then")
    assert (folder / "then/code/job.py").read_text() == TYPO
    assert "differs" in cli("download", new["id"], "--code", "then", exits=1).stderr

    assert "back to revision 1, as revision 3" in cli("rollback", name).stdout
    history = cli("workloads", name, "--history").stdout
    assert re.findall(r"Revision \d|rollback to \d|~ code", history) == [
        *("Revision 3", "rollback to 1", "~ code", "Revision 2", "~ code", "Revision 1")
    ]
    restored = json.loads(cli("workloads", name, "--revision", "3", "--json").stdout)
    assert (restored["code"], restored["git_dirty"]) == (f"sha256:{old['source']['code_sha256']}", False)


def test_a_run_gets_a_secret_and_is_retried_with_the_folders_fixed_code(service, cli, folder, name):
    value = f"tok {uuid.uuid4().hex}"
    (folder / "workload.yaml").write_text(
        f"name: {name}\nimage: {IMAGE}\ncode: .\ncommand: python3 job.py\ngpu: 0\noutput: published/{name}/"
    )
    (folder / "job.py").write_text(TYPO)
    run = ["run", "--from", "workload.yaml", "--group", name, "--json", "--secret"]
    printed = [cli(*run, f"TOKEN={value}", exits=2)]
    command, env = [sys.executable, "-m", "gpubatch_cli", "secret", "set", name], os.environ | service.env
    printed.append(
        subprocess.run(command, input=f"{value}\r\n", env=env, capture_output=True, text=True, check=True)
    )

    printed.append(cli(*run, f"TOKEN={name}", exits=3))
    old = json.loads(printed[-1].stdout)
    (folder / "job.py").write_text(SCRIPT)
    assert "--resume-from" in cli("retry", old["id"], "--latest", cwd=folder.parent, exits=1).stderr
    printed.append(cli("retry", old["id"], "--latest", "--watch", "--json"))

    new = json.loads(printed[-1].stdout)
    assert (new["workload"], new["group"], new["result"]) == (
        f"run-{name}",
        name,
        {"step": 2, "token": value[::-1]},
    )
    assert "published" not in new["output_uri"]
    printed.append(cli("secret", "list"))
    assert re.search(rf"^{name} .* run-{name}$", printed[-1].stdout, re.M)
    assert not any(value in one.stdout + one.stderr for one in printed)
    assert f"run-{name} can't start" in cli("secret", "delete", name).stderr
    assert name not in [one["name"] for one in service.http("GET", "/secrets").json["secrets"]]
