"""Prints CUDA's first device as JSON. A script, because a process that has started CUDA is changed for good.

Only CUDA knows what CUDA_VISIBLE_DEVICES selects: NVML ignores it, and numbers the cards differently.
"""

import ctypes
import json
import uuid


def first_device() -> dict[str, str]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"absent": "no NVIDIA driver is installed"}
    device, name, identity = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    status = (
        cuda.cuInit(0)
        or cuda.cuDeviceGet(ctypes.byref(device), 0)
        or cuda.cuDeviceGetName(name, len(name), device)
        or cuda.cuDeviceGetUuid_v2(identity, device)  # _v2 tells MIG slices apart
    )
    if status:
        message = ctypes.c_char_p()
        cuda.cuGetErrorString(status, ctypes.byref(message))
        return {"absent": f"CUDA says: {(message.value or b'unknown error').decode()}"}
    return {"uuid": str(uuid.UUID(bytes=identity.raw)), "name": name.value.decode()}


if __name__ == "__main__":
    print(json.dumps(first_device()))
