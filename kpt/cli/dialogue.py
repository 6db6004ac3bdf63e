"""The command dialogue."""

import json
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kpt.cli.console import print_columns, progress_bar, say, warn, write_text
from kpt.dialogue.corpus import Dialogue, domains_of, only, slots_of
from kpt.dialogue.learning import Training
from kpt.dialogue.protocol import draw, leave_out, plot_curves, score_draws
from kpt.dialogue.reading import read_dialogues, turns_in
from kpt.dialogue.tracker import MODEL, StateTracker
from kpt.errors import InputError, check_choice, listing
from kpt.files import check_writable
from kpt.folders import check_savable
from kpt.plots import check_plot_name
from kpt.tables.table import format_of

_ACCURACIES = ("joint_goal_accuracy", "active_slot_accuracy")
_KINDS = ("categorical", "extractive", "shared", "unique")


def fit(given: Namespace) -> None:
    check_savable(given.output)
    if not (given.files or given.source):
        raise InputError("Give a file of the target's dialogues, or --source, or both.")
    with _relaying_warnings():
        target = read_dialogues(given.files, given.schema) if given.files else []
        if given.domain:
            target = _in_domain(target, given.domain, given.files)
        source = _source(given)
        tracker = _tracker(given, given.schema, source)
        if target:
            with progress_bar(given, 1, "fine-tuning") as advance:
                tracker.fit(target, progress=advance)
    tracker.save(given.output)
    names = [slot.name for domain in tracker.domains_ for slot in tracker.slots_[domain]]
    say(given, f"Saved {given.output}, which tracks {listing(names)}")


def predict(given: Namespace) -> None:
    if given.output:
        check_writable(given.output, inputs=given.files)
        if format_of(given.output) not in (None, "jsonl"):
            raise InputError(f"The states are JSON Lines; end the name {given.output} in .jsonl.")
    dialogues = turns_in(given.files)
    tracker = StateTracker.load(given.tracker, given.schema, **_running(given))
    records = (
        {
            "id": dialogue.name,
            "turns": [
                {"system": turn.system, "user": turn.user, "state": state}
                for turn, state in zip(dialogue.turns, states, strict=True)
            ],
        }
        for dialogue, states in zip(dialogues, tracker.track(dialogues, given.domain), strict=True)
    )
    write_text(given.output, "\n".join(json.dumps(each, ensure_ascii=False) for each in records))


def evaluate(given: Namespace) -> None:
    if given.plot:
        check_plot_name(given.plot)
        check_writable(given.plot)
    with _relaying_warnings():
        train, test = _train_and_test(given)
        domain = given.domain or _sole_domain(test)
        pool, test = (
            only(train, domain),
            _in_domain(test, domain, given.test)[: given.test_dialogues],
        )
        counts = sorted(set(given.shots or [min(32, len(pool))]))
        draws = [
            [draw(pool, n, given.seed + i) for i in range(given.draws if n else 1)] for n in counts
        ]
        is_trained_here = given.method != "none" and not given.tracker
        source = leave_out(_source(given) or train, domain) if is_trained_here else []
        if not (source or given.tracker or counts[0]):
            raise InputError(
                "With 0 shots and no other domain there is nothing to learn from; give --source, "
                "or --train and --shots from 1 up."
            )
        tracker = _tracker(given, slots_of([*test, *pool]), source)
        with progress_bar(
            given, sum(len(own) for own in draws if own[0]), "fine-tunings"
        ) as advance:
            cases = [score_draws(tracker, own, test, advance) for own in draws]
    if given.plot:
        plot_curves({domain: {case["shots"]: case["draws"] for case in cases}}, given.plot)
    if given.json:
        print(json.dumps({"domain": domain, **cases[-1], "curve": cases}))
    else:
        _print(cases)


def _train_and_test(given: Namespace) -> tuple[list[Dialogue], list[Dialogue]]:
    train, test = (
        read_dialogues(own, given.schema) if own else [] for own in (given.train, given.test)
    )
    if given.schema:
        return train, test
    # Values that were gathered from the test labels, for want of a schema, must not be offered.
    slots = {s.name: s if s.description else s._replace(values=()) for s in slots_of(test)}
    slots |= {slot.name: slot for slot in slots_of(train)}
    if given.tracker:
        known = StateTracker.load(given.tracker, **_running(given)).slots_
        slots |= {slot.name: slot for own in known.values() for slot in own}
    return read_dialogues(train, slots.values()), read_dialogues(test, slots.values())


def _print(cases: Sequence[Any]) -> None:
    def shown(share: float | None) -> str:
        return "" if share is None else f"{share:.3f}"

    rows = [
        [case["shots"], kind, *(shown(part[name]) for name in _ACCURACIES)]
        for case in cases
        for kind, part in {"all": case, **{kind: case[kind] for kind in _KINDS}}.items()
        if part
    ]
    print_columns([["dialogues", "slots", "joint goal accuracy", "active-slot accuracy"], *rows])


def _tracker(given: Namespace, schema: Any, source: Sequence[Dialogue]) -> StateTracker:
    if given.tracker:
        if given.source or given.model:
            raise InputError(
                "--tracker brings its own model and source training; leave out --model and --source."
            )
        return StateTracker.load(given.tracker, schema, **_running(given))
    tracker = StateTracker(schema, given.model or MODEL, random_state=given.seed, **_running(given))
    if source and given.method != "none":
        options = {
            name: getattr(given, name) for name in ("steps", "method", "k", "m", "beta", "sampling")
        }
        training = Training(**{name: own for name, own in options.items() if own is not None})
        say(given, f"Source domains: {listing(domains_of(source), 30)}")
        with progress_bar(given, 1, "source training") as advance:
            tracker.meta_fit(source, training, checkpoint=given.checkpoint, progress=advance)
    return tracker


def _source(given: Namespace) -> list[Dialogue]:
    return read_dialogues(given.source, given.source_schema) if given.source else []


def _running(given: Namespace) -> dict[str, Any]:
    return {"precision": given.precision or "auto", "device": given.device}


def _in_domain(dialogues: list[Dialogue], domain: str, files: Sequence[str]) -> list[Dialogue]:
    check_choice(f"For {', '.join(files)}, --domain", domain, domains_of(dialogues))
    return only(dialogues, domain)


def _sole_domain(dialogues: list[Dialogue]) -> str:
    domains = domains_of(dialogues)
    if len(domains) != 1:
        raise InputError(
            f"The test dialogues have labels of {len(domains)} domains; name one with --domain."
        )
    return domains[0]


@contextmanager
def _relaying_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: warn(f"kpt: {message}")
        yield
