import pytest

from gpubatch.domain.base.errors import Refused
from gpubatch.domain.hardware.catalogue import GPU_MODELS
from gpubatch.domain.job.gpu_use import gpu_use_warnings
from gpubatch.domain.job.report import GpuUse
from gpubatch.domain.placement.placement import Placement, QuotaTooLow, place
from gpubatch.domain.placement.shortages import Shortage
from tests.placement.accounts import (
    G_ON_DEMAND,
    G_SPOT,
    A,
    B,
    C,
    account,
    need,
    offered,
    quotas,
    spot_prices,
)


def where(placement):
    return placement.instance_type, placement.market


def refusal(job, facts):
    with pytest.raises(Refused) as refused:
        place(job, facts)
    return refused.value.diagnosis


def test_one_t4_lands_on_the_smallest_g4dn_at_its_list_price():
    placement = place(need("T4:1", "on-demand"), account()).placement

    assert (placement.instance_type, placement.hourly_usd, placement.pool) == ("g4dn.xlarge", 0.526, "t4")


def test_24_gb_lands_on_an_l4_although_the_card_reports_less():
    assert place(need("24GB"), account()).placement.instance_type == "g6.xlarge"


def test_a_job_that_wants_all_of_a_hosts_memory_gets_the_next_size_and_is_told_why():
    choice = place(need("T4", memory_mib=16384), account())

    assert (choice.placement.instance_type, choice.placement.memory_mib) == ("g4dn.2xlarge", 16384)
    [smaller] = [one for one in choice.passed_over if one.instance_type == "g4dn.xlarge"]
    assert "14,745 MiB" in smaller.reason


def test_eight_a100s_under_a_quota_of_32_are_refused_naming_96():
    with pytest.raises(QuotaTooLow) as refused:
        place(need("A100:8"), account(quotas=quotas(32)))

    diagnosis = refused.value.diagnosis
    assert diagnosis.cause == "quota_too_low"
    assert "The smallest instance that fits, p4d.24xlarge, has 96." in diagnosis.evidence
    assert (
        "  aws service-quotas request-service-quota-increase --region us-east-1"
        " --service-code ec2 --quota-code L-417A185B --desired-value 96"
    ) in diagnosis.fix.splitlines()
    assert where(refused.value.choice.placement) == ("p4d.24xlarge", "spot")


def test_a_quota_of_exactly_one_host_is_enough():
    assert place(need("T4"), account(quotas=quotas(4))).placement.instance_type == "g4dn.xlarge"


def test_a_new_account_is_told_to_ask_for_the_quota_of_the_cheapest_gpu():
    fix = refusal(need(1), account(quotas=quotas(0))).fix

    assert [line.split()[-3:] for line in fix.splitlines()[1:3]] == [
        [G_ON_DEMAND.code, "--desired-value", "4"],
        [G_SPOT.code, "--desired-value", "4"],
    ]
    assert "Free plan" in fix and "  gpubatch doctor" in fix
    assert "Free plan" not in refusal(need("A100:8"), account(quotas=quotas(32))).fix


def test_spot_first_goes_to_spot_and_is_budgeted_at_its_fallback():
    choice = place(need("T4"), account())

    assert (where(choice.placement), choice.placement.hourly_usd) == (("g4dn.xlarge", "spot"), 0.2104)
    assert where(choice.fallback) == ("g4dn.xlarge", "on-demand")
    assert choice.highest_hourly_usd == 0.526


def test_a_spot_job_has_no_fallback_and_is_budgeted_at_the_spot_price():
    choice = place(need("T4", "spot"), account())

    assert (choice.fallback, choice.highest_hourly_usd) == (None, 0.2104)


def test_spot_first_with_no_spot_quota_goes_straight_to_on_demand():
    choice = place(need(1), account(quotas=quotas(only={G_SPOT: 0})))

    assert (where(choice.placement), choice.fallback) == (("g4dn.xlarge", "on-demand"), None)
    assert choice.passed_over[0].reason == "it has 4 vCPUs, and the Spot quota is 0"


