"""A job's life, through the HTTP API."""

import json
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from tests.support.jobs import (
    UNTIL_CANCELLED,
    alert_with,
    apply,
    cancel,
    cause,
    ended,
    get,
    in_batch,
    jobs_of,
    log_lines,
    outputs,
    post,
    python,
    running,
    submit,
    succeeded,
    unique,
    upload,
    when,
    wrong_fields,
)
from tests.support.stack import wait_for

EPOCHS = {"epochs": {"type": "integer", "default": 3, "minimum": 1, "maximum": 50}}


@pytest.fixture(scope="module")
def train(service):
    script = "print('training'); (out / 'model.bin').write_text('weights'); result(epochs=int(sys.argv[1]))"
    return apply(service, command=python(script, "${{ params.epochs }}"), params=EPOCHS)


def test_a_post_becomes_a_recorded_job_with_its_result_logs_and_outputs(service, train):
    accepted = submit(service, train, params={"epochs": 7})
    assert accepted["batch_job_id"], "the launch must not wait for the watchdog"

    job = succeeded(service, accepted)

    assert (job["result"], job["exit_code"], job["trigger"]["type"]) == ({"epochs": 7}, 0, "api")
    assert [entry["status"] for entry in job["history"]][:2] == ["QUEUED", "SUBMITTED"]
    assert [attempt["exit_code"] for attempt in job["attempts"]] == [0]
    assert 0 < job["cost"]["spent_usd"] < job["cost"]["max_usd"]
    assert job["output_uri"] == f"s3://{service.bucket}/outputs/{job['id']}/"
    assert outputs(service, job)["model.bin"] == b"weights"
    wait_for(lambda: "training" in log_lines(service, job))
    assert service.http("GET", f"/jobs/{job['id'][:8]}").json["id"] == job["id"]
    assert in_batch(service, job)["tags"]["gpubatch:workload"] == train


def test_a_failed_command_keeps_its_exit_code_and_outputs_and_is_not_run_again(service):
    workload = apply(service, command=python("result(loss=9); sys.exit(17)"), notify=["failed"])

    job = ended(service, submit(service, workload))

    assert (job["status"], job["exit_code"], cause(job)) == ("FAILED", 17, "exit_code")
    assert (job["result"], len(job["attempts"])) == ({"loss": 9}, 1)
    assert f"gpubatch logs {job['id']}" in alert_with(service, job["id"]).message


def test_one_key_and_body_make_one_job_however_many_send_them_at_once(service):
    workload, key = apply(service), unique("key")

    with ThreadPoolExecutor(4) as threads:
        replies = list(threads.map(lambda _: post(service, workload, key), range(4)))

    answers = [reply.json for reply in replies]
    assert len({job["id"] for job in answers}) == 1
    assert post(service, workload, key).headers["Idempotent-Replayed"] == "true"
    assert any("Idempotent-Replayed" not in reply.headers for reply in replies)
    assert "Idempotency-Key" in wrong_fields(post(service, workload, key, vcpus=2))
    assert len(succeeded(service, answers[0])["attempts"]) == 1
    # A repeat is owed the first answer even when a new request would be refused.
    assert service.http("DELETE", f"/workloads/{workload}").status == 204
    assert submit(service, workload, key)["id"] == answers[0]["id"]
    assert len(jobs_of(service, workload)) == 1


def test_a_bad_request_names_every_wrong_field_and_stores_nothing(service):
    workload = apply(service, params={**EPOCHS, "name": {"type": "string"}})

    fields = wrong_fields(
        post(
            service,
            workload,
            params={"epochs": 99, "epoch": 1},
            gpu="T5",
            memory=16,
            timout="1h",
            input="s3://someone-elses/data.csv",
            command=["rm"],
        )
    )

    assert set(fields) == {
        *("params.epochs", "params.epoch", "params.name"),
        *("gpu", "memory", "timout", "input", "command"),
    }
    assert "at most 50" in fields["params.epochs"]
    assert "did you mean timeout?" in fields["timout"]
    assert jobs_of(service, workload) == []


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"epochs=3", 400),
        (b"", 400),
        (b'{"workload": "x", "params": {"lr": NaN}}', 400),
        (b"\xff\xfe\xfd", 400),
        (b"[" * 100_000, 400),
        (b"[]", 422),
        (b"{}", 422),
        (b'{"workload": "a", "workload": "b"}', 422),
        (b'{"workload": "\\ud800"}', 422),
        (b'{"workload": "no-such-workload"}', 404),
        (json.dumps({"workload": "x", "params": {"text": "x" * 270_000}}).encode(), 413),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_body_that_is_not_a_request_gets_a_problem_document(service, body, status):
    reply = service.http("POST", "/jobs", body=body)

    assert (reply.status, reply.json["status"]) == (status, status)
    assert reply.headers["Content-Type"] == "application/problem+json"


