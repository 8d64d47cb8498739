"""The bundled suite through the real command: how fast its code is, and how long measuring it takes.

python -m tests.benchmarks.gpu_suite [whole] [quick] [decoder] [--save FOLDER]
"""

import argparse
import json
import math
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from perfwatch.analysis.cost.tokens import cost_per_million_tokens
from perfwatch.model.fields import case_name
from perfwatch.model.run import Run
from perfwatch.tracking.first_steps.demo import GPU_HOUR_PRICE
from perfwatch.tracking.first_steps.demo_commits import reference_files
from tests.benchmarks.scratch import show_comparison, workspace

PARTS = ["whole", "quick", "decoder"]
LARGE_BYTES = 100e6  # twice an H100's L2
COMPUTE_BOUND = 100  # FLOP a byte


def medians(run):
    """{case: {metric: value}} of what ran."""
    cases = defaultdict(dict)
    for result in run.results:
        name = case_name(result.benchmark, result.params)
        if result.status == "ok":
            cases[name][result.metric] = result.median
        elif result.metric != "energy_per_request" or run.testbed.accelerator:
            print(f"{result.status}: {name} {result.metric}: {result.reason}")
    return dict(sorted(cases.items()))


def show_kernels(cases):
    copy = cases.get("transfers.DeviceCopy.time_copy", {}).get("bandwidth", math.nan)
    print(f"\n{'':76}        µs      GB/s   TFLOP/s  roofline   of copy (large, memory-bound Triton)")
    for name, values in cases.items():
        if "time" not in values or "throughput" in values:
            continue
        scales = {"time": 1e6, "bandwidth": 1e-9, "flop_rate": 1e-12, "roofline": 100}
        cells = [
            f"{values[metric] * scale:9.1f}" if metric in values else " " * 9
            for metric, scale in scales.items()
        ]
        bandwidth = values.get("bandwidth", 0)
        large = (
            bandwidth * values["time"] >= LARGE_BYTES
            and values.get("flop_rate", 0) < COMPUTE_BOUND * bandwidth
        )
        share = f"{bandwidth / copy:9.1%}" if large and re.search("triton|Paged", name) else ""
        print(f"{name:76}", *cells, share)

    print("\nPaged decode attention's time over that of the faster SDPA back end")
    for name, values in cases.items():
        if shape := re.search(r"PagedDecode.*(=\d+x\d+,)", name):
            dense = [each["time"] for other, each in cases.items() if "Dense" in other and shape[1] in other]
            print(f"{name:76} {values['time'] / min(dense, default=math.nan):9.3f}")


def show_decoding(cases):
    scales = {
        "ttft_mean": 1e3,
        "tpot_mean": 1e3,
        "latency_mean": 1e3,
        "latency_p99": 1e3,
        "throughput": 1,
        "goodput": 1,
        "power": 1,
        "energy_per_token": 1,
        "peak_memory": 1e-9,
        "cost": 1,
    }
    print(f"\nms, W, J, GB, and $/M tokens at ${GPU_HOUR_PRICE:.2f} an hour:", *scales)
    for name, values in cases.items():
        if "throughput" in values:
            values["cost"] = cost_per_million_tokens(values["throughput"], GPU_HOUR_PRICE)
            cells = (
                f"{values[metric] * scale:8.4g}" if metric in values else " " * 8
                for metric, scale in scales.items()
            )
            print(f"{name:88}", *cells)
        if rates := {
            metric: round(value, 4)
            for metric, value in values.items()
            if re.search("kl_|agree|accept", metric)
        }:
            print(f"{name:88}", rates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    parser.add_argument("--save", type=Path, help="a folder for what each command prints")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part named {unknown.pop()}")

    for part in options.parts or PARTS:
        if part == "decoder":  # in a process of its own, whose CUDA context would void the others' trials
            subprocess.run([sys.executable, "-m", "tests.benchmarks.gpu_decoder"], check=True)
            continue
        with workspace() as space:
            settings = {"perfwatch.toml": f"gpu_hour_price = {GPU_HOUR_PRICE}\n"}
            base = space.commit("Add the suite", reference_files() | settings)
            same = space.commit("Add a note", {"NOTES": "The code is the same.\n"})
            command = (
                ["run", same, "--force"] if part == "whole" else ["compare", base, same, "--tag", "quick"]
            )
            for caches in ("cold", "warm"):
                printed, seconds = space.perfwatch(*command)
                if options.save:
                    options.save.mkdir(parents=True, exist_ok=True)
                    (options.save / f"{part}-{caches}.json").write_text(json.dumps(printed))
                if part == "quick":
                    show_comparison(f"quick, {caches} caches", printed, seconds)
                    continue
                print(f"\nThe whole suite, {caches} caches: {seconds:.0f} s from start to exit", flush=True)
                cases = medians(Run.model_validate(printed["runs"][0]))
                show_kernels(cases)
                show_decoding(cases)


if __name__ == "__main__":
    main()
