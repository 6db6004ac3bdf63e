"""Run BERT-style layers on prompts laid end to end, with no padding."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from kpt.models.hardware import DTYPES, wide_type
from kpt.models.kernels import Int8Linear, Linear, fastest_linear
from kpt.template import Prompt

# Where each family keeps its layers, and the parts of one layer.
_BERT = (
    "encoder.layer",
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
)
_DISTILBERT = (
    "transformer.layer",
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
)
_LAYOUTS = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "camembert": _BERT,
    "distilbert": _DISTILBERT,
}


def can_pack(config: Any) -> bool:
    return (
        config.model_type in _LAYOUTS
        and getattr(config, "hidden_act", getattr(config, "activation", None)) == "gelu"
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not getattr(config, "is_decoder", False)
    )


def first_position(base_model: nn.Module) -> int:
    """RoBERTa numbers its positions from just after the padding id, BERT from 0."""
    table = getattr(getattr(base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return 0 if padding is None else padding + 1


class PackedEncoder:
    """Products run in `precision`; the residual stream stays in fp32, which keeps them accurate."""

    def __init__(self, base_model: Any, precision: str) -> None:
        layers, parts = _LAYOUTS[base_model.config.model_type]
        self._embeddings = base_model.embeddings
        self._first_position = first_position(base_model)
        self._device = base_model.device
        heads, stack = base_model.config.num_attention_heads, attrgetter(layers)(base_model)
        self._layers = [
            _Layer(attrgetter(*parts.split())(layer), heads, precision, layer is stack[-1])
            for layer in stack
        ]

    def __call__(self, prompts: Sequence[Prompt], masks_only: bool) -> Tensor:
        """The last hidden states: (prompts, hidden) at the masks, or else (tokens, hidden)."""
        lengths = [len(prompt.ids) for prompt in prompts]
        ids = self._tensor([i for prompt in prompts for i in prompt.ids])
        positions = self._tensor([i for length in lengths for i in range(length)])
        hidden = self._embeddings(
            input_ids=ids[None], position_ids=positions[None] + self._first_position
        )[0]
        runs = [(len(list(run)), length) for length, run in groupby(lengths)]
        for layer in self._layers[:-1]:
            hidden = layer(hidden, runs)
        starts = (positions == 0).nonzero()[:, 0]
        masks = starts + self._tensor([prompt.mask for prompt in prompts])
        return self._layers[-1](hidden, runs, masks if masks_only else None)

    def _tensor(self, values: list[int]) -> Tensor:
        return torch.tensor(values, device=self._device)


class _Layer:
    def __init__(self, parts: Sequence[Any], heads: int, precision: str, is_last: bool) -> None:
        query, key, value, mix, self._attention_norm, widen, narrow, self._output_norm = parts
        self._heads, self._width = heads, len(query.weight)
        self._dtype = DTYPES.get(precision) or wide_type(precision, query.weight.device)

        def linear(weight: Tensor, bias: Tensor, gelu: bool = False) -> Linear:
            if precision == "int8":
                return Int8Linear(weight, bias, gelu, follows_gelu=weight is narrow.weight)
            return fastest_linear(weight.to(self._dtype), bias.to(self._dtype), gelu)

        scale = (self._width // heads) ** -0.5
        weights = torch.cat([scale * query.weight, key.weight, value.weight])
        # The key's bias adds the same to all of a query's scores, and would only cost them bits.
        biases = torch.cat([scale * query.bias, torch.zeros_like(key.bias), value.bias])
        # The last layer may need a query at the mask alone.
        sizes = [self._width, 2 * self._width] if is_last else [3 * self._width]
        self._projections = list(map(linear, weights.split(sizes), biases.split(sizes)))
        self._mix, self._narrow = linear(mix.weight, mix.bias), linear(narrow.weight, narrow.bias)
        self._widen = linear(widen.weight, widen.bias, gelu=True)

    def __call__(
        self, hidden: Tensor, runs: list[tuple[int, int]], only: Tensor | None = None
    ) -> Tensor:
        """`runs` counts the adjacent prompts of each length; `only` picks one token of each."""
        projected = self._projections[-1](hidden).to(self._dtype)
        keys_values = projected[:, -2 * self._width :]
        hidden = hidden if only is None else hidden[only]
        if len(self._projections) > 1:
            projected = self._projections[0](hidden).to(self._dtype)
        attended = torch.empty_like(hidden, dtype=self._dtype)
        asking = [count * (length if only is None else 1) for count, length in runs]
        for query, key_value, out, (count, _) in zip(
            projected[:, : self._width].split(asking),
            keys_values.split([count * length for count, length in runs]),
            attended.split(asking),
            runs,
            strict=True,
        ):
            self._attend(query, key_value, out, count)
        # In place: these tensors are this layer's own, and fresh memory costs page faults.
        hidden = self._attention_norm(hidden.add_(self._mix(attended)))
        output: Tensor = self._output_norm(hidden.add_(self._narrow(self._widen(hidden))))
        return output

    def _attend(self, query: Tensor, key_value: Tensor, out: Tensor, count: int) -> None:
        """Attention within each of `count` prompts of one length, which needs no mask."""
        split = (self._heads, self._width // self._heads)
        key, value = key_value.view(count, -1, 2, *split).permute(2, 0, 3, 1, 4)
        query = query.view(count, -1, *split).transpose(1, 2)
        if query.is_cpu and query.dtype == torch.bfloat16:
            # Plain products go to oneDNN, which is several times faster than the fused kernel.
            scores = query.contiguous() @ key.contiguous().mT
            mixed = scores.float().softmax(dim=-1).to(value.dtype) @ value.contiguous()
        else:
            mixed = scaled_dot_product_attention(query, key, value, scale=1.0)
        out.view(count, -1, *split).copy_(mixed.transpose(1, 2))
