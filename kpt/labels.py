"""When two labels are the same."""

from collections.abc import Iterable, Sequence
from typing import Any

from kpt.errors import InputError, nearest

LabelSet = list[Any] | None
"""A text's labels: one, or any number under `multi_label`. None marks a text without a label."""


def label_key(label: object) -> str:
    """Labels that differ only in case or outer spaces are one label.

    >>> label_key(" Sports "), label_key(2.0)
    ('sports', '2')
    """
    whole = isinstance(label, float) and label.is_integer()
    return (f"{label:.0f}" if whole else str(label)).strip().casefold()


def distinct_labels(label_sets: Iterable[LabelSet]) -> list[Any]:
    """Each label in its first spelling."""
    first: dict[str, Any] = {}
    for label in (label for own in label_sets for label in own or []):
        first.setdefault(label_key(label), _tidy(label))
    return list(first.values())


def positions_of(labels: Iterable[Any], classes: Sequence[Any]) -> list[int]:
    index = {label_key(label): position for position, label in enumerate(classes)}
    try:
        return [index[label_key(unknown := label)] for label in labels]
    except KeyError:
        remedy = "correct it, or add it to the classes"
        if not isinstance(unknown, str) and isinstance(classes[0], str):
            remedy = "give the classes as a mapping from each number to its meaning"
        raise InputError(
            f"The label {unknown!r} is not a class (the nearest is "
            f"{nearest(unknown, classes)!r}); {remedy}."
        ) from None


def _tidy(label: Any) -> Any:
    # A column of integers with gaps arrives as floats.
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label.strip() if isinstance(label, str) else label
