"""The command demos."""

import json
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from kpt import DemoSelector, Endpoint, Template
from kpt.cli.classes import read_label_words
from kpt.cli.console import progress_bar, say, write_text
from kpt.cli.texts import Texts, open_input, parse_list
from kpt.errors import InputError, listing
from kpt.files import check_writable
from kpt.plots import check_plot_name
from kpt.tables import cell_text, find_column
from kpt.tables.columns import column_key

_ANSWER_COLUMNS = ("answers", "answer", "label")


def demos(given: Namespace) -> None:
    if given.study and (given.endpoint or not given.compare):
        raise InputError("--study needs --compare FILE, and a local model for its likelihoods.")
    if (given.plot or given.current) and not given.compare:
        raise InputError("--plot and --current need held-out queries; give --compare FILE.")
    for path in filter(None, [given.output, given.plot]):
        check_writable(path, inputs=[given.file, given.compare, given.current])
    if given.plot:
        check_plot_name(given.plot)
    pool, test, current = (
        _read(given, path) if path else ([], [])
        for path in (given.file, given.compare, given.current)
    )
    kinds = given.kind or (["known", "half-known", "unknown"] if given.compare else ["half-known"])
    sets = len({*kinds, "random"}) * (1 if given.retrieve else given.sets) + bool(given.current)
    count = _selector(given).count_requests(*pool, len(test[0]), 5 if given.study else sets)
    if given.dry_run:
        print(f"At most {count} requests")
        return
    with progress_bar(given, count, "requests") as progress:
        selector = _selector(given, progress)
        selector.memo.check_allowance(count)
        selector.fit(*pool)
        found = ", ".join(f"{number} {kind}" for kind, number in selector.counts_.items())
        say(
            given,
            f"Task: {selector.task_.name}; template: {selector.template_.source!r}; probed: {found}",
        )
        text = (
            _compared(given, selector, kinds, test, current)
            if given.compare
            else _exported(given, selector, kinds)
        )
    write_text(given.output, text)


def _selector(given: Namespace, progress: Any = None) -> DemoSelector:
    model = given.model
    if given.endpoint:
        model = Endpoint(
            model, given.endpoint, is_chat=not given.completions, concurrency=given.concurrency
        )
    names = "task template system shots candidates order encoder max_requests device".split()
    return DemoSelector(
        model,
        verbalizer=read_label_words(given.label_words) if given.label_words else None,
        cache=given.cache or "auto",
        precision=given.precision or "auto",
        random_state=given.seed,
        progress=progress,
        **{name: getattr(given, name) for name in names},
    )


def _compared(
    given: Namespace, selector: DemoSelector, kinds: list[str], test: Any, current: Any
) -> str:
    if given.study:
        study = selector.study_orders if given.study == "orders" else selector.study_single_answers
        comparison = study(test[0], test[1], given.metric)
    else:
        own = list(zip(*current, strict=True))
        comparison = selector.compare(
            *test,
            kinds=kinds,
            sets=given.sets,
            retrieve=given.retrieve,
            current=own,
            metric=given.metric,
        )
    if given.plot:
        comparison.plot(given.plot)
    if given.export == "text":
        return str(comparison)
    outcomes = {
        name: {**each._asdict(), "lead": each.lead._asdict()}
        for name, each in comparison.outcomes.items()
    }
    return json.dumps({**asdict(comparison), "outcomes": outcomes, "verdict": comparison.verdict})


def _exported(given: Namespace, selector: DemoSelector, kinds: list[str]) -> str:
    if given.export == "text":
        return "\n\n\n".join(selector.prompt(kind=kind) for kind in kinds)
    if given.export == "messages":
        return "\n".join(
            json.dumps(selector.messages(kind=kind), ensure_ascii=False) for kind in kinds
        )
    records = (
        {
            **(question if isinstance(question, dict) else {"question": question}),
            "answer": answer,
            "score": score,
            "kind": kind,
        }
        for kind in kinds
        for question, answer, score in selector.demonstrations(kind)
    )
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records)


def _read(given: Namespace, source: str) -> tuple[list[list[str]], list[Any]]:
    with open_input(given, source, *_ANSWER_COLUMNS) as table:
        keys = list(map(column_key, table.columns))
        name = given.label_column or next((each for each in _ANSWER_COLUMNS if each in keys), None)
        if name is None:
            raise InputError(
                f"Cannot tell which of {listing(table.columns)} holds the answers; use --answer-column."
            )
        fields = Template(given.template).fields if given.template else ("text",)
        if len(fields) == 1 and column_key(fields[0]) not in keys:
            fields = ("question",) if "question" in keys and not given.text_column else ("text",)
        # So that an error names this command's option.
        find_column(table, name, "--answer-column")
        texts, rows = Texts(given, table, fields, name), list(table.rows())
    answers = [parse_list(texts.label_of(row, multi_label=False)) for row in rows]
    if "rationale" in keys and given.task in (None, "reasoning"):
        steps = (cell_text(row[keys.index("rationale")]) for row in rows)
        answers = [
            own if own is None else f"{how} #### {own}"
            for how, own in zip(steps, answers, strict=True)
        ]
    return [texts.of(row) for row in rows], answers
