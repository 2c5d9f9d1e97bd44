"""What a log says when the GPU, its driver or CUDA's libraries fail."""

from gpubatch.domain.base.causes import GPU_FAULT, HOST_FAULT, Cause
from gpubatch.domain.base.wording import lines
from gpubatch.domain.diagnosis.failures.advice import FailureContext, Fault, on_another_host
from gpubatch.domain.diagnosis.failures.rules import LogRule, missing_dependency, version_conflict
from gpubatch.domain.hardware.catalogue import GPU_MODELS

_SIZE = r"\d{1,15}(?:\.\d{1,3})? ?(?:[KMGT]i?B|bytes|B)"
_NO_DEVICE = (
    r"Found no NVIDIA driver on your system",
    r"No CUDA GPUs are available",
    r"no CUDA-capable device is detected",
    r"libcuda\.so(?:\.1)?: cannot open shared object file",
)
_CPU_BUILD = (
    r"Torch not compiled with CUDA enabled",
    r"Attempting to deserialize object on a CUDA device",
    r"a CUDA-enabled jaxlib is not installed",
    r"Cannot dlopen some GPU libraries",
)
# With no GPU, CUDA finds no driver, and says that it is too old.
_NO_DRIVER = (r"CUDA driver version is insufficient for CUDA runtime version", r"cudaErrorInsufficientDriver")
_TENSOR_TOO_LARGE = (
    rf"RESOURCE_EXHAUSTED: (?:Out of memory(?: while trying to allocate {_SIZE})?|Failed to allocate)",
    r"OOM when allocating tensor",
)
# How a job ends that was only warned, earlier, that it can't use its GPU.
_GPU_MISSED = (
    r"No CUDA GPUs|no CUDA-capable|cuda\.is_available|(?:CUDA|GPU)s? (?:is |are )?(?:not |un)available"
    r"|No supported gpu backend|no GPUs? (?:\w{1,9} )?(?:found|available|detected)|deserialize object on a CUDA"
)
_GENERATIONS = (
    (8.0, "`gpu: sm_80`, which has bfloat16 and FlashAttention, or `gpu: L4`, which has FP8 too"),
    (8.9, "`gpu: sm_89`, which has FP8"),
    (9.0, "`gpu: sm_90`"),
)


def _newer_gpu(job: FailureContext) -> str:
    if not job.ours:
        ask = "Submit it to a queue with newer GPUs: g6 instances have bfloat16, FlashAttention and FP8."
    else:
        has = next((model.compute_capability for model in GPU_MODELS if model.name == job.gpu), 0)
        ask = next(
            (f"Ask for {advice}." for least, advice in _GENERATIONS if has < least),
            "Ask for the compute capability that the log names, as in `gpu: sm_100`.",
        )
    return f"{ask} Or do without that feature, as with float16 in place of bfloat16."


def _ask_for_gpu(job: FailureContext) -> str:
    how = "set `gpu`, as in `gpu: T4`" if job.ours else "add GPU to its resourceRequirements, in a GPU queue"
    return f"Make the code use the CPU, with a CPU build. Or ask for a GPU: {how}."


def _fewer_workers(job: FailureContext) -> str:
    has = f" The job has {job.gpus}." if job.gpus else ""
    return (
        f"GPUs are numbered from 0.{has} Lower --nproc_per_node or the device's number, or ask for more GPUs."
    )


def _debug_nccl(job: FailureContext) -> str:
    if "NCCL_DEBUG" in job.variables:
        return lines("The first NCCL WARN line in the log has the reason.", job.next_step("logs"))
    return "Run it again with NCCL_DEBUG=WARN {env}, and NCCL will log the reason."


TOO_OLD = Fault(Cause.GPU_NOT_USABLE, "The GPU is too old for what the code uses.", _newer_gpu, "gpu_too_old")

