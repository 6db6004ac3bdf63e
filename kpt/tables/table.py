"""What every format is read into."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

ROWS_A_CHUNK = 1024
FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx", "lines")
_BY_SUFFIX = {
    **{f".{name}": name for name in FORMATS},
    **{".tab": "tsv", ".ndjson": "jsonl", ".json": "jsonl", ".pq": "parquet", ".txt": "lines"},
}


class Chunk(NamedTuple):
    rows: list[list[Any]]
    original: Any = None
    """The rows in their format's own form, which a writer of that format passes on untouched."""

    def only(self, row: int) -> "Chunk":
        original = None if self.original is None else self.original[row : row + 1]
        return Chunk([self.rows[row]], original)


@dataclass
class Table:
    """A file that can be read any number of times, a chunk at a time."""

    format: str
    columns: list[str]
    chunks: Callable[[], Iterator[Chunk]]
    name: str = ""
    encoding: str = "utf-8"
    dialect: dict[str, Any] = field(default_factory=dict)
    title_lines: int = 0
    """The lines above the header, which belong to no row."""

    def rows(self) -> Iterator[list[Any]]:
        return (row for chunk in self.chunks() for row in chunk.rows)


def format_of(path: Path) -> str | None:
    return _BY_SUFFIX.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def in_chunks(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, ROWS_A_CHUNK)):
        yield chunk


def cell_text(cell: object) -> str:
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, dict | list):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return str(cell)
