"""The interpreter that runs measured code, and the variables that it sees."""

import json
import os
import shutil
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from perfwatch.errors import PerfwatchError
from perfwatch.git import REPOSITORY_VARIABLES
from perfwatch.measure.workers.wrappers import Wrapper, bench_script, run_to_end

OLDEST_PYTHON = (3, 9)
PROBE_TIMEOUT = 120
PYTHON_VARIABLE = "PERFWATCH_PYTHON"


class InterpreterError(PerfwatchError):
    def __init__(self, message: str, has_started: bool = True) -> None:
        super().__init__(message)
        self.has_started = has_started  # False if its wrapper failed before Python had a word


@dataclass(frozen=True)
class Interpreter:
    path: str
    version: str
    packages: dict[str, str]
    last_install: float  # changes also when a package is installed again under the same version
    import_roots: list[str]
    editable_projects: list[str]

    @classmethod
    def probe(cls, path: str, variables: Mapping[str, str], timeout: float = PROBE_TIMEOUT) -> "Interpreter":
        wrapper = Wrapper.among(variables)
        found = path if wrapper else shutil.which(path, path=variables.get("PATH"))
        if found is None and Path(path).is_dir():
            raise InterpreterError(f"{path} is a folder; name its interpreter, as in {path}/bin/python")
        if found is None:
            raise InterpreterError(f"the interpreter {path} does not exist")
        done = run_to_end(found, [found, bench_script("probe.py", variables), "output"], variables, timeout)
        if done.output is None and wrapper:
            raise _wrapper_failure(wrapper, path, done.problem)
        if done.output is None:
            raise InterpreterError(f"{path} did not run as Python 3.9 or later. {done.problem or ''}".strip())
        facts = json.loads(done.output)
        executable = facts.pop("executable")
        described = cls(path=executable if wrapper else found, **facts)
        if tuple(map(int, described.version.split(".")[:2])) < OLDEST_PYTHON:
            raise InterpreterError(f"{path} is not Python 3.9 or later.")
        return described

    def having(self, modules: Collection[str], variables: Mapping[str, str]) -> set[str]:
        """Those of these top-level modules that are installed in it."""
        command = [self.path, bench_script("probe.py", variables), "output", json.dumps(sorted(modules))]
        without_tree = {name: value for name, value in variables.items() if name != "PYTHONPATH"}
        done = run_to_end(self.path, command, without_tree, PROBE_TIMEOUT)
        if done.output is None:
            raise InterpreterError(f"the interpreter {self.path} cannot be run: {done.problem}")
        return set(json.loads(done.output))


def _wrapper_failure(wrapper: Wrapper, python: str, problem: str | None) -> InterpreterError:
    failure = f"the wrapper, {Path(wrapper.words[0]).name}, did not run {python}"
    if problem is None:
        return InterpreterError(f"{failure}. It must run the words that follow its own, and wait for them")
    if "can't open file" in problem and wrapper.runtime in problem:
        return InterpreterError(f"{failure}. It must share {{cache}} at the same path:\n{problem}")
    return InterpreterError(f"{failure}:\n{problem}", has_started="{tmp}" in problem)


def default_python() -> str:
    """perfwatch's own, unless it is installed apart from the project's packages and was told of theirs."""
    named = os.environ.get(PYTHON_VARIABLE)
    if not named:
        return sys.executable
    if (found := shutil.which(Path(named).expanduser())) is None:
        raise PerfwatchError(f"the interpreter {named} does not exist")
    return str(Path(found).absolute())


def inherited_variables() -> dict[str, str]:
    """This process's, less perfwatch's credentials. `python` and `pip` mean the default interpreter."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("PERFWATCH_") and name not in REPOSITORY_VARIABLES
    }
    variables["PATH"] = first_on_path(Path(default_python()), variables.get("PATH", os.defpath))
    if variables.get("PYTHONPATH"):
        entries = variables["PYTHONPATH"].split(os.pathsep)
        variables["PYTHONPATH"] = os.pathsep.join(str(Path(entry).resolve()) for entry in entries)
    return variables


def first_on_path(python: Path, path: str) -> str:
    # Moving /usr/bin to the front would also change which compiler a build finds.
    is_first = shutil.which(python.name, path=path) == str(python)
    return path if is_first else f"{python.parent}{os.pathsep}{path}"


def without_checkout(variables: Mapping[str, str], checkout: Path) -> dict[str, str]:
    entries = variables.get("PYTHONPATH", "").split(os.pathsep)
    kept = [entry for entry in entries if entry and not Path(entry).is_relative_to(checkout)]
    others = {name: value for name, value in variables.items() if name != "PYTHONPATH"}
    return others | ({"PYTHONPATH": os.pathsep.join(kept)} if kept else {})
