"""Llama-class shapes in bf16 on a GPU; small ones in float32 on a CPU."""

import ctypes
import platform

import torch

ON_GPU = torch.cuda.device_count() > 0  # unlike is_available(), this leaves the process safe to fork
DEVICE = "cuda" if ON_GPU else "cpu"
DTYPE = torch.bfloat16 if ON_GPU else torch.float32
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

if not ON_GPU:
    torch.set_num_threads(1)  # threads that wait for each other magnify every disturbance
    if platform.libc_ver()[0] == "glibc":
        # Whether malloc hands freed tensors back to the OS is a process's luck, and can cost it sixfold.
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 32 * 2**20)


def random_tensor(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device=DEVICE, dtype=DTYPE)
