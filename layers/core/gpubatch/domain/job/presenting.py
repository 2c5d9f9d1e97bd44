"""From a job's record to what the API shows: only fields and values that released clients can read."""

from typing import Any, get_args

from gpubatch.domain.base.causes import Diagnosis
from gpubatch.domain.base.model import is_known
from gpubatch.domain.hardware.resources import GpuSpec, Market
from gpubatch.domain.job.delivery import DeliveryRecord
from gpubatch.domain.job.job import Job, Requested, TriggerType
from gpubatch.domain.job.people import submitter_of
from gpubatch.domain.job.record import JobRecord, Terms, TriggerRecord


def to_api_job(record: JobRecord, now: float, wait: Diagnosis | None = None) -> Job:
    """`wait` is why it waits in Batch, which is stored apart from it."""
    diagnosis = wait or record.diagnosis
    fields = record.but(
        submitted_by=submitter_of(record),
        cost=record.cost_at(now),
        pipeline=record.pipeline_id,
        webhook=record.webhook or (DeliveryRecord() if record.owes_webhook else None),
        diagnosis=diagnosis and diagnosis.with_known_causes(),
        trigger=_with_known_type(record.trigger),
        placement=record.placement and _with_known_market(record.placement),
        attempts=[_with_known_market(attempt) for attempt in record.attempts],
        history=[entry for entry in record.history if is_known(entry.status)],
    ).model_dump(include=set(Job.model_fields))
    return Job.model_validate(fields | (_from_terms(record.terms) if record.terms else {}), extra="ignore")


def _from_terms(terms: Terms) -> dict[str, Any]:
    """The API's fields that the record keeps in its terms."""
    # `Requested.gpu` is a plain mapping, so validation would not drop what a later release added to it.
    shown: dict[str, Any] = dict.fromkeys(Requested.model_fields, True) | {"gpu": set(GpuSpec.model_fields)}
    return {
        "requested": terms.request.model_dump(mode="json", include=shown),
        "resume_from": terms.request.resume_from,
        "timeout_seconds": terms.timeout_seconds,
    }


def _with_known_type(trigger: TriggerRecord) -> TriggerRecord:
    if trigger.type in get_args(TriggerType):
        return trigger
    # A schedule is the nearest: it has no caller and no uploaded object.
    return trigger.but(type="schedule", source=trigger.source or trigger.type)


def _with_known_market(part: Any) -> Any:
    return part if is_known(part.market) else part.but(market=Market.ON_DEMAND)
