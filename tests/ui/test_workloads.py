import re

from playwright.sync_api import expect

from tests.ui.scene import ON_DEMAND
from tests.ui.seen import PHONE, box, card, click_at, fits_window, in_view

BATCH = {"upload": {"prefix": "audio/", "suffix": [".wav", ".mp3"], "batch": {"files": 4, "wait": "10m"}}}


def fill(scene):
    with scene as world:
        for timeout in ("1h", "2h"):
            fields = ON_DEMAND | {
                "timeout": timeout,
                "triggers": [BATCH, {"schedule": {"cron": "rate(2 hours)"}}],
            }
            world.apply("transcribe", description="Turns <b>speech</b> into text.", **fields)
        schedules = [
            {"cron": "30 2 * * *", "timezone": "Asia/Tokyo"},
            {"cron": "rate(2 hours)"},
            {"cron": "0 9 * * *", "enabled": False},
        ]
        world.apply("nightly", triggers=[{"schedule": one} for one in schedules])
        world.apply("thumbnails", gpu=0, triggers=[{"upload": {"prefix": "photos/"}}])
        world.apply("x" * 40)
        world.on_upload(world.put_object("audio/a.wav"))


def test_workloads_show_their_triggers_what_waits_and_their_revisions(scene, page):
    scene.open(page, "/")
    click_at(page.get_by_role("link", name="Workloads"))
    in_view(page.get_by_text("No workloads yet"))
    fill(scene)
    scene.open(page, "/workloads")

    nightly, transcribe = card(page, "nightly"), card(page, "transcribe")
    expect(nightly.locator(".triggers time")).to_have_text([re.compile("02:30 JST$")] * 3)
    expect(nightly).to_contain_text("Paused")
    expect(transcribe.locator(".triggers b")).to_have_text(["Batch", "Waiting", "Schedule"])
    expect(transcribe).to_contain_text("audio/*{.wav,.mp3}")
    expect(transcribe).to_contain_text(re.compile(r"1 file, 4 B.*Starts in (9|10)m.*, or at 4 files"))
    assert (
        round(box(transcribe.locator(".meter"))["width"] / box(transcribe.locator(".meter i"))["width"]) == 4
    )

    page.set_viewport_size(PHONE)
    fits_window(page)
    expect(page.get_by_role("link", name="New job")).to_be_in_viewport(ratio=1)
    click_at(transcribe.get_by_role("link", name="transcribe"))
    latest, first = (card(page, "Revisions").get_by_role("listitem").nth(at) for at in (0, 1))
    expect(latest).to_contain_text(re.compile("Revision 2Current.*timeout1h2h"))
    expect(first).to_contain_text("The first.")
    fits_window(page)
    click_at(page.get_by_role("link", name="Run it"))
    expect(page.get_by_role("combobox", name="Workload")).to_have_value("transcribe")
