"""Progress from bars, the time left, the container's cgroup, and what counts as idle."""

import os

import pytest

from gpubatch.runner.gpu.usage import Gpu
from gpubatch.runner.monitoring.bars import Bars
from gpubatch.runner.monitoring.idle import Idleness
from gpubatch.runner.monitoring.pace import Pace
from gpubatch.runner.monitoring.resources import Cgroup, bytes_moved


def bar(done, total, label="", rate="2.00it/s"):
    """As tqdm draws it."""
    return (
        f"\r{label and label + ': '}{100 * done // total:3}%|██▍       | {done}/{total} [00:03<00:09, {rate}]"
    )


def inner(*arguments):
    return f"\n{bar(*arguments)}\x1b[A"


DOWNLOAD = "\rmodel.safetensors:  45%|████▌     | 247M/548M [00:02<00:03, 98.1MB/s]"
BARS = {
    "plain": ([bar(3, 10)], (3, 10)),
    "with a postfix": ([bar(3, 10, "train", " 2.00s/it, loss=0.3")], (3, 10)),
    "scaled": (["\r 12%|█▏        | 1.20k/10.0k [00:03<00:09, 1.2kit/s]"], (1200, 10_000)),
    "a download": ([DOWNLOAD], None),
    "shards": ([bar(1, 4, "Loading checkpoint shards"), "\n", bar(3, 9, "Fetching 9 files")], None),
    "a download meanwhile": ([bar(3, 10), "\n", DOWNLOAD], (3, 10)),
    "an inner bar": ([bar(0, 10), inner(5, 50), inner(6, 50)], (0, 10)),
    "an inner bar, read in two parts": ([bar(0, 10), "\n" + bar(5, 50), "\x1b[A"], (0, 10)),
    "an inner bar on the same row": ([bar(2, 10), bar(49, 50), bar(1, 50)], (2, 10)),
    "one for each epoch": ([bar(50, 50), "\n", bar(4, 50)], None),
    "an epoch of unknown many": ([bar(20, 50, "Epoch 0")], None),
    "an epoch of ten": ([bar(50, 50, "Epoch [1/10]"), "\n", bar(5, 50, "Epoch [2/10]")], (55, 500)),
    "epochs from zero": ([bar(50, 50, "Epoch 0/10"), "\n", bar(5, 50, "Epoch 1/10")], (55, 500)),
    "labelled once it runs": ([bar(0, 10), bar(0, 10, "loss 0.9"), bar(3, 10, "loss 0.4")], (3, 10)),
    "labelled with each file": (
        [bar(0, 3), bar(0, 3, "a.wav"), bar(1, 3, "a.wav"), bar(2, 3, "b.wav")],
        (2, 3),
    ),
    "epochs labelled once they run": (
        [bar(0, 50), bar(50, 50, "Epoch [0/10]"), "\n", bar(0, 50), bar(5, 50, "Epoch [1/10]")],
        (55, 500),
    ),
    "an unknown epoch labelled once it runs": ([bar(0, 50), bar(20, 50, "Epoch 3")], None),
    "a download labelled once it runs": ([bar(0, 4), bar(1, 4, "Loading shards")], None),
    "a bar of epochs": ([bar(3, 10, "Epoch 4/10")], (3, 10)),
    "after a finished one": ([bar(5, 5, "warm"), "\n", bar(1, 9)], (1, 9)),
    "extracting features": ([bar(3, 10, "Extracting features")], (3, 10)),
    "extracting an archive": ([bar(1, 3, "Extracting data files")], None),
    "a validation between epochs": ([bar(50, 50, "Epoch 1"), "\n", bar(3, 12, "Validation")], None),
    "a job that only evaluates": ([bar(5, 5, "Prompts"), "\n", bar(3, 12, "Evaluating")], (3, 12)),
    "no total": (["\r12it [00:03, 4.00it/s]"], None),
}


@pytest.mark.parametrize(("writes", "progress"), BARS.values(), ids=BARS)
def test_only_a_bar_that_stands_for_the_run_is_its_progress(writes, progress):
    bars = Bars()
    for now, text in enumerate([*writes, ""]):
        bars.feed(text.encode(), now)

    found = bars.current(10)

    assert (found and (found.done, found.total)) == progress


