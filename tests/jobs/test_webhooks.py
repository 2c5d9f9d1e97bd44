"""The ends of jobs reach their webhooks, on the virtual clock."""

import json
from itertools import pairwise

import pytest

from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.job.delivery import Answer, DueDelivery
from gpubatch.domain.launch.batch_requests import secret_arn
from gpubatch.domain.workload.workload_rules import parse_workload
from gpubatch.services.queries.secrets import list_secrets
from gpubatch.services.workloads.apply import apply_workload, remove_workload
from tests.support.fakes.network import Fault
from tests.support.fakes.webhooks import SECRET, URL
from tests.support.fakes.world import OWNER, World

DAY = 86400
PRIVATE = "https://t0ken.example.com/t0ken?key=t0ken"


@pytest.fixture
def world():
    world = World()
    world.apply(webhook=world.receiver.webhook())
    return world


def ended(world, workload="train"):
    """A job that has just been rejected, which takes no time."""
    if not world.workload_changes[workload][-1].workload.uploads:
        spec = world.workload_changes[workload][-1].workload
        world.apply(**spec.normal_form() | {"triggers": [{"upload": {"prefix": f"{workload}/"}}]})
    upload = world.put_object(f"{workload}/{world.clock.token()}")
    del world.storage.objects[upload.location]
    before = set(world.jobs.records)
    world.on_upload(upload)
    [job_id] = world.jobs.records.keys() - before
    assert world.record(job_id).status == "REJECTED"
    return job_id


def pass_minutes(world, minutes):
    for _ in range(minutes):
        world.clock.sleep(60)
        world.watch()


def heard(world):
    return [(message["type"], message["data"]["id"]) for message in world.receiver.received]


def test_each_end_is_posted_once_with_the_job_as_its_event_has_it(world):
    done, cancelled = world.submit(labels={"order": "17"}), world.submit()
    world.cancel(cancelled)
    rejected = ended(world)
    assert world.shown(done).webhook is None
    world.run(300)

    assert sorted(heard(world)) == [
        ("job.cancelled", cancelled.id),
        ("job.rejected", rejected),
        ("job.succeeded", done.id),
    ]
    message, event = world.receiver.received[-1], world.outbox.announced[-1]
    assert event.pop("webhook")["state"] == "pending"
    assert message["data"] == event and message["data"]["labels"] == {"order": "17"}
    assert message["timestamp"] == event["finished_at"]
    delivery = world.shown(done).webhook
    assert (delivery.state, delivery.attempts, delivery.http_status) == ("delivered", 1, 200)


def test_only_the_outcomes_in_on_are_posted(world):
    world.apply(webhook=world.receiver.webhook(on="Rejected"))
    done, rejected = world.submit(), ended(world)
    world.run(300)

    assert heard(world) == [("job.rejected", rejected)]
    assert world.shown(done).webhook is None


def test_retries_keep_one_id_and_body_and_back_off_for_a_day_and_then_one_alert_covers_all(world):
    world.receiver.answers[URL] = 503
    first, *others = [ended(world) for _ in range(3)]
    world.outbox.alerts.clear()
    start = world.clock.time
    pass_minutes(world, 24 * 60 - 1)
    assert not world.outbox.alerts and world.shown(first).webhook.state == "pending"
    pass_minutes(world, 4)

    posts = [post for post in world.receiver.posts if post.headers["webhook-id"] == f"msg_{first}"]
    pauses = [later.at - earlier.at for earlier, later in pairwise(posts)]
    assert pauses[0] < 10 and pauses[:8] == sorted(pauses[:8]) and 10 < len(posts) < 20
    assert posts[-1].at >= start + DAY and len({post.body for post in posts}) == 1
    assert {world.shown(job).webhook.state for job in (first, *others)} == {"failed"}
    [alert] = world.outbox.alerts
    assert "The receiver answered 503." in alert.message and not world.deliveries.entries


