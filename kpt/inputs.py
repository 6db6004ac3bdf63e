"""Turn the containers that users hold into plain lists of rows and labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any

from kpt.errors import InputError, listing
from kpt.template import Row


def as_rows(texts: Any, fields: Sequence[str]) -> Iterator[Row]:
    """One mapping from each of the template's fields to its text, for each input."""
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(
            f"Expected several texts, but got one {type(texts).__name__}; write [text] for one."
        )
    return (_as_row(record, fields) for record in _records(texts))


def joined(row: Row) -> str:
    return " ".join(text for text in row.values() if text)


def as_list(values: Any) -> list[Any]:
    """A column of any library as Python values, with None wherever one is missing."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"Expected one label for each text, but got {values!r}.")
    plain = (each.tolist() if hasattr(each, "tolist") else each for each in _records(values))
    return [None if _is_missing(each) else each for each in plain]


def _records(data: Any) -> Iterable[Any]:
    if isinstance(data, Mapping):
        if any(isinstance(each, str) or not isinstance(each, Iterable) for each in data.values()):
            raise InputError("Expected several texts, but got one mapping; write [row] for one.")
        columns = [list(each) for each in data.values()]
        if len(set(map(len, columns))) > 1:
            raise InputError(f"The columns {listing(data)} differ in length; make them equal.")
        return (dict(zip(data, cells, strict=True)) for cells in zip(*columns, strict=True))
    # Iterating over a frame would give its columns.
    for method in ("to_dicts", "to_pylist"):
        if hasattr(data, method):
            return list(getattr(data, method)())
    return list(data.to_dict("records")) if hasattr(data, "iterrows") else data


def _as_row(record: Any, fields: Sequence[str]) -> Row:
    record = record.tolist() if hasattr(record, "tolist") else record
    if isinstance(record, Mapping):
        if all(field in record for field in fields):
            return {field: _as_text(record[field]) for field in fields}
        # Other columns are never joined unasked: one of them may hold the labels.
        if len(record) != 1 or len(fields) != 1:
            raise InputError(
                f"The template asks for {listing(fields)}, but the input has {listing(record)}; "
                "pass only the text column, or name the columns in the template."
            )
        record = list(record.values())
    texts = [_as_text(each) for each in (record if isinstance(record, list | tuple) else [record])]
    if len(fields) == 1:
        return {fields[0]: " ".join(filter(None, texts))}
    if len(texts) != len(fields):
        raise InputError(
            f"The template has the fields {listing(fields)}, but an input has {len(texts)}; give "
            "each input as a mapping with those names."
        )
    return dict(zip(fields, texts, strict=True))


def _as_text(value: Any) -> str:
    if _is_missing(value):
        return ""
    if not isinstance(value, str | Number):
        raise InputError(f"Expected a text, but got a {type(value).__name__}; convert it to str.")
    # Tokenizers reject half of a surrogate pair, which JSON can hold. Runs of spaces and line
    # breaks depend on how a file was saved, and would each cost a token.
    words = str(value).encode(errors="replace").decode().split()
    return " ".join(words) if any(word.strip("\ufeff\u200b") for word in words) else ""


def _is_missing(value: Any) -> bool:
    # pandas' NA is neither equal nor unequal to itself.
    return value is None or (value != value) is not False
