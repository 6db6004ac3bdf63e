"""Sentence encoders: a text in, a vector of length 1 out."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from kpt.models.encoder import Encoder, Progress, mean_of_runs
from kpt.template import Around, Prompt, Windows, split_into_windows, tokenize_within
from kpt.tokens import frame

# Small sentence encoders are trained on inputs no longer than this.
_WINDOW = 256


class SentenceEncoder(Encoder):
    """Any encoder whose sentence vector is the mean of its last hidden states, or the first."""

    auto_class = "AutoModel"

    @property
    def width(self) -> int:  # type: ignore[override]
        return int(self.module.config.hidden_size)

    @property
    def takes_first(self) -> bool:
        return getattr(self.module.config, "pooling", "mean") == "first"

    @cached_property
    def around(self) -> Around:
        head, tail = frame(self.tokenizer)
        return Around(head, tail, min(_WINDOW, self.max_length) - len(head) - len(tail))

    def embed(self, texts: Sequence[str], max_windows: int = 1) -> Tensor:
        """(texts, width)."""
        return self.unit_vectors(self.encode(texts, max_windows))

    def encode(self, texts: Sequence[str], max_windows: int = 1) -> list[Windows]:
        head, tail, room, *_ = self.around
        rows = []
        for ids, clipped in tokenize_within(self.tokenizer, texts, room * max_windows):
            windows, cut = split_into_windows([ids], room, max_windows)
            prompts = [Prompt((*head, *piece, *tail)) for (piece,) in windows]
            rows.append(Windows(prompts, cut or clipped))
        return rows

    def unit_vectors(self, rows: Sequence[Windows], progress: Progress | None = None) -> Tensor:
        return normalize(self.pooled(rows, progress))

    def _run(self, prompts: Sequence[Prompt]) -> Tensor:
        is_first = self.takes_first
        if self._packed:
            hidden = self._packed(prompts, masks_only=is_first)
            return hidden if is_first else mean_of_runs(hidden, [len(each.ids) for each in prompts])
        states = zip(self._forward(prompts).last_hidden_state, prompts, strict=True)
        return torch.stack(
            [own[: 1 if is_first else len(each.ids)].mean(dim=0) for own, each in states]
        )
