"""The machine that measures: its testbed, its environment, and the lock on its GPU."""

import fcntl
import os
import platform
import re
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from perfwatch import __version__
from perfwatch.analysis.energy import UnusableWindowError
from perfwatch.errors import PerfwatchError
from perfwatch.measure.gpu import Gpu, NoCounterError, NoGpuError
from perfwatch.measure.interpreter import Interpreter
from perfwatch.measure.power import idle_watts
from perfwatch.measure.progress import Progress, Step
from perfwatch.measure.reuse import Reuse
from perfwatch.model.run import Testbed

LOCK_POLL_SECONDS = 0.05


class DeviceLock:
    """One holder for each device, whichever user it runs as. No program that the holder starts inherits it.

    Not a `FileLock`, which refuses a file that another user made in /tmp.
    """

    def __init__(self, lock_dir: Path, device: str) -> None:
        self._path = lock_dir / f"perfwatch-{device}.lock"
        self._descriptor: int | None = None

    def take_if_free(self) -> bool:
        try:
            descriptor = self._open()
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                os.close(descriptor)
                raise
        except BlockingIOError:
            return False
        except OSError as error:
            raise PerfwatchError(
                f"cannot lock {self._path}: {error.strerror}; PERFWATCH_LOCK_DIR chooses the folder"
            ) from None
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough while a fork has a copy
            os.close(descriptor)

    def _open(self) -> int:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        except FileExistsError:
            # Without O_CREAT, which Linux may refuse for another user's file in /tmp.
            return os.open(self._path, os.O_RDWR | os.O_NOFOLLOW)
        with suppress(PermissionError):  # some file systems have no modes
            os.fchmod(descriptor, 0o666)  # whatever the umask
        return descriptor


@dataclass
class Machine:
    gpu: Gpu | None
    why_no_gpu: str = ""
    idle_watts: float | None = None
    reuse: Reuse | None = None  # without it, each session starts from nothing

    @classmethod
    def detect(cls, variables: Mapping[str, str]) -> "Machine":
        try:
            return cls(Gpu.first_visible(variables))
        except NoGpuError as absence:
            return cls(None, str(absence))

    @property
    def testbed(self) -> Testbed:
        return Testbed(accelerator=self.gpu.name) if self.gpu else Testbed(cpu=cpu_model())

    def cards_for(self, gpus: int) -> Gpu | None:
        """The sensors of what a case that needs so many runs on."""
        return self.gpu

    def environment(self, interpreter: Interpreter | None) -> dict[str, str]:
        facts = {
            "host": socket.gethostname(),
            "os": f"{platform.system()} {platform.release()}",
            "cpu": cpu_model(),
            "cpu_count": str(os.cpu_count()),
            "perfwatch": __version__,
        }
        if self.gpu:
            facts |= self.gpu.facts()
        if interpreter:  # a commit that does not build has none
            facts["python"] = interpreter.version
            facts |= {f"package:{name}": version for name, version in sorted(interpreter.packages.items())}
        return facts

    @contextmanager
    def claim(self, lock_dir: Path, progress: Progress) -> Iterator[None]:
        """Waits until no other perfwatch is measuring on the card, and reads its idle power."""
        if self.gpu is None:
            yield
            return
        lock = DeviceLock(lock_dir, self.gpu.uuid)
        if not lock.take_if_free():
            progress(Step(f"Waiting for another perfwatch to finish with {self.gpu.uuid}"))
            while not lock.take_if_free():
                time.sleep(LOCK_POLL_SECONDS)
        try:
            if self.idle_watts is None and not self.gpu.read().pids:
                with suppress(NoCounterError, UnusableWindowError):
                    self.idle_watts = idle_watts(self.gpu)
            yield
        finally:
            lock.release()


def cpu_model() -> str:
    described = Path("/proc/cpuinfo")
    model = described.exists() and re.search(r"^model name\s*: (.+)$", described.read_text(), re.MULTILINE)
    return model[1].strip() if model else platform.processor() or platform.machine()
