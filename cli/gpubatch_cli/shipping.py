"""Says what of a folder is shipped, and what is not."""

import shlex

from gpubatch.client.code import Code, LeftOut, Why
from gpubatch.client.progress import format_bytes
from gpubatch.domain.base.wording import counted, listed
from gpubatch.domain.diagnosis.failures.left_out import include_setting, worth_including
from gpubatch_cli.downloads import DOWNLOADS
from gpubatch_cli.output import say

NAMED = 5


def say_shipped(code: Code, *, flags: bool, verb: str = "Shipping") -> None:
    """With `flags`, the advice is for `gpubatch run`; otherwise it is for a workload file."""
    say(f"{verb} {counted(len(code.entries), 'file')} ({format_bytes(code.size)}) from {code.folder}")
    left_out = [one for one in code.left_out if DOWNLOADS.name not in one.path.split("/")]
    # Data is what a script is most likely to miss, and it is in folders and large files.
    ignored = sorted(
        (one for one in left_out if one.why is Why.IGNORED),
        key=lambda one: (one.size is not None, -(one.size or 0)),
    )
    if ignored:
        first = worth_including(ignored[0].path, [one.path for one in ignored])
        how = f"--include {shlex.quote(first)}" if flags else f"{include_setting(first)} in the workload"
        say(f"  Left out, as ignored: {listed(map(_named, ignored), NAMED)}. If the job needs any: {how}")
    if private := [one.path for one in left_out if one.why is Why.PRIVATE]:
        how = "--secret" if flags else "`secrets`"
        say(f"  Left out, as private: {listed(private, NAMED)}. Pass what the job needs of it with {how}.")


def _named(one: LeftOut) -> str:
    return one.path if one.size is None else f"{one.path} ({format_bytes(one.size)})"
