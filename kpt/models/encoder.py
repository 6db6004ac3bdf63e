"""What all encoders share: batches by token budget, and the choice of the packed or plain path."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch.nn.utils.rnn import pad_sequence

from kpt.models.cache import through_cache
from kpt.models.hardware import wide_type
from kpt.models.packed import PackedEncoder, can_pack, first_position
from kpt.models.threads import side_by_side
from kpt.template import Prompt, Windows
from kpt.tokens import frame, tokenize

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase as Tokenizer

    from kpt.models.loading import Checkpoint

# On a processor, activations should stay in its cache; an accelerator wants to be filled.
_TOKENS_A_BATCH = {"cpu": 1024, "cuda": 16384, "mps": 4096}

_TYPICAL_TEXTS = [
    "The council met on Monday to discuss the budget, and voted 7-2 against higher fares.",
    "i LOVED it!!! best $20 i ever spent, though the second half was slow :-)",
    "How do I reset my password? See https://example.org/help, or ask Dr. Lee (U.S. office).",
    'She said: "Nobody knows why the cells divide." Prices, meanwhile, fell by 4.5% in 2019.',
    "late delivery",
    "Der Zug kam zu spät. 这家店的服务很好。 서비스가 좋아요.",
]

Progress = Callable[[float], object]


class Encoder(ABC):
    """A frozen model that gives one vector a prompt. Get one from `kpt.models.load`."""

    auto_class: ClassVar[str]
    width: int

    def __init__(
        self, module: Any, tokenizer: Tokenizer, precision: str, checkpoint: Checkpoint | None
    ) -> None:
        self.module = module.eval().requires_grad_(False)
        self.tokenizer = tokenizer
        self.precision = precision
        self.checkpoint = checkpoint
        self.device: torch.device = module.device
        positions = getattr(module.config, "max_position_embeddings", None) or 512
        self.max_length: int = positions - first_position(module.base_model)
        self.cost: int = module.num_parameters(exclude_embeddings=True)
        self.dtype = wide_type(precision, self.device)
        self._tokens_a_batch = _TOKENS_A_BATCH[self.device.type]
        packable = can_pack(module.config)
        self._packed = PackedEncoder(module.base_model, precision) if packable else None
        if self._packed and precision == "int8":
            self._packed(self._typical_prompts(), masks_only=False)

    @property
    def name(self) -> str:
        return self.checkpoint.name if self.checkpoint else type(self.module).__name__

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the model is retrained, at no cost: a few values of every weight."""
        sample = torch.cat([each.flatten()[-8:].float().cpu() for each in self.module.parameters()])
        return hashlib.sha256(sample.numpy().tobytes()).hexdigest()[:16]

    @property
    def identity(self) -> str:
        """Changes whenever the outputs may."""
        is_from_hub = self.checkpoint and self.checkpoint.revision
        return f"{self.auto_class} {self.checkpoint if is_from_hub else self.fingerprint} {self.precision}"

    def __deepcopy__(self, memo: object) -> Encoder:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # Packed weights cannot be pickled, and the other process may hold this model already.
        from kpt.models.loading import load

        return load, (type(self), self.checkpoint or (self.module, self.tokenizer), self.precision)

    def pooled(self, rows: Sequence[Windows], progress: Progress | None = None) -> Tensor:
        """(rows, width): the mean vector of each row's windows. `progress` gets shares of 1."""
        if not rows:
            return torch.empty(0, self.width)
        prompts = [prompt for row in rows for prompt in row.prompts]
        # Sorted prompts share attention calls, and equal prompts are computed once.
        distinct = sorted(dict.fromkeys(prompts), key=lambda prompt: -len(prompt.ids))
        vectors = through_cache(self.identity, distinct, lambda todo: self._compute(todo, progress))
        place = {prompt: index for index, prompt in enumerate(distinct)}
        windows = vectors[[place[prompt] for prompt in prompts]]
        return mean_of_runs(windows, [len(row.prompts) for row in rows])

    def _compute(self, prompts: Sequence[Prompt], progress: Progress | None) -> Tensor:
        lengths, parts = [len(prompt.ids) for prompt in prompts], []
        total, spans = sum(lengths), list(batches(lengths, self._tokens_a_batch))
        each: Any = side_by_side if self.device.type == "cpu" else map
        computed = each(self._run_within_memory, [prompts[span] for span in spans])
        for vectors, span in zip(computed, spans, strict=True):
            # Left on the device, which then never waits for the next batch to be prepared.
            parts.append(vectors)
            if progress:
                progress(sum(lengths[span]) / total)
        return torch.cat(parts).cpu()

    def _run_within_memory(self, prompts: Sequence[Prompt]) -> Tensor:
        size = len(prompts) * len(prompts[0].ids)
        if len(prompts) == 1 or size <= self._tokens_a_batch:
            try:
                with torch.inference_mode():
                    return self._run(prompts).float()
            except torch.OutOfMemoryError:
                if len(prompts) == 1:
                    raise
                self._tokens_a_batch = size // 2
        halves = prompts[: len(prompts) // 2], prompts[len(prompts) // 2 :]
        return torch.cat([self._run_within_memory(half) for half in halves])

    def _typical_prompts(self) -> list[Prompt]:
        """What int8 sets its scales by."""
        head, tail = frame(self.tokenizer)
        texts = tokenize(self.tokenizer, [*_TYPICAL_TEXTS, " ".join(_TYPICAL_TEXTS[:4])])
        gap = [] if self.tokenizer.mask_token_id is None else [self.tokenizer.mask_token_id]
        room = self.max_length - len(head) - len(tail)
        return [Prompt((*head, *[*ids[:3], *gap, *ids[3:]][:room], *tail)) for ids in texts]

    def _forward(self, prompts: Sequence[Prompt], module: Any = None) -> Any:
        """transformers' own forward pass, on a padded batch."""
        with self.autocast():
            return (module or self.module)(**self._inputs(prompts))

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype != torch.float32)

    def _inputs(self, prompts: Sequence[Prompt]) -> dict[str, Tensor]:
        ids, real = padded([prompt.ids for prompt in prompts], self.tokenizer.pad_token_id or 0)
        return {"input_ids": ids.to(self.device), "attention_mask": real.to(self.device)}

    @abstractmethod
    def _run(self, prompts: Sequence[Prompt]) -> Tensor:
        """(prompts, width), by the fastest path."""


def padded(
    sequences: Sequence[Sequence[int]], padding: int, left: bool = False
) -> tuple[Tensor, Tensor]:
    """The ids and which of them are real, both (sequences, longest)."""
    rows, side = [torch.tensor(each) for each in sequences], "left" if left else "right"
    return pad_sequence(rows, True, padding, side), pad_sequence(
        [torch.ones_like(r) for r in rows], True, 0, side
    )


def mean_of_runs(vectors: Tensor, lengths: Sequence[int]) -> Tensor:
    """(len(lengths), width): the mean of each run of adjacent rows."""
    starts = torch.tensor([0, *accumulate(lengths)][:-1], device=vectors.device)
    return embedding_bag(torch.arange(len(vectors), device=vectors.device), vectors, starts)


def batches(lengths: Sequence[int], budget: int) -> Iterator[slice]:
    """Cut sequences, longest first, into batches that fit the budget even if padded."""
    start = 0
    while start < len(lengths):
        stop = start + max(1, budget // lengths[start])
        yield slice(start, stop)
        start = stop
