"""The commands suggest and audit, which both write a sheet for a person to fill in."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any

from kpt.audit import estimate
from kpt.cli.console import print_columns, progress_bar, say
from kpt.cli.texts import open_input
from kpt.cli.training import prepare
from kpt.errors import InputError
from kpt.tables import Table, cell_text, find_column, writing
from kpt.tables.columns import column_key
from kpt.tables.table import Chunk

ANSWER_COLUMN = "true_label"


def suggest(given: Namespace) -> None:
    with open_input(given, given.file) as table:
        _check_output(given)
        job = prepare(given, table)
        with progress_bar(given, job.texts.count) as progress:
            classifier, known = job.fit(given, progress), set(map(tuple, job.shots))
            # An empty text is never suggested.
            texts = ([""] * len(text) if tuple(text) in known else text for text in job.texts)
            chosen = classifier.suggest(texts, given.count)
        name = given.label_column or "label"
        has_column = column_key(name) in map(column_key, table.columns)
        _write_sheet(given, table, chosen, {} if has_column else {name: ""})
    say(given, f"Chose {len(chosen)} texts. Fill in {name!r}, and pass the sheet to --train.")


def audit(given: Namespace) -> None:
    with open_input(given, given.file, given.prediction_column) as table:
        predictions = Counter(_column(table, given.prediction_column, "--prediction-column"))
        if any(prediction.startswith('["') for prediction in predictions):
            raise InputError(
                "An audit needs one prediction a row; for --multi-label use `kpt evaluate`."
            )
        if not given.answers:
            _check_output(given)
            total = predictions.total()
            drawn = dict.fromkeys(
                Random(given.seed).sample(range(total), min(given.count, total)), 0
            )
            filled = (place for place, row in enumerate(table.rows()) if _is_filled(row))
            drawn |= {number: place for number, place in enumerate(filled) if number in drawn}
            chosen = list(drawn.values())
            _write_sheet(given, table, chosen, {ANSWER_COLUMN: ""})
            say(
                given,
                f"Drew {len(chosen)} rows. Fill in {ANSWER_COLUMN!r} from the top, "
                "and pass the sheet to --answers.",
            )
            return
    with open_input(given, given.answers, ANSWER_COLUMN) as sheet:
        columns = (
            _column(sheet, name, "--answers") for name in (given.prediction_column, ANSWER_COLUMN)
        )
        checked = [(guess, truth) for guess, truth in zip(*columns, strict=True) if truth.strip()]
    found = estimate(predictions.elements(), checked)
    if given.json:
        shares = {label: share._asdict() for label, share in found.shares.items()}
        print(
            json.dumps(
                {"checked": len(checked), "accuracy": found.accuracy._asdict(), "shares": shares},
                ensure_ascii=False,
            )
        )
        return
    print(f"Accuracy: {found.accuracy}, from {len(checked):,} of {predictions.total():,} rows\n")
    rows = [
        [label, f"{found.predicted[label]:.1%}", share] for label, share in found.shares.items()
    ]
    print_columns([["class", "predicted share", "corrected share (95% interval)"], *rows])


def _column(table: Table, name: str, option: str) -> Iterator[str]:
    """Rows with nothing in them are no part of what is audited."""
    position = find_column(table, name, option)
    return (cell_text(row[position]).strip() for row in table.rows() if _is_filled(row))


def _is_filled(row: Sequence[Any]) -> bool:
    return any(cell_text(cell).strip() for cell in row)


def _check_output(given: Namespace) -> None:
    # It may be the input, or an earlier sheet that someone has filled in.
    if given.output and given.output.is_file():
        raise InputError(
            f"{given.output} exists, and a new sheet would replace it; give -o another name."
        )


def _write_sheet(
    given: Namespace, table: Table, positions: Sequence[int], added: Mapping[str, Any]
) -> None:
    wanted, start = set(positions), 0
    found: dict[int, Chunk] = {}
    for chunk in table.chunks():
        found |= {start + i: chunk.only(i) for i in range(len(chunk.rows)) if start + i in wanted}
        start += len(chunk.rows)
    with writing(table, given.output, added) as write:
        for position in positions:
            write(found[position], [[None] * len(added)])
