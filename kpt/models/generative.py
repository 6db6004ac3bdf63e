"""Models that continue a text: what causal and encoder-decoder ones share."""

from __future__ import annotations

import re
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from kpt.errors import InputError
from kpt.models.encoder import batches, padded
from kpt.models.language import LanguageModel
from kpt.models.requests import Request, first_line
from kpt.template import Prompt, Windows
from kpt.tokens import control_ids, frame, tokenize

Ids = tuple[int, ...]


class GenerativeModel(LanguageModel):
    fills_gaps = False

    @property
    def is_chat(self) -> bool:
        return bool(self.tokenizer.chat_template)

    def next_vectors(self, requests: Sequence[Request]) -> Tensor:
        """(requests, width): the vectors that predict each answer's first token."""
        return self.pooled(
            [Windows([Prompt(ids, len(ids) - 1)], False) for ids in self.ids_of(requests, 1)]
        )

    @torch.inference_mode()
    def generate(
        self, requests: Sequence[Request], max_tokens: int, one_line: bool = True
    ) -> list[str]:
        """Greedy continuations, each up to the end of its line or of the text."""
        stops = self._ends | (self._line_ends if one_line else set())
        outputs = (
            self._continue(self.ids_of(requests, max_tokens), max_tokens, stops) if requests else []
        )
        texts = [str(self.tokenizer.decode(ids, skip_special_tokens=True)) for ids in outputs]
        return [first_line(text) if one_line else text.strip() for text in texts]

    @torch.inference_mode()
    def log_likelihoods(self, request: Request, answers: Sequence[str]) -> list[float]:
        """The mean log-probability of each answer's tokens, placed right after the query."""
        tokenized = tokenize(
            self.tokenizer, [("" if self.is_chat else " ") + each for each in answers]
        )
        (context,) = self.ids_of([request], max(map(len, tokenized)))
        return [
            float(logits.float().log_softmax(dim=-1)[range(len(ids)), ids].mean())
            for ids, logits in zip(tokenized, self._answer_logits(context, tokenized), strict=True)
        ]

    def ids_of(self, requests: Sequence[Request], reserved: int) -> list[Ids]:
        """The earliest demonstrations are dropped until `reserved` more tokens fit."""
        found, shortened = [], 0
        for request in requests:
            whole = len(request.shots)
            while len(ids := self._ids(request)) + reserved > self.max_length:
                if not request.shots:
                    raise InputError(
                        f"A query takes {len(ids):,} tokens, which leaves no room for its answer "
                        f"in the model's {self.max_length:,}; shorten it: {request.query[:60]!r}."
                    )
                request = request._replace(shots=request.shots[1:])
            shortened += len(request.shots) < whole
            found.append(ids)
        if shortened:
            warnings.warn(
                f"Some prompts passed the model's {self.max_length:,} tokens, "
                "and lost their first demonstrations.",
                stacklevel=2,
            )
        return found

    def _ids(self, request: Request) -> Ids:
        if not self.is_chat:
            head, tail = frame(self.tokenizer)
            return (*head, *tokenize(self.tokenizer, [request.text()])[0], *tail)
        # The template's own control tokens count, and any in the messages stay text.
        messages = request.messages()
        marked = [{**message, "content": "\ue000"} for message in messages]
        layout = self.tokenizer.apply_chat_template(
            marked, tokenize=False, add_generation_prompt=True
        )
        *openings, closing = (
            control_ids(self.tokenizer, part) for part in re.split("\ue000", str(layout))
        )
        contents = tokenize(self.tokenizer, [message["content"] for message in messages])
        return (*(i for a, b in zip(openings, contents, strict=True) for i in a + b), *closing)

    @cached_property
    def _ends(self) -> set[int]:
        own = self.module.generation_config.eos_token_id
        return {self.tokenizer.eos_token_id, *(own if isinstance(own, list) else [own])} - {None}

    @cached_property
    def _line_ends(self) -> set[int]:
        texts = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        return {token for token, text in enumerate(texts) if "\n" in text}

    def _continue(
        self, prompts: Sequence[Ids], max_tokens: int, stops: set[int]
    ) -> list[list[int]]:
        """The plain path: transformers' own loop, on padded batches."""
        own = self.module.generation_config
        pad, is_causal = min(self._ends), not self.module.config.is_encoder_decoder
        settings: Any = GenerationConfig(
            max_new_tokens=max_tokens,
            do_sample=False,
            repetition_penalty=1.0,
            eos_token_id=sorted(stops),
            pad_token_id=pad,
            decoder_start_token_id=own.decoder_start_token_id,
        )
        order = sorted(range(len(prompts)), key=lambda i: -len(prompts[i]))
        outputs: dict[int, list[int]] = {}
        for batch in batches([len(prompts[i]) for i in order], 4096):
            ids, real = padded([prompts[i] for i in order[batch]], pad, left=is_causal)
            with self.autocast():
                found = self.module.generate(
                    ids.to(self.device), settings, attention_mask=real.to(self.device)
                )
            outputs |= dict(
                zip(
                    order[batch], found[:, ids.shape[1] if is_causal else 1 :].tolist(), strict=True
                )
            )
        return [outputs[i] for i in range(len(prompts))]

    def _run(self, prompts: Sequence[Prompt]) -> Tensor:
        return self._run_plain(prompts)

    @abstractmethod
    def _answer_logits(self, context: Ids, answers: Sequence[list[int]]) -> list[Tensor]:
        """For each answer, the (its tokens, vocabulary) logits that predict it."""


class Seq2SeqModel(GenerativeModel):
    auto_class = "AutoModelForSeq2SeqLM"

    def _inputs(self, prompts: Sequence[Prompt]) -> dict[str, Tensor]:
        start = torch.full((len(prompts), 1), self.module.config.decoder_start_token_id)
        return {**super()._inputs(prompts), "decoder_input_ids": start.to(self.device)}

    @staticmethod
    def _at_masks(states: Tensor, prompts: Sequence[Prompt]) -> Tensor:
        return states[:, 0]

    def _answer_logits(self, context: Ids, answers: Sequence[list[int]]) -> list[Tensor]:
        inputs = torch.tensor([context], device=self.device)
        with self.autocast():
            read = self.module.get_encoder()(input_ids=inputs)
            return [
                self.module(encoder_outputs=read, labels=inputs.new_tensor([ids])).logits[0]
                for ids in answers
            ]
