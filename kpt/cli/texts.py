"""The texts and the labels of a table."""

import json
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from kpt.cli.console import say
from kpt.errors import InputError, listing
from kpt.tables import Table, cell_text, find_column, find_text_columns, open_table
from kpt.tables.columns import column_key


def open_input(
    given: Namespace, source: str, *columns: str, is_train: bool = False
) -> AbstractContextManager[Table]:
    """The reading options describe FILE; any other file is read as it is detected."""
    names = ("format", "encoding", "delimiter", "sheet", "split", "subset")
    settings = {name: getattr(given, name) for name in names if source == given.file}
    if is_train:
        settings["split"] = "train"
    named = [*given.text_column, *filter(None, [given.label_column]), *columns]
    return open_table(source, named_columns=named, **settings)


class Texts:
    """Finds the columns, says which they are, and reads the whole table once to check it."""

    def __init__(
        self, given: Namespace, table: Table, fields: Sequence[str], label_column: str | None = None
    ) -> None:
        self.table = table
        self.label_column = (
            find_column(table, label_column, "--label-column") if label_column else None
        )
        self.columns = _text_columns(table, given.text_column, fields, self.label_column)
        if self.label_column in self.columns:
            raise InputError(
                f"{label_column!r} cannot hold both the texts and the labels; name two columns."
            )
        self.count = sum(len(chunk.rows) for chunk in table.chunks())
        labels = (
            f"; labels from {table.columns[self.label_column]!r}"
            if self.label_column is not None
            else ""
        )
        names = " + ".join(repr(table.columns[i]) for i in self.columns)
        say(given, f"{table.name}: {self.count:,} rows; text from {names}{labels}")

    def __iter__(self) -> Iterator[list[str]]:
        return map(self.of, self.table.rows())

    def of(self, row: Sequence[Any]) -> list[str]:
        return [cell_text(row[i]) for i in self.columns]

    def label_of(self, row: Sequence[Any], multi_label: bool) -> Any:
        cell = None if self.label_column is None else row[self.label_column]
        if not cell_text(cell).strip():
            return None
        return _split(cell) if multi_label and isinstance(cell, str) else cell

    def pairs(self, multi_label: bool) -> Iterator[tuple[list[str], Any]]:
        """Each text that has a label, with its label."""
        for row in () if self.label_column is None else self.table.rows():
            if (label := self.label_of(row, multi_label)) is not None:
                yield self.of(row), label

    def labelled(self, multi_label: bool) -> tuple[list[list[str]], list[Any]]:
        pairs = list(self.pairs(multi_label))
        return [text for text, _ in pairs], [label for _, label in pairs]

    def unlabelled(self) -> Iterator[list[str]]:
        return (self.of(row) for row in self.table.rows() if self.label_of(row, False) is None)


def _text_columns(
    table: Table, names: Sequence[str], fields: Sequence[str], taken: int | None
) -> list[int]:
    if list(fields) == ["text"] or len(names) == len(fields) > 1:
        return find_text_columns(table, names, taken)
    present = set(map(column_key, table.columns))
    if names and len(fields) == 1:
        return find_text_columns(table, names)
    if missing := [field for field in fields if column_key(field) not in present]:
        raise InputError(
            f"The template asks for {listing(missing)}, but {table.name} has the columns "
            f"{listing(table.columns)}; use their names, or {{text}} alone for the text column."
        )
    return [find_column(table, field, "--template") for field in fields]


def parse_list(cell: Any) -> Any:
    """A table holds a list as JSON. Any other cell is given back as it is."""
    with suppress(ValueError):
        if isinstance(cell, str) and isinstance(parsed := json.loads(cell), list):
            return parsed
    return cell


def _split(cell: str) -> list[Any]:
    """A JSON list, or names between semicolons, bars or, failing those, commas."""
    if isinstance(parsed := parse_list(cell), list):
        return parsed
    return re.split("[;|]" if re.search("[;|]", cell) else ",", cell)
