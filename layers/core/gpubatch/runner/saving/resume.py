"""Gives an attempt what came before it: the last checkpoint, and the outputs that go with it."""

from __future__ import annotations

from typing import Mapping

from ..base.report import log
from ..context import Context
from ..manifest import fill
from ..s3.client import Location
from .checkpoints import has_state
from .resume_args import NothingToResume, fit
from .work import Work


def resume(context: Context, work: Work) -> None:
    manifest, checkpoints, outputs = context.manifest, work.checkpoints, work.outputs
    source = checkpoints.restore(manifest.earlier_checkpoints, outputs.path_for)
    if source is None:
        return
    index, own = checkpoints.latest, outputs.destination.location
    for name, entry in index.outputs.items():
        outputs.note_restored(name, entry)
    places = _output_places(manifest.job_id, own, source)
    # Any job can write an index, so what it names only chooses among the places that the manifest implies.
    named = [place for place in places if index.output_uri in (None, str(place))]
    if index.output_count and not named:
        context.report.warn(
            f"The outputs that go with the checkpoint are at {index.output_uri}, and were not copied here."
        )
    outputs.destination.resume(
        [place for place in named[:1] if place != own],
        index.output_count if named else 0,
        outputs.kept_of(index.files),
    )


def resume_arguments(context: Context, work: Work, paths: Mapping[str, str]) -> list[str] | None:
    """What to add to the command, or None if it starts from the beginning. `paths` fills the placeholders."""
    index, prefix = work.checkpoints.latest, work.workdir.checkpoint_prefix
    if not has_state(index):
        return None
    spellings = [paths["checkpoint_dir"] + "/", *(() if prefix is None else ("./" + prefix, prefix))]
    try:
        arguments = fit(fill(context.manifest.resume_args or [], paths), index.files, spellings)
    except NothingToResume as missing:
        context.report.warn(f"The checkpoint has no {missing}, so the command ran without `resume_args`.")
        return None
    if arguments:
        log(f"resuming, with {' '.join(arguments)}")
    return arguments


def _output_places(job_id: str, own: Location, checkpoint: Location) -> list[Location]:
    """Where the job that saved this checkpoint may have put its outputs, most likely first."""
    earlier_id = checkpoint.key.rstrip("/").rpartition("/")[2]
    return [
        Location(own.bucket, own.key.replace(job_id, earlier_id)),
        Location(checkpoint.bucket, f"outputs/{earlier_id}/"),
    ]
