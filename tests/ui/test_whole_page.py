from playwright.sync_api import expect

from tests.ui.seeds import a_bit_of_everything, sweep
from tests.ui.seen import fits_window

BACKGROUND = "getComputedStyle(document.documentElement).backgroundColor"


def test_a_tab_needs_the_key_and_a_wrong_one_does_not_displace_it(scene, page):
    page.goto(f"{scene.server.origin}/gpus")
    expect(page.get_by_role("alert")).to_contain_text("This tab does not have the page's key.")

    page.goto(scene.link("/gpus"))
    expect(page.get_by_role("table", name="GPUs")).to_be_visible()
    assert page.url == f"{scene.server.origin}/gpus"
    assert page.context.cookies() == []

    page.goto(f"{scene.server.origin}/spend#key=wrong")
    expect(page.get_by_role("alert")).to_be_visible()
    other = page.context.new_page()
    other.goto(f"{scene.server.origin}/gpus")
    expect(other.get_by_role("table", name="GPUs")).to_be_visible()


def test_a_failed_call_is_one_sentence_above_the_last_data_until_it_works_again(scene, page):
    page.goto(scene.link("/gpus"))
    expect(page.get_by_role("table", name="GPUs")).to_be_visible()

    expired = {"detail": "Your AWS credentials have expired.", "fix": "Sign in again:\n  aws sso login"}
    page.route("**/api/gpus", lambda route: route.fulfill(status=502, json=expired), times=1)
    page.get_by_role("button", name="Refresh").click()
    expect(page.get_by_role("alert").get_by_role("heading")).to_have_text(expired["detail"])
    expect(page.get_by_role("alert").locator("pre")).to_have_text("aws sso login")
    expect(page.get_by_role("table", name="GPUs")).to_be_visible()

    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_slow_call_shows_that_the_screen_is_loading_though_motion_is_off(scene, page):
    page.route("**/api/gpus", lambda route: None)
    page.goto(scene.link("/gpus"))

    expect(page.get_by_role("status", name="Loading")).to_have_css("opacity", "0.7")


def test_the_theme_follows_the_system_until_it_is_switched(scene, page):
    page.goto(scene.link("/elsewhere"))
    light = page.evaluate(BACKGROUND)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(BACKGROUND) != light

    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    assert page.evaluate(BACKGROUND) == light


def test_a_keyboard_alone_gets_from_the_list_to_a_jobs_dialog_and_back(scene, page):
    def tab_to(control):
        expect(control).to_be_visible()
        for _ in range(16):
            page.keyboard.press("Tab")
            if control.evaluate("control => control === document.activeElement"):
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab does not reach {control}")

    newest = sweep(scene, {1: 1, 2: 2})[2]
    scene.open(page, "/?group=sweep")
    tab_to(page.get_by_role("button", name="Skip to the content"))
    tab_to(page.get_by_role("link", name=newest[:8]))
    tab_to(page.get_by_role("button", name="Retry"))
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Retry", exact=True)).to_be_focused()


def test_no_screen_is_wider_than_a_narrow_window(scene, page):
    jobs = a_bit_of_everything(scene)
    page.set_viewport_size({"width": 340, "height": 700})
    for path, last_to_load in [
        ("/", ".stuck"),
        (f"/jobs/{jobs.done}", ".panel"),
        (f"/jobs/{jobs.running}", ".panel"),
        (f"/jobs/{jobs.failed}", ".log"),
        ("/groups/lr-sweep", ".lines"),
        ("/submit?workload=fit", ".rate"),
        ("/spend", ".figures"),
        ("/gpus", ".quota"),
    ]:
        scene.open(page, path)
        page.wait_for_selector(last_to_load)
        fits_window(page)
