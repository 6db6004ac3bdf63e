"""Sentence encoders: a text in, a vector of length 1 out."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from kpt.models.encoder import Encoder, Progress, mean_of_runs
from kpt.template import Prompt, Windows, split_into_windows, tokenize_within
from kpt.tokens import frame

# Small sentence encoders are trained on inputs no longer than this.
_WINDOW = 256


class SentenceEncoder(Encoder):
    """Any encoder whose sentence vector is the mean of its last hidden states, or the first."""

    auto_class = "AutoModel"

    @property
    def width(self) -> int:  # type: ignore[override]
        return int(self.module.config.hidden_size)

    def embed(
        self, texts: Sequence[str], max_windows: int = 1, progress: Progress | None = None
    ) -> Tensor:
        """(texts, width)."""
        head, tail = frame(self.tokenizer)
        room = min(_WINDOW, self.max_length) - len(head) - len(tail)
        rows = []
        for ids, _ in tokenize_within(self.tokenizer, texts, room * max_windows):
            windows, cut = split_into_windows([ids], room, max_windows)
            rows.append(Windows([Prompt((*head, *piece, *tail)) for (piece,) in windows], cut))
        return normalize(self.pooled(rows, progress))

    def _run(self, prompts: Sequence[Prompt]) -> Tensor:
        is_first = getattr(self.module.config, "pooling", "mean") == "first"
        if self._packed:
            hidden = self._packed(prompts, masks_only=is_first)
            return hidden if is_first else mean_of_runs(hidden, [len(each.ids) for each in prompts])
        states = zip(self._forward(prompts).last_hidden_state, prompts, strict=True)
        return torch.stack(
            [own[: 1 if is_first else len(each.ids)].mean(dim=0) for own, each in states]
        )
