"""The device and precision that this machine is fastest with."""

from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray


@cache
def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def has_bf16(device: torch.device) -> bool:
    """Whether the hardware is faster in bfloat16 than in float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    # Intel's cores gain only with AMX, which some virtual machines hide. Without it, their
    # bfloat16 products take 1.5 times as long as float32 ones.
    needed = "amx_bf16" if "Intel" in capabilities.get("cpu_name", "") else "avx512_bf16"
    return bool(capabilities.get(needed))


def best_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if has_bf16(device) else torch.float32


def upload(values: NDArray[Any], device: torch.device) -> torch.Tensor:
    """The array on the device, without waiting for the work that is queued there."""
    tensor = torch.from_numpy(values)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
