from playwright.sync_api import expect

from tests.ui.scene import ON_DEMAND
from tests.ui.seen import job_rows
from tests.ui.site import MARKUP

AWKWARD = f"a,b&c=d+e {MARKUP}"


def test_labels_stay_text_and_narrow_the_list_and_spend_is_shown_by_person(scene, page):
    with scene as world:
        world.apply("train", **ON_DEMAND)
    for labels in {"team": "vision", "note": AWKWARD}, {"team": "vision"}, {"team": "speech"}:
        scene.call("POST", "jobs", body={"workload": "train", "labels": labels})
    with scene as world:
        world.run(120)
    scene.open(page, "/")
    rows = job_rows(page)
    expect(rows).to_have_count(3)

    rows.get_by_role("link", name="team=vision").first.click()
    expect(rows).to_have_count(2)
    page.get_by_label("Filter by a label").fill(f"note={AWKWARD}")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text(f"note={AWKWARD}")
    expect(rows).to_contain_text("by ana")
    page.get_by_role("link", name="Stop filtering by note").click()
    expect(rows).to_have_count(2)

    scene.open(page, "/spend")
    expect(page.get_by_role("table", name="Spend by person").locator("tbody tr")).to_contain_text("ana")
