"""The selector's public face."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from kpt.demos import studies
from kpt.demos.comparison import Comparison
from kpt.demos.memo import Memo
from kpt.demos.orders import ORDERS
from kpt.demos.pool import Example, Pool, is_given, solved
from kpt.demos.prompter import Metric, Prompter, with_likelihoods
from kpt.demos.sets import KINDS, draw_sets, grade, recipe
from kpt.demos.tasks import Task, choose_task
from kpt.errors import InputError, check_choice
from kpt.inputs import as_list, as_rows, joined
from kpt.knowledge.words import interleave
from kpt.models import LanguageModel, SentenceEncoder, load
from kpt.models.encoder import Progress
from kpt.models.endpoint import Endpoint
from kpt.models.generative import GenerativeModel
from kpt.models.requests import Generator, Request
from kpt.template import Row, Template

_DEFAULT = "HuggingFaceTB/SmolLM2-360M"


class Demonstration(NamedTuple):
    question: str | Row
    answer: str
    score: float | None
    """How well the model answered it; None if it was not probed."""


class DemoSelector:
    """Probes what a model knows of a pool of solved examples, and builds prompts from that.

    docs/demonstrations.md describes every argument.
    """

    def __init__(
        self,
        model: Any = _DEFAULT,
        *,
        task: str | None = None,
        template: Template | str | None = None,
        verbalizer: Any = None,
        system: str | None = None,
        shots: int | None = None,
        candidates: int = 1000,
        order: str = "given",
        encoder: Any = "sentence-transformers/all-MiniLM-L6-v2",
        cache: str | os.PathLike[str] | None = "auto",
        max_requests: int | None = None,
        precision: str = "auto",
        device: Any = None,
        random_state: int = 0,
        progress: Progress | None = None,
    ) -> None:
        check_choice("task", task, [None, "qa", "label", "reasoning"])
        check_choice("order", order, ORDERS)
        if min(candidates, 1 if shots is None else shots) < 1:
            raise InputError("shots and candidates must be 1 or more.")
        self.model, self.task, self.template, self.verbalizer = model, task, template, verbalizer
        self.system, self.shots, self.candidates, self.order = system, shots, candidates, order
        self.encoder, self.precision, self.device = encoder, precision, device
        self.random_state = random_state
        # A local model is fastest on many prompts at once; a failed request loses its round.
        step = 4 * model.concurrency if isinstance(model, Endpoint) else 256
        self.memo = Memo(cache, step, max_requests, progress)
        if order.startswith("best") and isinstance(model, Endpoint):
            with_likelihoods(model)

    def fit(self, questions: Any, answers: Any) -> Self:
        """Probe the candidates: does the model answer each, given its nearest other examples?"""
        task, template, examples = self._understand(questions, answers)
        model, pool = self._generator(), Pool(examples, self._embed)
        prompter = Prompter(model, self.memo, task, template, self.system, pool, self.random_state)
        self._probed = prompter, prompter.probe(self.candidates, self.shots)
        return self

    def count_requests(self, questions: Any, answers: Any, queries: int = 0, sets: int = 16) -> int:
        """A dry run: the most requests that `fit` makes, with `compare` on `sets` sets in all."""
        distinct = {example.key for example in self._understand(questions, answers)[2]}
        return min(self.candidates, len(distinct)) + queries * sets

    @property
    def task_(self) -> Task:
        return self._prompter.task

    @property
    def template_(self) -> Template:
        return self._prompter.template

    @property
    def counts_(self) -> dict[str, int]:
        """How many of the probed examples are of each kind."""
        counts = Counter(map(grade, self._fitted()[1].values()))
        return {kind or "other": counts[kind] for kind in (*KINDS[:3], None)}

    def demonstrations(self, kind: str = "half-known", index: int = 0) -> list[Demonstration]:
        """One set. Those of a kind with different `index` share no example."""
        (prompter, scores), own = self._fitted(), self._sets(kind, index + 1)[index]
        (examples,) = prompter.shown([own], self.order)
        questions = (dict(row) if len(row) > 1 else joined(row) for row, _ in examples)
        answers = (prompter.task.write(gold) for _, gold in examples)
        return list(map(Demonstration, questions, answers, map(scores.get, own)))

    def request(
        self, question: Any = None, kind: str = "half-known", index: int = 0, retrieve: bool = False
    ) -> Request:
        """With `retrieve`, the examples of that kind that are nearest to the question."""
        row = {} if question is None else next(as_rows([question], self.template_.fields))
        own = self._retrieved([row], kind)[0] if retrieve else self._sets(kind, index + 1)[index]
        return self._prompter.request(row, self._prompter.shown([own], self.order)[0])

    def prompt(self, question: Any = None, kind: str = "half-known", **options: Any) -> str:
        """The prompt as text; with no question, only its demonstrations."""
        return self.request(question, kind, **options).text()

    def messages(self, question: Any = None, kind: str = "half-known", **options: Any) -> list[Any]:
        return self.request(question, kind, **options).messages()

    def compare(
        self,
        questions: Any,
        answers: Any,
        *,
        kinds: Sequence[str] = KINDS,
        sets: int = 4,
        retrieve: bool = False,
        current: Sequence[Sequence[Any]] | None = None,
        metric: Metric = None,
    ) -> Comparison:
        """Score each kind on held-out queries, against random sets and your `current` one."""
        queries, plans = self._solved(questions, answers), {}
        rows = [query.row for query in queries]
        for kind in dict.fromkeys([*kinds, "random"]):
            if retrieve:
                chosen = [self._retrieved(rows, kind)]
            else:
                chosen = [[own] * len(rows) for own in self._sets(kind, max(1, sets))]
            plans[kind] = [self._prompter.shown(each, self.order) for each in chosen]
        if current:
            own = self._solved([pair[0] for pair in current], [pair[1] for pair in current], 1)
            plans["current"] = [[own] * len(rows)]
        return self._prompter.compare(queries, plans, "random", metric)

    def study_orders(self, questions: Any, answers: Any, metric: Metric = None) -> Comparison:
        """Does the order of the answers within the retrieved demonstrations matter?"""
        return studies.orders(self._prompter, self._solved(questions, answers), metric)

    def study_single_answers(
        self, questions: Any, answers: Any, metric: Metric = None
    ) -> Comparison:
        """Show one answer in each retrieved demonstration, from the least to the best known."""
        return studies.single_answers(self._prompter, self._solved(questions, answers), metric)

    def _understand(self, questions: Any, answers: Any) -> tuple[Task, Template, list[Example]]:
        answers = as_list(answers)
        task = choose_task(self.task, [each for each in answers if is_given(each)], self.verbalizer)
        source = self.template or task.template
        template = source if isinstance(source, Template) else Template(source)
        template.check_mask_is_last()
        return task, template, solved(questions, answers, template, task)

    def _solved(self, questions: Any, answers: Any, fewest: int = 2) -> list[Example]:
        return solved(questions, answers, self.template_, self.task_, fewest)

    def _places(self, kind: str) -> tuple[dict[str, list[int]], list[str]]:
        """The examples of each kind, and the kind of each place in a set of `kind`."""
        check_choice("kind", kind, KINDS)
        prompter, scores = self._fitted()
        pools = {each: [i for i in scores if grade(scores[i]) == each] for each in KINDS}
        pools["random"] = list(range(len(prompter.pool.keys)))
        return pools, recipe(kind, self.shots or self.task_.shots, self.task_.name == "qa")

    def _sets(self, kind: str, count: int) -> list[list[int]]:
        golds = [each.gold for each in self._prompter.pool.examples]
        classes = golds if self.task_.name == "label" else None
        return draw_sets(*self._places(kind), classes, count, self.random_state)

    def _retrieved(self, rows: Sequence[Row], kind: str) -> list[list[int]]:
        pools, places = self._places(kind)
        # Refuses a pool that is too small.
        draw_sets(pools, places, None, 1, 0)
        retrieve = self._prompter.pool.retrieve
        parts = [retrieve(rows, pools[each], count) for each, count in Counter(places).items()]
        # The parts take turns, counted from the most similar at the end.
        return [[*interleave(map(reversed, found))][::-1] for found in zip(*parts, strict=True)]

    def _embed(self, texts: Sequence[str]) -> Tensor:
        if callable(self.encoder) and not isinstance(self.encoder, torch.nn.Module):
            return torch.nn.functional.normalize(torch.as_tensor(self.encoder(texts)).float().cpu())
        return load(SentenceEncoder, self.encoder, self.precision, self.device).embed(texts)

    def _generator(self) -> Generator:
        if hasattr(self.model, "identity") and not isinstance(self.model, LanguageModel):
            return self.model
        model = load(LanguageModel, self.model, self.precision, self.device)
        if not isinstance(model, GenerativeModel):
            raise InputError(f"{model.name} cannot write answers; use a model such as {_DEFAULT}.")
        return model

    @property
    def _prompter(self) -> Prompter:
        return self._fitted()[0]

    def _fitted(self) -> tuple[Prompter, dict[int, float | None]]:
        if not hasattr(self, "_probed"):
            raise InputError("Nothing has been probed yet; call fit(questions, answers) first.")
        return self._probed
