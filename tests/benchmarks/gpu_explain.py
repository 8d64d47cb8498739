"""Whether `perfwatch explain` names the cause of six real edits to the decoder, and none for no edit.

python -m tests.benchmarks.gpu_explain [--only CAUSE ...] [--repeat N] [--keep FOLDER] [--no-counters]
"""

import argparse
import json
import sys
from pathlib import Path

from perfwatch.model.explanation import Explanation
from perfwatch.report.numbers import percent
from perfwatch.report.terminal.explanation import explanation_lines
from perfwatch.tracking.first_steps.demo_commits import HARMLESS, Edit, reference_files
from tests.benchmarks import explain_recorder
from tests.benchmarks.scratch import DECODING, selecting, workspace

MOST_SECONDS = 60
STEP = "        choice = self._run(self._step, rows)\n"
_SUM = "    rows, width = x.shape\n    out, total = torch.empty_like(x), torch.empty_like(x)\n"
# By the cause that the top finding should have.
EDITS = {
    "none": HARMLESS.edits,
    "unfused": [
        Edit(
            "fused/norm",
            _SUM,
            "    total = x + residual\n"
            "    wide = total.float()\n"
            "    scale = torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + epsilon)\n"
            f"    return (wide * scale * weight).to(x.dtype), total\n{_SUM}",
        )
    ],
    "launch_bound": [Edit("decoder", "Graphs[Choice]() if graphs else None", "None")],
    "host_synchronisation": [Edit("decoder", STEP, f"{STEP}        assert choice.tokens[0].item() >= 0\n")],
    "transfer": [
        Edit(
            "decoder",
            "        self._turns = ",
            "        self._bias = torch.zeros(self.slots, shape.vocabulary)\n        self._turns = ",
        ),
        Edit("decoder", STEP, f"        self._bias.to(self.tokens.device)\n{STEP}"),
    ],
    "tensor_cores_unused": [
        Edit(
            "decoder",
            "self._linear(states, self.model.unembedding)",
            "(states.float() @ self.model.unembedding.float().T).to(states.dtype)",
        )
    ],
    "register_spills": [
        Edit("fused/gemm", "Tile(16, 64, 256, warps=4, stages=6)", "Tile(16, 256, 256, warps=1, stages=2)")
    ],
}


def edited(edits):
    files = reference_files()
    for edit in edits:
        files = edit.applied_to(files)
    return files


def explain_each(edits, case, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=edits, default=list(edits))
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="where to record the runs, as explain_recorder does")
    parser.add_argument("--no-counters", action="store_true", help="leave Nsight Compute out")
    asked = parser.parse_args()
    flags = [*selecting([case]), *["--no-counters"] * asked.no_counters]
    outcomes = []
    with workspace() as space:
        base = space.commit("Start", reference_files())
        heads = {cause: space.commit(f"Edit for {cause}", edited(edits[cause])) for cause in asked.only}
        for number, cause in enumerate(asked.only * asked.repeat):
            kept = asked.keep and asked.keep.resolve() / f"{number}-{cause}"
            program = [explain_recorder.__file__, kept] if kept else ["-m", "perfwatch"]
            printed, seconds = space.perfwatch("explain", base, heads[cause], *flags, program=program)
            if kept:
                (kept / "explanation.json").write_text(json.dumps(printed))
            explanation = Explanation.model_validate(printed)
            print(*(line.plain for line in explanation_lines(explanation)), "", sep="\n", flush=True)
            outcomes.append((cause, explanation.cases[0], seconds))
    for cause, explained, seconds in outcomes:
        verdict = "right" if top_cause(explained) == cause else f"WRONG: {top_cause(explained)}"
        left = explained.unexplained_seconds / explained.seconds.base if explained.seconds else None
        shares = f"{percent(explained.change):>7}, {percent(left):>7} unexplained"
        print(f"{cause:22} {verdict:28} {shares} {seconds:4.0f} s")
    sys.exit(any(top_cause(each) != cause or seconds > MOST_SECONDS for cause, each, seconds in outcomes))


def top_cause(case):
    return "unavailable" if case.unavailable else case.findings[0].cause if case.findings else "none"


if __name__ == "__main__":
    explain_each(EDITS, DECODING, __doc__)
