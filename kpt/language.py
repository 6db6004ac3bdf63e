"""Tell which language texts are in, and whether a model can read them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from kpt.errors import InputError
from kpt.tokens import tokenize_words

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase as Tokenizer

    from kpt.verbalizer.classes import ClassDefinition

ENGLISH = "en"
MULTILINGUAL_MODEL = "FacebookAI/xlm-roberta-base"
_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 200, 300
# Short English texts look foreign now and then, but hardly ever by these odds.
_ODDS_OF_ENGLISH, _FEWEST_CHARACTERS = 2e-3, 20
_PLAINLY_ENGLISH = re.compile(r"\b(the|and|with|that|this|you|what|how|from|have)\b")
_WRITTEN_AS = {"wuu": "zh", "yue": "zh"}
_LAST_LATIN_LETTER = "\u024f"


def choose_language(definitions: Sequence[ClassDefinition], texts: Sequence[str]) -> str:
    """English, unless a good share of the texts or the class names call for more."""
    language = language_of(texts, least_share=0.2)
    return language_of_names(definitions) if language == ENGLISH else language


def language_of_names(definitions: Sequence[ClassDefinition]) -> str:
    """Names are too short to tell languages of the Latin script apart."""
    names = [each.meaning for each in definitions if is_in_another_script(each.meaning)]
    return language_of([" ".join(names)], 1) if 2 * len(names) >= len(definitions) else ENGLISH


def language_of(texts: Sequence[str], least_share: float) -> str:
    """The commonest language other than English, if others make up `least_share` of the texts."""
    filled = [text for text in texts if text]
    step = 1 + len(filled) // _SAMPLE_TEXTS
    sample = [text[:_SAMPLE_CHARACTERS].lower() for text in filled[::step]]
    needed = max(1, least_share * len(sample))
    doubtful = [
        text
        for text in sample
        if is_in_another_script(text)
        or (len(text) >= _FEWEST_CHARACTERS and not _PLAINLY_ENGLISH.search(text))
    ]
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


def check_readable(texts: Sequence[str]) -> None:
    """Refuse texts that an English model would label with confident nonsense."""
    if (language := language_of(texts, least_share=0.6)) != ENGLISH:
        raise InputError(
            f"The texts seem to be in the language {language!r}, but the model reads only English; "
            f"fit on them with a model that reads it, such as {MULTILINGUAL_MODEL}."
        )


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
