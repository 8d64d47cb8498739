"""What NVML knows to be wrong with a card."""

import logging
from collections import Counter
from typing import Any

import pynvml

from perfwatch.measure.hardware.gpu import Gpu, optional

# These mean a broken commit and not a broken machine. NVIDIA's Kubernetes device plugin passes over all
# but 69 and 137, which the Xid catalogue puts down to the program.
PROGRAM_XIDS = {
    13: "graphics engine exception",
    31: "memory page fault",
    43: "stopped processing after a fault in the program",
    45: "clean-up after an earlier error or a kill",
    68: "video decoder exception",
    69: "graphics engine class error",
    109: "context switch timeout",
    137: "illegal access to a peer over NVLink",
}
UNREACHABLE = {
    pynvml.NVML_ERROR_GPU_IS_LOST: "NVML has lost the card",
    pynvml.NVML_ERROR_RESET_REQUIRED: "the card needs a reset",
}
WHOLE_CARD = 0xFFFFFFFF  # the instance of an event that concerns no single MIG slice
EVENT_WAIT_MS = 5  # not 0, which some of NVIDIA's documents say waits for ever
MOST_EVENTS = 10_000  # a failing card can raise them without end

_logger = logging.getLogger(__name__)


class FaultWatch:
    """Hears of Xids from the moment that it is made. A sensor that the card lacks reports nothing."""

    def __init__(self, gpu: Gpu) -> None:
        self._id, self._card, self._instance = gpu.uuid, gpu.handle, None
        if gpu.handle is not None and gpu.uuid.startswith("MIG-"):  # only whole cards have these sensors
            self._card = optional(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, gpu.handle)
            self._instance = optional(pynvml.nvmlDeviceGetGpuInstanceId, gpu.handle)
        self._events = self._register()
        if self._events is None:
            _logger.warning("NVML does not report the Xid errors of %s", self._id)

    def ecc_errors(self) -> int | None:
        """Uncorrected, since the driver was loaded."""
        if self._card is None:
            return None
        kind = (pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC)
        count = optional(pynvml.nvmlDeviceGetTotalEccErrors, self._card, *kind)
        return None if count is None else int(count)

    def faults(self) -> list[str]:
        """Whatever is still wrong, then the Xids since the last call."""
        faults = self._lasting_faults()
        for xid, count in self._drain_xids().items():
            seen = f"Xid {xid}" if count == 1 else f"Xid {xid}, {count} times"
            if xid in PROGRAM_XIDS:
                _logger.info("A program caused %s on %s: %s", seen, self._id, PROGRAM_XIDS[xid])
            else:
                faults.append(seen)
        return faults

    def _register(self) -> Any:
        if self._card is None or (events := optional(pynvml.nvmlEventSetCreate)) is None:
            return None
        try:
            pynvml.nvmlDeviceRegisterEvents(self._card, pynvml.nvmlEventTypeXidCriticalError, events)
        except pynvml.NVMLError:
            optional(pynvml.nvmlEventSetFree, events)
            return None
        return events

    def _lasting_faults(self) -> list[str]:
        if self._card is None:
            return []
        try:
            pynvml.nvmlDeviceGetMemoryInfo(self._card)  # any question that has to reach the card would do
        except pynvml.NVMLError as error:
            if error.value in UNREACHABLE:
                return [UNREACHABLE[error.value]]
        *_, remapping_failed = optional(pynvml.nvmlDeviceGetRemappedRows, self._card) or [False]
        return ["a faulty row of memory could not be remapped"] if remapping_failed else []

    def _drain_xids(self) -> Counter[int]:
        xids: Counter[int] = Counter()
        if self._events is None:
            return xids
        for _ in range(MOST_EVENTS):
            if (event := optional(pynvml.nvmlEventSetWait_v2, self._events, EVENT_WAIT_MS)) is None:
                break
            if self._instance is None or event.gpuInstanceId in (self._instance, WHOLE_CARD):
                xids[event.eventData] += 1
        return xids
