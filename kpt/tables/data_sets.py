"""Read a data set of the `datasets` library, from its folder or from the hub."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kpt.errors import InputError, listing
from kpt.tables.files import Reading
from kpt.tables.table import ROWS_A_CHUNK, Chunk, Table, format_of

_MARKS = ("state.json", "dataset_dict.json")


def is_data_set(source: str) -> bool:
    """A mistyped file name should get its own error, and never be sent to the hub."""
    path = Path(source)
    if path.is_dir():
        return any((path / mark).is_file() for mark in _MARKS)
    is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w-]+", source)
    return bool(is_hub_name) and not path.parent.exists() and not format_of(path)


def read_data_set(source: str, reading: Reading) -> Table:
    try:
        import datasets
    except ImportError as error:
        raise InputError(
            f"There is no file named {source}. To read it as a data set, install the extra: "
            "pip install 'knowledgeable-prompt-tuning[datasets]'."
        ) from error
    try:
        if any(Path(source, mark).is_file() for mark in _MARKS):
            rows = datasets.load_from_disk(source)
        else:
            rows = datasets.load_dataset(source, reading.subset)
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot load the data set {source} ({cause}); check the name, --subset and the network."
        ) from error
    if isinstance(rows, dict):
        split = reading.split or (next(iter(rows)) if len(rows) == 1 else None)
        if split not in rows:
            raise InputError(f"{source} has the splits {listing(rows)}; choose one with --split.")
        rows = rows[split]
    elif reading.subset or reading.split not in (None, "train"):
        raise InputError(f"{source} is all of one part; leave out --split and --subset.")

    def cells(feature: Any, column: list[Any]) -> list[Any]:
        """Class numbers become their names; -1 stands for no label."""
        if isinstance(feature, datasets.ClassLabel):
            return [None if each is None or each < 0 else feature.names[each] for each in column]
        if isinstance(inner := getattr(feature, "feature", None), datasets.ClassLabel):
            return [each and cells(inner, each) for each in column]
        return column

    def chunks() -> Iterator[Chunk]:
        for batch in rows.with_format("arrow").iter(ROWS_A_CHUNK):
            columns = (
                cells(rows.features[name], batch[name].to_pylist()) for name in rows.column_names
            )
            yield Chunk(list(map(list, zip(*columns, strict=True))))

    return Table("datasets", rows.column_names, chunks, source)