def test_spot_first_with_no_on_demand_quota_warns_that_it_cannot_fall_back():
    choice = place(need("T4"), account(quotas=quotas(only={G_ON_DEMAND: 0})))

    assert (choice.placement.market, choice.fallback, choice.highest_hourly_usd) == ("spot", None, 0.526)
    assert "cannot fall back" in choice.warnings[0]


def test_a_spot_job_with_no_spot_quota_is_offered_on_demand():
    fix = refusal(need("T4", "spot"), account(quotas=quotas(only={G_SPOT: 0}))).fix

    assert G_SPOT.code in fix and G_ON_DEMAND.code not in fix
    assert "`gpu: T4:1, market: on-demand`" in fix


def test_spot_above_the_cap_is_skipped_if_the_job_may_and_waited_for_if_not():
    facts = account(spot_max_price_percent=30)

    assert place(need("T4"), facts).placement.market == "on-demand"
    waiting = place(need("T4", "spot"), facts)
    assert where(waiting.placement) == ("g4dn.xlarge", "spot")
    assert "SpotMaxPricePercent" in waiting.warnings[0]


def test_the_cap_is_not_judged_by_another_regions_list_price():
    facts = account(region="eu-west-1", on_demand_usd={}, spot_max_price_percent=30)

    assert place(need("T4"), facts).placement.market == "spot"


def test_the_spot_price_is_the_mean_of_the_stacks_own_zones():
    facts = account(spot_usd=spot_prices() | {"g4dn.xlarge": {A: 0.1, B: 0.2, C: 0.5}})

    assert place(need("T4"), facts).placement.hourly_usd == 0.15


def test_with_nothing_checked_a_job_still_goes_to_spot_priced_at_the_list():
    unknown = account(
        zones=None, offered=None, on_demand_usd={}, spot_usd={}, quotas={}, not_checked=["All."]
    )

    choice = place(need(1), unknown)

    assert (where(choice.placement), choice.placement.hourly_usd) == (("g4dn.xlarge", "spot"), 0.526)
    assert (choice.placement.price_source, choice.fallback.price_source) == ("on-demand-ceiling", "list")
    assert choice.not_checked == ["All."]


def test_a_model_that_the_stacks_zones_lack_loses_to_the_next():
    assert place(need("24GB"), account(offered=offered({"g6": [C]}))).placement.gpu == "A10G"


def test_a_model_sold_only_in_another_zone_is_refused_naming_that_zone():
    diagnosis = refusal(need("L4"), account(offered=offered({"g6": [C]})))

    assert diagnosis.cause == "type_not_in_zone"
    assert f"--parameter Zones={A},{B},{C}" in diagnosis.fix and "`gpu: A10G:1`" in diagnosis.fix


def test_a_model_that_is_off_is_refused_with_the_command_that_turns_it_on():
    diagnosis = refusal(need("24GB"), account(models=["T4"]))

    assert diagnosis.cause == "gpu_not_enabled"
    assert "  gpubatch deploy --parameter EnableL4=true" in diagnosis.fix.splitlines()


@pytest.mark.parametrize(
    ("job", "changes", "parameter"),
    [
        (need("24GB"), {"models": ["T4"]}, "EnableL4=true"),
        (need(1, memory_mib=600 * 1024), {"models": ["T4"]}, "EnableL4=true"),
        (need("T4", vcpus=8), {"max_vcpus": 4}, "MaxVcpus=8"),
        (need("L4"), {"offered": offered({"g6": [C]})}, f"Zones={A},{B},{C}"),
    ],
)
def test_a_fix_changes_the_stack_that_refused_and_makes_no_second_one(job, changes, parameter):
    fix = refusal(job, account(stack="trial", **changes)).fix

    assert f"  gpubatch deploy --parameter {parameter} --stack trial" in fix.splitlines()


