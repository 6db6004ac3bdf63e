"""Train the network on labelled dialogues."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from kpt.dialogue.corpus import Dialogue, Turn
from kpt.dialogue.network import TURNS_IN_SIGHT, Memory, Network
from kpt.dialogue.questions import NOT_MENTIONED, WITHDRAWN, Questions
from kpt.dialogue.schema import Slot
from kpt.dialogue.values import DONT_CARE, spelled_keys, value_key
from kpt.errors import InputError, check_choice
from kpt.meta import reptile
from kpt.training import weight_groups

# The rates suit an encoder of this width, and fall as it widens.
_WIDTH = 384


@dataclass(frozen=True)
class Training:
    """How `meta_fit` or `fit` trains. A step is on one dialogue, for one domain."""

    steps: int | None = None
    """Default: by the number of dialogues."""
    rate: float | None = None
    """Adam's highest rate for the encoder. Default: by the size of the model."""
    method: str = "pooled"
    k: int = 5
    m: int = 4
    beta: float = 1.0
    sampling: str = "proportional"

    def __post_init__(self) -> None:
        check_choice("method", self.method, ["pooled", "reptile"])
        if min(self.k, self.m, 1 if self.steps is None else self.steps) < 1:
            raise InputError("steps, k and m must each be 1 or more.")


class Example(NamedTuple):
    questions: Questions
    turns: Sequence[Turn]


def learn(
    network: Network,
    tasks: Sequence[Sequence[Example]],
    training: Training,
    default_steps: int,
    default_rate: float,
    **options: Any,
) -> None:
    """`options` go to `reptile`."""
    encoder, is_pooled = network.reader.encoder, training.method == "pooled"
    rounds = ceil((training.steps or default_steps) / (training.k * training.m))
    steps = rounds * training.k * training.m
    fresh = [network.reader.user, *network.head.parameters()]
    rate = training.rate or default_rate * (_WIDTH / network.reader.start.width) ** 2
    optimizer = torch.optim.AdamW(
        [*weight_groups(encoder, rate), {"params": fresh, "lr": 5 * default_rate}],
        # Momentum would carry one task's direction into the next.
        betas=(0.9 if is_pooled else 0.0, 0.98),
        fused=True,
    )
    reptile(
        network,
        tasks,
        lambda batch: _loss(network, batch[0]),
        optimizer,
        rounds=rounds,
        k=training.k,
        m=training.m,
        beta=training.beta,
        sampling=training.sampling,
        pooled=is_pooled,
        schedule=LambdaLR(
            optimizer, lambda step: min((step + 1) / (0.08 * steps), 1 - step / steps)
        ),
        **options,
    )


def count_unreachable(dialogues: Sequence[Dialogue], slots: Sequence[Slot]) -> Counter[str]:
    """By slot, the new values that are neither in the turns in sight nor among the slot's own."""
    counts = Counter[str]()
    for dialogue in dialogues:
        keys = _keys(dialogue.turns, slots)
        for place in range(len(dialogue.turns)):
            for slot, before, now in zip(slots, keys[place], keys[place + 1], strict=True):
                if before & now or WITHDRAWN in now or DONT_CARE in now:
                    continue
                in_sight = dialogue.turns[max(0, place + 1 - TURNS_IN_SIGHT) : place + 1]
                offers = (
                    spelled_keys(text)
                    for each in reversed(in_sight)
                    for text in (each.user, each.system)
                )
                own = [frozenset(map(value_key, slot.values))]
                counts[slot.name] += all(map(now.isdisjoint, own if slot.values else offers))
    return +counts


def _loss(network: Network, example: Example) -> Tensor:
    """Every answer and span that leads to the labelled state is right; they share the credit."""
    questions, turns = example
    keys, memory, losses = _keys(turns, questions.slots), Memory(), []
    for start in range(0, len(turns), TURNS_IN_SIGHT):
        stop = start + TURNS_IN_SIGHT
        ((scores, spans, memory),) = network(questions, [turns[start:stop]], [memory])
        places: dict[str, list[int]] = {}
        for place, key in enumerate([*questions.keys, *(span.key for span in spans)]):
            places.setdefault(key, []).append(place)
        cells = [
            (turn, slot, place)
            for turn, (befores, nows) in enumerate(
                zip(keys[start:stop], keys[start + 1 :], strict=False)
            )
            for slot, (before, now) in enumerate(zip(befores, nows, strict=True))
            for key in (now - {WITHDRAWN} | {NOT_MENTIONED} if before & now else now)
            for place in places.get(key, [])
        ]
        right = torch.zeros_like(scores, dtype=torch.bool)
        right[tuple(torch.tensor(cells, dtype=torch.long).view(-1, 3).T)] = True
        right &= scores.isfinite()
        reachable = right.any(dim=-1)
        losses.append(
            -scores[reachable].masked_fill(~right[reachable], -torch.inf).logsumexp(dim=-1)
        )
    return torch.cat(losses).sum() / len(turns)


def _keys(turns: Sequence[Turn], slots: Sequence[Slot]) -> list[list[set[str]]]:
    """The keys of each slot's value, before the first turn and after each."""
    return [
        [set(map(value_key, state.get(slot.name, ()))) or {WITHDRAWN} for slot in slots]
        for state in [{}, *(turn.state for turn in turns)]
    ]
