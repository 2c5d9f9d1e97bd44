"""Which state of a checkpoint folder may be published, while the newest save is in doubt."""

import pytest

from gpubatch.runner.base.folders import File, Listing, Stamp
from gpubatch.runner.base.tuning import Tuning
from gpubatch.runner.saving.open_files import OpenFile
from gpubatch.runner.saving.readiness import assess


def file_at(name, time):
    return File(name, Stamp(*[1] * len(Stamp._fields)), time)


@pytest.mark.parametrize(
    ("old_files", "old_folder_at", "left_out"),
    [(["model", "optimizer"], 10, {"step-2"}), (["optimizer"], 30, set())],
    ids=["the old save is whole", "the old save is being deleted"],
)
def test_an_old_save_stands_in_only_if_it_has_lost_nothing(old_files, old_folder_at, left_out):
    times = {f"step-1/{name}": 10 for name in old_files} | {"step-2/model": 20, "step-2/optimizer": 21}
    files = {name: file_at(name, time) for name, time in times.items()}
    listing = Listing(files, {"": 20, "step-1/": old_folder_at, "step-2/": 21}, {}, [], set())
    in_doubt = {"step-2/optimizer": OpenFile.unseen(*files["step-2/optimizer"])}

    candidate = assess(listing, in_doubt, {}, Tuning(), complete=False)

    assert candidate.begun == left_out
    assert bool(candidate.half_written) == (not left_out)
