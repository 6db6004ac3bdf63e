"""Messages, progress and small tables for people."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm


def say(given: Namespace, message: str) -> None:
    if not given.quiet:
        warn(message)


def warn(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


@contextmanager
def progress_bar(given: Namespace, total: int, unit: str = "texts") -> Iterator[Any]:
    """Yield a function that advances the bar by any fraction of a unit."""
    with tqdm(
        total=total,
        disable=given.quiet,
        # A log gets a line now and then, and a terminal a moving bar.
        mininterval=0.2 if sys.stderr.isatty() else 30,
        delay=0.5 if sys.stderr.isatty() else 30,
        bar_format=f"{{percentage:3.0f}}% {{bar:30}} {{n:,.0f}}/{{total:,}} {unit} "
        "[{elapsed}<{remaining}]",
    ) as bar:
        yield lambda amount: bar.update(min(amount, total - bar.n))
        bar.update(total - bar.n)


def print_columns(rows: Sequence[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
