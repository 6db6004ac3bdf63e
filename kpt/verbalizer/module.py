"""The knowledgeable verbalizer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from math import log
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from kpt.errors import InputError, check_choice, listing
from kpt.knowledge import SentimentLexicon, Source, Word, WordNet
from kpt.knowledge.sentiment import task_of
from kpt.models import LanguageModel, load
from kpt.tokens import tokenize_words
from kpt.verbalizer.classes import Classes, define_classes
from kpt.verbalizer.construct import as_given, from_sources, given_weights, tabulate
from kpt.verbalizer.label_words import LabelWords, gather
from kpt.verbalizer.neighbours import ModelNeighbours
from kpt.verbalizer.refinements import BUILT_IN, Refinement

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase as Tokenizer

CALIBRATION = "calibration"


class WordInfo(NamedTuple):
    text: str
    source: str
    relation: str
    weight: float
    """The word's share in its class's score; 0 once it is dropped."""
    dropped_by: str | None


class KnowledgeableVerbalizer(nn.Module):
    """Turns (..., vocabulary) logits at a mask into (..., classes) log-probabilities.

    Give `classes` to expand them through `sources`, or `label_words` to use your own lists, in
    which the first word is the class's anchor; a mapping from word to weight serves as a list.
    Columns follow the order given.

    `sources` defaults to WordNet and VADER, and, given a `model`, its own nearest tokens and
    examples. `refinements` lists what `refine` does, out of "frequency",
    "relevance", "calibration" and your own callables. A word of several pieces is scored by the
    "first" or by their "mean". A class averages its words' "logits" or "probabilities".
    """

    prior: Tensor
    _ids: Tensor
    _shares: Tensor
    _membership: Tensor

    def __init__(
        self,
        tokenizer: Tokenizer,
        classes: Classes | None = None,
        label_words: Mapping[Any, Sequence[str] | Mapping[str, float]] | None = None,
        *,
        sources: Sequence[Source] | None = None,
        model: Any = None,
        refinements: Sequence[str | Refinement] | None = None,
        pieces: str = "first",
        average: str = "logits",
    ) -> None:
        check_choice("pieces", pieces, ["first", "mean"])
        check_choice("average", average, ["logits", "probabilities"])
        if classes is not None and label_words is None:
            definitions = define_classes(classes)
            if sources is None:
                sources = default_sources(model and load(LanguageModel, model))
            candidates = from_sources(tokenizer, definitions, sources)
        elif classes is None and isinstance(label_words, Mapping):
            definitions = define_classes({key: {"words": own} for key, own in label_words.items()})
            candidates = [as_given(each) for each in definitions]
        else:
            raise InputError(
                "Give either classes, or label_words as a mapping from class to words."
            )
        if refinements is None:
            refinements = ["frequency", "relevance", CALIBRATION]
            # As the paper's authors do: rare words carry much of a sentiment lexicon's meaning.
            if task_of(each.anchors[0].text for each in candidates) == "sentiment":
                refinements = refinements[1:]
        for step in refinements:
            if not callable(step):
                check_choice("A refinement that is no callable", step, [*BUILT_IN, CALIBRATION])
        table = tabulate(tokenizer, candidates, first_piece_only=pieces == "first")
        self._start([each.label for each in definitions], table, refinements, average)
        if table.first_piece_only:
            self._refuse_ties()
        lists = list((label_words or {}).values())
        if any(isinstance(own, Mapping) for own in lists):
            self.weigh(given_weights(table, lists))

    def _start(
        self,
        classes: list[Any],
        candidates: LabelWords,
        refinements: Sequence[str | Refinement],
        average: str,
    ) -> None:
        super().__init__()
        self.classes, self.candidates = classes, candidates
        self.refinements, self.average = list(refinements), average
        self._keep(range(len(candidates.words)), dropped_by={})

    def _keep(self, positions: Sequence[int], dropped_by: Mapping[int, str]) -> None:
        """Use these candidates from now on, with equal weights and no prior."""
        device = self.weights.device if hasattr(self, "weights") else None
        self._kept, self._dropped_by = list(positions), dict(dropped_by)
        self.words = self.candidates.take(positions)
        ids, shares = self.words.scored_pieces()
        membership = one_hot(torch.tensor(self.words.owners), len(self.classes)).bool()
        self.weights: nn.Parameter = nn.Parameter(torch.zeros(len(positions)))
        self.register_buffer("prior", torch.zeros(len(positions)))
        for name, buffer in [("_ids", ids), ("_shares", shares), ("_membership", membership)]:
            self.register_buffer(name, buffer, persistent=False)
        self.to(device)

    @property
    def label_words(self) -> dict[Any, list[str]]:
        """The words now in use, by class."""
        groups = zip(self.classes, self.words.by_class(), strict=True)
        return {label: [self.words.words[i].text for i in own] for label, own in groups}

    def describe(self) -> dict[Any, list[WordInfo]]:
        """Every candidate by class, with its source and weight, the heaviest first."""
        weights = dict(zip(self._kept, self.word_weights().sum(dim=1).tolist(), strict=True))
        return {
            label: [
                WordInfo(*self.candidates.words[i], weights.get(i, 0.0), self._dropped_by.get(i))
                for i in sorted(own, key=lambda i: -weights.get(i, -1))
            ]
            for label, own in zip(self.classes, self.candidates.by_class(), strict=True)
        }

    @torch.no_grad()
    def refine(self, support_logits: Tensor) -> Self:
        """Choose the words and calibrate, from (texts, vocabulary) logits of unlabelled texts.

        Each call starts again from all candidates and makes new weights, so create an optimizer
        only afterwards.
        """
        logits = torch.as_tensor(support_logits).float()
        if logits.ndim != 2 or len(logits) < 2 or logits.shape[1] <= self._ids.max():
            raise InputError(
                "refine needs logits of shape (texts, vocabulary) for two or more texts, but got "
                f"{tuple(logits.shape)}."
            )
        kept = list(range(len(self.candidates.words)))
        dropped_by: dict[int, str] = {}
        for step in self.refinements:
            if step == CALIBRATION:
                continue
            words = self.candidates.take(kept)
            chosen = [int(i) for i in (step if callable(step) else BUILT_IN[step])(words, logits)]
            # No class ever loses its last word.
            served = {words.owners[i] for i in chosen}
            chosen += [own[0] for owner, own in enumerate(words.by_class()) if owner not in served]
            survivors = [kept[i] for i in chosen]
            dropped_by |= dict.fromkeys(set(kept) - set(survivors), _name(step))
            kept = survivors
        self._keep(kept, dropped_by)
        if CALIBRATION in self.refinements:
            self.calibrate(logits)
        return self

    @torch.no_grad()
    def weigh(self, shares: Tensor, reason: str = "weight") -> None:
        """Weight the words in use by these (words,) shares, and drop those whose share is 0."""
        kept = {i for i, share in enumerate(shares.tolist()) if share > 0}
        kept |= {own[0] for own in self.words.by_class() if kept.isdisjoint(own)}
        dropped = {self._kept[i]: reason for i in range(len(shares)) if i not in kept}
        chosen, prior = sorted(kept), self.prior
        self._keep([self._kept[i] for i in chosen], self._dropped_by | dropped)
        self.weights.copy_(shares[chosen].clamp(min=1e-9).log())
        self.prior.copy_(prior[chosen])

    @property
    def is_untouched(self) -> bool:
        """Whether it has been neither refined, calibrated, weighted nor trained."""
        return not (self._dropped_by or self.prior.any() or self.weights.any())

    @property
    def awaits_calibration(self) -> bool:
        """As words that were given with weights do."""
        return CALIBRATION in self.refinements and not self.prior.any()

    @torch.no_grad()
    def calibrate(self, support_logits: Tensor) -> None:
        """Set each word's prior to its mean over (texts, vocabulary) logits."""
        values = self.word_values(support_logits)
        if self.average == "logits":
            self.prior.copy_(values.mean(dim=0))
        else:
            self.prior.copy_(values.logsumexp(dim=0) - log(len(values)))

    def word_weights(self) -> Tensor:
        """(words, classes): each column sums to 1 over the class's own words."""
        return self.weights[:, None].masked_fill(~self._membership, -torch.inf).softmax(dim=0)

    def forward(self, logits: Tensor) -> Tensor:
        return self.pool(self.word_values(logits))

    def pool(self, word_values: Tensor) -> Tensor:
        """(..., words) to (..., classes) log-probabilities."""
        calibrated = word_values - self.prior
        if self.average == "logits":
            return (calibrated @ self.word_weights()).log_softmax(dim=-1)
        means = calibrated.softmax(dim=-1) @ self.word_weights()
        return means.clamp(min=torch.finfo(means.dtype).tiny).log().log_softmax(dim=-1)

    def gather_outputs(self, outputs: Any) -> Any:
        """With `process_outputs`, what OpenPrompt's `PromptForClassification` calls."""
        return outputs.logits

    def process_outputs(self, outputs: Tensor, batch: object = None) -> Tensor:
        return self.forward(outputs)

    def fold(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Merge with a model's projection onto the vocabulary, (vocabulary, width) and its bias.

        Gives a (classes, width) matrix and a bias whose scores, after `log_softmax`, equal
        `forward` on the projected vector.
        """
        if self.average != "logits":
            raise InputError('Only a verbalizer with average="logits" folds into one matrix.')
        shares = self.word_weights()
        word_rows, word_biases = self.words.logits(weight.T), self.words.logits(bias)
        return (word_rows @ shares).T, (word_biases - self.prior) @ shares

    def to_config(self) -> dict[str, Any]:
        """What `from_config` needs besides the `state_dict`, as JSON values, less any callables."""
        return {
            "classes": self.classes,
            "candidates": asdict(self.candidates),
            "refinements": [step for step in self.refinements if not callable(step)],
            "average": self.average,
            "kept": self._kept,
            "dropped_by": list(self._dropped_by.items()),
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        words = [Word(*word) for word in config["candidates"]["words"]]
        candidates = LabelWords(**{**config["candidates"], "words": words})
        verbalizer = cls.__new__(cls)
        verbalizer._start(config["classes"], candidates, config["refinements"], config["average"])
        verbalizer._keep(config["kept"], dict(config["dropped_by"]))
        return verbalizer

    def check_tokenizer(self, tokenizer: Tokenizer) -> None:
        """Under another vocabulary, the same ids are other words."""
        table = self.candidates
        if tokenize_words(tokenizer, [word.text for word in table.words]) != list(table.pieces):
            raise InputError(
                "The verbalizer was built with another model's tokenizer; pass that model too."
            )

    def word_values(self, logits: Tensor) -> Tensor:
        """(..., vocabulary) to (..., words), before calibration."""
        logits = logits.float()
        values = logits if self.average == "logits" else logits.log_softmax(dim=-1)
        return gather(values, self._ids, self._shares)

    def _refuse_ties(self) -> None:
        seen: dict[frozenset[int], Any] = {}
        for label, ids in zip(self.classes, self.candidates.scored_anchors(), strict=True):
            if (other := seen.setdefault(frozenset(ids), label)) != label:
                raise InputError(
                    f"The classes {listing([other, label])} begin with the same token, so their "
                    'first pieces cannot tell them apart; use method="auto", a verbalizer with '
                    'pieces="mean", or other words for them.'
                )


def default_sources(model: LanguageModel | None, extra: Sequence[Source] = ()) -> list[Source]:
    """A sentiment lexicon among `extra` takes VADER's place."""
    has_lexicon = any(isinstance(source, SentimentLexicon) for source in extra)
    lexicons = [] if has_lexicon else [SentimentLexicon()]
    neighbours = [ModelNeighbours(model)] if model else []
    return [*extra, WordNet(), *lexicons, *neighbours]


def _name(step: str | Refinement) -> str:
    return step if isinstance(step, str) else getattr(step, "__name__", type(step).__name__)
