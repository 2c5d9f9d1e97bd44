"""Shows that the simulation can fail: each safeguard is taken out of a copy of the source, by one exact edit."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import gpubatch
from tests.simulation import promises

SOURCE = Path(gpubatch.__file__).parent
MOST_SEEDS = 2000


class Safeguard(NamedTuple):
    name: str
    keeps: str  # what the simulation must find broken without it
    file: str
    text: str
    without: str


SAFEGUARDS = [
    Safeguard(
        "the job's id is a hash of the trigger's key",
        promises.ONE_JOB,
        "services/triggers/uploads.py",
        "upload.version_id or upload.sequencer]",
        "backend.runtime.token()]",
    ),
    Safeguard(
        "each write is conditional on the version",
        promises.RIGHT_STATE,
        "services/backend.py",
        "version=record.version + 1",
        "version=self.load(record.id).version + 1",
    ),
    Safeguard(
        "the launch lease",
        promises.NO_NEEDLESS_DUPLICATE,
        "domain/job/record.py",
        "until=now + LEASE_SECONDS",
        "until=now",
    ),
    Safeguard(
        "the look-up by name",
        promises.NO_NEEDLESS_DUPLICATE,
        "services/jobs/launch.py",
        "if record.launch.tries > 1 else",
        "if False else",
    ),
    Safeguard(
        "only the bound Batch job gets a manifest",
        promises.RUNS_ONCE,
        "services/jobs/observe.py",
        "    end_if_stray(backend, record, job)\n",
        "    write_manifest(backend, record.but(batch_job_id=job.id), work_of(backend, record))\n"
        "    end_if_stray(backend, record, job)\n",
    ),
    Safeguard(
        "a missing manifest is written at the first news of the job",
        promises.NEVER_LOST,
        "services/jobs/observe.py",
        "if record.status is Status.SUBMITTED:",
        "if False:",
    ),
    Safeguard(
        "Batch retries only a lost host or a failed pull",
        promises.RUNS_ONCE,
        "domain/launch/batch_requests.py",
        '{"onStatusReason": "*", "action": "EXIT"},',
        "",
    ),
    Safeguard(
        "a start that Docker may have completed is not tried again",
        promises.RUNS_ONCE,
        "domain/job/failed_starts.py",
        "|pulled|created)",
        "|pulled|created|started)",
    ),
    Safeguard(
        "only a lack of memory that ended the command makes a job grow",
        promises.RUNS_ONCE,
        "domain/job/out_of_memory.py",
        "if went_on and not",
        "if False and not",
    ),
    Safeguard(
        "events are ordered by attempts, then status",
        promises.RIGHT_STATE,
        "domain/job/lifecycle.py",
        "progress(job) > record.launch.seen",
        "progress(job) != record.launch.seen",
    ),
    Safeguard(
        "only the bound Batch job's events count",
        promises.RIGHT_STATE,
        "domain/job/lifecycle.py",
        "record.status.ended or job.id != record.batch_job_id",
        "record.status.ended",
    ),
    Safeguard(
        "strays are terminated",
        promises.NO_STRAY,
        "services/jobs/strays.py",
        "end_stray(backend, record, job.id)",
        "pass",
    ),
    Safeguard(
        "strays are looked for after the end",
        promises.NO_STRAY,
        "domain/job/lifecycle.py",
        "STRAY_SECONDS = 15 * 60",
        "STRAY_SECONDS = 0",
    ),
    Safeguard(
        "a move uses CancelJob, not TerminateJob",
        promises.NO_GUESS,
        "services/watchdog/moving.py",
        "backend.batch.cancel(",
        "backend.batch.terminate(",
    ),
    Safeguard(
        "a job leaves Spot only after SpotWaitSeconds",
        promises.NO_GUESS,
        "domain/job/next_move.py",
        "at, why = leaves_spot_at, SPOT_WAIT",
        "at, why = now if is_short else leaves_spot_at, SPOT_WAIT",
    ),
    Safeguard(
        "with no evidence, a move waits for the clock",
        promises.NO_GUESS,
        "domain/job/next_move.py",
        "job.since + PATIENCE_SECONDS",
        "job.since + 60",
    ),
    Safeguard(
        "a move reserves its price in the same transaction",
        promises.BOOKS,
        "services/jobs/observe.py",
        "return change_within_budget(backend, record, ended)",
        "return backend.change(record, ended)",
    ),
    Safeguard(
        "a Batch job that was cancelled for a move is followed by another",
        promises.NEVER_LOST,
        "domain/job/moves.py",
        "(MOVE_REASON, FALLBACK_REASON)",
        "FALLBACK_REASON",
    ),
    Safeguard(
        "a cancel is repeated until the job ends",
        promises.NEVER_LOST,
        "domain/job/live.py",
        " or (record.cancel_requested and not record.status.ended)",
        "",
    ),
    Safeguard(
        "the watchdog repairs lost events",
        promises.NEVER_LOST,
        "services/watchdog/repairs.py",
        "advance_chain(backend, observe(backend, backend.load(summary.id), job))",
        "pass",
    ),
    Safeguard(
        "a success stays live until its next steps exist",
        promises.EACH_SUCCESS,
        "domain/job/record.py",
        " or bool(self.to_start)",
        "",
    ),
    Safeguard(
        "a next step's id is a hash of the job before it",
        promises.EACH_SUCCESS,
        "services/jobs/next_steps.py",
        "key=_key(before, name),",
        "key=[backend.runtime.token()],",
    ),
    Safeguard(
        "a throttle is not a refusal",
        promises.NEVER_LOST,
        "services/jobs/launch.py",
        "str(error), not error.transient",
        "str(error), True",
    ),
    Safeguard(
        "the budget is checked and reserved in one transaction",
        promises.BOOKS,
        "services/jobs/reserving.py",
        "backend.jobs.put_reserving(after, limit, before.reservation)",
        '"no_budget" if wanted.month and sum(backend.ledger.budget(wanted.month)) + wanted.usd'
        " > limit else backend.jobs.put_reserving(after, 1e9, before.reservation)",
    ),
    Safeguard(
        "a job is settled only after it is announced",
        promises.ANNOUNCED,
        "services/jobs/settle.py",
        "latest.but(settling=None) if mine(latest)",
        "latest.but(settling=None, settled=True) if mine(latest)",
    ),
    Safeguard(
        "the episode note",
        promises.ALERTED,
        "services/watchdog/stuck.py",
        "backend.notes.put(OpenAlert(queue=queue, cause=cause, at=now))",
        "pass",
    ),
    Safeguard(
        "a job definition stays while a live job uses it",
        promises.NEVER_LOST,
        "services/watchdog/reminders.py",
        "and not (isinstance(note, RetiredDefinition) and digest(note.definition) in definitions)",
        "",
    ),
    Safeguard(
        "a refusal rests on a fresh quota",
        promises.NO_GUESS,
        "services/jobs/submit.py",
        "fresh_within=0 if submission.has_caller else BURST_SECONDS",
        "fresh_within=3600",
    ),
    Safeguard(
        "a batched upload's receipt has the id that its own job would have",
        promises.EACH_UPLOAD,
        "services/triggers/uploads.py",
        "id=digest(key)",
        'id=digest([*key, "batched"])',
    ),
    Safeguard(
        "a batch is sealed before its job is submitted",
        promises.EACH_UPLOAD,
        "services/triggers/batches.py",
        "state = _save(backend, inbox, state.but(sealed_key=key))",
        "pass",
    ),
    Safeguard(
        "a batch's job has a key that comes from its files",
        promises.EACH_UPLOAD,
        "services/triggers/submissions.py",
        '["batch", batch[0].id]',
        '["batch", __import__("uuid").uuid4().hex]',
    ),
    Safeguard(
        "the note of waiting files is written before them",
        promises.EACH_UPLOAD,
        "services/triggers/batches.py",
        "    backend.notes.put(FilesWaiting(",
        "    backend.try_each(partial(backend.inboxes.add, inbox), files)\n    backend.notes.put(FilesWaiting(",
    ),
    Safeguard(
        "files that have lost their trigger become a rejected job",
        promises.EACH_UPLOAD,
        "domain/triggers/batches.py",
        "due += _packed(files, None)",
        "pass",
    ),
]


class Finding(NamedTuple):
    seed: int | None  # the first that breaks what the safeguard keeps
    broken: list[str]  # all that was broken up to there


def take_out(safeguard, most_seeds=MOST_SEEDS):
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copytree(SOURCE, Path(folder) / "gpubatch") / safeguard.file
        source = path.read_text()
        assert source.count(safeguard.text) == 1, f"{safeguard.file} has changed: update '{safeguard.name}'"
        path.write_text(source.replace(safeguard.text, safeguard.without))
        search = subprocess.run(
            [sys.executable, "-m", "tests.simulation.safeguards", safeguard.keeps, str(most_seeds)],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONPATH": folder},
            stdout=subprocess.PIPE,
            check=True,
        )
    return Finding(*json.loads(search.stdout))


def report():
    missed = 0
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for safeguard, (seed, broken) in zip(SAFEGUARDS, threads.map(take_out, SAFEGUARDS), strict=True):
            found = f"NOT FOUND in {MOST_SEEDS:,} seeds" if seed is None else f"seed {seed}"
            print(
                f"Without '{safeguard.name}': {found}. Broken: {'; '.join(broken) or 'nothing'}", flush=True
            )
            missed += seed is None
    return bool(missed)


def _search(promise, most_seeds):
    from tests.simulation.history import simulate

    broken = set()
    for seed in range(most_seeds):
        broken.update(promise for promise, _ in simulate(seed).violations)
        if promise in broken:
            return Finding(seed, sorted(broken))
    return Finding(None, sorted(broken))


if __name__ == "__main__":
    print(json.dumps(_search(sys.argv[1], int(sys.argv[2]))))
