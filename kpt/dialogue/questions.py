"""What is asked of each turn: one prompt a slot, and the answers that the schema spells out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import normalize

from kpt.dialogue.schema import Slot
from kpt.dialogue.turns import Span
from kpt.dialogue.values import DONT_CARE, NO_VALUE, value_key
from kpt.errors import InputError, listing
from kpt.template import Template
from kpt.tokens import frame
from kpt.verbalizer import KnowledgeableVerbalizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase as Tokenizer

# No value has either key.
NOT_MENTIONED, WITHDRAWN = "?", ""
_OPEN_TO_ALL = {NOT_MENTIONED: "unchanged", WITHDRAWN: "none", DONT_CARE: "any"}
_MOST_TOKENS_A_PROMPT = 48


class Questions:
    """The slots of one domain, in the terms of one model's tokens and input embeddings."""

    def __init__(
        self, slots: Sequence[Slot], template: Template, tokenizer: Tokenizer, embeddings: Tensor
    ) -> None:
        self.slots = slots
        self._lay_out(template, tokenizer)
        self.values = [{value_key(value): value for value in slot.values} for slot in slots]
        """For each slot, the schema's spelling of each key."""
        words = {key: value for own in self.values for key, value in own.items()} | _OPEN_TO_ALL
        self.keys = list(words)
        verbalizer = KnowledgeableVerbalizer(
            tokenizer, label_words=dict(enumerate([word] for word in words.values())), pieces="mean"
        ).requires_grad_(False)
        rows, _ = verbalizer.to(embeddings.device).fold(
            embeddings, embeddings.new_zeros(len(embeddings))
        )
        self.answers = normalize(rows)
        """(answers, width)."""
        self._places = {key: place for place, key in enumerate(self.keys)}
        self._answerable = torch.tensor(
            [[key in own or key in _OPEN_TO_ALL for key in self.keys] for own in self.values]
        )
        # With a last column for the spans that spell none of the answers.
        self._pointable = torch.tensor(
            [
                [key in own or not (own or key in NO_VALUE) for key in [*self.keys, None]]
                for own in self.values
            ]
        )

    def permits(self, spans: Sequence[Span]) -> Tensor:
        """(slots, answers + spans). A categorical slot points only at one of its own values."""
        places = [self._places.get(span.key, len(self.keys)) for span in spans]
        return torch.cat([self._answerable, self._pointable[:, places]], dim=1)

    def _lay_out(self, template: Template, tokenizer: Tokenizer) -> None:
        """Set the tokens that precede each turn: all prompts, side by side at the same positions."""
        head, tail = frame(tokenizer)
        rows = template.encode(
            tokenizer, [slot.fields for slot in self.slots], _MOST_TOKENS_A_PROMPT
        )
        self.ids, self.positions = list(head), list(range(len(head)))
        self.owners = [-1] * len(head)
        """The slot of each token; -1 for one that belongs to all."""
        self.masks = []
        seen: dict[tuple[int, ...], Slot] = {}
        for owner, (slot, ((prompt,), _)) in enumerate(zip(self.slots, rows, strict=True)):
            if (other := seen.setdefault(prompt.ids, slot)) != slot:
                raise InputError(
                    f"The slots {listing([other.name, slot.name])} get the same prompt; describe "
                    "what sets them apart."
                )
            own = range(len(head), len(prompt.ids) - len(tail))
            self.masks.append(len(self.ids) + prompt.mask - len(head))
            self.ids += [prompt.ids[place] for place in own]
            self.positions += own
            self.owners += [owner] * len(own)
        self.ids.append(tokenizer.sep_token_id)
        self.positions.append(max(self.positions) + 1)
        self.owners.append(-1)
