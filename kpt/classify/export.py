"""Write a classifier as one ONNX file that takes a text's token ids and gives its probabilities."""

from __future__ import annotations

import json
import logging
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from kpt.classify.fitted import Fitted
from kpt.classify.head import Head, with_ones
from kpt.classify.names import reference_rows
from kpt.classify.student import margins
from kpt.errors import InputError
from kpt.files import check_writable, replacing
from kpt.models import MaskedModel, SentenceEncoder, load
from kpt.models.packed import can_pack
from kpt.template import Template
from kpt.tokens import tokenize

_TOLERANCE = 2e-3
_MOST_BYTES = 2**31


def export_onnx(fitted: Fitted, path: Path, student: bool) -> None:
    """The file appears only if onnxruntime gives what torch gives in fp32."""
    # onnxruntime reads this as it loads, and would otherwise report its use.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise InputError(
            "Exporting needs the extra: pip install 'knowledgeable-prompt-tuning[onnx]'."
        ) from error
    check_writable(path)
    exact = _in_fp32(fitted, student)
    graph = _Graph(exact).eval()
    texts = [row["text"] for row in reference_rows(["text"])]
    texts = ["a", *texts[:4], "Is [MASK] or <mask> a word? Très bien.", " ".join(texts * 2)]
    names = [f"ids_{place}" for place in range(len(graph.parts))]
    program = _trace(graph, graph.inputs(texts[1]), names)
    program.model.metadata_props["kpt"] = json.dumps(
        {
            "classes": sorted(fitted.verbalizer.classes),
            "multi_label": bool(fitted.multi_label),
            "inputs": dict(zip(names, (part.describe() for part in graph.parts), strict=True)),
        }
    )
    with replacing(path) as scratch:
        scratch.write_bytes(program.model_proto.SerializeToString())
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        for text, expected in zip(texts, _probabilities(exact, texts), strict=True):
            feed = {name: ids.numpy() for name, ids in zip(names, graph.inputs(text), strict=True)}
            found = torch.from_numpy(session.run(["probabilities"], feed)[0])
            gap = (found - expected).abs().max()
            if not gap <= _TOLERANCE:
                raise InputError(
                    f"The exported model's probabilities are {gap:.3f} away from torch's, so it "
                    "was not written; use a model such as FacebookAI/roberta-base."
                )


def _in_fp32(fitted: Fitted, student: bool) -> Fitted:
    reader = fitted.reader
    if student:
        if not fitted.student:
            raise InputError(
                "There is no student to export; call distill first, or fit with --fast."
            )
        encoders = tuple(
            load(SentenceEncoder, each, "fp32", "cpu") for each in fitted.student.encoders
        )
        return replace(fitted, student=replace(fitted.student, encoders=encoders))
    if not (isinstance(reader.model, MaskedModel) and can_pack(reader.model.module.config)):
        raise InputError(
            "Only BERT, RoBERTa and their close kin can be exported; export a student instead."
        )
    says = {
        load(SentenceEncoder, each, "fp32", "cpu"): say for each, say in reader.encoders.items()
    }
    model = load(MaskedModel, reader.model, "fp32", "cpu")
    return replace(fitted, reader=replace(reader, model=model, encoders=says), student=None)


def _probabilities(fitted: Fitted, texts: Sequence[str]) -> Tensor:
    if fitted.student:
        # Or the full model would answer for the texts of which the student is unsure.
        fitted = replace(fitted, student=replace(fitted.student, least_margin=0))
    results = fitted.classify([{fitted.reader.template.fields[0]: text} for text in texts])
    return torch.tensor([list(each.probabilities.values()) for each in results])


def _trace(graph: _Graph, example: Sequence[Tensor], names: list[str]) -> Any:
    if 4 * sum(each.numel() for each in graph.parameters()) >= _MOST_BYTES:
        raise InputError(
            "The models pass the 2 GB that an ONNX file holds; export a student instead."
        )
    quiet = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            return torch.onnx.export(
                graph,
                (list(example),),
                input_names=names,
                output_names=graph.outputs,
                dynamic_shapes=([{0: torch.export.Dim.DYNAMIC}] * len(names),),
                verbose=False,
            )
    finally:
        logging.disable(quiet)


