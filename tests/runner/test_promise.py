"""Promise 7, in a few seeded histories. `make simulate` runs thousands, and takes out each safeguard."""

import collections
import sys

import pytest

from tests.runner.histories.history import ENDINGS, LAYOUTS, Machine
from tests.runner.histories.program import STYLES
from tests.runner.histories.safeguards import SAFEGUARDS, first_fault, without

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def run_histories(seeds):
    with Machine() as machine:
        return sum(map(machine.run, seeds), collections.Counter())


def test_work_is_never_lost_or_torn_in_silence():
    assert run_histories(range(4))["ran to its end"] == 4


@pytest.mark.slow
def test_it_holds_for_every_way_to_save_and_to_be_cut_off():
    counts = run_histories(range(4, 40))

    assert counts.keys() >= {*ENDINGS, *STYLES, *LAYOUTS, "retry", "checkpoint", "S3: error", "S3: lag"}


def test_each_safeguard_can_still_be_taken_out(tmp_path_factory):
    for one in SAFEGUARDS:
        source = without(one, tmp_path_factory.mktemp("source")) / "gpubatch/runner"
        for name, _, _ in one.edits:
            compile((source / name).read_text(), name, "exec")


@pytest.mark.slow
def test_the_histories_find_the_fault_when_a_retry_copies_no_outputs():
    [one] = [one for one in SAFEGUARDS if "retry copies" in one.name]

    assert first_fault(one)
