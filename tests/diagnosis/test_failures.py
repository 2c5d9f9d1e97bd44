"""Jobs that have ended, read from Batch and their logs through botocore, or beside the runner's report."""

import pytest

from gpubatch.domain.base.causes import Finding
from gpubatch.domain.diagnosis.failures.advice import FailureContext
from gpubatch.domain.diagnosis.failures.explain import explain_failure, success_warnings
from gpubatch.domain.job.batch_job import parse_batch_job
from gpubatch.domain.job.report import Report
from tests.diagnosis.account import NOW, Account, asking, told
from tests.diagnosis.broken.parts import nodes

EXITED = "Essential container in task exited"
NOT_STARTED = "Task failed to start"
TIMED_OUT = "Job attempt duration exceeded timeout"
HOST_LOST = "Host EC2 (instance i-0a1b2c3d) terminated."
OOM = "OutOfMemoryError: Container killed due to memory usage"
PULL = "CannotPullContainerError: "
OLD_DRIVER = (
    "UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 12020). "
    "Please update your GPU driver"
)
OURS = FailureContext(job_id="k3f9a0000000000a", workload="train", memory_mib=12288, timeout_seconds=7200)


def ended(account, reason=EXITED, code=1, *, said=None, log=(), status="FAILED", job_id="job", **fields):
    end = {"logStreamName": f"d/default/{job_id}"}
    end |= {key: value for key, value in {"exitCode": code, "reason": said}.items() if value is not None}
    account.logs["/aws/batch/job", end["logStreamName"]] = ["epoch 1"] * 500 + list(log)
    return account.job(
        job_id,
        status=status,
        statusReason=reason,
        container=asking(memory=1024) | {"image": "team/train:1"} | end,
        attempts=[{"statusReason": reason, "container": end, "stoppedAt": NOW * 1000}],
        timeout={"attemptDurationSeconds": 7200},
        **fields,
    )


def case(name, cause, shown, *how, **more):
    return pytest.param(how, more, cause, shown, id=name)


