"""The command line and the Python client, used as people use them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import urllib3

from tests.support.jobs import IMAGE, unique
from tests.support.stack import PATIENCE_SECONDS, wait_for

PRELUDE = """\
import json, os, pathlib, sys, time
out, checkpoint = (pathlib.Path(os.environ[f"GPUBATCH_{name}_DIR"]) for name in ("OUTPUT", "CHECKPOINT"))
(out / "result.json").write_text("{}")
"""


@pytest.fixture
def name():
    return unique("cli")


@pytest.fixture
def write(tmp_path, name):
    def write(script, more=""):
        (tmp_path / "job.py").write_text(PRELUDE + script)
        workload = f"name: {name}\nimage: {IMAGE}\ncode: .\ncommand: python3 job.py\ngpu: 0\n{more}"
        (tmp_path / "workload.yaml").write_text(workload)

    return write


@contextmanager
def in_background(service, *args, cwd):
    with subprocess.Popen(
        [sys.executable, "-m", "gpubatch_cli", *args],
        env=os.environ | service.env,
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as a terminal leaves it
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_from_init_to_a_result_and_back(cli, service, tmp_path, name):
    cli("init", "--name", name, "--image", IMAGE, "--gpu", "0")
    assert f"Created {name}" in cli("apply").stdout

    job = json.loads(cli("submit", name, "-p", "epochs=5", "--watch", "--json").stdout)
    assert job == service.http("GET", f"/jobs/{job['id']}").json
    assert (job["status"], job["params"]) == ("SUCCEEDED", {"epochs": 5})
    assert "Epoch 5: loss" in cli("logs", job["id"][:8]).stdout
    assert job["output_uri"] in cli("status", job["id"]).stdout
    [path] = cli("download", job["id"]).stdout.splitlines()
    assert json.loads((tmp_path / path).read_text()) == job["result"]

    # Neither the download nor a comment is code.
    file = tmp_path / "workload.yaml"
    file.write_text("# A comment\n" + file.read_text().replace("timeout: 2h", "timeout: 3h"))
    assert cli("apply").stdout == f"Updated {name} to revision 2:\n  ~ timeout: 2h -> 3h\n"
    assert name in cli("cost").stdout
    cli("delete", name)
    assert service.http("GET", f"/workloads/{name}").status == 404


def test_a_dry_run_and_a_refusal_start_nothing(cli, service, name):
    service.http("PUT", f"/workloads/{name}", json={"name": name, "image": IMAGE, "command": ["true"]})

    plan = cli("submit", name, "--gpu", "1", "--market", "on-demand", "--dry-run").stdout
    refusal = cli("submit", name, "--gpu", "T4", "--memory", "2TB", exits=1)

    assert "T4 on g4dn.xlarge, On-Demand, $" in plan and "PASSED OVER" in plan
    assert refusal.stderr.startswith("Refused: ") and "(job_does_not_fit)" in refusal.stderr
    assert service.http("GET", f"/jobs?workload={name}").json["jobs"] == []
    assert "g4dn.xlarge" in cli("gpus").stdout


def test_a_sweep_is_widened_retried_compared_and_fetched(cli, write, tmp_path, name):
    write(
        """
lr, tried = float(os.environ["GPUBATCH_PARAM_LR"]), checkpoint / "tried"
if lr == 1 and not tried.exists():
    tried.write_text("once")
    sys.exit(5)
