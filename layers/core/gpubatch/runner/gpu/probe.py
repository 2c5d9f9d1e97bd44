"""Asks one framework whether it can use the GPU. Run as `python -c SOURCE NAME`, by the command's Python.

It prints facts, and `check` judges them. A fact that it can't learn is left out.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
from typing import Any

MARK = "gpubatch-probe:"


def probe_torch(torch: Any, facts: dict[str, Any]) -> None:
    facts["cuda"] = torch.version.cuda
    facts["cpu_only"] = torch.version.cuda is None
    if not facts["cpu_only"]:
        # is_available() only warns of an old driver, and says yes to a GPU that the build has no code for.
        if not torch.cuda.is_available():
            torch.cuda.init()
            return
        facts["usable"] = True
        torch.ones(1, device="cuda").item()


def probe_tensorflow(tensorflow: Any, facts: dict[str, Any]) -> None:
    facts["cpu_only"] = not tensorflow.test.is_built_with_cuda()
    facts["usable"] = bool(tensorflow.config.list_physical_devices("GPU"))
    if not facts["usable"]:
        facts["cuda"] = tensorflow.sysconfig.get_build_info().get("cuda_version")


def probe_jax(jax: Any, facts: dict[str, Any]) -> None:
    if "cpu" in (os.environ.get("JAX_PLATFORMS"), os.environ.get("JAX_PLATFORM_NAME")):
        return  # The user chose the CPU.
    # CUDA support comes as a package such as jax_cuda12_plugin or, in older releases, inside jaxlib.
    plugins = [major for major in range(11, 20) if importlib.util.find_spec(f"jax_cuda{major}_plugin")]
    facts["cuda"] = min(plugins, default=None)
    facts["usable"] = jax.default_backend() == "gpu"
    if not facts["usable"]:
        facts["cpu_only"] = not (plugins or _is_installed("jaxlib.cuda._solver"))
        jax.devices("gpu")  # This raises an error that gives the reason.


def probe_cupy(cupy: Any, facts: dict[str, Any]) -> None:
    if not cupy.cuda.runtime.driverGetVersion():  # CUDA would call this an old driver too
        raise RuntimeError("the driver's library, libcuda, is not in the container")
    facts["usable"] = cupy.cuda.runtime.getDeviceCount() > 0


PROBES = {"torch": probe_torch, "tensorflow": probe_tensorflow, "jax": probe_jax, "cupy": probe_cupy}


def _is_installed(name: str) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except ImportError:
        return False
    return spec is not None and spec.origin is not None  # A mere folder of that name has no origin.


def probe(name: str) -> dict[str, Any]:
    facts: dict[str, Any] = {"installed": _is_installed(name)}
    if facts["installed"]:
        try:
            module = importlib.import_module(name)
            facts["version"] = str(module.__version__)
            PROBES[name](module, facts)
        except Exception as error:
            facts.update(usable=False, error=f"{type(error).__name__}: {error}")
    return facts


if __name__ == "__main__":
    print("\n" + MARK + json.dumps(probe(sys.argv[1])), flush=True)
    os._exit(0)  # Some frameworks take seconds to shut down.
