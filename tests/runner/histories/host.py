"""Runs one runner after another, each in a fork of this process, which saves importing it every time.

It reads an attempt's environment and tuning as a line of JSON, and answers with the runner's pid. When the runner
has ended, it kills what is left, as the end of a container does, and answers with the exit code and their number.
"""

import codecs
import gc
import json
import mimetypes
import os
import sys

from gpubatch.runner.base.tuning import Tuning
from gpubatch.runner.inputs import code_archive  # noqa: F401
from gpubatch.runner.main import Runner
from gpubatch.runner.process import proc
from gpubatch.runner.process.processes import Processes
from gpubatch.runner.s3.client import S3


def run(environment, tuning):
    log = os.open(environment["TMPDIR"] + "/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ["TMPDIR"] = environment["TMPDIR"]
    environment["RUNNER_PID"] = str(os.getpid())
    os._exit(Runner(environment, S3(environment, pause=lambda _: None), Tuning(**tuning)).run())


def kill_the_rest():
    count = 0
    while True:
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
        except ChildProcessError:
            return count
        for one in filter(None, map(proc.process, proc.pids())):
            if one.parent == os.getpid():
                count += not (one.ended or one.exiting)
                os.kill(one.pid, 9)
                os.waitpid(one.pid, 0)


if __name__ == "__main__":
    Processes().adopt_orphans()
    mimetypes.init()
    codecs.lookup("idna")  # Each runner would import it for its first connection.
    gc.freeze()  # A collection in a fork would copy every page.
    for line in sys.stdin:
        pid = os.fork() or run(*json.loads(line))
        print(pid, flush=True)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        print(code, kill_the_rest(), flush=True)
