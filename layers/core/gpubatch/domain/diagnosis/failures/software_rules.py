"""What a log says when memory, storage, a package or a service fails."""

from gpubatch.domain.base.causes import RATE_LIMITED, Cause
from gpubatch.domain.base.wording import lines
from gpubatch.domain.diagnosis.failures.advice import FailureContext, Fault
from gpubatch.domain.diagnosis.failures.rules import LogRule, missing_dependency, version_conflict


def _hub_token(job: FailureContext) -> str:
    if "HF_TOKEN" in job.variables:
        return "The job has an HF_TOKEN. Check that it is valid, and that its account has been given access."
    return "Give the job a token of an account that has access, as HF_TOKEN {secrets}."


def _gated(job: FailureContext) -> str:
    return f"Accept the terms on the repository's page. {_hub_token(job)}"


def _not_on_hub(job: FailureContext) -> str:
    return f"Check the name, or the path if it is meant to be a folder. Is it private? {_hub_token(job)}"


def _hub_limit(job: FailureContext) -> str:
    token = "" if "HF_TOKEN" in job.variables else " An HF_TOKEN {secrets} raises the limit."
    fix = f"Run it again later.{token} If many jobs fetch the same files, keep a copy in S3."
    return lines(fix, job.next_step("retry"))


def _allow_call(job: FailureContext) -> str:
    ours = " For a bucket, add it to the stack's DataBuckets; for more, set `role`." if job.ours else ""
    return f"Allow that call to the job's role, and in the policy of the bucket or key.{ours}"


