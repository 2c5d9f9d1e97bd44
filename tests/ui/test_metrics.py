from playwright.sync_api import expect

from gpubatch.runner.monitoring.series import Metrics
from tests.support.fakes.batch import Attempt
from tests.ui.seeds import a_bit_of_everything, apply_fit, report, start, sweep
from tests.ui.seen import box, card, fits_window, in_view, point_at

BADLY_DRAWN = """panels => panels.filter(panel => {
    const outer = panel.getBoundingClientRect();
    const isOutside = ({left, right, top, bottom}) =>
        left < outer.left - 1 || right > outer.right || top < outer.top || bottom > outer.bottom;
    const drawn = [...panel.querySelectorAll("path, .y-tick span")];
    return !panel.querySelector("path")
        || /NaN|Infinity/.test(panel.querySelector(".plot").innerHTML)
        || drawn.some(one => isOutside(one.getBoundingClientRect()));
}).map(panel => panel.textContent)"""


def test_a_running_job_shows_its_progress_and_curves_with_a_gap_between_attempts(scene, page):
    job = a_bit_of_everything(scene).running
    scene.open(page, f"/jobs/{job}")

    progress = card(page, "Progress")
    projected = scene.call("GET", "jobs", job)["progress"]["projected_usd"]
    expect(progress).to_have_text(f"25% 5,000 of 20,000 doneAbout 20m leftAbout ${projected:.2f} in all")
    assert (
        round(box(progress.locator(".meter i"))["width"] / box(progress.locator(".meter"))["width"], 2)
        == 0.25
    )
    expect(card(page, "Resource use").locator(".name")).to_have_text(["GPU", "GPU memory", "CPU", "Memory"])
    loss = page.get_by_role("group", name="loss")
    assert loss.locator("path.line").get_attribute("d").count("M") == 2
    point_at(loss.locator(".surface"))
    in_view(loss.locator(".tip"))

    with scene as world:
        report(world, job, {"loss": [(0, 2), (500, 0.125)]})
    page.clock.fast_forward(16_000)
    expect(card(page, "Metrics").locator(".caption b")).to_have_text(["0.125"])


def test_any_series_is_drawn_inside_its_chart(scene, page):
    series = {
        "one": [1.5],
        "flat": [0, 0, 0],
        "diverged": [2, 1, "NaN", 3, "Infinity"],
        "only NaN": ["NaN"],
        "wide": [5e-324, 1, 1.7e308],
        "signed": [-1.7e308, 0, 1.7e308],
        "tiny": [0, 5e-324],
        "constructor": [1.0000001, 1.0000002],
    }
    with scene as world:
        apply_fit(world)
        job = start(world, Attempt(work=600))
        report(world, job, {name: list(enumerate(values)) for name, values in series.items()})
    scene.open(page, f"/jobs/{job}")
    page.get_by_role("button", name="Show 4 more metrics").click()

    expect(page.locator(".panel .name")).to_have_text(list(series))
    faults = page.locator(".panel").evaluate_all(BADLY_DRAWN)
    assert faults == []
    fits_window(page)


def test_a_job_from_before_live_metrics_has_its_gpu_use_plotted(scene, page):
    job = scene.call("GET", "jobs", sweep(scene, {1: 1})[1])
    job["gpu_use"] = {"name": "Tesla T4", "count": 1, "samples": 2, "utilization_mean": 60}
    job["gpu_use"]["series"] = [[0, 40, 512], [20, 80, 2048]]
    page.route(f"**/api/jobs/{job['id']}", lambda route: route.fulfill(json=job))
    scene.open(page, f"/jobs/{job['id']}")

    captions = card(page, "Resource use").locator(".caption")
    expect(captions).to_have_text(["GPU80%peak 80% · mean 60%", "GPU memory2 GiBpeak 2 GiB"])
    assert page.locator(".panel").evaluate_all(BADLY_DRAWN) == []


def test_a_million_points_make_no_larger_an_answer_or_a_page_than_a_thousand(scene, page):
    def sizes(count):
        metrics = Metrics(warn=print)
        with scene as world:
            job = start(world, Attempt(work=600))
            began = world.record(job).started_at.timestamp()
            metrics.add({"loss": [1 + number % 7 for number in range(count)]}, began, began + 500)
            world.storage.place(world.stack.metrics(job), metrics.encode())
        scene.open(page, f"/jobs/{job}")
        expect(page.get_by_role("main")).to_contain_text(job)
        path = page.locator("path.line").get_attribute("d")
        answer = scene.call("GET", "jobs", job, "metrics")
        return len(answer["series"]["loss"]), path.count("L"), card(page, "Metrics").locator("*").count()

    with scene as world:
        apply_fit(world)
    thousand, million = sizes(1000), sizes(1_000_000)

    assert thousand[0] == 1000
    assert all(0 < large <= small for small, large in zip(thousand, million, strict=True))
