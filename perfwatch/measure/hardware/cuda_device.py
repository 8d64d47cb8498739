"""Prints CUDA's devices as JSON. A script, because a process that has started CUDA is changed for good.

Only CUDA knows what CUDA_VISIBLE_DEVICES selects: NVML ignores it, and numbers the cards differently.
"""

import ctypes
import json
import uuid
from pathlib import Path

STUB_LIBRARY = 34  # the toolkit's stand-in, which is only there to link against


def list_devices() -> dict[str, object]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return without_library(str(error))
    count = ctypes.c_int()
    if status := cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return refusal(cuda, status)
    devices = []
    device, name, identity = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    for ordinal in range(count.value):
        status = (
            cuda.cuDeviceGet(ctypes.byref(device), ordinal)
            or cuda.cuDeviceGetName(name, len(name), device)
            or cuda.cuDeviceGetUuid_v2(identity, device)  # _v2 tells MIG slices apart
        )
        if status:
            return refusal(cuda, status)
        devices.append({"uuid": str(uuid.UUID(bytes=identity.raw)), "name": name.value.decode()})
    return {"devices": devices} if devices else {"failure": "CUDA sees no device"}


def without_library(reason: str) -> dict[str, object]:
    if Path("/dev/nvidiactl").exists():
        return {"failure": f"the NVIDIA driver is loaded, but its CUDA library cannot be used: {reason}"}
    return {"no_driver": "no NVIDIA driver is installed"}


def refusal(cuda: ctypes.CDLL, status: int) -> dict[str, object]:
    if status == STUB_LIBRARY:
        return without_library("libcuda.so.1 is a stub")
    message = ctypes.c_char_p()
    cuda.cuGetErrorString(status, ctypes.byref(message))
    return {"failure": f"CUDA says: {(message.value or b'unknown error').decode()}"}


if __name__ == "__main__":
    print(json.dumps(list_devices()))
