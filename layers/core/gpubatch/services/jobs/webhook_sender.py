"""Posts jobs' ends to their webhooks.

One sender works at a time, with a thread for each request. So slow receivers take up one of the account's
concurrent Lambdas, or two while a sender hands over, and each workload's requests wait only for its own.
"""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from gpubatch.domain.alerts.notes import WebhookFailed
from gpubatch.domain.base.errors import CallFailed, Invalid, NotFound, Unreadable
from gpubatch.domain.base.validation import compact_json
from gpubatch.domain.job.delivery import FAILED, PAUSES, Answer, DeliveryRecord, DueDelivery, message_id
from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.launch.batch_requests import secret_arn
from gpubatch.domain.workload.signing import signed_headers, signing_keys
from gpubatch.domain.workload.spec import WebhookSpec, is_reference
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.settle import announcement
from gpubatch.services.jobs.webhooks import wake_sender
from gpubatch.services.ports import Receivers

WIND_DOWN_SECONDS = 25  # before the function's timeout, for the requests that are under way
AT_ONCE_FOR_A_WORKLOAD = 16
AT_ONCE = 160  # past this, a workload gets one at a time. Lambda allows 1,024 threads and open files
POLL_SECONDS = 0.5
STAY_SECONDS = 2 * PAUSES[0]  # The sender waits for a first retry. The watchdog wakes it for later ones.
FAULT_PAUSE_SECONDS = 5
SECRET_KEPT_SECONDS = 5  # SSM allows an account 40 reads a second, and starting jobs need them too


@dataclass
class Sender:
    backend: Backend
    receivers: Receivers
    start_thread: Callable[[Callable[[], None]], None]
    _busy: set[DueDelivery] = field(default_factory=set)
    _secrets: dict[str, tuple[float, str]] = field(default_factory=dict)

    def run(self, timeout_at: float) -> None:
        backend, token = self.backend, self.backend.runtime.token()
        stop_at = timeout_at - WIND_DOWN_SECONDS
        if not backend.sender_lease.acquire(token, backend.now(), stop_at):
            return
        try:
            try:
                while backend.now() < stop_at and self._start_due():
                    backend.runtime.sleep(POLL_SECONDS)
            finally:
                backend.sender_lease.release(token)
            # The next sender starts at once, so that nothing waits for this one's slow requests.
            self._hand_over()
        finally:
            if self._busy:
                while self._busy:
                    backend.runtime.sleep(POLL_SECONDS)
                self._hand_over()

    def _hand_over(self) -> None:
        if self._any_soon(self.backend.deliveries.earliest(1)):
            wake_sender(self.backend)

    def _any_soon(self, entries: list[DueDelivery]) -> bool:
        return any(entry.at <= self.backend.now() + STAY_SECONDS for entry in entries)

    def _start_due(self) -> bool:
        """Starts a thread for each entry that is due. False once nothing is under way or due soon."""
        busy = self._busy.copy()  # before the read, or an entry that was done meanwhile would start again
        entries = self.backend.deliveries.earliest(AT_ONCE_FOR_A_WORKLOAD)
        under_way = Counter(entry.workload for entry in busy)
        for entry in entries:
            limit = AT_ONCE_FOR_A_WORKLOAD if under_way.total() < AT_ONCE else 1
            if entry.at <= self.backend.now() and entry not in busy and under_way[entry.workload] < limit:
                under_way[entry.workload] += 1
                self._busy.add(entry)
                self.start_thread(partial(self._work_on, entry))
        return bool(under_way) or self._any_soon(entries)

    def _work_on(self, entry: DueDelivery) -> None:
        """The entry goes last, so whatever fails or crashes before that is done again."""
        try:
            next_at = self._attempt_if_due(entry.job_id)
            if next_at != entry.at:
                if next_at is not None:
                    self.backend.deliveries.add(entry._replace(at=next_at))
                self.backend.deliveries.remove(entry)
        except Exception as error:
            self.backend.telemetry.error("Could not work on a webhook", error, job_id=entry.job_id)
            self.backend.runtime.sleep(FAULT_PAUSE_SECONDS)
        finally:
            self._busy.discard(entry)

    def _attempt_if_due(self, job_id: str) -> int | None:
        """Gives the time of the next attempt, if there is to be one."""
        backend, token = self.backend, self.backend.runtime.token()

        def begun(latest: JobRecord) -> JobRecord:
            delivery, now = _delivery(latest), backend.now()
            return latest.but(webhook=delivery.begun(now, token)) if delivery.is_due(now) else latest

        try:
            record = backend.change(backend.load(job_id), begun)
        except (NotFound, Unreadable):  # it has expired, or has an alert of its own
            return None
        if _delivery(record).token == token:
            record = self._record(record, self._post(record))
        return _delivery(record).next_attempt_at

    def _record(self, record: JobRecord, answer: Answer) -> JobRecord:
        backend, mine = self.backend, _delivery(record)
        after = mine.answered(answer, record.id, backend.now())
        backend.telemetry.info(
            f"Webhook is {after.state}", job_id=record.id, attempt=after.attempts, error=after.error
        )
        if after.state == FAILED:
            backend.notes.put_if_absent(
                WebhookFailed(
                    workload=record.workload, job_id=record.id, error=after.error or "", at=backend.now()
                )
            )

        def answered(latest: JobRecord) -> JobRecord:
            # If this attempt was so slow that another has begun, that one's outcome counts.
            return latest.but(webhook=after) if latest.webhook == mine else latest

        return backend.change(record, answered)

    def _post(self, record: JobRecord) -> Answer:
        try:
            webhook = self._webhook_of(record)
            url = self._secret(webhook.url).strip() if is_reference(webhook.url) else webhook.url
            keys, body = signing_keys(self._secret(webhook.secret)), self._body(record)
        except Invalid as invalid:
            return Answer(fault=f"Nothing was sent: the secret {invalid.errors[0].message}")
        except CallFailed as error:
            return Answer(fault=f"Nothing was sent: {error.action} failed with {error.code}.")
        except (NotFound, Unreadable) as error:
            return Answer(fault=f"Nothing was sent: {error}")
        headers = signed_headers(keys, message_id(record.id), self.backend.now(), body)
        return self.receivers.post(url, headers, body)

    def _webhook_of(self, record: JobRecord) -> WebhookSpec:
        """The current one, so that applying a corrected URL rescues the deliveries that wait."""
        current = self.backend.workloads.latest(record.workload)[1]
        webhook = (current and current.workload.webhook) or self.backend.revision_of(record).workload.webhook
        assert webhook, "only a job whose revision has a webhook is queued"
        return webhook

    def _secret(self, reference: str) -> str:
        read_at, secret = self._secrets.get(reference, (0, ""))
        if self.backend.now() < read_at + SECRET_KEPT_SECONDS:
            return secret
        fresh = self.backend.secrets.webhook_secret(secret_arn(self.backend.stack, reference))
        if fresh is None:
            raise NotFound(f"the secret {reference} does not exist.")
        self._secrets[reference] = self.backend.now(), fresh
        return fresh

    def _body(self, record: JobRecord) -> bytes:
        job = json.loads(announcement(self.backend, record))
        del job["webhook"]  # it would differ from one attempt to the next
        message = {"type": f"job.{record.status.lower()}", "timestamp": job["finished_at"], "data": job}
        return compact_json(message).encode()


def _delivery(record: JobRecord) -> DeliveryRecord:
    return record.webhook or DeliveryRecord()
