"""The interface of a knowledge source, and the merging of what several offer."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from importlib.resources import files
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from kpt.knowledge.names import base_forms, split_name

T = TypeVar("T")


class Word(NamedTuple):
    """A candidate label word, where it came from, and how it relates to the class name."""

    text: str
    source: str
    relation: str

    @property
    def is_anchor(self) -> bool:
        """Whether it stands for the class's name."""
        return self.relation in ("anchor", "seed", "verdict")


Source = Callable[[str], Iterable[Word | str]]
"""Takes a class name and gives candidate words, the closest first."""


def expand(name: str, sources: Iterable[Source]) -> list[Word]:
    """The words that the sources offer for `name`, without repeats, slurs or obscenities."""
    words: dict[str, Word] = {}
    for word in interleave(_offers(source, name) for source in sources):
        if word.text.strip() and not is_offensive(word.text):
            words.setdefault(word.text, word)
    return list(words.values())


def interleave(lists: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each list, then the second of each, and so on."""
    return (item for items in zip_longest(*lists) for item in items if item is not None)


@lru_cache(maxsize=50_000)
def is_offensive(text: str) -> bool:
    whole, fragments = _offensive()
    words = split_name(text)
    return any(fragment in text.lower() for fragment in fragments) or any(
        form in whole for word in (*words, " ".join(words)) for form in base_forms(word)
    )


def read_lexicon(name: str) -> list[str]:
    """The lines of a bundled text file, less its comments."""
    lines = files("kpt.lexicons").joinpath(name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def _offers(source: Source, name: str) -> Iterator[Word]:
    source_name = getattr(source, "__name__", type(source).__name__)
    for word in source(name):
        yield word if isinstance(word, Word) else Word(word, source_name, "related")


@cache
def _offensive() -> tuple[frozenset[str], tuple[str, ...]]:
    entries = read_lexicon("offensive.txt") + read_lexicon("wordnet-offensive.txt")
    return frozenset(entries), tuple(entry.strip("*") for entry in entries if entry[0] == "*")
