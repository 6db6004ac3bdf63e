"""Slot values: when two spellings are one value, and the words that a text offers as values."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

DONT_CARE = "dontcare"
NO_VALUE = {"", "none", "notmentioned"}
"""The keys of the ways to write that a slot has no value."""

_DONT_CARE = {DONT_CARE, "donotcare", "doesntcare"}
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS.split())}
_TIME = re.compile(r"(\d{1,2})(?::(\d\d))?(?: ?([ap])\.?m\b)?", re.IGNORECASE)
# Chinese and Japanese put no space between words, so each character may begin or end a value.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(
    r"\b\d{1,2}(?::\d\d)? ?[ap]\.?m\b"
    r"|(?:(?<!\S)-)?\d+(?:[:.,/-]\d+)+|(?<!\S)-\d+"
    rf"|[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+|\S",
    re.IGNORECASE,
)


@lru_cache(maxsize=1 << 16)
def value_key(value: str) -> str:
    """What is left of a value without case, spacing, punctuation and a leading "the".

    >>> [value_key(each) for each in ["The Guest-House", "5:30 pm", "9:15", "two", "don't care"]]
    ['guesthouse', '17:30', '09:15', '2', 'dontcare']
    """
    words = WORD.findall(value)
    if len(words) > 1 and words[0].casefold() == "the":
        del words[0]
    key = "".join(map(word_key, words))
    return DONT_CARE if key in _DONT_CARE else key


@lru_cache(maxsize=1 << 16)
def word_key(word: str) -> str:
    """Empty for punctuation. A value's key is the keys of its words, joined."""
    word = unicodedata.normalize("NFKC", word).casefold()
    if (time := _TIME.fullmatch(word)) and (time[2] or time[3]):
        hour = int(time[1]) % 12 + 12 * (time[3] == "p") if time[3] else int(time[1])
        return f"{hour:02}:{time[2] or '00'}"
    if len(word) == 1 and unicodedata.category(word)[0] in "PCZ" and word not in "#%*@":
        return "and" if word == "&" else ""
    return _DIGITS.get(word, word)


def is_spelled_in(spellings: Iterable[str], text: str) -> bool:
    """A rough test, blind to where words begin. "Don't care" needs no spelling."""
    keys = "".join(map(word_key, WORD.findall(text)))
    return any(key == DONT_CARE or key in keys for key in map(value_key, spellings))
