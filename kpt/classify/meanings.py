"""What a list of classes asks of a text."""

from collections.abc import Sequence
from typing import NamedTuple

from kpt.knowledge.names import NEGATIONS, split_name
from kpt.knowledge.sentiment import Task, polarity, task_of

_VERDICTS = {1: "positive", -1: "negative", 0: "neutral"}
_CATCH_ALLS = frozenset(
    """other others other_topic other_topics none none_of_the_above none_of_these misc miscellaneous
    something_else anything_else everything_else unknown n_a off_topic out_of_scope no_match
    unrelated uncategorized uncategorised 其他 其它 기타""".split()
)


class Meanings(NamedTuple):
    phrases: list[str]
    task: Task
    leftover: int | None
    """The class that is defined only by being none of the others."""


def understand(phrases: Sequence[str], multi_label: bool = False) -> Meanings:
    """
    >>> understand(["negative review", "Positive", "neutral"])
    Meanings(phrases=['negative', 'positive', 'neutral'], task='sentiment', leftover=2)
    >>> understand(["not urgent", "urgent"]).leftover, understand(["card not working", "card"]).leftover
    (0, None)
    """
    words = [split_name(phrase) for phrase in phrases]
    leftovers = [i for i, own in enumerate(words) if "_".join(own) in _CATCH_ALLS]
    task = task_of(phrase for i, phrase in enumerate(phrases) if i not in leftovers)
    signs = [polarity(phrase) if task != "topic" else None for phrase in phrases]
    leftovers = leftovers or [
        i
        for i, (own, sign) in enumerate(zip(words, signs, strict=True))
        if sign == 0 or (sign is None and len(words) == 2 and _negates(own, words[1 - i]))
    ]
    # Encoders miss the verdict in names like "negative review", so spell it out.
    plain = [
        _VERDICTS[sign]
        if task == "sentiment" and sign is not None and signs.count(sign) == 1
        else phrase
        for phrase, sign in zip(phrases, signs, strict=True)
    ]
    return Meanings(plain, task, leftovers[0] if len(leftovers) == 1 and not multi_label else None)


def _negates(words: list[str], others: list[str]) -> bool:
    return words != others and [word for word in words if word not in NEGATIONS] == others
