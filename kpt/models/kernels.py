"""Linear layers for inference. The only file that uses torch's private operators."""

from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor
from torch.nn import functional

Linear = Callable[[Tensor], Tensor]

# GELU gives no less.
_LEAST_GELU = -0.17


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


def has_int8(device: torch.device) -> bool:
    """Without VNNI, a processor's 8-bit products overflow."""
    features = torch.cpu.get_capabilities()
    has_vnni = bool(features.get("avx512_vnni") or features.get("avx_vnni"))
    return device.type == "cpu" and has_vnni and hasattr(torch.ops.onednn, "qlinear_pointwise")


class Int8Linear:
    """Like `plain_linear`, in 8 bits. Its first input must be a typical one.

    A few channels are far larger than the others, and would leave them no bits; the first input
    shows which, and the weight takes over part of their size. Each token then gets a scale of its
    own, so nothing is clipped, and no text's result depends on the others in its batch.
    """

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool, follows_gelu: bool) -> None:
        self._unprepared: Tensor | None = weight
        self._bias, self._gelu = bias, gelu
        # The code of the origin. What GELU gives has a floor, so it needs no codes below that.
        self._zero = 0 if follows_gelu else 128

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._unprepared is not None:
            self._prepare(self._unprepared, inputs.float())
        even = torch.addcmul(self._offsets, inputs, self._factors)
        scales = even.amax(dim=1, keepdim=True)
        if self._zero:
            scales = torch.maximum(scales, -even.amin(dim=1, keepdim=True))
        scales = scales.clamp_(min=1e-9).div_(255 - self._zero)
        codes = even.div_(scales).add_(self._zero + 0.5).to(torch.uint8)
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, self._zero, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self._bias, outputs, scales, out=outputs)
        return torch.ops.aten.gelu_(outputs) if self._gelu else outputs

    def _prepare(self, weight: Tensor, sample: Tensor) -> None:
        mean = sample.mean(dim=0)
        origin = mean if self._zero else torch.full_like(mean, _LEAST_GELU)
        reach = (sample - origin).abs().amax(dim=0)
        smoothing = (reach.clamp(min=reach.median()) / weight.norm(dim=0).clamp(min=1e-6)).sqrt()
        smoothing.clamp_(min=1e-6)
        smoothed = weight * smoothing
        steps = smoothed.abs().amax(dim=1).clamp(min=1e-9) / 127
        codes = smoothed.div_(steps[:, None]).round_()
        # The bias also makes up for what rounding the weight does to the mean input.
        self._bias = self._bias + weight @ mean - steps * (codes @ ((mean - origin) / smoothing))
        packed = torch.ops.onednn.qlinear_prepack(codes.to(torch.int8), [1024, weight.shape[1]])
        self._weight = packed, steps, torch.zeros(len(steps), dtype=torch.long)
        self._factors, self._offsets = 1 / smoothing, -origin / smoothing
        self._unprepared = None
