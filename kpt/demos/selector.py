"""The selector's public face."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from random import Random
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from kpt.classify.inputs import as_list, as_rows, joined
from kpt.demos.comparison import Comparison, compare_scores
from kpt.demos.memo import Memo
from kpt.demos.metrics import METRICS
from kpt.demos.orders import ORDERS, arrange
from kpt.demos.pool import Example, Pool, is_given, solved
from kpt.demos.retrieval import median_band, question_key
from kpt.demos.sets import KINDS, draw_sets, grade, recipe
from kpt.demos.tasks import Task, choose_task
from kpt.errors import InputError, check_choice
from kpt.knowledge.words import interleave
from kpt.models import LanguageModel, SentenceEncoder, load
from kpt.models.encoder import Progress
from kpt.models.endpoint import Endpoint
from kpt.models.generative import GenerativeModel
from kpt.models.requests import Generator, Request
from kpt.template import Row, Template

Metric = str | Callable[[Any, Any], float] | None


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
        model: Any = "HuggingFaceTB/SmolLM2-360M",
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
            self._with_likelihoods(f"order={order!r}")

    def fit(self, questions: Any, answers: Any) -> Self:
        """Probe the candidates: does the model answer each, given its nearest other examples?"""
        task, template, examples = self._understand(questions, answers)
        pool, size = Pool(examples, self._embed), self.shots or task.shots
        chosen = median_band(pool.vectors, self.candidates)
        if task.name == "reasoning":
            fixed = Random(self.random_state).sample(
                range(len(pool.keys)), min(size, len(pool.keys) - 1)
            )
            chosen = [
                i for i in median_band(pool.vectors, self.candidates + size) if i not in fixed
            ][: self.candidates]
            shown = [fixed] * len(chosen)
        else:
            shown = pool.neighbours(chosen, self.shots or 5)
        requests = [
            self._request(task, template, pool.examples[index].row, [pool.examples[i] for i in own])
            for index, own in zip(chosen, shown, strict=True)
        ]
        outputs = task.predict(self._generator(), self.memo, requests)
        scores = {
            i: task.score(out, pool.examples[i].gold)
            for i, out in zip(chosen, outputs, strict=True)
        }
        self.task_, self.template_, self.pool_, self.scores_ = task, template, pool, scores
        return self

    def count_requests(
        self, questions: Any, answers: Any, queries: int = 0, sets: int = 4 * len(KINDS)
    ) -> int:
        """A dry run: the most requests that `fit` makes, with `compare` on `queries` and `sets`."""
        distinct = {example.key for example in self._understand(questions, answers)[2]}
        return min(self.candidates, len(distinct)) + queries * sets

    @property
    def counts_(self) -> dict[str, int]:
        """How many of the probed examples are of each kind."""
        counts = Counter(map(grade, self._fitted().scores_.values()))
        return {kind or "other": counts[kind] for kind in (*KINDS[:3], None)}

    def demonstrations(self, kind: str = "half-known", index: int = 0) -> list[Demonstration]:
        """One set. Those of a kind with different `index` share no example."""
        own = self._sets(kind, index + 1)[index]
        return [
            Demonstration(
                dict(row) if len(row) > 1 else joined(row),
                self.task_.write(gold),
                self.scores_.get(i),
            )
            for i, (row, gold) in zip(own, self._ordered(own, self.order), strict=True)
        ]

    def request(
        self, question: Any = None, kind: str = "half-known", index: int = 0, retrieve: bool = False
    ) -> Request:
        """With `retrieve`, the examples of that kind that are nearest to the question."""
        row = {} if question is None else next(as_rows([question], self._fitted().template_.fields))
        own = self._retrieved([row], kind)[0] if retrieve else self._sets(kind, index + 1)[index]
        return self._request(self.task_, self.template_, row, self._ordered(own, self.order))

    def prompt(self, question: Any = None, kind: str = "half-known", **options: Any) -> str:
        """The prompt as text; with no question, only its demonstrations."""
        return self.request(question, kind, **options).text()

    def messages(
        self, question: Any = None, kind: str = "half-known", **options: Any
    ) -> list[dict[str, str]]:
        return self.request(question, kind, **options).messages()

    def compare(
        self,
        questions: Any,
        answers: Any,
        *,
        kinds: Sequence[str] = KINDS,
        sets: int = 4,
        retrieve: bool = False,
        current: Sequence[tuple[Any, Any]] | None = None,
        metric: Metric = None,
    ) -> Comparison:
        """Score each kind on held-out queries, against random sets and your `current` one."""
        queries = solved(questions, answers, self._fitted().template_, self.task_)
        rows, plans = [query.row for query in queries], {}
        for kind in dict.fromkeys([*kinds, "random"]):
            chosen = (
                [self._retrieved(rows, kind)]
                if retrieve
                else [[own] * len(rows) for own in self._sets(kind, sets)]
            )
            plans[kind] = [self._shown(each, self.order) for each in chosen]
        if current:
            own_questions, own_answers = zip(*(pair[:2] for pair in current), strict=True)
            plans["current"] = [
                [solved(own_questions, own_answers, self.template_, self.task_, 1)] * len(rows)
            ]
        return self._run(queries, plans, "random", metric)

    def study_orders(self, questions: Any, answers: Any, metric: Metric = None) -> Comparison:
        """Does the order of the answers within the retrieved demonstrations matter?"""
        queries, retrieved = self._start_study(questions, answers)
        return self._run(
            queries,
            {order: [self._shown(retrieved, order)] for order in ORDERS[1:]},
            "random",
            metric,
        )

    def study_single_answers(
        self, questions: Any, answers: Any, metric: Metric = None
    ) -> Comparison:
        """Show one answer in each retrieved demonstration, from the least to the best known."""
        queries, retrieved = self._start_study(questions, answers)
        ranked = self._shown(retrieved, "best-last")
        plans = {
            f"{percent}% known": [
                [
                    [
                        Example(row, [gold[round(percent / 100 * (len(gold) - 1))]])
                        for row, gold in own
                    ]
                    for own in ranked
                ]
            ]
            for percent in (0, 25, 50, 75, 100)
        }
        return self._run(queries, plans, "0% known", metric)

    def _start_study(self, questions: Any, answers: Any) -> tuple[list[Example], list[list[int]]]:
        self._with_likelihoods("A study")
        examples = self._fitted().pool_.examples if self._fitted().task_.name == "qa" else []
        several, size = (
            [i for i, each in enumerate(examples) if len(each.gold) > 1],
            self.shots or 5,
        )
        if len(several) < size:
            raise InputError(
                f"A study takes {size} examples with several answers, but the pool has {len(several)}."
            )
        queries = solved(questions, answers, self.template_, self.task_)
        return queries, self.pool_.retrieve([query.row for query in queries], several, size)

    def _run(
        self,
        queries: Sequence[Example],
        plans: Mapping[str, list[list[list[Example]]]],
        baseline: str,
        metric: Metric,
    ) -> Comparison:
        """`plans` holds, for each name and each of its sets, every query's demonstrations."""
        task = self.task_
        if isinstance(metric, str):
            check_choice("metric", metric, METRICS if task.name == "qa" else ["accuracy"])
        score = METRICS.get(metric, task.score) if isinstance(metric, str) else metric or task.score
        self.memo.check_allowance(len(queries) * sum(map(len, plans.values())))

        def scores(shown: Sequence[list[Example]]) -> list[float]:
            requests = [
                self._request(task, self.template_, q.row, own)
                for q, own in zip(queries, shown, strict=True)
            ]
            outputs = task.predict(self._generator(), self.memo, requests)
            return [
                float(score(out, query.gold) or 0)
                for out, query in zip(outputs, queries, strict=True)
            ]

        return compare_scores(
            {name: [scores(each) for each in own] for name, own in plans.items()}, baseline
        )

    def _understand(self, questions: Any, answers: Any) -> tuple[Task, Template, list[Example]]:
        answers = as_list(answers)
        task = choose_task(self.task, [each for each in answers if is_given(each)], self.verbalizer)
        template = (
            self.template
            if isinstance(self.template, Template)
            else Template(self.template or task.template)
        )
        template.check_mask_is_last()
        return task, template, solved(questions, answers, template, task)

    def _request(
        self, task: Task, template: Template, row: Row, shown: Sequence[Example]
    ) -> Request:
        def opening(fields: Row) -> str:
            return template.render(fields, mask="", separator="").rstrip(" ")

        # A query is never among its own demonstrations.
        others = (each for each in shown if each.key != question_key(joined(row)))
        shots = tuple((opening(each.row), task.write(each.gold)) for each in others)
        return Request(opening(row) if row else "", shots, self.system)

    def _places(self, kind: str) -> tuple[dict[str, list[int]], list[str]]:
        """The examples of each kind, and the kind of each place in a set of `kind`."""
        check_choice("kind", kind, KINDS)
        scores = self._fitted().scores_
        pools = {each: [i for i in scores if grade(scores[i]) == each] for each in KINDS}
        pools["random"] = list(range(len(self.pool_.keys)))
        return pools, recipe(
            kind, self.shots or self.task_.shots, is_graded=self.task_.name == "qa"
        )

    def _sets(self, kind: str, count: int) -> list[list[int]]:
        pools, places = self._places(kind)
        classes = (
            [each.gold for each in self.pool_.examples] if self.task_.name == "label" else None
        )
        return draw_sets(pools, places, classes, count, self.random_state)

    def _retrieved(self, rows: Sequence[Row], kind: str) -> list[list[int]]:
        pools, places = self._places(kind)
        # Refuses a pool that is too small.
        draw_sets(pools, places, None, 1, 0)
        parts = [
            self.pool_.retrieve(rows, pools[each], count) for each, count in Counter(places).items()
        ]
        # The parts take turns, counted from the most similar at the end.
        return [
            [*interleave(own[::-1] for own in found)][::-1] for found in zip(*parts, strict=True)
        ]

    def _shown(self, chosen: Sequence[Sequence[int]], order: str) -> list[list[Example]]:
        used = sorted({index for own in chosen for index in own})
        ordered = dict(zip(used, self._ordered(used, order), strict=True))
        return [[ordered[index] for index in own] for own in chosen]

    def _ordered(self, indices: Sequence[int], order: str) -> list[Example]:
        """The examples, each with its answers in that order."""
        examples = [self.pool_.examples[index] for index in indices]
        if self.task_.name != "qa":
            return examples
        return [
            example._replace(
                gold=arrange(
                    example.gold,
                    order,
                    self.random_state + index,
                    partial(self._likelihoods, index),
                )
            )
            for index, example in zip(indices, examples, strict=True)
        ]

    def _likelihoods(self, index: int) -> list[float]:
        model, (row, gold) = self._with_likelihoods("This order"), self.pool_.examples[index]
        shown = [self.pool_.examples[i] for i in self.pool_.neighbours([index], 5)[0]]
        request, answers = (
            self._request(self.task_, self.template_, row, shown),
            [own[0] for own in gold],
        )
        identity = f"{model.identity} {answers}"
        return self.memo.outputs(
            identity, [request], lambda _: [model.log_likelihoods(request, answers)]
        )[0]

    def _embed(self, texts: Sequence[str]) -> Tensor:
        if callable(self.encoder) and not isinstance(self.encoder, torch.nn.Module):
            return torch.nn.functional.normalize(torch.as_tensor(self.encoder(texts)).float().cpu())
        return load(SentenceEncoder, self.encoder, self.precision, self.device).embed(texts)

    def _generator(self) -> Generator:
        if hasattr(self.model, "identity") and not isinstance(self.model, LanguageModel):
            return self.model
        model = load(LanguageModel, self.model, self.precision, self.device)
        if not isinstance(model, GenerativeModel):
            raise InputError(
                f"{model.name} cannot write answers; use a model such as HuggingFaceTB/SmolLM2-360M."
            )
        return model

    def _with_likelihoods(self, purpose: str) -> Any:
        model = self._generator()
        if not hasattr(model, "log_likelihoods"):
            raise InputError(
                f"{purpose} needs likelihoods, which an endpoint does not give; use a local model."
            )
        return model

    def _fitted(self) -> Self:
        if not hasattr(self, "scores_"):
            raise InputError("Nothing has been probed yet; call fit(questions, answers) first.")
        return self
