"""The machine that measures: its testbed, its environment, and the lock on its GPU."""

import os
import platform
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from perfwatch import __version__
from perfwatch.analysis.energy import UnusableWindowError
from perfwatch.measure.gpu import Gpu, NoCounterError, NoGpuError
from perfwatch.measure.interpreter import Interpreter
from perfwatch.measure.power import idle_watts
from perfwatch.measure.progress import Progress, Step
from perfwatch.model.run import Testbed


@dataclass
class Machine:
    gpu: Gpu | None
    why_no_gpu: str = ""
    idle_watts: float | None = None

    @classmethod
    def detect(cls, variables: Mapping[str, str]) -> "Machine":
        try:
            return cls(Gpu.first_visible(variables))
        except NoGpuError as absence:
            return cls(None, str(absence))

    @property
    def testbed(self) -> Testbed:
        return Testbed(accelerator=self.gpu.name) if self.gpu else Testbed(cpu=cpu_model())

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
        lock = FileLock(lock_dir / f"perfwatch-{self.gpu.uuid}.lock", mode=0o666)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress(Step(f"Waiting for another perfwatch to finish with {self.gpu.uuid}"))
            lock.acquire()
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
