"""The GPU check and sampling, with stand-ins for nvidia-smi and the frameworks. No GPU is involved."""

import pytest

from gpubatch.runner.gpu.check import check_gpu
from gpubatch.runner.gpu.usage import Gpu, GpuUsage
from tests.runner.container import script, words

TOO_OLD = "The NVIDIA driver on your system is too old (found version 12020). Please update your GPU driver"
INSUFFICIENT = "cudaErrorInsufficientDriver: CUDA driver version is insufficient for CUDA runtime version"
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
STAND_IN = """
from types import SimpleNamespace as Has
def raises(message):
    def call(*args, **kwargs):
        raise RuntimeError(message)
    return call
"""


def torch(version, cuda, init_error=None, kernel_error=None):
    return {
        "torch": f"""{STAND_IN}
__version__, version = {version!r}, Has(cuda={cuda!r})
cuda = Has(is_available=lambda: {bool(cuda and not init_error)}, init=raises({init_error!r}))
ones = raises({kernel_error!r}) if {bool(kernel_error)} else lambda *a, **k: Has(item=lambda: 1.0)
"""
    }


def tensorflow(cuda, devices):
    return {
        "tensorflow": f"""{STAND_IN}
__version__ = "2.20.0"
test = Has(is_built_with_cuda=lambda: {bool(cuda)})
config = Has(list_physical_devices=lambda kind: {devices})
sysconfig = Has(get_build_info=lambda: { ({"cuda_version": cuda} if cuda else {}) })
"""
    }


def jax(backend, plugin=None):
    source = f"""{STAND_IN}
__version__, default_backend, devices = "0.8.0", lambda: {backend!r}, raises("Unknown backend: 'gpu'")
"""
    return {"jax": source, **({plugin: ""} if plugin else {})}


def cupy(error=None, driver=12020):
    return {
        "cupy": f"""{STAND_IN}
__version__, count = "13.6.0", raises({error!r}) if {bool(error)} else lambda: 1
cuda = Has(runtime=Has(getDeviceCount=count, driverGetVersion=lambda: {driver}))
"""
    }


CPU_WHEEL = torch("2.9.1+cpu", None)
GOOD_TORCH = torch("2.9.1+cu128", "12.8")


@pytest.fixture
def run(container):
    """Runs a one-GPU job in an image with these packages, on a host with driver 535."""

    def run(packages, command=None, smi="echo 'Tesla T4, 535.216.01, 15360, 0, 0'", **fields):
        if smi:
            container.install("nvidia-smi", f"#!/bin/sh\n{smi}\n")
        for name, source in packages.items():
            container.install(f"{name}.py", source)
        env = {"PYTHONPATH": str(container.bin), **fields.pop("env", {})}
        return container.run(command or script("result('ran')"), gpus=1, env=env, **fields)

    return run


@pytest.mark.parametrize(
    ("packages", "cause", "evidence"),
    [
        pytest.param(torch("2.11.0+cu130", "13.0", TOO_OLD), "driver_too_old", "580", id="quiet CPU run"),
        pytest.param(CPU_WHEEL, "gpu_not_usable", "torch 2.9.1+cpu is a CPU-only build", id="CPU wheel"),
        (torch("2.9.1", "12.8", kernel_error=NO_KERNEL), "gpu_not_usable", "no kernel image"),
        (tensorflow(None, []), "gpu_not_usable", "tensorflow 2.20.0 is a CPU-only build"),
        (jax("cpu"), "gpu_not_usable", "jax 0.8.0 is a CPU-only build"),
        (jax("cpu", "jax_cuda13_plugin"), "driver_too_old", "CUDA 13"),
        (cupy(INSUFFICIENT), "driver_too_old", "insufficient"),
    ],
)
def test_a_job_that_certainly_cannot_use_its_gpu_fails_at_once(run, packages, cause, evidence):
    outcome = run(packages)

    failure = outcome.report["failure"]
    assert (outcome.exit_code, outcome.report["result"], failure["cause"]) == (1, None, cause)
    assert evidence in failure["evidence"][0]
    assert failure["evidence"][-1] == "The host has a Tesla T4, with driver 535.216.01."
    assert "check_gpu: false" in failure["fix"]


