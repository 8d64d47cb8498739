import os
import subprocess
import sys
from pathlib import Path

import pytest

from perfwatch.tracking.first_steps.demo_commits import reference_files
from tests.fixtures.project import rows

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]  # one at a time, or they void each other

MISHAPS = """
    import time

    import torch
    from perfwatch import bench

    class Kernels:
        def setup(self):
            self.x = torch.randn(2**21, device="cuda")

        @bench.kernel(copies=1)
        def time_launch_gap(self):
            doubled = self.x * 2
            time.sleep(0.001)
            return doubled * 2

        @bench.kernel(cache="cold", copies=1)
        def time_cold(self):
            return self.x.mul_(1)

        @bench.kernel(cache="warm", copies=1)
        def time_warm(self):
            return self.x.mul_(1)

        @bench.kernel()
        def time_waits(self):
            return self.x.sum().item()

        @bench.kernel()
        def time_too_large(self):
            return torch.empty(2**40, device="cuda")

        @bench.kernel()
        def time_bad_index(self):
            return self.x[torch.full([1], 2**30, device="cuda")]
"""


def test_device_time_and_gpu_failures(project):
    project.commit({"benchmarks/b.py": MISHAPS})
    found = {name.removeprefix("Kernels.time_"): row for name, row in rows(project.compare("HEAD")).items()}

    assert found["launch_gap"].head < 0.0005  # the millisecond between the two launches is not counted
    assert (found["cold"].method, found["warm"].method) == ("device-cold", "device-warm")
    assert found["warm"].head < found["cold"].head
    assert "waits for the GPU" in found["waits"].reason
    assert "out of memory" in found["too_large"].reason
    assert "device-side assert" in found["bad_index"].reason


def test_the_reference_code_compiled_and_under_graphs():
    # Not in this process, whose CUDA context would void the other tests' trials.
    files = [
        Path(__file__).with_name(f"test_{name}.py")
        for name in ("kernels", "decoder", "checkpoint", "collective")
    ]
    command = [sys.executable, "-m", "pytest", "--quiet", *files]
    done = subprocess.run(command, env=os.environ | {"TEST_DEVICE": "cuda"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_sides_take_turns_when_only_one_fits(project):
    suite = """
        import torch
        from perfwatch import bench

        class Large:
            def setup(self):
                size = int(0.6 * torch.cuda.mem_get_info()[1])
                self.weights = torch.zeros(size, dtype=torch.uint8, device="cuda")

            @bench.end_to_end(energy=False)
            def time_step(self):
                self.weights[: 2**30].add_(1)
    """
    project.commit({"benchmarks/b.py": suite})
    measured = project.compare("HEAD")
    assert rows(measured)["Large.time_step"].processes == 4
    assert not any("one at a time" in note for note in measured.comparison.notes)  # planned, not found out


def test_another_process_on_the_card_voids_trials(project):
    project.commit(reference_files())
    script = "import sys, torch; torch.ones(1, device='cuda'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        (result,) = project.json("compare", "HEAD", "--bench", r"\.RmsNorm.*2048", exits=2)["results"]
    assert result["verdict"] == "inconclusive"
    assert "another process was using the GPU" in result["reason"]
