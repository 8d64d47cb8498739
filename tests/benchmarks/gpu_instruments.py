"""perfwatch's timer and energy windows, beside triton's do_bench and plain reads of the energy counter.

python -m tests.benchmarks.gpu_instruments timers|energy
"""

import argparse
import functools
import importlib
import os
import statistics
import sys
import time

import numpy as np
import torch

from perfwatch.bundled import bundled
from perfwatch.measure.hardware.gpu import Gpu
from perfwatch.model.fields import case_name
from perfwatch.tracking.first_steps.demo_commits import reference_files
from tests.benchmarks.scratch import DECODING, SIX_KERNELS, name_of, selecting, workspace

SHORT_SECONDS, LONG_SECONDS, SETTLE_SECONDS = 1.05, 8.0, 0.5

# A benchmark of the same run, so that do_bench too gets a fresh process for each measurement.
PEERS = f"""
import functools
import importlib

import triton.testing

from perfwatch import bench

CASES = { {name_of(case): case for case in SIX_KERNELS} }
METRICS = [name + mode for name in CASES for mode in (" mean", " median")]


@bench.case(metrics=dict.fromkeys(METRICS, bench.Metric("ms")))
def track_do_bench():
    times = dict()
    for name, (module, suite, method, params) in CASES.items():
        case = getattr(importlib.import_module("." + module, __package__), suite)()
        case.setup(*params.values())
        call = functools.partial(getattr(case, method), *params.values())
        for mode in ("mean", "median"):
            times[name + " " + mode] = triton.testing.do_bench(call, return_mode=mode)
    return times
"""
LOADS = [SIX_KERNELS[5], SIX_KERNELS[1], DECODING]  # whose energy is read


def spread(values):
    return statistics.stdev(values) / statistics.mean(values)


def results_of(printed):
    results = printed["runs"][0]["results"]
    if failed := {result["reason"] for result in results if result["status"] != "ok"}:
        sys.exit(str(failed))
    return {(case_name(r["benchmark"], r["params"]), r["metric"]): r["trials"] for r in results}


def compare_timers(space, processes):
    cases = [*selecting(SIX_KERNELS), "--bench", "peers"]
    printed, _ = space.perfwatch("run", "HEAD", *cases, "--processes", str(processes))
    results = results_of(printed)
    print(f"µs, and the spread between {processes} processes: perfwatch, do_bench, do_bench's median")
    for (name, metric), trials in sorted(results.items()):
        if metric == "time":
            peers = (results["peers.track_do_bench", f"{name} {mode}"] for mode in ("mean", "median"))
            levels = [[statistics.median(trial) for trial in each] for each in (trials, *peers)]
            print(f"{name:64}", *(f"{statistics.mean(v) * 1e6:8.1f} {spread(v):6.2%}" for v in levels))


def plain_reading(gpu, call, is_kernel, seconds):
    """Joules a call, from the counter at the two ends of a stretch of calls."""
    torch.cuda.synchronize()
    before, started, calls = gpu.millijoules(), time.monotonic(), 0
    events = []
    while time.monotonic() - started < seconds:
        for _ in range(16 if is_kernel else 1):
            call()
            calls += 1
        events.append(torch.cuda.Event())
        events[-1].record()
        if len(events) > is_kernel:  # kernels stay one batch ahead, so that the queue never runs dry
            events.pop(0).synchronize()
    torch.cuda.synchronize()
    return (gpu.millijoules() - before) / 1000 / calls


def compare_energy(space, files, windows):
    asking = {
        name: text.replace("bench.kernel(", "bench.kernel(energy=True,") for name, text in files.items()
    }
    space.commit("Ask for energy", asking)
    results = results_of(space.perfwatch("run", "HEAD", *selecting(LOADS), "--processes", str(windows))[0])

    sys.path.insert(0, str(bundled("suites")))
    gpu = Gpu.all_visible(os.environ)[0]
    print(f"\nmJ from {windows} windows: mean, spread, furthest from the mean, mean against the long reading")
    for load in LOADS:
        module, suite, method, params = load
        name, requests = name_of(load), params.get("batch", 1)
        case = getattr(importlib.import_module(f"benchmarks.{module}"), suite)()
        case.setup(*params.values())
        call = functools.partial(getattr(case, method), *params.values())
        read = functools.partial(plain_reading, gpu, call, module != "decode")
        call()
        read(SETTLE_SECONDS)
        plain = [read(SHORT_SECONDS) / requests for _ in range(windows)]
        long = read(LONG_SECONDS) / requests
        ours = np.ravel(results[name, "energy_per_request" if module == "decode" else "energy_per_call"])
        print(f"{name}: {long * 1e3:.2f} over {LONG_SECONDS:g} s")
        for label, joules in (("perfwatch", ours), ("plain read", np.array(plain))):
            mean = joules.mean()
            furthest = np.abs(joules / mean - 1).max()
            shares = spread(joules), furthest, mean / long - 1
            print(f"  {label:10} {mean * 1e3:9.2f}", *(f"{share:7.2%}" for share in shares), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instrument", choices=["timers", "energy"])
    instrument = parser.parse_args().instrument
    files = reference_files()
    with workspace() as space:
        space.commit("Add the suite", files | {"suites/benchmarks/peers.py": PEERS})
        if instrument == "timers":
            compare_timers(space, processes=12)
        else:
            compare_energy(space, files, windows=8)


if __name__ == "__main__":
    main()
