"""What a failed job's diagnosis takes from its log, and what it must not."""

import re
from re import _parser

import pytest

from gpubatch.domain.base.causes import Finding
from gpubatch.domain.diagnosis.failures import log_ending, quoting
from gpubatch.domain.diagnosis.failures.log_patterns import LOG_RULES
from gpubatch.domain.diagnosis.failures.reason_rules import REASON_RULES
from gpubatch.domain.job.report import Report
from tests.diagnosis.account import told
from tests.diagnosis.logs import JOB, failed_with
from tests.support.fakes import World
from tests.support.fakes.batch import Attempt

NOT_STARTED = "Task failed to start"
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"
CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
STEPS = "step 1 loss 0.3\n" * 40


def raised(last_line, prefix="", code="main()"):
    lines = ["Traceback (most recent call last):", '  File "train.py", line 9, in <module>', f"    {code}"]
    return "".join(f"{prefix}{line}\n" for line in [*lines, last_line])


TORCHRUN = (
    "W1225 10:00:01.000000 7 torch/distributed/elastic/multiprocessing/api.py:897] Sending process 9 closing signal\n"
    "E1225 10:00:02.000000 7 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: 1) local_rank: 1\n"
    + raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
    + "=" * 60
    + "\ntrain.py FAILED\nRoot Cause (first observed failure):\n[0]:\n  exitcode  : 1 (pid: 8)\n"
)
INTERLEAVED = "".join(
    one + two
    for one, two in zip(
        raised("KeyError: 'label'", "[rank1]: ").splitlines(True),
        raised("RuntimeError: [gloo/tcp/pair.cc:534] Connection closed by peer", "[rank0]: ").splitlines(
            True
        ),
        strict=True,
    )
)
KEY_ERRORS = {
    "alone": raised("KeyError: 'label'"),
    "before the runner's lines": raised("KeyError: 'label'")
    + "gpubatch: warning: ValueError: too large\n" * 30,
    "under torchrun": INTERLEAVED + TORCHRUN,
    "in a subprocess": raised("KeyError: 'label'") + raised("subprocess.CalledProcessError: Command failed"),
    "in vLLM's engine": raised(
        "KeyError: 'label'", "(EngineCore_0 pid=3) ERROR 04-23 14:42:53 [core.py:238] "
    )
    + raised("RuntimeError: Engine core initialization failed. See root cause above."),
    "before wandb's summary": raised("KeyError: 'label'") + "wandb: loss 0.3\n" * 40,
    "before an error at shutdown": raised("KeyError: 'label'")
    + "Exception ignored in: <function __del__>\n"
    + raised("AttributeError: 'NoneType' object has no attribute 'close'"),
    "in colour": raised("\x1b[1;35mKeyError\x1b[0m: \x1b[35m'label'\x1b[0m"),
    "after a caught shortage": raised(OOM) + "step 2\n" + raised("KeyError: 'label'"),
    "after warnings": "UserWarning: The NVIDIA driver on your system is too old\n"
    "W dso_loader.cc:64] libnvinfer.so.7: cannot open shared object file\n"
    "No module named 'triton'\n" + raised("KeyError: 'label'"),
    "in code that names a fault": raised(
        "KeyError: 'label'", code='if "CUDA out of memory" in log["label"]:'
    ),
    "after doing without a package": raised("ModuleNotFoundError: No module named 'apex'")
    + HANDLING
    + raised("KeyError: 'label'"),
}


@pytest.mark.parametrize("log", KEY_ERRORS.values(), ids=KEY_ERRORS)
def test_the_exception_that_ended_the_job_is_in_the_summary_and_nothing_else_is_blamed(log):
    found = failed_with(STEPS + log)

    assert found.summary == "The job's command exited with code 1: KeyError: 'label'"
    assert (found.code, found.others) == ("exit_code", [])
    assert told(found).count("KeyError") == len(re.findall(r"code (?:was )?1\b", told(found))) == 1


def test_an_exception_that_is_too_long_for_the_summary_is_whole_in_the_evidence():
    assert "the end" in told(failed_with(raised(f"ValueError: {'and so on ' * 30}the end")))


def test_a_chain_of_exceptions_shows_its_first_and_its_last_and_the_first_can_be_the_cause():
    found = failed_with(raised(OOM) + CAUSED + raised("mypackage.StepFailed: step 7"))

    assert found.code == "gpu_out_of_memory"
    assert {"The last exception: mypackage.StepFailed: step 7", f"The first exception: {OOM}"} <= set(
        found.evidence
    )


def test_the_worker_that_failed_first_is_the_cause():
    log = raised(OOM, "[rank1]: ") + raised("RuntimeError: NCCL error: unhandled system error", "[rank0]: ")

    assert failed_with(log + TORCHRUN).code == "gpu_out_of_memory"


def test_an_exception_that_the_job_survived_is_not_its_cause():
    found = failed_with(raised(OOM) + STEPS + "fatal: loss is NaN\nbye", exit_code=2)

    assert found.summary == "The job's command exited with code 2."
    assert "Near its end, the log says: fatal: loss is NaN" in found.evidence


def test_a_false_shortage_after_a_failed_assertion_is_not_taken_for_one():
    log = "Assertion `srcIndex < srcSelectDimSize` failed.\n" + raised(
        "RuntimeError: CUBLAS_STATUS_ALLOC_FAILED"
    )

    assert failed_with(log).code == "kernel_error"


