"""Match labels to classes, and draw the labelled texts that fitting uses."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kpt.errors import InputError, listing
from kpt.inputs import as_list, joined
from kpt.labels import LabelSet, label_key, positions_of
from kpt.template import Row


class Examples(NamedTuple):
    rows: list[Row]
    targets: Tensor
    """(rows, classes): 1 for each of a row's classes."""

    def take(self, positions: Sequence[int]) -> "Examples":
        return Examples([self.rows[i] for i in positions], self.targets[list(positions)])


def as_label_sets(labels: Any, multi_label: bool, classes: Sequence[Any] = ()) -> list[LabelSet]:
    """Under `multi_label`, a matrix of 0 and 1 has a column for each of the sorted `classes`."""
    if multi_label and getattr(labels, "ndim", 1) == 2:
        matrix = as_list(labels.to_numpy() if hasattr(labels, "to_numpy") else labels)
        names = sorted(classes) or range(labels.shape[1])
        if len(names) != labels.shape[1]:
            raise InputError(
                f"The labels have {labels.shape[1]} columns, but there are {len(names)} classes; "
                "give one column a class, in sorted order, or a list of labels for each text."
            )
        return [[name for name, on in zip(names, row, strict=True) if on] for row in matrix]
    return [_as_label_set(label, multi_label) for label in as_list(labels)]


def as_examples(
    rows: Sequence[Row],
    label_sets: Sequence[LabelSet],
    classes: Sequence[Any],
    most: int,
    seed: int,
) -> Examples:
    """The labelled, non-empty rows in a random order. Past `most`, rare classes keep theirs."""
    if len(rows) != len(label_sets):
        raise InputError(
            f"Got {len(rows)} texts but {len(label_sets)} labels; give one label for each text, "
            "with None for a text that has none."
        )
    used = list({label: None for own in label_sets for label in own or []})
    position = dict(zip(used, positions_of(used, classes), strict=True))
    groups = [
        tuple(sorted(position[label] for label in own)) if own is not None and joined(row) else None
        for row, own in zip(rows, label_sets, strict=True)
    ]
    chosen = [i for shots in draw_rounds(groups, seed) for i in shots][:most]
    targets = torch.zeros(len(chosen), len(classes))
    for place, index in enumerate(chosen):
        targets[place, list(groups[index] or ())] = 1
    return Examples([rows[i] for i in chosen], targets)


def draw_shots(labels: Any, shots: int, random_state: int = 0) -> list[int]:
    """The positions of `shots` random texts of each class, or of all that it has.

    A larger draw with the same `random_state` holds a smaller one. A text with several labels is
    drawn for its rarest.

    >>> sorted(draw_shots(["a", None, "b"], 2))
    [0, 2]
    """
    label_sets = as_label_sets(labels, multi_label=True)
    keys = [own and [label_key(label) for label in own] for own in label_sets]
    sizes = Counter(key for own in keys for key in own or [])
    groups = [None if own is None else min(own, key=sizes.__getitem__, default="") for own in keys]
    return [index for own in draw_rounds(groups, random_state)[:shots] for index in own]


def draw_rounds(groups: Sequence[Any], seed: int) -> list[list[int]]:
    """Positions in rounds: each takes one more of every group, at random. None is no group."""
    rounds: dict[int, list[int]] = defaultdict(list)
    taken: dict[Any, int] = defaultdict(int)
    for index in Random(seed).sample(range(len(groups)), len(groups)):
        if groups[index] is not None:
            rounds[taken[groups[index]]].append(index)
            taken[groups[index]] += 1
    return list(rounds.values())


def as_shares(shares: Mapping[Any, float] | None, classes: Sequence[Any]) -> Tensor | None:
    """(classes,), summing to 1."""
    if shares is None:
        return None
    places = positions_of(shares, classes) if isinstance(shares, Mapping) else []
    if sorted(places) != list(range(len(classes))) or not all(
        isinstance(share, int | float) and 0 < share < torch.inf
        for share in as_list(shares.values())
    ):
        raise InputError(f"class_shares needs a positive number for each of {listing(classes)}.")
    ordered = torch.zeros(len(classes))
    ordered[places] = torch.tensor([float(share) for share in shares.values()])
    return ordered / ordered.sum()


def _as_label_set(label: Any, multi_label: bool) -> LabelSet:
    if not isinstance(label, list | tuple | set | frozenset | Mapping):
        return None if label is None or not label_key(label) else [label]
    several = as_list(label.values() if isinstance(label, Mapping) else label)
    if not multi_label and len(several) > 1:
        raise InputError(f"A text has the labels {listing(several)}; set multi_label for several.")
    several = [each for each in several if each is not None and label_key(each)]
    return several if multi_label else several or None
