"""Finds the name that a user meant: by what other tools call the same thing, or by its spelling."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

# Lower than this, unrelated words match: `resources` and `retries` score 0.63.
_CLOSE = 0.75

# A field, and its names in Batch, SkyPilot, dstack, Compose, Kubernetes and Slurm, or in plain words.
# The first of these fields that the model has is the one suggested.
_OTHER_NAMES = {
    "name": "jobname jobdefinitionname id",
    "workload": "name jobdefinition",
    "description": "comment doc notes",
    "image": "imageid imageuri docker dockerimage container containerimage baseimage",
    "code": "workdir workingdir workingdirectory cwd src source sourcedir repo repos files context",
    "command": "run cmd commands script entrypoint args arguments exec main",
    "setup": "install init beforescript prerun requirements dependencies packages pip conda build",
    "gpu": "gpus accelerator accelerators gputype gpucount numgpus gres device instancetype instance",
    "models": "type name names kind",
    "count": "num number gpus",
    "vcpus": "cpu cpus cores numcpus cpuspertask",
    "memory": "mem ram vram memorymb memorygb",
    "shared_memory": "shm shmsize sharedmemorysize",
    "timeout": "time timelimit walltime maxduration maxruntime maxtime duration deadline",
    "market": "spot usespot spotpolicy preemptible ondemand",
    "retries": "retry attempts maxretries maxattempts retrystrategy backofflimit jobrecovery",
    "env": "envs environment envvars environmentvariables variables vars",
    "params": "parameters hyperparameters hparams config args arguments",
    "input": "inputs inputuri data dataset",
    "inputs": "input data dataset datasets filemounts",
    "mounts": "volumes mountpoints",
    "keep": "outputs artifacts",
    "output": "outputs outputdir outputpath outputuri artifacts results",
    "role": "iamrole rolearn jobrole jobrolearn taskrolearn",
    "registry_secret": "registryauth repositorycredentials imagepullsecrets",
    "sidecars": "services containers",
    "max_concurrent": "concurrency parallelism maxparallel",
    "max_hourly_usd": "maxprice",
    "max_cost_usd": "budget maxcost maxprice",
    "stop_if_idle": "autostop idleduration idletimeout utilizationpolicy",
    "metrics": "metricdefinitions",
    "notify": "notifications alerts",
    "depends_on": "after needs dependencies",
    "labels": "tags",
    "webhook": "callback callbackurl hook webhookurl",
    "on": "events",
    "after": "needs dependson",
    "upload": "s3",
    "schedule": "cron",
    "cron": "schedule expression rate every",
    "timezone": "tz zone",
    "prefix": "path folder key",
    "suffix": "extension extensions ext",
    "enum": "choices options values",
    "default": "value",
    "minimum": "min",
    "maximum": "max",
}

# Names that match no single field. Each row has the names, a field that the model must have, and the advice.
_ADVICE = (
    ("resources resourcerequirements compute", "vcpus", "write `gpu`, `vcpus` and `memory` in its place"),
    ("schedule cron on upload", "triggers", "it goes in `triggers`, as `- schedule: {cron: ...}` or `- upload: {}`"),
    ("after needs dependson", "triggers", "it goes in `triggers`, as `- after: {workload: prepare}`"),
    ("labels label tags", "triggers", "they belong to a job; give them with `submit --label NAME=VALUE`"),
    ("batch", "triggers", "it goes in a trigger, as `- upload: {prefix: inputs/, batch: {files: 500}}`"),
    ("batch prefix suffix", "upload", "indent it, so that it is inside `upload`"),
    ("numnodes nodes replicas", "vcpus", "a job has one host; for several GPUs write `gpu: A10G:4`"),
    ("disk disksize storage ephemeralstorage", "vcpus", "the stack sets the size of every host's disk"),
    ("region regions cloud infra zone backends", "vcpus", "jobs run in the stack's Region; remove it"),
    ("queue jobqueue partition", "vcpus", "`gpu` and `market` choose the queue; remove it"),
    ("ports port", "vcpus", "remove it, and reach a running job with `gpubatch connect ID PORT`"),
    ("python cuda", "image", "`image` decides that version"),
    ("input data dataset filemounts volumes mounts", "triggers", "give a job its data with `submit --input`"),
)  # fmt: skip


def by_meaning(name: str, known: Collection[str]) -> str:
    """The end of a sentence about an unknown field, or nothing if its meaning is unknown too."""
    letters = letters_of(name)
    for field, others in _OTHER_NAMES.items():
        if field in known and letters in others.split():
            return f"; did you mean {field}?"
    return next(
        (f"; {text}" for names, field, text in _ADVICE if field in known and letters in names.split()), ""
    )


def misspelt(name: str, known: Collection[str]) -> str | None:
    """The known name that this one misspells or abbreviates."""
    score, closest = max(((_likeness(name, one), one) for one in known), default=(0, None))
    return closest if score >= _CLOSE else None


def _likeness(name: str, other: str) -> float:
    if name.partition(".")[0] == other.partition(".")[0] and "." in name:
        name, other = name.partition(".")[2], other.partition(".")[2]  # all of `params.*` would be alike
    name, other = letters_of(name[:100]), letters_of(other[:100])
    abbreviates = len(name) >= 4 and other.startswith(name)
    return max(SequenceMatcher(None, name, other).ratio(), _CLOSE if abbreviates else 0)


def letters_of(name: str) -> str:
    """A name in lower case and without separators, so that its spellings compare equal."""
    return re.sub(r"[\s_-]", "", name.lower())
