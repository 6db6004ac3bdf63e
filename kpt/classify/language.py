"""Tell which language texts are in, and whether a model can read them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from kpt.tokens import tokenize_words

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase as Tokenizer

ENGLISH = "en"
_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 200, 300
# Short English texts look foreign now and then, but hardly ever by these odds.
_ODDS_OF_ENGLISH = 1e-3
_PLAINLY_ENGLISH = re.compile(r"\b(the|and|with|that|this|you|what|how|from|have)\b")
_WRITTEN_AS = {"wuu": "zh", "yue": "zh"}
_LAST_LATIN_LETTER = "\u024f"


def language_of(texts: Sequence[str], least_share: float) -> str:
    """The commonest language other than English, if others make up `least_share` of the texts."""
    filled = [text for text in texts if text]
    step = 1 + len(filled) // _SAMPLE_TEXTS
    sample = [text[:_SAMPLE_CHARACTERS].lower() for text in filled[::step]]
    needed = max(1, least_share * len(sample))
    doubtful = [t for t in sample if not _PLAINLY_ENGLISH.search(t) or is_in_another_script(t)]
    # The identifier takes half a second to load, and most English files never need it.
    if len(doubtful) < needed:
        return ENGLISH
    rankings = [_identifier().rank(text) for text in doubtful]
    foreign = Counter(
        _WRITTEN_AS.get(ranking[0][0], ranking[0][0])
        for text, ranking in zip(doubtful, rankings, strict=True)
        if dict(ranking)[ENGLISH] < _ODDS_OF_ENGLISH or is_in_another_script(text)
    )
    return foreign.most_common(1)[0][0] if foreign.total() >= needed else ENGLISH


def is_in_another_script(text: str) -> bool:
    """
    >>> [is_in_another_script(text) for text in ["Très bon", "很好的 PC 游戏", "good 👍"]]
    [False, True, False]
    """
    letters = [] if text.isascii() else [c for c in text[:_SAMPLE_CHARACTERS] if c.isalpha()]
    return 2 * sum(letter > _LAST_LATIN_LETTER for letter in letters) > len(letters)


def reads_only_english(tokenizer: Tokenizer) -> bool:
    """A vocabulary that holds long English words whole needs far more room for a second language."""
    words = tokenize_words(tokenizer, ["although", "yesterday", "neighborhood", "unfortunately"])
    whole = all(len(ids) == 1 and ids != [tokenizer.unk_token_id] for ids in words)
    return whole and len(tokenizer) < 100_000


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
