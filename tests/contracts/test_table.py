import pytest

from gpubatch.domain.alerts.notes import AlertDigest, GroupEnding, OpenAlert, RetiredDefinition, WebhookFailed
from gpubatch.domain.base.causes import Diagnosis
from gpubatch.domain.base.errors import NotFound
from gpubatch.domain.job.job import Status, to_datetime
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.lookups import label_terms
from gpubatch.domain.job.money import Spend
from gpubatch.domain.job.record import Reservation, sort_key
from gpubatch.domain.job.waits import WaitDiagnosis
from gpubatch.domain.placement.shortages import Shortage, Shortages
from tests.support.fakes import World


@pytest.fixture(scope="module")
def sample():
    """A revision, and a job that has been all the way, with no GPU so that some of its fields are null."""
    world = World()
    revision = world.apply(gpu=0, max_concurrent=2, triggers=[{"upload": {"prefix": "contract/"}}])
    job = world.submit()
    world.run(60)
    return revision, world.record(job)


@pytest.fixture
def a_job(sample, name):
    def make(number=0, **changes):
        fields = {"id": f"{name[:15]}{number}", "workload": name, "version": 1, "settled": False}
        return sample[1].but(**fields | {"created_at": to_datetime(1_800_000_000 + number)} | changes)

    return make


def test_a_record_is_read_back_as_it_was_written(backend, a_job):
    record = a_job(params={"text": 'é\u2028"', "none": None}, result=[1, 2.5, None])
    assert backend.jobs.get(record.id) is None
    assert backend.jobs.put(record)
    assert backend.jobs.get(record.id) == record


def test_only_the_next_version_can_be_written(backend, a_job):
    written = [
        backend.jobs.put(a_job(version=version, reason=str(at)))
        for at, version in enumerate([2, 1, 1, 3, 2, 2])
    ]
    assert written == [False, True, False, False, True, False]
    assert backend.jobs.get(a_job().id).reason == "4"


def test_many_records_come_in_the_order_asked_less_those_that_are_missing(backend, a_job):
    first, second, missing = a_job(1), a_job(2), a_job(3)
    for record in first, second:
        backend.jobs.put(record)
    assert backend.jobs.get_many([second.id, missing.id, first.id]) == [second, first]
    assert backend.jobs.ids_starting(first.id[:15]) == [first.id, second.id]


def test_a_label_lists_its_jobs_at_once_and_newest_first(backend, a_job, name):
    labels = {name: "a,b é"}
    records = [a_job(number, labels=labels) for number in range(3)]
    for record in [*records, a_job(4, labels={name: "a"})]:
        assert backend.jobs.put(record)
    assert not backend.jobs.put(records[0].but(created_at=to_datetime(1_900_000_000)))
    assert backend.jobs.put(records[0].but(version=2, settled=True))
    [term], keys = label_terms(labels), [sort_key(one.created_at, one.id) for one in reversed(records)]

    assert backend.jobs.looked_up(term, None, 2) == (keys[:2], keys[1])
    assert backend.jobs.looked_up(term, keys[1], 2) == (keys[2:], None)


def test_the_live_index_holds_what_needs_watching_oldest_first(side, backend, a_job, name):
    def live():
        return [watch for watch in backend.jobs.live() if watch.workload == name]

    newer, older = a_job(2), a_job(1)
    for record in newer, older:
        backend.jobs.put(record)
    side.eventually(lambda: live() == [LiveJobSummary.of(older), LiveJobSummary.of(newer)])
    assert len(backend.jobs.live(1)) == 1
    backend.jobs.put(older.but(version=2, settled=True))
    side.eventually(lambda: live() == [LiveJobSummary.of(newer)])


def test_listings_are_filtered_newest_first_and_paged(side, backend, a_job, name):
    records = [
        a_job(number, status=Status.FAILED if number == 1 else Status.SUCCEEDED) for number in range(3)
    ]
    for record in records:
        backend.jobs.put(record)
    keys = [sort_key(record.created_at, record.id) for record in reversed(records)]
    side.eventually(lambda: backend.jobs.listed({"workload": name}, None, 3) == (keys, None))

    page, cursor = backend.jobs.listed({"workload": name}, None, 2)
    assert page == keys[:2]
    assert backend.jobs.listed({"workload": name}, cursor, 2) == (keys[2:], None)
    assert backend.jobs.listed({"workload": name, "status": "FAILED"}, None, 9) == ([keys[1]], None)


