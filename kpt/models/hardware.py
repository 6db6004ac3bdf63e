"""Choose the device and the precision."""

import torch

from kpt.errors import InputError, check_choice

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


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
    """Resolve "auto" to bf16 only where the hardware computes in it: emulation is slower."""
    check_choice("precision", precision, ["auto", *DTYPES])
    if precision != "auto":
        return precision
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and bool(features.get("avx512_bf16"))
    return "bf16" if native else "fp32"
