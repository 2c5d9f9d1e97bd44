import json
import re

import pytest
from playwright.sync_api import expect

from tests.ui.scene import ON_DEMAND
from tests.ui.seen import PHONE, box, card, click_at, field, fits_window, in_view

PARAMS = {
    "epochs": {"type": "integer", "minimum": 1, "maximum": 50, "description": "Passes over the data."},
    "share": {"default": 1.0},
    "optimizer": {"enum": ["adam", "sgd"], "default": "adam"},
    "layers": {"type": "array", "default": [64, 1.0]},
    "prompt": {"default": "007"},
}
SENDING = "**/api/page/jobs"


def apply_train(scene, **fields):
    with scene as world:
        world.apply("train", **{**ON_DEMAND, "params": PARAMS, **fields})


@pytest.fixture
def form(scene, page):
    apply_train(scene)
    scene.open(page, "/submit")
    return page


def test_values_keep_their_spelling_in_the_job_after_back_and_in_edit_as_new(scene, form):
    expect(card(form, "Price")).to_contain_text("The price appears once these are right: epochs.")
    assert box(card(form, "Price"))["x"] > box(card(form, "Params"))["right"]
    typed = {"epochs": "5", "layers": "[9223372036854775807, 2.0]", "GPU": "L4:1", "Timeout": "3h"}
    typed |= {"Group": "one", "Labels": "team=a=b\nwhy=test"}
    for label, text in typed.items():
        field(form, label).fill(text)
    one_line = box(field(form, "prompt"))["height"]
    field(form, "prompt").select_text()
    form.keyboard.insert_text("two\nlines ")  # as a paste does
    assert box(field(form, "prompt"))["height"] > one_line + 15

    job = scene.send(form, "Submit at $0.805 an hour")

    expected = {
        "epochs": 5,
        "share": 1.0,
        "optimizer": "adam",
        "layers": [2**63 - 1, 2.0],
        "prompt": "two\nlines ",
    }
    assert json.dumps(job["params"], sort_keys=True) == json.dumps(expected, sort_keys=True)
    assert (job["placement"]["gpu"], job["labels"]) == ("L4", {"team": "a=b", "why": "test"})

    def shows_it_all():
        for label, text in (typed | {"share": "1.0", "prompt": "two\nlines "}).items():
            expect(field(form, label)).to_have_value(text)

    form.go_back()
    shows_it_all()
    form.reload()
    shows_it_all()
    assert scene.send(form)["id"] != job["id"]
    form.get_by_role("link", name="New job").click()
    expect(field(form, "epochs")).to_have_value("")


def test_each_error_stands_beside_its_field_and_a_refusal_gives_its_fix(form):
    epochs, layers = field(form, "epochs"), field(form, "layers")
    epochs.fill("51")
    epochs.press("Enter")
    expect(epochs).to_have_accessible_description(re.compile("epochs must be at most 50"))
    epochs.fill("5")
    layers.fill("[1,")
    form.get_by_role("button", name="Check the price").click()
    expect(layers).to_have_accessible_description(re.compile("layers must be a JSON array"))
    expect(layers).to_be_focused()

    layers.fill("1")
    field(form, "Memory").fill("900GB")
    expect(form.get_by_role("alert")).to_contain_text("job_does_not_fit")
    expect(form.get_by_role("button", name="Submit")).to_have_count(0)


def test_sending_again_after_a_lost_reply_makes_one_job(scene, form):
    def lose_the_reply(route):
        assert route.fetch().ok
        route.abort()

    field(form, "epochs").fill("5")
    form.route(SENDING, lose_the_reply, times=1)
    form.get_by_role("button", name="Submit").click()
    expect(form.get_by_role("alert")).to_contain_text("The job may exist. The command that serves")
    unconfirmed = {"detail": "The job may exist: no answer.", "maybe_submitted": True}
    form.route(SENDING, lambda route: route.fulfill(status=502, json=unconfirmed), times=1)
    form.get_by_role("button", name="Submit").click()
    expect(form.get_by_role("alert")).to_contain_text("no answer.Send it again from here")
    form.reload()

    job = scene.send(form)
    assert [one["id"] for one in scene.call("GET", "jobs")["jobs"]] == [job["id"]]


def test_a_workload_that_changes_is_loaded_again_and_keeps_what_was_typed(scene, form):
    field(form, "epochs").fill("7")
    expect(form.get_by_role("button", name="Submit")).to_be_visible()
    apply_train(scene, vcpus=8, params=PARAMS | {"share": {"default": 0.5}, "corpus": {"type": "string"}})

    form.get_by_role("button", name="Submit").click()
    expect(field(form, "corpus")).to_have_accessible_description(re.compile("corpus is required"))
    in_view(form.get_by_text("train changed, and is now at revision 2"))
    field(form, "corpus").fill("poems")
    expect(card(form, "Price")).to_contain_text("g4dn.2xlarge")

    params = scene.send(form)["params"]
    assert (params["epochs"], params["share"], params["corpus"]) == (7, 0.5, "poems")


def test_a_job_that_the_budget_can_never_admit_is_not_sent_before_its_warning_is_seen(scene, page):
    with scene as world:
        world.redeploy(monthly_budget_usd=100)
    apply_train(scene, timeout="7d", params={"note": {"default": ""}})
    page.set_viewport_size(PHONE)
    scene.open(page, "/submit")
    warning, button = page.get_by_text("would never start"), page.get_by_role("button", name="Submit at")
    expect(button).to_be_visible()
    expect(warning).not_to_be_in_viewport()

    field(page, "note").press("Enter")

    in_view(warning)
    in_view(button)
    fits_window(page)
    assert scene.call("GET", "jobs")["jobs"] == []


def test_a_chosen_folder_is_uploaded_as_a_named_input_and_an_upload_can_be_cancelled(site, page, tmp_path):
    (folder := tmp_path / "poems").mkdir()
    for name in ("é 1.txt", ".env"):
        (folder / name).write_text("verse")
    site.apply(
        "reads",
        'cat "$GPUBATCH_INPUTS_CORPUS"/*',
        gpu=0,
        inputs={"corpus": "s3://" + site.client.bucket + "/none/"},
    )
    page.goto(site.link("/submit?workload=reads"))

    def choose(label, kind, path):
        with page.expect_file_chooser() as opened:
            click_at(page.get_by_role("group", name=f"Upload for {label}").get_by_role("button", name=kind))
        opened.value.set_files(path)

    page.route("**/api/page/uploads/*", lambda route: None, times=1)  # it never gets to S3
    choose("Input", "file", folder / "é 1.txt")
    progress = page.get_by_role("progressbar")
    expect(progress).to_contain_text("Uploading é 1.txt")
    in_view(progress)
    expect(page.get_by_role("button", name="Uploading…")).to_be_disabled()
    click_at(page.get_by_role("button", name="Cancel"))
    expect(progress).to_have_count(0)

    choose("corpus", "folder", folder)
    expect(page.get_by_text("Uploaded poems")).to_contain_text("1 file, 5 B. Left out 1 private file")
    page.get_by_role("button", name="Submit").click()

    page.wait_for_url(re.compile(r"/jobs/\w{16}$"))
    job = site.ended(page.url.rpartition("/")[2])
    assert (job["status"], job["input_uri"]) == ("SUCCEEDED", None)
    assert job["inputs"] == {"corpus": site.client.stage(folder, dry_run=True)}
