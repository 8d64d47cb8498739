"""Finds a commit's prebuilt wheel, and installs it beside that commit's tree."""

import glob
import importlib.util
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx2

from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.interpreter import Interpreter
from perfwatch.measure.builds.prebuilt import MissingArtifactError, filled_in
from perfwatch.measure.repository import Revision
from perfwatch.measure.workers.wrappers import WRAPPER_VARIABLE, run_to_end

WHEEL_FOLDER = ".perfwatch-wheel"  # in the tree
WHEEL_SCRIPTS = "bin"  # in that
DOWNLOAD_TIMEOUT = 60  # between two pieces
ABSENT = (403, 404, 410)  # S3 answers 403 for a key that it does not have


@dataclass(frozen=True)
class Wheel:
    revision: Revision
    location: Path | str  # a file, or an address

    @classmethod
    def of(cls, revision: Revision, template: str) -> "Wheel":
        named = filled_in(template, revision)
        if re.match("https?://", named):
            return cls(revision, named)
        pattern = str(Path(named).expanduser())
        root = revision.repository.root
        found = sorted(root / name for name in glob.glob(pattern, root_dir=root))  # noqa: PTH207
        if not found:
            raise MissingArtifactError(f"{revision.short} has no wheel: nothing matches {root / pattern}")
        if len(found) > 1:
            raise PerfwatchError(f"`wheel` must match one file, and matches {found[0]} and {found[1]}")
        return cls(revision, found[0])

    @property
    def name(self) -> str:
        if isinstance(self.location, Path):
            return self.location.name
        return unquote(urlsplit(self.location).path).rpartition("/")[2]

    @property
    def identity(self) -> list[object]:
        if isinstance(self.location, str):
            return [self.location]
        status = self.location.stat()
        return [str(self.location), status.st_size, status.st_mtime_ns]

    @property
    def package(self) -> dict[str, str]:
        """Its name and version, which pip holds the file's name to."""
        name, version, *_ = self.name.split("-")
        return {name.lower().replace("_", "-"): version}

    def install(
        self, tree: Path, interpreter: Interpreter, variables: Mapping[str, str], timeout: float
    ) -> None:
        file = tree.parent / self.name  # in the cache, where a wrapper can see it
        if isinstance(self.location, Path):
            shutil.copyfile(self.location, file)
        else:
            self._download(self.location, file)
        options = ["--quiet", "--no-deps", "--no-index", "--target", str(tree / WHEEL_FOLDER), str(file)]
        done = run_to_end(
            interpreter.path, [*_installer(interpreter, variables), *options], variables, timeout
        )
        file.unlink()
        if done.problem:
            raise PerfwatchError(
                f"{self.name}, the wheel of {self.revision.short}, cannot be installed: {done.problem}"
            )

    def _download(self, address: str, file: Path) -> None:
        shown = re.sub(r"(?<=//)[^/]*@|[?#].*", "", address)  # either may hold a credential
        try:
            with httpx2.stream("GET", address, follow_redirects=True, timeout=DOWNLOAD_TIMEOUT) as response:
                if not response.is_success:
                    answer = f"{shown} answers {response.status_code} {response.reason_phrase}"
                    if response.status_code in ABSENT:
                        raise MissingArtifactError(f"{self.revision.short} has no wheel: {answer}")
                    raise PerfwatchError(answer)
                with file.open("wb") as output:
                    output.writelines(response.iter_bytes())
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise PerfwatchError(f"{shown} cannot be fetched: {error}") from None


def _installer(interpreter: Interpreter, variables: Mapping[str, str]) -> list[str]:
    """An environment that uv made has no pip."""
    install = ["install", "--no-compile", "--disable-pip-version-check"]
    if "pip" in interpreter.packages:
        return [interpreter.path, "-m", "pip", *install]
    if WRAPPER_VARIABLE not in variables and importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "--python", interpreter.path, *install]
    if WRAPPER_VARIABLE in variables or shutil.which("uv", path=variables["PATH"]):
        return ["uv", "pip", "install", "--python", interpreter.path]
    raise PerfwatchError(f"to install a wheel, {interpreter.path} needs pip, or PATH needs uv")
