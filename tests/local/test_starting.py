"""Starting, refusing to start, and stopping."""

import json
import os
import shlex
import signal
import socket
import stat
import subprocess
import sys

import pytest
import urllib3

from gpubatch.assets import project_root
from gpubatch.template import Resolver
from gpubatch_local.deploy import template
from gpubatch_local.errors import LocalStackError
from gpubatch_local.flaky import Flaky
from gpubatch_local.scenarios import SCENARIOS
from gpubatch_local.stack import LocalStack
from tests.local.helpers import probe_template, real_template
from tests.support.forked import ForkedStack
from tests.support.stack import Service, wait_for


def descendants(pid):
    rows = [
        line.split() for line in subprocess.check_output(["ps", "-Ao", "pid=,ppid="], text=True).splitlines()
    ]
    found = [pid]
    for parent in found:
        found += [int(child) for child, of in rows if int(of) == parent]
    return found[1:]


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_without_submit_job_in_the_template_the_launch_is_denied(local_service, tmp_path):
    weakened = real_template().replace("[batch:SubmitJob, ", "[")
    assert weakened != real_template()
    (tmp_path / "template.yaml").write_text(weakened)
    with local_service(template=tmp_path / "template.yaml") as service:
        service.expect_denied("batch:SubmitJob")
        workload = {"name": "hello", "image": "python:3.13", "command": ["true"]}
        assert service.http("PUT", "/workloads/hello", json=workload).status in (200, 201)

        submitted = service.http("POST", "/jobs", json={"workload": "hello"}).json

        job = service.http("GET", f"/jobs/{submitted['id']}").json
    assert job["status"] in ("QUEUED", "FAILED")
    assert job["batch_job_id"] is None
    assert "not authorized to perform: batch:SubmitJob" in job["reason"]
    assert ("ApiRole", "batch:SubmitJob") in {(each.principal, each.action) for each in service.stack.denied}


@pytest.mark.stack
def test_serve_writes_a_private_env_file_shows_alerts_and_leaves_no_process(tmp_path):
    env_file, screen = tmp_path / "local.env", tmp_path / "screen"
    program = f"from gpubatch_local.serve import serve; serve(0, {str(env_file)!r}, {{}}, None, 60)"
    with screen.open("w") as stderr:
        # A profile that does not exist would break any client that was given it.
        process = subprocess.Popen(
            [sys.executable, "-c", program], stderr=stderr, env=os.environ | {"AWS_PROFILE": "absent"}
        )
    try:
        wait_for(lambda: env_file.exists() or process.poll() is not None)
        env = dict(shlex.split(line)[1].split("=", 1) for line in env_file.read_text().splitlines())
        assert (len(env), stat.S_IMODE(env_file.stat().st_mode)) == (8, 0o600)
        Service(env).aws("sns").publish(
            TopicArn=env["GPUBATCH_ALERT_TOPIC"], Subject="Stuck", Message="\x1b[2Jwhy"
        )
        wait_for(lambda: "Alert: Stuck\n    ?[2Jwhy" in screen.read_text())
        started = descendants(process.pid)
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait()

    assert process.returncode == 0
    assert "image is not used" in screen.read_text()
    assert len(started) > 5
    assert not any(map(is_alive, started))
    with pytest.raises(urllib3.exceptions.NewConnectionError):
        urllib3.request("GET", env["AWS_ENDPOINT_URL"], retries=False)


@pytest.mark.slow
def test_flaky_hits_only_the_functions_and_the_running_account_can_be_broken_further(local_service, tmp_path):
    with local_service(scenario="flaky", template=probe_template(tmp_path), watchdog_seconds=3600) as service:
        calls = {"do": "call", "times": 100}
        errors = json.load(
            service.aws("lambda").invoke(FunctionName="probe", Payload=json.dumps(calls))["Payload"]
        )
        sts, quotas = service.aws("sts"), service.aws("service-quotas")
        retries = [sts.get_caller_identity()["ResponseMetadata"]["RetryAttempts"] for _ in range(60)]
        service.stack.break_as("quota_too_low")
        quota = quotas.get_service_quota(ServiceCode="ec2", QuotaCode="L-DB2E81BA")["Quota"]["Value"]

    assert set(errors) == {"ClientError", "ConnectionClosedError"}
    assert set(retries) == {0}
    assert quota == 0


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(LocalStackError, match=f"Port {port} is in use"), LocalStack(port):
            pass


def test_an_unknown_scenario_is_answered_with_the_known_ones():
    with pytest.raises(LocalStackError, match="no_spot_capacity"):
        LocalStack(scenario="sunny")


@pytest.mark.parametrize("seconds", [0, 1e-9, 1e12, float("inf"), float("nan")])
def test_a_watchdog_period_that_no_clock_can_keep_is_refused(seconds):
    with pytest.raises(LocalStackError, match="watchdog's period"):
        LocalStack(watchdog_seconds=seconds)


def test_the_manual_describes_every_scenario():
    manual = (project_root() / "docs" / "local-stack.md").read_text()

    assert [name for name, line in SCENARIOS.items() if f"| `{name}` | {line} |" not in manual] == []


@pytest.mark.stack
def test_an_unknown_resource_type_stops_the_start(tmp_path):
    (tmp_path / "template.yaml").write_text("Resources:\n  Stream: {Type: 'AWS::Kinesis::Stream'}\n")

    with (
        pytest.raises(LocalStackError, match=r"Cannot create Stream: .* AWS::Kinesis::Stream"),
        ForkedStack(template=tmp_path / "template.yaml"),
    ):
        pass


def test_an_unknown_intrinsic_is_an_error():
    with pytest.raises(ValueError, match="Fn::ImportValue"):
        Resolver({}, {}, resource=None).resolve({"Name": {"Fn::ImportValue": "other"}})


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"StuckAfterSecond": "1"}, "Did you mean StuckAfterSeconds"),
        ({"StuckAfterSeconds": "0"}, "must be at least 1"),
        ({"MaxVcpus": "nan"}, "must be a number"),
        ({"SpotMaxPricePercent": "101"}, "must be at most 100"),
        ({"EnableT4": "yes"}, "must be one of true, false"),
        ({"AlertEmail": "nobody"}, "must be one email address"),
    ],
)
def test_a_bad_parameter_is_refused_with_the_reason(given, words):
    with pytest.raises(LocalStackError, match=words):
        template.settle_parameters(template.read(project_root() / "template.yaml"), given)


def test_flaky_drops_delays_and_repeats_events_the_same_way_for_one_seed():
    first, second = ([rng.event_delays() for _ in range(100)] for rng in (Flaky(), Flaky()))

    assert first == second
    assert {len(copies) for copies in first} == {0, 1, 2}
    assert any(copies and copies[0] > 0 for copies in first)
