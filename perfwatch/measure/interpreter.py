"""The interpreter that runs measured code, and the variables that it sees."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import perfwatch.bench
from perfwatch.errors import PerfwatchError
from perfwatch.measure.git import REPOSITORY_VARIABLES

BENCH_FOLDER = Path(perfwatch.bench.__file__).parent
OLDEST_PYTHON = (3, 9)
PROBE_TIMEOUT = 120


@dataclass(frozen=True)
class Interpreter:
    path: str
    version: str
    packages: dict[str, str]
    last_install: float  # changes also when a package is installed again under the same version
    import_roots: list[str]
    editable_projects: list[str]

    @classmethod
    def probe(cls, path: str, variables: Mapping[str, str]) -> "Interpreter":
        found = shutil.which(path, path=variables.get("PATH"))
        if found is None:
            raise PerfwatchError(f"the interpreter {path} does not exist")
        with tempfile.TemporaryDirectory(prefix="perfwatch-") as scratch:
            output = Path(scratch, "interpreter.json")
            command = [found, str(BENCH_FOLDER / "probe.py"), str(output)]
            try:
                done = subprocess.run(
                    command,
                    cwd=scratch,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=PROBE_TIMEOUT,
                )
                described = cls(path=found, **json.loads(output.read_text())) if output.exists() else None
            except (OSError, subprocess.TimeoutExpired) as error:
                raise PerfwatchError(f"the interpreter {path} cannot be run: {error}") from None
        if described is None or tuple(map(int, described.version.split(".")[:2])) < OLDEST_PYTHON:
            said = done.stderr.decode(errors="replace")[-500:].strip()
            raise PerfwatchError(f"{path} is not Python 3.9 or later. {said}".strip())
        return described


def inherited_variables() -> dict[str, str]:
    """This process's, less perfwatch's credentials. `python` and `pip` mean perfwatch's own interpreter."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("PERFWATCH_") and name not in REPOSITORY_VARIABLES
    }
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), variables.get("PATH", os.defpath)])
    if variables.get("PYTHONPATH"):
        entries = variables["PYTHONPATH"].split(os.pathsep)
        variables["PYTHONPATH"] = os.pathsep.join(str(Path(entry).resolve()) for entry in entries)
    return variables


def without_checkout(variables: Mapping[str, str], checkout: Path) -> dict[str, str]:
    entries = variables.get("PYTHONPATH", "").split(os.pathsep)
    kept = [entry for entry in entries if entry and not Path(entry).is_relative_to(checkout)]
    others = {name: value for name, value in variables.items() if name != "PYTHONPATH"}
    return others | ({"PYTHONPATH": os.pathsep.join(kept)} if kept else {})