(out / "result.json").write_text(json.dumps({"loss": abs(lr - 0.01)}))
""",
        "params: {lr: {type: number}, seed: {default: 0}}",
    )
    cli("apply")

    first = cli("submit", name, "--grid", "lr=1e-4,1", "--group", name).stdout.split()
    wider = cli(
        "submit", name, "--grid", "lr=0.0001,1.0,0.01", "-p", "seed=0", "--group", name, "-w", exits=3
    )
    retried = cli("retry", "--group", name, "--memory", "2GB", "--watch").stdout.split()
    best = json.loads(cli("list", "--group", name, "--sort", "result.loss", "--json").stdout)["jobs"]
    cli("download", "--group", name, "sweep")

    assert (len(first), len(wider.stdout.split()), len(retried)) == (2, 1, 1)
    assert [job["params"]["lr"] for job in best] == [0.01, 0.0001, 1]
    assert best[-1]["placement"]["memory_mib"] == 2048
    fetched = {
        path.parent.name: json.loads(path.read_text()) for path in tmp_path.glob("sweep/*/result.json")
    }
    assert fetched == {job["id"]: job["result"] for job in best}


def test_each_file_gets_one_job_which_can_wait_for_another_and_be_cancelled(cli, service, write, name):
    write("time.sleep(600)")
    cli("apply")
    keys = [f"inputs/{name}/{one}" for one in ("a b.wav", "a+b.wav", "\x1b[31m[red].wav")]
    for key, body in [*((key, b"sound") for key in keys), (f"inputs/{name}/empty/", b"")]:
        service.aws("s3").put_object(Bucket=service.bucket, Key=key, Body=body)
    first = service.http("POST", "/jobs", json={"workload": name, "group": name}).json["id"]
    submit = ("submit", name, "--each", f"s3://{service.bucket}/inputs/{name}/", "--group", name)

    added = cli(*submit, "--depends-on", first[:8]).stdout.split()
    assert cli(*submit).stdout == ""
    assert r"\x1b[31m[red].wav" in cli("list", "--group", name).stdout
    cli("cancel", "--group", name)
    watched = cli("watch", "--group", name, "--json", "--logs", exits=3)
    assert "--logs follows one job" in watched.stderr
    summary = json.loads(watched.stdout)

    jobs = [service.http("GET", f"/jobs/{one}").json for one in added]
    assert sorted(job["input_uri"] for job in jobs) == sorted(f"s3://{service.bucket}/{key}" for key in keys)
    assert all(job["depends_on"] == [first] for job in jobs)
    assert {status: n for status, n in summary["counts"].items() if n} == {"CANCELLED": 4}


def test_run_ships_the_folder_and_its_arguments_as_they_are(cli, write, tmp_path):
    write(
        """
text = pathlib.Path(os.environ["GPUBATCH_INPUT"], "a b.txt").read_text()
(out / "seen.json").write_text(json.dumps([sys.argv[1:], text, sorted(os.listdir())]))
print(*range(3000), sep="\\n")
sys.exit(7)
"""
    )
    (tmp_path / "data").mkdir()
    for path, text in {"data/a b.txt": "input", ".env": "KEY=1", ".gitignore": "data\n*.yaml"}.items():
        (tmp_path / path).write_text(text)
    arguments = ["${{ input }}", "$HOME; *", "", "--gpu"]
    options = ["--gpu", "0", "--image", IMAGE, "--setup", "touch ready", "--input", "data"]

    result = cli("run", *options, "--", "python3", "job.py", *arguments, exits=3)

    assert [line for line in result.stdout.splitlines() if line.isdigit()] == [str(n) for n in range(3000)]
    assert "exit code 7" in result.stderr
    [seen] = tmp_path.glob("gpubatch-outputs/*/seen.json")
    assert json.loads(seen.read_text()) == [arguments, "input", [".gitignore", "job.py", "ready"]]


def test_a_script_written_for_a_laptop_is_told_what_it_lacks_and_brings_its_model_home(cli, tmp_path):
    script = "import os, shutil; os.mkdir('out'); shutil.copy('train.bin', 'out/model')"
    for path, text in {"train.py": script, "train.bin": "weights", ".gitignore": "*.bin\nout"}.items():
        (tmp_path / path).write_text(text)
    run = ["run", "--gpu", "0", "--image", IMAGE]

    failed = cli(*run, "--", "python3", "train.py", exits=3).stderr
    passed = cli(*run, "--include", "train.bin", "--", "python3", "train.py").stderr

    assert "Left out, as ignored: train.bin" in failed
    assert "file_not_shipped" in failed and "gpubatch retry" not in failed
    assert "Left out" not in passed
    assert "Nothing was downloaded" in cli(*run, "--", "touch", "../elsewhere").stderr
    [home] = tmp_path.glob("gpubatch-outputs/*/")
    assert {str(one.relative_to(home)): one.read_text() for one in home.rglob("*") if one.is_file()} == {
        "out/model": "weights"
    }


def test_a_running_job_can_be_looked_into(cli, local_service, write, tmp_path, name):
    write(
        """
