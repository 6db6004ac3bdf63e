"""Run BERT-style layers on prompts laid end to end, with no padding."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from kpt.models.kernels import Linear, fastest_linear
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
    """Products run in `dtype`; the residual stream stays in fp32, which keeps bf16 accurate."""

    def __init__(self, base_model: Any, dtype: torch.dtype) -> None:
        layers, parts = _LAYOUTS[base_model.config.model_type]
        self._embeddings = base_model.embeddings
        self._first_position = first_position(base_model)
        self._device = base_model.device
        self._layers = [
            _Layer(attrgetter(*parts.split())(layer), base_model.config.num_attention_heads, dtype)
            for layer in attrgetter(layers)(base_model)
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
    def __init__(self, parts: Sequence[Any], heads: int, dtype: torch.dtype) -> None:
        query, key, value, mix, self._attention_norm, widen, narrow, self._output_norm = parts

        def linear(*fused: nn.Linear, gelu: bool = False) -> Linear:
            weight = torch.cat([each.weight for each in fused]).to(dtype)
            return fastest_linear(weight, torch.cat([each.bias for each in fused]).to(dtype), gelu)

        self._heads, self._dtype = heads, dtype
        self._query, self._key_value = linear(query), linear(key, value)
        self._mix, self._widen, self._narrow = linear(mix), linear(widen, gelu=True), linear(narrow)

    def __call__(
        self, hidden: Tensor, runs: list[tuple[int, int]], only: Tensor | None = None
    ) -> Tensor:
        """`runs` counts the adjacent prompts of each length; `only` picks one token of each."""
        inputs = hidden.to(self._dtype)
        keys_values = self._key_value(inputs).split([count * length for count, length in runs])
        if only is not None:
            hidden, inputs = hidden[only], inputs[only]
        asking = [count * (length if only is None else 1) for count, length in runs]
        queries = self._query(inputs).split(asking)
        attended = torch.empty_like(inputs)
        for query, key_value, out, (count, _) in zip(
            queries, keys_values, attended.split(asking), runs, strict=True
        ):
            self._attend(query, key_value, out, count)
        # In place: these tensors are this layer's own, and fresh memory costs page faults.
        hidden = self._attention_norm(hidden.add_(self._mix(attended)))
        output: Tensor = self._output_norm(hidden.add_(self._narrow(self._widen(hidden))))
        return output

    def _attend(self, query: Tensor, key_value: Tensor, out: Tensor, count: int) -> None:
        """Attention within each of `count` prompts of one length, which needs no mask."""
        if query.is_cpu:
            # A processor does these small products faster in fp32.
            query, key_value = query.float(), key_value.float()
        split = (self._heads, query.shape[1] // self._heads)
        key, value = key_value.view(count, -1, 2, *split).permute(2, 0, 3, 1, 4)
        mixed = scaled_dot_product_attention(
            query.view(count, -1, *split).transpose(1, 2), key, value
        )
        out.view(count, -1, *split).copy_(mixed.transpose(1, 2))
