"""Open a table in any format."""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from kpt.errors import InputError, listing
from kpt.tables.columns import TEXT_NAMES, column_key
from kpt.tables.data_sets import is_data_set, read_data_set
from kpt.tables.files import MOST_CHARACTERS_A_LINE, File, Reading, open_file
from kpt.tables.table import Chunk, Table, cell_text, format_of, in_chunks

_SAMPLE_LINES = 60

NumberedRows = Callable[[], Iterator[tuple[int, list[Any]]]]


@contextmanager
def open_table(source: str, **settings: Any) -> Iterator[Table]:
    """Open a file, a data set, or standard input for "-". `settings` are the fields of `Reading`."""
    reading = Reading(**settings)
    if reading.format == "datasets" or (not reading.format and is_data_set(source)):
        yield read_data_set(source, reading)
        return
    kind = reading.format or ("csv" if reading.delimiter else None) or format_of(Path(source))
    with open_file(source, reading, kind or "csv") as file:
        table = _READERS[file.format](file)
        if not table.columns:
            raise InputError(f"{file.name} is empty; give a file that holds some texts.")
        yield replace(table, name=file.name)


def _read_lines(file: File) -> Table:
    encoding = file.encoding()

    def chunks() -> Iterator[Chunk]:
        return map(Chunk, in_chunks([line.rstrip("\r\n")] for line in file.lines(encoding)))

    return Table("lines", ["text"], chunks, encoding=encoding)


def _read_jsonl(file: File) -> Table:
    encoding = file.encoding()

    def records() -> Iterator[tuple[dict[str, Any], str]]:
        for number, line in enumerate(file.lines(encoding), start=1):
            if line := line.strip():
                try:
                    yield {**json.loads(line)}, line
                except (ValueError, TypeError, RecursionError) as error:
                    cause = f"line {number} is not a JSON object"
                    raise file.unreadable(cause, "put one whole object on each line") from error

    columns = list(dict.fromkeys(key for record, _ in records() for key in record))

    def chunks() -> Iterator[Chunk]:
        for chunk in in_chunks(records()):
            rows = [[record.get(column) for column in columns] for record, _ in chunk]
            yield Chunk(rows, [line for _, line in chunk])

    return Table("jsonl", columns, chunks, encoding=encoding)


def _read_delimited(file: File) -> Table:
    from clevercsv import Detector

    encoding = file.encoding()
    sample = "".join(islice(file.lines(encoding), _SAMPLE_LINES))[:30_000].replace("\0", "")
    usual = "\t" if file.format == "tsv" else ","
    found = Detector().detect(
        sample, delimiters=[file.reading.delimiter or usual, "\t", ";", ",", "|"]
    )
    dialect: dict[str, Any] = {
        "delimiter": file.reading.delimiter or (found and found.delimiter) or usual
    }
    if found and dialect["delimiter"] == "\t" and '"' in sample and found.quotechar != '"':
        # Many programs write tab-separated files in which a quote is an ordinary character.
        dialect |= {"quoting": csv.QUOTE_NONE, "quotechar": None}
    csv.field_size_limit(MOST_CHARACTERS_A_LINE)

    def numbered() -> Iterator[tuple[int, list[Any]]]:
        reader, start = csv.reader(file.lines(encoding), strict=True, **dialect), 1
        try:
            for row in reader:
                yield start, row
                start = reader.line_num + 1
        except csv.Error as error:
            remedy = "close or double its quotes, or name the --delimiter"
            raise file.unreadable(f"line {start}: {error}", remedy) from error

    return replace(_with_header(file, numbered), encoding=encoding, dialect=dialect)


def _read_xlsx(file: File) -> Table:
    from openpyxl import load_workbook

    def numbered() -> Iterator[tuple[int, list[Any]]]:
        with file.binary() as stream:
            try:
                workbook = load_workbook(stream, read_only=True, data_only=True)
            except (BadZipFile, KeyError) as error:
                raise file.unreadable(error, "save it as an Excel workbook") from error
            with closing(workbook):
                sheet = _choose_sheet(file, workbook.worksheets)
                # Some programs record a wrong size for the sheet.
                sheet.reset_dimensions()
                yield from enumerate(map(list, sheet.iter_rows(values_only=True)), start=1)

    return _with_header(file, numbered)


def _choose_sheet(file: File, sheets: list[Any]) -> Any:
    if file.reading.sheet:
        fitting = [s for s in sheets if column_key(s.title) == column_key(file.reading.sheet)]
    else:
        filled = [s for s in sheets if any(map(any, s.iter_rows(values_only=True)))]
        fitting = filled or sheets[:1]
    if len(fitting) != 1:
        titles = listing(sheet.title for sheet in sheets)
        raise InputError(f"{file.name} has the sheets {titles}; choose one with --sheet.")
    return fitting[0]


def _read_parquet(file: File) -> Table:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    @contextmanager
    def opened() -> Iterator[Any]:
        try:
            with file.binary() as stream:
                yield ParquetFile(stream)
        except pyarrow.ArrowException as error:
            raise file.unreadable(error, "check that the file is whole") from error

    def cells(column: Any) -> list[Any]:
        # Python's own types cannot hold nanoseconds.
        exact = column.cast("string") if getattr(column.type, "unit", "") == "ns" else column
        return list(exact.to_pylist())

    def chunks() -> Iterator[Chunk]:
        with opened() as parquet:
            for batch in parquet.iter_batches(batch_size=1024):
                yield Chunk(list(map(list, zip(*map(cells, batch.columns), strict=True))), batch)

    with opened() as parquet:
        return Table("parquet", parquet.schema_arrow.names, chunks)


def _with_header(file: File, numbered: NumberedRows) -> Table:
    """Find the header below any title and empty lines, and give every row its width."""
    top = list(islice(numbered(), _SAMPLE_LINES))
    known = {*TEXT_NAMES, *map(column_key, file.reading.named_columns)}

    def is_header(row: list[Any], is_wide: bool) -> bool:
        cells = [column_key(cell_text(cell)) for cell in row]
        return any(cells[1:]) or (any(cells) and (not is_wide or cells[0] in known))

    is_wide = 2 * sum(any(map(cell_text, row[1:])) for _, row in top) >= sum(
        any(row) for _, row in top
    )
    place = next((i for i, (_, row) in enumerate(top) if is_header(row, is_wide)), None)
    if place is None:
        return Table(file.format, [], lambda: iter([]))
    columns = [cell_text(cell) for cell in top[place][1]]

    def rows() -> Iterator[list[Any]]:
        for number, row in islice(numbered(), place + 1, None):
            if any(map(cell_text, row[len(columns) :])):
                raise file.unreadable(
                    f"line {number} has {len(row)} cells but the header has {len(columns)}",
                    "name every column and quote cells that hold the delimiter, or use "
                    "--delimiter, or --format lines for one text a line",
                )
            # Under a single column, an empty line is an empty text.
            if row or len(columns) == 1:
                yield (row + [None] * len(columns))[: len(columns)]

    titles = sum(any(row) for _, row in top[:place])
    return Table(file.format, columns, lambda: map(Chunk, in_chunks(rows())), title_lines=titles)


_READERS = {
    "csv": _read_delimited,
    "tsv": _read_delimited,
    "jsonl": _read_jsonl,
    "lines": _read_lines,
    "parquet": _read_parquet,
    "xlsx": _read_xlsx,
}
