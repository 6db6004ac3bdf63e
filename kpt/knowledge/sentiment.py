"""Sentiment and emotion: which class names speak of them, and which words they get."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal, Self

from kpt.errors import InputError
from kpt.knowledge.names import NEGATIONS, base_forms, content_words, split_name
from kpt.knowledge.wordnet import bundled, walk
from kpt.knowledge.words import Word, interleave

Task = Literal["topic", "sentiment", "emotion"]

_VERDICTS = {
    1: """positive pos good great excellent favorable favourable satisfied like liked recommend
        recommended praise 正面 积极 好评 正向 褒义 긍정 긍정적 positivo positiva positif positiv""",
    -1: """negative neg bad poor terrible awful unfavorable unfavourable dissatisfied unsatisfied
        dislike disliked 负面 消极 差评 负向 贬义 부정 부정적 negativo negativa négatif negativ""",
    0: "neutral neu mixed okay ok average 中性 中立 中评 중립 neutro neutra neutre",
}
_POLARITY = {word: sign for sign, words in _VERDICTS.items() for word in words.split()}
# Words that grade a verdict, or say what it is about, without changing its direction.
_QUALIFIERS = frozenset(
    """somewhat slightly mostly strongly extremely highly really rather quite sentiment review
    reviews feedback opinion tone comment comments experience rating customer movie product""".split()
)
# Models fill a mask with an everyday verdict, hardly ever with "positive" or "negative".
_EVERYDAY = {
    "latin": {
        1: "good",
        -1: "bad",
        0: """okay ok fine average normal ordinary neutral mixed typical usual standard moderate
            similar different expected possible unknown unclear there done over""",
    },
    "cjk": {
        1: "好 棒 满意 喜欢 不错 精彩 开心 完美 赞 优秀 值得 舒服",
        -1: "差 烂 失望 糟糕 无聊 难受 坏 讨厌 生气 后悔 垃圾 恶心",
        0: "一般 普通 正常 平常 平淡",
    },
    "hangul": {
        1: "최고 좋다 감동 추천 대박 완벽 만족 행복 좋아요 좋은 사랑 굿",
        -1: "최악 별로 실망 쓰레기 실패 엉망 짜증 지루 나쁜 싫다 후회 불만",
        0: "보통 평범 그냥 무난",
    },
}
_EMOTION_PATHS = (
    ("derived",),
    ("similar",),
    ("hyponym",),
    ("derived", "similar"),
    ("hyponym", "derived"),
    ("derived", "derived"),
    ("hyponym", "hyponym"),
    ("hyponym", "derived", "similar"),
    ("hyponym", "hyponym", "derived"),
    ("hypernym", "derived"),
    ("hypernym", "derived", "similar"),
)
# Milder words say too little about the writer's verdict. VADER and AFINN share this scale.
_LEAST_STRENGTH = 1.5


def polarity(name: str) -> int | None:
    """1, -1 or 0 if the name is a good, bad or neutral verdict, else None.

    >>> [polarity(name) for name in ["Very positive", "not recommended", "neutral", "good food"]]
    [1, -1, 0, None]
    """
    signs = {_POLARITY.get(word) for word in content_words(name) if word not in _QUALIFIERS}
    sign = signs.pop() if len(signs) == 1 else None
    return -sign if sign and NEGATIONS & set(split_name(name)) else sign


def everyday_verdicts(name: str) -> list[str]:
    """What people say for the verdict that `name` is, in its script; the commonest word first."""
    sign = polarity(name)
    scripts = [unicodedata.name(letter, " ").partition(" ")[0].lower() for letter in name]
    words = next((_EVERYDAY[each] for each in scripts if each in _EVERYDAY), _EVERYDAY["latin"])
    return [] if sign is None else words[sign].split()


def is_emotion(name: str) -> bool:
    words = content_words(name)
    feelings = sum(not bundled().feelings.isdisjoint(base_forms(word)) for word in words)
    return 2 * feelings >= len(words)


def task_of(names: Iterable[str]) -> Task:
    """What a set of classes asks of a text.

    >>> task_of(["good", "bad"]), task_of(["joy", "angry", "neutral"]), task_of(["love", "tax"])
    ('sentiment', 'emotion', 'topic')
    """
    charged = [name for name in names if polarity(name) != 0]
    if 2 * sum(polarity(name) is not None for name in charged) > len(charged):
        return "sentiment"
    feelings = sum(polarity(name) is not None or is_emotion(name) for name in charged)
    return "emotion" if 2 * feelings > len(charged) else "topic"


class SentimentLexicon:
    """Words of a verdict's polarity, or the charged words that are near an emotion.

    `valences` maps words to numbers from about -4 to 4. The default is VADER's lexicon.
    """

    def __init__(self, valences: Mapping[str, float] | None = None, name: str = "vader") -> None:
        self.valences, self.name = valences, name

    @classmethod
    def from_afinn(cls, path: str | os.PathLike[str]) -> Self:
        """Read lines of a word, a tab and a score."""
        return cls(_scored_words(Path(path).read_text(encoding="utf-8-sig"), str(path)), "afinn")

    @classmethod
    def from_hu_liu(cls, folder: str | os.PathLike[str]) -> Self:
        """Read a folder that holds positive-words.txt and negative-words.txt."""
        valences = {
            word: valence
            for side, valence in [("positive", 2.0), ("negative", -2.0)]
            for line in Path(folder, f"{side}-words.txt").read_text(encoding="latin-1").splitlines()
            if (word := line.strip()) and not word.startswith(";")
        }
        return cls(valences, "hu-liu")

    def __call__(self, name: str) -> Iterator[Word]:
        valences = _vader() if self.valences is None else self.valences
        sign = polarity(name)
        verdicts = everyday_verdicts(name)
        yield from (Word(word, "built-in", "everyday") for word in verdicts)
        if sign and (verdicts[0].isascii() or self.valences is not None):
            side = "positive" if sign > 0 else "negative"
            for word in sorted(valences, key=lambda word: -sign * valences[word]):
                if sign * valences[word] >= _LEAST_STRENGTH:
                    yield Word(word, self.name, side)
        elif sign is None and is_emotion(name):
            yield from interleave(self._near(word, valences) for word in content_words(name))

    def _near(self, emotion: str, valences: Mapping[str, float]) -> Iterator[Word]:
        own = valences.get(emotion, 0)
        for word in walk(bundled(), bundled().senses(emotion)[:2], _EMOTION_PATHS):
            if word.text in valences and own * valences[word.text] >= 0:
                yield Word(word.text, self.name, "emotion")


@cache
def _vader() -> dict[str, float]:
    text = files("vaderSentiment").joinpath("vader_lexicon.txt").read_text(encoding="utf-8")
    # The rest are emoticons and chat abbreviations.
    scored = _scored_words(text, "VADER").items()
    return {word: valence for word, valence in scored if word.isalpha() and len(word) > 2}


def _scored_words(text: str, origin: str) -> dict[str, float]:
    valences = {}
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            word, score, *_ = line.split("\t")
            valences[word.strip()] = float(score)
        except ValueError:
            raise InputError(
                f"{origin}, line {number}: expected a word, a tab and a score, "
                f"but found {line[:60]!r}."
            ) from None
    return valences
