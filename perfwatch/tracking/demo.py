"""`perfwatch demo`: real edits to the reference code, measured as any commits would be."""

import importlib.util
import itertools
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from perfwatch.bundled import bundled
from perfwatch.errors import PerfwatchError
from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.git import Repository, Revision
from perfwatch.measure.interpreter import inherited_variables
from perfwatch.measure.machine import Machine
from perfwatch.measure.progress import Progress
from perfwatch.model.comparison import ComparisonWithRuns
from perfwatch.settings import Settings
from perfwatch.tracking import scratch
from perfwatch.tracking.choices import Choices
from perfwatch.tracking.comparing import compare_revisions

# One case of each benchmark, at its GPU shape or its CPU one.
CASES = re.compile(r"Generate|Gemm.*=1\)|RmsNorm.*=(8192|64)\)|Attention.*=(4096|512)\)")
EXTRA_SECONDS = 18  # for each comparison's undecided cases
LAST_EXTRA_START = 135  # seconds into the demo; keeps a slow machine near three minutes
GPU_HOUR_PRICE, CPU_HOUR_PRICE = 2.50, 0.10


@dataclass(frozen=True)
class Edit:
    subject: str
    story: str
    file: str
    before: str
    after: str

    def applied_to(self, source: str) -> str:
        assert source.count(self.before) == 1, f"{self.file} no longer holds {self.before!r}"
        return source.replace(self.before, self.after)


SPEED_UP = Edit(
    "Stop copying the weights for every product",
    "a speed-up. Matrix products and decoding should improve.",
    "suites/reference/gemm.py",
    "return x @ weight.clone().t()",
    "return F.linear(x, weight)",
)
EDITS = (
    Edit(
        "Reword a docstring, and name a constant",
        "a harmless edit. Nothing should be flagged.",
        "suites/reference/norm.py",
        "EPSILON = 1e-5\n",
        'LLAMA_EPSILON = 1e-5\n"""Keeps a row of zeros from being divided by zero."""\nEPSILON = LLAMA_EPSILON\n',
    ),
    Edit(
        "Give each query head its own copy of the keys and values",
        "a slowdown. Attention and decoding should regress.",
        "suites/reference/attention.py",
        "    grouped = query.view(batch, kv_heads, heads // kv_heads, head_size)\n",
        "    keys, values = (cache.repeat_interleave(heads // kv_heads, dim=1) for cache in (keys, values))\n"
        "    grouped = query.view(batch, heads, 1, head_size)\n",
    ),
    SPEED_UP,
)


def reference_files() -> dict[str, str]:
    suites = bundled("suites")
    return {f"suites/{file.relative_to(suites)}": file.read_text() for file in sorted(suites.glob("*/*.py"))}


def build_repository(folder: Path, price: float) -> tuple[Repository, list[Revision]]:
    files = reference_files()
    files[SPEED_UP.file] = files[SPEED_UP.file].replace(SPEED_UP.after, SPEED_UP.before)
    files["perfwatch.toml"] = f'project = "perfwatch-demo"\ngpu_hour_price = {price:.2f}  # an example\n'
    repository = scratch.create_repository(folder)
    revisions = [scratch.commit(repository, "Add the kernels, the decoder and their benchmarks", files)]
    for edit in EDITS:
        files[edit.file] = edit.applied_to(files[edit.file])
        revisions.append(scratch.commit(repository, edit.subject, {edit.file: files[edit.file]}))
    return repository, revisions


def compare_edits(
    folder: Path, cache: Path, settings: Settings, progress: Progress
) -> Iterator[ComparisonWithRuns]:
    """Each of EDITS against the commit before it."""
    if importlib.util.find_spec("torch") is None:
        raise PerfwatchError(
            "the demo needs torch: install perfwatch with the extra `suites`, or run `make demo`"
        )
    started = time.monotonic()
    machine = Machine.detect(inherited_variables())
    repository, revisions = build_repository(folder, GPU_HOUR_PRICE if machine.gpu else CPU_HOUR_PRICE)
    apart = settings.model_copy(update={"cache_dir": cache})
    for base, head in itertools.pairwise(revisions):
        budget = EXTRA_SECONDS if time.monotonic() - started < LAST_EXTRA_START else 0
        choices = Choices(repository, ProjectConfig(budget=budget))
        yield compare_revisions(base, head, choices, Selection([CASES]), apart, progress, machine)
