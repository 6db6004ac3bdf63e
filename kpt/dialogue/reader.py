"""Read a turn once, together with the prompts of all of a domain's slots."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from kpt.dialogue.corpus import Turn
from kpt.dialogue.questions import Questions
from kpt.dialogue.turns import Span, tokenize_turns
from kpt.errors import InputError
from kpt.models import SentenceEncoder
from kpt.models.encoder import batches, padded
from kpt.models.packed import first_position
from kpt.tokens import frame

_TOKENS_A_BATCH = 1536


class Reading(NamedTuple):
    slots: Tensor
    """(slots, width): the vector at each prompt's mask."""
    tokens: Tensor
    """(tokens, width)."""
    spans: list[Span]


class TurnReader(nn.Module):
    """A trainable copy of an encoder."""

    def __init__(self, start: SentenceEncoder) -> None:
        super().__init__()
        if None in (start.tokenizer.mask_token_id, start.tokenizer.sep_token_id):
            raise InputError(
                f"{start.name} has no mask and separator tokens; use an encoder such as "
                "FacebookAI/roberta-base."
            )
        self.encoder: Any = copy.deepcopy(start.module).requires_grad_(True)
        self.encoder.pooler = None
        if start.device.type == "cpu":
            # A processor's fused attention is several times slower backward.
            self.encoder.set_attn_implementation("eager")
        # Frozen, so that the words which training never sees keep their place among the others.
        self.embeddings.requires_grad_(False)
        self.user = nn.Parameter(torch.zeros_like(self.embeddings[0]))
        """Added to the user's tokens."""
        self.start = start

    @property
    def embeddings(self) -> Tensor:
        weight: Tensor = self.encoder.get_input_embeddings().weight
        return weight

    def train(self, mode: bool = True) -> TurnReader:
        # Dropout is slow on a processor, and gains nothing here.
        return super().train(False)

    def forward(self, questions: Questions, turns: Sequence[Turn]) -> list[Reading]:
        tokenized = tokenize_turns(self.start.tokenizer, turns)
        tail = frame(self.start.tokenizer)[1]
        room = self.start.max_length - questions.positions[-1] - 1 - len(tail)
        # A turn that is too long for the model is read in pieces.
        pieces = [
            (place, [*turn.ids[start : start + room], *tail], turn.user_start - start)
            for place, turn in enumerate(tokenized)
            for start in range(0, len(turn.ids), room)
        ]
        order = sorted(range(len(pieces)), key=lambda i: -len(pieces[i][1]))
        lead, outputs = len(questions.ids), dict[int, tuple[Tensor, Tensor]]()
        for batch in batches([lead + len(pieces[i][1]) for i in order], _TOKENS_A_BATCH):
            _, texts, user_starts = zip(*(pieces[i] for i in order[batch]), strict=True)
            hidden = self._encode(questions, texts, user_starts)
            own = zip(hidden[:, questions.masks], hidden[:, lead:], strict=True)
            outputs.update(zip(order[batch], own, strict=True))
        slots: list[list[Tensor]] = [[] for _ in turns]
        tokens: list[list[Tensor]] = [[] for _ in turns]
        for i, (place, ids, _) in enumerate(pieces):
            slots[place].append(outputs[i][0])
            tokens[place].append(outputs[i][1][: len(ids) - len(tail)])
        return [
            Reading(torch.stack(slots[place]).mean(dim=0), torch.cat(tokens[place]), turn.spans)
            for place, turn in enumerate(tokenized)
        ]

    def _encode(
        self, questions: Questions, texts: Sequence[list[int]], user_starts: Sequence[int]
    ) -> Tensor:
        """(texts, prompts' tokens + longest text, width)."""
        ids, real = padded([[*questions.ids, *text] for text in texts], 0)
        steps = torch.arange(ids.shape[1]) - len(questions.ids)
        in_text = steps >= 0
        positions = torch.cat(
            [torch.tensor(questions.positions), steps[in_text] + questions.positions[-1] + 1]
        )
        # No prompt sees another, so that a slot's answer does not depend on the order of slots.
        owners = torch.cat([torch.tensor(questions.owners), torch.full_like(steps[in_text], -1)])
        sees = (owners[:, None] == owners) | (owners < 0) | (owners[:, None] < 0)
        inputs = {
            "attention_mask": torch.where(sees & real.bool()[:, None, None], 0.0, -1e4),
            "position_ids": (positions + first_position(self.encoder)).expand_as(ids),
        }
        if getattr(self.encoder.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = in_text.long().expand_as(ids)
        is_user = (steps >= torch.tensor(user_starts)[:, None]) & in_text
        device = self.user.device
        embedded = self.embeddings[ids.to(device)] + 0.1 * is_user.to(device)[..., None] * self.user
        with self.start.autocast():
            outputs = self.encoder(
                inputs_embeds=embedded, **{k: v.to(device) for k, v in inputs.items()}
            )
        hidden: Tensor = outputs.last_hidden_state.float()
        return hidden
