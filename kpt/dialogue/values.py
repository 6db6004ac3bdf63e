"""Slot values: when two spellings are one value, and the words that a text offers as values."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

MOST_WORDS_A_VALUE = 12
DONT_CARE = "dontcare"
NO_VALUE = {"", "none", "notmentioned"}
"""The keys of the ways to write that a slot has no value."""

_DONT_CARE = {DONT_CARE, "donotcare", "doesntcare"}
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_SAME_AS = {word: str(number) for number, word in enumerate(_NUMBERS.split())}
_SAME_AS |= {"true": "yes", "false": "no"}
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
    return _SAME_AS.get(word, word)


def find_spans(words: Sequence[str]) -> Iterator[tuple[int, int, int, str]]:
    """The runs of words that may be values: first and last word, length less punctuation, and key."""
    growing: list[tuple[int, str]] = []
    for last, key in enumerate(map(word_key, words)):
        if key:
            growing = [*growing[1 - MOST_WORDS_A_VALUE :], (last, "")]
            growing = [(first, so_far + key) for first, so_far in growing]
            for place, (first, whole) in enumerate(growing):
                yield first, last, len(growing) - place, whole
            if key == "the":
                growing[-1] = (last, "")


@lru_cache(maxsize=256)
def spelled_keys(text: str) -> frozenset[str]:
    """The keys of all values that can be found in a text. "Don't care" needs no spelling."""
    return frozenset([DONT_CARE, *(span[-1] for span in find_spans(WORD.findall(text)))])