CAUSES = (
    LogRule(
        Fault(Cause.GPU_NOT_USABLE, "The host's GPU has a hardware fault.", on_another_host, GPU_FAULT),
        (
            r"uncorrectable (?:ECC|NVLink) error",
            r"fallen off the bus",
            r"GPU is lost",
            r"Unable to determine the device handle for GPU",
            # Most other Xids, such as 13, 31 and 43, come from a bug in the program.
            r"Xid \(PCI:[\da-f:.]{1,16}\): (?:48|64|74|79|95|119|120)\b",
        ),
        leads_to=rf"CUDA (?:unknown )?error|NCCL error|{_GPU_MISSED}",
        gpu=True,
    ),
    LogRule(
        Fault(Cause.GPU_NOT_USABLE, "The host's NVIDIA driver is not working.", on_another_host, HOST_FAULT),
        (r"Failed to initialize NVML: Unknown Error", r"system not yet initialized"),
        leads_to=_GPU_MISSED,
        gpu=True,
    ),
    LogRule(
        Fault(
            Cause.GPU_NOT_USABLE,
            "The code needs a GPU, and its container asked for none.",
            _ask_for_gpu,
            "no_gpu_requested",
        ),
        (*_NO_DEVICE, *_CPU_BUILD[:2], *_NO_DRIVER, r"Your setup doesn't support bf16/gpu"),
        gpu=False,
    ),
    LogRule(
        TOO_OLD,
        (
            r"only supported on GPUs with compute capability of at least \d{1,2}\.\d",
            r"FlashAttention only supports Ampere GPUs or newer",
            r"Your setup doesn't support bf16/gpu",
            r"fp8e4nv (?:data type is )?not supported",
            r"Minimum capability: \d{2,3}\. Current capability: \d{2,3}",
        ),
        gpu=True,
    ),
    LogRule(
        Fault(
            Cause.GPU_NOT_USABLE,
            "A package in the image has no code for this model of GPU.",
            "Install a build of it that covers this GPU, or ask for another model. The GPU may be too new "
            "for the build, or too old. For an extension that you compile, set TORCH_CUDA_ARCH_LIST.",
            "gpu_not_in_build",
        ),
        (
            r"no kernel image is available for execution on the device",
            r"sm_\d{2,3} is not compatible with the current PyTorch installation",
        ),
        leads_to=r"CUDA error|CUDNN_STATUS",
        gpu=True,
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "A check failed in a GPU kernel, most often on an index that is out of range.",
            "Check labels against the number of classes, token ids against the vocabulary, and lengths "
            "against the model's limit. CUDA_LAUNCH_BLOCKING=1 {env} makes the traceback show the line.",
            "kernel_error",
        ),
        (r"device-side assert triggered", r"Assertion `srcIndex < srcSelectDimSize` failed"),
        leads_to=r"CUDA error|CU(?:BLAS|DNN)_STATUS",  # After it, cuBLAS claims to be out of memory.
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "A kernel needs more on-chip shared memory than this model of GPU has.",
            "Lower the kernel's block sizes or num_stages, or use a GPU with more, such as an A100 or H100. "
            "A larger /dev/shm will not help.",
            "kernel_error",
        ),
        (r"out of resource: shared memory",),
    ),
    # CUDA has one error for both memories, so a lack of pinned host memory comes first.
    LogRule(
        Cause.OUT_OF_MEMORY,
        (r"bytes on host: CUDA_ERROR_OUT_OF_MEMORY", r"could not allocate pinned host memory"),
    ),
    LogRule(Cause.OUT_OF_MEMORY, _TENSOR_TOO_LARGE, gpu=False),
    LogRule(
        Cause.GPU_OUT_OF_MEMORY,
        (
            rf"(?:CUDA|HIP) out of memory(?:\. Tried to allocate {_SIZE})?",
            *_TENSOR_TOO_LARGE,
            r"CUDA (?:error|failure \d{1,3}): out of memory",
            r"CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation",
            r"cupy\.cuda\.memory\.OutOfMemoryError|torch\.(?:cuda\.)?OutOfMemoryError(?!: CUDA out)",
            r"cudaMalloc failed: out of memory",
        ),
        gpu=True,
    ),
    LogRule(
        Fault(
            Cause.GPU_OUT_OF_MEMORY,
            "The model leaves too little GPU memory for vLLM's cache.",
            "Lower max_model_len, raise gpu_memory_utilization, or use a GPU with more memory.",
        ),
        (
            r"larger than the (?:maximum number of tokens that can be stored in|available) KV cache",
            r"No available memory for the cache blocks",
        ),
        gpu=True,
    ),
    LogRule(
        Cause.DRIVER_TOO_OLD,
        (
            r"The NVIDIA driver on your system is too old(?: \(found version \d{1,6}\))?",
            *_NO_DRIVER,
            r"forward compatibility was attempted on non supported HW",
            r"system has unsupported display driver / cuda driver combination",
            r"the provided PTX was compiled with an unsupported toolchain",
            r"CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
        ),
        leads_to=_GPU_MISSED,
        gpu=True,
    ),
    LogRule(Cause.GPU_NOT_USABLE, _CPU_BUILD, leads_to=_GPU_MISSED, gpu=True),
    LogRule(
        Fault(
            Cause.GPU_NOT_USABLE,
            "The job was given a GPU, but the program found no device or no driver.",
            "Check that neither the image nor the code sets CUDA_VISIBLE_DEVICES, and that "
            "NVIDIA_DRIVER_CAPABILITIES includes compute. If so, the host may be at fault: run it again.",
        ),
        _NO_DEVICE,
        gpu=True,
    ),
    LogRule(
        Fault(Cause.EXIT_CODE, "The code uses more GPUs than the job has.", _fewer_workers, "too_few_gpus"),
        (r"invalid device ordinal",),
        gpu=True,
    ),
    LogRule(
        version_conflict(
            "The cuDNN that was loaded is not the version that the framework was built for.",
            "Take the other cuDNN off LD_LIBRARY_PATH, or use an image with the version that the log names.",
        ),
        (r"cuDNN version (?:incompatibility|mismatch)", r"Loaded runtime CuDNN library"),
        leads_to=r"DNN",
    ),
    LogRule(
        missing_dependency(
            "The driver's video libraries are not in the container. They come from the host, not the image.",
            "NVIDIA_DRIVER_CAPABILITIES {env} must include video, as in compute,utility,video.",
        ),
        (r"Cannot load libnv(?:idia-encode|cuvid)\.so",),
        gpu=True,
    ),
    LogRule(
        missing_dependency(
            "The program could not open a display, or a context to render in. A job has no screen.",
            "Run it under xvfb-run, which renders on the CPU. To render on the GPU it must use EGL, the "
            "image needs libegl1, and NVIDIA_DRIVER_CAPABILITIES {env} must include graphics.",
        ),
        (r"Unable to open a display", r"eglInitialize(?:\(\))? failed"),
    ),
    LogRule(
        missing_dependency(
            "One of CUDA's libraries is not in the image, or not in the version that a package needs.",
            "The host brings only the driver. Use an nvidia/cuda `cudnn-runtime` image of that version, or "
            "pip install NVIDIA's wheel, such as nvidia-cudnn-cu12, and put its lib folder on LD_LIBRARY_PATH.",
        ),
        (
            r"lib(?:cu(?:dnn|blas|dart|fft|rand|solver|sparse|pti)|nccl|nvrtc|nvinfer)\w{0,20}\.so[.\d]{0,12}"
            r"(?:: cannot open shared object file| is not found)",
            r"Unable to load any of \{libcudnn",
        ),
    ),
)

