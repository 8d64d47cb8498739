"""One execution of a wrapped command. The parent reads what it wrote."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

from perfwatch.bench.arguments import arguments
from perfwatch.bench.declare import IN_TRIAL_VARIABLE
from perfwatch.bench.descendants import adopt_orphans
from perfwatch.bench.failures import CaseError
from perfwatch.bench.trial import Trial

PLACEHOLDER = "{output}"
SHELLS = ("sh", "bash", "dash", "zsh")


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
            raise CaseError(f"the command {_describe_end(process.returncode)}")
        return {
            "seconds": time.perf_counter() - started,
            "wrote_file": any(PLACEHOLDER in word for word in words),
        }


def with_arguments(words: list[str]) -> list[str]:
    """Raises CaseError where a shell would drop them, and the two sides would pass for alike."""
    extra = arguments()
    option = next((at for at, word in enumerate(words[:-1]) if re.fullmatch("-[a-z]*c", word)), None)
    if not extra or option is None or Path(words[0]).name not in SHELLS:
        return [*words, *extra]
    if not re.search(r"\$\{?[@*1-9]", words[option + 1]):
        raise CaseError('the shell would ignore this side\'s arguments; put "$@" where they belong')
    has_name = len(words) > option + 2  # the word after the script becomes its $0
    return [*words, *([] if has_name else words[:1]), *extra]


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


def _describe_end(code: int) -> str:
    if code == -signal.SIGKILL:
        return "was killed (SIGKILL), perhaps as it ran out of memory"
    return f"exited with {code}" if code > 0 else f"crashed ({signal.strsignal(-code)})"
