"""As gpu_explain, with the edits that mean something on a CPU. It takes the same flags.

python -m tests.benchmarks.cpu_explain --repeat 10
"""

from perfwatch.tracking.first_steps.demo_commits import HARMLESS, SLOWDOWN, Edit
from tests.benchmarks.gpu_explain import STEP, explain_each

DECODING = ("decode", "Launching", "time_generate", {"model": "tiny", "batch": 2, "mode": "eager"})
EDITS = {
    "none": HARMLESS.edits,
    "memory_bound": SLOWDOWN.edits,
    "host_work": [Edit("decoder", STEP, f"{STEP}        sorted(map(str, range(6000)))\n")],
}

if __name__ == "__main__":
    explain_each(EDITS, DECODING, __doc__)
