import urllib3
from playwright.sync_api import expect

from tests.support.fakes.batch import Attempt
from tests.ui.scene import ON_DEMAND
from tests.ui.seeds import TRACEBACK, apply_fit, start, sweep
from tests.ui.seen import PHONE, card, in_view
from tests.ui.site import MARKUP

SCORE = """
echo "scoring $GPUBATCH_PARAM_NOTE"
printf '10%%\\r\\033[32m100%%\\033[0m\\n'
echo '{"loss": 0.25}' >> "$GPUBATCH_METRICS_FILE"
cd "$GPUBATCH_OUTPUT_DIR"
printf '{"echo": "%s", "seed": 9223372036854775807, "score": 1.0}' "$GPUBATCH_PARAM_NOTE" > result.json
printf weights > '<b>model.txt'
"""


def test_a_real_job_shows_its_log_metrics_result_and_outputs_all_as_text(site, page):
    site.apply("score", SCORE, **ON_DEMAND, params={"note": {"default": MARKUP}, "rate": {"default": 1.0}})
    job = site.ended(site.client.submit("score").id)
    page.goto(site.link(f"/jobs/{job['id']}"))

    expect(page.locator(".log .line span").last).to_have_text("100%")
    expect(page.get_by_role("log")).to_contain_text(f"scoring {MARKUP}")
    expect(card(page, "Result").locator("dd")).to_have_text([MARKUP, "9223372036854775807", "1.0"])
    expect(card(page, "Params").locator("dd")).to_have_text([MARKUP, "1.0"])
    expect(card(page, "Metrics").locator(".caption")).to_have_text("loss0.25")
    expect(page.get_by_role("main")).to_contain_text("9 GiB")
    expect(card(page, "Where the time went").locator(".legend")).to_contain_text("Command ")
    expect(page.locator(".figures")).to_contain_text("$0.526 an hour")
    link = card(page, "Outputs").get_by_role("link", name="<b>model.txt").get_attribute("href")
    assert urllib3.request("GET", link).data == b"weights"
    expect(page.locator("main img")).to_have_count(0)


def test_the_timeline_has_waiting_starting_and_running_for_each_attempt(scene, page):
    def at(minute):
        return f"2030-01-01T10:{minute:02}:00Z"

    job = scene.call("GET", "jobs", sweep(scene, {1: 1})[1])
    [attempt] = job["attempts"]
    job |= {
        "created_at": at(0),
        "finished_at": at(50),
        "history": [{"at": at(minute), "status": "STARTING", "note": None} for minute in (4, 27)],
        "attempts": [
            attempt | {"started_at": at(5), "stopped_at": at(20), "interrupted": True},
            attempt | {"started_at": at(30), "stopped_at": at(50), "number": 2},
        ],
    }
    page.route(f"**/api/jobs/{job['id']}", lambda route: route.fulfill(json=job))
    scene.open(page, f"/jobs/{job['id']}")

    first, second = page.locator(".attempt").nth(0), page.locator(".attempt").nth(1)
    expect(first).to_contain_text("lost its host")
    expect(first.get_by_role("listitem")).to_have_text(["Waiting 4m", "Starting 1m", "Running 15m"])
    expect(second.get_by_role("listitem")).to_have_text(["Waiting 7m", "Starting 3m", "Running 20m"])


def test_a_running_jobs_log_grows_without_moving_the_reader_and_it_can_be_cancelled(scene, page):
    def print_up_to(last):
        with scene as world:
            [stream] = world.logs.streams.values()
            stream += [(int(world.clock.time * 1000), f"line {n}") for n in range(len(stream), last + 1)]
        page.clock.fast_forward(3000)
        expect(lines).to_have_count(last + 1)

    with scene as world:
        apply_fit(world)
        job = start(world, Attempt(work=600, log=("line 0",)))
    scene.open(page, f"/jobs/{job}")
    log, lines = page.get_by_role("log"), page.locator(".log .line span")
    expect(lines).to_have_count(1)

    print_up_to(60)
    log.scroll_into_view_if_needed()
    expect(lines.last).to_be_in_viewport()
    log.evaluate("log => log.scrollTo(0, 0)")
    print_up_to(70)
    assert log.evaluate("log => new Promise(done => requestAnimationFrame(() => done(log.scrollTop)))") == 0
    assert lines.all_text_contents() == [f"line {number}" for number in range(71)]

    page.get_by_role("button", name="Cancel", exact=True).click()
    page.get_by_role("button", name="Cancel the job").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Cancel")
    assert scene.call("GET", "jobs", job)["cancel_requested"]


def test_a_failed_jobs_traceback_comes_first_though_its_log_is_long(scene, page):
    with scene as world:
        apply_fit(world)
    job = scene.ran("fit", exit_code=1, log=(*(f"line {n}" for n in range(30_000)), *TRACEBACK))
    scene.open(page, f"/jobs/{job}")
    lines = page.locator(".log .line span")

    expect(lines.last).to_have_text(TRACEBACK[-1])
    for seen in (lines.nth(-4), lines.last, page.locator(".notice h2").first):
        in_view(seen)
    assert scene.calls["logs"] == 1
    page.set_viewport_size(PHONE)
    in_view(lines.last)

    page.get_by_role("button", name="Start", exact=True).click()
    expect(lines.first).to_have_text("line 0")
    in_view(lines.first)
    page.get_by_role("button", name="End", exact=True).click()
    expect(lines.last).to_have_text(TRACEBACK[-1])
    in_view(lines.last)


def test_a_held_jobs_evidence_follows_what_is_spent(scene, page):
    with scene as world:
        world.redeploy(monthly_budget_usd=2)
        apply_fit(world)
        start(world, Attempt(work=1200), timeout="2h")
        held = world.submit("fit", timeout="3h").id
    scene.open(page, f"/jobs/{held}")
    before = page.locator(".evidence").inner_text()

    with scene as world:
        world.submit("fit", timeout="10m")
        world.run(1300)
    page.clock.fast_forward(6000)
    now = scene.call("GET", "jobs", held)["diagnosis"]["evidence"]
    expect(page.locator(".evidence li")).to_have_text(now)
    assert page.locator(".evidence").inner_text() != before
