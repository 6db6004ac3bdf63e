"""The network that says, for each turn and slot, what the turn did to the slot."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor, nn

from kpt.dialogue.corpus import Turn
from kpt.dialogue.questions import Questions
from kpt.dialogue.reader import Reading, TurnReader
from kpt.dialogue.turns import Span
from kpt.dialogue.values import MOST_WORDS_A_VALUE
from kpt.models import SentenceEncoder

TURNS_IN_SIGHT = 16
"""How far back a slot may point for its value."""
_SUMMARY_WIDTH = 128


class Memory(NamedTuple):
    """What is kept of a dialogue so far. It does not grow with the dialogue."""

    recent: Sequence[Reading] = ()
    summary: Tensor | None = None


class Updates(NamedTuple):
    scores: Tensor
    """(turns, slots, answers + spans) log-probabilities."""
    spans: list[Span]
    memory: Memory


class Network(nn.Module):
    """No parameter belongs to a slot or a domain."""

    def __init__(self, start: SentenceEncoder) -> None:
        super().__init__()
        self.reader = TurnReader(start)
        self.head = _Head(start.width, self.reader.embeddings.shape[1]).to(start.device)

    def forward(
        self, questions: Questions, dialogues: Sequence[Sequence[Turn]], memories: Sequence[Memory]
    ) -> Iterator[Updates]:
        """Take each dialogue's next turns, at most `TURNS_IN_SIGHT` of them."""
        readings = iter(self.reader(questions, [turn for turns in dialogues for turn in turns]))
        for turns, memory in zip(dialogues, memories, strict=True):
            yield self.head(questions, list(islice(readings, len(turns))), memory)


class _Head(nn.Module):
    def __init__(self, width: int, embedding_width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.summarize = nn.GRU(2 * width, _SUMMARY_WIDTH)
        self.recall = nn.Linear(_SUMMARY_WIDTH, width)
        self.to_answers = nn.Linear(width, embedding_width)
        self.to_ends = nn.Linear(width, 2 * width)
        self.to_ages = nn.Linear(width, TURNS_IN_SIGHT)
        self.lengths = nn.Parameter(-0.5 * torch.arange(MOST_WORDS_A_VALUE))
        # Before any training, a slot favours short, recent spans that resemble its prompt.
        with torch.no_grad():
            self.recall.weight.mul_(0.1)
            nn.init.eye_(self.to_answers.weight)
            self.to_ends.weight.copy_(torch.eye(width).repeat(2, 1))
            self.to_ages.weight.zero_()
            self.to_ages.bias.copy_(-8 - 2 * torch.arange(TURNS_IN_SIGHT).log1p())

    def forward(self, questions: Questions, new: Sequence[Reading], memory: Memory) -> Updates:
        slots = self.norm(torch.stack([each.slots for each in new]))
        # The mean over slots tells each of them whether the talk is about their domain at all.
        together = torch.cat([slots, slots.mean(dim=1, keepdim=True).expand_as(slots)], dim=-1)
        history, summary = self.summarize(together, memory.summary)
        slots = slots + self.recall(history)
        seen = [*memory.recent, *new]
        spans = [span for each in seen for span in each.spans]
        answers = self.to_answers(slots) @ questions.answers.T
        scores = torch.cat([answers, self._point(slots, seen, spans)], dim=-1)
        scores = scores.masked_fill(~questions.permits(spans).to(scores.device), -torch.inf)
        return Updates(
            scores.log_softmax(dim=-1), spans, Memory(seen[1 - TURNS_IN_SIGHT :], summary)
        )

    def _point(self, slots: Tensor, seen: Sequence[Reading], spans: Sequence[Span]) -> Tensor:
        """(turns, slots, spans), for the last turns of `seen`."""
        tokens, device = self.norm(torch.cat([each.tokens for each in seen])), slots.device
        starts, ends = (
            each @ tokens.T / (2 * tokens.shape[1] ** 0.5)
            for each in self.to_ends(slots).chunk(2, dim=-1)
        )
        sizes = torch.tensor([len(each.tokens) for each in seen])
        places = torch.arange(len(seen))
        ages = (places[-len(slots) :, None] - places.repeat_interleave(sizes)).to(device)
        in_sight = ages.clamp(0, TURNS_IN_SIGHT - 1)
        starts = starts + self.to_ages(slots).gather(2, in_sight[:, None].expand_as(starts))
        starts = starts.masked_fill((ages != in_sight)[:, None], -torch.inf)
        counts = torch.tensor([len(each.spans) for each in seen])
        offsets = (sizes.cumsum(dim=0) - sizes).repeat_interleave(counts).to(device)
        first, last, words = torch.tensor([span[:3] for span in spans]).to(offsets).view(-1, 3).T
        pointed: Tensor = starts.index_select(2, first + offsets) + ends.index_select(
            2, last + offsets
        )
        return pointed + self.lengths[words - 1]