@pytest.mark.parametrize(
    ("rate", "total"), [("90.0it/s", 300), ("1.2kit/s", 300), (" 100s/it", 9000), ("?it/s", 9000)]
)
def test_a_bar_that_was_left_gives_way_but_a_slow_one_does_not(rate, total):
    bars = Bars()
    bars.feed(f"{bar(20, 9000, 'warmup', rate)}\n".encode(), 0)
    bars.feed(f"{bar(80, 300, 'train')}\n".encode(), 20)

    assert bars.current(21).total == total


def test_a_bar_that_ended_long_ago_is_not_the_progress():
    bars = Bars()
    bars.feed(bar(5, 5).encode() + b"\n", 0)

    assert (bars.current(10).done, bars.current(100)) == (5, None)


def test_the_time_left_forgets_a_leap_counts_down_and_grows_in_a_stall():
    pace = Pace("given", 0, 0)
    assert pace.seconds_left(1000, 5) is None
    for step in range(11):
        pace.note(900 + step, 1 + 10 * step)

    assert pace.seconds_left(1000, 101) == pytest.approx(900)
    assert pace.seconds_left(1000, 106) == pytest.approx(895)
    assert pace.seconds_left(1000, 400) > 2000


V2 = {
    "proc/self/cgroup": "0::/",
    "proc/self/mountinfo": "9 8 0:27 / /sys/fs/cgroup ro,nosuid - cgroup2 cgroup rw,nsdelegate",
    "sys/fs/cgroup/cpu.stat": "usage_usec 2500000\nuser_usec 2000000",
    "sys/fs/cgroup/memory.current": "1000",
    "sys/fs/cgroup/memory.stat": "anon 600\nshmem 100\ninactive_file 200\nactive_file 100",
}
V1 = {
    "proc/self/cgroup": "4:memory:/ecs/t/c\n2:cpu,cpuacct:/ecs/t/c",
    "proc/self/mountinfo": "9 8 0:27 /ecs/t/c /sys/fs/cgroup/memory ro master:5 - cgroup cgroup rw,memory\n"
    "10 8 0:28 /ecs/t/c /sys/fs/cgroup/cpu,cpuacct ro master:6 - cgroup cgroup rw,cpu,cpuacct",
    "sys/fs/cgroup/cpu,cpuacct/cpuacct.usage": "2500000000",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "1000",
    "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 200\ntotal_active_file 100",
}


@pytest.mark.parametrize(
    ("files", "use"),
    [
        (V2, (2.5, 700)),
        (V1, (2.5, 700)),
        (V2 | {"proc/self/cgroup": "0::/user.slice/session-1.scope"}, None),
        ({name: text.replace("/ecs/t/c", "/") for name, text in V1.items()}, None),
        ({}, None),
    ],
    ids=["v2", "v1", "a v2 host", "a v1 host", "none"],
)
def test_only_a_containers_own_cgroup_is_read(tmp_path, files, use):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")

    assert Cgroup(str(tmp_path)).read() == use


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs /proc")
def test_an_upload_which_only_reads_a_file_counts_as_a_transfer(tmp_path):
    (tmp_path / "model").write_bytes(bytes(10**6))
    before = bytes_moved([os.getpid()])

    (tmp_path / "model").read_bytes()

    assert bytes_moved([os.getpid()]) - before >= 10**6


def gpus(*percents, memory=500):
    return [Gpu("Tesla T4", "580.1", 15360, percent, memory) for percent in percents]


@pytest.mark.parametrize(
    ("third", "moved", "seconds"),
    [
        (gpus(0, 0), 0, 40),
        (gpus(0, 3), 0, 10),
        (gpus(0, None), 0, 10),
        (gpus(0), 0, 10),
        ([], 0, 10),
        (gpus(0, 0, memory=900), 0, 10),
        (gpus(0, 0), 10**9, 30),
    ],
    ids=["idle", "one works", "one unread", "one missing", "no reading", "memory moves", "a download"],
)
def test_only_time_in_which_every_gpu_was_seen_idle_counts(third, moved, seconds):
    idleness = Idleness(2)
    for number, reading in enumerate([gpus(0, 0), gpus(0, 0), third, gpus(0, 0), gpus(0, 0)]):
        idleness.note(reading, moved if number >= 2 else 0, 10 * number)

    assert idleness.seconds == seconds
