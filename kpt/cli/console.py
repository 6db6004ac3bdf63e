"""Messages, progress and small tables for people."""

import gzip
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from kpt.files import replacing


def say(given: Namespace, message: str) -> None:
    if not given.quiet:
        warn(message)


def warn(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


@contextmanager
def progress_bar(given: Namespace, total: int, unit: str = "texts") -> Iterator[Any]:
    """Yield a function that advances the bar by any fraction of a unit."""
    bars: list[Any] = []
    count = "{n:,.0f}/{total:,} " if total != 1 else ""
    layout = "{percentage:3.0f}% {bar:30} " + count + "{unit} [{elapsed}<{remaining}]"
    # A log gets a line now and then, and a terminal a moving bar.
    interval = 0.2 if sys.stderr.isatty() else 30

    def advance(amount: float) -> None:
        # It appears once work has begun, so that it never stands before an early error.
        if not bars:
            bars.append(
                tqdm(
                    total=total,
                    unit=unit,
                    disable=given.quiet,
                    mininterval=interval,
                    bar_format=layout,
                )
            )
        bars[0].update(max(0, min(amount, total - bars[0].n - 1e-6)))

    try:
        yield advance
        for bar in bars:
            bar.n = total
    finally:
        for bar in bars:
            bar.close()


def write_text(output: Path | None, text: str) -> None:
    if output:
        with replacing(output) as scratch:
            content = f"{text}\n".encode(errors="backslashreplace")
            scratch.write_bytes(gzip.compress(content) if output.suffix == ".gz" else content)
    else:
        print(text)


def print_columns(rows: Sequence[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
