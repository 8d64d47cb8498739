"""Runs the canary's load on a card, and tells a failure of the card from bad luck."""

import json
import logging
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from perfwatch.measure.hardware.gpu import Gpu
from perfwatch.model.agent import Canary

LOAD = Path(__file__).with_name("canary_load.py")
TIMEOUT = 60  # without persistence mode, starting CUDA alone can take many seconds
DYING_SECONDS = 5

_logger = logging.getLogger(__name__)


class CanaryError(Exception):
    """The load crashed or hung, which counts against the card."""


class _ExcusedError(Exception):
    """There are no figures, through no fault of the card."""


def run_canary(gpu: Gpu, variables: Mapping[str, str]) -> Canary | None:
    """None if something other than the card's health kept it from a fair run."""
    try:
        return _measure(gpu, variables)
    except _ExcusedError as excuse:
        _logger.warning("No canary for %s: %s", gpu.uuid, excuse)
        return None


def _measure(gpu: Gpu, variables: Mapping[str, str]) -> Canary:
    if gpu.pids():
        raise _ExcusedError("another process is using the card")
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", str(LOAD)],
        # Measured code can write to the driver's cache of compiled kernels.
        env={**variables, "CUDA_VISIBLE_DEVICES": gpu.uuid, "CUDA_CACHE_DISABLE": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
    )
    output = _output_of(process)
    if set(gpu.pids()) - {process.pid}:
        raise _ExcusedError("another process came onto the card meanwhile")
    try:
        answer = json.loads(output)
        if "excuse" in answer:
            raise _ExcusedError(answer["excuse"])
        return Canary.model_validate(answer)
    except ValueError:
        raise CanaryError(f"the canary gave no usable figures: {output.strip()}") from None


def _output_of(process: subprocess.Popen[str]) -> str:
    try:
        output, errors = process.communicate(timeout=TIMEOUT)
    except subprocess.TimeoutExpired:
        raise CanaryError(f"the canary hung for {TIMEOUT:g} s") from None
    finally:
        if process.returncode is None:
            process.kill()
            with suppress(subprocess.TimeoutExpired):  # a process stuck in the driver outlives SIGKILL
                process.communicate(timeout=DYING_SECONDS)
    if -process.returncode in (signal.SIGINT, signal.SIGTERM):  # sent to all of an agent's processes
        raise _ExcusedError("it was told to stop")
    if process.returncode < 0:
        raise CanaryError(f"the canary crashed: {signal.strsignal(-process.returncode)}")
    if process.returncode:
        last_line = errors.strip().rpartition("\n")[2]
        raise CanaryError(f"the canary failed: {last_line or f'exit status {process.returncode}'}")
    return output
