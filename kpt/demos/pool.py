"""Solved examples, and the prompts that are made from them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from kpt.demos.retrieval import nearest, question_key
from kpt.demos.tasks import Task
from kpt.errors import InputError
from kpt.inputs import as_list, as_rows, joined
from kpt.template import Row, Template

Embed = Callable[[Sequence[str]], Tensor]


class Example(NamedTuple):
    row: Row
    gold: Any

    @property
    def key(self) -> str:
        return question_key(joined(self.row))


def solved(
    questions: Any, answers: Any, template: Template, task: Task, fewest: int = 2
) -> list[Example]:
    """The examples that have both a question and an answer."""
    rows, given = list(as_rows(questions, template.fields)), as_list(answers)
    if len(rows) != len(given):
        raise InputError(f"Got {len(rows)} questions but {len(given)} answers; give one for each.")
    pairs = (
        (row, answer)
        for row, answer in zip(rows, given, strict=True)
        if joined(row) and is_given(answer)
    )
    examples = [Example(row, gold) for row, answer in pairs if (gold := task.gold(answer)) != []]
    if len(examples) < fewest:
        raise InputError(
            f"Expected {fewest} or more questions with answers, but got {len(examples)}."
        )
    return examples


def is_given(answer: Any) -> bool:
    return answer is not None and bool(str(answer).strip())


class Pool:
    """Each question is held once."""

    def __init__(self, examples: Sequence[Example], embed: Embed) -> None:
        first: dict[str, Example] = {}
        for example in examples:
            first.setdefault(example.key, example)
        self.examples, self.keys, self._embed = list(first.values()), list(first), embed
        self.vectors = embed([joined(example.row) for example in self.examples])

    def neighbours(self, indices: Sequence[int], count: int) -> list[list[int]]:
        """The nearest other examples of these examples."""
        return nearest(
            self.vectors[list(indices)],
            [self.keys[i] for i in indices],
            self.vectors,
            self.keys,
            count,
        )

    def retrieve(self, rows: Sequence[Row], among: Sequence[int], count: int) -> list[list[int]]:
        texts, keys = [joined(row) for row in rows], [self.keys[i] for i in among]
        found = nearest(
            self._embed(texts), [*map(question_key, texts)], self.vectors[list(among)], keys, count
        )
        return [[among[i] for i in own] for own in found]