FAILURES = [
    case("too little memory", "out_of_memory", "1024 MiB", EXITED, 137, said=OOM),
    case(
        "a worker killed",
        "out_of_memory",
        "Killed",
        log=["DataLoader worker (pid 71) is killed by signal: Killed."],
    ),
    case(
        "gpu too small",
        "gpu_out_of_memory",
        "34.71GiB",
        log=["XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 34.71GiB."],
    ),
    case(
        "gpu too small for torch",
        "gpu_out_of_memory",
        "2.00 GiB",
        log=["torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has 14.58 GiB"],
    ),
    case(
        "bus error",
        "shared_memory",
        "64 MiB",
        log=[
            "ERROR: Unexpected bus error in worker. This might be caused by insufficient shared memory (shm)."
        ],
    ),
    case(
        "a full /dev/shm",
        "shared_memory",
        "sharedMemorySize",
        log=["RuntimeError: unable to write to file </torch_9_1>: No space left on device (28)"],
    ),
    case(
        "pull fills the disk",
        "disk_full",
        "/dev/xvda",
        NOT_STARTED,
        None,
        said=PULL + "failed to register layer: write /usr/lib/libcudnn.so: no space left on device",
    ),
    case("job fills the disk", "disk_full", "No space", log=["OSError: [Errno 28] No space left on device"]),
    case("pull limit", "image_pull", "ECR", NOT_STARTED, None, said=PULL + "daemon: toomanyrequests: limit"),
    case("no such tag", "image_pull", "does not exist", NOT_STARTED, None, said=PULL + "manifest unknown"),
    case("private image", "image_pull", "refused", NOT_STARTED, None, said=PULL + "pull access denied"),
    case(
        "no registry", "image_pull", "could not reach", NOT_STARTED, None, said=PULL + "dial tcp: i/o timeout"
    ),
    case(
        "pull storm",
        "image_pull",
        "again",
        NOT_STARTED,
        None,
        said="DockerTimeoutError: Could not transition to created; timed out after waiting 4m0s",
    ),
    case(
        "driver blocks the start",
        "driver_too_old",
        "driver < 385",
        NOT_STARTED,
        None,
        said="CannotStartContainerError: nvidia-container-cli: requirement error: "
        "unsatisfied condition: driver < 385",
    ),
    case(
        "old driver under CDI, which lets the container start",
        "driver_too_old",
        "unsupported display driver",
        log=["RuntimeError: Error 803: system has unsupported display driver / cuda driver combination"],
    ),
    case(
        "CDI can't give the GPU",
        "gpu_not_usable",
        "unresolvable CDI devices",
        NOT_STARTED,
        None,
        said="CannotStartContainerError: failed to inject CDI devices: unresolvable CDI devices nvidia.com/gpu=0",
    ),
    case("quiet cpu run", "driver_too_old", "12020", EXITED, 0, log=[OLD_DRIVER], status="SUCCEEDED"),
    case(
        "old driver", "driver_too_old", "12020", log=[OLD_DRIVER, "RuntimeError: No CUDA GPUs are available"]
    ),
    case("cpu wheel", "gpu_not_usable", "+cpu", log=["AssertionError: Torch not compiled with CUDA enabled"]),
    case(
        "arm image",
        "wrong_architecture",
        "linux/amd64 -t team/train:1",
        log=["exec /bin/bash: exec format error"],
    ),
    case(
        "arm-only manifest",
        "wrong_architecture",
        "linux/amd64",
        NOT_STARTED,
        None,
        said=PULL + "no matching manifest for linux/amd64 in the manifest list entries",
    ),
    case("host taken back", "spot_interrupted", "higher bid would not help", HOST_LOST, None),
    case("slow input", "timeout", "2h", TIMED_OUT, 137),
    case("hidden timeout", "timeout", "SUCCEEDED", TIMED_OUT, 0, status="SUCCEEDED"),
    case("hidden kill", "out_of_memory", "SUCCEEDED", EXITED, 0, said=OOM, status="SUCCEEDED"),
    case("failed dependency", "dependency_failed", "never ran", "Dependent Job failed", None),
    case(
        "missing secret",
        "runner_not_started",
        "secret could not be fetched",
        "Fetching secret data from SSM Parameter Store in us-east-1: invalid parameters: /x",
        None,
    ),
    case(
        "no log for a job whose name holds ssm",
        "runner_not_started",
        "log could not be opened",
        NOT_STARTED,
        None,
        said="CannotStartContainerError: failed to initialize logging driver: not authorized to perform: "
        "logs:CreateLogStream on resource: log-group:/aws/batch/job:log-stream:assessment/default/1",
    ),
    case("a bug", "exit_code", "code 1", log=["KeyError: 'label'"]),
    case("a crash", "exit_code", "SIGSEGV", EXITED, 139),
    case(
        "a shortage survived", "exit_code", "code 1", log=["CUDA out of memory, retrying with 16", "KeyError"]
    ),
    case("terminated", "unknown", "cancelled or terminated", "Not needed", 137, isTerminated=True),
    case(
        "the queue's time limit",
        "no_capacity",
        "time limit",
        "Canceled by JobStateTimeLimit action due to reason: CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY",
        None,
    ),
    case("a reason never seen", "unknown", "JobQueue deleted", "JobQueue deleted", None),
]


@pytest.mark.parametrize(("how", "more", "cause", "shown"), FAILURES)
def test_an_ended_job_gives_its_cause_and_a_fix(account, how, more, cause, shown):
    ended(account, *how, **more)

    found = account.diagnose()

    assert (found.cause, found.others) == (cause, []), told(found)
    assert shown in told(found)
    assert found.evidence and found.fix


def test_a_real_success_has_no_diagnosis(account):
    ended(account, code=0, status="SUCCEEDED", log=["CUDA out of memory"])

    assert account.diagnose() is None


def test_a_job_with_no_gpu_is_not_blamed_for_lacking_one(account):
    ended(account, log=["Cannot dlopen some GPU libraries", "KeyError"])["container"].update(asking(gpus=0))

    assert account.diagnose().cause == "exit_code"


def test_only_the_matched_phrase_of_a_log_is_quoted(account):
    ended(account, log=["token=hunter2 CUDA out of memory. Tried to allocate 2.00 GiB with key hunter2"])

    assert "hunter2" not in account.diagnose().model_dump_json()


def test_a_log_that_cannot_be_read_is_not_checked(account):
    ended(account, log=["CUDA out of memory"])
    account.denied = ["logs:*"]

    found = account.diagnose()

    assert (found.cause, found.not_checked) == ("exit_code", ["The log: logs:GetLogEvents was denied."])
    assert found.read_failures == ["denied"]


def test_a_failed_array_is_explained_by_a_child_that_failed(account):
    summary = {"size": 9, "statusSummary": {"SUCCEEDED": 8, "FAILED": 1}}
    account.job(status="FAILED", statusReason="Array Child Job failed", arrayProperties=summary)
    ended(account, said=OOM, job_id="job:4", arrayProperties={"index": 4})

    found = account.diagnose()

    assert found.cause == "out_of_memory"
    assert "job:4" in found.evidence[0]


