"""Write a table's rows again, unchanged, with new columns after their own."""

import csv
import gzip
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import date, time, timedelta
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from kpt.errors import InputError
from kpt.files import replacing
from kpt.tables.table import Chunk, Table, cell_text, format_of

Write = Callable[[Chunk, list[list[Any]]], None]
"""Takes a chunk and the new cells of each of its rows."""

_EXCEL_ROWS, _EXCEL_CHARACTERS = 1_048_576, 32_767
_BYTES_A_ROW_GROUP = 16_000_000


@contextmanager
def writing(table: Table, output: Path | None, added: Mapping[str, Any]) -> Iterator[Write]:
    """Write to `output`, which appears only once it is whole, or to standard output.

    `added` maps each new column to a value of its type.
    """
    kind = (output and format_of(output)) or table.format
    if kind in ("lines", "datasets") or (output is None and kind in ("parquet", "xlsx")):
        kind = "csv"
    is_input = (
        output and output.exists() and Path(table.name).exists() and output.samefile(table.name)
    )
    if is_input and (table.format == "xlsx" or table.title_lines):
        raise InputError(
            f"Writing over {table.name} would lose its title, formatting or other sheets; "
            "give -o another name."
        )
    added = {unused_name(name, table.columns): example for name, example in added.items()}
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer
        if output:
            stream = stack.enter_context(stack.enter_context(replacing(output)).open("wb"))
            if output.suffix == ".gz":
                stream = stack.enter_context(gzip.GzipFile("", "wb", fileobj=stream))
        yield stack.enter_context(_WRITERS[kind](stream, table, added, kind))
        stream.flush()


def unused_name(name: str, columns: list[str]) -> str:
    names = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(each for each in names if each not in columns)


def _extended(chunk: Chunk, new: list[list[Any]]) -> Iterator[list[Any]]:
    return (row + cells for row, cells in zip(chunk.rows, new, strict=True))


@contextmanager
def _write_delimited(
    stream: BinaryIO, table: Table, added: Mapping[str, Any], kind: str
) -> Iterator[Write]:
    dialect = table.dialect if kind == table.format else {"delimiter": ",\t"[kind == "tsv"]}

    text = io.StringIO()
    writer = csv.writer(_UnixLines(text), **dialect)

    def write(rows: Iterable[list[Any]]) -> None:
        writer.writerows([cell_text(cell) for cell in row] for row in rows)
        stream.write(text.getvalue().encode(errors="backslashreplace"))
        text.truncate(text.seek(0))

    # Such a file came from a spreadsheet program, which needs the mark to recognise UTF-8.
    if table.encoding != "utf-8" and stream is not sys.stdout.buffer:
        text.write("\ufeff")
    # The header goes out with the first rows, so that an early error leaves no output.
    writer.writerow([*table.columns, *added])
    yield lambda chunk, new: write(_extended(chunk, new))
    write([])


class _UnixLines:
    """csv quotes a carriage return in a cell only while its rows end in one."""

    def __init__(self, text: io.StringIO) -> None:
        self._text = text

    def write(self, row: str) -> None:
        self._text.write(row.removesuffix("\r\n") + "\n")


@contextmanager
def _write_jsonl(
    stream: BinaryIO, table: Table, added: Mapping[str, Any], kind: str
) -> Iterator[Write]:
    if table.format != kind and len(set(table.columns)) < len(table.columns):
        raise InputError(
            f"{table.name} repeats a column name, which JSON cannot; write a .csv file."
        )

    def dump(names: Any, cells: list[Any]) -> str:
        return json.dumps(dict(zip(names, cells, strict=True)), ensure_ascii=False, default=str)

    def write(chunk: Chunk, new: list[list[Any]]) -> None:
        own = (
            chunk.original if table.format == kind else [dump(table.columns, r) for r in chunk.rows]
        )
        for line, cells in zip(own, new, strict=True):
            opening = line[:-1].rstrip()
            joined = opening + (", " if added and opening != "{" else "") + dump(added, cells)[1:]
            stream.write(f"{joined}\n".encode(errors="backslashreplace"))

    yield write


@contextmanager
def _write_parquet(
    stream: BinaryIO, table: Table, added: Mapping[str, Any], kind: str
) -> Iterator[Write]:
    import pyarrow
    from pyarrow import parquet

    schemas: list[Any] = []

    def write(chunk: Chunk, new: list[list[Any]]) -> None:
        if table.format == kind:
            part = pyarrow.table(chunk.original)
        else:
            part = pyarrow.table(list(map(list, zip(*chunk.rows, strict=True))), table.columns)
        for (name, example), cells in zip(added.items(), zip(*new, strict=True), strict=True):
            part = part.append_column(name, pyarrow.array(cells, pyarrow.scalar(example).type))
        if part.schema not in schemas:
            schemas.append(part.schema)
        with pyarrow.ipc.new_stream(spool, part.schema) as spooled:
            spooled.write(part)

    def groups(schema: Any) -> Iterator[Any]:
        end, parts = spool.tell(), []
        spool.seek(0)
        while spool.tell() < end:
            parts.append(pyarrow.ipc.open_stream(spool).read_all().cast(schema))
            if spool.tell() == end or sum(each.nbytes for each in parts) > _BYTES_A_ROW_GROUP:
                yield pyarrow.concat_tables(parts)
                parts = []

    try:
        # Other formats show a column's type only once all of its cells are read.
        with TemporaryFile() as spool:
            yield write
            empty = pyarrow.schema([(name, pyarrow.null()) for name in [*table.columns, *added]])
            schema = (
                schemas[0]
                if len(schemas) == 1
                else pyarrow.unify_schemas(schemas or [empty], promote_options="permissive")
            )
            with parquet.ParquetWriter(stream, schema) as writer:
                for group in groups(schema):
                    writer.write_table(group)
    except (pyarrow.ArrowException, OverflowError) as error:
        raise InputError(
            f"Parquet cannot hold these cells ({error}); write a .jsonl file."
        ) from error


@contextmanager
def _write_xlsx(
    stream: BinaryIO, table: Table, added: Mapping[str, Any], kind: str
) -> Iterator[Write]:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet, numbers = workbook.create_sheet("labelled"), count(1)

    def to_cell(value: Any, number: int) -> Any:
        is_date = isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)
        # Excel keeps 15 digits, so a longer identifier has to be text.
        if value is None or is_date or (isinstance(value, int | float) and abs(value) < 1e15):
            return value
        text = cell_text(value)
        if (
            number > _EXCEL_ROWS
            or len(text) > _EXCEL_CHARACTERS
            or ILLEGAL_CHARACTERS_RE.search(text)
        ):
            raise InputError(
                f"Excel cannot hold row {number}: it allows {_EXCEL_ROWS:,} rows, "
                f"{_EXCEL_CHARACTERS:,} characters a cell and no control characters; write a .csv file."
            )
        cell = WriteOnlyCell(sheet, text)
        # Or text that starts with "=" would become a formula.
        cell.data_type = "s"
        return cell

    def write(rows: Iterator[list[Any]]) -> None:
        for row, number in zip(rows, numbers, strict=False):
            sheet.append([to_cell(value, number) for value in row])

    try:
        write(iter([[*table.columns, *added]]))
        yield lambda chunk, new: write(_extended(chunk, new))
    finally:
        # Saving also removes openpyxl's temporary file; after an error the stream is discarded.
        workbook.save(stream)


_WRITERS = {
    "csv": _write_delimited,
    "tsv": _write_delimited,
    "jsonl": _write_jsonl,
    "parquet": _write_parquet,
    "xlsx": _write_xlsx,
}
