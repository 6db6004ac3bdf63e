"""The two methods, from texts and labels to a fitted classifier."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from kpt.classify import setup
from kpt.classify.adapt import adapt, fit_gauge, with_shares
from kpt.classify.corpus import Corpus
from kpt.classify.defaults import ENGLISH_MODELS, MULTILINGUAL_MODELS, other_templates
from kpt.classify.fewshot import learn_head, learn_word_weights, left_out_hits
from kpt.classify.finetune import fine_tune
from kpt.classify.fitted import Fitted
from kpt.classify.head import Featurizer, Head, placed, shifted
from kpt.classify.labels import Examples, as_shares
from kpt.classify.meanings import Meanings, understand
from kpt.classify.names import find_landmarks, reference_rows, score_by_names, weigh_by_meaning
from kpt.classify.reader import Reader
from kpt.classify.student import teach
from kpt.inputs import joined
from kpt.language import (
    check_readable,
    is_in_another_script,
    language_of_names,
    reads_only_english,
)
from kpt.models import SentenceEncoder, load
from kpt.template import Row, Template
from kpt.verbalizer import KnowledgeableVerbalizer
from kpt.verbalizer.classes import ClassDefinition

if TYPE_CHECKING:
    from kpt.classify.estimator import PromptClassifier

SUPPORT_SIZE, _FEWEST_SUPPORT = 200, 20
_FEWEST_TO_ADAPT = 5
_MOST_TO_CHOOSE_A_TEMPLATE = 200
# Turn a score from the names into a logit, and into the odds that one class applies.
_NAMES_SCALE, _APPLIES_SLOPE, _APPLIES_FROM = 1.7, 3, 0.6


class Data(NamedTuple):
    definitions: list[ClassDefinition]
    language: str
    unlabelled: list[Row]
    labelled: Examples
    validation: Examples | None = None


@torch.no_grad()
def fit(given: PromptClassifier, data: Data) -> Fitted:
    meanings = understand([each.meaning for each in data.definitions], given.multi_label)
    reader = setup.make_reader(
        given, meanings.task, data.language, language_of_names(data.definitions)
    )
    reader = setup.with_demonstrations(given, reader, data.definitions)
    if reads_only_english(reader.model.tokenizer):
        check_readable([joined(row) for row in [*data.labelled.rows, *data.unlabelled]])
        readable = [row for row in data.unlabelled if not is_in_another_script(joined(row))]
        data = data._replace(unlabelled=readable)
    if given.method == "kpt" or given.finetune:
        return _fit_as_the_paper(given, data, reader)
    return _fit_auto(given, data, meanings, reader)


@torch.no_grad()
def distill(given: PromptClassifier, fitted: Fitted, rows: list[Row], agreement: float) -> Fitted:
    reader = fitted.reader
    vectors = reader.read(rows, given.progress, remember=True).vectors
    own = {
        each: vectors[:, view] for each, view in zip(reader.encoders, reader.views[1:], strict=True)
    }
    if not own:
        texts = [joined(row) for row in rows]
        small = (
            ENGLISH_MODELS if reads_only_english(reader.model.tokenizer) else MULTILINGUAL_MODELS
        )
        encoders = (
            load(SentenceEncoder, each, given.precision, given.device) for each in small.encoders
        )
        own = {each: each.embed(texts, reader.max_windows) for each in encoders}
    logits, cost = fitted.head(fitted.featurize(vectors)), sum(each.cost for each in reader.models)
    student, report = teach(own, logits, cost, fitted.multi_label, agreement)
    return replace(fitted, student=student, distillation=report)


def _fit_as_the_paper(given: PromptClassifier, data: Data, reader: Reader) -> Fitted:
    verbalizer, labelled = setup.make_verbalizer(given, reader, data.definitions), data.labelled
    if verbalizer.is_untouched:
        verbalizer.refine(_support_logits(given, data, reader))
    elif verbalizer.awaits_calibration:
        verbalizer.calibrate(_support_logits(given, data, reader))
    if given.finetune:
        model = fine_tune(reader, verbalizer, labelled, data.validation, given.finetune, given.seed)
        reader = replace(reader, model=model)
    elif labelled.rows:
        vectors = reader.read(labelled.rows, given.progress, remember=True).vectors
        learn_word_weights(verbalizer, reader.model, vectors, labelled.targets)
    count, rows = len(verbalizer.classes), Featurizer(reader.model, verbalizer).verbalizer_rows
    identity = placed(torch.eye(count), rows, reader.model.width + count + 1)
    return Fitted(reader, verbalizer, Head(identity))


def _support_logits(given: PromptClassifier, data: Data, reader: Reader) -> Tensor:
    rows = [*data.unlabelled, *data.labelled.rows][:SUPPORT_SIZE]
    vectors = reader.read(rows, given.progress, remember=True).vectors
    if len(rows) < _FEWEST_SUPPORT:
        # Calibrating on a text or two would cancel just what they say.
        everyday = reader.read(reference_rows(reader.template.fields)).vectors
        vectors = torch.cat([vectors, everyday])
    return reader.model.logits(vectors[:, reader.views[0]])


def _fit_auto(given: PromptClassifier, data: Data, meanings: Meanings, reader: Reader) -> Fitted:
    labelled = data.labelled
    shares = as_shares(given.class_shares, [d.label for d in data.definitions])
    verbalizer, by_names, everyday = _from_names(given, data, meanings, reader)
    if labelled.rows and given.template is None and not (given.multi_label or given.demonstrations):
        sample = labelled.take(range(min(len(labelled.rows), _MOST_TO_CHOOSE_A_TEMPLATE)))
        better = _choose_by_labels(Fitted(reader, verbalizer, Head(by_names)), sample)
        if better is not reader:
            reader = better
            verbalizer, by_names, everyday = _from_names(given, data, meanings, reader)
    vectors = reader.read([*labelled.rows, *data.unlabelled], given.progress, remember=True).vectors
    features = Featurizer(reader.model, verbalizer)(vectors)
    head, corpus = _unadapted(by_names, everyday, shares, given.multi_label), None
    if len(features) >= _FEWEST_TO_ADAPT and not given.multi_label:
        # The labelled rows that are left out here still teach the head.
        step = 1 + len(features) // 8000
        corpus = Corpus(features[::step], reader.views, len(verbalizer.classes))
        head = adapt(corpus, by_names, shares, may_be_even=meanings.leftover is None)
    if labelled.rows:
        scores = learn_head(
            features, reader.views, head.scores, labelled.targets, given.multi_label
        )
        head = head._replace(scores=scores.detach())
        if corpus:
            # The names may mean nothing, so the labels must say what fits.
            logits = corpus.features @ head.scores
            head = head._replace(fit=fit_gauge(corpus, logits - logits.mean(dim=1)[:, None], 0))
    if shares is not None and len(data.unlabelled) >= 10 * len(shares):
        unlabelled = features[len(labelled.rows) :]
        head = head._replace(scores=with_shares(head.scores, unlabelled, shares))
    return Fitted(reader, verbalizer, head, given.multi_label, meanings.leftover)


def _from_names(
    given: PromptClassifier, data: Data, meanings: Meanings, reader: Reader
) -> tuple[KnowledgeableVerbalizer, Tensor, Tensor]:
    """The verbalizer, the (features, classes) matrix, and its scores for everyday sentences."""
    model, labelled = reader.model, data.labelled
    verbalizer = setup.make_verbalizer(given, reader, data.definitions)
    landmarks = find_landmarks(reader, meanings)
    if given.verbalizer is None:
        weigh_by_meaning(verbalizer, next(iter(reader.encoders), None), meanings)
    elif verbalizer.is_untouched and verbalizer.refinements:
        verbalizer.refine(_support_logits(given, data, reader))
    verbalizer.calibrate(model.logits(landmarks.centre[:, reader.views[0]]))
    if labelled.rows and not given.multi_label:
        vectors = reader.read(labelled.rows, given.progress, remember=True).vectors
        learn_word_weights(verbalizer, model, vectors[:, reader.views[0]], labelled.targets)
    matrix = score_by_names(reader, verbalizer, meanings, landmarks)
    return verbalizer, matrix, Featurizer(model, verbalizer)(landmarks.reference) @ matrix


def _unadapted(
    by_names: Tensor, everyday: Tensor, shares: Tensor | None, multi_label: bool
) -> Head:
    if multi_label:
        return Head(_APPLIES_SLOPE * shifted(by_names, -_APPLIES_FROM))
    scores = shifted(_NAMES_SCALE * by_names, 0 if shares is None else shares.log())
    return Head(scores, _APPLIES_SLOPE * shifted(by_names, -everyday.amax(dim=1).median()))


def _choose_by_labels(start: Fitted, labelled: Examples) -> Reader:
    """Where the names do not explain the labels, the task may not be the one that they suggest."""
    reader, targets = start.reader, labelled.targets
    vectors = reader.read(labelled.rows).vectors
    guesses = (start.featurize(vectors) @ start.head.scores).argmax(dim=1)
    agreement = (guesses == targets.argmax(dim=1)).float().mean()
    chance = 1 / targets.shape[1]
    if len(targets) < 3 * targets.shape[1] or agreement > chance + (1 - chance) / 2:
        return reader
    usual, best, most = left_out_hits(vectors, reader.views, targets), reader, 0.0
    for source in other_templates(reader.template.source):
        rival = replace(reader, template=Template(source))
        vectors[:, reader.views[0]] = replace(rival, encoders={}).read(labelled.rows).vectors
        hits = left_out_hits(vectors, reader.views, targets)
        gained, lost = int((hits & ~usual).sum()), int((usual & ~hits).sum())
        # In standard deviations of a sign test, beyond 1.5.
        lead = (gained - lost) / max(1, gained + lost) ** 0.5 - 1.5
        best, most = (rival, lead) if lead > most else (best, most)
    return best
