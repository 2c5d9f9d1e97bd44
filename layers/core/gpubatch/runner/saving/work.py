"""The job's work: its outputs, its checkpoint, who is writing them, and which input files are done."""

from __future__ import annotations

from ..base.folders import Source
from ..context import Context
from ..s3.client import Location
from .checkpoints import Checkpoints
from .destination import Destination
from .journal import Journal
from .outputs import Outputs
from .workdir import Workdir
from .writers import Writers


class Work:
    def __init__(self, context: Context) -> None:
        s3, manifest, workspace, report = context.s3, context.manifest, context.workspace, context.report
        output = Location.parse(manifest.output_uri)
        destination = Destination(s3, output, report, shared=output.key != f"outputs/{manifest.job_id}/")
        self.workdir = Workdir(context.working_directory, workspace.root, manifest)
        checkpoint = self.workdir.checkpoint_source() or Source(workspace.checkpoint)
        self.outputs = Outputs(workspace.output, self.workdir, destination, report, context.tuning)
        self.checkpoints = Checkpoints(s3, checkpoint, Location.parse(manifest.checkpoint_uri), report)
        roots = [workspace.output, checkpoint.root, *([self.workdir.root] if manifest.keep else [])]
        self.writers = Writers(context.processes, roots, context.tuning)
        self.journal = Journal(workspace.journal, self.outputs.covers)
