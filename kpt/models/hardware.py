"""Choose the device and the precision."""

import torch

from kpt.errors import InputError, check_choice
from kpt.models.kernels import has_int8

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(device: str | torch.device | None) -> torch.device:
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    present = [kind for kind, found in available.items() if found]
    if device in (None, "auto"):
        return torch.device(present[0])
    check_choice("On this machine, device", str(device).partition(":")[0], present)
    try:
        return torch.device(device)
    except RuntimeError as error:
        raise InputError(f"{device!r} is not a device; write it like 'cuda:0'.") from error


def choose_precision(precision: str, device: torch.device) -> str:
    """Resolve "auto" to the half precision that the hardware computes in: emulation is slower."""
    check_choice("precision", precision, ["auto", "int8", *DTYPES])
    if precision == "auto" or (precision == "int8" and not has_int8(device)):
        return "bf16" if has_bf16(device) else "fp32" if device.type == "cpu" else "fp16"
    return precision


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def wide_type(precision: str, device: torch.device) -> torch.dtype:
    """For all but the packed encoder's products: fp16 overflows in some models, and in training."""
    is_bf16 = precision == "bf16" or (precision == "int8" and has_bf16(device))
    return torch.bfloat16 if is_bf16 else torch.float32
