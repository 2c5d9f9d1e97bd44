"""Gives an attempt what came before it: the last checkpoint, and the outputs that go with it."""

from __future__ import annotations

from ..base.report import Report
from ..manifest import Manifest
from ..s3.client import Location
from .checkpoints import Checkpoints
from .outputs import Outputs


def resume(manifest: Manifest, checkpoints: Checkpoints, outputs: Outputs, report: Report) -> None:
    source = checkpoints.restore([Location.parse(uri) for uri in manifest.resume_from], outputs.path_for)
    if source is None:
        return
    index, own = checkpoints.latest, outputs.destination.location
    for name, entry in index.outputs.items():
        outputs.note_restored(name, entry)
    places = _output_places(manifest.job_id, own, source)
    # Any job can write an index, so what it names only chooses among the places that the manifest implies.
    named = [place for place in places if index.output_uri in (None, str(place))]
    if index.output_count and not named:
        report.warn(
            f"The outputs that go with the checkpoint are at {index.output_uri}, and were not copied here."
        )
    outputs.destination.resume(
        [place for place in named[:1] if place != own],
        index.output_count if named else 0,
        outputs.kept_of(index.files),
    )


def _output_places(job_id: str, own: Location, checkpoint: Location) -> list[Location]:
    """Where the job that saved this checkpoint may have put its outputs, most likely first."""
    earlier_id = checkpoint.key.rstrip("/").rpartition("/")[2]
    return [
        Location(own.bucket, own.key.replace(job_id, earlier_id)),
        Location(checkpoint.bucket, f"outputs/{earlier_id}/"),
    ]
