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

# These change with every shell or job. A build may read any other, so any other makes it stale.
_VOLATILE_VARIABLES = re.compile(
    r"_|PWD|OLDPWD|SHLVL|COLUMNS|LINES|DISPLAY|WINDOWID|STY|TMPDIR|INVOCATION_ID|JOURNAL_STREAM|HOSTNAME"
    r"|SYSTEMD_EXEC_PID|CUDA_VISIBLE_DEVICES"
    r"|(SSH|TERM|TMUX|XDG_SESSION|DBUS|VSCODE|GITHUB|ACTIONS|RUNNER|SLURM)(_.*)?|CI_.*"
    r"|(BUILDKITE|CIRCLE|JENKINS|HUDSON)(_.*)?|BUILD_(ID|NUMBER|TAG|URL|DISPLAY_NAME)|EXECUTOR_NUMBER"
)

# If perfwatch is killed its end of the pipe closes, and the build goes too. Left running, it would write
# into the folder where the next perfwatch has begun the same build afresh.
_TIED_TO_PARENT = 'exec 3<&0 </dev/null; ( (read _ <&3; kill -9 0) & ); exec /bin/sh -c "$1" 3<&-'


class BuildError(PerfwatchError):
    """The commit is broken, as opposed to the machine or the command line."""


def variables_that_matter(command: str, variables: Mapping[str, str]) -> dict[str, str]:
    named = set(re.findall(r"\w+", command))
    return {
        name: value
        for name, value in variables.items()
        if name in named or not _VOLATILE_VARIABLES.fullmatch(name)
    }


def build(command: str, tree: Path, variables: Mapping[str, str], log: Path, timeout: float) -> None:
    with log.open("wb") as output:
        process = subprocess.Popen(
            ["/bin/sh", "-c", _TIED_TO_PARENT, "sh", command],
            cwd=tree,
            env=variables,
            stdin=subprocess.PIPE,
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
        process.communicate()
    if problem:
        raise BuildError(f"the build {problem}:\n{tail(log, lines=12)}\n(Its whole log is {log})")
