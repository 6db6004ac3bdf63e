"""How far to trust predictions, from the true labels of a random sample of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kpt.errors import InputError
from kpt.labels import label_key

_DRAWS = 4000


class Interval(NamedTuple):
    """An estimate, and the range that holds the true value 95% of the time."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:.1%} ({self.low:.1%} to {self.high:.1%})"


class Audit(NamedTuple):
    accuracy: Interval
    shares: dict[Any, Interval]
    """Each class's true share of all the rows."""
    predicted: dict[Any, float]


def estimate(predictions: Iterable[Any], checked: Sequence[tuple[Any, Any]]) -> Audit:
    """`checked` pairs the prediction and the true label of rows drawn at random from `predictions`.

    A row with no prediction counts as wrong.
    """
    if not checked:
        raise InputError("No row has a true label yet; fill some in, from the top of the sheet.")
    spelled = Counter(predictions)
    names: dict[str, Any] = {}
    for label in [*spelled, *(truth for _, truth in checked)]:
        names.setdefault(_key(label), label)
    index = {key: position for position, key in enumerate(sorted(names))}
    sizes, counts = np.zeros(len(index), int), np.zeros((len(index), len(index)), int)
    for label, count in spelled.items():
        sizes[index[_key(label)]] += count
    for guess, truth in checked:
        if _key(guess) in index:
            counts[index[_key(guess)], index[_key(truth)]] += 1
    unchecked, total = sizes - counts.sum(axis=1), sizes.sum()
    if counts.sum() < len(checked) or unchecked.min() < 0:
        raise InputError(
            "The checked rows were not drawn from these predictions; give the right file."
        )

    # The unchecked rows are simulated from what the checked ones show, under Jeffreys' prior.
    random = np.random.default_rng(0)
    right, wrong = counts.trace(), len(checked) - counts.trace()
    hits = right + random.binomial(unchecked.sum(), random.beta(right + 0.5, wrong + 0.5, _DRAWS))
    prior = np.where(np.eye(len(index)), 0.5, 0.5 / max(1, len(index) - 1))
    totals = counts.sum(axis=0) + sum(
        random.multinomial(rest, random.dirichlet(seen + vague, _DRAWS))
        for rest, seen, vague in zip(unchecked, counts, prior, strict=True)
    )
    rates = counts + 1e-9 * np.eye(len(index))
    shares = sizes @ (rates / rates.sum(axis=1, keepdims=True)) / total
    return Audit(
        _interval(right / len(checked), hits / total),
        {names[key]: _interval(shares[i], totals[:, i] / total) for key, i in index.items() if key},
        {names[key]: float(sizes[i] / total) for key, i in index.items() if key},
    )


def _key(label: Any) -> str:
    return "" if label is None else label_key(label)


def _interval(value: float, draws: np.ndarray) -> Interval:
    low, high = np.quantile(draws, [0.025, 0.975])
    return Interval(float(value), float(min(low, value)), float(max(high, value)))
