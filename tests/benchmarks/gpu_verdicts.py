"""Verdicts of the real command on a GPU: identical code, small real slowdowns, and decoding.

python -m tests.benchmarks.gpu_verdicts [--identical 10]
"""

import argparse
from collections import Counter

from perfwatch.model.comparison import Comparison
from perfwatch.report.terminal import comparison_lines
from perfwatch.tracking.demo import Edit, reference_files
from tests.benchmarks.scratch import workspace

# Small edits to the RMSNorm kernel.
SLOWDOWNS = {
    "Compute 2% of the rows twice": [
        Edit("norm_triton", "width, epsilon, block: tl", "rows, width, epsilon, block: tl"),
        Edit("norm_triton", "tl.program_id(0).to(", "(tl.program_id(0) % rows).to("),
        Edit(
            "norm_triton",
            "[(x.numel() // width,)](x, weight, out,",
            "[(x.numel() // width * 51 // 50,)](x, weight, out, x.numel() // width,",
        ),
    ],
    "Evict the rows from L2 first": [
        Edit("norm_triton", "(x + start + columns,", '(x + start + columns, eviction_policy="evict_first",'),
    ],
    "Divide exactly": [
        Edit("norm_triton", "scale = tl.rsqrt(", "rms = tl.sqrt_rn("),
        Edit("norm_triton", "row * scale * gain", "tl.div_rn(row, rms) * gain"),
    ],
}


def show(title, printed, seconds):
    print(f"\n{title}: {seconds:.1f} s from start to exit")
    for line in comparison_lines(Comparison.model_validate(printed)):
        print(line.plain, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--identical", type=int, default=10)
    counts = parser.parse_args()
    files = reference_files()
    with workspace() as space:
        base = space.commit("Add the suite", files | {"perfwatch.toml": "gpu_hour_price = 2.50\n"})
        same = space.commit("Add a note", {"NOTES": "The code is the same.\n"})

        for number in range(1, counts.identical + 1):
            printed, seconds = space.perfwatch("compare", base, same, "--tag", "kernel")
            gating = [row for row in printed["results"] if row["gating"]]
            print(
                f"identical {number}: {seconds:5.1f} s{' (cold caches)' * (number == 1)},",
                dict(Counter(row["verdict"] for row in gating)),
                *(f"{row['change'] or 0:+.2%}/{row['processes']}" for row in gating),
                flush=True,
            )
        for subject, edits in SLOWDOWNS.items():
            edited = files
            for edit in edits:
                edited = edit.applied_to(edited)
            show(
                "slowdown",
                *space.perfwatch("compare", base, space.commit(subject, edited), "--tag", "kernel"),
            )
        show("decoding, identical code", *space.perfwatch("compare", base, same, "--tag", "decode"))


if __name__ == "__main__":
    main()
