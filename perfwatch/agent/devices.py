"""The devices that an agent measures on: finding them, holding them and examining them."""

import socket
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from perfwatch.agent.canary import CanaryError, run_canary
from perfwatch.agent.faults import FaultWatch
from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.interpreter import inherited_variables
from perfwatch.measure.hardware.gpu import Gpu, NoCounterError, NoDriverError, NoGpuError
from perfwatch.measure.hardware.locks import DeviceLock
from perfwatch.measure.hardware.machine import Machine
from perfwatch.model.agent import Check
from perfwatch.model.fields import storable

# What a Check can hold.
MOST_FAULTS = 20
MOST_ECC_ERRORS = 1_000_000


@dataclass
class Held:
    locks: dict[str, DeviceLock] = field(default_factory=dict)
    busy: dict[str, str] = field(default_factory=dict)  # why each device that was not free was not

    @property
    def ids(self) -> list[str]:
        return list(self.locks)

    def keep(self, ids: Collection[str]) -> None:
        """Lets go of the others."""
        for device in self.ids:
            if device not in ids:
                self.locks.pop(device).release()


class Rack:
    """Cards of one model, or with no cards the host's CPU."""

    def __init__(
        self, gpus: Sequence[Gpu], lock_dir: Path, variables: Mapping[str, str] | None = None
    ) -> None:
        if len({gpu.name for gpu in gpus}) > 1:
            cards = ", ".join(f"{gpu.uuid} ({gpu.name})" for gpu in gpus)
            raise PerfwatchError(
                f"the cards are of different models: {cards}; "
                "run an agent for each model, and choose its cards with CUDA_VISIBLE_DEVICES"
            )
        self._gpus = {gpu.uuid: gpu for gpu in gpus}
        self._watches = {gpu.uuid: FaultWatch(gpu) for gpu in gpus}
        self._lock_dir = lock_dir
        self._canary_variables = inherited_variables() if variables is None else variables
        self.ids = list(self._gpus) or [f"cpu-{socket.gethostname()}"]
        self.testbed = Machine(gpus[0] if gpus else None).testbed

    @classmethod
    def detect(cls, variables: Mapping[str, str], lock_dir: Path) -> "Rack":
        """Every card that CUDA shows a process with these variables."""
        try:
            gpus = [] if variables.get("CUDA_VISIBLE_DEVICES") == "" else Gpu.all_visible(variables)
        except NoDriverError:
            gpus = []
        except NoGpuError as failure:  # a broken GPU host must not pass for a CPU testbed
            raise PerfwatchError(
                f"this host has an NVIDIA driver but no usable card ({failure}); "
                "to measure on its CPU, set CUDA_VISIBLE_DEVICES to an empty value"
            ) from None
        return cls(gpus, lock_dir, variables)

    @contextmanager
    def hold_free(self) -> Iterator[Held]:
        """Locks every device that nobody is using, and waits for none."""
        held = Held()
        try:
            for device in self.ids:
                lock = DeviceLock(self._lock_dir, device)
                if not lock.take_if_free():
                    held.busy[device] = "another perfwatch holds it"
                    continue
                held.locks[device] = lock
                if device in self._gpus and (pids := self._gpus[device].pids()):
                    held.busy[device] = f"another process is using it (pid {', '.join(map(str, pids[:3]))})"
                    held.locks.pop(device).release()
            yield held
        finally:
            held.keep([])

    def variables(self, ids: Sequence[str]) -> dict[str, str]:
        """What shows a job these devices and no others."""
        return {"CUDA_VISIBLE_DEVICES": ",".join(ids) if self._gpus else ""}

    def millijoules(self, ids: Sequence[str]) -> int | None:
        """The sum of the energy counters, if every one of the devices has one."""
        try:
            return sum(self._gpus[device].millijoules() for device in ids) if self._gpus else None
        except NoCounterError:
            return None

    def check(self, device: str, with_canary: bool) -> Check | None:
        """None for the CPU. Hold the device while its canary runs."""
        if not self._gpus:
            return None
        gpu, watch = self._gpus[device], self._watches[device]
        canary, faults = None, []
        if with_canary:
            try:
                canary = run_canary(gpu, self._canary_variables)
            except CanaryError as failure:
                faults.append(storable(str(failure)))
        faults += watch.faults()  # after the canary, whose load may bring one out
        ecc_errors = watch.ecc_errors()
        return Check(
            device=device,
            driver=gpu.facts().get("driver"),
            canary=canary,
            ecc_errors=ecc_errors and min(ecc_errors, MOST_ECC_ERRORS),
            faults=faults[:MOST_FAULTS],
        )
