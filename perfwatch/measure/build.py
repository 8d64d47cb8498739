"""Runs a side's build command, and says what its result depends on."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from perfwatch.errors import PerfwatchError
from perfwatch.measure.logs import tail

# What a build's tools read without its command naming it.
_TOOL_VARIABLES = re.compile(
    r".*FLAGS|.*PATH|CC|CXX|FC|LD|DEBUG|(CMAKE|CUDA|NVCC|TORCH|PIP|UV|CARGO|RUST|USE|BUILD|VLLM)_.*"
)
_ANY_VALUE = ("CUDA_VISIBLE_DEVICES", "BUILD_ID", "BUILD_NUMBER", "BUILD_URL", "BUILD_TAG", "GITHUB_PATH")


class BuildError(PerfwatchError):
    """The commit is broken, as opposed to the machine or the command line."""


def variables_that_matter(command: str, variables: Mapping[str, str]) -> dict[str, str]:
    named = set(re.findall(r"\w+", command))
    return {
        name: value
        for name, value in variables.items()
        if name in named or (_TOOL_VARIABLES.fullmatch(name) and name not in _ANY_VALUE)
    }


def build(command: str, tree: Path, variables: Mapping[str, str], log: Path, timeout: float) -> None:
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=tree,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        problem = f"exited with {code}" if (code := process.wait(timeout)) else None
    except subprocess.TimeoutExpired:
        problem = f"ran past build_timeout, {timeout:g} s"
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if problem:
        raise BuildError(f"the build {problem}:\n{tail(log, lines=12)}\nIts whole log is {log}")
