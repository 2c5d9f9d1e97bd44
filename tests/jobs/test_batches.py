"""Many files to a job: uploads that wait for a batch, and a request's `files`."""

import json

import pytest

from gpubatch.domain.base.errors import Conflict, Invalid
from gpubatch.domain.job.record import LEASE_SECONDS
from gpubatch.domain.triggers.batches import MIB
from gpubatch.services.jobs.file_lists import files_of
from gpubatch.services.triggers.batches import QUIET_SECONDS, check_inbox
from gpubatch.services.triggers.uploads import start_for_messages
from gpubatch.services.workloads.apply import remove_workload
from tests.support.fakes import Fault, World


@pytest.fixture
def world():
    return World()


def watch(world, prefix="in/", **batch):
    return world.apply(triggers=[{"upload": {"prefix": prefix, "batch": {"wait": "1h", **batch}}}])


def upload(world, *keys, **changes):
    events = [world.put_object(key)._replace(**changes) for key in keys]
    for event in events:
        world.on_upload(event)
    return events


def jobs(world):
    return list(world.jobs.records.values())


def batches(world):
    return [[file.path for file in files_of(world.backend(), job)] for job in jobs(world)]


def test_a_full_batch_starts_at_once_and_the_rest_after_its_wait(world):
    watch(world, files=2, wait="5m")

    upload(world, "in/a", "in/deep/b", "in/c")

    [job] = jobs(world)
    assert (job.status, job.input_uri) == ("SUBMITTED", world.stack.own("in/").uri)
    assert (world.shown(job).trigger.type, world.shown(job).trigger.files) == ("upload", 2)
    world.run(299)
    assert batches(world) == [["a", "deep/b"]]
    world.run(61)
    assert batches(world) == [["a", "deep/b"], ["c"]]


def test_the_runner_is_given_the_list_and_the_record_is_not(world):
    watch(world, prefix="clip-", files=1)

    upload(world, "clip-1.wav", version_id="v1")

    [job] = jobs(world)
    objects = {place.uri: content for place, content in world.storage.objects.items()}
    source = world.manifest(job)["input"]
    assert source["uri"] == world.stack.own("").uri
    assert json.loads(objects[source["files_uri"]]) == {
        "format": 1,
        "files": [{"path": "clip-1.wav", "version_id": "v1"}],
    }
    assert "clip-1" not in job.model_dump_json()


def test_a_batch_stays_within_its_size_and_a_larger_file_goes_alone(world):
    watch(world, size="10MB")

    for key, mib in {"a": 4, "b": 4, "c": 4, "huge": 30, "d": 1}.items():
        upload(world, f"in/{key}", size=mib * MIB)

    assert batches(world) == [["a", "b"], ["c"], ["huge"]]


def test_a_batch_that_no_disk_could_hold_is_rejected_before_a_host_boots():
    world = World(disk_gib=200)
    watch(world)

    upload(world, "in/huge", size=100 * 2**40)

    [job] = jobs(world)
    assert job.status == "REJECTED"
    assert "has a disk of more than" in job.reason


def test_a_key_that_is_written_twice_is_fetched_once_unless_it_has_versions(world):
    watch(world, wait="1s")
    upload(world, "in/plain", "in/plain")
    for version in ("v1", "v2"):
        world.clock.sleep(1)
        upload(world, "in/kept", version_id=version)

    world.run(60)

    batches = [[(one.path, one.version_id) for one in files_of(world.backend(), job)] for job in jobs(world)]
    assert sorted(batches) == [[("kept", "v1"), ("plain", None)], [("kept", "v2")]]


def test_a_deleted_file_keeps_no_other_from_running(world):
    watch(world, files=2)
    [gone] = upload(world, "in/a")
    del world.storage.objects[gone.location]

    upload(world, "in/b")

    assert [job.status for job in jobs(world)] == ["SUBMITTED"]