def test_a_failed_multinode_job_is_explained_by_its_main_node(account):
    account.job(status="FAILED", statusReason=EXITED, nodeProperties=nodes(2))
    ended(account, log=["CUDA error: out of memory"], job_id="job#0")

    assert account.diagnose().cause == "gpu_out_of_memory"


def test_a_sidecar_that_was_killed_is_named(account):
    containers = [{"name": "server", "exitCode": 137, "reason": OOM}, {"name": "main", "exitCode": 1}]
    account.job(
        status="FAILED", statusReason=EXITED, ecsProperties={"taskProperties": [{"containers": containers}]}
    )

    found = account.diagnose()

    assert found.cause == "out_of_memory"
    assert "container server" in found.evidence[0]


def explained(*how, report=None, context=OURS, earlier=(), **more):
    detail = ended(Account(), *how, **more)
    detail["attempts"][:0] = earlier
    tail = list(more.get("log", ()))
    return explain_failure(
        parse_batch_job(detail), log_tail=tail, report=report, expects_report=True, context=context
    )


@pytest.mark.parametrize(
    "found",
    [
        explained(EXITED, 0, status="SUCCEEDED", log=[OLD_DRIVER]),
        explained(EXITED, 2),
        explained(
            NOT_STARTED, None, said='CannotStartContainerError: exec: "python3": executable file not found'
        ),
    ],
)
def test_a_job_that_left_no_report_never_started_the_runner(found):
    assert found.cause == "runner_not_started"
    assert "`runner: false`" in found.fix


def test_a_job_that_reported_its_success_has_no_diagnosis():
    assert explained(EXITED, 0, status="SUCCEEDED", report=Report(exit_code=0)) is None


def test_an_entrypoint_that_swallows_the_exit_code_does_not_hide_a_failure():
    assert "code 3" in explained(EXITED, 0, status="SUCCEEDED", report=Report(exit_code=3)).summary


def test_the_runners_own_finding_leads_but_is_bounded():
    known = Finding(
        cause="gpu_not_usable", summary="torch has no CUDA.", fix="Install it:\n  pip install torch"
    )
    forged = Finding(cause="scaling_up", summary="\x1b[2J" + "x" * 9999, evidence=["y" * 9999] * 99)

    honest, bounded = (explained(report=Report(exit_code=1, failure=one)) for one in (known, forged))

    assert (honest.cause, honest.summary, honest.fix) == (known.cause, known.summary, known.fix)
    assert bounded.cause == "exit_code"
    assert bounded.summary.isprintable() and len(bounded.model_dump_json()) < 2000


def test_the_report_of_an_earlier_attempt_is_not_blamed_for_the_last():
    stale = Report(attempt=1, exit_code=143, failure=Finding(cause="disk_full", summary="Full."))

    found = explained(EXITED, 137, report=stale, earlier=[{"statusReason": HOST_LOST}])

    assert found.summary == "The job's command exited with code 137."
    assert "Of 2 attempts, these lost their host: 1." in found.evidence


@pytest.mark.parametrize(
    ("found", "fix"),
    [
        (explained(said=OOM), "`memory: 24GB`"),
        (explained(said="no space left on device", context=OURS.but(stack="lab")), "DiskGiB=500 --stack lab"),
        (explained(TIMED_OUT, 137), "`timeout: 4h`"),
        (explained(TIMED_OUT, 137), "  gpubatch retry k3f9a0000000000a --timeout 4h"),
        (explained(log=["cudaErrorInsufficientDriver"], context=OURS.but(stack="lab")), "deploy --stack lab"),
        (explained(HOST_LOST, None), "  gpubatch retry k3f9a0000000000a"),
        (explained(HOST_LOST, None, context=OURS.but(market="on-demand")), "CloudTrail"),
        (explained(report=Report(exit_code=1)), "  gpubatch logs k3f9a0000000000a"),
    ],
)
def test_our_own_jobs_get_fixes_in_our_own_terms(found, fix):
    assert fix in found.fix


def test_a_quiet_cpu_run_is_warned_of_as_an_old_driver():
    [warning] = success_warnings([OLD_DRIVER, "No CUDA GPUs are available", "done"])

    assert "(driver_too_old)" in warning and "on the CPU" in warning
    assert success_warnings(["done"]) == success_warnings(None) == []


def test_a_job_that_did_without_a_feature_of_newer_gpus_is_not_said_to_have_run_on_the_cpu():
    assert success_warnings(["FlashAttention only supports Ampere GPUs or newer. Using SDPA.", "done"]) == []
