"""`download`."""

import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpubatch.client.job import Job, pauses
from gpubatch.client.mirror import DownloadIncomplete, Mirror
from gpubatch.client.progress import Progress
from gpubatch.domain.base.wording import counted
from gpubatch.domain.job.job import Output
from gpubatch_cli.downloads import default_folder, say_fetched
from gpubatch_cli.errors import UsageError
from gpubatch_cli.options import Group, JobIdOrGroup, Json, Target
from gpubatch_cli.output import hint, say, show, show_json, warn
from gpubatch_cli.selection import check_one_of, for_each, group_jobs
from gpubatch_cli.views.bars import transfer_bar
from gpubatch_cli.watching import detachable

CHECKPOINT = "checkpoint"
CODE = "code"


def download(
    target: Target,
    job_id: JobIdOrGroup = None,
    folder: Annotated[
        Path | None, Argument(metavar="[FOLDER]", help="Where to; by default gpubatch-outputs/ID.")
    ] = None,
    to: Annotated[
        Path | None, Option("--to", "--output", "-o", metavar="FOLDER", help="The same as FOLDER.")
    ] = None,
    group: Group = None,
    checkpoints: Annotated[bool, Option("--checkpoints", help="Its checkpoint too, in checkpoint/.")] = False,
    code: Annotated[
        bool, Option("--code", help="The code that it ran, in code/, and not its outputs.")
    ] = False,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Keep fetching outputs and the checkpoint until the job ends.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Fetch a job's outputs, and print their paths. Each job of a group gets a folder of its own.

    Examples:
        gpubatch download 3f9a
        gpubatch download 3f9a --code
        gpubatch download 3f9a runs/today --follow & tensorboard --logdir runs
        gpubatch download --group sweep-1 --to sweep
    """
    if group is not None and job_id is not None and not (folder or to):
        folder, job_id = Path(job_id), None  # with --group, the one argument is the folder
    check_one_of(job_id, group)
    if folder and to:
        raise UsageError("The folder is given twice.", "Keep one of the two.")
    if code and (group is not None or checkpoints or follow):
        raise UsageError(
            "--code fetches one job's code, and nothing else.", "Fetch the rest in a second command."
        )
    client = target.client()
    jobs = [client.job(str(job_id))] if group is None else group_jobs(client, group)
    name, chosen = jobs[0].id if group is None else group, folder or to
    root = chosen or default_folder(name.replace(":", "-"))
    if code:
        _fetch_code(jobs[0], root / CODE, as_json=as_json)
        return
    copies = [Copy(job, root / job.id if group else root, checkpoints=checkpoints or follow) for job in jobs]
    if follow:
        say(f"Keeping {root} in sync. Ctrl-C stops this, and not the job.")
        with detachable(name, target.flags, group=group is not None):
            _follow(copies, quiet=as_json)
    else:
        _print(_sync(copies), quiet=as_json)
    paths = [path for copy in copies for path in copy.paths]
    if as_json:
        show_json({"folder": str(root), "files": [str(path) for path in paths]})
    say_fetched(paths, root)
    if not all(job.ended for job in jobs):
        subject = name if group is None else f"--group {name}"
        where = f" --to {shlex.quote(str(chosen))}" if chosen else ""
        hint("More may come. To keep fetching", f"gpubatch download --follow {subject}{where}{target.flags}")


def _fetch_code(job: Job, folder: Path, *, as_json: bool) -> None:
    paths = job.download_code(folder)
    _print(paths, quiet=as_json)
    if as_json:
        show_json({"folder": str(folder), "files": [str(path) for path in paths]})
    say(f"Fetched {counted(len(paths), 'file')} of code into ", (str(folder), "bold"))


class Copy:
    """One job's files on this machine."""

    def __init__(self, job: Job, folder: Path, *, checkpoints: bool) -> None:
        self.job = job
        self.paths: dict[Path, None] = {}
        # One listing for both, so that an output of the same name can't be overwritten.
        self._mirror = Mirror(self._with_checkpoint if checkpoints else job.outputs, folder, job.outages)

    def _with_checkpoint(self) -> list[Output]:
        outputs = self.job.outputs()
        taken, place = {one.path.partition("/")[0] for one in outputs}, CHECKPOINT
        while place in taken:
            place += "_"
        return outputs + [one.but(path=f"{place}/{one.path}") for one in self.job.checkpoints()]

    def sync(self, progress: Progress | None = None) -> list[Path]:
        try:
            written = self._mirror.sync(progress)
        except DownloadIncomplete as error:
            if self.job.ended:
                raise
            # A running job replaces files as they are read. The next sync will get them.
            warn(f"{counted(len(error.failures), 'file')} could not be fetched this time.")
            written = error.written
        self.paths |= dict.fromkeys(written)
        return written


def _sync(copies: Sequence[Copy]) -> list[Path]:
    if len(copies) > 1:
        fetched = for_each("Downloading", copies, Copy.sync, copies[0].job.outages.stop_waiting)
        return [path for paths in fetched for path in paths]
    with transfer_bar("Downloading") as progress:
        return copies[0].sync(progress)


def _follow(copies: Sequence[Copy], *, quiet: bool) -> None:
    pause = pauses()
    while True:
        _print(_sync([copy for copy in copies if copy.job.started_at] or copies[:1]), quiet=quiet)
        # A job's last copy is made after it was seen to have ended.
        copies = [copy for copy in copies if not copy.job.ended]
        if not copies:
            return
        time.sleep(next(pause))
        for_each("Looking", copies, lambda copy: copy.job.poll(), copies[0].job.outages.stop_waiting)


def _print(paths: Sequence[Path], *, quiet: bool) -> None:
    for path in () if quiet else paths:
        show(str(path))
