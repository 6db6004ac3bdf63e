"""Reptile, and the pooled training that it is compared with."""

import os
import pickle
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from kpt.errors import InputError, check_choice
from kpt.files import check_writable, replacing
from kpt.training import seeded, shuffled_batches, take_steps

T = TypeVar("T")


def reptile(
    module: nn.Module,
    tasks: Sequence[Sequence[T]],
    loss_of: Callable[[list[T]], Tensor],
    optimizer: Optimizer,
    *,
    rounds: int,
    k: int = 5,
    m: int = 4,
    beta: float = 1.0,
    sampling: str = "proportional",
    pooled: bool = False,
    batch_size: int = 1,
    schedule: LRScheduler | None = None,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: int = 10,
    progress: Callable[[float], object] | None = None,
) -> None:
    """Train `module`, in place, into a start from which a new task is learned in few steps.

    A task is a sequence of examples, and `loss_of` takes a batch of them. Each round draws `m`
    tasks, takes `k` steps on each from the weights W to some W_d, and sets
    W += beta * mean(W_d - W). The optimizer's state and the `schedule` run on through all steps.

    `pooled` is the baseline: as many steps, one after another, on the examples of all tasks.
    A `checkpoint` file is written every so many rounds; the same call again continues from it.
    """
    check_choice("sampling", sampling, ["proportional", "uniform"])
    if min(rounds, k, m, batch_size, checkpoint_every) < 1:
        raise InputError("rounds, k, m, batch_size and checkpoint_every must each be 1 or more.")
    if not tasks or not all(map(len, tasks)):
        raise InputError("Expected one or more tasks, each with one or more examples.")
    if pooled:
        tasks, k, m, beta = [[each for task in tasks for each in task]], k * m, 1, 1.0
    sizes, random = [len(task) for task in tasks], Random(seed)
    streams = [shuffled_batches(range(size), batch_size, random) for size in sizes]
    weights: list[Tensor] = [each for each in module.parameters() if each.requires_grad]
    weights += [each for each in module.buffers() if each.is_floating_point()]
    settings = [sizes, rounds, k, m, beta, sampling, batch_size, seed]
    saved = _Checkpoint(checkpoint, settings, module, optimizer, schedule)
    done = saved.restore()
    for number in range(1, rounds + 1):
        # Drawn also for the rounds that are done, so that the later ones get the same draws.
        drawn = random.choices(
            range(len(tasks)), sizes if sampling == "proportional" else None, k=m
        )
        plans = [(tasks[task], list(islice(streams[task], k))) for task in drawn]
        dropout_seed = random.getrandbits(32)
        if number > done:
            start = [each.detach().clone() for each in weights]
            goal = [each.clone() for each in start]
            with seeded(dropout_seed):
                for task, plan in plans:
                    batches = ([task[i] for i in batch] for batch in plan)
                    take_steps(module, batches, loss_of, optimizer, schedule)
                    for weight, before, after in zip(weights, start, goal, strict=True):
                        after.add_(weight.detach() - before, alpha=beta / m)
                        weight.detach().copy_(before)
            for weight, after in zip(weights, goal, strict=True):
                weight.detach().copy_(after)
            if number % checkpoint_every == 0 or number == rounds:
                saved.write(number)
        if progress:
            progress(1 / rounds)


class _Checkpoint:
    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        settings: list[Any],
        module: nn.Module,
        *others: Any,
    ) -> None:
        self._path = None if path is None else Path(path)
        self._parts = [module, *filter(None, others)]
        start = [each.detach().flatten()[-4:].tolist() for each in module.parameters()]
        self._run = [settings, start, [group["lr"] for group in others[0].param_groups]]

    def restore(self) -> int:
        """How many rounds are done."""
        if self._path is None:
            return 0
        check_writable(self._path)
        if not self._path.exists():
            return 0
        try:
            saved = torch.load(self._path, map_location="cpu", weights_only=True)
            is_this_run = saved["run"] == self._run
        except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, OSError):
            is_this_run = False
        if not is_this_run:
            raise InputError(
                f"{self._path} is not a checkpoint of this run: it is damaged, or the tasks, "
                "settings or starting weights differ; remove it, or name another file."
            )
        for part, state in zip(self._parts, saved["states"], strict=True):
            part.load_state_dict(state)
        return int(saved["rounds"])

    def write(self, rounds: int) -> None:
        if self._path:
            states = [part.state_dict() for part in self._parts]
            with replacing(self._path) as scratch:
                torch.save({"run": self._run, "rounds": rounds, "states": states}, scratch)
