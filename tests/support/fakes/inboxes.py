"""The uploads that wait for a batch. As in the table, a receipt and a job can't have the same id."""

from collections import defaultdict

from gpubatch.domain.base.chunks import chunks
from gpubatch.domain.triggers.batches import InboxState, Tally, WaitingFile
from tests.support.fakes.network import call


class FakeInboxes:
    def __init__(self, network, jobs):
        self.network, self._jobs = network, jobs
        self.files = defaultdict(dict)  # inbox -> order -> file
        self.traces = defaultdict(dict)  # (workload, place) -> order -> file
        self.states, self.tallies = defaultdict(InboxState), defaultdict(Tally)

    @call("dynamodb:TransactWriteItems")
    def add(self, inbox, file):
        if file.id not in self._jobs.receipts and file.id not in self._jobs.records:
            self._jobs.receipts.add(file.id)
            self.files[inbox][file.order] = WaitingFile.model_validate_json(file.model_dump_json())

    @call("dynamodb:GetItem")
    def has_receipt(self, upload_id):
        return upload_id in self._jobs.receipts

    @call("dynamodb:Query")
    def waiting(self, inbox, limit):
        return [self.files[inbox][order] for order in sorted(self.files[inbox])[:limit]]

    def remove(self, inbox, files):
        # Few to a call, so that a fault can leave even a small batch half removed.
        self.network.clock.each(lambda few: self._trace(inbox, few), chunks(files, 2))
        self.network.clock.each(lambda few: self._delete(inbox, few), chunks(files, 2))

    @call("dynamodb:BatchWriteItem")
    def _trace(self, inbox, files):
        for file in files:
            self.traces[inbox.workload, file.upload.location][file.order] = file

    @call("dynamodb:BatchWriteItem")
    def _delete(self, inbox, files):
        for file in files:
            self.files[inbox].pop(file.order, None)

    @call("dynamodb:Query")
    def sent(self, workload, place, limit):
        return [file for _, file in sorted(self.traces[workload, place].items(), reverse=True)[:limit]]

    @call("dynamodb:UpdateItem")
    def count(self, inbox, more):
        before = self.tallies[inbox]
        self.tallies[inbox] = Tally(before.files + more.files, before.size + more.size)
        return self.tallies[inbox]

    @call("dynamodb:GetItem")
    def state(self, inbox):
        return self.states[inbox]

    @call("dynamodb:PutItem")
    def save(self, inbox, state):
        if state.version != self.states[inbox].version + 1:
            return False
        self.states[inbox] = InboxState.model_validate_json(state.model_dump_json())
        return True
