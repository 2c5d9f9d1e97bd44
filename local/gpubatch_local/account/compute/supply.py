"""What EC2 will give this account: which types in which zones, under what quotas, in which markets."""

from dataclasses import dataclass, field

from gpubatch_local.account.compute.instance_types import InstanceType

ZONE_IDS = {
    "us-east-1a": "use1-az6",
    "us-east-1b": "use1-az1",
    "us-east-1c": "use1-az2",
    "us-east-1d": "use1-az4",
    "us-east-1e": "use1-az3",
    "us-east-1f": "use1-az5",
}
_OLD_ZONE = "us-east-1e"  # as on AWS, use1-az3 has none of the current families
_AMPLE_VCPUS = 1920.0
_STANDARD = "Standard (A, C, D, H, I, M, R, T, Z)"


@dataclass(frozen=True)
class Quota:
    code: str
    name: str
    usage_class: str
    default: float


QUOTAS = (
    Quota("L-DB2E81BA", "Running On-Demand G and VT instances", "G/OnDemand", 0.0),
    Quota("L-3819A6DF", "All G and VT Spot Instance Requests", "G/Spot", 0.0),
    Quota("L-417A185B", "Running On-Demand P instances", "P/OnDemand", 0.0),
    Quota("L-7212CCBC", "All P Spot Instance Requests", "P/Spot", 0.0),
    Quota("L-1216C47A", f"Running On-Demand {_STANDARD} instances", "Standard/OnDemand", 5.0),
    Quota("L-34B43A08", f"All {_STANDARD} Spot Instance Requests", "Standard/Spot", 5.0),
)


@dataclass
class Supply:
    limits: dict[str, float] = field(default_factory=lambda: {q.usage_class: _AMPLE_VCPUS for q in QUOTAS})
    zones_without_gpus: set[str] = field(default_factory=set)
    spot_sold_out: bool = False
    on_demand_sold_out: bool = False
    families_sold_out: set[str] = field(default_factory=set)  # in both markets
    free_plan: bool = False
    reclaims_spot: bool = False
    gives_spot_notice: bool = False

    def is_sold_out(self, instance_type: InstanceType, *, spot: bool) -> bool:
        market = self.spot_sold_out if spot else self.on_demand_sold_out
        return market or instance_type.family in self.families_sold_out

    def zones(self, instance_type: InstanceType) -> list[str]:
        lacking = {_OLD_ZONE, *(self.zones_without_gpus if instance_type.gpus else ())}
        return [zone for zone in ZONE_IDS if zone not in lacking]
