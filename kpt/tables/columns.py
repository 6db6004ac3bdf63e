"""Find columns by name, and the text column when it is obvious."""

from collections.abc import Sequence
from itertools import islice

from kpt.errors import InputError, listing
from kpt.tables.table import Table, cell_text

TEXT_NAMES = frozenset(
    "text texts body content message review comment sentence tweet utterance question".split()
)


def column_key(name: str) -> str:
    return " ".join(name.split()).casefold()


def find_column(table: Table, name: str, option: str) -> int:
    """The position of the column, whatever its case and outer spaces."""
    exact = [i for i, column in enumerate(table.columns) if column == name]
    found = exact or [
        i for i, each in enumerate(table.columns) if column_key(each) == column_key(name)
    ]
    if len(found) != 1:
        raise InputError(
            f"{table.name} has {'several columns' if found else 'no column'} named {name!r}; its "
            f"columns are {listing(table.columns)}. Name one that occurs once with {option}."
        )
    return found[0]


def find_text_columns(table: Table, names: Sequence[str], taken: int | None = None) -> list[int]:
    """The named columns, or else the one that is plainly the text. `taken` holds the labels."""
    if names:
        return [find_column(table, name, "--text-column") for name in names]
    top = list(islice(table.rows(), 200))
    keys = {i: column_key(column) for i, column in enumerate(table.columns) if i != taken}
    # A sentence in the header's place is the first row of a file with no header.
    keys = {i: key for i, key in keys.items() if len(key.split()) < 5 or key in TEXT_NAMES}
    prose = [i for i in keys if _is_prose([cell_text(row[i]) for row in top])]
    for fitting in (
        [i for i, key in keys.items() if key == "text"],
        prose,
        [] if prose else [i for i, key in keys.items() if key in TEXT_NAMES],
        list(keys) if len(table.columns) == 1 else [],
    ):
        if len(fitting) == 1:
            return fitting
    raise InputError(
        f"Cannot tell which column of {table.name} holds the text: {listing(table.columns)}. Name "
        "one or more with --text-column; if the file has no header, add one or use --format lines."
    )


def _is_prose(cells: Sequence[str]) -> bool:
    """Whether most cells have several words, or several characters of a script without spaces."""
    filled = [cell for cell in cells if cell.strip()]
    wordy = sum(len(c.split()) > 3 or len(c.encode(errors="replace")) > len(c) + 16 for c in filled)
    return 2 * wordy > len(filled)
