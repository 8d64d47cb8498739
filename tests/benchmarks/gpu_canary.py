"""How well the canary repeats on a real card, and what the card's users and their bugs look like to an agent.

python -m tests.benchmarks.gpu_canary [--canaries 12]
"""

import argparse
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from perfwatch.agent import canary
from perfwatch.agent.devices import Rack
from perfwatch.measure.hardware.gpu import Gpu

WITH_CONTEXT = f"import runpy; card = runpy.run_path({str(canary.LOAD)!r})['Card']()\n"
HOLDS_A_CONTEXT = WITH_CONTEXT + "import sys; print(flush=True); sys.stdin.read()"
FAULTY_PROGRAMS = {
    "A kernel that writes to an unmapped address": WITH_CONTEXT
    + "import ctypes; card._allocate = lambda _: ctypes.c_uint64(4096); card.flop_rate()",
    "An index out of bounds in torch": (
        "import torch; torch.ones(4, device='cuda')[torch.tensor([10**9], device='cuda')].item()"
    ),
}


def repeat_canary(rack, device, count):
    gpu = Gpu.all_visible(os.environ)[0]
    figures = {"GB/s": [], "TFLOP/s": [], "seconds": []}
    print("".join(f"{name:>12}" for name in figures), " power-capped ms")
    for _ in range(count):
        capped, started = capped_milliseconds(gpu), time.monotonic()
        check = rack.check(device, with_canary=True)
        if check.canary is None:
            print(f"No figures: {check!r}")
            continue
        row = (check.canary.bandwidth / 1e9, check.canary.flop_rate / 1e12, time.monotonic() - started)
        print("".join(f"{value:12.3f}" for value in row), f"{capped_milliseconds(gpu) - capped:16.1f}")
        for values, value in zip(figures.values(), row, strict=True):
            values.append(value)
    for name, values in figures.items():
        if len(values) > 1:
            middle = statistics.median(values)
            deviation, extent = statistics.stdev(values) / middle, (max(values) - min(values)) / middle
            print(f"{name}: median {middle:.3f}, deviation {deviation:.3%}, range {extent:.3%}")
    print(repr(check))


def capped_milliseconds(gpu):
    return gpu.read().reason_nanoseconds.get(0x4, float("nan")) / 1e6


def show_free(rack, when):
    with rack.hold_free() as held:
        print(f"{when}: free {held.ids}, busy {held.busy}")


def share_the_card(rack, variables):
    command = [sys.executable, "-c", HOLDS_A_CONTEXT]
    with subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        show_free(rack, f"\nWhile process {holder.pid} has a context")
    show_free(rack, "Once it has ended")


def run_faulty_programs(rack, device, variables):
    for name, program in FAULTY_PROGRAMS.items():
        ended = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, text=True)
        error = next((line for line in ended.stderr.splitlines() if "Error: " in line), ended.stderr[-300:])
        print(f"\n{name}: exit status {ended.returncode}, {error}")
        time.sleep(0.5)  # the driver reports an Xid in its own time
        print(f"Faults: {rack.check(device, with_canary=False).faults}")
    print(f"\nAfterwards: {rack.check(device, with_canary=True)!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--canaries", type=int, default=12)
    count = parser.parse_args().canaries
    # The Xids that are no fault are only logged.
    logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="  log: %(message)s")
    with tempfile.TemporaryDirectory() as lock_dir:
        rack = Rack.detect(os.environ, Path(lock_dir))
        if rack.testbed.accelerator is None:
            sys.exit("This needs a GPU.")
        device = rack.ids[0]
        variables = os.environ | rack.variables([device])
        print(f"{rack.testbed.label}: {rack.ids}, energy counter {rack.millijoules(rack.ids)} mJ")
        show_free(rack, "At the start")
        repeat_canary(rack, device, count)
        share_the_card(rack, variables)
        run_faulty_programs(rack, device, variables)


if __name__ == "__main__":
    main()
