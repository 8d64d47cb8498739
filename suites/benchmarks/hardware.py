"""Llama-class shapes in bf16 on a GPU; small ones in float32 on a CPU."""

import torch

ON_GPU = torch.cuda.device_count() > 0  # unlike is_available(), this leaves the process safe to fork
DEVICE = "cuda" if ON_GPU else "cpu"
DTYPE = torch.bfloat16 if ON_GPU else torch.float32

if not ON_GPU:
    torch.set_num_threads(1)  # threads that wait for each other magnify every disturbance


def random_tensor(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device=DEVICE, dtype=DTYPE)
