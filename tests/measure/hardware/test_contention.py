import os
import subprocess
import sys
from pathlib import Path

import pytest

from perfwatch.measure.hardware import contention
from perfwatch.measure.hardware.contention import Contention, ContentionMeter

CROWDED = """
    import os, time
    os.sched_setaffinity(0, [{cpu}])

    def track_spin():
        until = time.process_time() + 0.06
        while time.process_time() < until:
            pass
        return 1

    def track_at_once(): return 1
"""


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="this kernel does not count waits")
@pytest.mark.usefixtures("bare_python")
def test_a_neighbour_on_the_same_cpu_is_recorded_with_each_trial_and_noted(project):
    cpu = min(os.sched_getaffinity(0))
    project.commit({"benchmarks/b.py": CROWDED.format(cpu=cpu)})
    spinning = f"import os\nos.sched_setaffinity(0, [{cpu}])\nwhile os.getppid() == {os.getpid()}: pass"
    with subprocess.Popen([sys.executable, "-S", "-c", spinning]) as neighbour:
        try:
            measured = project.compare("HEAD")
        finally:
            neighbour.kill()
    waits = {
        result.benchmark: [each.cpu_wait for each in result.telemetry] for result in measured.head.results
    }
    assert min(waits["b.track_spin"]) > 0.2
    assert waits["b.track_at_once"] == [None] * 4
    (note,) = (note for note in measured.comparison.notes if "threads waited for a CPU" in note)
    assert note.startswith("b.track_spin: the CPU was contended")


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """Writes files of /proc and /sys/fs/cgroup, since no test can make a hypervisor steal, or set a quota."""
    monkeypatch.setattr(contention, "PROC", tmp_path / "proc")
    monkeypatch.setattr(contention, "CGROUPS", tmp_path / "cgroup")

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


@pytest.mark.parametrize(
    ("membership", "limited"),
    [("0::/pod/runner\n", "cgroup/pod"), ("3:memory:/a\n2:cpu,cpuacct:/docker/1f\n", "cgroup/cpu,cpuacct")],
)
def test_steal_on_our_cpus_and_a_quota_above_our_cgroup(kernel, membership, limited):
    ours = f"cpu{min(os.sched_getaffinity(0))}"

    def after(seconds):
        ticks = " ".join(str(seconds * each) for each in (60, 0, 20, 900, 0, 0, 0, 20, 0, 0))
        stat = f"cpu 1 1 1 1 1 1 1 1\n{ours} {ticks}\n"
        quota = f"nr_periods {10 * seconds}\nnr_throttled {7 + 4 * seconds}\nthrottled_usec 1\n"
        elsewhere = f"cpu99999 0 0 0 0 0 0 0 {100 * seconds} 0 0\n"
        kernel({"proc/self/cgroup": membership, "proc/stat": stat + elsewhere, f"{limited}/cpu.stat": quota})

    after(5)
    meter = ContentionMeter([])
    after(6)
    assert meter.read() == Contention(wait=None, steal=0.2, throttled=0.4)


def test_threads_count_from_the_start_of_the_trial_until_they_end(kernel, tmp_path):
    kernel({"proc/7/task/7/schedstat": "5000000000 9000000000 1"})
    meter = ContentionMeter([7])
    kernel(
        {
            "proc/7/task/7/schedstat": "6000000000 9000000000 2",
            "proc/8/task/8/schedstat": "2000000000 1000000000 1",
        }
    )
    meter.poll([7, 8])
    (tmp_path / "proc/8/task/8/schedstat").unlink()
    meter.poll([7, 8, 9])
    assert meter.read() == Contention(wait=0.25)
