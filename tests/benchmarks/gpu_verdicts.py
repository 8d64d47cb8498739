"""Verdicts of the real command on a GPU: identical code, and small real slowdowns.

python -m tests.benchmarks.gpu_verdicts [--identical 10]
"""

import argparse
from collections import Counter

from perfwatch.tracking.first_steps.demo_commits import Edit, reference_files
from tests.benchmarks.scratch import SIX_KERNELS, selecting, show_comparison, workspace

# Small edits to the RMSNorm kernel. Some break its neighbours in the file, which are not run here.
SLOWDOWNS = {
    "Compute 2% of the rows twice": [
        Edit("fused/norm", "total, width, epsilon, block: tl", "total, rows, width, epsilon, block: tl"),
        Edit("fused/norm", "tl.program_id(0).to(", "(tl.program_id(0) % rows).to("),
        Edit(
            "fused/norm",
            "[(rows,)](x, None, weight, out, None,",
            "[(rows * 51 // 50,)](x, None, weight, out, None, rows,",
        ),
    ],
    "Evict the rows from L2 first": [
        Edit("fused/norm", "(x + start + columns,", '(x + start + columns, eviction_policy="evict_first",'),
    ],
    "Divide exactly": [
        Edit("fused/norm", "scale = tl.rsqrt(", "rms = tl.sqrt_rn("),
        Edit("fused/norm", "row * scale * gain", "tl.div_rn(row, rms) * gain"),
    ],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--identical", type=int, default=10)
    counts = parser.parse_args()
    files = reference_files()
    with workspace() as space:
        base = space.commit("Add the suite", files | {"perfwatch.toml": "gpu_hour_price = 2.50\n"})
        same = space.commit("Add a note", {"NOTES": "The code is the same.\n"})

        for number in range(1, counts.identical + 1):
            printed, seconds = space.perfwatch("compare", base, same, *selecting(SIX_KERNELS))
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
            show_comparison(
                "slowdown",
                *space.perfwatch("compare", base, space.commit(subject, edited), *selecting(SIX_KERNELS)),
            )


if __name__ == "__main__":
    main()
