from playwright.sync_api import expect

from tests.ui.scene import ON_DEMAND
from tests.ui.seeds import sweep
from tests.ui.seen import box, card, fits_window, in_view, point_at


def test_spend_is_shown_by_day_and_workload_against_the_budget(scene, page):
    day = scene.call("GET", "jobs", sweep(scene, {1: 1})[1])["finished_at"][:10]
    scene.open(page, "/spend")

    expect(page.get_by_role("region", name="Budget")).to_contain_text("of $5,000.00 spent or set aside")
    point_at(page.get_by_role("group", name="Spend by day").get_by_role("img", name=day))
    in_view(page.locator(".tip"))
    expect(
        page.get_by_role("table", name="Spend by workload").get_by_role("link", name="fit")
    ).to_be_visible()

    scene.open(page, "/spend?month=2026-13")
    expect(page.get_by_role("heading")).to_have_text("2026-13 is not a month")
    scene.open(page, "/spend?month=2020-01")
    page.get_by_role("link", name="Earlier month").click()
    expect(page.locator(".month")).to_have_text("December 2019")


def test_a_long_name_leaves_the_money_in_sight(scene, page):
    with scene as world:
        world.apply("w" * 48, **ON_DEMAND)
        world.submit("w" * 48, owner="arn:aws:iam::123456789012:role/" + "R" * 64)
        world.run(60)
    scene.open(page, "/spend")

    for width in (390, 1024):
        page.set_viewport_size({"width": width, "height": 1600})
        for name in ("By workload", "By owner"):
            money = card(page, name).locator("td").last
            in_view(money)
            assert box(money)["right"] <= box(card(page, name))["right"]
        fits_window(page)


def test_each_gpu_has_its_prices_and_quotas(scene, page):
    scene.open(page, "/gpus")
    [t4] = [offer for offer in scene.call("GET", "gpus")["gpus"] if offer["model"] == "T4"]
    row = page.get_by_role("row").filter(has_text="g4dn.xlarge")
    for words in (
        f"${t4['spot_usd']:.3f}",
        "% off",
        "$0.526",
        f"of {t4['spot_quota']['vcpus']:,} vCPUs",
        "Ready",
    ):
        expect(row).to_contain_text(words)


def test_models_that_one_quota_blocks_share_one_fix(scene, page):
    listing = scene.call("GET", "gpus")
    listing["gpus"] = [offer for offer in listing["gpus"] if offer["enabled"]]
    for offer in listing["gpus"][:2]:
        offer |= {"can_start": False, "why": "The quota is 0.", "fix": "Ask for more:\n  aws service-quotas"}
    page.route("**/api/gpus", lambda route: route.fulfill(json=listing))
    scene.open(page, "/gpus")

    expect(page.get_by_text("Blocked")).to_have_count(2)
    expect(page.locator(".advice h3")).to_have_text(["T4, L4"])
    expect(page.locator(".advice pre")).to_have_text("aws service-quotas")
