"""Save and load a classifier."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from torch import Tensor

from kpt.classify.finetune import FineTuning
from kpt.classify.fitted import Fitted
from kpt.classify.head import Head
from kpt.classify.reader import Reader
from kpt.classify.setup import given_classes
from kpt.classify.student import Distillation, Student
from kpt.errors import InputError
from kpt.folders import Writer, read_config, read_tensors, saving
from kpt.models import Checkpoint, LanguageModel, SentenceEncoder, loading
from kpt.models.encoder import Encoder
from kpt.template import Template
from kpt.verbalizer import KnowledgeableVerbalizer
from kpt.verbalizer.classes import ClassDefinition

if TYPE_CHECKING:
    from kpt.classify.estimator import PromptClassifier

E = TypeVar("E", bound=Encoder)

_KIND = "classifier"


def save(given: PromptClassifier, fitted: Fitted, folder: Path, include_models: bool) -> None:
    reader, verbalizer = fitted.reader, fitted.verbalizer
    defined = {each.label: each for each in given_classes(given) or []}
    shares, finetune = given.class_shares, given.finetune
    with saving(folder, _KIND) as writer:
        writer.config = {
            "arguments": {
                "method": given.method,
                "precision": given.precision,
                "abstain": given.least_fit,
                "random_state": given.seed,
                "finetune": asdict(finetune) if isinstance(finetune, FineTuning) else finetune,
                "class_shares": shares and [[str(key), float(shares[key])] for key in shares],
            },
            "classes": [asdict(defined.get(c) or ClassDefinition(c)) for c in verbalizer.classes],
            "models": [_describe(each, writer, include_models) for each in reader.models],
            "says": list(reader.encoders.values()),
            "template": reader.template.source,
            "max_length": reader.max_length,
            "max_windows": reader.max_windows,
            "multi_label": bool(fitted.multi_label),
            "leftover": fitted.leftover,
            "distillation": fitted.distillation,
            "verbalizer": verbalizer.to_config(),
            "tensors": writer.add_tensors({**_tensors(fitted.head), **verbalizer.state_dict()}),
        }
        if student := fitted.student:
            writer.config["student"] = {
                # One of the classifier's own encoders is given by its place among the models.
                "encoders": [
                    reader.models.index(each)
                    if each in reader.models
                    else _describe(each, writer, include_models)
                    for each in student.encoders
                ],
                "tensors": writer.add_tensors(_tensors(student.head)),
                "least_margin": student.least_margin,
            }


def load(folder: Path, precision: str | None, device: Any) -> tuple[dict[str, Any], Fitted]:
    """The arguments of the classifier, and what it had learned."""
    config = read_config(folder, _KIND)
    arguments, tensors = config["arguments"], read_tensors(folder / config["tensors"])
    precision = precision or arguments["precision"]
    model = _restore(LanguageModel, config["models"][0], folder, precision, device)
    encoders = [
        _restore(SentenceEncoder, each, folder, precision, device) for each in config["models"][1:]
    ]
    says = dict(zip(encoders, config["says"], strict=True))
    reader = Reader(
        model, says, Template(config["template"]), config["max_length"], config["max_windows"]
    )
    verbalizer = KnowledgeableVerbalizer.from_config(config["verbalizer"])
    head = Head(tensors.pop("scores"), tensors.pop("fit", None))
    verbalizer.load_state_dict(tensors)
    finetune, shares = arguments["finetune"], arguments["class_shares"]
    arguments |= {
        "classes": {each.pop("label"): each for each in config["classes"]},
        "model": model,
        "encoders": says,
        "template": config["template"],
        "max_length": config["max_length"],
        "multi_label": config["multi_label"],
        "precision": precision,
        "device": device,
        "finetune": FineTuning(**finetune) if isinstance(finetune, Mapping) else finetune,
        "class_shares": shares and dict(shares),
    }
    student = None
    if saved := config.get("student"):
        own = tuple(
            encoders[each - 1]
            if isinstance(each, int)
            else _restore(SentenceEncoder, each, folder, precision, device)
            for each in saved["encoders"]
        )
        student = Student(
            own, Head(**read_tensors(folder / saved["tensors"])), saved["least_margin"]
        )
    report = Distillation(*config["distillation"]) if config.get("distillation") else None
    settings = config["multi_label"], config["leftover"]
    return arguments, Fitted(reader, verbalizer, head, *settings, student, report)


def _tensors(head: Head) -> dict[str, Tensor]:
    return {name: each for name, each in head._asdict().items() if each is not None}


def _describe(model: Encoder, writer: Writer, include: bool) -> dict[str, Any]:
    # A model that was trained here, or handed over in memory, is nowhere else.
    included = include or model.checkpoint is None
    return {
        "name": model.name,
        "revision": model.checkpoint and model.checkpoint.revision,
        "precision": model.precision,
        "fingerprint": model.fingerprint,
        "folder": writer.add_model(partial(loading.save, model.module, model.tokenizer))
        if included
        else None,
    }


def _restore(
    kind: type[E], saved: Mapping[str, Any], folder: Path, precision: str, device: Any
) -> E:
    if saved["folder"]:
        model = loading.load(kind, folder / saved["folder"], precision, device)
        # The next save replaces that folder, so nothing may refer to it.
        model.checkpoint = None
        return model
    model = loading.load(kind, Checkpoint(saved["name"], saved["revision"]), precision, device)
    if model.fingerprint != saved["fingerprint"]:
        raise InputError(
            f"The model {saved['name']} has changed since {folder} was saved; restore it or fit again."
        )
    return model