@pytest.mark.parametrize("models", [["T4"], ["T4", "L4"]])
def test_the_command_that_compares_regions_names_some(models):
    fix = refusal(need("L4"), account(models=models, offered=offered({"g6": []}))).fix

    assert "  gpubatch gpus --regions us-east-1,us-west-2,eu-central-1" in fix.splitlines()


def test_nobody_is_told_to_turn_on_a_model_that_would_fail_their_deploy():
    facts = account(models=["T4"], offered=offered({"g6": []}))

    assert "EnableA10G" in refusal(need("24GB"), facts).fix
    assert "Enable" not in refusal(need("L4"), facts).fix


@pytest.mark.parametrize(
    ("job", "nearest"),
    [
        (need("T4:16"), "gpu: T4:4"),
        (need("200GB"), "gpu: H100:1"),
        (need("T4", memory_mib=1024**2), "gpu: T4:1, memory: 230GiB"),
        (need(0, vcpus=500), "gpu: 0, vcpus: 128"),
        (need("A100:9", "on-demand"), "gpu: A100:8, market: on-demand"),
    ],
)
def test_a_job_that_no_host_can_hold_is_shown_the_nearest_that_fits(job, nearest):
    for facts in (account(), account(quotas=quotas(0))):
        diagnosis = refusal(job, facts)

        assert diagnosis.cause == "job_does_not_fit"
        assert f"`{nearest}`" in diagnosis.fix


@pytest.mark.parametrize(
    ("job", "largest"),
    [
        (need("T4", memory_mib=512 * 1024), "g4dn.16xlarge: jobs can use"),
        (need("T4", vcpus=100), "g4dn.16xlarge: it has 64 of the 100 vCPUs"),
        (need("T4:2", memory_mib=512 * 1024), "g4dn.12xlarge: jobs can use"),
        (need("T4:16"), "g4dn.12xlarge: it has 4 of the 16 GPUs"),
        (need("200GB"), "p5.48xlarge: its GPU has only 80 GB"),
    ],
)
def test_the_largest_host_is_the_one_with_most_of_what_the_job_lacks(job, largest):
    assert largest in refusal(job, account()).evidence[0]


def test_a_pool_that_fills_its_quota_rules_out_each_model_under_that_quota():
    a100s = Shortage(place="p4d.24xlarge/on-demand", cause="quota_in_use", at=0, fills_quota=True)

    assert a100s.rules_out("p5.48xlarge/on-demand")  # On-Demand has one quota for all P hosts
    assert not a100s.but(place="p4d.24xlarge/spot").rules_out("p5.48xlarge/spot")
    assert not any(map(a100s.rules_out, ["g5.48xlarge/on-demand", "p5.48xlarge/later", "z9.large/on-demand"]))


def test_max_vcpus_bounds_the_job_and_not_its_host():
    facts = account(max_vcpus=32)

    placement = place(need("A100:8"), facts).placement

    assert (placement.instance_type, placement.vcpus) == ("p4d.24xlarge", 32)
    assert "MaxVcpus=33" in refusal(need("A100:8", vcpus=33), facts).fix


@pytest.mark.parametrize("model", GPU_MODELS, ids=lambda model: model.name)
def test_default_jobs_can_fill_every_gpu_of_any_host_in_their_pool(model):
    for count in (1, 2, 4, 8):
        placement = place(
            need(f"{model.name}:{count}"), account(optional_sizes=["g4dn.metal"], models=[model.name])
        ).placement
        for host in model.instance_types:
            assert host.gpus // count * placement.vcpus <= host.vcpus
            assert host.gpus // count * placement.memory_mib <= host.usable_memory_mib


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (need("T4"), ("g4dn.xlarge", 4, 14745)),
        (need("T4:2"), ("g4dn.12xlarge", 24, 88473)),
        (need("T4", vcpus=2), ("g4dn.xlarge", 2, 14745)),
        (need("T4", reserved_vcpus=1, reserved_memory_mib=4096), ("g4dn.xlarge", 3, 10649)),
        (need("T4", vcpus=4, reserved_vcpus=1), ("g4dn.2xlarge", 4, 29491)),
        (need(0), ("c6i.large", 2, 3584)),
        (need(0, vcpus=1), ("c6i.large", 1, 1792)),
        (need(0, memory_mib=12288), ("r6i.large", 2, 12288)),
    ],
)
def test_what_a_job_leaves_open_is_its_share_of_the_host_less_its_sidecars(job, expected):
    placement = place(job, account()).placement

    assert (placement.instance_type, placement.vcpus, placement.memory_mib) == expected


