"""Events, schedules and notifications reach their targets in AWS's shapes, where policies allow."""

import io
import json
from contextlib import contextmanager

import pytest
from boto3.s3.transfer import TransferConfig

from tests.local.helpers import PROBE, allow, make_role, probed, receive, refusal, unique
from tests.support.stack import wait_for

SCHEDULER = {"Service": "scheduler.amazonaws.com"}


@contextmanager
def rule(service, target, **definition):
    events, name = service.aws("events"), unique()
    arn = events.put_rule(Name=name, **definition)["RuleArn"]
    events.put_targets(Rule=name, Targets=[{"Id": "1", **target}])
    yield arn
    events.disable_rule(Name=name)


def put_event(service, source, detail):
    entry = {"Source": source, "DetailType": "Test", "Detail": json.dumps(detail)}
    return service.aws("events").put_events(Entries=[entry])


def schedule(role, **changes):
    target = {"Arn": PROBE, "RoleArn": role, "Input": "{}"}
    base = {"Name": unique(), "ScheduleExpression": "rate(1 day)", "FlexibleTimeWindow": {"Mode": "OFF"}}
    return base | changes | {"Target": target | changes.get("Target", {})}


def test_each_upload_makes_one_event_in_the_shape_of_s3s(probed_stack):
    s3, bucket, key = probed_stack.aws("s3"), probed_stack.bucket, f"staged/{unique()} a+b.csv"
    pattern = json.dumps({"detail-type": ["Object Created"], "detail": {"object": {"key": [key]}}})
    with (
        probed_stack.queue_for("events") as (url, arn),
        rule(probed_stack, {"Arn": arn}, EventPattern=pattern),
    ):
        s3.upload_fileobj(io.BytesIO(b"parts"), bucket, key, Config=TransferConfig(multipart_threshold=1))
        etag = s3.put_object(Bucket=bucket, Key=key, Body=b"x")["ETag"].strip('"')

        first, second = [json.loads(each["Body"]) for each in receive(probed_stack, url, 2)]

    assert [each["detail"]["reason"] for each in (first, second)] == ["CompleteMultipartUpload", "PutObject"]
    assert first["id"] != second["id"]
    assert first["detail"]["object"]["sequencer"] < second["detail"]["object"].pop("sequencer")
    assert second["detail"]["object"] == {"key": key, "size": 1, "etag": etag}


def test_a_rule_reaches_a_function_only_with_permission_and_transforms_its_input(probed_stack):
    source = unique()
    transformer = {
        "InputPathsMap": {"name": "$.detail.names[0]", "all": "$.detail"},
        "InputTemplate": '{"bare": <name>, "quoted": "for <name>", "all": <all>}',
    }
    with probed_stack.queue_for("events") as (url, arn):
        target = {"Arn": PROBE, "InputTransformer": transformer, "DeadLetterConfig": {"Arn": arn}}
        with rule(probed_stack, target, EventPattern=json.dumps({"source": [source]})) as rule_arn:
            put_event(probed_stack, source, {"names": ["too early"]})
            [dead] = receive(probed_stack, url)
            probed_stack.aws("lambda").add_permission(
                FunctionName=PROBE,
                StatementId=source,
                Action="lambda:InvokeFunction",
                Principal="events.amazonaws.com",
                SourceArn=rule_arn,
            )
            put_event(probed_stack, source, {"names": [source]})

    assert dead["MessageAttributes"]["ERROR_CODE"]["StringValue"] == "NO_PERMISSIONS"
    [seen] = wait_for(lambda: probed(probed_stack, source))
    assert seen["event"] == {"bare": source, "quoted": f"for {source}", "all": {"names": [source]}}


def test_a_classic_scheduled_rule_sends_its_constant_input(probed_stack):
    with (
        probed_stack.queue_for("events") as (url, arn),
        rule(probed_stack, {"Arn": arn, "Input": '{"a": 1}'}, ScheduleExpression="rate(1 day)"),
    ):
        assert receive(probed_stack, url)[0]["Body"] == '{"a": 1}'


