"""Causal language models. Where it can, the start that all prompts share is computed once."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile

import torch
from torch import Tensor

from kpt.models.decoder import PackedDecoder, Rows, can_decode
from kpt.models.encoder import Progress, batches
from kpt.models.generative import GenerativeModel, Ids
from kpt.template import Prompt

# A step costs nearly the same for one row as for dozens, so as many run as memory allows.
_STORED_TOKENS, _TOKENS_A_PASS = 32_000, 1024


class CausalModel(GenerativeModel):
    auto_class = "AutoModelForCausalLM"

    @cached_property
    def _decoder(self) -> PackedDecoder | None:
        return PackedDecoder(self.module, self.dtype) if can_decode(self.module.config) else None

    def _compute(self, prompts: Sequence[Prompt], progress: Progress | None) -> Tensor:
        if not self._decoder:
            return super()._compute(prompts, progress)
        vectors = torch.empty(len(prompts), self.width)
        with torch.inference_mode():
            for members, _, last in self._prefilled(
                [each.ids for each in prompts], 0, _TOKENS_A_PASS
            ):
                vectors[members] = last.float().cpu()
                if progress:
                    progress(len(members) / len(prompts))
        return vectors

    def _continue(
        self, prompts: Sequence[Ids], max_tokens: int, stops: set[int]
    ) -> list[list[int]]:
        if not self._decoder:
            return super()._continue(prompts, max_tokens, stops)
        outputs: list[list[int]] = [[] for _ in prompts]
        for members, rows, hidden in self._prefilled(prompts, max_tokens, _STORED_TOKENS):
            for step in range(max_tokens):
                tokens = self._decoder.head(hidden).argmax(dim=1).tolist()
                for member, token in zip(members, tokens, strict=True):
                    outputs[member].append(token)
                live = [row for row, token in enumerate(tokens) if token not in stops]
                if not live or step == max_tokens - 1:
                    break
                order = rows.keep(live)
                members = [members[row] for row in order]
                hidden = rows.extend([[tokens[row]] for row in order])
        return outputs

    def _answer_logits(self, context: Ids, answers: Sequence[list[int]]) -> list[Tensor]:
        if not self._decoder:
            outputs = (self._forward([Prompt((*context, *ids))]) for ids in answers)
            return [output.logits[0, len(context) - 1 : -1] for output in outputs]
        inputs = [[context[-1], *ids[:-1]] for ids in answers]
        rows = Rows(self._decoder, len(inputs), max(map(len, inputs)), self._prefix(context[:-1]))
        return list(self._decoder.head(rows.extend(inputs)).split([len(ids) for ids in answers]))

    def _prefilled(
        self, prompts: Sequence[Ids], spare: int, budget: int
    ) -> Iterator[tuple[list[int], Rows, Tensor]]:
        """Groups of prompts: their positions, their keys and values, and their last states."""
        assert self._decoder
        # Each prompt keeps its last token, whose state is the one that is wanted.
        columns = zip(*(ids[:-1] for ids in prompts), strict=False)
        shared = [each[0] for each in takewhile(lambda column: len(set(column)) == 1, columns)]
        prefix = self._prefix(shared)
        order = sorted(range(len(prompts)), key=lambda i: -len(prompts[i]))
        for group in batches([len(prompts[i]) - len(shared) + spare for i in order], budget):
            own = [prompts[i][len(shared) :] for i in order[group]]
            rows, last = Rows(self._decoder, len(own), len(own[0]) + spare, prefix), []
            for part in batches([len(ids) for ids in own], _TOKENS_A_PASS):
                ends = torch.tensor([len(ids) for ids in own[part]]).cumsum(dim=0) - 1
                last.append(rows.extend(own[part], part.start)[ends])
            yield order[group], rows, torch.cat(last)

    def _prefix(self, ids: Sequence[int]) -> Rows | None:
        assert self._decoder
        rows = Rows(self._decoder, 1, len(ids))
        for start in range(0, len(ids), _TOKENS_A_PASS):
            rows.extend([ids[start : start + _TOKENS_A_PASS]])
        return rows if ids else None
