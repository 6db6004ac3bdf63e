"""The three kinds of task: how an answer is written, obtained and scored."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from math import ceil, lcm
from typing import Any

import torch

from kpt.demos.memo import Memo
from kpt.demos.metrics import final_number, set_f1
from kpt.errors import InputError
from kpt.knowledge.names import readable
from kpt.labels import distinct_labels, label_key, positions_of
from kpt.models.generative import GenerativeModel
from kpt.models.requests import Generator, Request
from kpt.verbalizer import KnowledgeableVerbalizer
from kpt.verbalizer.classes import define_classes

_MOST_LABELS, _MOST_SHOTS = 20, 20


class Task(ABC):
    name: str
    template: str
    shots: int
    max_tokens: int

    @abstractmethod
    def gold(self, answer: Any) -> Any:
        """An answer as the user gave it, in this task's one form."""

    @abstractmethod
    def write(self, gold: Any) -> str:
        """The answer as a demonstration shows it."""

    @abstractmethod
    def score(self, output: Any, gold: Any) -> float | None:
        """From 0 to 1; None if the output cannot be parsed."""

    def predict(self, model: Generator, memo: Memo, requests: Sequence[Request]) -> list[Any]:
        # A chat model ends its own turn, and may reason over several lines.
        one_line = not (self.name == "reasoning" and model.is_chat)
        identity = f"{model.identity} {self.max_tokens} {one_line}"
        return memo.outputs(
            identity, requests, lambda todo: model.generate(todo, self.max_tokens, one_line)
        )


class Questions(Task):
    """A gold value is a list of answers, each a list of aliases."""

    name, template, shots, max_tokens = "qa", "Question: {question}\nAnswers: {mask}", 5, 64

    def gold(self, answer: Any) -> list[list[str]]:
        answers = answer if isinstance(answer, list | tuple) else str(answer).split("|")
        lists = (
            [each] if isinstance(each, str | int | float) else each
            for each in answers
            if each is not None
        )
        tidy = ([text for alias in own if (text := " ".join(str(alias).split()))] for own in lists)
        return [aliases for aliases in tidy if aliases]

    def write(self, gold: list[list[str]]) -> str:
        return " | ".join(aliases[0] for aliases in gold)

    def score(self, output: str, gold: Any) -> float:
        return set_f1(output, gold)


class Reasoning(Task):
    """A gold value is a worked solution on one line, which ends by stating its number."""

    name, template, shots, max_tokens = "reasoning", "Question: {question}\nAnswer: {mask}", 6, 256

    def gold(self, answer: Any) -> str:
        if isinstance(answer, list | tuple) and len(answer) == 2:
            answer = f"{answer[0]} #### {answer[1]}"
        text = " ".join(re.sub("<<[^<>]*>>", "", str(answer)).split())
        text = re.sub(
            "#### ?(.*)",
            r"The answer is \1.",
            text if final_number(text) is not None else f"#### {text}",
        )
        if final_number(text) is None:
            raise InputError(
                f"The solution {str(answer)[:60]!r} states no number; end it with '#### 42'."
            )
        return text

    def write(self, gold: str) -> str:
        return gold

    def score(self, output: str, gold: str) -> float | None:
        number = final_number(output)
        return None if number is None else float(number == final_number(gold))


class Labels(Task):
    """A gold value is a class."""

    name, template, max_tokens = "label", "Text: {text}\nLabel: {mask}", 16

    def __init__(self, answers: Sequence[Any], verbalizer: Any) -> None:
        self._verbalizer = verbalizer if isinstance(verbalizer, KnowledgeableVerbalizer) else None
        words = self._verbalizer.label_words if self._verbalizer else verbalizer
        if not isinstance(words, Mapping):
            words = {c: readable(str(c)) for c in sorted(distinct_labels([list(answers)]), key=str)}
        self.words = {
            d.label: d.words for d in define_classes({c: {"words": words[c]} for c in words})
        }
        self.classes = list(self.words)
        counts = Counter(positions_of(answers, self.classes))
        self._shares = torch.tensor([counts[i] + 0.5 for i in range(len(self.classes))])
        # The fewest, from 5 up, that split evenly by class and into halves.
        unit = lcm(len(self.classes), 2)
        self.shots = min(_MOST_SHOTS, unit * ceil(5 / unit))

    def gold(self, answer: Any) -> Any:
        return self.classes[positions_of([answer], self.classes)[0]]

    def write(self, gold: Any) -> str:
        return self.words[gold][0].removeprefix("<!>")

    def score(self, output: Any, gold: Any) -> float | None:
        return None if output is None else float(output == gold)

    def predict(self, model: Generator, memo: Memo, requests: Sequence[Request]) -> list[Any]:
        if not isinstance(model, GenerativeModel):
            return [self._match(line) for line in super().predict(model, memo, requests)]
        # A chat model's turn starts with no space.
        joint = "<!>" * model.is_chat
        words = {
            c: [joint + word.removeprefix(joint) for word in own] for c, own in self.words.items()
        }
        verbalizer = self._verbalizer or KnowledgeableVerbalizer(model.tokenizer, label_words=words)
        verbalizer.check_tokenizer(model.tokenizer)
        state = [
            verbalizer.label_words,
            *(each.tolist() for each in verbalizer.state_dict().values()),
        ]

        def compute(todo: list[Request]) -> list[Any]:
            return verbalizer(model.logits(model.next_vectors(todo))).tolist()

        scores = torch.tensor(
            memo.outputs(f"{model.identity} {json.dumps(state)}", requests, compute)
        )
        # Every prompt favours some label, so calibrate to the labels' shares in the pool.
        if len(scores) >= 2 * len(self.classes):
            scores = scores - scores.mean(dim=0) + self._shares.log()
        return [self.classes[best] for best in scores.argmax(dim=1).tolist()]

    def _match(self, line: str) -> Any:
        """The class whose word comes first in the line; of two that start there, the longer."""
        text = line.casefold().replace("_", " ")
        found = [
            (hit.start(), -len(word), position)
            for position, label in enumerate(self.classes)
            for word in (*self.words[label], str(label))
            if (
                hit := re.search(
                    rf"(?<![a-z0-9]){re.escape(word.casefold().replace('_', ' '))}(?![a-z0-9])",
                    text,
                )
            )
        ]
        return self.classes[min(found)[2]] if found else None


def choose_task(name: str | None, answers: Sequence[Any], verbalizer: Any) -> Task:
    if name is None:
        is_plain = all(isinstance(each, str | int | float) for each in answers)
        distinct = len(set(map(label_key, answers)))
        if is_plain and all("####" in str(each) for each in answers):
            name = "reasoning"
        elif verbalizer is not None or (
            is_plain and 2 <= distinct <= min(_MOST_LABELS, len(answers) / 3)
        ):
            name = "label"
    return (
        Labels(answers, verbalizer)
        if name == "label"
        else Reasoning()
        if name == "reasoning"
        else Questions()
    )
