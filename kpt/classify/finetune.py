"""The paper's few-shot training: the whole model and the word weights together."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss

from kpt.classify.labels import Examples, draw_rounds
from kpt.classify.reader import Reader
from kpt.errors import InputError
from kpt.models import LanguageModel
from kpt.template import Prompt
from kpt.training import train, weight_groups
from kpt.verbalizer import KnowledgeableVerbalizer

Labelled = Sequence[tuple[Prompt, int]]


@dataclass(frozen=True)
class FineTuning:
    """Pass one as `finetune=` in place of "full" to change the paper's settings."""

    epochs: int = 5
    batch_size: int = 4
    rate: float = 3e-5
    word_rate: float = 0.06
    """0 keeps the word weights as they are."""


def fine_tune(
    reader: Reader,
    verbalizer: KnowledgeableVerbalizer,
    labelled: Examples,
    validation: Examples | None,
    settings: Any,
    seed: int,
) -> LanguageModel:
    """Train `verbalizer` in place, with a copy of the reader's model, and give that copy."""
    settings = FineTuning() if settings == "full" else settings
    if not isinstance(settings, FineTuning) or min(settings.epochs, settings.batch_size) < 1:
        raise InputError(
            f'finetune must be "full", None or a valid FineTuning, but is {settings!r}.'
        )
    if not labelled.rows:
        raise InputError("Fine-tuning needs labels; call fit(texts, labels), or drop finetune.")
    model = reader.model
    module = copy.deepcopy(model.module).requires_grad_()
    if validation is None:
        labelled, validation = _hold_out(labelled, seed)

    def encoded(examples: Examples) -> Labelled:
        rows = model.encode(reader.template, examples.rows, reader.max_length)
        labels = examples.targets.argmax(dim=1).tolist()
        return [(row.prompts[0], label) for row, label in zip(rows, labels, strict=True)]

    def scored(batch: Labelled) -> tuple[Tensor, Tensor]:
        prompts, labels = zip(*batch, strict=True)
        return verbalizer(model.trainable_logits(module, prompts).cpu()), torch.tensor(labels)

    held_out = encoded(validation)

    def validate() -> float:
        parts = [scored(held_out[start : start + 16]) for start in range(0, len(held_out), 16)]
        scores, labels = map(torch.cat, zip(*parts, strict=True))
        # Accuracy on a few texts often ties; the loss then decides.
        return float((scores.argmax(dim=1) == labels).sum() - nll_loss(scores, labels).tanh())

    words = {"params": [verbalizer.weights], "lr": settings.word_rate, "weight_decay": 0}
    train(
        nn.ModuleList([module, verbalizer]),
        encoded(labelled),
        lambda batch: nll_loss(*scored(batch)),
        torch.optim.AdamW([*weight_groups(module, settings.rate), words], fused=True),
        epochs=settings.epochs,
        batch_size=settings.batch_size,
        seed=seed,
        validate=validate if held_out else None,
    )
    return type(model)(module, model.tokenizer, model.precision, None)


def _hold_out(labelled: Examples, seed: int) -> tuple[Examples, Examples]:
    """Every fifth example of each class, so that a class with fewer keeps them all."""
    rounds = draw_rounds(labelled.targets.argmax(dim=1).tolist(), seed)
    held = {index for own in rounds[4::5] for index in own}
    return labelled.take(sorted(set(range(len(labelled.rows))) - held)), labelled.take(sorted(held))
