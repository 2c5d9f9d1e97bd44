"""`keep`, `checkpoint_dir` and `resume_args`, for scripts that know nothing of the runner."""

import itertools
import json

import pytest
from pathspec import GitIgnoreSpec

from gpubatch.runner.base.units import MIB
from gpubatch.runner.saving.checkpoint_index import Entry
from gpubatch.runner.saving.patterns import Patterns
from gpubatch.runner.saving.resume_args import NothingToResume, fit
from tests.runner.container import CHECKPOINTS, JOB, OUTPUTS, eventually, saved_checkpoint, script, words
from tests.runner.strict_s3 import error

WRITE = "def write(name, text='x'): put(Path(name), text)\n"
LIST = "sorted(str(one) for one in Path('out').rglob('*'))"


def run(container, source, *shipped, **fields):
    return container.run_quick(WRITE + source, code=container.ship(("train.py", b""), *shipped), **fields)


def start(container, source, *shipped, **fields):
    container.start_quick(WRITE + source, code=container.ship(("train.py", b""), *shipped), **fields)


def as_retry(s3):
    """Makes what is in S3 the work of an earlier job, and gives the manifest's fields for its retry."""
    for bucket, key in list(s3.objects):
        if key.startswith((OUTPUTS, CHECKPOINTS)):
            data = s3.under(key)[""].replace(JOB.encode(), b"earlier")
            del s3.objects[bucket, key]
            s3.put(key.replace(JOB, "earlier"), data)
    return {"resume_from": ["s3://stack/checkpoints/earlier/"]}


def test_keep_takes_what_the_job_wrote_and_not_what_was_shipped(container, s3):
    outcome = run(
        container,
        "write('out/model.pt'); write('out/config', 'edited'); write('a/b/last.ckpt'); write('scratch')\n"
        "write('out/big.cache'); write('.venv/pyvenv.cfg'); write('.venv/lib/test.ckpt'); result(1)",
        ("out/config", b"shipped"),
        ("out/readme", b"shipped"),
        keep=["out/", "*.ckpt", "!*.cache"],
        setup=script(WRITE + "write('out/from-setup')"),
    )

    kept = {"out/model.pt", "out/config", "out/from-setup", "a/b/last.ckpt", "result.json"}
    assert (s3.under(OUTPUTS).keys(), outcome.report["warnings"]) == (kept, [])


def test_keep_true_leaves_out_caches_credentials_and_what_setup_wrote(container, s3):
    junk = ["__pycache__/a.pyc", ".cache/x", "env/pyvenv.cfg", "env/lib/x", "hub/models--gpt2/w", ".env"]

    outcome = run(
        container,
        f"[write(name) for name in {junk}]; write('model.pt'); write('result.json', '7')",
        keep=True,
        keep_bytes=MIB,
        setup=script(WRITE + "write('data/corpus')"),
    )

    assert s3.under(OUTPUTS).keys() == {"model.pt", "result.json"}
    assert (outcome.report["result"], outcome.report["warnings"]) == (7, [])


def test_keep_true_takes_the_newest_files_that_fit_and_names_the_rest(container, s3):
    source = "write('data', 'x' * 2**20); os.utime('data', (1, 1)); write('model', 'x' * 2**20)"

    outcome = run(container, source, keep=True, keep_bytes=MIB + 5)

    assert s3.under(OUTPUTS).keys() == {"model"}
    assert ["data (1 MiB)" in text for text in outcome.report["warnings"]] == [True]


def test_large_new_files_that_are_discarded_are_named(container):
    names = ["lost.pt", "out/kept", "out/unwanted.tmp", "saves/state", ".cache/blob"]

    outcome = run(
        container,
        f"[write(name, 'x' * (2**20 + 1)) for name in {names}]; write('small', 'x' * 2**20)",
        ("shipped", b"x" * 2 * MIB),
        keep=["out/", "!*.tmp"],
        checkpoint_dir="saves",
    )

    [warning] = outcome.report["warnings"]
    assert "discarded: lost.pt (1 MiB). " in warning