# Errors that follow from many others, so they count only when no other rule matches.
SYMPTOMS = (
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "A GPU kernel used memory that is not its own. The error may be reported far from where it began.",
            "CUDA_LAUNCH_BLOCKING=1 {env} makes the traceback show the line. Check the indexes there, and "
            "that compiled extensions match the framework. If it fails on one host only, the GPU is faulty.",
            "kernel_error",
        ),
        (r"an illegal memory access was encountered",),
        gpu=True,
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "cuDNN or cuBLAS failed, with an error that has several causes.",
            "Try a smaller batch first, since a nearly full GPU is the most common. Then check that the "
            "framework, CUDA and the driver suit each other. If it fails on one host only, the GPU is faulty.",
            "cuda_library_error",
        ),
        (
            r"CU(?:BLAS|DNN)_STATUS_(?:ALLOC_FAILED|INTERNAL_ERROR|NOT_INITIALIZED|EXECUTION_FAILED)",
            r"DNN library initialization failed",
            r"dnn != nullptr",
            r"CUDA error: the resource allocation failed",
        ),
        gpu=True,
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "A worker was killed with SIGKILL. Lack of host memory is the usual reason, but ECS did not say so.",
            "Give the job more memory, or load less at once: each worker may load the whole model.",
            "worker_killed",
        ),
        (r"failed \(exitcode: -9\)",),
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "The workers waited for each other until NCCL timed out.",
            "One worker died, fell behind, or skipped a step that the others took. Look for the first error "
            "in the log. If one worker saves or evaluates alone, raise init_process_group's timeout.",
            "nccl_error",
        ),
        (r"Watchdog caught collective operation timeout", r"watchdog got stuck for \d{1,6} seconds"),
        leads_to=r"ChildFailedError|SIGABRT|NCCL",
    ),
    LogRule(
        Fault(Cause.EXIT_CODE, "NCCL, which connects the job's GPUs, failed.", _debug_nccl, "nccl_error"),
        (r"unhandled (?:system|cuda) error",),
    ),
)
