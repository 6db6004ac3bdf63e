"""The paper's two studies of the answers within retrieved demonstrations."""

from collections.abc import Sequence

from kpt.demos.comparison import Comparison
from kpt.demos.orders import ORDERS
from kpt.demos.pool import Example
from kpt.demos.prompter import NEIGHBOURS, Metric, Prompter, with_likelihoods
from kpt.errors import InputError


def orders(prompter: Prompter, queries: Sequence[Example], metric: Metric) -> Comparison:
    retrieved = _retrieve(prompter, queries)
    plans = {order: [prompter.shown(retrieved, order)] for order in ORDERS if order != "given"}
    return prompter.compare(queries, plans, "random", metric)


def single_answers(prompter: Prompter, queries: Sequence[Example], metric: Metric) -> Comparison:
    def one_answer(example: Example, quantile: float) -> Example:
        return Example(example.row, [example.gold[round(quantile * (len(example.gold) - 1))]])

    ranked = prompter.shown(_retrieve(prompter, queries), "best-last")
    plans = {
        f"{quantile:.0%} known": [[[one_answer(each, quantile) for each in own] for own in ranked]]
        for quantile in (0, 0.25, 0.5, 0.75, 1)
    }
    return prompter.compare(queries, plans, "0% known", metric)


def _retrieve(prompter: Prompter, queries: Sequence[Example]) -> list[list[int]]:
    with_likelihoods(prompter.model)
    examples = prompter.pool.examples if prompter.task.name == "qa" else []
    several = [index for index, example in enumerate(examples) if len(example.gold) > 1]
    if len(several) < NEIGHBOURS:
        raise InputError(
            f"A study takes {NEIGHBOURS} examples with several answers, but the pool has {len(several)}."
        )
    return prompter.pool.retrieve([query.row for query in queries], several, NEIGHBOURS)