def test_a_sender_that_never_runs_brings_one_alert_and_loses_nothing(world):
    world.sender_lease.acquire("stuck", world.clock.time, world.clock.time + 70 * 60)
    job_id = ended(world)
    world.outbox.alerts.clear()
    pass_minutes(world, 59)
    assert not world.outbox.alerts

    pass_minutes(world, 14)

    [alert] = world.outbox.alerts
    assert alert.subject.endswith("train: webhooks are late") and job_id in alert.message
    assert heard(world) == [("job.rejected", job_id)]


def test_all_is_tidied_away_so_an_idle_round_costs_what_it_did(world):
    def idle_round():
        world.calls.clear()
        world.watch()
        return dict(world.calls)

    before = idle_round()
    world.receiver.answers[URL] = 410
    job = ended(world)
    pass_minutes(world, 2)
    assert len(world.receiver.posts) == 1 and "410" in world.outbox.alerts[-1].message
    assert world.shown(job).webhook.state == "failed"
    world.clock.sleep(DAY)
    world.watch()

    assert idle_round() == before and not world.notes.kept


def test_retry_after_is_obeyed(world):
    world.receiver.answers[URL] = Answer(429, retry_after=600)
    job = ended(world)
    world.run(30)

    assert world.shown(job).webhook.next_attempt_at.timestamp() - world.receiver.posts[0].at == 600


def test_a_receiver_that_hangs_delays_no_other_and_takes_two_functions_at_most(world):
    world.apply("dead", webhook=world.receiver.webhook("https://dead.example.com/"))
    world.receiver.answers["https://dead.example.com/"] = None
    for _ in range(60):
        ended(world, "dead")
    start = world.clock.time

    for second in range(1, 80):  # through two hand-overs
        job = ended(world)
        world.run(1)
        assert heard(world)[-1] == ("job.rejected", job)
        assert world.clock.time == start + second
        assert sum(not sender.done for sender in world.senders) <= 2
    assert not any(sender.error for sender in world.senders)


def test_a_round_costs_the_same_however_many_deliveries_wait(world):
    def calls_of_a_round(waiting):
        now = int(world.clock.time)
        world.deliveries.entries |= {DueDelivery("train", now + 600, str(n)) for n in range(waiting)}
        world.calls.clear()
        world.watch()
        return dict(world.calls)

    ended(world)
    world.run(5)

    assert calls_of_a_round(1) == calls_of_a_round(3000)
    assert not world.backend().jobs.live()


@pytest.mark.parametrize("fault", [Fault.CRASH_AFTER, Fault.UNANSWERED])
def test_an_end_arrives_whichever_call_goes_wrong(fault):
    def run(faulty):
        world, calls = World(), []
        world.apply(webhook=world.receiver.webhook())
        job = world.submit()
        while not any(event.ended for event in world.events):
            world.deliver()
            world.clock.sleep(1)
        world.network.weather = lambda action: calls.append(action) or (len(calls) == faulty and fault)
        world.receiver.answers[URL] = 500
        world.clock.after(3, world.receiver.answers.clear)
        world.invoke(world.deliver)
        world.clock.sleep(7)
        world.network.weather = lambda action: None
        pass_minutes(world, 5)
        assert set(heard(world)) == {("job.succeeded", job.id)}, (faulty, calls[:faulty])
        assert world.shown(job).webhook.state == "delivered" and not world.deliveries.entries
        return calls

    calls = run(0)
    for faulty in range(1, len(calls) + 1):
        if calls[faulty - 2 : faulty] != ["dynamodb:Query"] * 2:  # one poll is like the one before
            run(faulty)


def test_a_corrected_url_rescues_what_waits_and_a_deleted_workloads_jobs_are_still_posted(world):
    world.receiver.answers[URL] = 404
    waiting = ended(world)
    world.run(30)
    revision = world.apply(webhook=world.receiver.webhook("https://new.example.com/"))
    assert any("URL differs" in warning for warning in revision.warnings)
    world.run(180)
    assert heard(world) == [("job.rejected", waiting)]

    live = world.submit()
    remove_workload(world.backend(), "train")
    world.run(300)
    assert heard(world)[1:] == [("job.succeeded", live.id)]


