"""What the measuring benchmarks share: the bundled suite in a scratch repository, and the real command."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from perfwatch.model.comparison import Comparison
from perfwatch.model.fields import case_name
from perfwatch.report.terminal.comparison import comparison_lines
from perfwatch.tracking.first_steps import scratch

# The kernel cases that perfwatch's own instruments are tried on: module, class, method and parameters.
SIX_KERNELS = [
    *(
        ("gemm", "Gemm", "time_linear", {"precision": "bf16", "tokens": n, "kernels": "torch"})
        for n in (1, 2048)
    ),
    *(("rows", "RmsNorm", "time_rms_norm", {"tokens": n, "kernels": "triton"}) for n in (2048, 8192)),
    *(
        ("attention", "DenseDecode", "time_attention", {"batch_x_context": f"16x{n}", "backend": "cudnn"})
        for n in (1024, 4096)
    ),
]
DECODING = ("decode", "Launching", "time_generate", {"model": "1b", "batch": 8, "mode": "graph"})


def name_of(case):
    module, suite, method, params = case
    return case_name(f"{module}.{suite}.{method}", params)


def selecting(cases):
    return [argument for case in cases for argument in ("--bench", re.escape(name_of(case)))]


def show_comparison(title, printed, seconds):
    print(f"\n{title}: {seconds:.1f} s from start to exit")
    for line in comparison_lines(Comparison.model_validate(printed)):
        print(line.plain, flush=True)


class Workspace:
    def __init__(self, folder):
        self.repository = scratch.create_repository(folder / "repository")
        self.variables = {name: value for name, value in os.environ.items() if "PERFWATCH_" not in name} | {
            "PERFWATCH_DATABASE_URL": f"sqlite:///{folder / 'results.db'}",
            "PERFWATCH_CACHE_DIR": str(folder / "cache"),
        }

    def commit(self, subject, files):
        return scratch.commit(self.repository, subject, files).sha

    def perfwatch(self, *arguments, program=("-m", "perfwatch")):
        """What the command printed, and the seconds from its start to its exit."""
        started = time.monotonic()
        done = subprocess.run(
            [sys.executable, *program, *arguments, "--json"],
            cwd=self.repository.root,
            env=self.variables,
            stdout=subprocess.PIPE,
            text=True,
        )
        if not done.stdout or "error" in (printed := json.loads(done.stdout)):
            sys.exit(done.returncode)
        return printed, time.monotonic() - started


@contextmanager
def workspace():
    with tempfile.TemporaryDirectory(prefix="perfwatch-benchmark-") as folder:
        yield Workspace(Path(folder))