def test_of_two_outputs_of_one_name_the_one_left_out_is_named(container, s3):
    outcome = run(
        container, "write('a', 'kept'); put(out / 'a', 'output'); write('b'); put(out / 'b', 'x')", keep=["*"]
    )

    assert s3.under(OUTPUTS) == {"a": b"output", "b": b"x"}
    assert [("./a" in text, "./b" in text) for text in outcome.report["warnings"]] == [(True, False)]


RESUMING = f"""
if "--resume" in sys.argv:
    result([sys.argv[1:], os.environ["GPUBATCH_RESUMED"], {LIST}])
    os.rename("out/step-10", "out/step-11")
    sys.exit()
assert "GPUBATCH_RESUMED" not in os.environ
import shutil; shutil.rmtree("out", ignore_errors=True)
write("out/step-9/model"); write("out/step-10/model")
"""
OWN = {"checkpoint_dir": "out", "keep": ["out/"], "resume_args": words("--resume", "out/step-*")}
RESUMED = [
    ["--resume", "out/step-10"],
    "1",
    ["out/step-10", "out/step-10/model", "out/step-9", "out/step-9/model"],
]
FINAL = {"out/step-9/model", "out/step-11/model", "result.json"}


def test_a_folder_that_the_script_deleted_and_made_again_comes_back_as_it_was(container, s3):
    shipped = ("out/step-99/model", b"of a run on the laptop")
    start(container, RESUMING + "time.sleep(600)", shipped, checkpoint_seconds=0.05, **OWN)
    eventually(lambda: len(saved_checkpoint(s3) or ()) == 2)
    container.lose_host()

    outcome = run(container, RESUMING, shipped, **OWN)

    assert (outcome.report["result"], outcome.report["warnings"]) == (RESUMED, [])
    assert s3.under(OUTPUTS).keys() == FINAL


def test_a_retry_does_not_inherit_as_outputs_the_saves_that_it_goes_on_to_delete(container, s3):
    run(container, RESUMING + "sys.exit(1)", **OWN)
    assert s3.under(OUTPUTS).keys() == {"out/step-9/model", "out/step-10/model"}

    outcome = run(container, RESUMING, **OWN, **as_retry(s3))

    assert (outcome.report["result"], outcome.report["warnings"]) == (RESUMED, [])
    assert s3.under(OUTPUTS).keys() == FINAL


def test_a_script_that_insists_on_a_new_folder_gets_one_until_it_has_saved_more_than_a_log(container, s3):
    source = "os.mkdir('out'); write('out/train.log'); result(sys.argv[1:]); sys.exit(1)"

    for _ in range(2):
        outcome = run(container, source, **OWN)
        assert "Traceback" not in outcome.log
        assert (outcome.report["result"], saved_checkpoint(s3)) == ([], {"train.log": "x"})


def test_setup_neither_makes_a_checkpoint_nor_overwrites_one(container, s3):
    setup = script(WRITE + "write('out/model', 'base'); write('out/vocabulary')")
    source = "result(Path('out/model').read_text()); write('out/model', 'tuned')"
    run(container, source, ("out/config", b"old"), setup=setup, checkpoint_dir="out")
    assert saved_checkpoint(s3) == {"model": "tuned"}

    source = "result([Path(name).read_text() for name in ('out/model', 'out/config')])"
    outcome = run(container, source, ("out/config", b"fixed"), setup=setup, checkpoint_dir="out")

    assert outcome.report["result"] == ["tuned", "fixed"]


def test_a_restore_that_fails_halfway_leaves_no_half_of_it_as_outputs(container, s3):
    run(container, "write('out/a'); write('out/b'); sys.exit(1)", checkpoint_dir="out")
    blob = json.loads(s3.under(CHECKPOINTS)["index.json"])["files"]["b"]["key"]
    s3.when(lambda request: request.key.endswith(blob), lambda _: error(403, "AccessDenied"), times=100)

    outcome = run(container, "pass", **OWN)

    assert ("could not be restored" in outcome.report["failure"]["summary"], s3.under(OUTPUTS)) == (True, {})


def test_a_table_that_the_script_adds_to_goes_on_in_its_own_place(container, s3):
    source = "with open('loss.csv', 'a') as file: file.write('row,')\nwrite('out/model'); time.sleep(%d)"
    fields = {"keep": True, "keep_bytes": MIB, "checkpoint_dir": "out"}
    start(container, source % 600, checkpoint_seconds=0.05, **fields)
    eventually(lambda: saved_checkpoint(s3))
    container.lose_host()

    outcome = run(container, source % 0, **fields)

    assert (s3.under(OUTPUTS)["loss.csv"], outcome.report["warnings"]) == (b"row,row,", [])


