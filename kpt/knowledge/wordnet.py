"""WordNet: the bundled index, or any wordnet that nltk reads."""

import lzma
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any, Protocol

from kpt.knowledge.names import base_forms, terms
from kpt.knowledge.words import Word, interleave

RELATIONS = ("derived", "similar", "hyponym", "topic member", "part", "hypernym")
SENSES = 3
# Each path leads from a sense of the name to more candidates, the closest first.
_PATHS = (
    (),
    ("derived",),
    ("similar",),
    ("hyponym",),
    ("topic member",),
    ("part",),
    ("hypernym",),
    ("hyponym", "derived"),
    ("derived", "similar"),
    ("hyponym", "hyponym"),
    ("derived", "hyponym"),
    ("derived", "topic member"),
    ("hyponym", "topic member"),
    ("hyponym", "hyponym", "hyponym"),
)
_MOST_WORDS_A_TERM = 1000


class Graph(Protocol):
    def senses(self, term: str) -> list[Any]: ...
    def lemmas(self, sense: Any) -> list[str]: ...
    def related(self, sense: Any, relation: str) -> list[Any]: ...


class WordNet:
    """Synonyms, derived forms, kinds, parts and topic members of a name's commonest senses.

    With no arguments it reads the bundled English index. For another language pass nltk's
    reader: `WordNet(nltk.corpus.wordnet, "cmn")`.
    """

    def __init__(self, reader: Any = None, language: str = "eng") -> None:
        self.reader, self.language = reader, language

    def __call__(self, name: str) -> Iterator[Word]:
        graph = bundled() if self.reader is None else NltkGraph(self.reader, self.language)
        return interleave(
            islice(walk(graph, graph.senses(term), _PATHS), _MOST_WORDS_A_TERM)
            for term in terms(name)
        )


def walk(graph: Graph, senses: list[Any], paths: Iterable[tuple[str, ...]]) -> Iterator[Word]:
    for path in paths:
        reached = senses
        for relation in path:
            reached = [other for sense in reached for other in graph.related(sense, relation)]
        for sense in dict.fromkeys(reached):
            for lemma in graph.lemmas(sense):
                yield Word(lemma, "wordnet", " > ".join(path) or "synonym")


class NltkGraph:
    def __init__(self, reader: Any, language: str = "eng") -> None:
        self._reader, self._language = reader, language

    def senses(self, term: str) -> list[Any]:
        lemmas = self._reader.lemmas(term.replace(" ", "_"), lang=self._language)
        # Class names are mostly nouns; otherwise the commonest sense comes first.
        lemmas.sort(
            key=lambda lemma: -(lemma.count() + 1) * (4 if lemma.synset().pos() == "n" else 1)
        )
        return [lemma.synset() for lemma in lemmas[:SENSES]]

    def lemmas(self, sense: Any) -> list[str]:
        return [
            name.replace("_", " ").replace("+", "") for name in sense.lemma_names(self._language)
        ]

    def related(self, sense: Any, relation: str) -> list[Any]:
        if relation == "derived":
            forms = (f for lemma in sense.lemmas() for f in lemma.derivationally_related_forms())
            return sorted({form.synset() for form in forms})
        method = {
            "similar": sense.similar_tos,
            "hyponym": sense.hyponyms,
            "topic member": sense.in_topic_domains,
            "part": sense.part_meronyms,
            "hypernym": sense.hypernyms,
        }[relation]
        return sorted(method())


class IndexGraph:
    """The index that lexicons/build_wordnet.py writes. A line is parsed only when it is needed."""

    def __init__(self, text: str) -> None:
        self._terms, self._senses, feelings = (part.split("\n") for part in text.split("\n\n"))
        self.feelings = frozenset(feelings)

    def senses(self, term: str) -> list[int]:
        found = (senses for form in base_forms(term) if (senses := self._listed(form)))
        # A plural may have senses of its own, and its singular's too: "sports", "arms".
        return list(interleave(islice(found, 2 if term.endswith("s") else 1)))[:SENSES]

    def lemmas(self, sense: int) -> list[str]:
        return [lemma for lemma in self._senses[sense].partition("\t")[0].split(",") if lemma]

    def related(self, sense: int, relation: str) -> list[int]:
        column = self._senses[sense].split("\t")[1 + RELATIONS.index(relation)]
        return [sense + int(distance) for distance in column.split()]

    def _listed(self, term: str) -> list[int]:
        line = self._terms[min(bisect_left(self._terms, term + "\t"), len(self._terms) - 1)]
        found, _, senses = line.partition("\t")
        return [int(sense) for sense in senses.split()] if found == term else []


@cache
def bundled() -> IndexGraph:
    packed = files("kpt.lexicons").joinpath("wordnet.xz").read_bytes()
    return IndexGraph(lzma.decompress(packed).decode())
