import pytest

from gpubatch.domain.base.hashing import digest
from gpubatch.domain.job.record import Lease
from gpubatch.domain.triggers.batches import Inbox, InboxState, Tally, WaitingFile
from tests.support.fakes import World


@pytest.fixture
def inbox(name):
    return Inbox(name, "trigger")


def a_file(inbox, number, key="in/a"):
    return WaitingFile(id=digest([inbox, number]), at=1e9 + number, revision=1, bucket="b", key=key, size=1)


def test_files_wait_oldest_first_enter_once_and_leave_a_trace(backend, inbox):
    files = [a_file(inbox, number, f"in/{number % 2}") for number in range(8)]
    for file in reversed(files):
        backend.inboxes.add(inbox, file)
    assert backend.inboxes.waiting(inbox, 5) == files[:5]

    sent = [file.but(job_id="job") for file in files[:3]]
    backend.inboxes.remove(inbox, sent)
    backend.inboxes.add(inbox, files[0].but(at=2e9))

    assert backend.inboxes.waiting(inbox, 100) == files[3:]
    assert backend.inboxes.sent(inbox.workload, files[0].upload.location, 10) == [sent[2], sent[0]]


def test_an_uploads_id_is_held_by_a_receipt_or_by_a_job_and_never_by_both(backend, inbox):
    world = World()
    world.apply()
    job = world.submit().but(version=1, settled=True)
    batched, alone = a_file(inbox, 1), a_file(inbox, 2)

    backend.inboxes.add(inbox, batched)
    assert not backend.jobs.put(job.but(id=batched.id))
    assert backend.jobs.put(job.but(id=alone.id))
    backend.inboxes.add(inbox, alone)

    assert backend.inboxes.waiting(inbox, 10) == [batched]
    assert [backend.inboxes.has_receipt(one.id) for one in (batched, alone)] == [True, False]
    assert backend.jobs.get(batched.id) is None
    assert backend.jobs.get_many([batched.id]) == backend.jobs.ids_starting(batched.id[:12]) == []


def test_only_the_next_version_of_the_state_is_saved_and_the_tally_adds_up(backend, inbox):
    assert backend.inboxes.state(inbox) == InboxState()
    states = [InboxState(version=version, lease=Lease(token="t", until=1.5)) for version in (2, 1, 1, 2)]

    assert [backend.inboxes.save(inbox, state) for state in states] == [False, True, False, True]
    assert backend.inboxes.state(inbox) == states[-1]
    backend.inboxes.count(inbox, Tally(3, 10**13))
    assert backend.inboxes.count(inbox, Tally(-1, -1)) == Tally(2, 10**13 - 1)