def test_json_is_read_whatever_content_type_curl_gives_it(service, train):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (
        service.http("POST", "/jobs?dry_run=true", body=json.dumps({"workload": train}), headers=form).status
        == 200
    )


def test_a_missing_input_is_refused_before_a_host_is_paid_for(service, train):
    assert (
        "does not exist"
        in wrong_fields(post(service, train, input=f"s3://{service.bucket}/nope.csv"))["input"]
    )


def test_a_misspelt_dry_run_starts_nothing(service):
    workload = apply(service)

    for query in ("dryrun=true", "dry_run=ture", "dry_run="):
        assert wrong_fields(service.http("POST", f"/jobs?{query}", json={"workload": workload}))
    planned = service.http("POST", "/jobs?dry_run=true", json={"workload": workload})

    assert planned.status == 200
    assert planned.json["cost"]["hourly_usd"] == planned.json["placement"]["hourly_usd"] > 0
    assert service.http("GET", f"/jobs/{planned.json['id']}").status == 404
    assert jobs_of(service, workload) == []


def test_an_unsigned_request_is_refused(service):
    assert urllib3.request("GET", service.env["GPUBATCH_API_URL"].rstrip("/") + "/jobs").status == 403


def test_listing_pages_newest_first_and_filters_combine(service, train):
    group = unique("listed")
    ids = [submit(service, train, group=group)["id"] for _ in range(5)]
    for job_id in ids:
        succeeded(service, {"id": job_id})
    owner = get(service, {"id": ids[0]})["owner"]

    def every_page(query):
        seen, cursor = [], ""
        while cursor is not None:
            page = service.http("GET", f"/jobs?{query}&limit=2&cursor={cursor}").json
            seen, cursor = seen + [job["id"] for job in page["jobs"]], page["cursor"]
        return seen

    assert wait_for(lambda: every_page(f"group={group}&status=SUCCEEDED") == ids[::-1])
    assert every_page(f"group={group}&status=FAILED") == []
    assert (
        every_page(f"workload={train}&status=SUCCEEDED&owner={urllib.parse.quote(owner, safe='')}")[:5]
        == ids[::-1]
    )
    assert service.http("GET", f"/groups/{group}").json["counts"] == {"SUCCEEDED": 5}
    cursor = service.http("GET", f"/jobs?group={group}&limit=1").json["cursor"]
    for query in ("cursor=nonsense", f"cursor={cursor}", "limit=101", "limit=0", "status=DONE"):
        assert wrong_fields(service.http("GET", f"/jobs?{query}"))


def test_cancel_signals_the_command_and_keeps_what_it_wrote(service):
    script = """
        import signal
        signal.signal(signal.SIGTERM, lambda *_: (result(saved=True), sys.exit(1)))
        print("ready"); time.sleep(3600)
    """
    job = running(service, submit(service, apply(service, command=python(script))))
    wait_for(lambda: "ready" in log_lines(service, job))
    assert service.http("POST", f"/jobs/{job['id']}/retry").status == 409

    job = cancel(service, job)

    assert (job["status"], job["result"], job["diagnosis"]) == ("CANCELLED", {"saved": True}, None)
    assert cancel(service, job)["history"] == job["history"]


def test_a_retry_keeps_the_revision_and_resumes_from_the_checkpoint(service):
    script = """
        saved = pathlib.Path(env["GPUBATCH_CHECKPOINT_DIR"], "step")
        if not saved.exists():
            (out / "part 1+é").write_text("done"); saved.write_text("41"); sys.exit(1)
        result(step=int(saved.read_text()) + 1)
    """
    workload = apply(service, command=python(script))
    first = ended(service, submit(service, workload))
    assert outputs(service, first, "checkpoints") == {"step": b"41"}
    apply(service, workload, command=python("result(step='new code')"), shared_memory="1GB")

    def retry():
        return service.http(
            "POST", f"/jobs/{first['id']}/retry", json={"vcpus": 2}, headers={"Idempotency-Key": "k"}
        )

    second = succeeded(service, retry().json)

    assert (second["result"], second["revision"], second["retry_of"]) == ({"step": 42}, 1, first["id"])
    assert second["placement"]["vcpus"] == 2
    assert outputs(service, second)["part 1+é"] == b"done"
    assert retry().json["id"] == second["id"] == get(service, first)["retried_by"]


