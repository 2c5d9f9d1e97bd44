from playwright.sync_api import expect

from tests.support.fakes.batch import Attempt
from tests.ui.seeds import apply_fit, report, start, starved, sweep
from tests.ui.seen import PHONE, box, card, click_at, in_view, point_at


def test_a_diverged_run_neither_ranks_first_nor_takes_the_plot_away(scene, page):
    ids = sweep(scene, {1.0: 3.2e21, 2: "failed", 3: 10, 4: 0.5, 5: 9, 6: None})
    scene.open(page, "/groups/sweep")
    rates = page.locator("tbody td:nth-child(3)")

    page.get_by_role("button", name="loss").click()
    expect(rates).to_have_text(["4", "5", "3", "1.0", "2", "6"])
    page.keyboard.press("Enter")
    page.reload()
    expect(rates).to_have_text(["1.0", "3", "5", "4", "2", "6"])
    expect(page.get_by_role("row").filter(has_text="Best")).to_contain_text(ids[4][:8])

    # The axis runs from 0 to 10, as if the diverged run were not there.
    plot = box(page.locator(".plot"))
    nine = box(page.get_by_role("link", name="loss 9, lr 5"))["centre"][1]
    assert abs(nine - (plot["y"] + plot["height"] / 10)) < 2
    expect(card(page, "Plot")).to_contain_text("drawn at its edge: 1 job")
    expect(card(page, "Plot")).to_contain_text("Not plotted: 2 jobs")


def test_the_best_dot_is_on_top_tells_its_values_and_opens_its_job(scene, page):
    ids = sweep(scene, {1: 0.5, 1.001: 0.501, 9: 8})
    scene.open(page, "/groups/sweep")
    best = page.get_by_role("link", name="loss 0.5, lr 1", exact=True)

    point_at(best)
    in_view(best.locator(".tip"))
    expect(best.locator(".tip span")).to_have_text([f"{ids[1][:8]}, the best", "loss 0.5", "lr 1"])
    click_at(best)
    expect(page).to_have_url(f"{scene.server.origin}/jobs/{ids[1]}")


def test_on_a_phone_a_result_is_in_sight_beside_its_param(scene, page):
    sweep(scene, {0.001: 0.12345, 0.003: 0.5})
    page.set_viewport_size(PHONE)
    scene.open(page, "/groups/sweep")

    assert box(page.get_by_role("cell", name="0.12345"))["right"] <= box(page.locator(".comparison"))["right"]


def test_jobs_are_ranked_by_their_last_metrics_and_only_six_curves_are_read(scene, page):
    with scene as world:
        apply_fit(world)
        ids = []
        for number, last in enumerate(["-Infinity", 7, 6, 5, 4, 3, 2, 1]):
            ids.append(start(world, Attempt(), params={"lr": number}, group="sweep"))
            report(world, ids[-1], {"loss": [(0, 8), (10, last)]})
        world.run(60)
    scene.open(page, "/groups/sweep?sort=result.loss")

    expect(page.locator("tbody td:nth-child(4)")).to_have_text([*"1234567", "-Infinity"])
    lines = card(page, "Curves").locator("path.line")
    expect(lines).to_have_count(6)
    assert box(lines.first)["height"] > 2 * box(lines.last)["height"] > 0
    assert scene.calls["metrics"] == 6

    page.get_by_label(f"Show the curve of {ids[7][:8]}").uncheck()
    page.get_by_label(f"Show the curve of {ids[0][:8]}").check()
    expect(card(page, "Curves").locator("path.not-finite")).to_have_count(1)
    assert scene.calls["metrics"] == 7


def test_a_job_that_crashed_early_is_not_the_best(scene, page):
    with scene as world:
        apply_fit(world)
        for last, exit_code in [(0.01, 1), (0.4, 0), (0.3, 0)]:
            job = start(world, Attempt(exit_code=exit_code), params={"lr": last}, group="sweep")
            report(world, job, {"loss": [(0, last)]})
        world.run(60)
    scene.open(page, "/groups/sweep?sort=result.loss")

    expect(page.locator("tbody td:nth-child(4)")).to_have_text(["0.3", "0.4", "0.01"])
    expect(page.get_by_role("row").filter(has_text="Best")).to_contain_text(job[:8])


def test_each_cause_has_its_own_heading(scene, page):
    starved(scene, "A10G", "no_spot_capacity", count=2, group="sweep")
    starved(scene, "L4", "quota_in_use", group="sweep")
    scene.open(page, "/groups/sweep")

    expect(card(page, "2 jobs stuck")).to_contain_text("no_spot_capacity")
    expect(card(page, "1 job stuck")).to_contain_text("quota_in_use")
