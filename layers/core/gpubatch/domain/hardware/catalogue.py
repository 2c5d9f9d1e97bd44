"""The GPUs that a job can ask for and the hosts that carry them. A new model is one entry in `GPU_MODELS`."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gpubatch.domain.base.hints import letters_of
from gpubatch.domain.hardware.other_gpus import memory_of

LIST_PRICES_REGION = "us-east-1"
LIST_PRICES_DATE = "2026-12"
CPU_POOL = "cpu"

_Size = tuple[str, int, int, int, float]  # instance type, GPUs, vCPUs, GiB, list price


def usable_mib(sold_mib: int) -> int:
    """What jobs can count on. The kernel and ECS take a share for which AWS publishes no formula.

    Part of it is fixed, so it is more than a tenth of the smallest hosts.
    """
    return min(sold_mib * 9 // 10, sold_mib - 512)


class InstanceType(NamedTuple):
    name: str
    gpu: str | None  # the model's name
    gpus: int
    vcpus: int
    memory_mib: int  # as sold; see `usable_memory_mib`
    list_usd: float  # On-Demand, for an hour of Linux
    quota_class: str  # a key of `quotas.QUOTAS`

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def usable_memory_mib(self) -> int:
        return usable_mib(self.memory_mib)


class OptionalSize(NamedTuple):
    """A size that EC2 sells, but that Batch's guide doesn't list. A pool that names it may fail to deploy."""

    name: str
    switch: str  # the template parameter that turns it on
    # The pools then hold no other size. Batch takes a larger one when the cheapest is sold out.
    alone: bool = False


class GpuModel(NamedTuple):
    name: str
    memory_gb: int  # as sold
    memory_mib: int  # as EC2 reports it
    compute_capability: float
    quota_class: str
    sizes: tuple[_Size, ...]
    aliases: tuple[str, ...] = ()
    optional: OptionalSize | None = None
    # `gpubatch deploy` turns on the other models that the Region sells. These stay off until they are asked for.
    opt_in: bool = False

    @property
    def logical_id(self) -> str:
        """Its name in the template, where only letters and digits are allowed."""
        return self.name.replace("-", "")

    @property
    def instance_types(self) -> tuple[InstanceType, ...]:
        return tuple(
            InstanceType(name, self.name, gpus, vcpus, gib * 1024, usd, self.quota_class)
            for name, gpus, vcpus, gib, usd in self.sizes
        )

    @property
    def families(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(host.family for host in self.instance_types))

    def hosts(self, optional_sizes: Collection[str] = ()) -> tuple[InstanceType, ...]:
        """The instance types that jobs can count on, in a stack that has turned these sizes on."""
        size = self.optional
        if size and size.name not in optional_sizes:
            return tuple(host for host in self.instance_types if host.name != size.name)
        if size and size.alone:
            return tuple(host for host in self.instance_types if host.name == size.name)
        return self.instance_types

    def pool_types(self, optional_sizes: Collection[str] = ()) -> tuple[str, ...]:
        """A compute environment's `InstanceTypes`. To Batch, a family leaves out its bare-metal size."""
        size = self.optional
        if not size or size.name not in optional_sizes:
            return self.families
        return (size.name,) if size.alone else (*self.families, size.name)

    @property
    def switch(self) -> str:
        """The template parameter that turns this model's pools on."""
        return f"Enable{self.logical_id}"


