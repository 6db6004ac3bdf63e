"""Text to token ids, such that text never turns into a control token."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase as Tokenizer

# A transformers tokenizer keeps each call's settings on itself.
_LOCK = threading.Lock()


def tokenize(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    """The ids of each text, with `<mask>`, `[SEP]` and the like spelled out as plain text."""
    control = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}

    def spell_out(token_id: int) -> list[int]:
        # SentencePiece vocabularies hold their control tokens as ordinary pieces too.
        if token_id not in control:
            return [token_id]
        characters = list(tokenizer.convert_ids_to_tokens([token_id])[0])
        return [piece for ids in _ids(tokenizer, characters) for piece in ids]

    return [
        ids if control.isdisjoint(ids) else [piece for each in ids for piece in spell_out(each)]
        for ids in _ids(tokenizer, texts)
    ]


def tokenize_words(tokenizer: Tokenizer, words: Sequence[str]) -> list[list[int]]:
    """The ids of each word as it would stand in the middle of a sentence.

    As in OpenPrompt's files, `<!>` before a word means that no space precedes it.
    """
    spaced = [word[3:] if word.startswith("<!>") else " " + word for word in words]
    # SentencePiece gives a bare space token where a word, such as any Chinese one, takes none.
    return [
        ids[1:] if len(ids) > 1 and tokenizer.convert_ids_to_tokens(ids[0]) == "▁" else ids
        for ids in tokenize(tokenizer, spaced)
    ]


def frame(tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """The control tokens that the model expects before and after its input."""
    with _LOCK:
        framed = tokenizer("a", return_special_tokens_mask=True)
    ids, is_control = framed["input_ids"], framed["special_tokens_mask"]
    return ids[: is_control.index(0)], ids[len(ids) - is_control[::-1].index(0) :]


def control_ids(tokenizer: Tokenizer, trusted: str) -> list[int]:
    """The ids of a text that is not the user's, in which control tokens count."""
    with _LOCK:
        return list(
            tokenizer(trusted, add_special_tokens=False, split_special_tokens=False)["input_ids"]
        )


def _ids(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    if not texts:
        return []
    with _LOCK:
        encoded = tokenizer(
            list(texts),
            add_special_tokens=False,
            split_special_tokens=True,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
    return list(encoded["input_ids"])
