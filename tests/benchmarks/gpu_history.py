"""Alerts from a history that is really measured: harmless commits, two slowdowns and a revert.

python -m tests.benchmarks.gpu_history [--export FILE]
"""

import argparse
import json
from pathlib import Path

from perfwatch.model.alert import Alert
from perfwatch.report.terminal.alerts import listing_lines
from perfwatch.tracking.first_steps.demo_commits import Edit, reference_files
from tests.benchmarks.gpu_verdicts import SLOWDOWNS
from tests.benchmarks.scratch import DECODING, SIX_KERNELS, name_of, selecting, workspace

COMMITS = 30
CASES = [SIX_KERNELS[0], SIX_KERNELS[3], SIX_KERNELS[5], DECODING]
SMALL = SLOWDOWNS["Evict the rows from L2 first"]
LARGE = [
    Edit("plain", "F.linear(x, weight)", "F.linear(x, weight.clone())"),
    Edit("fused/gemm", "*(x, x_scales, weight,", "*(x, x_scales, weight.clone(),"),
]
# From each of these commits on, its edits are in the code.
STORY = {
    10: ("Evict the rows from L2 first", SMALL),
    18: ("Copy the weights", [*SMALL, *LARGE]),
    24: ("Stop copying the weights", SMALL),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--export", type=Path, help="where to write the run documents")
    export = parser.parse_args().export
    with workspace() as space:
        first, edits = space.commit("Start", {"NOTES": ""}), []
        for number in range(COMMITS):
            subject, edits = STORY.get(number, (f"Write note {number}", edits))
            files = reference_files()
            for edit in edits:
                files = edit.applied_to(files)
            space.commit(subject, files | {"NOTES": f"{number}\n"})
        measured, seconds = space.perfwatch("run", f"{first}..HEAD", *selecting(CASES))
        if export:
            export.write_text(json.dumps(measured["runs"]))
        print(f"{COMMITS} commits in {seconds:.0f} s. At an assumed $2.50 an hour and 20B tokens a month:")
        space.perfwatch("price", "set", "--gpu-hour", "2.50")
        space.perfwatch("traffic", "set", "--output-tokens", "20B", "--output-case", name_of(DECODING))
        alerts, _ = space.perfwatch("alerts")
        for line in listing_lines([Alert(**alert) for alert in alerts]):
            print(line.plain)


if __name__ == "__main__":
    main()
