"""What `--plan` foresees after one run of a decode case and two kernels, beside what the commands then take.

python -m tests.benchmarks.gpu_plan
"""

from perfwatch.tracking.first_steps.demo_commits import HARMLESS, reference_files
from tests.benchmarks.gpu_explain import edited
from tests.benchmarks.scratch import DECODING, SIX_KERNELS, selecting, show_comparison, workspace

if __name__ == "__main__":
    cases = selecting([DECODING, SIX_KERNELS[1], SIX_KERNELS[3]])
    with workspace() as space:
        space.commit("Start", reference_files())
        space.perfwatch("run", *cases)
        space.commit("Rename", edited(HARMLESS.edits))
        for command in (["run"], ["compare", "HEAD~", "--budget", "0"]):
            plan, planning = space.perfwatch(*command, *cases, "--plan")
            printed, seconds = space.perfwatch(*command, *cases)
            foreseen = plan["total"]["seconds"]
            print(f"{command[0]}: {foreseen:.0f} s foreseen, in {planning:.0f} s; {seconds:.0f} s taken")
    show_comparison("Renames", printed, seconds)
