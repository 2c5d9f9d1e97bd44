"""Starts the real bootstrap as Batch would, against a StrictS3."""

import dataclasses
import hashlib
import io
import json
import subprocess
import sys
import tarfile
import textwrap
import time

from gpubatch.runner.bundle import bootstrap_command, bootstrap_variables, runner_bundle
from gpubatch.runner.process import proc
from tests.runner.pythons import this_python

JOB = "job0123456789abc"
OUTPUTS = f"outputs/{JOB}/"
CHECKPOINTS = f"checkpoints/{JOB}/"
PREAMBLE = """\
import json, os, signal, sys, time
from pathlib import Path
out, checkpoint = Path(os.environ["GPUBATCH_OUTPUT_DIR"]), Path(os.environ["GPUBATCH_CHECKPOINT_DIR"])
def result(value):
    (out / "result.json").write_text(json.dumps(value))
def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
def half_write(path, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    file = open(path, mode)
    file.write("ha"); file.flush()
    return file
def wait_for(name):
    while not os.path.exists(os.path.join(os.environ["TMPDIR"], name)):
        time.sleep(0.01)
"""


# The runner's waits, cut to a tenth or so. Those that bound how slow the machine may be stay as they are.
QUICK = {
    "scan": 0.05,
    "look": 0.02,
    "still": 0.1,
    "patience": 0.5,
    "log": 0.3,
    "shell_exit": 0.05,
    "spot_poll": 0.02,
    "sidecar_poll": 0.02,
    "progress": 0.05,
}


def quick_runner(**tuning):
    """The command that starts the runner from its source, with shorter waits and no pauses between retries."""
    runner = f"Runner(os.environ, S3(os.environ, lambda _: None), Tuning(**{QUICK | tuning}))"
    return [sys.executable, "-c", f"from gpubatch.runner.main import *; os._exit({runner}.run())"]


def saved_checkpoint(s3, job=JOB):
    """The files that a new attempt would restore, or None."""
    while True:
        objects = s3.under(f"checkpoints/{job}/")
        if "index.json" not in objects:
            return None
        files = json.loads(objects["index.json"])["files"]
        if s3.under(f"checkpoints/{job}/")["index.json"] == objects["index.json"]:
            return {name: objects[entry["key"]].decode() for name, entry in files.items()}


def as_job(job, *earlier, output="outputs/{}/"):
    """The manifest's fields for a job with this id, which is a retry of those `earlier`."""
    return {
        "job_id": job,
        "output_uri": "s3://stack/" + output.format(job),
        "checkpoint_uri": f"s3://stack/checkpoints/{job}/",
        "resume_from": [f"s3://stack/checkpoints/{one}/" for one in earlier],
    }


def is_index_upload(request):
    return request.method == "PUT" and request.key.endswith("index.json")


def is_running(pid):
    found = proc.process(pid)
    return bool(found and not found.ended)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def words(*arguments):
    return [[argument] for argument in arguments]


def script(source):
    return words("python3", "-S", "-c", PREAMBLE + textwrap.dedent(source))


def archive_of(*members):
    """Each member is (name, content), or (name, a tarfile type, the link's target)."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content, *target in members:
            info = tarfile.TarInfo(name)
            if target:
                info.type, info.linkname = content, target[0]
                tar.addfile(info)
            else:
                info.size, info.mode = len(content), 0o4755 if content.startswith(b"#!") else 0o444
                tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@dataclasses.dataclass
class Outcome:
    exit_code: int
    log: str
    report: dict | None


class Container:
    def __init__(self, s3, folder, python, user=None):
        self.s3 = s3
        self.user = user
        self.tmp, self.bin, self.log_file = folder / "tmp", folder / "bin", folder / "log"
        self.tmp.mkdir()
        self.tmp.chmod(0o777)
        self.bin.mkdir()
        self.use_python(python)
        self.process = None
        bundle = runner_bundle()
        s3.put(f"system/runner/{bundle.sha256}", bundle.content)
        self.env = {
            **s3.env,
            **bootstrap_variables(),
            "PATH": str(self.bin),  # nothing of this machine's, such as a real nvidia-smi
            "TMPDIR": str(self.tmp),
            "AWS_BATCH_JOB_ID": "batch-1",
            "AWS_BATCH_JOB_ATTEMPT": "1",
            "GPUBATCH_JOB_ID": JOB,
            "GPUBATCH_RUNNER_URI": f"s3://stack/system/runner/{bundle.sha256}",
            "GPUBATCH_MANIFESTS_URI": f"s3://stack/system/manifests/{JOB}/",
        }

    def use_python(self, path):
        (self.bin / "python3").unlink(missing_ok=True)
        (self.bin / "python3").symlink_to(path)

    def install(self, name, text):
        (self.bin / name).write_text(text)
        (self.bin / name).chmod(0o755)

    def ship(self, *members):
        data = archive_of(*members)
        digest = hashlib.sha256(data).hexdigest()
        self.s3.put(f"system/code/{digest}.tar.gz", data)
        return {"uri": f"s3://stack/system/code/{digest}.tar.gz", "sha256": digest}

    def write_manifest(self, command, **fields):
        manifest = {
            "format": 1,
            "job_id": JOB,
            "command": command,
            "setup": None,
            "env": {},
            "params": {},
            "code": None,
            "input": None,
            "output_uri": f"s3://stack/{OUTPUTS}",
            "checkpoint_uri": f"s3://stack/{CHECKPOINTS}",
            "resume_from": [],
            "checkpoint_seconds": 300,
            "report_uri": f"s3://stack/reports/{JOB}/batch-1.json",
            "gpus": 0,
            "check_gpu": True,
            **fields,
        }
        self.s3.put(f"system/manifests/{JOB}/batch-1.json", json.dumps(manifest).encode())

    def start(self, command=None):
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                command or bootstrap_command(), env=self.env, cwd="/", stdout=log, stderr=log, user=self.user
            )

    def start_quick(self, source, tuning=None, **fields):
        self.write_manifest(script(source) if isinstance(source, str) else source, **fields)
        self.user = None
        self.use_python(this_python())
        self.start(quick_runner(**tuning or {}))

    def run_quick(self, source, tuning=None, **fields):
        self.start_quick(source, tuning, **fields)
        return self.wait()

    def wait_until_printed(self, text, times=1):
        eventually(lambda: self.log.count(text) >= times)

    def cancel(self):
        self.process.terminate()
        return self.wait()

    def lose_host(self):
        self.process.kill()
        self.process.wait()

    def wait(self):
        code = self.process.wait(timeout=120)
        report = self.s3.under(f"reports/{JOB}/").get("batch-1.json")
        return Outcome(code, self.log, report and json.loads(report, parse_constant=_not_json))

    def run(self, command, **fields):
        self.write_manifest(command, **fields)
        self.start()
        return self.wait()

    def release(self, name):
        """Ends the script's `wait_for(name)`."""
        (self.tmp / name).touch()

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()


def _not_json(constant):
    raise AssertionError(f"{constant} is not JSON")