def test_a_slower_schedule_in_the_template_keeps_its_own_rate_and_its_input(probed_stack):
    # A rate counts from the deploy, and fires then. At the watchdog's pace here it would wait an hour.
    [seen] = wait_for(lambda: probed(probed_stack, "seldom"))

    assert seen["event"] == {"seldom": True}


def test_put_events_has_the_limits_of_aws(probed_stack):
    assert put_event(probed_stack, "aws.batch", {})["FailedEntryCount"] == 1
    assert (
        put_event(probed_stack, "mine", {"loss": float("nan")})["Entries"][0]["ErrorCode"]
        == "MalformedDetail"
    )
    error = refusal(put_event, service=probed_stack, source="mine", detail={"big": "x" * 256 * 1024})
    assert error["Code"] == "ValidationException"


def test_a_rate_schedule_fires_at_once_with_its_placeholders_filled(probed_stack):
    role, marker = make_role(probed_stack, allow("lambda:InvokeFunction", PROBE), trusts=SCHEDULER), unique()
    text = json.dumps({marker: "<aws.scheduler.schedule-arn>", "at": "<aws.scheduler.scheduled-time>"})

    created = probed_stack.aws("scheduler").create_schedule(**schedule(role, Target={"Input": text}))

    [seen] = wait_for(lambda: probed(probed_stack, marker))
    assert seen["event"][marker] == created["ScheduleArn"]
    assert len(seen["event"]["at"]) == len("2022-03-22T18:59:43Z")


def test_a_schedule_whose_role_may_not_invoke_ends_in_its_dead_letter_queue(probed_stack):
    probed_stack.expect_denied("lambda:InvokeFunction")
    role = make_role(probed_stack, allow("sqs:SendMessage"), trusts=SCHEDULER)
    with probed_stack.queue_for("sns") as (url, arn):
        probed_stack.aws("scheduler").create_schedule(
            **schedule(role, Target={"DeadLetterConfig": {"Arn": arn}})
        )

        [dead] = receive(probed_stack, url)

    assert dead["MessageAttributes"]["ERROR_CODE"]["StringValue"] == "AccessDeniedException"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"ScheduleExpression": "cron(30 6 * * * *)"}, "Invalid Schedule Expression"),
        ({"ScheduleExpressionTimezone": "Mars/Olympus"}, "timezone"),
        ({"Name": "x" * 65}, "less than or equal to 64"),
        ({"Name": "a:b"}, "pattern"),
        ({"Target": {"Input": "not json"}}, "JSON"),
        ({}, "must allow AWS EventBridge Scheduler to assume"),
    ],
)
def test_scheduler_refuses_what_aws_refuses(probed_stack, changes, words):
    untrusting = probed_stack.outputs()["JobRole"]

    assert (
        words
        in refusal(probed_stack.aws("scheduler").create_schedule, **schedule(untrusting, **changes))[
            "Message"
        ]
    )


def test_an_alert_reaches_a_subscriber_and_the_stacks_own_list(probed_stack):
    subject = unique()

    probed_stack.aws("sns").publish(
        TopicArn=probed_stack.env["GPUBATCH_ALERT_TOPIC"], Subject=subject, Message="why"
    )

    for alerts in (probed_stack.alerts(), probed_stack.stack.alerts):
        assert [alert.message for alert in alerts if alert.subject == subject] == ["why"]


@pytest.mark.parametrize("subject", ["x" * 100, "two\nlines", ""])
def test_sns_refuses_the_subjects_that_aws_refuses(probed_stack, subject):
    topic = probed_stack.env["GPUBATCH_ALERT_TOPIC"]

    assert (
        "Subject"
        in refusal(probed_stack.aws("sns").publish, TopicArn=topic, Subject=subject, Message="m")["Message"]
    )


def test_sns_takes_no_subscription_that_would_reach_the_network(probed_stack):
    topic, own_port = probed_stack.env["GPUBATCH_ALERT_TOPIC"], probed_stack.env["AWS_ENDPOINT_URL"]

    error = refusal(probed_stack.aws("sns").subscribe, TopicArn=topic, Protocol="http", Endpoint=own_port)

    assert "sends nothing to the network" in error["Message"]
