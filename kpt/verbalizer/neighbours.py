"""Words from the model itself, for names and phrases that no graph knows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from kpt.knowledge.names import FUNCTION_WORDS, content_words, readable
from kpt.knowledge.sentiment import polarity
from kpt.knowledge.words import Word, interleave
from kpt.template import Template
from kpt.tokens import tokenize_words

if TYPE_CHECKING:
    from kpt.models import LanguageModel

EXAMPLE = "example"
_ANY_NAME = "something"
_ASKING = (Template("Any {text}, such as a {mask}."), Template("Any {text}, such as {mask}."))


class ModelNeighbours:
    """The model's examples of a name, and the whole words nearest to it in its embedding table."""

    def __init__(self, model: LanguageModel, count: int = 30) -> None:
        self.model, self.count = model, count
        self._found: dict[tuple[int, ...], list[Word]] = {}
        self._answers: dict[str, Tensor] = {}
        centred = model.weight[: len(model.tokenizer)] - model.weight.mean(dim=0)
        self._table = centred.div_(centred.norm(dim=1, keepdim=True).clamp(min=1e-9))

    def __call__(self, name: str) -> Iterator[Word]:
        unknown = self.model.tokenizer.unk_token_id
        pieces = self._pieces(name)
        nearest = [self._nearest(tuple(ids)) for ids in pieces if ids and unknown not in ids]
        return interleave([*(self._examples(name) if self._is_asked(name) else []), *nearest])

    def prepare(self, names: Sequence[str]) -> None:
        """Ask about many names in one batch, which is far quicker than a call for each."""
        asked = [readable(name) for name in names if self._is_asked(name)]
        if texts := [text for text in [*asked, _ANY_NAME] if asked and text not in self._answers]:
            rows = [row for template in _ASKING for row in self.model.encode(template, texts)]
            vectors = self.model.pooled(rows).view(len(_ASKING), len(texts), -1)
            self._answers.update(zip(texts, vectors.unbind(dim=1), strict=True))

    def direction(self, words: Sequence[str]) -> Tensor:
        """(width,): where the words lie in the embedding table, at a length of 1."""
        mean = self.vectors(words).mean(dim=0)
        return mean / mean.norm().clamp(min=1e-9)

    def vectors(self, words: Sequence[str]) -> Tensor:
        """(words, width)."""
        pieces = tokenize_words(self.model.tokenizer, words)
        return torch.stack([self._table[ids or [0]].mean(dim=0) for ids in pieces])

    def _nearest(self, ids: tuple[int, ...]) -> list[Word]:
        # The names of many classes share words, and each search reads the whole table.
        if ids not in self._found:
            self._found[ids] = self._best(
                self._table @ self._table[list(ids)].mean(dim=0), "neighbour"
            )
        return self._found[ids]

    def _pieces(self, name: str) -> list[list[int]]:
        # A vocabulary may hold "Magento" whole although it splits "magento".
        spellings = ([word, word.capitalize(), word.upper()] for word in content_words(name))
        return [min(tokenize_words(self.model.tokenizer, each), key=len) for each in spellings]

    def _is_asked(self, name: str) -> bool:
        # The model makes up examples for a name that it knows only in pieces.
        is_familiar = name.isascii() and all(len(ids) == 1 for ids in self._pieces(name))
        return self.model.fills_gaps and is_familiar and polarity(name) is None

    def _examples(self, name: str) -> list[list[Word]]:
        self.prepare([name])
        vectors = torch.cat([self._answers[readable(name)], self._answers[_ANY_NAME]])
        own, usual = self.model.logits(vectors)[:, : len(self._table)].chunk(2)
        # Discount the words that would follow any name.
        return [self._best(each, EXAMPLE) for each in own - usual / 2]

    def _best(self, scores: Tensor, relation: str) -> list[Word]:
        tokenizer = self.model.tokenizer
        # Ask for more than are needed, because many tokens are only parts of words.
        tokens = scores.topk(min(4 * self.count, len(scores))).indices.tolist()
        texts = [str(tokenizer.decode([token])).strip() for token in tokens]
        return [
            Word(text, "model", relation)
            for text, token, again in zip(
                texts, tokens, tokenize_words(tokenizer, texts), strict=True
            )
            if again == [token]
            and text.isalpha()
            and (len(text) > 2 or not text.isascii())
            and text.lower() not in FUNCTION_WORDS
        ][: self.count]