def test_an_absolute_path_in_a_checkpoint_holds_in_the_next_attempt(container):
    run(container, "write('out/model', 'best'); write('out/path', os.path.abspath('out/model'))", **OWN)

    outcome = run(container, "result(Path(Path('out/path').read_text()).read_text())", **OWN)

    assert outcome.report["result"] == "best"


def test_the_working_directory_can_be_the_checkpoint_folder(container, s3):
    run(container, "write('model.pt'); write('__pycache__/a.pyc')", checkpoint_dir=".")
    assert saved_checkpoint(s3) == {"model.pt": "x"}

    outcome = run(container, "result(sorted(os.listdir()))", checkpoint_dir=".")

    assert outcome.report["result"] == ["model.pt", "train.py"]


@pytest.mark.parametrize("folder", ["out", "real"], ids=["a folder", "a link"])
def test_a_save_that_is_cut_off_replaces_nothing_and_is_not_kept(container, s3, folder):
    link = "os.mkdir('real'); os.symlink('real', 'out')\n" if folder == "real" else ""
    source = (
        "write('out/model', 'whole'); wait_for('go'); file = half_write(Path('out/model')); print('open')\n"
    )
    start(container, link + source + "time.sleep(600)", checkpoint_seconds=0.05, **OWN)
    eventually(lambda: saved_checkpoint(s3))
    container.release("go")
    container.wait_until_printed("open")

    outcome = container.cancel()

    assert (saved_checkpoint(s3), s3.under(OUTPUTS)) == ({"model": "whole"}, {})
    assert any("half-written" in text for text in outcome.report["warnings"])


def test_a_failed_job_reports_what_was_not_shipped(container, s3):
    s3.put("left-out.json", json.dumps({"paths": ["train.bin"]}).encode())
    code = container.ship(("a", b"")) | {"left_out_uri": "s3://stack/left-out.json"}

    assert container.run_quick("sys.exit(1)", code=code).report["left_out"] == ["train.bin"]


def test_patterns_mean_what_they_do_in_gitignore():
    steps = ["a", "b.pt", "*", "*.pt", "**", "[ab]"]
    bodies = [*steps, *("/".join(two) for two in itertools.product(steps, repeat=2)), "a/**/b.pt"]
    names = ["/".join(parts) for n in (1, 2, 3) for parts in itertools.product(["a", "b.pt", "c"], repeat=n)]
    for body, before, after in itertools.product(bodies, ["", "/"], ["", "/"]):
        if body.endswith("**") and (after or body == "**/**"):  # pathspec itself differs from git on these.
            continue
        text = before + body + after
        ours, git = Patterns([text]), GitIgnoreSpec.from_lines([text])
        for name in names:
            assert ours.cover(name) == git.match_file(name), (text, name)
            if ours.cover(name) and "/" in name:
                assert ours.lead_into(name.rpartition("/")[0] + "/", by_name=False), (text, name)


SAVED = {"a/last.ckpt": 5, "b/last.ckpt": 3, "step-9/w": 1, "step-10/w": 1, "step-11.tmp/w": 9, "[x]-1": 1}


def fitted(*arguments):
    return fit(
        arguments, {name: Entry("", 0, at) for name, at in SAVED.items()}, ["/w/out/", "./out/", "out/"]
    )


def test_a_star_in_resume_args_picks_the_newest_save():
    assert fitted("path=out/*/last.ckpt", "--from", "./out/step-*/", "/w/out/[x]-*", "other/*") == [
        *("path=out/a/last.ckpt", "--from", "./out/step-10", "/w/out/[x]-1", "other/*")
    ]
    assert fitted("out/a", "--log=out/new") == ["out/a", "--log=out/new"]


@pytest.mark.parametrize("path", ["out/last.ckpt", "out/epoch-*"])
def test_resume_args_that_name_a_save_which_was_never_made_are_not_used(path):
    with pytest.raises(NothingToResume):
        fitted("--resume", path)
