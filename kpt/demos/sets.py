"""Which examples make a set of each kind."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

from kpt.errors import InputError

KINDS = ("known", "half-known", "unknown", "random")
_BANDS = {"known": (1.0, 1.0), "half-known": (0.4, 0.6), "unknown": (0.0, 0.0)}


def grade(score: float | None) -> str | None:
    """The kind of an example with this score, if it has one.

    >>> [grade(score) for score in (1, 0.8, 0.6, 0.4, 0, None)]
    ['known', None, 'half-known', 'half-known', 'unknown', None]
    """
    bands = _BANDS.items() if score is not None else ()
    return next((kind for kind, (low, high) in bands if low <= round(score or 0, 9) <= high), None)


def recipe(kind: str, size: int, is_graded: bool) -> list[str]:
    """The kind of each place in a set. Where answers are right or wrong, half-known is a mix."""
    if kind == "half-known" and not is_graded:
        return [("known", "unknown")[place % 2] for place in range(size)]
    return [kind] * size


def draw_sets(
    pools: Mapping[str, Sequence[int]],
    kinds: Sequence[str],
    classes: Sequence[Any] | None,
    count: int,
    seed: int,
) -> list[list[int]]:
    """`count` disjoint sets that follow the recipe `kinds`, balanced if examples have `classes`."""
    stock: dict[tuple[str, Any], list[int]] = defaultdict(list)
    for kind in dict.fromkeys(kinds):
        for index in Random(seed).sample(pools[kind], len(pools[kind])):
            stock[kind, classes[index] if classes else None].append(index)
    names = list(dict.fromkeys(classes)) if classes else [None]
    plans = []
    for number in range(count):
        # Every kind gets the same classes, so that kinds never differ by their mix of labels.
        order = Random(seed + number).sample(names, len(names))
        labels = sorted((order[place % len(order)] for place in range(len(kinds))), key=order.index)
        plans.append(list(zip(kinds, labels, strict=True)))
    places = [place for plan in plans for place in plan]
    for place in dict.fromkeys(places):
        if len(stock[place]) < places.count(place):
            of_class = f" of the class {place[1]!r}" if classes else ""
            raise InputError(
                f"Found {len(stock[place])} {place[0]} examples{of_class}, but {count} of these sets "
                f"take {places.count(place)}; probe more candidates or a larger pool, or ask for "
                "fewer sets or shots."
            )
    sets = [[stock[place].pop() for place in plan] for plan in plans]
    return [Random(seed + number).sample(own, len(own)) for number, own in enumerate(sets)]
