"""One execution of a wrapped command. The parent reads what it wrote."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from perfwatch.bench.arguments import OWN_PYTHON_VARIABLE, arguments
from perfwatch.bench.declare import IN_TRIAL_VARIABLE
from perfwatch.bench.failures import CaseError, describe_end
from perfwatch.bench.workers.descendants import adopt_orphans
from perfwatch.bench.workers.trial import Trial

PLACEHOLDER = "{output}"
SHELLS = ("sh", "bash", "dash", "zsh")
PYTHON_NAME = r"python[\d.]*"
LONGEST_PATH = 4096


class CommandTrial(Trial):
    def prepare(self, verify: bool) -> dict[str, Any]:
        adopt_orphans()  # before set-up, which may start a server
        return super().prepare(verify)

    def execute(self, tree: Path, output: str, stdout: str, stderr: str) -> dict[str, Any]:
        words = with_arguments(_as_words(self.benchmark.run()))
        variables = {name: value for name, value in os.environ.items() if name != IN_TRIAL_VARIABLE}
        started = time.perf_counter()
        with Path(stdout).open("ab") as printed, Path(stderr).open("ab") as complaints:
            try:
                process = subprocess.Popen(
                    [word.replace(PLACEHOLDER, output) for word in words],
                    cwd=tree,
                    env={**variables, "PWD": str(tree)},
                    stdin=subprocess.DEVNULL,
                    stdout=printed,
                    stderr=complaints,
                    start_new_session=True,  # a script may stop its server with `kill 0`
                )
            except OSError as error:
                raise CaseError(f"{words[0]} cannot be started: {error.strerror}") from None
        process.returncode = _wait_for(process.pid)
        if process.returncode:
            raise CaseError(f"the command {describe_end(process.returncode)}")
        return {
            "seconds": time.perf_counter() - started,
            "wrote_file": any(PLACEHOLDER in word for word in words),
        }


def with_arguments(words: list[str]) -> list[str]:
    """Raises CaseError where what this side varies would be lost, and the two sides would pass for alike."""
    if OWN_PYTHON_VARIABLE in os.environ:
        _refuse_other_interpreter(words[0])
    extra = arguments()
    if not extra or (found := _shell_and_script(words)) is None:
        return [*words, *extra]
    shell, script = found
    if not re.search(r"\$\{?[@*]", words[script]):  # a $1 may be awk's
        raise CaseError('the shell would ignore this side\'s arguments; put "$@" where they belong')
    has_name = len(words) > script + 1  # the word after the script becomes its $0
    return [*words, *([] if has_name else [words[shell]]), *extra]


def _shell_and_script(words: list[str]) -> tuple[int, int] | None:
    """Their places, as in `env A=1 bash -o pipefail -c SCRIPT`."""
    shell = next((at for at, word in enumerate(words) if Path(word).name in SHELLS), len(words))
    for at in range(shell + 1, len(words) - 1):
        if re.fullmatch("-[a-z]*c[a-z]*", words[at]):
            return shell, at + 1
        if not words[at].startswith(("-", "+")) and not re.fullmatch("[-+][a-z]*[oO]", words[at - 1]):
            break  # a file, and what follows is its own
    return None


def _refuse_other_interpreter(program: str) -> None:
    """Where this side's environment lacks a program, PATH leads on to another's."""
    python = None if "/" in program else shutil.which(program)
    if python and not re.fullmatch(PYTHON_NAME, program):
        with Path(python).open("rb") as file:
            named = re.match(rf"#! *(\S*/{PYTHON_NAME})\s", os.fsdecode(file.readline(LONGEST_PATH)))
        python = named[1] if named else None
    if python and Path(python).parent.resolve() != Path(sys.executable).parent.resolve():
        raise CaseError(
            f"{program} would run in {python}, not in this side's interpreter. "
            "Install it there, or name it by its whole path"
        )


def _as_words(returned: object) -> list[str]:
    kinds = (str, os.PathLike, int, float)
    if isinstance(returned, (list, tuple)) and returned and all(isinstance(w, kinds) for w in returned):
        return [str(word) for word in returned]
    raise CaseError(f"it must return the command as a list of words, not {returned!r:.60}")


def _wait_for(pid: int) -> int:
    """Reaps adopted orphans too: a script that waits for its daemon to end would take a zombie for alive."""
    while True:
        ended, status = os.wait()
        if ended == pid:
            return os.waitstatus_to_exitcode(status)
