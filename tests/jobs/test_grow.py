"""`grow`: the same job goes on at the next size, on sure evidence and within its limits."""

import pytest

from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.job.batch_job import BatchAttempt, BatchContainer, BatchJob
from gpubatch.domain.job.out_of_memory import memory_that_ran_out
from gpubatch.domain.launch.batch_requests import job_definition
from gpubatch.services.jobs import control
from tests.placement.accounts import quotas
from tests.support.fakes import Attempt, Fault, World
from tests.support.fakes.batch import EXITED, HOST_LOST, OUT_OF_MEMORY, TIMED_OUT
from tests.support.fakes.table import micros
from tests.support.fakes.world import OWNER

TRACEBACK = ["Traceback (most recent call last):", '  File "train.py", line 9, in <module>', "    step()"]
CUDA = [*TRACEBACK, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"]
NO_GPU_MEMORY = Attempt(exit_code=1, log=("step 1", *CUDA))
NO_MEMORY = Attempt("out_of_memory")
BOTH = {"memory": "128GB", "gpu": "48GB"}


def ended(world, *script, request=None, **workload):
    world.apply(**{"gpu": "T4", "timeout": "1h", "retries": 0} | workload)
    world.batch.script = list(script)
    job = world.submit(**request or {})
    world.run(60 * len(script) + 60)
    return world.record(job)


def hosts(record):
    return [attempt.instance_type for attempt in record.attempts]


def memory_asked(world):
    asked = (job.request["containerOverrides"]["resourceRequirements"] for job in world.batch.jobs.values())
    return [int(one["value"]) for each in asked for one in each if one["type"] == "MEMORY"]


def test_a_job_grows_by_the_cheapest_steps_from_its_checkpoint_and_ends_once(world):
    world.apply("next", gpu=0)
    world.apply(gpu="T4", grow=BOTH, retries=0)
    world.batch.script = [NO_MEMORY, NO_GPU_MEMORY, NO_GPU_MEMORY]
    job = world.submit()
    dependant = world.submit("next", depends_on=[job.id])

    world.run(400)

    record = world.record(job)
    assert hosts(record) == ["g4dn.xlarge", "g4dn.2xlarge", "g6.2xlarge", "g6e.xlarge"]
    assert memory_asked(world)[:4] == [14745, 29491, 29491, 29491]
    assert (record.status, world.record(dependant).status) == ("SUCCEEDED", "SUCCEEDED")
    assert [event["status"] for event in world.outbox.announced if event["id"] == job.id] == ["SUCCEEDED"]
    assert len({run.manifest["checkpoint_uri"] for run in world.batch.runs[:4]}) == 1
    story = [entry.note for entry in record.history if "Growing" in (entry.note or "")]
    assert story[0].startswith("Attempt 1 ran out of its 14,745 MiB of memory. Growing to 29,491 MiB")
    assert story[2].startswith(
        "Attempt 3 ran out of GPU memory on the L4 (24 GB). Growing to the L40S (48 GB)"
    )
    spot_usd = 0.4 * (0.526 + 0.752 + 0.9776 + 1.861)
    assert world.shown(job).cost.spent_usd == pytest.approx(spot_usd * 30 / 3600, rel=0.05)


@pytest.mark.parametrize(
    ("workload", "asked"),
    [
        ({"memory": "4GB"}, [4096, 14745, 29491]),
        ({"memory": "14GB"}, [14336, 29491, 40960]),
        ({"gpu": 0}, [3584, 7372, 14745]),
    ],
)
def test_more_memory_is_all_of_the_next_host_up_to_the_ceiling(world, workload, asked):
    ended(world, NO_MEMORY, NO_MEMORY, grow={"memory": "40GB"}, **workload)

    assert memory_asked(world) == asked


def test_growing_uses_up_no_retry_and_gives_none_back(world):
    lost = Attempt("lost_host")

    record = ended(world, NO_MEMORY, lost, NO_MEMORY, lost, grow=BOTH, retries=1)

    assert (record.status, len(record.attempts), record.diagnosis.cause) == ("FAILED", 4, "spot_interrupted")


@pytest.mark.parametrize(
    ("gpu", "second"), [("T4,A10G", "g5.xlarge"), ("T4:4", "g6.12xlarge"), ("24GB,sm_89", "g6e.xlarge")]
)
def test_a_larger_gpu_keeps_the_count_and_prefers_a_model_that_the_job_names(world, gpu, second):
    assert hosts(ended(world, NO_GPU_MEMORY, gpu=gpu, grow=BOTH))[1] == second


def test_a_grown_job_may_move_but_not_to_a_far_more_expensive_model_that_nobody_named(world):
    record = ended(world, NO_GPU_MEMORY, grow={"gpu": "80GB"})

    assert {place.gpu for place in record.places} == {"L4", "A10G", "L40S"}


@pytest.mark.parametrize(
    ("lack", "workload", "changes", "host"),
    [
        (NO_GPU_MEMORY, {}, {}, "g6.xlarge"),
        (NO_MEMORY, {}, {}, "g4dn.2xlarge"),
        (NO_MEMORY, {"gpu": 0, "grow": {"memory": "64GB"}}, {}, "m6i.large"),
        (NO_GPU_MEMORY, {}, {"gpu": "T4"}, "g4dn.xlarge"),
        (NO_GPU_MEMORY, {}, {"latest": True}, "g4dn.xlarge"),
        # It grew on Spot, but a new job must be able to afford On-Demand.
        (NO_GPU_MEMORY, {"max_cost_usd": 0.6}, {}, "g4dn.xlarge"),
    ],
)
def test_a_retry_starts_at_the_size_that_the_job_grew_to(world, lack, workload, changes, host):
    old = ended(world, lack, Attempt(exit_code=1), **{"grow": BOTH} | workload)

    new = control.retry(world.backend(), old, changes, OWNER, "key")

    assert (len(old.attempts), new.placement.instance_type) == (2, host)
    assert any("grew" in one for one in new.warnings) is ("latest" not in changes)


def test_a_job_that_has_left_spot_grows_on_demand(world):
    lost = Attempt("lost_host")

    record = ended(world, lost, lost, NO_MEMORY, grow=BOTH, retries=2)

    assert [one.market for one in record.attempts] == ["spot", "spot", "on-demand", "on-demand"]


@pytest.mark.parametrize(
    ("attempt", "grow", "said"),
    [
        (NO_MEMORY, {"memory": "20GB"}, "`grow.memory: 20GiB`"),
        (NO_GPU_MEMORY, {"gpu": "24GB"}, "`grow.gpu: 24GiB`"),
    ],
)
def test_at_the_ceiling_the_diagnosis_says_so(world, attempt, grow, said):
    record = ended(world, attempt, attempt, grow=grow)

    assert (record.status, len(record.attempts)) == ("FAILED", 2)
    assert f"could not grow: the ceiling, {said}" in record.diagnosis.summary


@pytest.mark.parametrize(
    ("stack", "workload", "said"),
    [
        ({}, {"max_cost_usd": 0.6}, "Raise `max_cost_usd` to 0.81"),
        ({}, {"max_hourly_usd": 0.6}, "Raise `max_hourly_usd` to 0.81"),
        ({"monthly_budget_usd": 0.6}, {}, "budget has no room"),
        ({"gpu_models": ["T4"]}, {}, "EnableL4=true"),
    ],
)
def test_a_limit_stops_the_growth_and_is_named(stack, workload, said):
    world = World(**stack)

    record = ended(world, NO_GPU_MEMORY, grow=BOTH, market="on-demand", **workload)

    assert (record.status, hosts(record)) == ("FAILED", ["g4dn.xlarge"])
    assert record.diagnosis.cause == "gpu_out_of_memory"
    assert said in f"{record.diagnosis.summary} {record.diagnosis.fix}"
    assert "nearest request" not in record.diagnosis.fix
    assert world.jobs.promised == world.jobs.spent


@pytest.mark.parametrize(
    ("error", "attempts"),
    [
        ("torch.cuda.OutOfMemoryError: CUDA out of memory. Tried to allocate 218.96 GiB", 1),
        ("numpy._core._exceptions._ArrayMemoryError: Unable to allocate 72.8 TiB for an array", 1),
        ("numpy._core._exceptions._ArrayMemoryError: Unable to allocate 100. GiB for an array", 2),
    ],
)
def test_one_allocation_above_the_ceiling_grows_nothing(world, error, attempts):
    record = ended(world, Attempt(exit_code=1, log=(*TRACEBACK, error)), grow=BOTH)

    assert len(record.attempts) == attempts
    assert attempts == 2 or "by itself above" in record.diagnosis.summary


def test_a_quota_below_the_next_host_stops_the_growth_with_the_command():
    world = World()
    world.account.change(quotas=quotas(4))

    record = ended(world, NO_MEMORY, grow=BOTH)

    assert record.status == "FAILED" and "--desired-value 8" in record.diagnosis.fix


def test_the_budget_holds_what_the_larger_size_may_cost():
    world = World(monthly_budget_usd=10)

    record = ended(world, NO_GPU_MEMORY, Attempt(work=3000), grow=BOTH, market="on-demand")

    assert record.cost.max_usd == pytest.approx(0.8048 + 0.526 * 30 / 3600, abs=1e-3)
    assert world.jobs.promised.total() == micros(record.cost.max_usd)


def test_shared_memory_fits_the_ceiling_unless_it_is_given(world):
    def size(**fields):
        definition = job_definition(world.stack, world.apply(memory="8GB", **fields).workload, {})
        return definition["containerProperties"]["linuxParameters"]["sharedMemorySize"]

    assert [size(), size(grow=BOTH), size(grow=BOTH, shared_memory="1GB")] == [8192, 131072, 1024]


def test_a_log_that_can_not_be_read_for_a_moment_only_delays_the_growth(world):
    world.apply(gpu="T4", grow=BOTH)
    world.batch.script = [NO_GPU_MEMORY]
    world.network.fail_next("logs:GetLogEvents", Fault.THROTTLED)
    job = world.submit()

    world.run(400, events=False)

    assert world.record(job).status == "SUCCEEDED"


@pytest.mark.parametrize(
    ("attempt", "grow", "advice"),
    [
        (NO_MEMORY, None, "`grow: {memory: 64GB}`"),
        (NO_GPU_MEMORY, None, "`grow: {gpu: 24GB}`"),
        (NO_GPU_MEMORY, {"memory": "64GB"}, "`grow: {gpu: 24GB}`"),
    ],
)
def test_with_grow_off_nothing_runs_again_and_the_advice_names_it(world, attempt, grow, advice):
    record = ended(world, attempt, grow=grow, retries=3)

    assert len(world.batch.runs) == 1 and advice in record.diagnosis.fix


def test_a_lack_of_memory_that_the_job_survived_grows_nothing(world):
    record = ended(world, Attempt(exit_code=1, log=(*CUDA, "step 2", "step 3")), grow=BOTH)

    assert (record.status, len(world.batch.runs)) == ("FAILED", 1)


def rank(n, lines):
    return [f"[rank{n}]: {line}" for line in lines]


TORCHRUN = [
    "E1225 10:00:01.000 7 torch/distributed/elastic/multiprocessing/api.py:874] failed (exitcode: 1)",
    *TRACEBACK,
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
    "=" * 60,
    "train.py FAILED",
    "  exitcode  : 1 (pid: 12)",
    "=" * 60,
]
ACCELERATE = [
    *TRACEBACK,
    "subprocess.CalledProcessError: Command '['python']' returned non-zero exit status 1.",
]
TENSORFLOW = [
    "tensorflow.python.framework.errors_impl.ResourceExhaustedError: Graph execution error:",
    "OOM when allocating tensor with shape[64,512,512,64] and type float",
    " [Op:__inference_train_function_1234]",
]


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        (CUDA, "gpu"),
        ([*CUDA, " 12%|#   | 3/25 [00:04<00:31]", "wandb: Find logs at: wandb/", "gpubatch: saved"], "gpu"),
        (
            [
                "RuntimeError: CUDA error: out of memory",
                "For debugging consider passing CUDA_LAUNCH_BLOCKING=1",
            ],
            "gpu",
        ),
        (["jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying"], "gpu"),
        ([*CUDA, *ACCELERATE], "gpu"),
        ([*CUDA, *TORCHRUN], "gpu"),
        (
            [*rank(0, CUDA), "step 9", *rank(1, ["torch.distributed.DistBackendError: NCCL"]), *TORCHRUN],
            "gpu",
        ),
        (TENSORFLOW, "gpu"),
        ([*TRACEBACK, "MemoryError"], "memory"),
        ([], None),
        (["WARNING: CUDA out of memory, so the batch is now 8"], None),
        ([*CUDA, "step 2"], None),
        ([*CUDA, *TRACEBACK, "KeyError: 'label'"], None),
        ([*CUDA, "step 2", "=" * 60], None),
        ([*CUDA, "step 2", *ACCELERATE], None),
        ([*CUDA, *rank(1, ["ValueError: nan"]), *TORCHRUN], None),
        ([*rank(0, CUDA), *TORCHRUN, "trying a smaller model", "step 1"], None),
        (["java.lang.OutOfMemoryError: Java heap space"], None),
    ],
)
def test_only_the_exception_that_ended_the_job_is_evidence(log, kind):
    assert memory_that_ran_out(batch_job(), log) == kind