@pytest.mark.parametrize("first", [{"batch": {"files": 1}}, {}])
@pytest.mark.parametrize("then", [{"batch": {"files": 1}}, {}])
def test_an_upload_that_comes_again_makes_no_second_job_whatever_was_applied_since(world, first, then):
    world.apply(triggers=[{"upload": {"prefix": "in/", **first}}])
    [event] = upload(world, "in/a")
    world.apply(triggers=[{"upload": {"prefix": "in", **then}}])

    world.on_upload(event)
    world.run(120)

    assert len(jobs(world)) == 1


def test_waiting_files_run_on_the_revision_and_by_the_limits_of_the_latest_apply(world):
    watch(world)
    upload(world, "in/a", "in/b")

    revision = watch(world, files=2)
    world.run(60)

    assert [(job.revision, job.trigger.files) for job in jobs(world)] == [(revision.number, 2)]


def test_each_waiting_file_gets_its_own_job_once_batch_is_removed(world):
    watch(world)
    events = upload(world, "in/a", "in/b")

    world.apply(triggers=[{"upload": {"prefix": "in/"}}])
    world.run(60)

    assert {job.input_uri for job in jobs(world)} == {event.location.uri for event in events}


def test_files_that_a_changed_trigger_still_takes_run_and_the_others_are_rejected(world):
    watch(world)
    upload(world, "in/new/a", "in/b")

    watch(world, prefix="in/new/")
    world.run(60)

    found = dict(zip((job.status == "REJECTED" for job in jobs(world)), batches(world), strict=True))
    assert found == {False: ["a"], True: ["b"]}


def test_the_files_of_a_deleted_workload_are_rejected_and_alerted_and_can_be_retried(world):
    watch(world)
    upload(world, "in/a", "in/b")

    remove_workload(world.backend(), "train")
    world.run(60)

    [rejected] = jobs(world)
    assert rejected.status == "REJECTED"
    assert "train was deleted while these files waited" in world.outbox.alerts[0].message
    world.apply()
    assert world.retry(rejected).status == "SUBMITTED"
    assert batches(world) == [["a", "b"], ["a", "b"]]


def test_a_retry_keeps_the_files_and_never_takes_the_whole_folder(world):
    watch(world, files=1)
    upload(world, "in/a", version_id="v1")
    [job] = jobs(world)
    world.cancel(job)
    world.run(60)

    assert files_of(world.backend(), world.retry(job, latest=True)) == files_of(world.backend(), job)
    del world.storage.objects[world.stack.own(job.files_key)]
    with pytest.raises(Conflict, match="files of job"):
        world.retry(job)


@pytest.mark.parametrize("fault", [Fault.CRASH_BEFORE, Fault.CRASH_AFTER, Fault.LOST_REPLY, Fault.LATE])
def test_a_fault_at_any_one_call_loses_and_doubles_nothing(fault):
    def history(failing):
        world, calls = World(), []
        watch(world, files=3, wait="1m")
        upload(world, "in/a", "in/b")
        event = world.put_object("in/c")
        world.network.weather = lambda action: (
            calls.append(action) or (fault if len(calls) == failing else None)
        )
        error = world.invoke(lambda: world.on_upload(event)).error
        world.network.weather = lambda action: None
        if error:
            world.on_upload(event)
        world.run(240)
        assert sorted(path for batch in batches(world) for path in batch) == ["a", "b", "c"], calls
        return len(calls)

    for failing in range(1, history(None) + 1):
        history(failing)


def test_a_sender_that_is_overtaken_after_it_read_the_inbox_sends_nothing(world):
    """It would name its batch after the same first file, and so record the wrong job for the other."""
    watch(world, wait="1s")
    upload(world, "in/a", "in/b")
    world.clock.sleep(1)
    [note] = [one for one in world.notes.kept.values() if one.kind == "waiting"]

    def overtake():
        world.clock.sleep(LEASE_SECONDS)
        watch(world, files=1)
        check_inbox(world.backend(), note)

    world.network.before_next("s3:PutObject", overtake)
    check_inbox(world.backend(), note)

    assert sorted(batches(world)) == [["a"], ["b"]]
    [inbox] = world.inboxes.states
    for job, [path] in zip(jobs(world), batches(world), strict=True):
        [trace] = world.inboxes.sent(inbox.workload, world.stack.own(f"in/{path}"), 9)
        assert trace.job_id == job.id


