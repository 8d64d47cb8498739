"""Nsight Compute's command line: where it is, what it is told, and what its errors mean."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perfwatch.formats.ncu_facts import NEEDED_METRICS, NEEDED_SECTION
from perfwatch.measure.profilers.mangling import mangled_pattern

CUDA_VARIABLES = ("CUDA_HOME", "CUDA_PATH")
USUAL_FOLDERS = (
    "usr/local/cuda/bin",
    "usr/local/cuda-*/bin",
    "opt/cuda/bin",
    "opt/nvidia/nsight-compute/*",
    "usr/local/NVIDIA-Nsight-Compute*",
)
HELP_TIMEOUT = 5
_BOOST = "--pipeline-boost-state"
_UNSUPPORTED = re.compile(
    "Profiling is not supported|Unsupported GPU|not compatible with Nsight|connect to the CUDA driver"
)
_HOW_TO_PERMIT = (
    "Run as root (in a container, with --cap-add SYS_ADMIN), or have the driver loaded with "
    "NVreg_RestrictProfilingToAdminUsers=0."
)


class Refusal(NamedTuple):
    why: str
    is_lasting: bool  # so that neither the other side nor a second try would fare better


def find_ncu(variables: Mapping[str, str]) -> str | None:
    folders = [variables.get("PATH", "")]
    folders += [f"{variables[name]}/bin" for name in CUDA_VARIABLES if variables.get(name)]
    for pattern in USUAL_FOLDERS:
        folders += map(str, sorted(Path("/").glob(pattern), key=_version, reverse=True))
    for folder in os.pathsep.join(folders).split(os.pathsep):
        # npm-check-updates installs a program of the same name.
        if (found := shutil.which("ncu", path=folder)) and "node_modules" not in Path(found).resolve().parts:
            return str(Path(found).absolute())
    return None


def _version(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(folder))]


def selecting(names: Sequence[str]) -> list[str]:
    """The flags for the first launch of these kernels in each shape, within the one call."""
    flags = ["--clock-control", "none", "--profile-from-start", "off", "--target-processes", "all"]
    flags += ["--kernel-name-base", "mangled", "--kernel-id", f"::regex:{mangled_pattern(names)}:1"]
    # Without this mode ncu counts a kernel's launches whatever their shape, though its manual says otherwise.
    return [*flags, "--filter-mode", "per-launch-config"]


def counting(ncu: str, variables: Mapping[str, str], report: Path) -> list[str]:
    """The flags that write an explanation's counters, and ncu's messages, to the report."""
    flags = ["--config-file", "off", "--apply-rules", "no"]
    flags += ["--section", NEEDED_SECTION, "--metrics", ",".join(NEEDED_METRICS)]
    flags += ["--csv", "--page", "raw", "--print-units", "base", "--print-kernel-base", "mangled"]
    flags += ["--log-file", str(report)]
    # Versions that have this flag pin the Tensor Cores' boost unless told not to. Older ones refuse it.
    with suppress(OSError, subprocess.TimeoutExpired):
        asked = subprocess.run(
            [ncu, "--help"],
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=HELP_TIMEOUT,
        )
        flags += [_BOOST, "dynamic"] if _BOOST.encode() in asked.stdout else []
    return flags


def errors_in(said: str) -> list[str]:
    return [line.strip() for line in re.findall(r"^==ERROR== ?(.+)", said, re.MULTILINE)]


def refusal_in(said: str) -> Refusal | None:
    for error in errors_in(said):
        if "driver resource was unavailable" in error:
            why = "The GPU's counters are in use. If DCGM has them, `dcgmi profile --pause` frees them."
            if "permission" in error:  # some drivers do not tell the two apart
                why = f"{why} Or else they are forbidden (ERR_NVGPUCTRPERM). {_HOW_TO_PERMIT}"
            return Refusal(why, is_lasting=False)
        if "ERR_NVGPUCTRPERM" in error:
            why = f"This user may not read the GPU's counters (ERR_NVGPUCTRPERM). {_HOW_TO_PERMIT}"
            return Refusal(why, is_lasting=True)
        if _UNSUPPORTED.search(error):
            return Refusal(f"Nsight Compute does not support this GPU or driver: {error}", is_lasting=True)
    return None
