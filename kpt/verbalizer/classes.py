"""Classes as people define them: names, descriptions, seed words and words to exclude."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from kpt.errors import InputError, listing
from kpt.knowledge.names import readable
from kpt.labels import label_key

MOST_CLASSES = 2000
_KEYS = ("description", "words", "exclude")

Classes = Iterable[Any] | Mapping[Any, Any]


@dataclass(frozen=True)
class ClassDefinition:
    label: Any
    description: str = ""
    words: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @property
    def meaning(self) -> str:
        """The phrase that stands for the class. A label that is explained may be a mere code."""
        return self.description or ", ".join(self.words) or readable(str(self.label))


def define_classes(classes: Classes) -> list[ClassDefinition]:
    """Check a list of names, or a mapping from label to what it means, and keep its order."""
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise InputError(f"classes must be a list of names or a mapping, but is {classes!r}.")
    pairs = classes.items() if isinstance(classes, Mapping) else ((each, None) for each in classes)
    defined = [_define(label, meaning) for label, meaning in pairs]
    labels = [each.label for each in defined]
    if not 2 <= len(labels) <= MOST_CLASSES:
        raise InputError(
            f"Expected 2 to {MOST_CLASSES} classes, but got {len(labels)}: [{listing(labels, 3)}]; "
            "name every class that a text may belong to."
        )
    if len({isinstance(label, str) for label in labels}) > 1:
        raise InputError(f"The classes {listing(labels)} mix text and numbers; use one kind.")
    counts = Counter(map(label_key, labels))
    if repeated := [label for label in labels if counts[label_key(label)] > 1]:
        raise InputError(f"The classes {listing(repeated)} are duplicates; name each class once.")
    return defined


def _define(label: Any, meaning: Any) -> ClassDefinition:
    if isinstance(label, ClassDefinition):
        return label
    # NumPy scalars become Python's own, which JSON can store.
    label = label.item() if hasattr(label, "item") else label
    if not isinstance(label, str | int | float) or not str(label).strip():
        raise InputError(f"A class must be a name or a number, but one is {label!r}.")
    if not isinstance(meaning, Mapping):
        is_phrase = isinstance(meaning, Hashable) and not isinstance(meaning, tuple)
        meaning = {"description" if is_phrase else "words": meaning}
    if unknown := [key for key in meaning if key not in _KEYS]:
        raise InputError(f"The class {label!r} has {listing(unknown)}; use {listing(_KEYS)}.")
    description, words, exclude = (_phrases(meaning.get(key)) for key in _KEYS)
    return ClassDefinition(label, " ".join(description), words, exclude)


def _phrases(value: Any) -> tuple[str, ...]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    values = (each for each in (value if several else [value]) if each is not None)
    return tuple(phrase for each in values if (phrase := str(each).strip()))
