"""The card's sensors, through NVML. Read only: perfwatch never changes a clock or a limit."""

import ctypes
import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pynvml

CLOCK_REASONS = {
    0x2: "application clocks",
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "software thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
    0x100: "display clocks",
}
# Fields that count the nanoseconds spent under a reason. Unlike the mask, they miss nothing between reads.
REASON_COUNTERS = {0x4: 74, 0x20: 269, 0x40: 270, 0x80: 271}
PROBE = Path(__file__).with_name("cuda_device.py")
PROBE_TIMEOUT = 120
LEAST_CONTEXT_BYTES = 2**28  # an idle card shows a few megabytes in use, and any CUDA context more than this
CPU_MASK_WORDS = 64


class NoGpuError(Exception):
    """The message says why there is none."""


class NoDriverError(NoGpuError):
    """The host is not meant to have one, as opposed to having one that does not work."""


class NoCounterError(Exception):
    """The message says why energy cannot be read."""


@dataclass(frozen=True)
class SensorReading:
    clock_mhz: int | None
    memory_clock_mhz: int | None
    temperature_c: int | None
    reason_mask: int
    reason_nanoseconds: dict[int, int]
    pids: list[int]  # of the processes computing on the card


class Gpu:
    """Any sensor may be missing; its readings are then None."""

    def __init__(self, uuid: str, name: str, selector: str | None = None) -> None:
        self.name, self.uuid, self._selector = name, f"GPU-{uuid}", selector
        self.handle: Any = None
        self._no_energy: str | None = None
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            self._no_energy = f"NVML cannot start: {error}"
            return
        for candidate in (f"GPU-{uuid}", f"MIG-{uuid}"):
            if (handle := optional(pynvml.nvmlDeviceGetHandleByUUID, candidate)) is not None:
                self.handle, self.uuid = handle, candidate
                break
        if self.handle is None:
            self._no_energy = f"NVML does not know the card {uuid}"
        elif self.uuid.startswith("MIG-") or self._ask(pynvml.nvmlDeviceIsMigDeviceHandle):
            self.uuid = f"MIG-{uuid}"
            self._no_energy = "a MIG slice has no energy counter of its own"

    @classmethod
    def all_visible(cls, variables: Mapping[str, str]) -> list["Gpu"]:
        """In CUDA's order. Never empty."""
        devices, chosen = _visible_devices(variables), variables.get("CUDA_VISIBLE_DEVICES")
        selectors = map(str.strip, chosen.split(",")) if chosen else map(str, range(len(devices)))
        return [cls(**device, selector=next(selectors, None)) for device in devices]

    @property
    def selector(self) -> str:
        """Its name in CUDA_VISIBLE_DEVICES. A number stays one, since some engines fail on a UUID there."""
        return self._selector or self.uuid

    def facts(self) -> dict[str, str]:
        if self.handle is None:
            return {"gpu": self.uuid}
        limit = self._ask(pynvml.nvmlDeviceGetEnforcedPowerLimit)
        cuda = optional(pynvml.nvmlSystemGetCudaDriverVersion)
        facts = {
            "gpu": self.uuid,
            "driver": optional(pynvml.nvmlSystemGetDriverVersion),
            "cuda": cuda and f"{cuda // 1000}.{cuda % 1000 // 10}",
            "power_limit": limit and f"{limit / 1000:g} W",
        }
        return {name: value for name, value in facts.items() if value}

    def free_bytes(self) -> int | None:
        memory = self._ask(pynvml.nvmlDeviceGetMemoryInfo)
        return None if memory is None else int(memory.free)

    def total_bytes(self) -> int | None:
        memory = self._ask(pynvml.nvmlDeviceGetMemoryInfo)
        return None if memory is None else int(memory.total)

    def capability(self) -> tuple[int, int] | None:
        found = self._ask(pynvml.nvmlDeviceGetCudaComputeCapability)
        return None if found is None else (found[0], found[1])

    def pids(self) -> list[int]:
        """Of the processes computing on the card."""
        return [process.pid for process in self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses) or []]

    def unlisted_bytes(self) -> int:
        """Memory in use while NVML lists no process. Newer drivers leave out those of other containers."""
        # The first version of the call counts what the driver reserves as used.
        memory = self._ask(pynvml.nvmlDeviceGetMemoryInfo, pynvml.nvmlMemory_v2)
        if memory is None or memory.used < LEAST_CONTEXT_BYTES:
            return 0
        is_listed = self.pids() or self._ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses)
        return 0 if is_listed else int(memory.used)

    def node_cpus(self) -> frozenset[int]:
        """Those of its NUMA node. Empty if that is not known."""
        words = self._ask(pynvml.nvmlDeviceGetCpuAffinity, CPU_MASK_WORDS) or ()
        bits = 8 * ctypes.sizeof(ctypes.c_ulong)
        return frozenset(
            at * bits + bit for at, word in enumerate(words) for bit in range(bits) if word >> bit & 1
        )

    def millijoules(self) -> int:
        if self._no_energy:
            raise NoCounterError(self._no_energy)
        try:
            return int(pynvml.nvmlDeviceGetTotalEnergyConsumption(self.handle))
        except pynvml.NVMLError as error:
            raise NoCounterError(f"the card's energy counter cannot be read: {error}") from None

    def read(self) -> SensorReading:
        counters = self._ask(pynvml.nvmlDeviceGetFieldValues, list(REASON_COUNTERS.values())) or []
        return SensorReading(
            clock_mhz=self._ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=self._ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
            temperature_c=self._ask(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU),
            reason_mask=self._ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons) or 0,
            reason_nanoseconds={
                reason: counter.value.ullVal
                for reason, counter in zip(REASON_COUNTERS, counters, strict=False)
                if counter.nvmlReturn == pynvml.NVML_SUCCESS
            },
            pids=self.pids(),
        )

    def _ask(self, query: Callable[..., Any], *arguments: Any) -> Any:
        return None if self.handle is None else optional(query, self.handle, *arguments)


def _visible_devices(variables: Mapping[str, str]) -> list[dict[str, str]]:
    command = [sys.executable, "-I", "-S", str(PROBE)]
    try:
        probe = subprocess.run(command, env=variables, capture_output=True, check=True, timeout=PROBE_TIMEOUT)
    except subprocess.SubprocessError:
        raise NoGpuError("the CUDA driver crashed or hung when asked for its devices") from None
    answer = json.loads(probe.stdout)
    if "no_driver" in answer:
        raise NoDriverError(answer["no_driver"])
    if "failure" in answer:
        raise NoGpuError(answer["failure"])
    return list(answer["devices"])


def optional(query: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None
