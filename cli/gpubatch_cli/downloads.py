"""Where `download` and `run` put a job's files by default, and what they say of them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gpubatch.client.progress import format_bytes
from gpubatch.domain.base.wording import counted
from gpubatch_cli.output import say

DOWNLOADS = Path("gpubatch-outputs")


def default_folder(name: str) -> Path:
    """Under a folder that git, and so the next job's code, leaves out."""
    DOWNLOADS.mkdir(exist_ok=True)
    with suppress(FileExistsError), (DOWNLOADS / ".gitignore").open("x") as file:
        file.write("*\n")
    return DOWNLOADS / name


def say_fetched(paths: Sequence[Path], folder: Path) -> None:
    size = format_bytes(sum(path.stat().st_size for path in paths if path.exists()))
    if paths:
        say(f"Fetched {counted(len(paths), 'file')} ({size}) into ", (str(folder), "bold"))
    else:
        say(
            "There are no outputs. A job keeps what `keep` names, and what it writes in $GPUBATCH_OUTPUT_DIR."
        )
