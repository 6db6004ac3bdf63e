"""The command dialogue."""

import json
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import Any

from kpt.cli.console import print_columns, progress_bar, say, warn, write_text
from kpt.dialogue.corpus import Dialogue, domains_of, only, slots_of
from kpt.dialogue.learning import Training
from kpt.dialogue.protocol import draw, leave_out, plot_curves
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
        test = read_dialogues(given.test, given.schema)
        train = read_dialogues(given.train, given.schema) if given.train else []
        if given.tracker and not given.schema:
            known = StateTracker.load(given.tracker, **_running(given)).slots_.values()
            schema = {slot.name: slot for own in known for slot in own}.values()
            test, train = read_dialogues(test, schema), read_dialogues(train, schema)
        domain = given.domain or _sole_domain(test)
        test = _in_domain(test, domain, given.test)[: given.test_dialogues]
        counts = sorted(set(given.shots or [min(32, len(only(train, domain)))]))
        draws = {
            count: [
                draw(only(train, domain), count, given.seed + i)
                for i in range(given.draws if count else 1)
            ]
            for count in counts
        }
        source = []
        if given.method != "none" and not given.tracker:
            source = leave_out(_source(given) or train, domain)
        if not (source or given.tracker or counts[0]):
            raise InputError(
                "With 0 shots and no other domain there is nothing to learn from; give --source, "
                "or --train and --shots from 1 up."
            )
        # Values that were gathered from the test labels, for want of a schema, must not be offered.
        slots = {
            s.name: s if given.schema or s.description else s._replace(values=())
            for s in slots_of(test)
        }
        slots |= {slot.name: slot for slot in slots_of(only(train, domain))}
        tracker = _tracker(given, list(slots.values()), source)
        others = [slot for each, own in tracker.slots_.items() if each != domain for slot in own]
        cases = []
        for count, own in draws.items():
            summaries = []
            for shots in own:
                if shots:
                    with progress_bar(given, 1, f"fine-tuning on {count}") as advance:
                        tracker.fit(shots, progress=advance)
                summary = tracker.evaluate(test, domain).summary(others)
                summaries.append(
                    {
                        **summary,
                        "unreachable_labels": sum(tracker.unreachable_.values()) if shots else 0,
                    }
                )
            cases.append(
                {
                    "shots": count,
                    **_mean(summaries),
                    "draws": [s[_ACCURACIES[0]] for s in summaries],
                }
            )
    if given.plot:
        plot_curves({domain: {case["shots"]: case["draws"] for case in cases}}, given.plot)
    if given.json:
        print(json.dumps({"domain": domain, **cases[-1], "curve": cases}))
        return
    rows = [
        [
            case["shots"],
            kind or "all",
            *("" if part[name] is None else f"{part[name]:.3f}" for name in _ACCURACIES),
        ]
        for case in cases
        for kind in ("", *_KINDS)
        if (part := case[kind] if kind else case)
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


def _mean(summaries: Sequence[Any]) -> Any:
    """Of each number, over the draws."""
    first = summaries[0]
    if isinstance(first, dict):
        return {key: _mean([each[key] for each in summaries]) for key in first}
    return first if all(each == first for each in summaries) else fmean(summaries)


@contextmanager
def _relaying_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: warn(f"kpt: {message}")
        yield
