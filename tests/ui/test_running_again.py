"""The Retry dialog, and "Edit as new"."""

import re

import pytest
from playwright.sync_api import expect

from tests.ui.scene import ON_DEMAND
from tests.ui.seen import PHONE, field, in_view

PARAMS = {"share": {"type": "number"}, "grid": {"type": "object"}, "note": {"default": ""}}
GIVEN = {"share": 1.0, "grid": {"seed": 2**63 - 1, "rates": [1e-7, 2.0]}, "note": "two\r\nlines"}
ASKED = {"gpu": "L4,A10G", "timeout": "90m", "memory": "12GiB", "group": "one", "labels": {"team": "a"}}


@pytest.fixture
def failed(scene):
    with scene as world:
        world.apply("train", **ON_DEMAND, params=PARAMS)
    return scene.call("GET", "jobs", scene.ran("train", GIVEN, request=ASKED, exit_code=1))


def test_edit_as_new_sends_the_same_request(scene, page, failed):
    scene.open(page, f"/jobs/{failed['id']}")
    page.get_by_role("link", name="Edit as new").click()
    for label, text in {"share": "1.0", "GPU": "L4,A10G:1", "Labels": "team=a"}.items():
        expect(field(page, label)).to_have_value(text)
    expect(page.locator(".notice")).to_have_count(0)

    again = scene.send(page)

    assert again["timeout_seconds"] == 5400
    for name in ("params", "requested", "placement", "group", "labels"):
        assert repr(again[name]) == repr(failed[name])


def test_edit_as_new_says_so_if_it_would_run_another_command(scene, page, failed):
    """Each `gpubatch run` in one folder is a new revision of one workload."""
    with scene as world:
        world.apply("train", **ON_DEMAND, params=PARAMS, command=["python", "evaluate.py"])
    scene.open(page, f"/submit?from={failed['id']}")
    in_view(page.get_by_text("This one runs revision 2, whose command is python evaluate.py"))


def test_retry_shows_the_old_resources_and_the_new_price_before_it_starts_anything(scene, page, failed):
    with scene as world:
        world.apply("train", **ON_DEMAND, params=PARAMS, command=["fixed"])
    page.set_viewport_size(PHONE)
    scene.open(page, f"/jobs/{failed['id']}")
    page.get_by_role("button", name="Retry").click()
    dialog = page.get_by_role("dialog")
    gpu = field(dialog, "GPU")
    expect(gpu).to_have_attribute("placeholder", "L4,A10G:1")
    expect(dialog).to_contain_text(re.compile(r"This jobL4 on .*\$0\.805 an hourThe retryL4 on"))

    gpu.fill("no-such-gpu")
    gpu.press("Enter")
    expect(gpu).to_have_attribute("aria-invalid", "true")
    gpu.fill("T4")
    field(dialog, "Memory").fill("900GB")
    expect(dialog.locator(".fix p").first).to_have_css("display", "block")  # and not as its heading's line
    field(dialog, "Memory").fill("")
    field(dialog, "Code").select_option("The latest revision")
    in_view(dialog.get_by_text("$0.526 an hour"))
    in_view(dialog.get_by_role("button", name="Start the retry"))
    assert len(scene.call("GET", "jobs")["jobs"]) == 1

    dialog.get_by_role("button", name="Start the retry").click()
    page.wait_for_url(lambda url: failed["id"] not in url)
    retry = scene.call("GET", "jobs", page.url.rpartition("/")[2])
    assert (retry["retry_of"], retry["revision"], retry["placement"]["gpu"]) == (failed["id"], 2, "T4")


def test_a_stack_that_knows_no_dry_run_of_a_retry_is_not_asked_for_one(scene, page, failed):
    del failed["requested"]
    page.route(f"**/api/jobs/{failed['id']}", lambda route: route.fulfill(json=failed))
    scene.open(page, f"/jobs/{failed['id']}")
    page.get_by_role("button", name="Retry").click()
    field(page, "Timeout").fill("2h")
    page.clock.fast_forward(1000)
    page.get_by_role("button", name="Start the retry").click()
    page.wait_for_url(lambda url: failed["id"] not in url)
    assert scene.calls["retry"] == 1
