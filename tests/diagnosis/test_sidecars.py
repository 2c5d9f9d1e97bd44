"""A job that the runner ended because a sidecar had failed."""

import pytest

from gpubatch.domain.base.causes import Diagnosis
from gpubatch.domain.diagnosis.failures.sidecars import explain_sidecar
from gpubatch.domain.job.batch_job import BatchContainer, BatchJob
from gpubatch.domain.workload.spec import GpuSpec, SidecarSpec
from tests.diagnosis.account import told
from tests.diagnosis.logs import JOB

ENDED = Diagnosis(cause="exit_code", code="sidecar_failed", summary="The sidecar model failed.")
SIDECAR = SidecarSpec(name="model", image="team/server:1", gpu=GpuSpec(count=1), memory=4096)
BATCH_JOB = BatchJob(id="1", name="job", queue="gpu", status="FAILED")


@pytest.mark.parametrize(
    ("exit_code", "reason", "log", "cause", "says"),
    [
        (None, "CannotPullImageManifestError: manifest unknown", [], "image_pull", "team/server:1"),
        (137, "OutOfMemoryError: Container killed due to memory usage", [], "out_of_memory", "`memory: 8GB`"),
        (1, None, ["torch.OutOfMemoryError: CUDA out of memory."], "gpu_out_of_memory", "under `sidecars`"),
        (1, None, ["out of shared memory"], "shared_memory", "Set `memory: 8GB` for it"),
        (1, None, ["GatedRepoError: 403"], "exit_code", "the workload's `secrets`"),
        (None, "CannotPullContainerError: denied", [], "image_pull", "needs the sidecar's `registry_secret`"),
        (1, None, ["KeyError: 'port'"], "exit_code", "KeyError: 'port'"),
    ],
)
def test_the_sidecars_own_fault_is_told_in_its_own_terms(exit_code, reason, log, cause, says):
    container = BatchContainer(name="model", exit_code=exit_code, reason=reason)
    main = JOB.but(gpus=0, image="ghcr.io/team/train:1", registry_login=True)

    found = explain_sidecar(ENDED, BATCH_JOB, container, SIDECAR, log, main)

    assert (found.cause, found.code) == (cause, "sidecar_failed")
    assert says in told(found)