def test_slots_are_taken_and_given_back_with_the_record_or_not_at_all(backend, a_job):
    slot = Reservation(slot=True)
    jobs = [a_job(number, reservation=slot) for number in range(3)]
    assert [backend.jobs.put_reserving(job, 0) for job in jobs] == ["saved", "saved", "no_slot"]
    assert backend.jobs.get(jobs[2].id) is None
    assert backend.jobs.put_reserving(jobs[0], 0) == "stale"

    assert not backend.jobs.put_releasing(jobs[0].but(version=3), slot, 0)
    assert backend.jobs.put_reserving(jobs[2], 0) == "no_slot"
    assert backend.jobs.put_releasing(jobs[0].but(version=2), slot, 0)
    assert backend.jobs.put_reserving(jobs[2], 0) == "saved"


def test_the_budget_is_reserved_to_the_last_millionth_and_no_further(backend, a_job, name):
    def reserve(number, usd):
        return backend.jobs.put_reserving(a_job(number, reservation=Reservation(month=name, usd=usd)), 0.3)

    assert backend.ledger.budget(name) == (0, 0)
    assert [reserve(0, 0.4), reserve(0, 0.1), reserve(1, 0.2)] == ["no_budget", "saved", "saved"]
    assert reserve(2, 0.000001) == "no_budget"
    assert backend.jobs.put_releasing(a_job(1, version=2), Reservation(month=name, usd=0.2), 0.05)
    assert backend.ledger.budget(name) == (0.05, 0.1)
    assert [reserve(2, 0.150001), reserve(2, 0.15)] == ["no_budget", "saved"]


def test_a_larger_reservation_takes_only_the_difference_and_may_change_month(backend, a_job, name):
    held = Reservation(month=name, usd=0.2, slot=True)

    def reserve(version, wanted, held):
        return backend.jobs.put_reserving(a_job(version=version, reservation=wanted), 0.3, held)

    assert reserve(1, held, None) == "saved"
    assert reserve(2, held.but(usd=0.300001), held) == "no_budget"
    assert reserve(2, held.but(usd=0.3), held) == "saved"
    assert reserve(2, held.but(usd=0.3), held) == "stale"
    assert reserve(3, held.but(month=f"{name}+1", usd=0.3), held.but(usd=0.3)) == "saved"
    assert [backend.ledger.budget(month) for month in (name, f"{name}+1")] == [(0, 0), (0, 0.3)]
    assert backend.ledger.slots_taken(name) == 1


def test_the_shortages_are_read_alone_or_with_a_workload(backend, sample, name):
    revision = sample[0].but(workload=sample[0].workload.but(name=name, triggers=[]))
    shortages = Shortages(known=[Shortage(place="g6.xlarge/spot", cause="no_spot_capacity", at=1.5)])
    backend.notes.set_shortages(shortages)

    assert backend.notes.shortages() == shortages
    assert backend.workloads.current_and_shortages(name) == (None, shortages)
    assert backend.workloads.replace(name, 1, revision, None)
    assert backend.workloads.current_and_shortages(name) == (revision, shortages)
    assert backend.workloads.replace(name, 2, None, None)
    assert backend.workloads.current_and_shortages(name) == (None, shortages)


def test_a_job_that_the_budget_holds_takes_no_slot(backend, a_job, name):
    wanted = Reservation(month=name, usd=1, slot=True)
    outcomes = [backend.jobs.put_reserving(a_job(number, reservation=wanted), 1) for number in range(2)]
    assert outcomes == ["saved", "no_budget"]
    assert backend.jobs.put_reserving(a_job(2, reservation=Reservation(slot=True)), 1) == "saved"


