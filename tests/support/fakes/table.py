"""The table. What is written goes through JSON, as it does in DynamoDB, and the indexes lag."""

from collections import Counter, defaultdict

from pydantic import TypeAdapter

from gpubatch.domain.alerts.notes import Note, UnreadableItem
from gpubatch.domain.base.errors import CallFailed, NotFound
from gpubatch.domain.job.live import LiveJobSummary
from gpubatch.domain.job.lookups import terms_of
from gpubatch.domain.job.money import Spend
from gpubatch.domain.job.record import JobRecord, Reservation, sort_key
from gpubatch.domain.placement.shortages import Shortages
from gpubatch.domain.triggers.after import Chains
from gpubatch.domain.workload.spec import Revision
from tests.support.fakes.network import call

MAX_ITEM_BYTES = 400 * 1024
PAGE_BYTES = 1024 * 1024
_NOTE = TypeAdapter(Note)


def micros(usd):
    return round(usd * 1_000_000)


class FakeJobs:
    """The ports `Jobs` and `Ledger`. A test may read the attributes, which costs no call."""

    def __init__(self, network):
        self.network = network
        self.records = {}
        self.receipts = set()  # the ids that batched uploads hold
        self.slots = Counter()  # by workload
        self.promised, self.spent = Counter(), Counter()  # by month, in millionths of a dollar
        self.lines = {}  # the ledger, by month and job
        self.index_lag = lambda: 0
        self.on_write = None  # gets the record before, and after
        self._indexed = {}
        self._lookups = defaultdict(list)  # term -> sort keys
        self._live = {}  # id -> sort key, watch, size

    @call("dynamodb:GetItem")
    def get(self, job_id):
        return self.records.get(job_id)

    @call("dynamodb:BatchGetItem")
    def get_many(self, job_ids):
        if not 1 <= len(set(job_ids)) <= 100:
            raise CallFailed("dynamodb:BatchGetItem", "ValidationException", "1 to 100 keys", 400)
        return [self.records[job_id] for job_id in job_ids if job_id in self.records]

    @call("dynamodb:Query")
    def ids_starting(self, prefix):
        return sorted(job_id for job_id in self.records if job_id.startswith(prefix))[:3]

    @call("dynamodb:PutItem")
    def put(self, record):
        if not self._follows(record):
            return False
        self._store(record)
        return True

    @call("dynamodb:TransactWriteItems")
    def put_reserving(self, record, budget_usd, held=None):
        wanted, held = record.reservation or Reservation(), held or Reservation()
        slot = wanted.slot and not held.slot
        more = micros(wanted.usd) - (micros(held.usd) if held.month == wanted.month else 0)
        if not self._follows(record):
            return "stale"
        if slot and self.slots[record.workload] >= (record.accepted.max_concurrent or 1):
            return "no_slot"
        if wanted.month and self.promised[wanted.month] + more > micros(budget_usd):
            return "no_budget"
        self.slots[record.workload] += slot
        if held.month:
            self.promised[held.month] -= micros(held.usd)
        if wanted.month:
            self.promised[wanted.month] += micros(wanted.usd)
        self._store(record)
        return "saved"

    @call("dynamodb:TransactWriteItems")
    def put_releasing(self, record, reservation, spent_usd):
        if not self._follows(record):
            return False
        self.slots[record.workload] -= reservation.slot
        if reservation.month:
            self.promised[reservation.month] += micros(spent_usd) - micros(reservation.usd)
            self.spent[reservation.month] += micros(spent_usd)
        self._store(record)
        return True

    def live(self, limit=None):
        entries = self.network.send("dynamodb:Query", "live", lambda: sorted(self._live.values())[:limit])
        for _ in range(sum(size for _, _, size in entries) // PAGE_BYTES):
            self.network.send("dynamodb:Query", "live", lambda: None)
        return [watch for _, watch, _ in entries]

    @call("dynamodb:Query")
    def listed(self, filters, before, limit):
        keys = [
            sort_key(record.created_at, record.id)
            for record in self._indexed.values()
            if all(getattr(record, name) == value for name, value in filters.items())
        ]
        keys = sorted((key for key in keys if before is None or key < before), reverse=True)
        return keys[:limit], keys[limit - 1] if len(keys) > limit else None

    @call("dynamodb:Query")
    def looked_up(self, term, before, limit):
        keys = sorted((key for key in self._lookups[term] if before is None or key < before), reverse=True)
        return keys[:limit], keys[limit - 1] if len(keys) > limit else None

    @call("dynamodb:GetItem")
    def budget(self, month):
        return self.spent[month] / 1e6, (self.promised[month] - self.spent[month]) / 1e6

    @call("dynamodb:GetItem")
    def slots_taken(self, workload):
        return self.slots[workload]

    @call("dynamodb:PutItem")
    def add(self, line):
        self.lines[line.month, line.job_id] = Spend.model_validate_json(line.model_dump_json())

    @call("dynamodb:Query")
    def entries(self, month):
        return [line for _, line in sorted(self.lines.items()) if line.month == month]

    def _follows(self, record):
        stored = self.records.get(record.id)
        return record.id not in self.receipts and record.version == (stored.version if stored else 0) + 1

    def _store(self, record):
        body = record.model_dump_json()
        if len(body.encode()) > MAX_ITEM_BYTES:
            raise CallFailed("dynamodb:PutItem", "ValidationException", "Item size has exceeded", 400)
        before = self.records.get(record.id)
        stored = self.records[record.id] = JobRecord.model_validate_json(body)
        for term in terms_of(stored) if before is None else []:
            self._lookups[term].append(sort_key(stored.created_at, stored.id))
        if lag := self.index_lag():
            self.network.clock.after(lag, self._index, stored)
        else:
            self._index(stored)
        if self.on_write:
            self.on_write(before, stored)

    def _index(self, record):
        if record.id in self._indexed and self._indexed[record.id].version > record.version:
            return  # an index is behind, but never goes back
        self._indexed[record.id] = record
        if record.needs_watching:
            text = LiveJobSummary.of(record).model_dump_json(exclude_defaults=True)
            key = sort_key(record.created_at, record.id)
            self._live[record.id] = key, LiveJobSummary.model_validate_json(text), len(text) + 100
        else:
            self._live.pop(record.id, None)


class FakeNotes:
    """The ports `Notes` and `FactsCache`."""

    def __init__(self, network):
        self.network = network
        self.kept = {}
        self.facts = None
        self.short = Shortages()
        self.chains = Chains()
        self.diagnoses = {}
        self._counts = Counter()
        self._last_scheduled = {}

    @call("dynamodb:Query")
    def all(self):
        return [self.kept[key] for key in sorted(self.kept)]

    @call("dynamodb:PutItem")
    def put(self, note):
        self.keep(note)

    @call("dynamodb:PutItem")
    def put_if_absent(self, note):
        if note.key not in self.kept:
            self.keep(note)

    def keep(self, note):
        self.kept[note.key] = _NOTE.validate_json(note.model_dump_json())

    @call("dynamodb:DeleteItem")
    def delete(self, note):
        if note.key in self.kept and self.kept[note.key].at == note.at:
            del self.kept[note.key]

    def add_unreadable(self, error):
        note = UnreadableItem(what=error.what, reason=error.reason, at=self.network.clock.time)
        self.kept.setdefault(note.key, note)

    @call("dynamodb:PutItem")
    def explain(self, explanation):
        self.diagnoses[explanation.key] = type(explanation).model_validate_json(explanation.model_dump_json())

    @call("dynamodb:GetItem")
    def shortages(self):
        return self.short

    @call("dynamodb:PutItem")
    def set_shortages(self, shortages):
        self.short = Shortages.model_validate_json(shortages.model_dump_json())

    def explanations(self, keys):
        keys = sorted(set(keys))
        return self._explained(keys) if keys else {}

    @call("dynamodb:BatchGetItem")
    def _explained(self, keys):
        return {key: self.diagnoses[key] for key in keys if key in self.diagnoses}

    @call("dynamodb:UpdateItem")
    def count(self, key):
        self._counts[key] += 1
        return self._counts[key]

    @call("dynamodb:GetItem")
    def last_scheduled(self, schedule):
        return self._last_scheduled.get(schedule)

    @call("dynamodb:PutItem")
    def set_last_scheduled(self, schedule, job_id):
        self._last_scheduled[schedule] = job_id

    # The placer calls these two under a real lock, so they are counted but let no other greenlet run.
    def load_facts(self):
        self.network.calls["dynamodb:GetItem"] += 1
        return self.facts

    def save_facts(self, text):
        self.network.calls["dynamodb:PutItem"] += 1
        self.facts = text


class FakeLease:
    def __init__(self, network):
        self.network = network
        self._holder, self._lapses = None, 0

    @call("dynamodb:PutItem")
    def acquire(self, token, now, until):
        if self._holder not in (None, token) and self._lapses > now:
            return False
        self._holder, self._lapses = token, until
        return True

    @call("dynamodb:DeleteItem")
    def release(self, token):
        if self._holder == token:
            self._holder = None

    @call("dynamodb:GetItem")
    def is_held(self, now):
        return self._holder is not None and self._lapses > now


class FakeWorkloads:
    """One process's view of the workloads: like the adapter, it reads a revision only once."""

    def __init__(self, network, notes, changes):
        self.network, self._notes = network, notes
        self.changes = changes  # name -> each change in turn: a revision, or None for a deletion
        self._remembered = {}

    def current(self, name):
        return self.latest(name)[1]

    @call("dynamodb:BatchGetItem")
    def current_and_shortages(self, name):
        return self._remember(self.changes.get(name, [None])[-1]), self._notes.short

    @call("dynamodb:GetItem")
    def latest(self, name):
        changes = self.changes.get(name)
        return (len(changes), self._remember(changes[-1])) if changes else (0, None)

    @call("dynamodb:Query")
    def all(self, *, with_uploads=False):
        current = [changes[-1] for _, changes in sorted(self.changes.items())]
        return [self._remember(one) for one in current if one and (one.workload.uploads or not with_uploads)]

    def revision(self, name, number):
        return self._remembered.get((name, number)) or self._read_revision(name, number)

    @call("dynamodb:GetItem")
    def _read_revision(self, name, number):
        found = next(iter(self.changes.get(name, [])[number - 1 : number]), None)
        if found is None:
            raise NotFound(f"There is no revision {number} of {name}.")
        return self._remember(found)

    @call("dynamodb:Query")
    def history(self, name, before, limit):
        kept = [one for one in reversed(self.changes.get(name, [])) if one]
        page = [self._remember(one) for one in kept if before is None or one.number < before][:limit]
        return page, page[-1].number if len(page) == limit else None

    @call("dynamodb:GetItem")
    def chains(self):
        return self._notes.chains

    @call("dynamodb:TransactWriteItems")
    def replace(self, name, number, revision, retired, chains=None):
        if number != len(self.changes.get(name, [])) + 1:
            return False
        if chains and chains.version != self._notes.chains.version + 1:
            return False
        self._notes.chains = chains or self._notes.chains
        stored = revision and Revision.model_validate_json(revision.model_dump_json())
        self.changes.setdefault(name, []).append(stored)
        if retired:
            self._notes.keep(retired)
        return True

    def _remember(self, revision):
        if revision:
            self._remembered[revision.workload.name, revision.number] = revision
        return revision
