"""The client's accuracy, and verdicts of the real command on llama.cpp's server with random weights.

python -m tests.benchmarks.cpu_server [--identical 5]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from tests.benchmarks.scratch import workspace
from tests.fixtures.broadcast import stamping_delays
from tests.fixtures.llama import write_model

SUITE = """
from perfwatch import bench

@bench.server(["llama-server", "--model", {model!r}, "--threads", "1", "--port", "{{port}}"])
def track_serve():
    return bench.Load(requests=8, concurrency=4, prompt_tokens=64, output_tokens=32, calls=3)
"""
SLOWER = ["--ubatch-size 1", "--parallel 1"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--identical", type=int, default=5)
    counts = parser.parse_args()
    for streams in (32, 256, 512):
        median, tail = np.percentile(stamping_delays(streams, tokens=100), [50, 99]) * 1e3
        print(f"{streams} streams: a chunk is stamped {median:.2f} ms after it is sent; p99 {tail:.2f} ms")

    with workspace() as space, tempfile.TemporaryDirectory(prefix="perfwatch-model-") as folder:
        write_model(model := Path(folder, "random.gguf"), layers=4, width=256)
        space.commit("Serve a model", {"benchmarks/serving.py": SUITE.format(model=str(model))})
        verdicts = Counter(
            compared(space, "identical", "--budget=20")["verdict"] for _ in range(counts.identical)
        )
        print(dict(verdicts))
        for flag in SLOWER:
            compared(space, flag, f"--head-args={flag}")


def compared(space, title, *flags):
    printed, seconds = space.perfwatch("compare", "HEAD", "HEAD", *flags)
    row = next(row for row in printed["results"] if row["metric"] == "throughput")
    low, high = row["interval"]
    print(
        f"{title}: {row['verdict']}, {row['base']:,.0f} → {row['head']:,.0f} tokens/s, {row['change']:+.1%} "
        f"({low:+.1%} … {high:+.1%}), {row['processes']} starts a side, {seconds:.0f} s",
        flush=True,
    )
    return row


if __name__ == "__main__":
    main()