def test_a_line_entered_twice_is_in_the_ledger_once(backend, name):
    line = Spend(job_id=name, day="1999-02-03", workload="w", owner="o", spent_usd=0.25, saved_usd=0)
    backend.ledger.add(line)
    backend.ledger.add(line)
    assert backend.ledger.entries("1999-02") == [line]
    assert backend.ledger.entries("1999-03") == []


def test_workloads_change_in_turn_and_keep_their_revisions_when_deleted(backend, sample, name):
    table = backend.workloads
    first = sample[0].but(workload=sample[0].workload.but(name=name))
    second = first.but(number=2, workload=first.workload.but(triggers=[]))
    retired = RetiredDefinition(definition=name, at=1.5)

    def listed(**which):
        return [one for one in table.all(**which) if one.workload.name == name]

    assert table.latest(name) == (0, None)
    assert not table.replace(name, 2, second, retired)
    assert retired not in backend.notes.all()
    assert table.replace(name, 1, first, None)
    assert not table.replace(name, 1, first, None)
    assert listed(with_uploads=True) == [first]
    assert table.replace(name, 2, second, retired)
    assert retired in backend.notes.all()
    assert (table.current(name), listed(), listed(with_uploads=True)) == (second, [second], [])

    assert table.replace(name, 3, None, None)
    assert (table.latest(name), listed(), table.revision(name, 1)) == ((3, None), [], first)
    with pytest.raises(NotFound):
        table.revision(name, 3)
    assert table.history(name, None, 5) == ([second, first], None)
    assert table.history(name, None, 1) == ([second], 2)
    assert table.history(name, 2, 5) == ([first], None)


def test_notes_of_each_kind_are_kept_and_one_written_again_survives_its_old_delete(backend, name):
    at = 1_800_000_000.123456
    group = GroupEnding(group=name, at=at)
    others = [
        OpenAlert(queue=name, cause="no_capacity", at=at),
        AlertDigest(workload=name, status="FAILED", count=2, at=at),
    ]
    for note in [group, group.but(at=at + 1), *others]:
        backend.notes.put(note)
    assert all(note in backend.notes.all() for note in others)

    for note in [group, *others, *others]:
        backend.notes.delete(note)
    assert [note for note in backend.notes.all() if name in note.key] == [group.but(at=at + 1)]


def test_an_explanation_takes_the_place_of_the_last_with_its_key(backend, name):
    first = WaitDiagnosis(
        key=name, diagnosis=Diagnosis(cause="scaling_up", summary="Soon."), at=4_000_000_000.5
    )
    second = first.but(diagnosis=Diagnosis(cause="no_capacity", summary="None.", evidence=["é"]))
    for explanation in first, second:
        backend.notes.explain(explanation)

    keys = [name, name, *(f"{name}{number}" for number in range(100))]
    assert backend.notes.explanations(keys) == {name: second}
    assert backend.notes.explanations([]) == {}


def test_counters_and_last_scheduled_jobs_are_kept_by_name(backend, name):
    notes = backend.notes
    assert [notes.count(name), notes.count(name), notes.count(f"{name}2")] == [1, 2, 1]
    assert notes.last_scheduled(name) is None
    notes.set_last_scheduled(name, "job")
    assert notes.last_scheduled(name) == "job"


def test_a_note_that_is_put_only_if_absent_leaves_the_first(backend, name):
    first = WebhookFailed(workload=name, job_id="first", error="", at=1)
    for note in (first, first.but(job_id="second")):
        backend.notes.put_if_absent(note)

    assert [note for note in backend.notes.all() if note.key == first.key] == [first]


def test_a_lease_has_one_holder_until_it_lapses_or_is_released(backend):
    lease = backend.watchdog_lease
    assert lease.acquire("a", 10, 20) and lease.acquire("a", 11, 20) and not lease.acquire("b", 19.5, 30)
    assert lease.is_held(19.5) and not lease.is_held(20) and not backend.sender_lease.is_held(19.5)
    assert lease.acquire("b", 20, 30)

    lease.release("a")
    assert lease.is_held(21)
    lease.release("b")
    assert not lease.is_held(21) and lease.acquire("c", 21, 30)
    lease.release("c")