@pytest.mark.parametrize(
    ("packages", "warning"),
    [
        ({**GOOD_TORCH, **jax("cpu")}, "jax 0.8.0 is a CPU-only build"),
        ({**CPU_WHEEL, "cupy": "import os; os._exit(139)"}, "cupy can use the GPU was not checked"),
        (tensorflow("12.5.1", []), "did not find the GPU"),
        (cupy(INSUFFICIENT, driver=0), "libcuda"),
        ({"torch": "raise ImportError('libcudnn.so.9')"}, "libcudnn.so.9"),
    ],
)
def test_anything_short_of_certainty_is_a_warning(run, packages, warning):
    report = run(packages).report

    assert report["result"] == "ran"
    assert warning in report["warnings"][-1]


@pytest.mark.parametrize("packages", [{}, {**GOOD_TORCH, **tensorflow("12.5", [0]), **jax("gpu"), **cupy()}])
def test_a_healthy_image_raises_no_alarm(run, packages):
    report = run(packages).report

    assert (report["result"], report["warnings"]) == ("ran", [])


def test_a_shell_command_may_use_another_python_so_it_only_gets_a_warning(run):
    outcome = run(CPU_WHEEL, command=words("/bin/sh", "-c", "echo 1 > $GPUBATCH_OUTPUT_DIR/result.json"))

    assert outcome.exit_code == 0
    assert outcome.report["warnings"][0].endswith("(gpu_not_usable)")


def test_a_launcher_like_torchrun_is_checked_through_its_own_python(run, container):
    container.install("torchrun", "#!/usr/bin/env python3\n")

    assert run(CPU_WHEEL, command=words("torchrun")).report["failure"]["cause"] == "gpu_not_usable"


def test_the_check_sees_what_setup_installed(run, container):
    setup = script(f"Path('torch.py').write_text({GOOD_TORCH['torch']!r})")

    outcome = run(CPU_WHEEL, setup=setup, code=container.ship())

    assert "gpubatch: torch can use the GPU" in outcome.log


def test_a_workload_can_switch_the_check_off(run):
    assert run(CPU_WHEEL, check_gpu=False).report["result"] == "ran"


def test_a_skipped_check_says_why(run, container):
    container.env["GPUBATCH_SKIP_GPU_CHECK"] = "this machine has no GPU"

    outcome = run(CPU_WHEEL, smi=None)

    assert outcome.log == "gpubatch: skipped the GPU check: this machine has no GPU\n"
    assert (outcome.report["result"], outcome.report["gpu"]) == ("ran", None)


def test_a_broken_driver_is_quoted(run):
    report = run({}, smi="echo 'Failed to initialize NVML: Unknown Error'; exit 255").report

    assert report["warnings"] == ["nvidia-smi found no GPU: Failed to initialize NVML: Unknown Error"]


def test_a_framework_that_hangs_is_not_waited_for(container, report):
    container.install("torch.py", "import time; time.sleep(600)")
    environment = {"PATH": str(container.bin), "PYTHONPATH": str(container.bin)}

    check_gpu("python3", environment, None, report, seconds=0.5)

    assert "torch can use the GPU was not checked: it took too long" in report.warnings[-1]


def test_the_report_has_the_use_of_all_the_jobs_gpus(run):
    rows = ["A10G, 580.1, 23028, 90, 9000", "A10G, 580.1, 23028, 50, 100", "A10G, 580.1, 23028, [N/A], [N/A]"]
    smi = "".join(f"echo '{row}'; " for row in rows) + ": > $TMPDIR/sampled"

    gpu = run({}, command=script("wait_for('sampled')"), smi=smi, check_gpu=False).report["gpu"]

    expected = {"name": "A10G", "count": 3, "driver": "580.1", "memory_total_mib": 23028}
    assert gpu.items() >= {**expected, "utilization_mean": 70, "memory_peak_mib": 9000}.items()
    assert gpu["series"][0][1:] == [70, 9000]


@pytest.mark.parametrize("count", [2, 60, 61, 17_280])
def test_a_job_of_any_length_has_at_most_sixty_points_and_keeps_its_peak(count):
    usage = GpuUsage()
    for n in range(count):
        usage.add([Gpu("T4", "580.1", 15360, 100 * (n % 2), 9000 if n == 1 else 10)])

    gpu = usage.summary()

    assert min(count, 30) <= len(gpu["series"]) <= 60
    assert max(memory for _, _, memory in gpu["series"]) == gpu["memory_peak_mib"] == 9000
    assert (gpu["samples"], gpu["utilization_max"]) == (count, 100)
    assert gpu["utilization_mean"] == pytest.approx(50, abs=1)
