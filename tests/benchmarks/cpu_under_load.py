"""Verdicts on identical code while other processes come and go on every core.

python -m tests.benchmarks.cpu_under_load [--comparisons 20] [--budget 10]
"""

import argparse
import multiprocessing
import os
import random
import time
from collections import Counter

from tests.benchmarks.scratch import workspace

FILES = {
    "engine.py": "def squares(count):\n    return sum(n * n for n in range(count))\n",
    "benchmarks/cpu.py": """
import json
import random

import engine

def time_arithmetic():
    engine.squares(5000)

class Data:
    def setup(self):
        self.values = [random.random() for _ in range(20_000)]

    def time_sort(self):
        sorted(self.values)

    def time_json(self):
        json.dumps(self.values[:2000])
""",
}


def disturb():
    """Bursts of copying, which take a core and its caches, with pauses between."""
    memory = bytearray(32 * 2**20)
    while True:
        busy_until = time.monotonic() + random.expovariate(1.5)
        while time.monotonic() < busy_until:
            bytes(memory)
        time.sleep(random.expovariate(2.5))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=20)
    parser.add_argument("--budget", default="10")
    options = parser.parse_args()
    for _ in range(os.cpu_count()):
        multiprocessing.Process(target=disturb, daemon=True).start()
    total = Counter()
    with workspace() as space:
        base, head = (
            space.commit("Add the suite", FILES),
            space.commit("Add a note", {"NOTES": "The same.\n"}),
        )
        for number in range(1, options.comparisons + 1):
            printed, seconds = space.perfwatch("compare", base, head, "--budget", options.budget)
            rows = [row for row in printed["results"] if row["gating"]]
            total.update(row["verdict"] for row in rows)
            print(
                number, f"{seconds:.0f} s:", *(f"{r['verdict']} {r['change']:+.1%}" for r in rows), flush=True
            )
    print(dict(total))


if __name__ == "__main__":
    main()
