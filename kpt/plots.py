"""Plots, written as files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kpt.errors import InputError
from kpt.files import replacing


@contextmanager
def plotting(path: Path, height: float) -> Iterator[Any]:
    """Yield the axes of a figure, which is then written to `path`."""
    from matplotlib.figure import Figure

    ending, figure = check_plot_name(path), Figure(figsize=(7, height), layout="constrained")
    yield figure.subplots()
    with replacing(path) as scratch:
        figure.savefig(scratch, format=ending)


def check_plot_name(path: Path) -> str:
    if (ending := path.suffix[1:].lower()) not in ("png", "svg", "pdf"):
        raise InputError(
            f"Cannot tell the format of the plot {path}; end it in .png, .svg or .pdf."
        )
    return ending
