"""Strangers on a card whose NVML gives the host's ids. A file stands in for the device that CUDA opens."""

import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest

from perfwatch.measure.hardware import tenancy
from perfwatch.measure.hardware.tenancy import Tenancy, has_started_cuda
from perfwatch.measure.trials import rig
from tests.fixtures.project import rows
from tests.fixtures.recordings import ReplayedCard

HOST = 5_000_000  # added to an id, it gives one that no process has
STRANGER = 9_999_999


@pytest.fixture
def device(tmp_path, monkeypatch):
    path = tmp_path / "nvidia-uvm"
    path.touch()
    monkeypatch.setattr(tenancy, "CUDA_DEVICES", (str(path),))
    return path


@pytest.fixture
def start(device):
    with ExitStack() as stack:

        def started(on_cuda=True):
            with device.open() as opened:
                process = subprocess.Popen(["sleep", "600"], stdin=opened if on_cuda else subprocess.DEVNULL)
            stack.callback(end, process)
            return process

        yield started


def end(process):
    process.kill()
    process.wait()


def on_host(*processes):
    return {HOST + process.pid for process in processes}


def test_processes_that_never_started_cuda_make_no_room_for_a_stranger(start):
    ranks, watching = [start(), start()], Tenancy()
    start(on_cuda=False)
    assert watching.strangers(on_host(*ranks), most_contexts=3) is None
    assert watching.told_by == "count"
    assert "3 were on it, and perfwatch had 2" in watching.strangers(on_host(*ranks) | {STRANGER}, 3)
    assert watching.strangers(on_host(*ranks), 3) is None


def test_one_that_was_there_first_is_a_stranger_whatever_the_count(start):
    watching = Tenancy()
    watching.note_earlier({STRANGER})
    start()
    assert f"pid {STRANGER}" in watching.strangers({STRANGER}, 1)


def test_a_server_that_is_still_listed_after_its_end_leaves_no_room_once_it_has_gone(start):
    old, watching = start(), Tenancy()
    assert watching.strangers(on_host(old), 1) is None
    end(old)
    new = start()
    assert watching.strangers(on_host(old, new), 1) is None
    assert watching.strangers(on_host(new) | {STRANGER}, 1)


def test_where_ids_are_ours_one_that_is_not_is_a_stranger_whatever_the_count(start):
    rank, watching = start(), Tenancy()
    start()
    assert f"pid {STRANGER}" in watching.strangers({rank.pid, STRANGER}, 2)
    assert watching.told_by == "id"


def test_where_none_of_ours_is_seen_on_cuda_the_workers_word_is_taken(start):
    watching = Tenancy()
    assert watching.strangers({HOST + 1, HOST + 2}, most_contexts=2) is None
    assert watching.strangers({HOST + 1, HOST + 2, STRANGER}, most_contexts=2)


def test_what_a_worker_starts_is_ours_though_a_daemon_started_the_worker():
    starting = "sh -c 'sleep 600 >/dev/null & echo $$ $!; exec >&-; wait' &"
    worker, rank = map(int, subprocess.run(starting, shell=True, stdout=subprocess.PIPE).stdout.split())
    try:
        watching = Tenancy()
        watching.note_worker(worker)
        assert watching.strangers({worker, rank}, 1) is None
        assert f"pid {STRANGER}" in watching.strangers({rank, STRANGER}, 2)
    finally:
        psutil.Process(rank).kill()


SERVER = """
    import subprocess

    class Server:
        def setup(self):
            self.helper = subprocess.Popen(["sleep", "600"])
            with open("{device}") as device:
                self.ranks = [subprocess.Popen(["sleep", "600"], stdin=device) for _ in range(2)]

        def track_cost(self): return 1
"""


@pytest.mark.usefixtures("bare_python")
@pytest.mark.parametrize("is_joined", [False, True])
def test_a_benchmarks_own_gpu_processes_are_no_strangers_in_a_container(
    project, device, monkeypatch, is_joined
):
    def on_card(_):
        ours = [each.pid for each in psutil.Process().children(recursive=True) if has_started_cuda(each.pid)]
        listed = [HOST + pid for pid in ours] + [STRANGER] * (is_joined and bool(ours))
        return [SimpleNamespace(pid=pid) for pid in listed]

    monkeypatch.setattr(rig, "VOIDED_PAUSE", 0)
    card = ReplayedCard(monkeypatch)
    card.answer(nvmlDeviceGetComputeRunningProcesses=on_card)
    project.commit({"benchmarks/b.py": SERVER.format(device=device)})
    machine = card.machine()
    machine.idle_watts = 76
    measured = project.compare("HEAD", machine=machine)
    row = rows(measured)["Server.track_cost"]
    if is_joined:
        assert (row.verdict, row.reason.partition(" (")[0]) == (
            "inconclusive",
            "voided 3 times: another process was using the GPU",
        )
    else:
        assert row.verdict == "unchanged"
        assert [trial.highest_clock_mhz for trial in measured.head.results[0].telemetry] == [1980] * 4