GPU_MODELS: tuple[GpuModel, ...] = (
    GpuModel(
        "T4",
        memory_gb=16,
        memory_mib=16384,
        compute_capability=7.5,
        quota_class="G",
        sizes=(
            ("g4dn.xlarge", 1, 4, 16, 0.526),
            ("g4dn.2xlarge", 1, 8, 32, 0.752),
            ("g4dn.4xlarge", 1, 16, 64, 1.204),
            ("g4dn.8xlarge", 1, 32, 128, 2.176),
            ("g4dn.12xlarge", 4, 48, 192, 3.912),
            ("g4dn.16xlarge", 1, 64, 256, 4.352),
            ("g4dn.metal", 8, 96, 384, 7.824),
        ),
        optional=OptionalSize("g4dn.metal", "EnableT4Metal"),
    ),
    GpuModel(
        "L4",
        memory_gb=24,
        memory_mib=22888,
        compute_capability=8.9,
        quota_class="G",
        sizes=(
            ("g6.xlarge", 1, 4, 16, 0.8048),
            ("g6.2xlarge", 1, 8, 32, 0.9776),
            ("g6.4xlarge", 1, 16, 64, 1.3232),
            ("g6.8xlarge", 1, 32, 128, 2.0144),
            ("g6.12xlarge", 4, 48, 192, 4.6016),
            ("g6.16xlarge", 1, 64, 256, 3.3968),
            ("g6.24xlarge", 4, 96, 384, 6.6752),
            ("g6.48xlarge", 8, 192, 768, 13.3504),
        ),
    ),
    GpuModel(
        "A10G",
        memory_gb=24,
        memory_mib=22888,
        compute_capability=8.6,
        quota_class="G",
        sizes=(
            ("g5.xlarge", 1, 4, 16, 1.006),
            ("g5.2xlarge", 1, 8, 32, 1.212),
            ("g5.4xlarge", 1, 16, 64, 1.624),
            ("g5.8xlarge", 1, 32, 128, 2.448),
            ("g5.12xlarge", 4, 48, 192, 5.672),
            ("g5.16xlarge", 1, 64, 256, 4.096),
            ("g5.24xlarge", 4, 96, 384, 8.144),
            ("g5.48xlarge", 8, 192, 768, 16.288),
        ),
        aliases=("A10",),
    ),
    GpuModel(
        "L40S",
        memory_gb=48,
        memory_mib=45776,
        compute_capability=8.9,
        quota_class="G",
        sizes=(
            ("g6e.xlarge", 1, 4, 32, 1.861),
            ("g6e.2xlarge", 1, 8, 64, 2.24208),
            ("g6e.4xlarge", 1, 16, 128, 3.00424),
            ("g6e.8xlarge", 1, 32, 256, 4.52856),
            ("g6e.12xlarge", 4, 48, 384, 10.49264),
            ("g6e.16xlarge", 1, 64, 512, 7.577),
            ("g6e.24xlarge", 4, 96, 768, 15.06559),
            ("g6e.48xlarge", 8, 192, 1536, 30.13),
        ),
    ),
    GpuModel(
        "A100",
        memory_gb=40,
        memory_mib=40960,
        compute_capability=8.0,
        quota_class="P",
        sizes=(("p4d.24xlarge", 8, 96, 1152, 21.96),),
        aliases=("A100-SXM4-40GB",),
    ),
    GpuModel(
        "H100",
        memory_gb=80,
        memory_mib=81920,
        compute_capability=9.0,
        quota_class="P5",
        sizes=(("p5.4xlarge", 1, 16, 256, 6.88), ("p5.48xlarge", 8, 192, 2048, 55.04)),
        aliases=("H100 80GB HBM3",),
        optional=OptionalSize("p5.4xlarge", "EnableSingleH100", alone=True),
    ),
    # g7 is left out, since it needs a newer driver than the AMI's.
    GpuModel(
        "RTXPRO6000",
        memory_gb=96,
        memory_mib=98304,
        compute_capability=12.0,
        quota_class="G",
        sizes=(
            ("g7e.2xlarge", 1, 8, 64, 3.36312),
            ("g7e.4xlarge", 1, 16, 128, 3.99816),
            ("g7e.8xlarge", 1, 32, 256, 5.26824),
            ("g7e.12xlarge", 2, 48, 512, 8.28608),
            ("g7e.24xlarge", 4, 96, 1024, 16.57216),
            ("g7e.48xlarge", 8, 192, 2048, 33.14432),
        ),
        aliases=("RTX PRO Server 6000", "RTX PRO 6000 Blackwell", "RTX PRO 6000 Blackwell Server Edition"),
        opt_in=True,
    ),
    GpuModel(
        "A100-80GB",
        memory_gb=80,
        memory_mib=81920,
        compute_capability=8.0,
        quota_class="P",
        sizes=(("p4de.24xlarge", 8, 96, 1152, 27.45),),
        aliases=("A100-SXM4-80GB",),
        opt_in=True,
    ),
    # p5e has the same GPUs, but no On-Demand price: it is sold in Capacity Blocks.
    GpuModel(
        "H200",
        memory_gb=141,
        memory_mib=144384,
        compute_capability=9.0,
        quota_class="P5",
        sizes=(("p5en.48xlarge", 8, 192, 2048, 63.296),),
        opt_in=True,
    ),
    GpuModel(
        "B200",
        memory_gb=180,
        memory_mib=183359,
        compute_capability=10.0,
        quota_class="P",
        sizes=(("p6-b200.48xlarge", 8, 192, 2048, 113.93),),
        opt_in=True,
    ),
)