def test_a_missing_or_malformed_secret_is_named_and_setting_it_rescues_the_delivery(world):
    reference = "/gpubatch/webhooks/late"
    revision = world.apply(webhook={"url": URL, "secret": reference})
    assert "gpubatch secret set webhooks/late" in revision.warnings[1]
    job = ended(world)
    world.run(1)
    assert f"{reference} does not exist" in world.shown(job).webhook.error

    world.secrets.set(secret_arn(world.stack, reference), "hunter2")
    world.run(10)
    error = world.shown(job).webhook.error
    assert "whsec_" in error and "hunter2" not in error and not world.receiver.posts

    world.secrets.set(secret_arn(world.stack, reference), f"whsec_{'A' * 32} {SECRET}")  # as during a change
    world.run(180)
    assert heard(world) == [("job.rejected", job)]
    assert {one.name: one.used_by for one in list_secrets(world.backend()).secrets}["webhooks/late"] == [
        "train"
    ]


def test_a_secret_may_hold_the_url(world):
    world.secrets.set(secret_arn(world.stack, "/gpubatch/webhooks/url"), PRIVATE)
    revision = world.apply(webhook=world.receiver.webhook("/gpubatch/webhooks/url"))
    ended(world)
    world.run(1)

    assert [post.url for post in world.receiver.posts] == [PRIVATE]
    assert revision.public()["webhook"]["url"] == "/gpubatch/webhooks/url"


def test_neither_the_url_nor_the_secret_is_in_anything_that_others_read(world):
    revision = world.apply(webhook=world.receiver.webhook(PRIVATE))
    world.receiver.answers[PRIVATE] = 410
    job = world.submit()
    world.run(300)

    assert world.shown(job).webhook.state == "failed" and world.outbox.alerts
    seen = repr(
        [
            *(revision.public(), revision.with_origin(), world.record(job), world.notes.kept),
            *(world.outbox.alerts, world.outbox.announced, world.storage.objects, vars(world.telemetry)),
        ]
    )
    assert "t0ken" not in seen and SECRET[6:] not in seen
    assert "webhooks/" not in repr([vars(world.batch), world.storage.objects])


def test_a_fetched_workload_can_be_sent_back_and_keeps_its_url(world):
    fetched = json.loads(json.dumps(world.workload_changes["train"][-1].public()))

    revision, changed = apply_workload(world.backend(), parse_workload(fetched), OWNER)

    assert not changed and revision.workload.webhook.url == URL
    with pytest.raises(Invalid, match=r"webhook\.url: .* give the URL"):
        world.apply(**fetched | {"name": "copy"})


@pytest.mark.parametrize(
    ("webhook", "secrets", "error"),
    [
        ({"url": "http://localhost:8000/t0ken"}, {}, "webhook.url: is an internal address"),
        ({"url": "https://127.0.0.1/t0ken"}, {}, "webhook.url: is an internal address"),
        ({"url": "http://example.com/t0ken"}, {}, "webhook.url: must start with https://"),
        ({"url": "/hooks/t0ken"}, {}, "webhook.url: must start with https://, or name"),
        ({"secret": "whsec_t0ken"}, {}, "webhook.secret: .* gpubatch secret set webhooks/NAME"),
        (
            {"secret": "/gpubatch/HF_TOKEN"},
            {},
            "webhook.secret: must name an SSM parameter under /gpubatch/webhooks/",
        ),
        ({"secret": "/other/webhooks/a"}, {}, "webhook.secret: must name"),
        ({"on": ["done"]}, {}, "webhook.on.0: .*succeeded"),
        ({"on": []}, {}, "webhook.on: "),
        ({}, {"KEY": "/gpubatch/webhooks/backend"}, "secrets.KEY: is a secret of `webhook`"),
    ],
)
def test_apply_names_the_field_and_the_fix_and_quotes_no_value(world, webhook, secrets, error):
    with pytest.raises(Invalid, match=error) as refused:
        world.apply(webhook=world.receiver.webhook() | webhook, secrets=secrets)

    assert "t0ken" not in str(refused.value)


def test_a_request_cannot_set_a_webhook_even_with_overrides(world):
    world.apply(allow_overrides=True)

    with pytest.raises(Invalid, match="webhook"):
        world.submit(webhook=world.receiver.webhook())
