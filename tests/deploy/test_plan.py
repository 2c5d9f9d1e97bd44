from datetime import UTC, datetime

import pytest

from gpubatch.aws.cloudformation import Stack
from gpubatch.aws.deploy_checks import RunningJob
from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.diagnosis.waiting.facts import Environment
from gpubatch_cli.deploy.parameters import declared, parse
from gpubatch_cli.deploy.plan import Offerings, make_plan
from gpubatch_cli.deploy.pools import Pool

DECLARED = declared()
TODAY = "2026-12-25"
NOW = datetime(2026, 12, 25, 12, tzinfo=UTC).timestamp()


def sold(**letters_by_type):
    """`g4dn_xlarge="ab"` means that g4dn.xlarge is sold in us-east-1a and us-east-1b."""
    zones = {
        name.replace("_", "."): [f"us-east-1{one}" for one in letters]
        for name, letters in letters_by_type.items()
    }
    return Offerings("us-east-1", zones)


USUAL = sold(g4dn_xlarge="abd", g4dn_metal="a", g6_xlarge="df", c6i_large="abcdf")


def stack_with(zones, **parameters):
    return Stack("id", "gpubatch", "CREATE_COMPLETE", "gpubatch", parameters, {"Zones": zones})


def plan(*pairs, stack=None, offerings=USUAL, pools=None):
    return make_plan(DECLARED, parse(pairs, DECLARED), stack, offerings, pools=pools, now=NOW)


def pool(*statuses, running=(), keep_warm_minutes=0, desired_vcpus=0):
    environment = Environment(*[None] * 18, frozenset(statuses), keep_warm_minutes)
    environment = environment._replace(image_types={}, desired_vcpus=desired_vcpus)
    return Pool("T4SpotEnvironment", "gpubatch_t4_spot", environment, list(running))


def test_a_new_stack_gets_the_models_that_are_sold_and_the_zones_that_sell_them():
    made = plan()

    assert [model.name for model in made.models] == ["T4", "L4"]
    assert made.changes == {
        "AmiDate": TODAY,
        "EnableL4": "true",
        "Zones": "us-east-1d,us-east-1a,us-east-1b,us-east-1f",
    }


def test_a_region_with_no_gpus_gets_a_stack_for_cpu_jobs():
    made = plan(offerings=sold(m6i_large="bc"))

    assert made.changes == {"AmiDate": TODAY, "EnableT4": "false", "Zones": "us-east-1b,us-east-1c"}
    assert any("only CPU jobs" in warning for warning in made.warnings)


def test_a_model_needs_none_of_its_optional_sizes():
    assert plan(offerings=sold(g4dn_xlarge="a", c6i_large="a")).parameters["EnableT4"] == "true"


def test_local_zones_count_for_nothing():
    local = Offerings("us-east-1", {**USUAL.zones_by_type, "p5.48xlarge": ["us-east-1-atl-2a"]})

    assert plan(offerings=local).parameters == plan().parameters


def test_there_are_never_more_zones_than_the_template_has_subnets():
    assert plan(offerings=sold(g6_xlarge="abcdefg")).parameters["Zones"].count(",") == 5


def test_subnets_made_by_plain_sam_stay_where_they_are():
    made = plan(stack=stack_with("us-east-1e,us-east-1a", Zones="", EnableT4="true", EnableL4="false"))

    assert made.parameters["Zones"] == "us-east-1e,us-east-1a,us-east-1b,us-east-1d"
    assert any("--parameter EnableL4=true" in warning for warning in made.warnings)


def test_chosen_zones_grow_only_on_request_or_for_a_model_that_none_of_them_sells():
    stack = stack_with(
        "us-east-1a", Zones="us-east-1a", EnableT4="true", EnableT4Metal="false", EnableL4="false"
    )

    assert plan(stack=stack).changes == {}
    assert plan("Zones=all", stack=stack).parameters["Zones"] == "us-east-1a,us-east-1b,us-east-1d"
    assert plan("EnableL4=true", stack=stack).parameters["Zones"] == "us-east-1a,us-east-1d,us-east-1f"


def test_zones_given_in_another_order_do_not_move_a_subnet():
    made = plan("Zones=us-east-1a,us-east-1b,us-east-1d", stack=stack_with("us-east-1d,us-east-1a"))

    assert made.parameters["Zones"] == "us-east-1d,us-east-1a,us-east-1b"


def test_an_update_keeps_earlier_values_and_drops_those_of_retired_parameters():
    stack = stack_with("us-east-1d", Zones="us-east-1d", MaxVcpus="32", DiskGiB="500", RetiredDefinition="1")

    values = plan("DiskGiB=300", stack=stack).parameters

    assert (values["MaxVcpus"], values["DiskGiB"]) == ("32", "300")
    assert values.keys() == DECLARED.keys()


def test_turning_a_model_off_comes_with_a_warning_about_its_jobs():
    made = plan("EnableT4=false", stack=stack_with("us-east-1a", EnableT4="true"))

    assert "Turning T4 off deletes its queues, and ends any job in them." in made.warnings