# Each CPU family has the same sizes, and is priced by the vCPU.
_CPU_FAMILIES = {"c6i": (2, 0.0425), "m6i": (4, 0.048), "r6i": (8, 0.063)}  # GiB and dollars for each vCPU
_CPU_SIZES = {"large": 2, "xlarge": 4, **{f"{n}xlarge": 4 * n for n in (2, 4, 8, 12, 16, 24, 32)}}

CPU_FAMILIES = tuple(_CPU_FAMILIES)
CPU_TYPES = tuple(
    InstanceType(f"{family}.{size}", None, 0, vcpus, vcpus * gib * 1024, round(vcpus * usd, 4), "Standard")
    for family, (gib, usd) in _CPU_FAMILIES.items()
    for size, vcpus in _CPU_SIZES.items()
)
MODELS = {model.name: model for model in GPU_MODELS}
INSTANCE_TYPES = {
    host.name: host
    for hosts in (*(model.instance_types for model in GPU_MODELS), CPU_TYPES)
    for host in hosts
}


def sizes_on(parameters: Mapping[str, str]) -> list[str]:
    """The optional sizes that a stack's parameters turn on."""
    sizes = (model.optional for model in GPU_MODELS if model.optional)
    return [size.name for size in sizes if parameters.get(size.switch) == "true"]


def larger_models(than_gb: int, ceiling_mib: int) -> list[str]:
    return [model.name for model in GPU_MODELS if than_gb < model.memory_gb <= ceiling_mib / 1024]


def _letters(text: str) -> str:
    return re.sub(r"nvidia|tesla|tensorcore|gpu", "", letters_of(text))


_SPELLINGS = {
    _letters(spelling): model.name
    for model in GPU_MODELS
    for spelling in (model.name, f"{model.name}-{model.memory_gb}GB", *model.aliases)
}


def canonical_model(text: str) -> str:
    """`t4`, `nvidia-t4` and `Tesla T4` all give `T4`."""
    letters = _letters(text[:64])
    if letters in _SPELLINGS:
        return _SPELLINGS[letters]
    choices = f"choose from {', '.join(MODELS)}"
    raise ValueError(f"{text[:64]!r} is not a GPU model that gpubatch offers; {_hint(letters)}{choices}")


def nearest_model(text: str) -> GpuModel | None:
    """For a real GPU that is not offered: the cheapest with as much memory, or else the one with the most."""
    offered = {_letters(model.name): model.memory_gb for model in GPU_MODELS}
    memory_gb = memory_of(_letters(text[:64]), offered)
    if memory_gb is None:
        return None
    enough = min(memory_gb, max(model.memory_gb for model in GPU_MODELS))
    return min((model for model in GPU_MODELS if model.memory_gb >= enough), key=_lowest_usd)


def _lowest_usd(model: GpuModel) -> float:
    return min(host.list_usd for host in model.instance_types)


def _hint(letters: str) -> str:
    if counted := re.fullmatch(r"(\d+)[x*](\w+)|(?P<model>\w+)[x*](?P<count>\d{1,2})", letters):
        count, name = counted[1] or counted["count"], counted[2] or counted["model"]
        if name in _SPELLINGS:
            return f"for {count} of them write {_SPELLINGS[name]}:{count}, or "
        if nearest_model(name):
            letters = name
    for model in GPU_MODELS:
        if letters.partition(".")[0] in map(_letters, model.families):
            return f"that is a kind of host, and its GPU is {model.name}; "
    if near := nearest_model(letters):
        return (
            f"the nearest by memory and price is {near.name} "
            f"({near.memory_gb} GB, from ${_lowest_usd(near):.2f} an hour). Otherwise "
        )
    # A name that is one character away may cost ten times as much, so spelling suggests nothing.
    return "write 1 for the cheapest, 0 for none, a memory size such as 24GB, or "
