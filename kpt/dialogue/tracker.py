"""The dialogue state tracker."""

from __future__ import annotations

import copy
import os
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from kpt.dialogue.conversation import Conversation, State, track
from kpt.dialogue.corpus import Dialogue, domains_of, only, slots_of
from kpt.dialogue.layouts import read_turns
from kpt.dialogue.learning import Example, Training, count_unreachable, learn
from kpt.dialogue.metrics import Scores, score
from kpt.dialogue.network import Network
from kpt.dialogue.questions import Questions
from kpt.dialogue.reading import Dialogues, read_dialogues, turns_in
from kpt.dialogue.schema import Schema, Slot, by_domain, read_schema
from kpt.errors import InputError, check_choice, listing
from kpt.folders import read_config, read_tensors, saving
from kpt.language import check_readable, reads_only_english
from kpt.models import SentenceEncoder, loading
from kpt.template import Template
from kpt.training import seeded

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
TEMPLATE = "{domain} {description} {mask}"
_KIND = "tracker"

Domains = str | Collection[str] | None


class StateTracker:
    """Says which value each slot has after each turn of a dialogue.

    `meta_fit` learns from other domains, and `fit` from a few dialogues of the target. A domain
    that neither has seen is tracked from its `schema` alone. `model` is a hub name, a folder or a
    loaded encoder; a `template` may use {domain}, {slot} and {description}.
    """

    def __init__(
        self,
        schema: Schema | None = None,
        model: Any = MODEL,
        template: str = TEMPLATE,
        *,
        precision: str = "auto",
        device: Any = None,
        random_state: int = 0,
    ) -> None:
        self.schema = () if schema is None else read_schema(schema)
        self.model, self.template = model, Template(template)
        self.precision, self.device, self.random_state = precision, device, random_state
        self.slots_: dict[str, tuple[Slot, ...]] = by_domain(self.schema)
        """The slots of each domain that it can track."""
        self.domains_: list[str] = list(self.slots_)
        """Those that it tracks unless asked for others."""
        self.unreachable_: dict[str, int] = {}
        """By slot, how many labels of the last training could teach nothing."""
        self._source: Network | None = None
        self._network: Network | None = None
        self._questions: dict[tuple[Slot, ...], Questions] = {}

    def meta_fit(
        self,
        dialogues: Dialogues,
        training: Training | None = None,
        *,
        schema: Schema | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: Callable[[float], object] | None = None,
    ) -> Self:
        """Learn from source domains, starting from `model`. Each domain is a task.

        `schema` describes them, as in `read_dialogues`. Called again with the same
        `checkpoint` file, an interrupted run continues.
        """
        read = self._read(read_dialogues(dialogues, schema))
        tasks = {domain: only(read, domain) for domain in domains_of(read)}
        count = sum(map(len, tasks.values()))
        steps = max(min(10 * count, 800), min(count // 2, 3000))
        options = {"checkpoint": checkpoint, "progress": progress}
        self._source = self._learn(self._fresh(), tasks, training, steps, 2e-4, **options)
        self.domains_ = list(by_domain(self.schema) or tasks)
        return self

    def fit(
        self,
        dialogues: Dialogues,
        training: Training | None = None,
        *,
        progress: Callable[[float], object] | None = None,
    ) -> Self:
        """Learn the domains of these dialogues. Each call starts from where `meta_fit` ended."""
        read = self._read(dialogues)
        # A dialogue that leaves a domain alone shows what that looks like.
        tasks = {
            domain: [each for each in read if any(slot.domain == domain for slot in each.slots)]
            for domain in domains_of(read)
        }
        count = sum(map(len, tasks.values()))
        steps = max(min(40 + 4 * count, 1000), 2 * count)
        start = self._fresh() if self._source is None else copy.deepcopy(self._source)
        self._learn(start, tasks, training, steps, 1e-4, progress=progress)
        self.domains_ = list(tasks)
        return self

    def predict(self, turns: Any, domain: Domains = None) -> State:
        """The slots that have a value after the last turn."""
        own = turns.turns if isinstance(turns, Dialogue) else read_turns(turns, "The dialogue")
        (states,) = track(*self._ready(domain), [own])
        return states[-1] if states else {}

    def track(self, dialogues: Dialogues, domain: Domains = None) -> list[list[State]]:
        """Each dialogue's state after each of its turns."""
        return list(track(*self._ready(domain), [each.turns for each in turns_in(dialogues)]))

    def start(self, domain: Domains = None) -> Conversation:
        """Begin a dialogue that is followed turn by turn."""
        return Conversation(*self._ready(domain))

    def evaluate(self, dialogues: Dialogues, domain: Domains = None) -> Scores:
        """Score the labelled dialogues that involve the domains."""
        domains = self._chosen(domain)
        slots = [slot for each in domains for slot in self.slots_[each]]
        known = {slot.name: slot for own in [*self.slots_.values(), slots] for slot in own}
        read = only(read_dialogues(dialogues, known.values()), domains)
        if not read:
            raise InputError(f"No dialogue has a label of {listing(domains)}; check the file.")
        _reported(count_unreachable(read, slots))
        return score(self.track(read, domains), read, slots)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder that holds the whole model, and so loads with no network."""
        network, _ = self._ready(None)
        with saving(folder, _KIND) as writer:
            write = partial(loading.save, network.reader.encoder, network.reader.start.tokenizer)
            writer.config = {
                "model": writer.add_model(write),
                "tensors": writer.add_tensors(
                    {"user": network.reader.user, **network.head.state_dict()}
                ),
                "template": self.template.source,
                "schema": self.schema,
                "slots": [slot for own in self.slots_.values() for slot in own],
                "domains": self.domains_,
                "random_state": self.random_state,
            }

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        schema: Schema | None = None,
        *,
        precision: str = "auto",
        device: Any = None,
    ) -> Self:
        """A `schema` names new domains to track. `fit` starts from the weights as they were saved."""
        path = Path(folder).expanduser()
        config = read_config(path, _KIND)
        saved_schema, known = (
            [
                Slot(name, domain, description, tuple(values))
                for name, domain, description, values in config[key]
            ]
            for key in ("schema", "slots")
        )
        tracker = cls(
            (saved_schema or None) if schema is None else schema,
            loading.load(SentenceEncoder, path / config["model"], precision, device),
            config["template"],
            precision=precision,
            device=device,
            random_state=config["random_state"],
        )
        tracker.slots_ = by_domain(known) | tracker.slots_
        if schema is None:
            tracker.domains_ = config["domains"]
        network, tensors = tracker._fresh(), read_tensors(path / config["tensors"])
        network.reader.user.detach().copy_(tensors.pop("user"))
        network.head.load_state_dict(tensors)
        tracker._source = tracker._network = network
        return tracker

    def _read(self, dialogues: Dialogues) -> list[Dialogue]:
        read = [each for each in read_dialogues(dialogues, self.schema or None) if each.turns]
        if not domains_of(read):
            raise InputError("No turn has a state with a value in it; label some dialogues first.")
        return read

    def _fresh(self) -> Network:
        start = loading.load(SentenceEncoder, self.model, self.precision, self.device)
        with seeded(self.random_state):
            return Network(start)

    def _learn(
        self,
        network: Network,
        tasks: dict[str, list[Dialogue]],
        training: Training | None,
        steps: int,
        rate: float,
        **options: Any,
    ) -> Network:
        slots = {domain: by_domain(slots_of(own))[domain] for domain, own in tasks.items()}
        reader = network.reader.start
        if reads_only_english(reader.tokenizer):
            check_readable(
                [turn.user for own in tasks.values() for each in own for turn in each.turns]
            )
        counts = (count_unreachable(tasks[each], slots[each]) for each in tasks)
        unreachable = _reported(sum(counts, Counter[str]()))
        examples = [
            [Example(self._ask(network, slots[domain]), each.turns) for each in own]
            for domain, own in tasks.items()
        ]
        learn(
            network,
            examples,
            training or Training(),
            steps,
            rate,
            seed=self.random_state,
            **options,
        )
        self.slots_, self.unreachable_ = self.slots_ | slots, unreachable
        self._network = network
        return network

    def _chosen(self, domain: Domains) -> list[str]:
        domains = [domain] if isinstance(domain, str) else list(domain or self.domains_)
        for each in domains:
            check_choice("domain", each, self.slots_)
        return domains

    def _ready(self, domain: Domains) -> tuple[Network, Sequence[Questions]]:
        if self._network is None:
            raise InputError("The tracker has learned nothing yet; call meta_fit or fit first.")
        return self._network, [
            self._ask(self._network, self.slots_[each]) for each in self._chosen(domain)
        ]

    def _ask(self, network: Network, slots: tuple[Slot, ...]) -> Questions:
        # Training leaves the input embeddings alone, so these serve every copy of the network.
        if slots not in self._questions:
            reader = network.reader
            self._questions[slots] = Questions(
                slots, self.template, reader.start.tokenizer, reader.embeddings
            )
        return self._questions[slots]


def _reported(unreachable: Counter[str]) -> dict[str, int]:
    if unreachable:
        worst = ", ".join(f"{name} {count}" for name, count in unreachable.most_common(5))
        warnings.warn(
            "Labelled values that are not in the text or not among their slot's values cannot be "
            f"learned or found. There are {unreachable.total()}, most of all: {worst}.",
            stacklevel=3,
        )
    return dict(unreachable)