def test_a_bargain_on_a_larger_host_does_not_change_the_size_of_a_job():
    choice = place(need("T4"), account(spot_usd=spot_prices(only={"g4dn.4xlarge": 0.1})))

    assert choice.placement.instance_type == "g4dn.4xlarge"
    assert (choice.placement.vcpus, choice.placement.memory_mib) == (4, 14745)


def test_a_stored_placement_still_reads():
    stored = (
        '{"gpu": null, "count": 0, "instance_type": "c6i.large", "market": "on-demand", "vcpus": 2,'
        ' "memory_mib": 3584, "hourly_usd": 0.085, "on_demand_usd": 0.085, "price_source": "pricing-api"}'
    )

    assert Placement.model_validate_json(stored) == place(need(0, "on-demand"), account()).placement


@pytest.mark.parametrize(
    ("gpu", "seconds", "mean", "peak", "mib", "expected"),
    [
        ("T4", 600, 0, 0, 0, ["idle for the whole run"]),
        ("T4", 600, 4, 60, 3000, ["mostly idle"]),
        ("T4", 20, 0, 0, 0, []),
        ("T4", 600, 25, 90, 3000, []),
        ("L40S", 600, 25, 90, 3000, ["`gpu: T4` costs about 72% less"]),
        ("L40S:4", 600, 5, 90, 16000, ["mostly idle", "`gpu: L4:4`"]),
        ("L40S", 600, 25, 90, 30000, []),
        ("H100", 600, 95, 100, 3000, []),
        (0, 600, 0, 0, 0, []),
    ],
)
def test_a_gpu_that_was_paid_for_and_hardly_used_gets_a_warning(gpu, seconds, mean, peak, mib, expected):
    use = GpuUse(
        seconds=seconds,
        samples=seconds // 5,
        utilization_mean=mean,
        utilization_max=peak,
        memory_peak_mib=mib,
    )

    warnings = gpu_use_warnings(place(need(gpu), account()).placement, use)

    assert len(warnings) == len(expected)
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True))
    assert not gpu_use_warnings(place(need(gpu), account()).placement, use.but(samples=3))


def test_the_default_cpu_job_fits_what_the_smallest_host_has_been_seen_to_offer():
    assert place(need(0), account()).placement.memory_mib <= 3672


def test_one_h100_is_quoted_at_the_most_that_its_pool_could_launch():
    by_default = place(need("H100", "on-demand"), account())
    single = place(need("H100", "on-demand"), account(optional_sizes=["p5.4xlarge"]))

    assert (by_default.placement.instance_type, by_default.highest_hourly_usd) == ("p5.48xlarge", 55.04)
    assert "--parameter EnableSingleH100=true" in by_default.warnings[0]
    assert (single.placement.instance_type, single.highest_hourly_usd, single.warnings) == (
        "p5.4xlarge",
        6.88,
        [],
    )
    # If Batch does know the small size, it can still choose it.
    assert by_default.placement.vcpus == single.placement.vcpus


@pytest.mark.parametrize(
    ("gpu", "facts", "parameter"),
    [
        ("T4:8", account(), "EnableT4Metal=true"),
        ("H100", account(quotas=quotas(16)), "EnableSingleH100=true"),
        ("H100:8", account(optional_sizes=["p5.4xlarge"]), "EnableSingleH100=false"),
    ],
)
def test_a_job_that_only_the_switch_of_a_size_keeps_out_is_told_so(gpu, facts, parameter):
    assert f"  gpubatch deploy --parameter {parameter}" in refusal(need(gpu), facts).fix
