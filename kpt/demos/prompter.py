"""Put queries to the model, with examples from the pool as demonstrations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from kpt.demos.comparison import Comparison, compare_scores
from kpt.demos.memo import Memo
from kpt.demos.metrics import METRICS
from kpt.demos.orders import arrange
from kpt.demos.pool import Example, Pool
from kpt.demos.retrieval import median_band, question_key
from kpt.demos.tasks import Task
from kpt.errors import InputError, check_choice
from kpt.inputs import joined
from kpt.models.requests import Generator, Request
from kpt.template import Row, Template

NEIGHBOURS = 5

Metric = str | Callable[[Any, Any], float] | None
Shown = list[list[Example]]
"""Each query's demonstrations."""


@dataclass(frozen=True)
class Prompter:
    model: Generator
    memo: Memo
    task: Task
    template: Template
    system: str | None
    pool: Pool
    seed: int

    def request(self, row: Row, demonstrations: Sequence[Example]) -> Request:
        def opening(fields: Row) -> str:
            return self.template.render(fields, mask="", separator="").rstrip(" ")

        # A query is never among its own demonstrations.
        others = (each for each in demonstrations if each.key != question_key(joined(row)))
        shots = tuple((opening(each.row), self.task.write(each.gold)) for each in others)
        return Request(opening(row) if row else "", shots, self.system)

    def shown(self, chosen: Sequence[Sequence[int]], order: str = "given") -> Shown:
        """The examples at these positions, each with its answers in that order."""
        examples = {index: self.pool.examples[index] for own in chosen for index in own}
        for index, (row, gold) in examples.items() if self.task.name == "qa" else ():
            arranged = arrange(gold, order, self.seed + index, partial(self._likelihoods, index))
            examples[index] = Example(row, arranged)
        return [[examples[index] for index in own] for own in chosen]

    def probe(self, candidates: int, shots: int | None) -> dict[int, float | None]:
        """Score each candidate, given its nearest other examples or, for reasoning, a fixed set."""
        pool = self.pool
        ranked = median_band(pool.vectors, len(pool.keys))
        if self.task.name == "reasoning":
            fixed = Random(self.seed).sample(ranked, min(shots or self.task.shots, len(ranked) - 1))
            chosen = [index for index in ranked if index not in fixed][:candidates]
            shown = self.shown([fixed] * len(chosen))
        else:
            chosen = ranked[:candidates]
            shown = self.shown(pool.neighbours(chosen, shots or NEIGHBOURS))
        scores = self._scores([pool.examples[i] for i in chosen], shown, self.task.score)
        return dict(zip(chosen, scores, strict=True))

    def compare(
        self,
        queries: Sequence[Example],
        plans: Mapping[str, list[Shown]],
        baseline: str,
        metric: Metric,
    ) -> Comparison:
        """`plans` holds one or more sets for each name."""
        score: Any = metric or self.task.score
        if isinstance(metric, str):
            check_choice("metric", metric, METRICS if self.task.name == "qa" else ["accuracy"])
            score = METRICS.get(metric, self.task.score)
        self.memo.check_allowance(len(queries) * sum(map(len, plans.values())))
        tables = {
            name: [[each or 0 for each in self._scores(queries, shown, score)] for shown in sets]
            for name, sets in plans.items()
        }
        return compare_scores(tables, baseline)

    def _scores(
        self, queries: Sequence[Example], shown: Shown, score: Callable[[Any, Any], float | None]
    ) -> list[float | None]:
        requests = [self.request(query.row, own) for query, own in zip(queries, shown, strict=True)]
        outputs = self.task.predict(self.model, self.memo, requests)
        return [score(output, query.gold) for output, query in zip(outputs, queries, strict=True)]

    def _likelihoods(self, index: int) -> list[float]:
        row, gold = self.pool.examples[index]
        request = self.request(row, self.shown(self.pool.neighbours([index], NEIGHBOURS))[0])
        answers, model = [aliases[0] for aliases in gold], with_likelihoods(self.model)

        def compute(_: object) -> list[list[float]]:
            return [model.log_likelihoods(request, answers)]

        return self.memo.outputs(f"{model.identity} {answers}", [request], compute)[0]


def with_likelihoods(model: Generator) -> Any:
    if not hasattr(model, "log_likelihoods"):
        raise InputError(
            "The studies and the orders by knowledge need likelihoods, which an endpoint does not "
            "give; use a local model."
        )
    return model