class _Graph(nn.Module):
    """The student if there is one, and else the full classifier."""

    def __init__(self, fitted: Fitted) -> None:
        super().__init__()
        reader, student, classes = fitted.reader, fitted.student, fitted.verbalizer.classes
        self._multi_label, self._student = fitted.multi_label, student
        models = student.encoders if student else reader.models
        parts = [
            _Part(each, reader.template, reader.max_length, reader.max_windows) for each in models
        ]
        self.parts: Any = nn.ModuleList(parts)
        (scores, fit), fold = fitted.head, fitted.featurize.fold
        head = student.head if student else Head(fold(scores), None if fit is None else fold(fit))
        self._head = head._replace(
            scores=head.scores[:, sorted(range(len(classes)), key=classes.__getitem__)]
        )
        self.outputs = [
            "probabilities",
            *["fit"] * (head.fit is not None),
            *["sure"] * bool(student),
        ]

    def inputs(self, text: str) -> list[Tensor]:
        return [part.ids(text) for part in self.parts]

    def forward(self, ids: list[Tensor]) -> tuple[Tensor, ...]:
        scores, fit = self._head(
            with_ones([part(own) for part, own in zip(self.parts, ids, strict=True)])
        )
        outputs = [scores.sigmoid() if self._multi_label else scores.softmax(dim=1)]
        if fit is not None:
            outputs.append(fit.sigmoid())
        if self._student:
            outputs.append(margins(scores, self._multi_label) >= self._student.least_margin)
        return tuple(each[0] for each in outputs)


class _Part(nn.Module):
    """From a text's bare token ids to one model's (1, width) vector, as `Encoder.pooled` gives it."""

    def __init__(self, model: Any, template: Template, max_length: int, max_windows: int) -> None:
        super().__init__()
        self.model, self.module, self._max_windows = model, model.module, max_windows
        self._around = (
            template.around(model.tokenizer, min(max_length, model.max_length))
            if isinstance(model, MaskedModel)
            else model.around
        )

    def ids(self, text: str) -> Tensor:
        filled = self._around.prefix + text.strip(self._around.strip + " ")
        return torch.tensor(tokenize(self.model.tokenizer, [filled])[0])

    def describe(self) -> dict[str, Any]:
        """What a program needs to turn a text into this input."""
        tokenizer: Any = self.model.tokenizer
        return {
            "tokenizer": tokenizer.backend_tokenizer.to_str(),
            "prefix": self._around.prefix,
            "strip": self._around.strip,
        }

    def forward(self, text: Tensor) -> Tensor:
        around = self._around
        before, after = (
            torch.tensor(each, dtype=torch.long) for each in (around.before, around.after)
        )
        # Windows, as `split_into_windows` cuts them.
        length = torch.sym_min(text.shape[0], around.room * self._max_windows)
        count = (length + around.room - 1) // around.room
        bounds = torch.arange(count + 1) * length // count
        starts, sizes = bounds[:-1, None], (bounds[1:] - bounds[:-1])[:, None]
        steps = torch.arange((length + count - 1) // count + len(before) + len(after)) - len(before)
        # Each position takes its id from one list: `before`, then `after`, then the text.
        sources = torch.where(
            steps < 0,
            steps + len(before),
            torch.where(
                steps < sizes,
                len(before) + len(after) + starts + steps,
                len(before) + steps - sizes,
            ),
        )
        ids, real = torch.cat([before, after, text])[sources], steps < sizes + len(after)
        hidden = self.module.base_model(input_ids=ids, attention_mask=real.long()).last_hidden_state
        if isinstance(self.model, MaskedModel):
            weights = (
                (ids == self.model.tokenizer.mask_token_id)
                & real
                & (sources < len(before) + len(after))
            )
        else:
            weights = real & (steps == -len(before)) if self.model.takes_first else real
        vectors = (hidden * weights[..., None]).sum(dim=1) / weights.sum(dim=1, keepdim=True)
        if isinstance(self.model, MaskedModel):
            return self.model.transform(vectors).mean(dim=0, keepdim=True)
        return normalize(vectors.mean(dim=0, keepdim=True))
