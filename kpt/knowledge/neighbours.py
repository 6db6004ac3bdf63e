"""The model's own nearest tokens, for names that no graph knows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kpt.knowledge.names import content_words
from kpt.knowledge.words import Word, interleave
from kpt.tokens import tokenize_words

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedTokenizerBase as Tokenizer


class ModelNeighbours:
    """Whole words whose rows in a (vocabulary, width) table are nearest to those of the name."""

    def __init__(self, tokenizer: Tokenizer, embeddings: Tensor, count: int = 30) -> None:
        self.tokenizer, self.count = tokenizer, count
        centred = embeddings.detach() - embeddings.detach().mean(dim=0)
        self._table = centred.div_(centred.norm(dim=1, keepdim=True).clamp(min=1e-9))

    def __call__(self, name: str) -> Iterator[Word]:
        words = content_words(name)
        # A vocabulary may hold "Magento" whole although it splits "magento".
        spellings = [tokenize_words(self.tokenizer, [w, w.capitalize(), w.upper()]) for w in words]
        return interleave(self._nearest(min(each, key=len)) for each in spellings)

    def _nearest(self, ids: list[int]) -> Iterator[Word]:
        if not ids or self.tokenizer.unk_token_id in ids:
            return
        closeness = self._table[: len(self.tokenizer)] @ self._table[ids].mean(dim=0)
        # Ask for more than are needed, because many tokens are only parts of words.
        nearest = closeness.topk(min(4 * self.count, len(closeness))).indices.tolist()
        texts = [str(self.tokenizer.decode([token])).strip() for token in nearest]
        whole = [
            text
            for text, token, again in zip(
                texts, nearest, tokenize_words(self.tokenizer, texts), strict=True
            )
            if again == [token] and text.isalpha() and (len(text) > 2 or not text.isascii())
        ]
        yield from (Word(text, "model", "neighbour") for text in whole[: self.count])
