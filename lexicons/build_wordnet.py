"""Rebuild the WordNet files in this folder. Needs nltk and its `wordnet` and `omw-1.4` data."""

import lzma
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nltk.corpus import wordnet

from kpt.knowledge.wordnet import RELATIONS, NltkGraph
from kpt.knowledge.words import is_offensive

FOLDER = Path(__file__).parent
GRAPH = NltkGraph(wordnet)
OFFENSIVE_USAGES = {"ethnic_slur.n.01", "obscenity.n.02", "disparagement.n.01"}
OFFENSIVE_GLOSS = re.compile(
    r"(offensive|derogatory|disparaging|obscene|vulgar) (terms?|names?|words?|slang) for|ethnic slur"
)
EXAMPLES = 200


def is_offensive_sense(sense: Any) -> bool:
    marked = OFFENSIVE_USAGES & {usage.name() for usage in sense.usage_domains()}
    return bool(marked or OFFENSIVE_GLOSS.search(sense.definition()))


def is_feeling(sense: Any) -> bool:
    """Whether the sense is a feeling, or an adjective made from one."""
    is_adjective = sense.pos() in "as"
    senses = GRAPH.related(sense, "derived") + sense.attributes() if is_adjective else [sense]
    return any(each.lexname() == "noun.feeling" for each in senses)


def sense_lines(number: dict[Any, int]) -> Iterator[str]:
    for sense, own in number.items():
        lemmas = [] if is_offensive_sense(sense) else GRAPH.lemmas(sense)
        # Distances between sense numbers are small, and compress far better than the numbers.
        columns = (
            " ".join(map(str, sorted(number[other] - own for other in GRAPH.related(sense, each))))
            for each in RELATIONS
        )
        yield "\t".join([",".join(lemmas), *columns])


def write_lines(name: str, comment: str, lines: list[str]) -> None:
    (FOLDER / name).write_text("\n".join([f"# {comment}", *lines, ""]), encoding="utf-8")


def main() -> None:
    number = {sense: index for index, sense in enumerate(wordnet.all_synsets())}
    terms = sorted({name.replace("_", " ") for name in wordnet.all_lemma_names()})
    senses = {term: GRAPH.senses(term) for term in terms if term.count(" ") < 2}
    sections = (
        sorted(f"{term}\t{' '.join(str(number[s]) for s in own)}" for term, own in senses.items()),
        sense_lines(number),
        [term for term, own in senses.items() if any(map(is_feeling, own[:2]))],
    )
    index = "\n\n".join("\n".join(section) for section in sections)
    (FOLDER / "wordnet.xz").write_bytes(
        lzma.compress(index.encode(), preset=9 | lzma.PRESET_EXTREME)
    )
    write_lines(
        "wordnet-offensive.txt",
        "Terms whose commonest sense WordNet marks as a slur or an obscenity.",
        [term for term, own in senses.items() if own and is_offensive_sense(own[0])],
    )
    examples = sorted(
        example
        for sense in number
        for example in sense.examples()
        if 8 <= len(example.split()) <= 14 and not is_offensive(example)
    )
    write_lines(
        "wordnet-examples.txt",
        "A random sample of WordNet's example sentences: text on no subject in particular.",
        random.Random(0).sample(examples, EXAMPLES),
    )


if __name__ == "__main__":
    main()
