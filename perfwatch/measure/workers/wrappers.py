"""Starts a side's processes, through its wrapper command if it has one.

`docker run` hands on no variables, descriptors or working directory, and shows none of this machine's files.
So a wrapper is asked only to run a command, and to show the cache and the temporary folder at their own
paths. bench/enter.py takes the rest from a file.
"""

import importlib.util
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import perfwatch.bench
from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.cache import cached_folder, key_of
from perfwatch.measure.builds.prebuilt import filled_in
from perfwatch.measure.logs import tail
from perfwatch.measure.repository import Revision

BENCH_FOLDER = Path(perfwatch.bench.__file__).parent
LENT_PACKAGES = ("perfwatch", "asv_runner", "pympler")
# A side's wrapper is one of its variables, so that two sides never share a fork server across two images.
WRAPPER_VARIABLE = "PERFWATCH_WRAPPER"
ALWAYS_PASSED = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


@dataclass(frozen=True)
class Wrapper:
    words: list[str]
    runtime: str  # a copy of the lent packages, in the cache
    passed: list[str]  # the variables that are set inside; the image's own PATH and the like must stand

    @classmethod
    def among(cls, variables: Mapping[str, str]) -> "Wrapper | None":
        return cls(**json.loads(variables[WRAPPER_VARIABLE])) if WRAPPER_VARIABLE in variables else None

    def as_variable(self, passed: Collection[str] = ()) -> dict[str, str]:
        return {WRAPPER_VARIABLE: json.dumps(asdict(self) | {"passed": sorted({*self.passed, *passed})})}


@contextmanager
def open_wrapper(template: str, revision: Revision, cache: Path) -> Iterator[Wrapper]:
    if sys.platform != "linux":
        raise PerfwatchError("`wrapper` works only on Linux")
    values = {"cache": cache, "tmp": tempfile.gettempdir(), "uid": os.getuid(), "gid": os.getgid()}
    program, *rest = (
        filled_in(word, revision, {name: str(value) for name, value in values.items()})
        for word in shlex.split(template)
    )
    found = shutil.which(revision.repository.root / Path(program).expanduser() if "/" in program else program)
    if found is None:
        raise PerfwatchError(f"the wrapper {program} does not exist, or is not executable")
    files = _lent_files()

    def fill(folder: Path) -> None:
        for name, file in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / name)

    key = key_of({name: (str(file), file.stat().st_mtime_ns) for name, file in files.items()})
    with cached_folder(cache, key, fill, "runtimes") as runtime:
        yield Wrapper([str(found), *rest], str(runtime), list(ALWAYS_PASSED))


def _lent_folders() -> dict[str, Path]:
    specs = {name: importlib.util.find_spec(name) for name in LENT_PACKAGES}
    return {name: Path(spec.origin).parents[1] for name, spec in specs.items() if spec and spec.origin}


def _lent_files() -> dict[str, Path]:
    wanted = {"perfwatch": ("__init__.py", "bench/**/*.py")}
    return {
        str(file.relative_to(folder)): file
        for name, folder in _lent_folders().items()
        for pattern in wanted.get(name, ("**/*.py",))
        for file in (folder / name).glob(pattern)
    }


def bench_script(name: str, variables: Mapping[str, str]) -> str:
    wrapper = Wrapper.among(variables)
    return str((Path(wrapper.runtime, "perfwatch/bench") if wrapper else BENCH_FOLDER) / name)


def boot_command(python: str, variables: Mapping[str, str], *arguments: str) -> list[str]:
    wrapper = Wrapper.among(variables)
    lent = {name: wrapper.runtime if wrapper else str(folder) for name, folder in _lent_folders().items()}
    return [python, bench_script("boot.py", variables), json.dumps(lent), *arguments]


def wrapped(
    python: str, command: Sequence[str], variables: Mapping[str, str], extra: Mapping[str, str], folder: Path
) -> tuple[list[str], dict[str, str]]:
    """What to start, and with which variables, for `command` to run in a temporary `folder`."""
    wrapper = Wrapper.among(variables)
    if wrapper is None:
        return list(command), {**variables, **extra}
    inside = {name: variables[name] for name in wrapper.passed if name in variables} | dict(extra)
    # A file, since any user can read a command line.
    descriptor, order = tempfile.mkstemp(prefix="enter-", suffix=".json", dir=folder)
    with os.fdopen(descriptor, "w") as file:
        json.dump({"command": list(command), "variables": inside, "folder": str(folder)}, file)
    outside = {name: value for name, value in variables.items() if name not in (*inside, WRAPPER_VARIABLE)}
    outside |= {name: os.environ[name] for name in inside if name in os.environ}
    return [*wrapper.words, python, bench_script("enter.py", variables), order], outside


@dataclass(frozen=True)
class Ended:
    problem: str | None
    output: str | None  # what it wrote to a file named "output" in its working directory


def run_to_end(python: str, command: Sequence[str], variables: Mapping[str, str], timeout: float) -> Ended:
    with tempfile.TemporaryDirectory(prefix="perfwatch-", ignore_cleanup_errors=True) as scratch:
        log, output = Path(scratch, "log"), Path(scratch, "output")
        words, environment = wrapped(python, command, variables, {}, Path(scratch))
        with log.open("wb") as printed:
            try:
                process = subprocess.Popen(
                    words,
                    cwd=scratch,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=printed,
                    stderr=printed,
                    start_new_session=True,
                )
            except OSError as error:
                return Ended(f"{words[0]}: {error.strerror}", None)
        try:
            code = process.wait(timeout)
            problem = (tail(log, lines=6) or f"it exited with {code}") if code else None
        except subprocess.TimeoutExpired:
            problem = f"it did not end in {timeout:g} s"
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        return Ended(problem, output.read_text() if output.exists() else None)
