"""From a classifier's arguments to its classes, its reader and its verbalizer."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from kpt.classify.defaults import choose_models, choose_template
from kpt.classify.reader import Reader
from kpt.errors import InputError, check_choice, listing
from kpt.inputs import as_rows
from kpt.knowledge.names import split_name
from kpt.knowledge.sentiment import Task
from kpt.labels import positions_of
from kpt.language import ENGLISH, reads_only_english
from kpt.models import LanguageModel, SentenceEncoder, load
from kpt.template import Template
from kpt.tokens import tokenize
from kpt.verbalizer import KnowledgeableVerbalizer
from kpt.verbalizer.classes import ClassDefinition, define_classes
from kpt.verbalizer.module import default_sources

if TYPE_CHECKING:
    from kpt.classify.estimator import PromptClassifier

MOST_WINDOWS = 4


def check_arguments(given: PromptClassifier) -> None:
    check_choice("method", given.method, ["auto", "kpt"])
    seed = 0 if given.random_state is None else given.random_state
    for name, value, least in [("max_length", given.max_length, 8), ("random_state", seed, 0)]:
        if not (isinstance(value, Integral) and int(value) >= least):
            raise InputError(f"{name} must be a whole number from {least} up, but is {value!r}.")
    if not (isinstance(given.abstain, Real) and 0 <= float(given.abstain) <= 1):
        raise InputError(f"abstain must be True, False or from 0 to 1, but is {given.abstain!r}.")
    extras = [name for name in ("multi_label", "abstain", "class_shares") if getattr(given, name)]
    if extras and (given.method == "kpt" or given.finetune):
        raise InputError(f'{extras[0]} needs method="auto" and no finetune; drop one of them.')
    if given.multi_label and extras[1:]:
        raise InputError(
            f"{extras[1]} does not apply under multi_label, where a text may get no label; drop it."
        )
    if not isinstance(given.verbalizer, KnowledgeableVerbalizer | Mapping | None):
        raise InputError("verbalizer must be a KnowledgeableVerbalizer, or map classes to words.")


def given_template(given: PromptClassifier) -> Template | None:
    if not isinstance(given.template, Template | str | None):
        raise InputError(
            f"template must be a text like 'A {{mask}} news : {{text}}', not {given.template!r}."
        )
    return Template(given.template) if isinstance(given.template, str) else given.template


def given_classes(given: PromptClassifier) -> list[ClassDefinition] | None:
    """In the order of the user's verbalizer, or else sorted."""
    own = given.verbalizer
    if own is None:
        defined = None if given.classes is None else define_classes(given.classes)
        return defined and sorted(defined, key=lambda each: each.label)
    words = own if isinstance(own, Mapping) else own.label_words
    listed = define_classes({label: {"words": words[label]} for label in words})
    if given.classes is None:
        return [replace(each, description=_name_and_anchor(each)) for each in listed]
    defined, labels = define_classes(given.classes), [each.label for each in listed]
    if {each.label for each in defined} != set(labels):
        raise InputError(
            f"The verbalizer has the classes {listing(labels)}, which differ from `classes`; "
            "make them equal, or leave `classes` out."
        )
    return [defined[i] for i in positions_of(labels, [each.label for each in defined])]


def make_reader(given: PromptClassifier, task: Task, language: str, wording: str) -> Reader:
    several_feelings = given.multi_label and task == "emotion"
    source = (
        choose_models(language, wording, several_feelings).model
        if given.model is None
        else given.model
    )
    model = load(LanguageModel, source, given.precision, given.device)
    if reads_only_english(model.tokenizer):
        language = ENGLISH
    template = given_template(given) or Template(choose_template(task, wording, model.fills_gaps))
    is_paper = given.method == "kpt" or given.finetune
    encoders: Any = (
        choose_models(language, wording, several_feelings).encoders
        if given.encoders is None
        else given.encoders
    )
    if is_paper or (template.relates_fields and given.encoders is None):
        encoders = []
    sources = [encoders] if isinstance(encoders, str) else list(encoders)
    says = list(encoders.values()) if isinstance(encoders, Mapping) else [1] * len(sources)
    loaded = {
        load(SentenceEncoder, each, given.precision, given.device): float(say)
        for each, say in zip(sources, says, strict=True)
    }
    return Reader(model, loaded, template, int(given.max_length), 1 if is_paper else MOST_WINDOWS)


def with_demonstrations(
    given: PromptClassifier, reader: Reader, definitions: Sequence[ClassDefinition]
) -> Reader:
    """They become part of the template, and take none of the room that a text has."""
    shown, model = [], reader.model
    # A demonstration names its class by the label, or by the word that stands for it.
    answers = [each.words[0] if each.words else each.meaning for each in definitions]
    for text, label, *_ in given.demonstrations or ():
        names = answers if label in answers else [each.label for each in definitions]
        shown.append(
            (
                next(as_rows([text], reader.template.fields)),
                answers[positions_of([label], names)[0]],
            )
        )

    def length(template: Template) -> int:
        return len(tokenize(model.tokenizer, [template.source])[0])

    for dropped in range(len(shown) + 1):
        template = reader.template.after(shown[dropped:])
        needed = reader.max_length + length(template) - length(reader.template)
        if needed <= model.max_length:
            break
    if dropped:
        warnings.warn(
            f"The first {dropped} demonstrations were dropped, to leave room for the text in the "
            f"model's {model.max_length} tokens; lower max_length to keep more.",
            stacklevel=2,
        )
    return replace(reader, template=template, max_length=needed)


def make_verbalizer(
    given: PromptClassifier, reader: Reader, definitions: Sequence[ClassDefinition]
) -> KnowledgeableVerbalizer:
    """A verbalizer that the classifier may change."""
    model = reader.model
    if isinstance(given.verbalizer, KnowledgeableVerbalizer):
        given.verbalizer.check_tokenizer(model.tokenizer)
        return copy.deepcopy(given.verbalizer).cpu()
    options: dict[str, Any] = {} if given.method == "kpt" else {"pieces": "mean"}
    if given.method == "auto" and not given.finetune:
        options["refinements"] = []
    if given.verbalizer is not None:
        return KnowledgeableVerbalizer(model.tokenizer, label_words=given.verbalizer, **options)
    # The words for a relation, such as "Yes" and "No", have no useful kin.
    is_relation = reader.template.relates_fields and all(each.words for each in definitions)
    sources = [] if is_relation else default_sources(model, given.extra_sources or ())
    return KnowledgeableVerbalizer(model.tokenizer, definitions, sources=sources, **options)


def _name_and_anchor(definition: ClassDefinition) -> str:
    name = ClassDefinition(definition.label).meaning
    anchor = definition.words[0] if definition.words else name
    is_code = not any(word.isalpha() and len(word.encode()) > 2 for word in split_name(name))
    return anchor if is_code else name