def test_an_existing_vpc_needs_no_zones():
    assert plan("VpcId=vpc-0123abcd", "SubnetIds=subnet-0123abcd").parameters["Zones"] == ""


def test_values_are_read_as_people_write_them():
    written = ["allowconnect=True", "DataBuckets=one, two,one", " MonthlyBudgetUsd = 99.50", "AlertEmail="]

    assert parse(written, DECLARED) == {
        "AllowConnect": "true",
        "DataBuckets": "one,two",
        "MonthlyBudgetUsd": "99.50",
        "AlertEmail": "",
    }


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("MaxVcpu=8", "Did you mean MaxVcpus?"),
        ("Email=a@example.com", "Did you mean AlertEmail?"),
        ("Disk=500", "Did you mean DiskGiB?"),
        ("Slack=hook", "Did you mean SlackWebhookSecret?"),
        ("MaxVcpus", "must be Name=Value"),
        ("MaxVcpus=1.5", "MaxVcpus: must be a whole number from 1 up"),
        ("SpotMaxPricePercent=101", "from 1 to 100"),
        ("MonthlyBudgetUsd=nan", "must be a number from 0 up"),
        ("KeepWarmMinutes=10", "must be 0, or from 20 to 10080"),
        ("LogRetentionDays=10", "must be one of 1, 3, 5"),
        ("DataBuckets=s3://mine", "bucket names"),
        ("VpcId=vpc-0123abcd", "VpcId: needs SubnetIds too"),
        ("DomainName=jobs.example.com", "DomainName: needs HostedZoneId too"),
        ("EnableH100=true", "us-east-1 does not offer p5"),
        ("EnableSingleH100=true", "us-east-1 does not offer p5.4xlarge"),
        ("FunctionMemoryMb=256", "from 512 to 10240"),
        ("Zones=eu-west-1a", "must be in us-east-1"),
        ("Zones=us-east-1a", "must keep us-east-1a,us-east-1b"),
    ],
)
def test_a_value_that_aws_would_refuse_is_refused_first(pair, message):
    with pytest.raises(Invalid) as refusal:
        plan(pair, stack=stack_with("us-east-1a,us-east-1b"))

    assert message in str(refusal.value)


@pytest.mark.parametrize("name", ["SlackWebhookSecret=", ""])
def test_a_webhook_given_in_place_of_its_secret_is_not_repeated(name):
    with pytest.raises(Invalid) as refusal:
        plan(f"{name}https://hooks.example.com/services/very-secret?a=b")

    assert "very-secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("earlier", "pools", "date"),
    [
        ("2026-12-24", [pool("LATEST"), pool("UPDATE_AVAILABLE")], TODAY),
        ("2026-01-01", [pool("LATEST")], "2026-01-01"),
        ("2026-12-01", [pool("LATEST"), pool()], TODAY),
        ("2026-12-24", [pool()], "2026-12-24"),
        ("", [pool()], TODAY),
        (
            "2026-01-01",
            [pool("UPDATE_AVAILABLE"), pool(running=[RunningJob("3f9a", NOW + 60)])],
            "2026-01-01",
        ),
        ("2026-01-01", [pool("UPDATE_AVAILABLE", desired_vcpus=4)], "2026-01-01"),
        ("2026-01-01", None, "2026-01-01"),
    ],
    ids=[
        "behind",
        "current",
        "unknown and old",
        "unknown and new",
        "plain sam's",
        "a job runs",
        "a host starts",
        "not read",
    ],
)
def test_an_update_asks_for_current_amis_if_they_may_be_old_and_no_job_runs(earlier, pools, date):
    assert plan(stack=stack_with("us-east-1a", AmiDate=earlier), pools=pools).parameters["AmiDate"] == date


@pytest.mark.parametrize(
    ("earlier", "in_batch", "sent"), [("0", 0, "0"), ("30", 30, "off"), ("0", 30, "off"), ("off", 0, "off")]
)
def test_no_delay_is_sent_as_off_to_pools_that_have_had_one(earlier, in_batch, sent):
    stack = stack_with("us-east-1a", KeepWarmMinutes=earlier)

    made = plan("KeepWarmMinutes=0", stack=stack, pools=[pool(keep_warm_minutes=in_batch)])

    assert made.parameters["KeepWarmMinutes"] == sent


def test_the_optional_sizes_start_off_and_an_upgrade_says_what_that_means_for_one_h100():
    offerings = sold(g4dn_xlarge="a", g4dn_metal="a", p5_4xlarge="a", p5_48xlarge="a")
    new = plan(offerings=offerings).parameters
    upgrade = plan(stack=stack_with("us-east-1a", EnableH100="true"), offerings=offerings)

    assert (new["EnableH100"], new["EnableT4Metal"], new["EnableSingleH100"]) == ("true", "false", "false")
    assert any("--parameter EnableSingleH100=true" in warning for warning in upgrade.warnings)
