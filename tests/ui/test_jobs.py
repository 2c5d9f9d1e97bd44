import re

from playwright.sync_api import expect

from tests.ui.scene import ON_DEMAND
from tests.ui.seeds import starved, sweep
from tests.ui.seen import box, in_view, job_rows, scrolled_to


def test_what_is_pages_back_is_still_found_and_a_reload_keeps_the_place(scene, page):
    [stuck] = starved(scene, "A10G", "no_spot_capacity")
    sweep(scene, {1: 1})
    with scene as world:
        for _ in range(51):
            world.submit("fit", params={"lr": 1})
        world.run(90)
    scene.open(page, "/")

    first = page.locator("main section").first
    expect(first).to_contain_text("1 job stuck")
    expect(first).to_contain_text("no_spot_capacity")
    expect(first.locator("tbody tr")).to_contain_text(stuck[:8])
    in_view(first.locator("td.time"))
    expect(job_rows(page)).to_have_count(50)
    expect(page.get_by_label("Group").get_by_role("option")).to_have_text(["All", "sweep", "Another…"])

    page.evaluate("scrollTo(0, 1500)")
    page.reload()
    scrolled_to(page, 1500)

    with scene as world:
        world.cancel(stuck)
        world.run(5)
    page.clock.set_fixed_time(world.clock.time - 5)  # so that the minute between two searches never passes
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator(".stuck")).to_have_count(0)

    page.get_by_role("link", name="Older").click()
    expect(job_rows(page).last).to_contain_text(stuck[:8])
    page.get_by_label("Group").select_option("Another…")
    page.get_by_role("textbox", name="Group").fill("sweep")
    page.keyboard.press("Enter")
    expect(job_rows(page)).to_have_count(1)


def test_filters_are_in_the_address_and_the_back_button_undoes_them(scene, page):
    sweep(scene, {1: 1, 2: 2, 3: 3})
    scene.open(page, "/?group=sweep")
    expect(job_rows(page)).to_have_count(3)

    page.get_by_label("Status").focus()
    page.get_by_label("Status").select_option("FAILED")
    expect(page.get_by_text("No job matches these filters")).to_be_visible()
    expect(page).to_have_url(f"{scene.server.origin}/?group=sweep&status=FAILED")
    expect(page.get_by_label("Status")).to_be_focused()

    page.go_back()
    expect(job_rows(page)).to_have_count(3)
    expect(page.get_by_label("Status")).to_have_value("")


def test_a_live_update_keeps_the_focus_the_selection_and_the_scroll(scene, page):
    oldest = sweep(scene, {1: 1, 2: 2, 3: 3})[1]
    page.set_viewport_size({"width": 1100, "height": 170})
    scene.open(page, "/")
    link = page.get_by_role("link", name=oldest[:8])
    link.focus()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")  # past the place where new rows arrive
    link.evaluate("link => getSelection().selectAllChildren(link)")
    place = link.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    new = scene.ran("fit", {"lr": 4})
    page.clock.fast_forward(21_000)
    expect(job_rows(page).first).to_contain_text(new[:8])

    expect(link).to_be_focused()
    assert page.evaluate("String(getSelection())") == f"fit {oldest[:8]}"
    assert abs(link.bounding_box()["y"] - place) < 2


def test_a_hidden_tab_makes_no_calls_and_catches_up_when_shown(scene, page):
    sweep(scene, {1: 1})
    scene.open(page, "/")
    expect(job_rows(page)).to_have_count(1)
    hide = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(hide, True)
    page.evaluate(
        "() => { const real = fetch; window.calls = 0; fetch = (...all) => (calls++, real(...all)); }"
    )

    page.clock.fast_forward("01:00:00")
    assert page.evaluate("calls") == 0
    page.evaluate(hide, False)
    assert page.evaluate("calls") == 1


def test_a_param_of_many_lines_leaves_its_row_as_high_as_the_others(scene, page):
    with scene as world:
        world.apply("write", **ON_DEMAND, params={"prompt": {"default": "a"}})
        world.submit("write")
        world.submit("write", params={"prompt": "a\nb\r\n" * 20})
    scene.open(page, "/")
    expect(job_rows(page).filter(has_text="prompt=a↵b↵a")).to_have_count(1)
    first, second = (box(row)["height"] for row in job_rows(page).all())
    assert abs(first - second) < 2


def test_the_start_of_an_id_leads_to_its_job(scene, page):
    job = sweep(scene, {1: 1})[1]
    scene.open(page, "/")
    page.get_by_label("Go to a job by its id").fill(job[:6])
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(r"fit\s*Succeeded"))
