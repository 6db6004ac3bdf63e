"""Build the table of label words, from class definitions or from the user's own lists."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from kpt.errors import InputError
from kpt.knowledge import Source, Word, expand
from kpt.knowledge.names import base_forms, content_words
from kpt.knowledge.sentiment import everyday_verdicts, polarity, task_of
from kpt.knowledge.words import interleave
from kpt.tokens import tokenize_words
from kpt.verbalizer.classes import ClassDefinition
from kpt.verbalizer.label_words import LabelWords
from kpt.verbalizer.neighbours import EXAMPLE, ModelNeighbours

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase as Tokenizer

_MOST_WORDS_A_CLASS, _MOST_WORDS = 300, 30_000


class Candidates(NamedTuple):
    """One class's words. The anchors stand for its name."""

    anchors: list[Word]
    others: list[Word]


def as_given(definition: ClassDefinition) -> Candidates:
    if not definition.words:
        raise InputError(f"label_words needs a list of one or more words for {definition.label!r}.")
    first, *rest = (Word(word, "user", "given") for word in definition.words)
    return Candidates([first], rest)


def given_weights(table: LabelWords, lists: Sequence[Any]) -> Tensor:
    """(words,): 1 where a class has a plain list, or a word has no number."""
    weights = [
        {str(word).strip(): own[word] for word in own} if isinstance(own, Mapping) else {}
        for own in lists
    ]
    found = [weights[i].get(word.text) for word, i in zip(table.words, table.owners, strict=True)]
    for word, weight in zip(table.words, found, strict=True):
        if weight is not None and not (isinstance(weight, Real) and 0 <= float(weight) < inf):
            raise InputError(f"The weight of {word.text!r} is {weight!r}; give a number from 0 up.")
    return torch.tensor([1.0 if weight is None else float(weight) for weight in found])


def from_sources(
    tokenizer: Tokenizer, definitions: Sequence[ClassDefinition], sources: Sequence[Source]
) -> list[Candidates]:
    signs = [polarity(each.meaning) for each in definitions]
    is_sentiment = task_of(each.meaning for each in definitions) == "sentiment"
    room = min(_MOST_WORDS_A_CLASS, _MOST_WORDS // len(definitions))
    names = [
        [*filter(None, [each.description]), *each.words] or [str(each.label)]
        for each in definitions
    ]
    own_model = next((each for each in sources if isinstance(each, ModelNeighbours)), None)
    if own_model:
        own_model.prepare([name for own in names for name in own])
    found = []
    for definition, sign, own in zip(definitions, signs, names, strict=True):
        anchors = [Word(word, "user", "seed") for word in definition.words]
        if is_sentiment and sign is not None and signs.count(sign) == 1 and not anchors:
            anchors = [Word(everyday_verdicts(definition.meaning)[0], "built-in", "verdict")]
        if definition.description or not anchors:
            anchors += [Word(word, "name", "anchor") for word in content_words(definition.meaning)]
        offered = list(interleave(expand(name, sources) for name in own))
        # One mask predicts one token, so a word of several pieces is mostly noise.
        pieces = tokenize_words(tokenizer, [word.text for word in offered])
        whole = [word for word, ids in zip(offered, pieces, strict=True) if len(ids) == 1]
        found.append(
            Candidates(
                _without(anchors, definition.exclude) or anchors,
                _without(whole or offered, definition.exclude)[:room],
            )
        )
    return _nearest_their_class(found, own_model) if own_model and not is_sentiment else found


def _nearest_their_class(classes: Sequence[Candidates], model: ModelNeighbours) -> list[Candidates]:
    """Graphs follow every sense of a name; drop the words that lie nearer to another class."""
    centres = []
    for anchors, others in classes:
        examples = [word for word in others if word.relation == EXAMPLE][:10]
        centres.append(
            torch.stack(
                [model.direction([w.text for w in own]) for own in (anchors, examples) if own]
            ).sum(dim=0)
        )
    directions, kept = normalize(torch.stack(centres)), []
    for owner, (anchors, others) in enumerate(classes):
        cosines = model.vectors([word.text for word in [*others, *anchors]]) @ directions.T
        nearest = cosines.argmax(dim=1).tolist()
        kept.append(
            Candidates(
                anchors, [word for word, i in zip(others, nearest, strict=False) if i == owner]
            )
        )
    return kept


def tabulate(
    tokenizer: Tokenizer, classes: Sequence[Candidates], first_piece_only: bool
) -> LabelWords:
    """Tokenize the words, dropping those that several classes list, except as anchors."""
    listed = [_unique([*each.anchors, *each.others]) for each in classes]
    claims = Counter(word.text for own in listed for word in own)
    words, owners, pieces, anchors = [], [], [], []
    for owner, (candidates, own) in enumerate(zip(classes, listed, strict=True)):
        known = {
            word: ids
            for word, ids in zip(own, tokenize_words(tokenizer, [w.text for w in own]), strict=True)
            if ids and tokenizer.unk_token_id not in ids
        }
        anchors.append([known[word] for word in candidates.anchors if word in known])
        if not anchors[-1]:
            raise InputError(
                f"The model's vocabulary cannot spell {candidates.anchors[0].text!r}; describe that "
                "class in other words, or use a model of its language, such as "
                "FacebookAI/xlm-roberta-base."
            )
        for word, ids in known.items():
            if claims[word.text] == 1 or word in candidates.anchors:
                words.append(word)
                owners.append(owner)
                pieces.append(ids)
    return LabelWords(words, owners, pieces, anchors, first_piece_only)


def _unique(words: Sequence[Word]) -> list[Word]:
    first: dict[str, Word] = {}
    for word in words:
        first.setdefault(word.text, word)
    return list(first.values())


def _without(words: Sequence[Word], excluded: Sequence[str]) -> list[Word]:
    unwanted = {word.lower() for word in excluded}
    return [word for word in words if unwanted.isdisjoint(base_forms(word.text.lower()))]
