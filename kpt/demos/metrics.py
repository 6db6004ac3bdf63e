"""Compare a generated line with gold answers. Each gold answer is a list of its aliases."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

Gold = Sequence[Sequence[str]]

_NUMBER = re.compile(r"(?<![\d.])-?\d[\d,]*(?:\.\d+)?")


def split_answers(line: str) -> list[str]:
    """
    >>> split_answers("Paris | paris|  Lyon |")
    ['paris', 'lyon']
    """
    return list(dict.fromkeys(filter(None, map(_plain, line.split("|")))))


def set_f1(line: str, gold: Gold) -> float:
    return _f1(line, gold, lambda guess, alias: float(guess == alias))


def overlap_f1(line: str, gold: Gold) -> float:
    """Set F1 in which an answer earns the word F1 of its best match."""
    return _f1(line, gold, _word_f1)


def exact_set(line: str, gold: Gold) -> float:
    return float(set_f1(line, gold) == 1)


def final_number(text: str) -> float | None:
    """The number that a worked solution ends in, or None if it does not state one.

    >>> final_number("So 600 * 2 = 1,200. The answer is $1,200."), final_number("First, 3 + 4 =")
    (1200.0, None)
    """
    _, *endings = re.split(r"(?i)answer is|####|\\boxed", text)
    found = _NUMBER.search(endings[-1]) if endings else None
    return float(found[0].replace(",", "")) if found else None


def _f1(line: str, gold: Gold, likeness: Callable[[str, str], float]) -> float:
    answers = list(dict.fromkeys(frozenset(map(_plain, aliases)) for aliases in gold))
    table = [
        [max(likeness(guess, alias) for alias in own) for own in answers]
        for guess in split_answers(line)
    ]
    if not table:
        return 0.0
    precision = sum(map(max, table)) / len(table)
    recall = sum(map(max, zip(*table, strict=True))) / len(answers)
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def _word_f1(guess: str, alias: str) -> float:
    ours, theirs = Counter(guess.split()), Counter(alias.split())
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())


def _plain(answer: str) -> str:
    return " ".join(answer.lower().split())


METRICS = {"f1": set_f1, "overlap": overlap_f1, "exact": exact_set}
