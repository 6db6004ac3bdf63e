"""Language models: a prompt in, the vector that predicts the word at its mask out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from kpt.errors import InputError
from kpt.models.encoder import Encoder
from kpt.template import Prompt, Row, Template, Windows

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase as Tokenizer

    from kpt.models.loading import Checkpoint


class LanguageModel(Encoder):
    """Its vector is the head's last hidden state, so `logits = vectors @ weight.T + bias`."""

    fills_gaps: ClassVar[bool]
    """Whether text may follow the mask."""

    def __init__(
        self, module: Any, tokenizer: Tokenizer, precision: str, checkpoint: Checkpoint | None
    ) -> None:
        super().__init__(module, tokenizer, precision, checkpoint)
        probes = [row.prompts[0] for row in self.encode(Template("{text} {mask}"), ["a", "it is"])]
        with torch.no_grad():
            logits = self._at_masks(module(**self._inputs(probes)).logits, probes)
            self._vocabulary_size = logits.shape[-1]
            vectors, weight = self._before_projection(lambda: module(**self._inputs(probes)))
            # Architectures keep their bias in many places, but it is always what remains.
            remainder = logits - self._at_masks(vectors, probes) @ weight.T
        if not torch.allclose(remainder[0], remainder[1], atol=1e-2):
            raise self._unsupported()
        self.weight, self.bias = weight.detach().cpu(), remainder.mean(dim=0).cpu()
        self.width = self.weight.shape[1]

    def encode(
        self,
        template: Template,
        rows: Sequence[Row | str],
        max_length: int = 256,
        max_windows: int = 1,
    ) -> list[Windows]:
        length = min(max_length, self.max_length)
        return template.encode(self.tokenizer, rows, length, max_windows, self.fills_gaps)

    def mask_logits(
        self, template: Template | str, rows: Sequence[Row | str], max_length: int = 256
    ) -> Tensor:
        """(rows, vocabulary): the model's logits at the mask."""
        template = Template(template) if isinstance(template, str) else template
        return self.logits(self.pooled(self.encode(template, rows, max_length)))

    def logits(self, vectors: Tensor) -> Tensor:
        return functional.linear(vectors, self.weight, self.bias)

    def trainable_logits(self, module: Any, prompts: Sequence[Prompt]) -> Tensor:
        """(prompts, vocabulary), with gradients, from a copy of this model's module."""
        vectors, weight = self._before_projection(lambda: self._forward(prompts, module))
        at_masks = self._at_masks(vectors, prompts).float()
        return functional.linear(at_masks, weight, self.bias.to(self.device))

    def _run_plain(self, prompts: Sequence[Prompt]) -> Tensor:
        return self._at_masks(self._before_projection(lambda: self._forward(prompts))[0], prompts)

    @staticmethod
    def _at_masks(states: Tensor, prompts: Sequence[Prompt]) -> Tensor:
        return states[list(range(len(prompts))), [prompt.mask for prompt in prompts]]

    def _before_projection(self, forward: Callable[[], object]) -> tuple[Tensor, Tensor]:
        """Run `forward` up to the projection onto the vocabulary; give its input and weight."""
        try:
            with _StopAtProjection(self._vocabulary_size):
                forward()
        except _ProjectionReached as reached:
            return reached.args
        raise self._unsupported()

    def _unsupported(self) -> InputError:
        return InputError(
            f"{type(self.module).__name__} does not end in a linear projection onto its "
            "vocabulary; use a model such as FacebookAI/roberta-base."
        )


class _ProjectionReached(Exception):
    """Carries the projection's input and its (vocabulary, width) weight."""


class _StopAtProjection(TorchFunctionMode):
    """Unlike a hook, this is local to the thread, and finds a projection that is no module."""

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self._size = vocabulary_size

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (functional.linear, torch.matmul, Tensor.matmul) and args[1].ndim == 2:
            weight = args[1] if func is functional.linear else args[1].T
            if len(weight) == self._size:
                raise _ProjectionReached(args[0], weight)
        return func(*args, **(kwargs or {}))
