"""Finds and lists jobs, and sums them up."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from gpubatch.domain.base.chunks import chunks
from gpubatch.domain.base.cursors import decode_cursor, encode_cursor
from gpubatch.domain.base.errors import Conflict, NotFound
from gpubatch.domain.job.family import representatives
from gpubatch.domain.job.job import GroupSummary, JobPage, Status
from gpubatch.domain.job.lookups import KeyPage, intersect, terms_of
from gpubatch.domain.job.record import JobRecord, sort_key
from gpubatch.domain.workload.request import GROUP_PATTERN
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.pipelines import pipeline_records
from gpubatch.services.queries.answers import MAX_ANSWER_BYTES, answer_bytes, how_many_fit, to_api_jobs

MAX_PAGE_BYTES = 2 * 1024 * 1024  # of params and results to read from S3
USUAL_PAYLOAD_BYTES = 200 * 1024
MAX_INDEX_READS = 10
MAX_KEYS = 100  # that one BatchGetItem takes
READ_AHEAD = 4  # keys cost far less to read than records, so lists that are intersected are read further


def find(backend: Backend, id_or_prefix: str) -> JobRecord:
    text = id_or_prefix.lower()
    if not re.fullmatch(r"[0-9a-z]{4,16}", text):
        raise NotFound("There is no such job. An id has 16 letters and digits; its first 4 or more will do.")
    matches = [text] if len(text) == 16 else backend.jobs.ids_starting(text)
    if len(matches) > 1:
        raise Conflict(f"More than one job starts with {text}: {', '.join(matches)}. Give more of the id.")
    return backend.load(matches[0] if matches else text)


def list_jobs(
    backend: Backend, filters: dict[str, str], limit: int, cursor: str | None, terms: Sequence[str] = ()
) -> JobPage:
    """Newest first. A page may be short and still have a cursor. A job must have all of `terms`, from `lookups`."""
    listing = [filters, list(terms)] if terms else filters
    before = decode_cursor(cursor, listing, str) if cursor else None
    if "pipeline" in filters:
        records, before = _of_pipeline(backend, filters, terms, before), None
    else:
        records, before = _from_indexes(backend, filters, terms, before, limit)
    fitting = how_many_fit(map(_expected_bytes, records[:limit]), MAX_PAGE_BYTES)
    jobs = to_api_jobs(backend, records[:fitting])
    jobs = jobs[: how_many_fit((answer_bytes(job.model_dump_json()) for job in jobs), MAX_ANSWER_BYTES)]
    if len(jobs) < len(records):
        before = sort_key(jobs[-1].created_at, jobs[-1].id)
    return JobPage(jobs=jobs, cursor=encode_cursor(before, listing) if before else None)


def group_records(backend: Backend, group: str) -> list[JobRecord]:
    if not re.fullmatch(GROUP_PATTERN, group):
        return []
    filters = {"group": group}
    keys, before = backend.jobs.listed(filters, None, 5000)
    while before:
        more, before = backend.jobs.listed(filters, before, 5000)
        keys += more
    parts = backend.runtime.each(lambda part: _matching(backend, list(part), filters), chunks(keys))
    return [record for part in parts for record in part]


def summarise_group(group: str, records: list[JobRecord], now: float) -> GroupSummary:
    if not records:
        raise NotFound(f"There is no job in a group named {group[:128]}.")
    counted = {record.id: record.status for record in representatives(records)}
    counts = Counter(counted.values())
    costs = [record.cost_at(now) for record in records]
    return GroupSummary(
        name=group,
        total=counts.total(),
        counts={status: counts[status] for status in Status if counts[status]},
        spent_usd=round(sum(cost.spent_usd for cost in costs if cost), 6),
        superseded=[record.id for record in records if record.id not in counted],
    )


def _from_indexes(
    backend: Backend, filters: dict[str, str], terms: Sequence[str], before: str | None, limit: int
) -> tuple[list[JobRecord], str | None]:
    records: list[JobRecord] = []
    for wanted in [limit, *[MAX_KEYS] * (MAX_INDEX_READS - 1)]:  # if one read is not enough, few keys match
        keys, before = _candidates(backend, filters, terms, before, wanted)
        records += _matching(backend, keys, filters, terms)
        if before is None or len(records) >= limit:
            break
    return records, before


def _of_pipeline(
    backend: Backend, filters: dict[str, str], terms: Sequence[str], before: str | None
) -> list[JobRecord]:
    """Any job of a pipeline names it."""
    others = {name: value for name, value in filters.items() if name != "pipeline"}
    by_key = {}
    with suppress(NotFound):
        records = pipeline_records(backend, find(backend, filters["pipeline"]))
        by_key = {sort_key(one.created_at, one.id): one for one in records if _matches(one, others, terms)}
    return [by_key[key] for key in sorted(by_key, reverse=True) if before is None or key < before]


def _candidates(
    backend: Backend, filters: dict[str, str], terms: Sequence[str], before: str | None, limit: int
) -> KeyPage:
    lists = [partial(backend.jobs.looked_up, term) for term in terms]
    if filters or not terms:
        lists.append(partial(backend.jobs.listed, filters))
    if len(lists) == 1:
        return lists[0](before, limit)
    pages = backend.runtime.each(lambda read: read(before, READ_AHEAD * limit), lists)
    return intersect(pages, limit, MAX_KEYS)


def _matching(
    backend: Backend, keys: list[str], filters: dict[str, str], terms: Sequence[str] = ()
) -> list[JobRecord]:
    """An index may lag, and knows only some of the filters, so each record is checked again."""
    ids = list(dict.fromkeys(key.rpartition("#")[2] for key in keys))
    records = backend.jobs.get_many(ids) if ids else []
    return [
        record
        for record in records
        # An expired job's id can be used again, while an entry of the old job is still there.
        if sort_key(record.created_at, record.id) in keys and _matches(record, filters, terms)
    ]


def _matches(record: JobRecord, filters: dict[str, str], terms: Sequence[str]) -> bool:
    has_terms = all(term in terms_of(record) for term in terms)
    return has_terms and all(getattr(record, name) == value for name, value in filters.items())


def _expected_bytes(record: JobRecord) -> int:
    """Of its params and result in S3. Earlier releases did not record their size."""
    if not (record.params_key or record.result_key):
        return 0
    return record.offloaded_bytes or USUAL_PAYLOAD_BYTES
