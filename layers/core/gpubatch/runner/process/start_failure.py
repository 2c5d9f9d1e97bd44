"""Explains why a command could not be started."""

from __future__ import annotations

import errno
from typing import Mapping

from ..base.report import Failure


def start_failure(program: str, error: Exception, environment: Mapping[str, str]) -> Failure:
    """With a shell's exit codes: 127 for not found, 126 for found but not runnable."""
    number = getattr(error, "errno", None)
    if number == errno.ENOENT:
        if program == "python":
            fix = "This image has python3 but no python. Use python3."
        elif "/" in program:
            fix = "Check the path, and the script's #! line: Windows line endings break it."
        else:
            fix = f"Install it in the image or with `setup`. For a script in your code, write ./{program}."
        evidence = [f"PATH is {environment.get('PATH', 'not set')}."]
        return Failure(f"The command was not found: {program}", evidence, fix, exit_code=127)
    if number == errno.EACCES:
        fix = f"Make it executable (chmod +x), or name its interpreter, as in [sh, {program}]."
    elif number == errno.ENOEXEC:
        fix = "Give a script a #! line. A binary must be built for amd64 Linux."
    else:
        fix = "An argument must be under 128 KiB, with no NUL. Read such params from $GPUBATCH_PARAMS_FILE."
    return Failure(f"The command could not be started: {program}", [str(error)], fix, exit_code=126)
