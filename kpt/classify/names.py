"""Score texts from the class names alone. No corpus is seen, so none can skew the score."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from kpt.classify.defaults import SENTENCES
from kpt.classify.head import Featurizer, centred, placed
from kpt.classify.meanings import Meanings
from kpt.classify.reader import Reader
from kpt.knowledge.words import read_lexicon
from kpt.models import SentenceEncoder
from kpt.template import Row
from kpt.tokens import tokenize_words
from kpt.verbalizer import KnowledgeableVerbalizer

_ANCHOR_SHARE = 0.4
# Stands for "no class in particular", and counts as this many classes.
_BACKGROUND = (
    "general",
    "other",
    "miscellaneous",
    "thing",
    "something",
    "stuff",
    "various",
    "common",
)
_BACKGROUND_CLASSES = 2.0


class Landmarks(NamedTuple):
    reference: Tensor
    """(sentences, width): the vectors of everyday sentences."""
    centre: Tensor
    """(1, width): a point that favours no class."""


def reference_rows(fields: Sequence[str]) -> list[Row]:
    """Everyday sentences, which show what scores look like when no class applies."""
    sentences = read_lexicon("wordnet-examples.txt")
    # With several fields, every other row repeats its sentence and the rest are unrelated.
    return [
        {field: sentences[index - place * (index % 2)] for place, field in enumerate(fields)}
        for index in range(len(sentences))
    ]


def find_landmarks(reader: Reader, meanings: Meanings) -> Landmarks:
    fields = reader.template.fields
    reference = reader.read(reference_rows(fields)).vectors
    if reader.template.relates_fields:
        return Landmarks(reference, reference.mean(dim=0)[None])
    names = reader.read([dict.fromkeys(fields, phrase) for phrase in meanings.phrases]).vectors
    return Landmarks(reference, (reference.mean(dim=0) + names.mean(dim=0))[None] / 2)


def weigh_by_meaning(
    verbalizer: KnowledgeableVerbalizer, encoder: SentenceEncoder | None, meanings: Meanings
) -> None:
    """Weight each word by how much nearer it is to its own class than to any other."""
    table = verbalizer.words
    owners = torch.tensor(table.owners)
    margins = torch.ones(len(owners))
    if encoder:
        words = encoder.embed([word.text for word in table.words])
        centre = words.mean(dim=0)
        cosines = normalize(words - centre) @ normalize(encoder.embed(meanings.phrases) - centre).T
        rivals = cosines.scatter(1, owners[:, None], -1).amax(dim=1)
        margins = (cosines.gather(1, owners[:, None])[:, 0] - rivals).clamp(min=0)

    def within_class(shares: Tensor) -> Tensor:
        return shares / torch.bincount(owners, shares)[owners].clamp(min=1e-9)

    is_anchor = torch.tensor([word.is_anchor for word in table.words])
    anchors, others = within_class(is_anchor * (margins + 0.05)), within_class(~is_anchor * margins)
    verbalizer.weigh(torch.lerp(others, anchors, _ANCHOR_SHARE), "meaning")


def score_by_names(
    reader: Reader,
    verbalizer: KnowledgeableVerbalizer,
    meanings: Meanings,
    landmarks: Landmarks,
) -> Tensor:
    """(features, classes): the mean of each model's standardised scores, weighted by its say."""
    model, count = reader.model, len(meanings.phrases)
    featurize = Featurizer(model, verbalizer)
    reference, centre = featurize(landmarks.reference), featurize(landmarks.centre)
    size = reference.shape[1]
    named = torch.tensor([float(index != meanings.leftover) for index in range(count)])
    # Against the other classes alone, one of two classes would always look like a good fit.
    rivals = torch.cat([named, torch.tensor([_BACKGROUND_CLASSES])])
    contrast = (torch.eye(count + 1, count) - (rivals / rivals.sum())[:, None]) * named

    def standardised(likeness: Tensor, directions: Tensor) -> Tensor:
        """Both have a column for each class and one for the background."""
        lengths = (directions @ contrast).norm(dim=0).clamp(min=1e-6)
        matrix = centred(likeness @ contrast / lengths, centre)
        return matrix / ((reference @ matrix).square().mean() / named.mean()).sqrt().clamp(min=1e-6)

    pieces = [ids[0] for ids in tokenize_words(model.tokenizer, _BACKGROUND) if ids]
    background = model.weight[pieces].mean(dim=0)[:, None]
    likeness = [
        placed(torch.eye(count), featurize.verbalizer_rows, size),
        placed(background, reader.views[0], size),
    ]
    directions = [verbalizer.fold(model.weight, model.bias)[0].T, background]
    matrix = standardised(torch.cat(likeness, dim=1), torch.cat(directions, dim=1))
    for (encoder, say), view in zip(reader.encoders.items(), reader.views[1:], strict=True):
        prototypes = _prototypes(encoder, verbalizer, meanings).T
        matrix += say * standardised(placed(prototypes, view, size), prototypes)
    matrix /= 1 + sum(reader.encoders.values())
    if meanings.leftover is not None:
        # It has no look of its own: it wins where the others score as they do on everyday text.
        matrix[-1, meanings.leftover] = (reference @ matrix)[:, named > 0].amax(dim=1).median()
    return matrix


def _prototypes(
    encoder: SentenceEncoder, verbalizer: KnowledgeableVerbalizer, meanings: Meanings
) -> Tensor:
    """(classes + 1, width): a vector for each class, and one for the background."""
    is_english = all(phrase.isascii() for phrase in meanings.phrases)
    sentence = SENTENCES[meanings.task] if is_english else "{}"

    def prototypes(phrases: Sequence[str], label_words: Tensor) -> Tensor:
        sentences = [sentence.format(phrase) for phrase in phrases]
        return encoder.embed(phrases) + encoder.embed(sentences) + 0.75 * label_words

    words = encoder.embed([word.text for word in verbalizer.words.words])
    background = prototypes(_BACKGROUND, encoder.embed(_BACKGROUND)).mean(dim=0)[None]
    return torch.cat(
        [prototypes(meanings.phrases, verbalizer.word_weights().T @ words), background]
    )