def test_a_file_is_not_stranded_by_a_crash_and_a_delete_before_its_event_comes_again(world):
    watch(world)
    event = world.put_object("in/a")
    world.network.fail_next("dynamodb:TransactWriteItems", Fault.CRASH_AFTER)
    assert world.invoke(lambda: world.on_upload(event)).error

    remove_workload(world.backend(), "train")
    world.run(60)

    assert batches(world) == [["a"]]


def test_a_round_that_finds_the_inbox_empty_just_before_a_file_lands_looks_again(world):
    watch(world, wait="1s")
    world.network.before_next("dynamodb:TransactWriteItems", world.watch)

    upload(world, "in/a")
    world.run(60)

    assert batches(world) == [["a"]]


def test_only_the_message_whose_file_was_not_stored_comes_again(world):
    watch(world)
    bodies = {
        key: json.dumps(
            {
                "detail": {
                    "bucket": {"name": world.stack.bucket},
                    "object": {"key": key, "size": 1, "sequencer": "1"},
                }
            }
        )
        for key in ("in/a", "in/b", "in/c")
    }
    world.network.fail_next("add", None, Fault.THROTTLED)
    world.calls.clear()

    assert start_for_messages(world.backend(), bodies) == ["in/b"]
    assert world.calls["dynamodb:PutItem"] == world.calls["dynamodb:UpdateItem"] == 1


def test_the_watchdog_is_idle_again_once_nothing_waits(world):
    watch(world, wait="1s")
    upload(world, "in/a")
    world.run(QUIET_SECONDS + 120)

    world.calls.clear()
    world.watch()

    assert world.calls == {"dynamodb:Query": 2}


BATCHED = [{"upload": {"batch": {}}}]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"triggers": [{"upload": {"marker": "_READY", "batch": {}}}]}, "can't go with `marker`"),
        ({"triggers": BATCHED, "runner": False}, "needs the runner"),
        ({"triggers": BATCHED, "output": "results/${{ input.stem }}/"}, "input.stem }}, which names one"),
        ({"triggers": BATCHED, "command": ["cat", "${{ input.name }}"]}, "input.name }}, which names one"),
        ({"triggers": [{"upload": {"batch": {"files": 10_001}}}]}, "batch.files: .*10,?000"),
        ({"triggers": [{"upload": {"batch": {"wait": "0s"}}}]}, "batch.wait: must be between 1s and 7d"),
        ({"triggers": [{"upload": {"batch": {"size": 5}}}]}, "batch.size: needs a unit"),
        ({"triggers": [{"upload": {"batch": {"size": "100KB"}}}]}, "batch.size: .* in MB, GB or TB"),
        ({"triggers": [{"upload": {"batch": 500}}]}, "batch: .*such as {files: 500"),
    ],
)
def test_a_batch_that_could_not_work_is_refused_at_apply(world, fields, words):
    with pytest.raises(Invalid, match=words):
        world.apply(**fields)


def test_a_request_may_list_its_files(world):
    world.apply()
    world.put_object("in/a")

    job = world.submit(input=world.stack.own("in").uri, files=["b", "a", "b"])

    assert (job.input_uri, job.trigger.files) == (world.stack.own("in/").uri, 2)
    assert batches(world) == [["b", "a"]]
    assert job.terms.request.files is None


@pytest.mark.parametrize(
    ("folder", "files", "words"),
    [
        (None, ["a"], "files: needs `input`"),
        ("in/", [], "files: "),
        ("in/", ["a/"], "files.0: must be a file's path"),
        ("in/", ["x" * 1024], "files.0: makes a key of over"),
        ("", ["a", "system/manifests/x"], "input: takes in system/"),
    ],
)
def test_a_bad_list_of_files_is_refused(world, folder, files, words):
    world.apply()
    source = {} if folder is None else {"input": world.stack.own(folder).uri}

    with pytest.raises(Invalid, match=words):
        world.submit(files=files, **source)
