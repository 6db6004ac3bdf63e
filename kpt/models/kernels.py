"""Linear layers for inference. The only file that uses torch's private operators."""

from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor
from torch.nn import functional

Linear = Callable[[Tensor], Tensor]


def plain_linear(weight: Tensor, bias: Tensor, gelu: bool = False) -> Linear:
    def apply(inputs: Tensor) -> Tensor:
        outputs = functional.linear(inputs.to(weight.dtype), weight, bias)
        return torch.ops.aten.gelu_(outputs) if gelu else outputs

    return apply


def fastest_linear(weight: Tensor, bias: Tensor, gelu: bool = False) -> Linear:
    """oneDNN wins with AVX-512; on narrower processors torch's own product is faster."""
    if weight.device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512":
        # The operators may be missing from this build, or the processor may lack the type.
        with suppress(AttributeError, RuntimeError):
            return onednn_linear(weight, bias, gelu)
    return plain_linear(weight, bias, gelu)


def onednn_linear(weight: Tensor, bias: Tensor, gelu: bool = False) -> Linear:
    """Like `plain_linear`, with the weight laid out once and the activation fused."""
    operators, dtype = torch.ops.mkldnn, weight.dtype
    packed = operators._reorder_linear_weight(weight, 1024)
    activation, algorithm = ("gelu", "none") if gelu else ("none", "")

    def apply(inputs: Tensor) -> Tensor:
        outputs: Tensor = operators._linear_pointwise(
            inputs.to(dtype), packed, bias, activation, [], algorithm
        )
        return outputs

    # Fail now, while the plain path can still take over.
    apply(weight.new_zeros(1, weight.shape[1]))
    return apply
