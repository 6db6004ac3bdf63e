"""A turn as the network takes it: token ids, and the spans that may be values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from kpt.dialogue.corpus import Turn
from kpt.dialogue.values import WORD, find_spans
from kpt.tokens import tokenize

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase as Tokenizer


class Span(NamedTuple):
    first_token: int
    last_token: int
    words: int
    key: str
    text: str


@dataclass
class TokenizedTurn:
    """The system's words, a separator, and the user's words."""

    ids: list[int] = field(default_factory=list)
    user_start: int = 0
    spans: list[Span] = field(default_factory=list)


def tokenize_turns(tokenizer: Tokenizer, turns: Sequence[Turn]) -> list[TokenizedTurn]:
    # Word by word, so that any tokenizer's tokens begin and end where values can.
    words = {
        _spaced(text, *word.span())
        for turn in turns
        for text in (turn.system, turn.user)
        for word in WORD.finditer(text)
    }
    ids = dict(zip(words, tokenize(tokenizer, list(words)), strict=True))
    tokenized = [TokenizedTurn() for _ in turns]
    for turn, own in zip(turns, tokenized, strict=True):
        _append(own, turn.system, ids)
        own.ids.append(tokenizer.sep_token_id)
        own.user_start = len(own.ids)
        _append(own, turn.user, ids)
    return tokenized


def _append(turn: TokenizedTurn, text: str, ids: dict[str, list[int]]) -> None:
    words, bounds = list(WORD.finditer(text)), [len(turn.ids)]
    for word in words:
        turn.ids += ids[_spaced(text, *word.span())]
        bounds.append(len(turn.ids))
    turn.spans += [
        Span(
            bounds[first],
            bounds[last + 1] - 1,
            count,
            key,
            text[words[first].start() : words[last].end()],
        )
        for first, last, count, key in find_spans([word[0] for word in words])
        # A tokenizer may drop a character altogether.
        if bounds[first] < bounds[last + 1]
    ]


def _spaced(text: str, start: int, end: int) -> str:
    return (" " if start == 0 or text[start - 1].isspace() else "") + text[start:end]