def test_a_setup_that_fails_gets_the_cause_in_its_log():
    setup = Finding(cause="exit_code", code="setup_failed", summary="The workload's setup failed.")
    report = Report(exit_code=1, failure=setup)

    known = failed_with("ERROR: No matching distribution found for torhc", report=report)
    other = failed_with("E: Unable to fetch some archives", report=report)

    assert known.code == "missing_dependency" and setup.summary in known.evidence
    assert other.code == "setup_failed" and "Unable to fetch some archives" in told(other)


def test_the_last_line_is_in_the_alert():
    world = World()
    world.apply(notify="failed")
    world.batch.script = [Attempt(exit_code=1, log=tuple(KEY_ERRORS["under torchrun"].splitlines()))]
    world.submit()

    world.run(300)

    assert "KeyError: 'label'" in str(world.outbox.alerts)


def test_a_job_with_secrets_is_quoted_only_from_the_runners_masked_copy():
    log, job = raised("ValueError: bad login hunter2"), JOB.but(has_secrets=True)
    report = Report(exit_code=1, masked_log=log.replace("hunter2", "***").splitlines())

    with_copy, without, plain = (
        failed_with(log, job, report=report),
        failed_with(log, job),
        failed_with("fatal: bad login hunter2", job),
    )

    assert with_copy.summary.endswith("ValueError: bad login ***")
    assert without.summary.endswith("code 1: ValueError")
    assert "hunter2" not in "".join(one.model_dump_json() for one in (with_copy, without, plain))


@pytest.mark.parametrize(
    "text",
    [
        "postgres://me:hunter2@db/x",
        "https://b.s3.amazonaws.com/k?X-Amz-Signature=hunter2&a=1",
        "{'Authorization': 'Bearer hunter2hunter2'}",
        "api_key='hunter2'",
        "Command '['tool', '--token', 'hunter2']' returned",
        "hf_hunter2abcdefghijklmnop",
        "0123456789hunter2abcdef0123456789",
    ],
)
def test_what_looks_like_a_credential_is_masked_in_any_job(text):
    assert "hunter2" not in failed_with(raised(f"ValueError: {text}")).model_dump_json()


def test_an_unknown_reason_is_quoted_up_to_its_end():
    reason = f"ContainerVanishedError: {'wrapped: ' * 200}the real fault"

    found = failed_with("", exit_code=None, reason=reason)

    assert found.code == "unknown"
    assert re.search("ContainerVanishedError.*the real fault", told(found))


def test_dockers_timeout_is_not_blamed_for_a_command_that_failed_by_itself():
    reason = "CannotInspectContainerError: Could not transition to inspecting; timed out after waiting 30s"

    found = failed_with(KEY_ERRORS["alone"], reason=reason)

    assert found.code == "exit_code" and reason in told(found)


def pull(reason, **job):
    reason = f"CannotPullContainerError: {reason}"
    return failed_with("", JOB.but(**job), exit_code=None, status=NOT_STARTED, reason=reason)


def lost(market):
    return failed_with(
        "", JOB.but(market=market), exit_code=None, status="Host EC2 (instance i-1) terminated."
    )


@pytest.mark.parametrize(
    ("found", "advised", "not_advised"),
    [
        (
            failed_with("GatedRepoError: 403", JOB.but(variables=frozenset(["HF_TOKEN"]))),
            "is valid",
            "Give the job",
        ),
        (pull("toomanyrequests", registry_login=True), "logs in already", "Log in"),
        (pull("pull access denied", image="1.dkr.ecr.us-east-1.amazonaws.com/a"), "ecr:", "registry_secret"),
        (lost("on-demand"), "`retries`", "market"),
        (failed_with("No space left on device", JOB.but(disk_gib=500)), "DiskGiB=1000", "=500"),
        (lost("spot"), "market: on-demand", "spot-first"),
        (failed_with("OOM when allocating tensor", JOB.but(gpus=0, gpu=None)), "`memory", "GPU"),
        (failed_with("fp8e4nv not supported", JOB.but(gpu="A10G")), "sm_89", "sm_80"),
        (failed_with("FlashAttention only supports Ampere GPUs or newer"), "`gpu: L4`", "try again"),
        (failed_with(OOM, JOB.but(gpu="B200")), "more GPUs", "set `gpu`"),
        (
            failed_with("out of shared memory", JOB.but(memory_mib=4096, shared_memory_mib=4096)),
            "`memory: 12GB`",
            "in the job definition",
        ),
    ],
)
def test_advice_fits_the_job(found, advised, not_advised):
    assert advised in found.fix and not_advised not in found.summary + found.fix


def repeats(node, inside=False):
    """The upper limit of each repetition, and whether it lies within another."""
    if isinstance(node, tuple) and node and node[0] is _parser.MAX_REPEAT:
        _, most, body = node[1]
        if most > 1:
            yield most, inside
        yield from repeats(body, inside or most > 1)
    elif isinstance(node, tuple | list | _parser.SubPattern):
        for part in node:
            yield from repeats(part, inside)


def test_no_pattern_can_be_slow_because_every_repetition_is_short_and_none_is_nested():
    patterns = [
        *(one for rule in LOG_RULES for one in (*rule.phrases, rule.leads_to or "")),
        *(one for rule in REASON_RULES for one in (*rule.phrases, rule.during or "")),
        *(one.pattern for one in vars(log_ending).values() if isinstance(one, re.Pattern)),
        *quoting._CREDENTIALS,
    ]

    found = [(one, *repeat) for one in patterns for repeat in repeats(_parser.parse(one))]

    assert len(found) > 40
    assert [one for one, most, nested in found if most > 1600 or nested] == []