@pytest.mark.parametrize(
    ("how", "kind"),
    [
        ({"exit_code": 137, "reason": OUT_OF_MEMORY}, "memory"),
        ({"reason": OUT_OF_MEMORY}, "gpu"),
        ({"exit_code": 137}, None),
        ({"exit_code": 139}, None),
        ({"exit_code": 0}, None),
        ({"status_reason": TIMED_OUT, "reason": OUT_OF_MEMORY}, None),
        ({"status_reason": HOST_LOST}, None),
        ({"status_reason": "Stopped by an operator", "reason": OUT_OF_MEMORY}, None),
    ],
)
def test_how_the_container_ended_outweighs_a_log_that_ends_in_a_lack_of_gpu_memory(how, kind):
    assert memory_that_ran_out(batch_job(**how), CUDA) == kind


def batch_job(status_reason=EXITED, exit_code=1, reason=None):
    last = BatchAttempt(
        status_reason=status_reason, containers=[BatchContainer(exit_code=exit_code, reason=reason)]
    )
    return BatchJob(
        id="1", name="j", queue="q", status="FAILED", status_reason=status_reason, attempts=[last]
    )


@pytest.mark.parametrize(
    ("fields", "field", "hint"),
    [
        ({"grow": True}, "grow", "{memory: 64GB, gpu: 48GB}"),
        ({"grow": {}}, "grow", "{memory: 64GB, gpu: 48GB}"),
        ({"grow": {"gpu": 48}}, "grow.gpu", "48GB"),
        ({"grow": {"gpu": "L40S"}}, "grow.gpu", "a size"),
        ({"grow": {"gpu": "40GB"}, "gpu": "L40S"}, "grow.gpu", "80GB or more"),
        ({"grow": {"gpu": "48GB"}, "gpu": 0}, "grow.gpu", "`gpu: 0`"),
        ({"grow": {"memory": "8GB"}, "memory": "8GB"}, "grow.memory", "above 8GiB"),
    ],
)
def test_a_ceiling_that_could_do_nothing_is_refused_with_the_fix(world, fields, field, hint):
    with pytest.raises(Invalid) as invalid:
        world.apply(**fields)

    [error] = invalid.value.errors
    assert error.field == field and hint in error.message


@pytest.mark.parametrize(
    ("grow", "warning"),
    [({"memory": "12GB"}, "`grow.memory: 12GiB` does nothing: its jobs start with 14,745 MiB"), (BOTH, None)],
)
def test_apply_warns_of_a_ceiling_below_the_memory_that_jobs_get_by_default(world, grow, warning):
    warnings = world.apply(gpu="T4", grow=grow).warnings

    assert [text.partition(", their")[0] for text in warnings] == ([warning] if warning else [])


def test_apply_warns_of_a_gpu_ceiling_that_the_cheapest_host_is_already_at(world):
    [warning] = world.apply(gpu="sm_80", grow={"gpu": "24GB"}).warnings

    assert warning.startswith("`grow.gpu: 24GiB` does nothing: its jobs start on the L4")
