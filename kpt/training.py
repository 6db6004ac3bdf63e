"""The one training loop."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from math import ceil
from random import Random
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

T = TypeVar("T")


def take_steps(
    module: nn.Module,
    batches: Iterable[T],
    loss_of: Callable[[T], Tensor],
    optimizer: Optimizer,
    schedule: LRScheduler | None = None,
) -> None:
    """One step for each batch, with gradients clipped to a norm of 1."""
    module.train()
    for batch in batches:
        with torch.enable_grad():
            loss_of(batch).backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if schedule:
            schedule.step()
    module.eval()


def train(
    module: nn.Module,
    examples: Sequence[T],
    loss_of: Callable[[list[T]], Tensor],
    optimizer: Optimizer,
    *,
    epochs: int,
    batch_size: int,
    seed: int,
    validate: Callable[[], float] | None = None,
) -> None:
    """Train at a rate that falls linearly to 0, and keep the epoch that `validate` rates highest."""
    steps = ceil(len(examples) / batch_size)
    schedule = LambdaLR(optimizer, lambda step: 1 - step / (steps * epochs))
    batches = shuffled_batches(examples, batch_size, Random(seed))
    best, highest = None, -torch.inf
    with seeded(seed):
        for _ in range(epochs):
            take_steps(module, islice(batches, steps), loss_of, optimizer, schedule)
            if validate and (rating := validate()) >= highest:
                best, highest = copy.deepcopy(module.state_dict()), rating
    if best:
        module.load_state_dict(best)


def shuffled_batches(examples: Sequence[T], size: int, random: Random) -> Iterator[list[T]]:
    """Without end: each pass takes every example once."""
    while examples:
        order = random.sample(examples, len(examples))
        yield from (order[start : start + size] for start in range(0, len(order), size))


def weight_groups(module: nn.Module, rate: float) -> list[dict[str, object]]:
    """For AdamW: matrices decay, biases and norms do not."""
    weights = [each for each in module.parameters() if each.requires_grad]
    return [
        {
            "params": [w for w in weights if (w.ndim > 1) == decays],
            "lr": rate,
            "weight_decay": 0.01 * decays,
        }
        for decays in (True, False)
    ]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make dropout repeatable, and leave the caller's random state as it was."""
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield
