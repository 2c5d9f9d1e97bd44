"""Records what a job saved to its workload's cache, and clears a cache."""

from gpubatch.domain.job.record import JobRecord
from gpubatch.domain.job.report import CacheClaim
from gpubatch.domain.launch import cache
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.s3_json import read_or_empty


def record_saved(backend: Backend, record: JobRecord, claim: CacheClaim) -> None:
    """Of two jobs that end at one moment, one may lose its entries. The next job then saves them again."""
    entries = cache.saved_by(record, claim, backend.now())
    if not entries:
        return
    place = cache.index_of(backend.stack, record.workload)
    with backend.best_effort("record the cache", job_id=record.id):
        index = read_or_empty(backend, place, cache.CacheIndex, cache.MAX_INDEX_BYTES)
        backend.storage.write(place, index.with_entries(entries).model_dump_json().encode())


def clear_cache(backend: Backend, name: str) -> None:
    """Its files are left to expire, since running jobs may be reading them."""
    generation = cache.CacheGeneration(generation=backend.runtime.token())
    backend.storage.write(cache.generation_of(backend.stack, name), generation.model_dump_json().encode())
