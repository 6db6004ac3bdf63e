"""Run a causal model on sequences laid end to end, after a prefix that is computed once.

transformers' own layers do the work, on a batch of one; only attention knows the sequences.
"""

import copy
from collections.abc import Sequence
from contextvars import ContextVar
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.pytorch_utils import Conv1D

from kpt.models.kernels import fastest_linear

# Their attention has no window, cap or bias.
_FAMILIES = ("llama", "gpt2", "qwen2")
_STEP: ContextVar["_Step"] = ContextVar("step")


def can_decode(config: Any) -> bool:
    return config.model_type in _FAMILIES and not getattr(config, "use_sliding_window", False)


class PackedDecoder:
    def __init__(self, module: Any, dtype: torch.dtype) -> None:
        base = module.base_model
        shared = {id(each): each for each in chain(base.parameters(), base.buffers())}
        self.base, self.dtype, self.device = copy.deepcopy(base, shared), dtype, base.device
        self.base.config._attn_implementation = "kpt_packed"
        for parent in list(self.base.modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.Linear | Conv1D):
                    setattr(parent, name, _FastLinear(child, dtype))
        self.head = _FastLinear(module.get_output_embeddings(), dtype)


class Rows:
    """The keys and values of `count` sequences of up to `room` tokens that follow `prefix`."""

    def __init__(
        self, decoder: PackedDecoder, count: int, room: int, prefix: "Rows | None" = None
    ) -> None:
        self.decoder, self.room, self.prefix = decoder, room, prefix
        self.lengths = torch.zeros(count, dtype=torch.long, device=decoder.device)
        # By layer: (2, rows, key heads, room, head width).
        self.stores: dict[int, Tensor] = {}

    def extend(self, tokens: Sequence[Sequence[int]], first_row: int = 0) -> Tensor:
        """Add tokens to adjacent rows, and give their (tokens, width) last hidden states."""
        step = _Step(
            self, slice(first_row, first_row + len(tokens)), [len(each) for each in tokens]
        )
        ids = torch.tensor([[*chain(*tokens)]], device=self.decoder.device)
        positions = step.places + (self.prefix.room if self.prefix else 0)
        mark = _STEP.set(step)
        try:
            output = self.decoder.base(input_ids=ids, position_ids=positions[None], use_cache=False)
        finally:
            _STEP.reset(mark)
        self.lengths[step.rows] += step.counts
        return output.last_hidden_state[0]

    def keep(self, live: Sequence[int]) -> list[int]:
        """Drop the other rows by moving the last live ones into the gaps; give the new order."""
        movers, staying = iter(row for row in live if row >= len(live)), set(live)
        order = [row if row in staying else next(movers) for row in range(len(live))]
        gaps = [row for row, source in enumerate(order) if row != source]
        for store in self.stores.values() if gaps else ():
            store[:, gaps] = store[:, [order[gap] for gap in gaps]]
        self.lengths = self.lengths[order]
        return order


class _Step:
    """Where each new token of one forward pass belongs."""

    def __init__(self, owner: Rows, rows: slice, counts: list[int]) -> None:
        device, before = owner.decoder.device, owner.lengths[rows]
        self.owner, self.rows, self.counts = owner, rows, torch.tensor(counts, device=device)
        steps = torch.arange(max(counts), device=device)
        self.row_of, self.offsets = (steps < self.counts[:, None]).nonzero().T
        self.places = before[self.row_of] + self.offsets
        seen = torch.arange(int(self.places.max()) + 1, device=device)
        # (rows, new tokens, tokens so far)
        self.unseen = seen > (before[:, None] + steps)[:, :, None]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Each is (tokens, heads, head width); several query heads may share a key head."""
        owner, (count, new, seen), (_, heads, width) = self.owner, self.unseen.shape, key.shape
        if layer not in owner.stores:
            shape = (2, len(owner.lengths), heads, owner.room, width)
            owner.stores[layer] = key.new_zeros(shape, dtype=owner.decoder.dtype)
        keys, values = store = owner.stores[layer][:, self.rows, :, :seen]
        store[:, self.row_of, :, self.places] = torch.stack([key, value], dim=1).to(store.dtype)
        queries = store.new_zeros(count, heads, new, query.shape[1] // heads, width)
        queries[self.row_of, :, self.offsets] = query.unflatten(1, (heads, -1)).to(store.dtype)
        scores = (queries.flatten(2, 3) @ keys.mT).unflatten(2, (new, -1))
        scores.masked_fill_(self.unseen[:, None, :, None], -torch.inf)
        if owner.prefix:
            shared_keys, shared_values = owner.prefix.stores[layer][:, 0]
            scores = torch.cat(
                [scores, torch.einsum("rhngw,hpw->rhngp", queries, shared_keys)], dim=-1
            )
        weights = scores.softmax(dim=-1)
        mixed = (weights[..., :seen].flatten(2, 3) @ values).view_as(queries)
        if owner.prefix:
            mixed += torch.einsum("rhngp,hpw->rhngw", weights[..., seen:], shared_values)
        return mixed[self.row_of, :, self.offsets].flatten(1, 2)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: object, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    by_token = (each[0].transpose(0, 1) for each in (query * scaling, key, value))
    return _STEP.get().attend(module.layer_idx, *by_token)[None], None


AttentionInterface.register("kpt_packed", _attention)


class _FastLinear(nn.Module):
    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        super().__init__()
        weight = (
            (layer.weight.T if isinstance(layer, Conv1D) else layer.weight).to(dtype).contiguous()
        )
        bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.to(dtype)
        self._apply_to = fastest_linear(weight, bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._apply_to(inputs)
