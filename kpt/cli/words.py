"""The commands words and lexicon."""

from __future__ import annotations

import textwrap
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import yaml

from kpt.cli.arguments import split_list
from kpt.cli.console import print_columns, progress_bar, say
from kpt.cli.texts import open_input
from kpt.cli.training import extra_sources, make_classifier, prepare
from kpt.errors import InputError
from kpt.files import check_writable, replacing
from kpt.knowledge import SentimentLexicon, WordNet, expand
from kpt.knowledge.conceptnet_import import DEFAULT_RELATIONS, import_conceptnet

if TYPE_CHECKING:
    from kpt import KnowledgeableVerbalizer
    from kpt.verbalizer.module import WordInfo

_SHOWN = 25
_REASONS = {
    "frequency": "the model hardly ever says them",
    "relevance": "they rise with other classes as much as with this one",
    "meaning": "they are nearer in meaning to another class",
    "weight": "their weight is 0",
}


def words(given: Namespace) -> None:
    if given.names and (given.classes or given.classes_file):
        raise InputError("The classes are named twice; give NAME..., or --classes, but not both.")
    names = split_list(given.names[0]) if len(given.names) == 1 else given.names
    if len(names) == 1 and not given.output:
        # With no rival class there is nothing to refine, and no need of a model.
        candidates = expand(names[0], [*extra_sources(given), WordNet(), SentimentLexicon()])
        print_columns([("word", "source", "relation"), *candidates])
        return
    if given.output:
        check_writable(given.output, [given.file, given.classes_file])
    given.classes = names or given.classes
    verbalizer = _refined(given)
    described = verbalizer.describe()
    if given.output:
        _write(given, verbalizer)
    if given.all:
        rows = [
            [
                label,
                each.text,
                f"{each.weight:.4f}",
                each.source,
                each.relation,
                each.dropped_by or "",
            ]
            for label, own in described.items()
            for each in own
        ]
        print_columns([["class", "word", "weight", "source", "relation", "dropped by"], *rows])
    else:
        _print_summary(described)


def import_lexicon(given: Namespace) -> None:
    relations = split_list(given.relations) if given.relations else DEFAULT_RELATIONS
    count = import_conceptnet(
        given.source, given.output, given.language, relations, given.min_weight
    )
    say(given, f"Indexed {count:,} edges; use them with --conceptnet {given.output}")


def _refined(given: Namespace) -> KnowledgeableVerbalizer:
    if not given.file:
        return make_classifier(given, []).fit([]).verbalizer_
    with open_input(given, given.file) as table:
        job = prepare(given, table)
        with progress_bar(given, job.texts.count) as progress:
            return job.fit(given, progress).verbalizer_


def _print_summary(described: Mapping[Any, Sequence[WordInfo]]) -> None:
    for label, own in described.items():
        groups = defaultdict(list)
        for word in own:
            groups[word.dropped_by].append(word.text)
        print(label)
        for step, texts in groups.items():
            fate = "kept" if step is None else f"dropped by {step}, as {_REASONS[step]}"
            line = (
                f"{len(texts)} {fate}: {', '.join(texts[:_SHOWN])}{', …' * (len(texts) > _SHOWN)}"
            )
            print(textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="    "))


def _write(given: Namespace, verbalizer: KnowledgeableVerbalizer) -> None:
    weights = verbalizer.word_weights().sum(dim=1).tolist()
    table = verbalizer.words
    document = {
        str(label): {
            table.words[i].text: float(f"{weights[i]:.3g}")
            for i in sorted(own, key=lambda i: (not table.words[i].is_anchor, -weights[i]))
        }
        for label, own in zip(verbalizer.classes, table.by_class(), strict=True)
    }
    header = "# Each class's label words and their weights. Edit them, and pass this file to --label-words.\n"
    with replacing(given.output) as scratch:
        scratch.write_text(
            header + yaml.safe_dump(document, allow_unicode=True, sort_keys=False), "utf-8"
        )
    say(given, f"Wrote {given.output}")