@pytest.mark.parametrize("count", [75, 295, 2000])
def test_a_long_list_of_uris_gets_past_batchs_size_limits(service, count):
    uris = [f"s3://a-bucket-with-a-long-name/{'deep/' * 12}granule-{n:05}.zip" for n in range(count)]
    script = "result(uris=json.load(open(env['GPUBATCH_PARAMS_FILE']))['uris'])"
    workload = apply(
        service, command=python(script), params={"uris": {"type": "array", "items": {"type": "string"}}}
    )

    job = succeeded(service, submit(service, workload, params={"uris": uris}))

    assert job["result"]["uris"] == job["params"]["uris"] == uris


@pytest.mark.parametrize(
    ("script", "warns"),
    [
        ("pass", False),
        ("(out / 'result.json').write_text('{oops')", True),
        ("result(big='x' * 300_000)", True),
    ],
)
def test_a_malformed_or_huge_result_is_only_a_warning_and_a_missing_one_is_none(service, script, warns):
    job = succeeded(service, submit(service, apply(service, command=python(script))))

    assert job["result"] is None
    assert any("result.json" in warning for warning in job["warnings"]) == warns


def test_each_finished_job_is_announced_on_the_default_bus(service, train):
    events, sqs, rule = service.aws("events"), service.aws("sqs"), unique("heard")
    with service.queue_for("events") as (url, arn):
        events.put_rule(
            Name=rule, EventPattern=json.dumps({"source": ["gpubatch"], "detail-type": ["Job Finished"]})
        )
        events.put_targets(Rule=rule, Targets=[{"Id": "queue", "Arn": arn}])
        try:
            job = succeeded(service, submit(service, train))

            def heard():
                messages = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", [])
                details = [json.loads(message["Body"])["detail"] for message in messages]
                return next((detail for detail in details if detail["id"] == job["id"]), None)

            assert wait_for(heard) == job
        finally:
            events.remove_targets(Rule=rule, Ids=["queue"])
            events.delete_rule(Name=rule)


def test_a_dependant_waits_and_reads_the_first_jobs_output(service):
    prepare = apply(
        service, command=python("(out / 'clean.txt').write_text(open(env['GPUBATCH_INPUT']).read().upper())")
    )
    train = apply(
        service,
        command=python("result(read=pathlib.Path(sys.argv[1], 'clean.txt').read_text())", "${{ input }}"),
    )
    first = submit(service, prepare, input=upload(service, unique("raw") + ".txt", b"words"))

    second = submit(service, train, depends_on=[first["id"]], input=first["output_uri"])

    assert succeeded(service, second)["result"] == {"read": "WORDS"}
    assert "depends_on.0" in wrong_fields(
        post(service, train, depends_on=["0" * 16], input=first["output_uri"])
    )


def test_a_failure_runs_down_a_chain_of_dependants_and_a_retry_follows_the_retry(service, train):
    first = submit(service, apply(service, command=UNTIL_CANCELLED))
    second = submit(service, train, depends_on=[first["id"]])
    third = submit(service, train, depends_on=[second["id"]])
    assert (second["status"], cause(second)) == ("QUEUED", "waiting_for_dependency")

    cancel(service, first)

    for job in (ended(service, second), ended(service, third)):
        assert (job["status"], cause(job), job["batch_job_id"]) == ("FAILED", "dependency_failed", None)
    first_again = service.http("POST", f"/jobs/{first['id']}/retry").json
    second_again = service.http("POST", f"/jobs/{second['id']}/retry").json
    assert (second_again["depends_on"], cause(second_again)) == (
        [first_again["id"]],
        "waiting_for_dependency",
    )
    assert cancel(service, second_again)["status"] == cancel(service, first_again)["status"] == "CANCELLED"


def test_jobs_past_max_concurrent_wait_their_turn(service):
    workload = apply(service, command=UNTIL_CANCELLED, max_concurrent=1)
    first, second, third = (submit(service, workload) for _ in range(3))
    assert [cause(job) for job in (first, second, third)] == [None, "concurrency_limit", "concurrency_limit"]

    cancel(service, first)

    when(service, second, lambda job: job["batch_job_id"])
    assert cause(get(service, third)) == "concurrency_limit"
    assert cancel(service, third)["status"] == cancel(service, second)["status"] == "CANCELLED"


def test_a_group_gets_one_summary_alert_not_one_for_each_job(service):
    group = unique("sweep")
    gate = submit(service, apply(service, command=UNTIL_CANCELLED), group=group)
    workload = apply(service, command=python("sys.exit(1)"), notify=["failed", "succeeded"])
    jobs = [ended(service, job) for job in [submit(service, workload, group=group) for _ in range(3)]]

    cancel(service, gate)

    assert "3 failed, 1 cancelled" in alert_with(service, group).subject
    about_them = [alert for alert in service.alerts() if any(job["id"] in alert.message for job in jobs)]
    assert len(about_them) == 1
