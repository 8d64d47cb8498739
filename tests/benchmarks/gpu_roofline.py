"""The ceilings that `perfwatch explain` measures, and where it puts two kernels beneath them.

python -m tests.benchmarks.gpu_roofline
"""

import sys

from perfwatch.model.explanation import Explanation
from perfwatch.report.terminal.explanation import explanation_lines
from perfwatch.tracking.first_steps.demo_commits import reference_files
from tests.benchmarks.gpu_explain import top_cause
from tests.benchmarks.scratch import SIX_KERNELS, selecting, workspace

LARGE_PRODUCT, LARGE_NORM = SIX_KERNELS[1], SIX_KERNELS[3]

if __name__ == "__main__":
    with workspace() as space:
        commit = space.commit("Start", reference_files())
        printed, seconds = space.perfwatch("explain", commit, commit, *selecting([LARGE_PRODUCT, LARGE_NORM]))
    explanation = Explanation.model_validate(printed)
    print(*(line.plain for line in explanation_lines(explanation)), sep="\n")
    print(f"{explanation.roofline.model_dump_json()}\n{seconds:.0f} s")
    sys.exit(any(top_cause(case) != "none" for case in explanation.cases))
