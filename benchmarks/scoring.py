"""Scores and tables that the benchmarks share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import f1_score


def accuracy(predicted: Any, labels: Sequence[Any]) -> float:
    return 100 * float(
        np.mean([guess == label for guess, label in zip(predicted, labels, strict=True)])
    )


def macro_f1(predicted: Any, labels: Sequence[str]) -> float:
    guesses = [str(each) for each in predicted]
    return 100 * f1_score(labels, guesses, labels=sorted(set(labels)), average="macro")


def spread(values: Sequence[float]) -> str:
    deviation = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):.1f}{deviation}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], mean: bool = False) -> None:
    """Print Markdown, each row as soon as it is known, and last the mean of each full column."""

    def show(cells: Sequence[Any]) -> None:
        texts = ["" if c is None else f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells]
        print("|", " | ".join(texts), "|", flush=True)

    print()
    show(header)
    show(["---"] * len(header))
    shown = []
    for row in rows:
        show(row)
        shown.append(row[1:])
    if mean:
        columns = zip(*shown, strict=True)
        show(
            [
                "**mean**",
                *(np.mean(c) if all(isinstance(x, float) for x in c) else None for c in columns),
            ]
        )