RULES = (
    LogRule(Cause.WRONG_ARCHITECTURE, (r"exec format error",)),
    # Memory and storage.
    LogRule(
        Cause.SHARED_MEMORY,
        (
            r"insufficient shared memory|out of shared memory|killed by signal: Bus error",
            r"unable to (?:write to file </torch_|allocate shared memory)",
            r"Error while creating shared memory segment",
            r"failed to extend /dev/shm/nccl",
        ),
        leads_to=r"NCCL|DataLoader worker|Bus error|SIGBUS",
    ),
    LogRule(Cause.DISK_FULL, (r"No space left on device|Disk quota exceeded|Not enough free disk space",)),
    LogRule(
        Cause.OUT_OF_MEMORY,
        (
            r"DefaultCPUAllocator: (?:can't allocate memory|not enough memory)",
            r"DataLoader worker \(pid \d{1,9}\) is killed by signal: Killed",
            r"^MemoryError\b|_ArrayMemoryError|std::bad_alloc|java\.lang\.OutOfMemoryError",
            r"\[Errno 12\] Cannot allocate memory",
        ),
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "The job tried to write to a file system that is mounted read-only.",
            "Write somewhere else, such as /tmp, or mount it for writing. Caches and lock files count too.",
            "storage_error",
        ),
        (r"Read-only file system",),
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "A file on a shared file system was replaced or deleted while the job had it open.",
            "Give each job its own folder there, for caches and lock files too.",
            "storage_error",
        ),
        (r"Stale file handle",),
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "PyTorch could not write a file, and does not say why.",
            "Most often the disk is full: keep fewer checkpoints, or give the hosts a larger one. On a shared "
            "file system the fault may pass.",
            "storage_error",
        ),
        (r"PytorchStreamWriter failed writing file",),
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "The job has too many files open.",
            "With a DataLoader, copy the tensors that you keep from it, or call "
            "torch.multiprocessing.set_sharing_strategy('file_system'). Or raise the limit with `ulimit -n`.",
            "too_many_open_files",
        ),
        (r"received 0 items of ancdata", r"Too many open files"),
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "A file of weights is cut short, or is not what its name says.",
            "Check the size of the file that the traceback loads, and fetch or save it again. It may be a "
            "Git LFS pointer, or an error page.",
            "corrupt_file",
        ),
        (r"PytorchStreamReader failed reading zip archive",),
    ),
    # Hubs and services. Hugging Face's libraries end most of these with "couldn't connect", so that comes last.
    LogRule(
        Fault(Cause.EXIT_CODE, "The model or data set is gated on Hugging Face.", _gated, "access_denied"),
        (r"GatedRepoError", r"access (?:a )?gated repo"),
    ),
    LogRule(
        Fault(Cause.EXIT_CODE, "Hugging Face's limit on requests was reached.", _hub_limit, RATE_LIMITED),
        (r"Too Many Requests(?= for url:? '?https://huggingface\.co)", r"HfHubHTTPError: 429"),
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "Hugging Face has no such repository, or does not show it to this job.",
            _not_on_hub,
            "model_not_found",
        ),
        (r"RepositoryNotFoundError", r"is not a local folder and is not a valid model identifier"),
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "The model is not in the job's cache, and downloads are turned off.",
            "Unset HF_HUB_OFFLINE, TRANSFORMERS_OFFLINE and local_files_only, or put the model in the image.",
            "model_not_found",
        ),
        (r"outgoing traffic has been disabled", r"OfflineModeIsEnabled"),
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "Weights & Biases has no API key.",
            "Give the job WANDB_API_KEY {secrets}, or set WANDB_MODE=offline {env}.",
            "access_denied",
        ),
        (r"api_key not configured",),
    ),
    LogRule(
        Fault(Cause.EXIT_CODE, "AWS refused a call that the job's code made.", _allow_call, "access_denied"),
        (r"An error occurred \(AccessDenied(?:Exception)?\) when calling the [A-Za-z2]{1,50} operation",),
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "S3 refused to show an object. It also does so for a missing one, to a role that may not list.",
            _allow_call,
            "access_denied",
        ),
        (r"An error occurred \(403\) when calling the HeadObject operation",),
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "The job could not reach a server. Nothing refused it access.",
            "Check the host name. The job's subnet needs a way to it: a public address, a NAT gateway or an "
            "endpoint. If it has one, the fault may pass.",
            "network_unreachable",
        ),
        (
            r"Temporary failure in name resolution",
            r"Name or service not known",
            r"(?:Connect timeout on|Could not connect to the) endpoint URL",
        ),
        leads_to=r"No matching distribution found",  # pip's last word, though it never saw the index
    ),
    LogRule(
        Fault(
            Cause.EXIT_CODE,
            "The job could not get a model from Hugging Face.",
            "The first exception says whether it was the network or a refusal. Private subnets need a NAT "
            "gateway to reach the Hub.",
            "model_not_found",
        ),
        (r"couldn't connect to 'https://huggingface\.co", r"trying to locate the file on the Hub"),
    ),
    # Packages.
    LogRule(
        missing_dependency(
            "The code compiles a kernel as it runs, and the image has no C compiler.",
            "Install one {install}: apt-get update && apt-get install -y build-essential. Or use a `devel` image.",
        ),
        (r"Failed to find C compiler",),
    ),
    LogRule(
        missing_dependency(
            "The code compiles an extension, and the image lacks Python's headers.",
            "Install them {install}: apt-get update && apt-get install -y python3-dev.",
        ),
        (r"Python\.h: No such file or directory",),
        leads_to=r"CalledProcessError|gcc|Failed building wheel",
    ),
    LogRule(
        missing_dependency(
            "A package compiles CUDA code, and can't find the compiler, nvcc.",
            "Use a `devel` image in place of a `runtime` one, with CUDA_HOME set. Or install a prebuilt wheel.",
        ),
        (r"CUDA_HOME (?:does not exist|environment variable is not set)", r"/nvcc(?:'$|: not found)"),
    ),
    LogRule(
        missing_dependency(
            "The image lacks libGL, which OpenCV's usual build needs.",
            "Use opencv-python-headless, or install it {install}: "
            "apt-get update && apt-get install -y libgl1 libglib2.0-0.",
        ),
        (r"libGL\.so\.1: cannot open shared object file",),
    ),
    LogRule(
        missing_dependency(
            "The image lacks a shared library.",
            "Install the package that holds it {install}, or add its folder to LD_LIBRARY_PATH.",
        ),
        (r"(?:\blib[\w+-]{1,40}\.so[.\d]{0,12}: )?cannot open shared object file",),
    ),
    LogRule(
        missing_dependency(
            "The image lacks a shared library.", "Install the package that holds it {install}."
        ),
        (r"Error loading shared library lib[\w+-]{1,40}\.so",),
        leads_to=r"Error relocating",  # musl goes on to list each symbol.
    ),
    LogRule(
        missing_dependency(
            "The image lacks ffmpeg.", "Install it {install}: apt-get update && apt-get install -y ffmpeg."
        ),
        (r"No such file or directory: 'ff(?:mpeg|probe)'",),
    ),
    LogRule(
        version_conflict(
            "A package was built for NumPy 1, and the image has NumPy 2.",
            "Upgrade that package, or install 'numpy<2' {install}.",
        ),
        (r"compiled using NumPy 1\.x cannot be run",),
        leads_to=r"numpy|_ARRAY_API",
    ),
    LogRule(
        version_conflict(
            "A program or package was built for a newer C or C++ library than the image has.",
            "Use an image of a newer distribution, or a build of that package for an older one.",
        ),
        (r"version `GLIBC(?:XX)?_[\d.]{1,12}' not found",),
    ),
    LogRule(
        version_conflict(
            "A compiled package was built for another version of a library than the image has.",
            "Install builds that match, in one command: torchvision and flash-attn, for example, each need "
            "one version of torch and CUDA. Check that nothing replaces the image's torch.",
        ),
        (r"undefined symbol", r"operator torchvision::nms does not exist"),
    ),
    LogRule(
        missing_dependency(
            "pip found no release of a package for the image's Python and platform.",
            "Check the package's name and version, and the image's version of Python. A version such as "
            "2.5.1+cu124 needs its own --index-url.",
        ),
        (r"No matching distribution found",),
    ),
    LogRule(
        missing_dependency(
            "A package's build imports a module that it does not declare. pip builds apart from what is installed.",
            "Install that module first, and then the package with --no-build-isolation. Or use a prebuilt wheel.",
        ),
        (r"Getting requirements to build wheel did not run successfully",),
        leads_to=r"No module named",
        only_then=True,
    ),
    LogRule(
        missing_dependency(
            "The code imports a module that Python can't find.",
            "Install its package {install}. If the module is your own, check the working directory and PYTHONPATH.",
        ),
        (r"No module named",),
    ),
)