import http.server
class Step(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        (out / "events").write_text("one two")
        self.send_error(418)
server = http.server.HTTPServer(("127.0.0.1", 0), Step)
(out / "events").write_text("one")
(checkpoint / "port").write_text(str(server.server_port))
server.handle_request()
""",
        "checkpoint_every: 1s",
    )
    events, port = tmp_path / "live/events", tmp_path / "live/checkpoint/port"
    with local_service(parameters={"AllowConnect": "true"}) as service:
        cli("apply", on=service)
        job = cli("submit", name, on=service).stdout.strip()
        with in_background(service, "download", job, "live", "--follow", cwd=tmp_path) as following:
            wait_for(lambda: port.exists() and events.exists())
            assert events.read_text() == "one"
            wait_for(lambda: service.http("GET", f"/jobs/{job}").json["status"] == "RUNNING")

            with in_background(service, "watch", job, cwd=tmp_path) as watching:
                next(line for line in watching.stderr if "RUNNING" in line)
                watching.send_signal(signal.SIGINT)
                assert f"gpubatch cancel {job}" in watching.stderr.read()
                assert watching.wait() == 130

            look = 'ls; echo "$GPUBATCH_JOB_ID $1"; exit 5'
            entered = cli("exec", job, "--", "sh", "-c", look, "-", "a; b", on=service, exits=5)
            assert entered.stdout == f"job.py\n{job} a; b\n"

            with in_background(service, "connect", job, port.read_text(), cwd=tmp_path) as connected:
                url = connected.stdout.readline().strip()
                assert not url.endswith(f":{port.read_text()}")
                assert urllib3.request("GET", url, retries=False).status == 418
                assert connected.wait(PATIENCE_SECONDS) == 0

            assert following.wait(PATIENCE_SECONDS) == 0
        assert "only a running job" in cli("exec", job, on=service, exits=1).stderr
    assert events.read_text() == "one two"


BACKEND = """
import json, sys
from gpubatch import Client, Invalid
client = Client()
name = client.apply("workload.yaml")["name"]
assert not client.apply("workload.yaml")["changed"]
job, again = (client.submit(name, input="photo.txt", idempotency_key=name) for _ in range(2))
try:
    client.submit(name, params={"size": 1})
except Invalid as error:
    wrong = [field for field, _ in error.errors]
job.wait()
print(json.dumps([job.id, again.id, job.status, wrong, {one.path: one.url for one in job.outputs()}]))
"""


def test_a_web_backend_submits_hears_the_end_and_hands_out_links(service, write, tmp_path, name):
    write("(out / 'big #1.txt').write_text(open(os.environ['GPUBATCH_INPUT']).read().upper())")
    (tmp_path / "photo.txt").write_text("pixels")
    events, sqs = service.aws("events"), service.aws("sqs")
    pattern = {"source": ["gpubatch"], "detail-type": ["Job Finished"], "detail": {"workload": [name]}}
    with service.queue_for("events") as (queue, arn):
        events.put_rule(Name=name, EventPattern=json.dumps(pattern))
        events.put_targets(Rule=name, Targets=[{"Id": "backend", "Arn": arn}])
        try:
            command = [sys.executable, "-c", BACKEND]
            printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | service.env)
            [heard] = wait_for(lambda: sqs.receive_message(QueueUrl=queue).get("Messages"))
        finally:
            events.remove_targets(Rule=name, Ids=["backend"])
            events.delete_rule(Name=name)

    job, again, status, wrong, links = json.loads(printed)
    assert job == again == json.loads(heard["Body"])["detail"]["id"]
    assert (status, wrong) == ("SUCCEEDED", ["params.size"])
    assert urllib3.request("GET", links["big #1.txt"]).data == b"PIXELS"


@pytest.mark.local_only(reason="it makes a role")
@pytest.mark.slow
def test_each_policy_is_enough_for_its_commands_and_what_is_missing_is_named(cli, service, write, name):
    iam, outputs = service.aws("iam"), service.outputs()
    trust = {
        "Effect": "Allow",
        "Principal": {"AWS": "arn:aws:iam::123456789012:root"},
        "Action": "sts:AssumeRole",
    }
    document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})

    def holder_of(*policies):
        role = iam.create_role(RoleName=f"{name}-{'-'.join(policies)}", AssumeRolePolicyDocument=document)[
            "Role"
        ]
        for policy in policies:
            iam.attach_role_policy(RoleName=role["RoleName"], PolicyArn=outputs[policy])
        caller = service.as_role(role["Arn"])
        if policies:
            caller.env["GPUBATCH_API_URL"] = ""  # so that the stack must be looked up
        return caller

    write(f"print({name!r})")
    cli("apply", on=holder_of("PublisherPolicy"))
    submitter = holder_of("SubmitterPolicy")
    cli("submit", name, "--input", "job.py", on=submitter)

    assert "attach the stack's PublisherPolicy" in cli("delete", name, on=submitter, exits=1).stderr
    assert "attach the stack's SubmitterPolicy" in cli("list", on=holder_of(), exits=1).stderr
    missing = service.cli("list", "--stack", "other", env={"GPUBATCH_API_URL": ""}).stderr
    assert "no stack named other" in missing and "  gpubatch deploy --stack other" in missing.splitlines()
    assert (
        "does not accept your credentials"
        in service.cli("list", env={"AWS_SECRET_ACCESS_KEY": "wrong"}).stderr
    )
